"""Projects to verify. Each lies in a folder with a space in its name."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from popcheck.model.datatypes import BINARY
from popcheck.model.io.storage import network_bytes
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network

HDL = Path(__file__).parent / "hdl"
FAULTS = dict(re.findall(r"`define (\w+) +(\d+)", (HDL / "include/faults.vh").read_text()))


def toml(value):
    if isinstance(value, dict):
        entries = (f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None)
        return "{" + ", ".join(entries) + "}"
    return json.dumps(value)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HDL, tmp_path / "their rtl")


@pytest.fixture
def describe(folder):
    """Writes `dut.toml` from settings and changes to them. None removes a key."""

    def write(settings, fault=None, **changes):
        (folder / "fault.hex").write_text(f"{int(FAULTS[fault]) if fault else 0:x}\n")
        for key, value in changes.items():
            merged = isinstance(value, dict) and settings.get(key, {}) | value
            settings = settings | {key: merged or value}
        lines = [f"{key} = {toml(value)}\n" for key, value in settings.items() if value is not None]
        (folder / "dut.toml").write_text("".join(lines))
        return folder / "dut.toml"

    return write


@pytest.fixture
def mvu(folder, describe):
    weights = [
        [1, -2, 0, 1, -1, 1],
        [-1, 1, 1, -2, 1, 0],
        [1, 1, -1, 0, -2, 1],
        [-2, 0, 1, 1, 1, -1],
    ]
    thresholds = np.array([[-3, 0, 2], [-2, -1, 3], [-4, 1, 2], [-2, 0, 4]])
    np.save(folder / "w.npy", weights)
    np.save(folder / "t.npy", thresholds)
    (folder / "mem").mkdir()
    (folder / "mem/the steps.hex").write_text("".join(f"{t & 255:x}\n" for t in thresholds.flat))
    matrix = {"rows": 4, "columns": 6, "pe": 2, "simd": 3, "weights": "w.npy"}
    matrix |= {"input_type": "UINT2", "weight_type": "INT2", "output_type": "UINT2"}
    settings = {
        "preset": "finn",
        "top": "mvu",
        "sources": ["mvu.v"],
        "includes": ["include"],
        "memories": ["fault.hex", "mem/*.hex"],
        "defines": {"DEPTH": 8},
        "parameters": {"PE": 2, "SIMD": 3, "THRESHOLDS": "mem/the steps.hex"},
        "tie": {"enable": 1},
        "matrix": matrix | {"thresholds": "t.npy"},
    }
    return lambda fault=None, **changes: describe(settings, fault, **changes)


@pytest.fixture
def net(folder, describe):
    words = np.array([0x96, 0xE8, 0x69, 0x96, 0xCA])
    tables = words[:, None] >> np.arange(8) & 1
    first = Lut(
        np.array([[0, 1, 2], [63, 64, 70], [1, 1000, 2048]]), tables[:3], 2049, BINARY, BINARY
    )
    second = Lut(np.array([[0, 1, 2]] * 2), tables[3:], 3, BINARY, BINARY)
    (folder / "net.npz").write_bytes(network_bytes(Network((first, second))))
    (folder / "tables.hex").write_text("".join(f"{word:x}\n" for word in words))
    settings = {"preset": "logicnets", "top": "net", "sources": "net.v", "memories": "*.hex"}
    settings |= {"latency": 2, "model": "net.npz"}
    return lambda fault=None, **changes: describe(settings, fault, **changes)
