"""The integer layers, one kind to a file. docs/adding-a-layer.md says how to add one.

Each kind can also be imported from here, as in `from popcheck.model.layers import MatVec`.
"""

from functools import cache
from importlib import import_module
from inspect import isabstract
from pkgutil import iter_modules
from typing import Any

from popcheck.model.layers.base import Layer


@cache
def layer_kinds() -> dict[str, type[Layer]]:
    """By class name."""
    modules = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]
    return {
        name: kind
        for module in modules
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Layer) and not isabstract(kind)
    }


def __getattr__(name: str) -> Any:
    if name[:1].isupper() and name in layer_kinds():
        return layer_kinds()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
