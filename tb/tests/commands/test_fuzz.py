"""One value of a good file is spoilt at a time. It must still work, or be refused in words.

The good file itself must work, so a reader that refuses everything fails.
"""

import copy
import json
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import popcheck
from popcheck import InputError, Network
from popcheck.model.importers.raw_luts import import_tables
from popcheck.model.io.settings import parse
from popcheck.model.nn.build import build_module
from popcheck.model.nn.config import read_config
from popcheck.model.synthetic import named_matvec
from popcheck.rtl.generate.finn_folding import read_folds
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.generate.planner import plan
from popcheck.scripts.regression import matrix
from popcheck.tb.sim.harness import harness_files
from popcheck.tb.targets.envs import top_env
from popcheck.tb.targets.folder_files import Damaged, streamed_weights
from popcheck.tb.targets.foreign import design as foreign
from popcheck.tb.targets.foreign.elaboration import elaborate
from popcheck.tb.targets.foreign.settings import Dut, read_dut

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
NETWORK = Network((named_matvec(0, 6, 10), named_matvec(0, 4, 6)))
WORDS = st.sampled_from(["", "x", "\0", "INT99", "INT4", "LUT4", "learned", "external", "high"])
NUMBERS = st.sampled_from([-1, 0, 1, 2, 3, 7, 2**40, 10**400, 0.5, -1.0, 1e300, np.inf, np.nan])
JUNK = st.recursive(
    NUMBERS | WORDS | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=1),
    max_leaves=3,
)


@st.composite
def spoilt(draw, good):
    """A copy with one value, at any depth, replaced or left out."""
    root = place = copy.deepcopy(good)
    while True:
        key = draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (isinstance(place[key], dict | list) and place[key] and draw(st.integers(0, 7))):
            break
        place = place[key]
    if draw(st.integers(0, 7)):
        place[key] = draw(JUNK)
    else:
        del place[key]
    return root


@contextmanager
def refused_only_if(spoiled):
    try:
        yield
    except (InputError, Damaged):
        assert spoiled


FOLDING = {
    "Defaults": {"SIMD": [2, ["all"]]},
    "MVAU_0": {"PE": 3, "SIMD": 5, "pipeline": 1},
    "MVAU_1": {"mem_mode": "external"},
}


@example(FOLDING)
@given(spoilt(FOLDING))
def test_a_folding(settings):
    with refused_only_if(settings is not FOLDING):
        assert folder_files(plan(NETWORK, Hardware(folds=read_folds(NETWORK, settings))), "fuzz")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = popcheck.build(NETWORK, out=tmp_path_factory.mktemp("rtl"), folding=FOLDING).folder
    return folder, json.loads((folder / "design.json").read_text())


@given(data=st.data())
def test_the_record_of_a_build(built, data):
    for stored in (data.draw(spoilt(built[1])), built[1]):
        (built[0] / "design.json").write_text(json.dumps(stored))
        with refused_only_if(stored is not built[1]):
            design = popcheck.open_build(NETWORK, built[0]).design
            assert harness_files([top_env(design, streamed_weights(design, built[0]), True)])


TRAINING = {
    "seed": 1,
    "train": {"epochs": 2, "rate": 0.1},
    "layers": [
        {"kind": "float_conv", "channels": 2, "kernel": 3, "stride": 1, "padding": 1},
        {"kind": "uniform", "bits": 2, "low": 0, "high": 1},
        {"kind": "conv", "channels": 2, "kernel": 2, "padding": 1, "dilation": 1, "bits": 2},
        {"kind": "pool", "kernel": 2, "stride": 1},
        {"kind": "dense", "neurons": 8, "weight_bits": 2},
        {"kind": "table", "neurons": 8, "fan_in": 3, "wiring": "local", "smoothing": 0.5},
        {"kind": "dot", "per_class": 2, "share": 1, "block": {"name": "a", "address_bits": 4}},
        {"kind": "count", "scale": 1},
    ],
}


@example(TRAINING)
@given(spoilt(TRAINING))
def test_a_training_configuration(settings):
    x = np.random.default_rng(0).random((8, 1, 4, 4))
    with refused_only_if(settings is not TRAINING):
        assert build_module(read_config(settings).layers, x, 2)


@pytest.fixture(scope="module")
def design(simulator):
    folder = EXAMPLES / "own_rtl"
    return elaborate(read_dut(folder / "dut.toml"), folder, simulator)


DUT = tomllib.loads((EXAMPLES / "own_rtl/dut.toml").read_text())
DUT |= {"input": {"lanes": 8, "pitch": 1, "type": "BIPOLAR"}, "reset": {"cycles": 2}, "timeout": 9}
DUT |= {"output": {"stalls": False, "leads": True}, "skip": ["tlast"], "links": []}


@example(settings=DUT)
@given(settings=spoilt(DUT))
def test_a_dut_file(design, simulator, tmp_path_factory, settings):
    with pytest.MonkeyPatch.context() as patch, refused_only_if(settings is not DUT):
        patch.setattr(foreign, "elaborate", lambda *_: design)
        work = tmp_path_factory.mktemp("memories")
        read = foreign.ForeignDesign(parse(Dut, settings), EXAMPLES / "own_rtl", simulator, work)
        assert read.bind(read.function(None, 0, None).network, None).bench.sources.files


MATRIX = tomllib.loads(matrix.DEFAULT.read_text())


@example(MATRIX)
@given(spoilt(MATRIX))
def test_a_regression_matrix(settings):
    with pytest.MonkeyPatch.context() as patch, refused_only_if(settings is not MATRIX):
        patch.setattr(matrix, "read_settings", lambda *_: settings)
        assert matrix.read_matrix(matrix.DEFAULT)


TABLES = {"n_layers": 1, "l0_in_width": 3, "l0_out_bits": 2, "l0_conn": [[0, 2]]}
TABLES |= {"l0_table": [[0, 1, 2, 3]]}


@example(TABLES)
@given(spoilt(TABLES))
def test_raw_tables(given):
    try:
        arrays = {name: np.array(value) for name, value in given.items()}
    except ValueError:  # ragged, so no file could hold it
        return
    with refused_only_if(given is not TABLES):
        network = import_tables(arrays)
        assert len(network.predict(np.ones((2, network.in_size)))[1]) == 2


@example(at=0, byte=0, size=24)
@given(at=st.integers(0, 15), byte=st.integers(0, 255), size=st.integers(0, 30))
def test_an_idx_file(tmp_path_factory, at, byte, size):
    content = bytearray(b"\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x02" + bytes(8))
    content[at] = byte
    (folder := tmp_path_factory.mktemp("idx")).joinpath("t10k-images-idx3-ubyte").write_bytes(
        content[:size]
    )
    with refused_only_if((at, byte, size) != (0, 0, 24)):
        assert popcheck.load_data(folder).x.size
