"""Minimising and splitting keep the function, and their checks notice when it changes."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.blocks import BRAM18, BRAM36
from popcheck.model.datatypes import BINARY, TERNARY
from popcheck.model.layers.lut import Lut
from popcheck.model.nodes import Hints
from popcheck.scripts.netlist import split as splitting
from popcheck.scripts.netlist.minimise import difference, fill_dont_cares

EVERY = np.array(list(product((-1, 0, 1), repeat=6)))


def neurons(rng, count, inputs, fan_in, in_type, out_type):
    """Tables of dot products, with noise at the codes that the input's type lacks."""
    picked = np.array([rng.permutation(inputs)[:fan_in] for _ in range(count)])
    wiring = (picked[:, :, None] * in_type.bits + np.arange(in_type.bits)).reshape(count, -1)
    codes = np.arange(2 ** wiring.shape[1])[:, None] >> in_type.bits * np.arange(fan_in)
    values = in_type.decode(codes & 2**in_type.bits - 1)
    tables = np.clip(rng.integers(-1, 2, (count, fan_in)) @ values.T, out_type.lo, out_type.hi)
    noise = out_type.random(rng, tables.shape)
    return Lut(
        wiring, np.where((values < in_type.lo).any(1), noise, tables), inputs, in_type, out_type
    )


def ternary_network():
    rng = np.random.default_rng(0)
    return Network(
        (neurons(rng, 8, 6, 5, TERNARY, TERNARY), neurons(rng, 4, 8, 4, TERNARY, BINARY))
    )


@pytest.mark.parametrize("size", [4, 6])
def test_minimising_saves_luts_and_keeps_every_output(size, tmp_path):
    result = popcheck.minimise(ternary_network(), lut_inputs=size, out=tmp_path)
    assert result.luts_after < result.luts_before / 2
    stored = popcheck.load_network(tmp_path / "network.npz")
    assert np.array_equal(stored.predict(EVERY)[0], ternary_network().predict(EVERY)[0])


def test_minimised_levels_verify_without_more_latency(sim):
    report = popcheck.verify(
        popcheck.minimise(ternary_network(), lut_inputs=4).network, sim=sim, limit=20
    )
    assert report.passed and len(report.layers) > 2 and report.latency_cycles == 3


def test_dont_cares_copy_a_neighbour():
    care = np.array([[True, True, False, True]])
    assert fill_dont_cares(np.array([[0, 0, 9, 1]]), care).tolist() == [[0, 0, 1, 1]]


def test_the_equivalence_check_fails_on_a_reachable_change_only():
    layer = Lut(np.array([[0, 1]]), np.array([[0, 1, 0, 1]]), 2, TERNARY, BINARY)
    reachable = np.array([[True, True, False, True]])
    assert not difference(layer, [replace(layer, tables=np.array([[0, 1, 1, 1]]))], reachable)
    assert "another value" in difference(
        layer, [replace(layer, tables=np.array([[0, 1, 0, 0]]))], reachable
    )
    assert "reads an input" in difference(
        layer, [replace(layer, wiring=np.array([[2, 1]]))], reachable
    )


def binary_network():
    rng = np.random.default_rng(1)
    wide = Lut(rng.integers(12, size=(40, 6)), BINARY.random(rng, (40, 64)), 12, BINARY, BINARY)
    every, codes = np.arange(42).reshape(7, 6) % 40, DataType.of(2)
    return Network((wide, Lut(every, codes.random(rng, (7, 64)), 40, BINARY, codes)))


@pytest.mark.slow
def test_chunks_fit_the_budget_and_run_one_after_another(sim, tmp_path):
    result = popcheck.split(binary_network(), luts=30, target="xc7", out=tmp_path, sim=sim)
    assert result.passed and [chunk.stage for chunk in result.chunks] == [0, 0, 1]
    assert max(chunk.luts for chunk in result.chunks) <= 30
    assert str(result).count("the netlist equals the model on 64 frames") == 3


@pytest.mark.slow
def test_chunks_in_the_wrong_order_fail(sim, tmp_path, monkeypatch):
    first = binary_network().layers[0]
    halves = [Network((splitting.keep_rows(first, rows),)) for rows in np.split(np.arange(40), 2)]
    monkeypatch.setattr(splitting, "_cut", lambda *_: [halves[::-1]])
    result = popcheck.split(Network((first,)), luts=999, target="ice40", out=tmp_path, sim=sim)
    assert not result.passed and "together they differ" in result.problem
    assert not list(tmp_path.glob("*/bitstream.*"))


def test_a_budget_that_nothing_fits_is_refused(tmp_path):
    network = Network((neurons(np.random.default_rng(0), 1, 6, 6, BINARY, BINARY),))
    with pytest.raises(InputError, match=r"layer0 takes .* cannot be cut further"):
        popcheck.split(network, luts=0, target="ice40", out=tmp_path)


@pytest.mark.slow
def test_every_block_ram_mode_passes_the_bench_and_takes_one_block(sim, tmp_path):
    """One chain, in which each layer is also driven on every address."""
    rng, layers, inputs = np.random.default_rng(2), [], 72
    blocks = sorted([*BRAM18.values(), *BRAM36.values()], key=lambda block: -block.data_bits)
    for block in blocks:
        tables = BINARY.random(rng, (block.data_bits, 2**block.address_bits))
        wiring = np.tile(np.arange(block.address_bits), (block.data_bits, 1))
        layers.append(Lut(wiring, tables, block.address_bits, BINARY, BINARY))
    for block, layer in zip(blocks, layers, strict=True):
        alone = Network((layer,), hints=(Hints(block.data_bits),))
        cells = popcheck.synth(alone, target="xcup", out=tmp_path, verify=False).cells
        memories = {kind: count for kind, count in cells.items() if kind.startswith("RAM")}
        assert memories == {f"RAMB{block.name[4:6]}E2": 1}, block.name
    chain = []
    for layer in layers:
        wiring = np.arange(layer.in_len)[:, None] % inputs
        chain += [Lut(wiring, np.tile([0, 1], (layer.in_len, 1)), inputs, BINARY, BINARY), layer]
        inputs = layer.out_len
    hints = tuple(Hints(width) for block in blocks for width in (0, block.data_bits))
    report = popcheck.verify(Network(tuple(chain), hints=hints), sim=sim, limit=8)
    addresses = report.coverage["table addresses"]
    assert report.passed and addresses["hit"] == addresses["reachable"]
