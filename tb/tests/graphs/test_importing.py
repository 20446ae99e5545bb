"""Forks, `Add`, `Sub` and `Concat` are imported exactly, or refused with the cause."""

import operator
from dataclasses import replace

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.io.data import Data
from popcheck.model.layers import Add, Concat
from popcheck.model.ties import compare_sources
from popcheck.tb.random_graphs import import_graph

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
INT2 = DataType.parse("INT2")


def agrees(graph):
    model = import_graph(graph.model(), graph.x)
    np.testing.assert_array_equal(model.network.predict(graph.x)[0], graph.by_qonnx())
    found = compare_sources(model, Data(graph.x))
    assert (found.mismatches, found.ties.frames) == (0, 0)
    return model.network


@pytest.mark.parametrize("name", ["residual", "nested", "three_way"])
def test_a_graph_equals_qonnx_and_is_stored_whole(examples, name, tmp_path):
    popcheck.save_network(agrees(graph := examples(name)), tmp_path / "net.npz")
    again = popcheck.load_network(tmp_path / "net.npz")
    np.testing.assert_array_equal(again.predict(graph.x)[0], graph.by_qonnx())


def flattened_skip(g):
    flat = g.node("Flatten", g.relu(g.conv(g.quant("x"), 2)))
    return g.scores(g.node("Add", g.quant(g.dense(flat, 24)), g.quant(flat, 1)))


def dense_beside_a_convolution(g):
    x, shape = g.quant("x"), g.constant([-1, 2, 3, 4], np.int64)
    dense = g.quant(g.node("Reshape", g.dense(g.node("Flatten", x), 24), shape))
    return g.scores(g.node("Sub", dense, g.quant(g.conv(x, 2))))


def raw_sums_for_two_quantizers(g):
    sums = g.conv(g.quant("x"), 2)
    return g.scores(g.node("Concat", g.relu(sums), g.quant(sums, 1), axis=1))


def ending_in_a_concatenation(g):
    sums = g.node("Add", g.conv(x := g.quant("x"), 3), np.arange(3).reshape(3, 1, 1) / 8)
    return g.move_to(g.node("Concat", g.node("Relu", sums), x, axis=1))


def scales_by_channel(g):
    scales = np.array([0.25, 2]).reshape(2, 1, 1)
    return g.scores(g.relu(g.node("Add", x := g.quant("x"), g.quant(g.conv(x, 2), scales))))


def a_sign_that_is_quantized_again(g):
    sign = g.node("BipolarQuant", "x", 0.5)
    return g.scores(g.node("Add", g.quant(g.conv(sign, 2)), g.quant(sign, 0.25)))


def along(axis):
    def joined(g):
        x = g.quant("x")
        return g.scores(g.relu(g.conv(g.node("Concat", g.quant(g.conv(x, 2)), x, axis=axis), 2)))

    return joined


@pytest.mark.parametrize(
    "make",
    [
        flattened_skip,
        dense_beside_a_convolution,
        raw_sums_for_two_quantizers,
        ending_in_a_concatenation,
        scales_by_channel,
        a_sign_that_is_quantized_again,
        lambda g: g.scores(g.node("Add", x := g.quant("x"), g.node("Relu", x))),
        lambda g: g.scores(g.node("Add", x := g.quant("x"), g.quant(x, 0.75))),
        *map(along, (2, 3, -1)),
        lambda g: g.scores(g.node("Add", x := g.quant("x"), x)),
        lambda g: g.scores(g.relu(g.node("Add", g.conv(x := g.quant("x"), 2), x))),
        lambda g: g.scores(g.node("Add", g.quant(g.conv(g.quant("x"), 2)), g.quant("x"))),
    ],
)
def test_an_awkward_graph_equals_qonnx(net, make):
    assert any(len(node.inputs) > 1 for node in agrees(make(net(2, 3, 4))).nodes)


@pytest.mark.parametrize(
    ("join", "cause"),
    [
        (lambda g, x: g.node("Add", x, g.quant(x, 2**-30)), "times apart"),
        (lambda g, x: g.node("Add", x, g.node("Tanh", x)), "not evenly spaced"),
        (lambda g, x: g.node("Mul", x, x), "only Add, Sub and Concat"),
        (lambda g, x: g.node("Add", x, g.quant(g.conv(x, 1))), "broadcasts"),
        (lambda g, x: g.node("Add", x, g.quant("x", 1)), "quantize the input once"),
    ],
)
def test_a_join_without_an_exact_meaning_is_refused(net, join, cause):
    graph = net(2, 3, 3)
    with pytest.raises(InputError, match=rf"node '\w+' .*{cause}"):
        import_graph(graph.scores(join(graph, graph.quant("x"))).model(), graph.x)


def test_a_sums_rounding_is_a_tie_and_a_wrong_factor_is_not(net):
    g = net(40)
    x = g.quant("x", 0.1, bits=6)
    total = g.node("Add", x, g.quant(g.dense(x, 40), 0.1, bits=6))
    model = import_graph(g.scores(g.quant(total, 0.2, bits=6)).model(), g.x)
    found = compare_sources(model, Data(g.x))
    assert found.ties.frames and not found.mismatches
    layers = list(model.network.layers)
    (at,) = (at for at, layer in enumerate(layers) if isinstance(layer, Add))
    layers[at + 1] = replace(layers[at + 1], values=layers[at + 1].values + 1)
    assert compare_sources(
        replace(model, network=replace(model.network, layers=layers)), Data(g.x)
    ).mismatches


@pytest.mark.parametrize("join", [operator.add, operator.sub])
def test_a_brevitas_residual_block_agrees_with_the_module_and_its_export(join):
    import torch
    from brevitas import nn as qnn

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.entry, self.shared = (
                qnn.QuantIdentity(bit_width=4, return_quant_tensor=True) for _ in range(2)
            )
            self.conv, self.norm = qnn.QuantConv2d(2, 2, 3, padding=1), torch.nn.BatchNorm2d(2)
            self.relu, self.other = (qnn.QuantReLU(bit_width=3) for _ in range(2))
            self.last = qnn.QuantLinear(64, 5)

        def forward(self, x):
            x = self.entry(x)
            y = join(self.shared(self.norm(self.conv(x))), self.shared(x))
            return self.last(self.other(torch.cat([self.relu(y), x.value], 1)).flatten(1))

    torch.manual_seed(0)
    x, module = torch.randn(200, 2, 4, 4), Block()
    module(x)
    model = popcheck.load_model(module.eval(), x.numpy())
    assert {Add, Concat} <= set(map(type, model.network.layers))
    assert compare_sources(model, Data(x.numpy())).mismatches == 0
    module.norm.bias.data += 0.2
    other = replace(popcheck.load_model(module, x.numpy()), network=model.network)
    assert all(source.compare(model.network, x.numpy()).mismatches for source in other.sources)


@pytest.mark.parametrize(
    ("reads", "cause"),
    [
        ((("input", "input"), ("input", "input")), "no layer reads layer0"),
        ((("input", "layer1"), ("layer0", "layer0")), "neither the input nor an earlier layer"),
        ((("input", "input"), ("layer0",)), "takes 2 tensors but reads 1"),
        ((("input", "input"),), "an entry for each"),
    ],
)
def test_a_network_that_is_no_graph_is_refused(reads, cause):
    with pytest.raises(InputError, match=cause):
        Network((Concat((2, 2), (INT2, INT2)), Concat((2, 2), (INT2, INT2))), reads=reads)
