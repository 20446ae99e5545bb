"""Random graphs agree with qonnx's executor."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.fold_constants import FoldConstants
from qonnx.transformation.infer_shapes import InferShapes

from popcheck.model.importers.qonnx.source import ModelRun
from popcheck.model.layers import layer_kinds
from popcheck.model.layers.pool import Pool
from popcheck.tb.random_graphs import import_graph, random_graph
from popcheck.tb.random_graphs.chains import ROUNDING_MODES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def whole_graph_scores(graph, x):
    """By qonnx's own loader and whole-graph run, which share no code with the importer."""
    model = ModelWrapper(graph, make_deepcopy=True)
    last = model.graph.node[-1]
    ended = last.op_type in ("Softmax", "LogSoftmax", "ArgMax", "TopK")
    name = last.input[0] if ended else last.output[0]
    model = model.transform(InferShapes()).transform(FoldConstants())
    return execute_onnx(model, {"x": x}, True)[name].ravel()


def check(seed):
    graph, x = random_graph(seed)
    model = import_graph(graph, x)
    source, network = model.sources[0], model.network

    agreement = source.compare(network, x)
    sampled = source.compare(network, source.sample(network, np.random.default_rng(seed), 8))

    assert (agreement.mismatches, sampled.mismatches) == (0, 0), (agreement.first, sampled.first)
    # onnx infers the wrong shape for some pools with ceil_mode, which breaks a whole-graph run.
    if not any(a.name == "ceil_mode" for a in attributes(graph)):
        scores, _ = source.observe(ModelRun(source.lowered, network, x[:1]))
        np.testing.assert_array_equal(scores.ravel(), whole_graph_scores(graph, x[:1]))
    return graph, network


def test_a_quantizer_that_goes_before_two_pools_takes_the_first_ones_channels():
    check(2466)


def attributes(graph):
    return [attribute for node in graph.graph.node for attribute in node.attribute]


def test_the_first_seeds_agree_and_cover_every_kind_of_layer():
    graphs, networks = zip(*map(check, range(40)), strict=True)

    layers = [layer for network in networks for layer in network.layers]
    assert {type(each).__name__ for each in layers} == layer_kinds().keys() - {
        "Argmax",
        "GroupSum",
        "Lut",
    }
    assert any(layer.minimum.any() for layer in layers if isinstance(layer, Pool))
    modes = {a.s.decode() for g in graphs for a in attributes(g) if a.name == "rounding_mode"}
    assert modes == set(ROUNDING_MODES)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_any_seed_agrees(seed):
    check(seed)


@pytest.mark.nightly
def test_hundreds_of_seeds_agree():
    for seed in range(40, 300):
        check(seed)


def test_a_seed_always_gives_the_same_graph():
    (one, x), (other, y) = random_graph(7), random_graph(7)

    assert one == other != random_graph(8)[0]
    np.testing.assert_array_equal(x, y)
