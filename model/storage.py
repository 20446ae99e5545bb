"""`network.npz`: a JSON description under the key `popcheck`, and the arrays that it names."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from popcheck.model.datatypes import Array, DataType
from popcheck.model.errors import InputError, about
from popcheck.model.files import OutFolder, npz_bytes, read_npz
from popcheck.model.host import Step
from popcheck.model.layers import Layer
from popcheck.model.network import Column, Network

FORMAT_VERSION = 2
# A network that needs none of what version 2 added is written as version 1, for older readers.
_ADDED_FIELDS = ("ending", "ranking")
KEY = "popcheck"
_KINDS = {kind.__name__: kind for kind in (Network, Column, Step, DataType, *get_args(Layer))}


def network_bytes(network: Network) -> bytes:
    arrays: dict[str, Array] = {}
    newer = network.ending or network.ranking or network.label_rule == "last_argmax"
    version, left_out = (FORMAT_VERSION, ()) if newer else (1, _ADDED_FIELDS)

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        if is_dataclass(value):
            names = [field.name for field in fields(value) if field.name not in left_out]
            members = {name: getattr(value, name) for name in names}
            return {"kind": type(value).__name__, **members}
        return value.item()  # a NumPy scalar

    text = json.dumps({"version": version, "network": network}, default=describe)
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
        network = restore(stored["network"])
        if not isinstance(network, Network):
            raise TypeError("it holds no network")
        network.output(network.decode(np.zeros((0, network.sizes[-1]), np.int64))[0])
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"is not a whole popcheck network ({error!r}); save it again") from None
    return network
