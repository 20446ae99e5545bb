"""The comparison with qonnx's executor fails for a wrong network, and ties only for rounding."""

from dataclasses import replace

import numpy as np
import pytest

from popcheck.model.host import Step
from popcheck.model.importers.qonnx import source as source_module
from popcheck.model.importers.qonnx.source import QonnxSource
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import Chain


def quant(chain, tensor, scale, bits):
    return chain.node("Quant", tensor, scale, 0, bits, signed=1, narrow=1)


@pytest.fixture(scope="module", params=[0.125, 0.11], ids=["exact", "inexact"])
def case(request):
    """Two hidden layers and a last one, with sums that float32 holds exactly or does not."""
    rng, scale = np.random.default_rng(0), request.param
    chain = Chain(rng.normal(size=(200, 9)) / 2).then("Mul", 0.5)
    for rows in (6, 5, 3):
        chain.move_to(quant(chain, chain.tip, scale, 3))
        real = rng.normal(size=(chain.values.shape[1], rows)) / 2
        chain.then("MatMul", quant(chain, real, 2 * scale, 3))
    return import_graph(chain.model()), chain.x


def with_layer(network, index, **changes):
    layers = list(network.layers)
    layers[index] = replace(layers[index], **changes)
    return replace(network, layers=layers)


def threshold_off_by_one(network):
    threshold = network.layers[1].threshold
    values = threshold.values.copy()
    values[2, 3] += 1
    return with_layer(network, 1, threshold=replace(threshold, values=values))


def flipped_weight(index):
    def corrupt(network):
        weights = network.layers[index].weights.copy()
        weights.flat[np.flatnonzero(weights)[0]] *= -1
        return with_layer(network, index, weights=weights)

    return corrupt


CORRUPTIONS = {
    "threshold": ("layer1", threshold_off_by_one),
    "first weight": ("layer0", flipped_weight(0)),
    "last weight": ("layer2", flipped_weight(2)),
    "tail by one ulp": (
        "layer2",
        lambda n: replace(n, tail=(*n.tail, Step("mul", np.float32(1 + 2**-23)))),
    ),
    "head": ("input", lambda n: replace(n, head=(Step("mul", 1.05), *n.head))),
    "label rule": ("layer2", lambda n: replace(n, label_rule="highest_bit")),
    "missing output": ("layer2", lambda n: replace(n, tail=(*n.tail, Step("take", [0, 1])))),
}


def test_the_imported_network_agrees_also_with_an_argmax_in_hardware(case):
    model, x = case
    for network in (model.network, model.network.with_argmax()):
        agreement = model.sources[0].compare(network, x)

        assert (agreement.mismatches, agreement.first) == (0, None)
        assert agreement.labels.shape == (len(x),)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_every_frame_that_a_corruption_changes_is_a_mismatch(case, name):
    (model, x), (layer, corrupt) = case, CORRUPTIONS[name]
    good, bad = model.network, corrupt(model.network)
    changed = np.zeros(len(x), bool)
    for ours, theirs in zip(
        *([*n.activations(n.encode(x)).values(), *n.predict(x)] for n in (good, bad)), strict=True
    ):
        changed |= ours.shape != theirs.shape or (ours != theirs).reshape(len(x), -1).any(axis=1)

    agreement = model.sources[0].compare(bad, x)

    assert agreement.mismatches == changed.sum() > 0
    assert (agreement.first.layer, agreement.first.frame) == (layer, changed.argmax())
    assert agreement.first.expected != agreement.first.actual


def test_frames_are_counted_across_batches(case, monkeypatch):
    model, x = case
    bad = threshold_off_by_one(model.network)
    whole = model.sources[0].compare(bad, x)
    monkeypatch.setattr(source_module, "_BATCH_VALUES", 9 * (whole.first.frame or 50))

    parts = QonnxSource(model.sources[0].lowered).compare(bad, x)

    assert (parts.mismatches, parts.first) == (whole.mismatches, whole.first)


def test_a_wrong_hidden_layer_fails_although_the_output_is_right():
    chain = Chain([[1, 2]]).then("MatMul", np.eye(2))
    chain.move_to(quant(chain, chain.tip, 1, 4)).then("MatMul", [[1], [1]]).then("BipolarQuant", 1)
    model = import_graph(chain.model(), chain.x)
    bad = with_layer(model.network, 0, weights=np.ones((2, 2)))

    agreement = model.sources[0].compare(bad, chain.x)

    assert bad.predict(chain.x)[0] == model.network.predict(chain.x)[0]
    assert (agreement.mismatches, agreement.first.layer) == (1, "layer0")


def test_a_float_sum_that_rounds_across_a_step_is_a_tie():
    """Tenths that add up to zero exactly, but to a little less in float32."""
    x = np.random.default_rng(0).integers(-7, 8, (100, 9))
    chain = Chain(np.hstack([x, -x.sum(axis=1, keepdims=True)]))
    chain.then("MatMul", quant(chain, np.full((10, 1), 0.1), 0.1, 2)).then("BipolarQuant", 1)
    model = import_graph(chain.model(), chain.x)

    agreement = model.sources[0].compare(model.network, chain.x)

    assert np.all(model.network.predict(chain.x)[0] == 1)
    assert (agreement.mismatches, agreement.ties) == (0, np.sum(chain.values < 0))
    assert agreement.ties


@pytest.mark.parametrize(("scale", "error"), [(0.11, 1e-4), (0.125, 2**-22)])
def test_a_source_sum_that_is_off_by_more_than_rounding_is_a_mismatch(scale, error):
    """As if the importer had misread a weight. Where sums are exact, nothing is excused."""
    chain = Chain(np.ones((3, 40)))
    chain.then("MatMul", quant(chain, np.full((40, 1), scale), scale, 2))
    model = import_graph(chain.model(), chain.x)
    weights = model.sources[0].lowered.graph.nodes[0].constant(1)
    weights *= 1 + error

    agreement = model.sources[0].compare(model.network, chain.x)

    assert (agreement.mismatches, agreement.ties) == (3, 0)
