"""Blocks, LUT neurons and their wiring."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from popcheck.model.blocks import BLOCKS, BRAM18, BRAM36, LUT4, LUT6, Block, block_named
from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.errors import InputError
from popcheck.model.nn import DotLut, ModuleLut, TableLut, convert, narrow_wiring
from popcheck.model.nn.quant import levels


class Wavy(nn.Module):
    def __init__(self, neurons, wires):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(neurons, wires, 3))

    def forward(self, x):
        return torch.einsum("fnw,nwh->fnh", x, self.weight).sin().mean(2)


def wavy(inputs, neurons, fan_in, **options):
    wires = fan_in if isinstance(fan_in, int) else len(fan_in)
    return ModuleLut(inputs, neurons, Wavy(neurons, wires), fan_in=fan_in, **options)


KINDS = [TableLut, DotLut, wavy]


def every_input(count, bits):
    return torch.tensor(list(product(range(2**bits), repeat=count)), dtype=torch.float32)


def test_block_rams_have_the_vendors_modes():
    modes = [(14, 1), (13, 2), (12, 4), (11, 9), (10, 18), (9, 36)]
    assert [(b.address_bits, b.data_bits, b.per_tile) for b in BRAM18.values()] == [
        (*mode, 2) for mode in modes
    ]
    modes = [(15, 1), (14, 2), (13, 4), (12, 9), (11, 18), (10, 36), (9, 72)]
    assert [(b.address_bits, b.data_bits) for b in BRAM36.values()] == modes
    assert block_named("bram18_9X36") == BRAM18[9]
    with pytest.raises(InputError, match="did you mean 'LUT6'"):
        block_named("LUT66")


@pytest.mark.parametrize("block", [*BLOCKS.values(), Block("mine", 5, 2)], ids=lambda b: b.name)
def test_a_neuron_fills_its_block_and_no_more(block):
    address, data = block.address_bits, block.data_bits
    layer = DotLut(20, data, block=block, share=data)
    network = convert(layer, in_type=BINARY)
    assert (layer.blocks, network.layers[0].address_bits) == (1, address)
    assert len(np.unique(network.layers[0].wiring, axis=0)) == 1
    assert network.nodes[0].hints.memory_width == (data if block.memory else 0)
    with pytest.raises(InputError, match=rf"{address + 1} input bits exceed .* is {address};"):
        DotLut(20, 1, block=block, fan_in=address + 1)
    with pytest.raises(InputError, match=rf"{data + 1} output bits exceed .* is {data};"):
        DotLut(20, data + 1, block=block, share=data + 1)


def test_a_table_spread_over_blocks_is_costed():
    assert TableLut(9, 3, fan_in=8, spread=True, out_type=DataType.of(2)).blocks == 3 * 2 * (4 + 1)
    assert LUT6.count(10, 1, spread=True) == 16 + 4 + 1
    assert LUT4.count(6, 1, spread=True) == 4 + 3
    assert BRAM18[12].count(13, 5, spread=True) == 4


@settings(max_examples=40)
@given(
    st.integers(0, 2**16),
    st.sampled_from(KINDS),
    st.lists(st.integers(1, 3), min_size=1, max_size=3),
    st.sampled_from([BINARY, BIPOLAR, DataType.of(3)]),
    st.sampled_from(["random", "local", "learned"]),
    st.sampled_from([1, 2]),
)
def test_tables_equal_the_neurons_on_every_input(seed, kind, widths, out_type, wiring, share):
    torch.manual_seed(seed)
    options = {"out_type": out_type, "wiring": wiring, "share": share, "block": BRAM18[9]}
    layer, x = kind(3, 6, fan_in=widths, in_bits=3, **options), every_input(3, 3)
    layer(x)  # moves the batch norms
    narrow_wiring(layer, 1)
    got = convert(layer, in_type=DataType.of(3)).run(x.numpy().astype(int))
    np.testing.assert_array_equal(layer.eval()(x).detach(), got)
    np.testing.assert_array_equal(
        torch.cat([layer(row[None]) for row in x[::37]]).detach(), got[::37]
    )


def test_a_users_module_is_what_the_table_holds():
    """Without the layer's own addressing: each wire is the top bits of its input, from -1 to 1."""
    torch.manual_seed(0)
    layer, x = wavy(3, 2, [2, 1], in_bits=2, wiring=[[2, 0], [1, 1]]), every_input(3, 2)
    wires = torch.stack([x[:, [2, 1]] * 2 / 3 - 1, (x[:, [0, 1]] // 2) * 2 - 1], 2)
    got = convert(layer, in_type=DataType.of(2)).run(x.numpy().astype(int))
    np.testing.assert_array_equal(got, layer.module(wires) >= 0)


def test_a_dot_product_that_rounds_to_zero_agrees_at_any_batch_size():
    """Sums of tenths that are zero on paper land on either side of it, by their order."""
    torch.manual_seed(0)
    layer, x = DotLut(8, 200, norm=False, fan_in=8, spread=True).eval(), every_input(8, 1)
    layer.weight.data = torch.randint(1, 4, (200, 8)) * 0.1
    got = convert(layer, in_type=BINARY).run(x.numpy().astype(int))
    np.testing.assert_array_equal(torch.cat([layer(b) for b in x.split(3)]).detach(), got)


class Mixes(nn.Module):
    def __init__(self, axis):
        super().__init__()
        self.axis = axis

    def forward(self, x):
        return x.sum(2) - x.sum(2).mean(self.axis, keepdim=True)


@pytest.mark.parametrize("module", [Mixes(0), Mixes(1), nn.Identity()])
def test_a_module_that_is_no_table_is_refused(module):
    with pytest.raises(InputError, match=r"more than its own wires|must give frames x neurons"):
        convert(ModuleLut(8, 4, module), in_type=BINARY)


@pytest.mark.parametrize("widths", [[1] * 4, [3, 2, 1, 3], [2] * 7])
def test_a_table_can_start_as_a_linear_function(widths):
    torch.manual_seed(0)
    layer = TableLut(9, 2, fan_in=widths, in_bits=3, block=BRAM18[14])
    weights, bias = torch.randn(2, len(widths)), torch.randn(2)
    with torch.no_grad():
        layer.start_from(weights, bias)
    linear = (layer.wire_values() @ weights.T + bias).T
    assert (layer.tables() == levels(linear, BINARY)).float().mean() > 0.999  # but for rounding


def test_a_tables_gradient_follows_its_slope():
    layer = TableLut(3, 1, in_bits=2, fan_in=2, wiring=[[2, 0]])
    with torch.no_grad():
        layer.start_from(torch.tensor([[1.0, -1.0]]), torch.zeros(1))
    x = every_input(3, 2).requires_grad_()
    layer(x).sum().backward()
    assert x.grad.sign().unique(dim=0).tolist() == [[-1, 0, 1]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("low", [0, -1])
def test_learned_wiring_finds_the_inputs_that_matter(kind, low):
    torch.manual_seed(0)
    bits = torch.randint(2, (256, 40)).float()
    x, y = bits * (1 - low) + low, (bits[:, [3, 17, 31]].sum(1, keepdim=True) >= 2).float()
    layer = kind(40, 1, fan_in=3, wiring="learned")
    optimizer = torch.optim.Adam(layer.parameters(), 0.03)
    for step in range(1, 61):
        narrow_wiring(layer, step / 60)
        optimizer.zero_grad()
        (layer(x) - y).square().mean().backward()
        optimizer.step()
    assert sorted(layer.wiring[0].tolist()) == [3, 17, 31]
    assert kind is wavy or torch.equal(layer.eval()(x), y)


def test_random_wiring_is_even_and_local_wiring_is_near():
    torch.manual_seed(0)
    even, near = (TableLut(600, 300, wiring=kind).wiring for kind in ("random", "local"))
    assert even.flatten().bincount().tolist() == [3] * 600
    assert (near - 2 * torch.arange(300)[:, None]).abs().max() < 26
    assert all(len(set(wires)) == 6 for wires in even.tolist() + near.tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wiring": "nearby"}, "unknown wiring 'nearby'"),
        ({"fan_in": 2, "wiring": [[0, 1]]}, r"shape 2 x 2, got \(1, 2\)"),
        ({"fan_in": 2, "wiring": [[0, 1], [2]]}, "2 inputs for every neuron"),
        ({"fan_in": 2, "wiring": [[0, 1], [2, 4]]}, "from 0 to 3, got 4"),
        ({"fan_in": 5}, "cannot read 5 of only 4"),
        ({"fan_in": [2, 1]}, "2 bits of a 1-bit input"),
        ({"fan_in": 0}, "fan_in must be whole and at least 1"),
        ({"share": 3}, "2 neurons do not divide into blocks of 3"),
        ({"out_type": DataType(-2, 1)}, "activations must be"),
        ({"in_bits": 8, "fan_in": 3, "spread": True}, "24 input bits is past the limit of 16"),
    ],
)
def test_bad_neurons_are_refused_when_defined(options, message):
    with pytest.raises(InputError, match=message):
        TableLut(4, 2, **options)
