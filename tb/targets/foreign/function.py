"""A model that is a Python function from frames of integers to frames of integers."""

import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.layers.base import UnaryLayer
from popcheck.tb.stimulus.frames import random_frames

_ANY = DataType.of(limits.VALUE_BITS, signed=True)
_CONTRACT = "it must take an integer array of frames x inputs, and give frames x outputs"


@dataclass(frozen=True, eq=False)
class Function(UnaryLayer):
    """Only its pins can be compared, so it has no unit and no kind."""

    pickled: bytes = field(repr=False)  # by this process, for the simulator's
    in_len: int
    in_type: DataType
    out_len: int
    out_type: DataType
    origin: str = ""

    @cached_property
    def _function(self) -> Callable[[Ints], Any]:
        import cloudpickle

        function: Callable[[Ints], Any] = cloudpickle.loads(self.pickled)
        return function

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_function"}

    def __call__(self, x: Ints) -> Ints:
        if not len(x):
            return np.zeros((0, self.out_len), self.out_type.storage)
        return self.out_type.check(_called(self._function, x), f"the outputs of {self.origin}")


def is_function(model: object) -> bool:
    """A PyTorch module can be called too, but is a model of its own."""
    if isinstance(model, str | Path):
        return _split(model)[0].suffix.lower() == ".py"
    return callable(model) and not hasattr(model, "state_dict")


def function_layer(model: Any, size: int, in_type: DataType, lane: DataType | None) -> Function:
    """`model` is a function, or FILE.py with one called `model`, or FILE.py:NAME."""
    function = _from_file(*_split(model)) if isinstance(model, str | Path) else model
    name = getattr(function, "__name__", "the function")
    x = random_frames(in_type, size, 63 if size != 63 else 65, np.random.default_rng(0))
    y = _called(function, x)
    if not np.array_equal(y[2:4], _called(function, x[2:4])):
        raise InputError(f"{name} gives a frame other outputs in other company; {_CONTRACT}")
    signs = lane == BIPOLAR or (not lane and set(y.ravel().tolist()) == {-1, 1})
    return Function(_pickled(function), size, in_type, y.shape[1], BIPOLAR if signs else _ANY, name)


def _split(model: str | Path) -> tuple[Path, str]:
    file, _, name = str(model).rpartition(":")
    return (Path(file), name) if file and name.isidentifier() else (Path(model), "model")


def _from_file(path: Path, name: str) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    sys.path.insert(0, str(path.absolute().parent))  # for its imports, here and in the simulator
    try:
        found = runpy.run_path(str(path.absolute())).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: raised {error!r}") from error
    if not callable(found):
        raise InputError(f"{path}: has no function `{name}`; add one, or give FILE.py:NAME")
    return found


def _called(function: Callable[[Ints], Any], x: Ints) -> Ints:
    name = getattr(function, "__name__", "the function")
    try:
        y = np.asarray(function(x.astype(np.int64)))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{name} raised {error!r} on an array of shape {x.shape}; {_CONTRACT}"
        ) from error
    if y.shape[:1] != x.shape[:1] or not y.size:
        raise InputError(f"{name} gave shape {y.shape} for shape {x.shape}; {_CONTRACT}")
    return y.reshape(len(x), -1)


def _pickled(function: Any) -> bytes:
    """With its code, since the simulator may not be able to import a test's module."""
    import cloudpickle

    home = sys.modules.get(getattr(function, "__module__", "") or "")
    whole = home is not None and "site-packages" not in (
        getattr(home, "__file__", None) or "site-packages"
    )
    if whole:
        cloudpickle.register_pickle_by_value(home)
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise InputError(f"the function cannot be sent to the simulator: {error}") from error
    finally:
        if whole:
            cloudpickle.unregister_pickle_by_value(home)
