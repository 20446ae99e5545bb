"""A refusal names every obstacle, each at the node that causes it."""

import re

import numpy as np
import pytest
from onnx import helper

from popcheck.model.errors import InputError
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import Chain

FLOATS = np.random.default_rng(0).normal(size=(12, 12))


def quant(chain, bits=4):
    return chain.then("Quant", 0.25, 0, bits, signed=1, narrow=0)


def dense(chain):
    return chain.then("MatMul", np.eye(12))


def refusal(graph, x=FLOATS):
    with pytest.raises(InputError) as raised:
        import_graph(graph, x)
    return str(raised.value)


CAUSES = {
    "a different scale for each channel": lambda c: c.then(
        "BatchNormalization", *np.abs(FLOATS[:4])
    ),
    "not evenly spaced": lambda c: c.then("Tanh"),
    "more than the 16 bits": lambda c: quant(dense(c), 20),
    "only at the graph's end": lambda c: c.then("Softmax"),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_an_earlier_node_is_blamed_and_a_quantizer_is_the_way_out(cause):
    chain = CAUSES[cause](quant(Chain(FLOATS)))
    culprit = chain.tip
    message = refusal(dense(chain.then("Neg")).model())
    assert re.search(f"graph.onnx: node '{culprit}' .*{cause}", message)
    if "end" not in cause:
        import_graph(dense(quant(CAUSES[cause](quant(Chain(FLOATS))))).model())


def test_every_obstacle_is_listed_at_once_and_nothing_else():
    chain = Chain(FLOATS)
    steps = [
        lambda: chain.then("MatMul", FLOATS),
        lambda: chain.then("Sin"),
        lambda: quant(dense(chain)).then("Tanh"),
        lambda: quant(dense(chain)).then("MatMul", FLOATS),
        lambda: chain.then("Cos"),
    ]
    culprits = [step().tip for step in steps]

    message = refusal(dense(quant(chain)).model())

    assert "has 4 obstacles" in message and "no input quantizer" in message
    named = [re.findall(r"'(\w+)'", line.split(": ")[0]) for line in message.splitlines()[1:]]
    assert sorted(name for names in named for name in names) == sorted(culprits)


def test_what_follows_an_unknown_operator_is_still_looked_at():
    graph = dense(quant(Chain(FLOATS))).then("Relu").then("MatMul", FLOATS).then("Sin").model()
    graph.graph.node[2].op_type, graph.graph.node[2].domain = "Mystery", "example"
    message = refusal(graph)
    assert all(part in message for part in ("3 obstacles", "'example'", "float weights", "(Sin)"))


@pytest.mark.parametrize(
    ("op", "domain", "way_out"),
    [
        ("MVAU_hls", "finn.custom_op.fpgadataflow.hls", "step_streamline.onnx"),
        ("StreamingDataflowPartition", "finn.custom_op.general", "step_streamline.onnx"),
        ("QLinearMatMul", "", "QuantFormat.QDQ"),
        ("DynamicQuantizeLinear", "", "quantize_static"),
    ],
)
def test_another_format_is_told_what_to_bring(op, domain, way_out):
    graph = quant(Chain(FLOATS)).model()
    graph.graph.node.append(helper.make_node(op, ["Quant_0"], ["y"], domain=domain))
    graph.graph.output[0].name = "y"
    assert way_out in refusal(graph)
