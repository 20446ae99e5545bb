"""Netlist passes keep a network's function, and their check fails when one does not."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck.model import passes
from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, DataType, to_bits
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers import load_model
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import Threshold
from popcheck.model.network import Network
from popcheck.model.nodes import Hints
from popcheck.model.passes import (
    NotEquivalentError,
    difference,
    merge_ensemble,
    reachable_addresses,
    simplify,
)

AND, XOR, ZERO, ONE, FIRST = [0, 0, 0, 1], [0, 1, 1, 0], [0] * 4, [1] * 4, [0, 1, 0, 1]
seeds = st.integers(0, 2**16)
types = st.sampled_from([BINARY, BIPOLAR, TERNARY, DataType(0, 2), DataType.of(2)])


def bits(wiring, tables, inputs):
    return Lut(np.array(wiring), np.array(tables), inputs, BINARY, BINARY)


def every_input(network):
    dtype = network.in_type
    values = range(dtype.lo, dtype.hi + 1, dtype.step)
    return np.array(list(product(values, repeat=network.input_shape[0])))


def messy(seed, dtypes, address_bits=3, memory_width=0):
    """Small enough that constants, copies and repeated wires are common."""
    rng, layers, size = np.random.default_rng(seed), [], 4
    for given_type, out in pairwise(dtypes):
        wiring = rng.integers(size * given_type.bits, size=(6, address_bits))
        tables = out.random(rng, (6, 2**address_bits))
        tables = np.take_along_axis(
            tables, np.arange(tables.shape[1]) & rng.integers(8, size=(6, 1)), 1
        )
        rows = rng.integers(6, size=6)
        layers.append(Lut(wiring[rows], tables[rows], size, given_type, out))
        size = 6
    return Network(tuple(layers), hints=(Hints(memory_width),) * len(layers))


@given(seeds, st.lists(types, min_size=2, max_size=4), st.integers(1, 5), st.sampled_from([0, 4]))
def test_simplifying_changes_no_score(seed, dtypes, address_bits, memory_width):
    network = messy(seed, dtypes, address_bits, memory_width)
    x = every_input(network)
    np.testing.assert_array_equal(simplify(network).predict(x)[0], network.predict(x)[0])


def test_dead_constant_and_duplicate_neurons_and_unused_inputs_go():
    first = bits(
        [[0, 1], [1, 0], [2, 3], [4, 4], [3, 5], [5, 2]], [AND, AND, ONE, XOR, FIRST, AND], 7
    )
    second = bits([[0, 2], [1, 4], [3, 4]], [AND, XOR, XOR], 6)
    small = simplify(Network((first, second)))
    assert list(small.sizes.values()) == [3, 2, 3]
    assert small.head[-1].operand.tolist() == [0, 1, 3]


def test_matrix_rows_that_no_table_reads_go():
    rng = np.random.default_rng(0)
    steps = Threshold(rng.integers(1, 5, (4, 1)), DataType(0, 5), BINARY, [True, False] * 2)
    dense = MatVec(BIPOLAR.random(rng, (4, 5)), BIPOLAR, BIPOLAR, steps)
    network = Network((dense, bits([[3, 0]], [XOR], 4)))
    small, x = simplify(network), every_input(network)
    assert list(small.sizes.values()) == [5, 2, 1]
    np.testing.assert_array_equal(small.run(x), network.run(x))


def test_neurons_that_share_a_memory_keep_their_common_wiring():
    layer = bits([[1, 0], [1, 0]], [FIRST, XOR], 2)
    assert simplify(Network((layer,), hints=(Hints(2),))).layers[0].wiring.tolist() == [
        [0, 1],
        [0, 1],
    ]


def test_a_fault_that_random_frames_cannot_meet_fails_the_check():
    """The output is an AND of 36 inputs, and the broken pass makes it constant."""
    wide_and = np.arange(64) == 63
    first = bits(np.arange(36).reshape(6, 6), [wide_and] * 6, 36)
    last = bits([range(6)], [wide_and], 6)

    def broken(network):
        return replace(network, layers=(first, replace(last, tables=0 * last.tables)))

    with pytest.raises(NotEquivalentError, match="broken changed the network: output 0 of layer1"):
        simplify(Network((first, last)), [broken])


@given(seeds, st.lists(types, min_size=2, max_size=4))
def test_no_change_of_function_is_ever_proved_equal(seed, dtypes):
    network, rng = messy(seed, dtypes), np.random.default_rng(seed)
    layers, at = list(network.layers), rng.integers(len(network.layers))
    tables, wiring = layers[at].tables.copy(), layers[at].wiring.copy()
    if seed % 2:
        tables[rng.integers(6), rng.integers(8)] = layers[at].out_type.random(rng, ())
    else:
        wiring[rng.integers(6), rng.integers(3)] = rng.integers(4)
    layers[at] = replace(layers[at], tables=tables, wiring=wiring)
    changed, x = replace(network, layers=tuple(layers)), every_input(network)
    if np.any(changed.run(x) != network.run(x)):
        assert "is another function" in difference(network, changed)


def test_changes_outside_the_tables_fail_the_check():
    dense = MatVec(np.array([[1, -1]]), BIPOLAR, BINARY)
    network = Network((bits([[0, 1], [1, 2]], [AND, FIRST], 3), dense))
    assert difference(network, network) is None
    for change in (
        {"head": (Step("take", [1, 2, 0]),)},
        {"head": (Step("floor"),)},
        {"tail": (Step("mul", 2),)},
        {"layers": (network.layers[0], replace(dense, weights=-dense.weights))},
    ):
        assert difference(network, replace(network, **change))


def test_random_frames_catch_a_fault_in_the_proof(monkeypatch):
    monkeypatch.setattr(passes, "_name_outputs", lambda *_: np.zeros(1))
    a, b = (Network((bits([[0, 1]], [table], 2),)) for table in (AND, XOR))
    assert difference(a, b) == "they differ on a random frame"


@given(seeds, st.lists(types, min_size=2, max_size=4))
def test_no_frame_arrives_at_a_dont_care(seed, dtypes):
    network = messy(seed, dtypes)
    values = list(network.activations(every_input(network)).values())
    for index, reachable in reachable_addresses(network).items():
        addresses = network.layers[index].addresses(values[index])
        assert np.take_along_axis(reachable, addresses.T, 1).all()


def test_missing_codes_repeated_wires_and_constants_are_dont_cares():
    first = Lut(np.array([[0, 1], [1, 1]]), np.array([[0, 0, 1, 0], XOR]), 1, TERNARY, BINARY)
    found = reachable_addresses(Network((first, bits([[0, 1]], [AND], 2))))
    assert found[0].tolist() == [[True, True, False, True], [True, False, False, True]]
    assert found[1].tolist() == [[True, False, False, False]]


def member(seed, depth=2):
    layers = messy(seed, [DataType.of(2)] * depth + [BINARY]).layers
    return Network((*layers, GroupSum(3, 2, BINARY)))


@pytest.mark.parametrize("depth", [1, 3])
def test_an_ensemble_counts_the_votes_of_all(depth):
    members = [member(seed, depth) for seed in range(3)]
    x = every_input(members[0])
    np.testing.assert_array_equal(merge_ensemble(members).run(x), sum(m.run(x) for m in members))


def test_a_wrong_merge_and_unlike_members_are_refused(monkeypatch):
    for other in (member(1, depth=3), replace(member(1), head=(Step("floor"),))):
        with pytest.raises(InputError, match="an ensemble's members must be"):
            merge_ensemble([member(0), other])
    monkeypatch.setattr(passes, "keep_rows", lambda layer, _: layer)
    with pytest.raises(NotEquivalentError):
        merge_ensemble([member(0), member(1)])


@pytest.mark.parametrize("name", ["cybernid", "cybernid_sparse"])
def test_published_tables_shrink_and_keep_their_outputs(shared, name):
    network = load_model(shared / f"models/lut-tables/{name}.npz").network
    expected, small = np.load(shared / f"expected/{name}.npz"), simplify(network)
    assert sum(small.sizes.values()) < sum(network.sizes.values())
    outputs = to_bits(small.run(small.encode(expected["x"])), small.out_type)
    np.testing.assert_array_equal(outputs, expected["out_bits"])
