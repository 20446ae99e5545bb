"""The handwritten RTL equals the model, at awkward shapes and at each hazard."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import popcheck
from popcheck import DataType, Network
from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY
from popcheck.model.io.files import OutFolder
from popcheck.model.layers.argmax import Argmax
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.threshold import Threshold
from popcheck.model.layers.window import Window
from popcheck.model.nodes import Hints
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.generate.planner import plan
from popcheck.tb.options import Settings
from popcheck.tb.random_graphs import import_graph, random_graph
from popcheck.tb.stimulus.frames import random_frames
from popcheck.tb.stimulus.random_networks import random_network
from popcheck.tb.targets.folder import verify_folder

INT2, INT8 = DataType.parse("INT2"), DataType.parse("INT8")


@pytest.fixture
def pins(tmp_path, simulator):
    """Verifies a design, at its predicted rate, and gives what left its pins."""

    def run(network, options=None, frames=None, **settings):
        design = plan(network, options)
        OutFolder(tmp_path).write(folder_files(design, "test"))
        if frames is None:
            frames = random_frames(design.s.dtype, design.s.size, 12, np.random.default_rng(0))
        result = verify_folder(design, tmp_path, np.array(frames), simulator, Settings(**settings))
        assert result.failure is None, str(result.failure)
        assert result.timing.cycles_per_frame == design.cycles
        assert np.array_equal(result.outputs, network.run(np.array(frames)))
        return result.outputs.tolist()

    return run


@pytest.mark.parametrize(
    ("rows", "columns", "pe", "simd"),
    [(1, 1, 1, 1), (2, 3, 1, 2), (13, 17, 3, 5), (7, 31, 7, 31)],
)
def test_a_bare_mvtu_takes_a_vector_every_sf_x_nf_cycles(sim, rows, columns, pe, simd):
    report = popcheck.verify_mvtu(rows, columns, pe, simd, sim=sim, limit=40)
    assert report.passed, report.first_failure
    assert report.cycles_per_frame == -(-rows // pe) * -(-columns // simd)
    assert {"popcount", "accumulator", "tlast"} <= set(report.checks)


@pytest.mark.slow
def test_a_sweep_of_shapes_and_foldings(pins):
    """One chain, since each layer is also driven on its own: primes, serial to fully parallel."""
    rng, sizes = np.random.default_rng(0), [67, 11, 2, 1, 19, 8, 8, 23, 5, 3]
    layers = [random_matvec(rng, rows, columns) for columns, rows in pairwise(sizes)]
    folds = [(4, 66), (1, 1), (1, 2), (19, 1), (4, 10), (8, 8), (1, 8), (2, 3), (2, 4)]
    chosen = {i: Fold(*fold, streamed=i % 4 == 3, pipeline=i % 5) for i, fold in enumerate(folds)}
    pins(Network(tuple(layers)), Hardware(folds=chosen))


def test_every_pairing_of_operand_types(pins):
    rng, kinds = np.random.default_rng(1), ["BIPOLAR", "TERNARY", "UINT3", "INT8"]
    dtype, layers = DataType.parse("INT16"), []
    for out in [*kinds, "BINARY", "BIPOLAR", "INT2", "UINT4"]:
        weights = DataType.parse([*kinds, "BINARY", "UINT8", "INT1", "INT2"][7 - len(layers)])
        layers.append(random_matvec(rng, 3, 3, weights, dtype, dtype := DataType.parse(out)))
    pins(Network(tuple(layers)), Hardware(folds=dict.fromkeys(range(8), Fold(2, 2))))


def test_arithmetic_hazards_on_the_pins(pins):
    """INT2 -2 times -2 is 4; a tie fires; one out of range never does; argmax ties."""
    products = MatVec(np.array([[-2], [-2], [0], [-2]]), INT2, INT2)
    fired = Threshold(np.array([[4], [5], [0], [4]]), products.sum_type, BINARY, [0, 0, 0, 1])
    assert pins(Network((products, fired)), frames=[[-2], [1]]) == [[1, 0, 1, 0], [0, 0, 1, 1]]
    scores = [[-3, -1, -128, -2], [7, 7, 7, 7], [0, 0, 0, 127]]
    assert pins(Network((Argmax(4, INT8),)), Hardware(2, port_bits=24), scores) == [[1], [0], [3]]


def test_layout_hazards_on_the_pins(pins):
    """Bipolar padding adds zero, pooling honours its stride, and a negative scale makes a min."""
    window = Window((1, 3, 1), (3, 3), BIPOLAR, padding=(1, 1, 1, 1))
    sums = MatVec(np.ones((2, 9)), BIPOLAR, TERNARY)
    pairs = Window((1, 3, 2), (1, 2), sums.out_type)
    network = Network((window, sums, pairs, Pool(2, 2, sums.out_type, [False, True])))
    assert pins(network, frames=[[1, 1, 1], [1, -1, -1]]) == [[3, 2, 3, 2], [0, -1, -1, -2]]


def test_a_beat_of_2049_bits_arrives_whole_in_lockstep(pins):
    ends = Lut(np.array([[0], [2047], [2048]]), np.array([[0, 1]] * 3), 2049, BINARY, BINARY)
    assert pins(Network((ends,)), frames=[[0] * 2048 + [1]], mode="lockstep") == [[0, 0, 1]]


@pytest.mark.parametrize("primitives", [None, "xilinx", "ice40"])
def test_lut_layers_take_an_input_every_clock(pins, primitives):
    rng, layers = np.random.default_rng(2), []
    for inputs, neurons, bits in ((20, 6, 9), (6, 5, 3), (5, 70, 2)):
        tables = BINARY.random(rng, (neurons, 2**bits))
        layers.append(
            Lut(rng.integers(inputs, size=(neurons, bits)), tables, inputs, BINARY, BINARY)
        )
    layers[1] = replace(layers[1], wiring=layers[1].wiring[[0, 0, 1, 0, 1]])
    counts = GroupSum(2, 35, BINARY)
    network = Network((*layers, counts, Argmax(2, counts.out_type)))
    network = replace(network, hints=tuple(Hints(width) for width in (0, 2, 0, 0, 0)))
    assert plan(network).cycles == 1
    pins(network, Hardware(register_every=2, primitives=primitives))


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 9))]
)
def test_a_random_network(pins, seed):
    pins(*random_network(seed), seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_random_qonnx_graph(sim, seed):
    graph, x = random_graph(seed)
    report = popcheck.verify(import_graph(graph, x), x, sim=sim, seed=seed)
    assert report.passed, report.first_failure
    assert "source_mismatch" in report.checks


@pytest.mark.slow
def test_narrow_operands_of_either_sign(pins):
    rng, dtype, layers = np.random.default_rng(3), INT2, []
    for weights, out in (
        ("INT2", "INT2"),
        ("UINT2", "UINT2"),
        ("INT2", "UINT2"),
        ("UINT2", "BIPOLAR"),
        ("TERNARY", "INT2"),
        ("BIPOLAR", "UINT2"),
        ("BIPOLAR", "INT1"),
        ("BIPOLAR", "BINARY"),
        ("BIPOLAR", "INT2"),
    ):
        layers.append(
            random_matvec(rng, 7, 7, DataType.parse(weights), dtype, dtype := DataType.parse(out))
        )
    pins(
        Network(tuple(layers)),
        Hardware(folds={i: Fold(2, simd) for i, simd in enumerate((1, 7, 3, 2, 4, 3, 7, 4, 1))}),
    )
