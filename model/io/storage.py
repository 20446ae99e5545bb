"""`network.npz`: a JSON description under the key `popcheck`, and the arrays that it names."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array, DataType
from popcheck.model.errors import InputError, about
from popcheck.model.host import Step
from popcheck.model.io.files import OutFolder, npz_bytes, read_npz
from popcheck.model.layers import layer_kinds
from popcheck.model.network import Column, Network
from popcheck.model.nodes import Hints

FORMAT_VERSION = 2
KEY = "popcheck"
_KINDS = {kind.__name__: kind for kind in (Network, Column, Step, DataType, Hints)} | layer_kinds()


def network_bytes(network: Network) -> bytes:
    arrays: dict[str, Array] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        if is_dataclass(value):
            members = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"kind": type(value).__name__, **members}
        return value.item()  # a NumPy scalar

    text = json.dumps({"version": FORMAT_VERSION, "network": network}, default=describe)
    return npz_bytes({KEY: np.frombuffer(text.encode(), np.uint8), **arrays}, compressed=True)


def save_network(network: Network, path: Path | str) -> None:
    """Write `network` whole or not at all, and never over a file that popcheck did not write."""
    OutFolder(Path(path).parent).write({Path(path).name: network_bytes(network)})


def load_network(path: Path | str) -> Network:
    arrays = read_npz(Path(path))
    with about(path):
        return network_from(arrays)


def network_from(arrays: Mapping[str, Array]) -> Network:
    def restore(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(restore, value))
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        return _KINDS[value.pop("kind")](**{name: restore(v) for name, v in value.items()})

    try:
        stored = json.loads(arrays[KEY].tobytes())
        if stored["version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"has format version {stored['version']}; upgrade popcheck to read it")
        if stored["version"] == 1:
            _move_hints(stored["network"])
        network = restore(stored["network"])
        if not isinstance(network, Network):
            raise TypeError("it holds no network")
        network.output(network.decode(np.zeros((0, network.out_size), np.int64))[0])
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"is not a whole popcheck network ({error!r}); save it again") from None
    return network


def _move_hints(network: dict[str, Any]) -> None:
    """Version 1 holds them among the fields of each `Lut`."""
    names = ("memory_width", "registered")
    network["hints"] = [
        {"kind": "Hints", **{name: layer.pop(name) for name in names if name in layer}}
        for layer in network["layers"]
    ]
