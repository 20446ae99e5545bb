"""The label and the output that users get are the graph's own, as onnxruntime runs it whole."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import popcheck
from popcheck.model.errors import InputError
from popcheck.model.io.storage import network_bytes, network_from
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import Chain

DOUBLE = TensorProto.DOUBLE
X = np.random.default_rng(0).integers(-4, 4, (60, 6)) * 8


def scores(scale=1):
    """Often equal to each other, and far enough out for a sigmoid to saturate."""
    return Chain(X).then("MatMul", np.eye(6)).then("Mul", scale)


def top(chain, k=1, take="classes", **attributes):
    inputs = [chain.tip, chain.constant([k], np.int64)]
    chain.graph.node.append(helper.make_node("TopK", inputs, ["values", "classes"], **attributes))
    chain.known |= {"values": np.zeros((1, k), np.float32), "classes": np.zeros((1, k), np.int64)}
    return chain.move_to(take)


def whole(graph):
    graph.ir_version = 8
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return np.array([session.run(None, {"x": x[None]})[0].ravel() for x in np.float32(X)])


def merged(chain):
    return chain.then("Reshape", chain.constant([-1], np.int64))


def argmax(chain, **attributes):
    return chain.then("ArgMax", **{"axis": 1} | attributes)


# Each with whether an argmax in hardware gives the same label.
PICKS = {
    "plain": (lambda: argmax(scores(), keepdims=0), True),
    "last": (lambda: argmax(scores(), select_last_index=1), False),
    "least": (lambda: scores().then("ArgMin", axis=-1), True),
    "top 3": (lambda: top(scores(), 3), True),
    "bottom 2": (lambda: top(scores(), 2, largest=0), True),
    "least of a falling scale": (lambda: top(scores(-1), largest=0), True),
    "saturated sigmoid": (lambda: argmax(scores(4).then("Sigmoid")), False),
    "mild sigmoid": (lambda: argmax(scores(2**-9).then("Sigmoid")), True),
    "softmax": (lambda: argmax(scores().then("Softmax")), True),
    "flat softmax": (lambda: argmax(scores(2**-34).then("Softmax")), False),
    "least of a softmax": (lambda: top(scores(8).then("Softmax"), largest=0), False),
    "doubles": (lambda: argmax(scores(4).then("Sigmoid").then("Cast", to=DOUBLE)), False),
    "other axis": (lambda: argmax(scores().then("Sigmoid").reshape(1, 6), axis=2), False),
    "cast label": (lambda: argmax(scores()).then("Cast", to=TensorProto.INT32), True),
    "one score": (lambda: argmax(Chain(X).then("MatMul", np.ones((6, 1)))), True),
}
OUTPUTS = {
    "none": scores,
    "sigmoid": lambda: scores(0.125).then("Sigmoid"),
    "map": lambda: scores(0.125).reshape(2, 3).then("Sigmoid"),
    "softmax": lambda: scores(0.125).then("Softmax"),
    "no batch": lambda: merged(scores(0.125).then("LogSoftmax")),
    "values": lambda: top(scores(0.125).then("Softmax"), 2, "values", largest=0),
}


def saved(network, tmp_path):
    popcheck.save_network(network, tmp_path / "network.npz")
    return tmp_path / "network.npz"


@pytest.mark.parametrize("name", PICKS)
def test_the_label_is_the_graphs(name, tmp_path):
    make, in_hardware = PICKS[name]
    expected, model = whole(make().model()), import_graph(make().model(), X)
    path = saved(model.network, tmp_path)
    built = popcheck.build(path, out=tmp_path / "rtl")
    stream, network = built.design.m, built.design.network
    beats = stream.pack(network.run(network.encode(X))).view(np.uint8)[:, : stream.port_bits // 8]

    for found in (popcheck.predict(path, X), built.unpack(beats.tobytes())):
        np.testing.assert_array_equal(found.labels, expected[:, 0])
        np.testing.assert_array_equal(found.output, expected)
    agreement = model.sources[0].compare(model.network, X)
    assert (agreement.mismatches, agreement.ties) == (0, 0)
    if in_hardware:
        np.testing.assert_array_equal(network.with_argmax().predict(X)[1], expected[:, 0])
    else:
        with pytest.raises(InputError, match="leave out --argmax"):
            popcheck.build(path, out=tmp_path / "other", argmax=True)


@pytest.mark.parametrize("name", ["last", "least", "saturated sigmoid", "flat softmax"])
def test_a_network_that_lost_the_graphs_label_is_a_mismatch(name):
    model = import_graph(PICKS[name][0]().model(), X)
    source, plain = model.sources[0], replace(model.network, ranking=(), label_rule="argmax")
    source.lowered = replace(source.lowered, network=plain)  # as if it had been imported so

    changed = plain.predict(X)[1] != model.network.predict(X)[1]
    assert source.compare(plain, X).mismatches == changed.sum() > 0


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_graphs_output_is_given_beside_the_scores(name, tmp_path):
    chain = OUTPUTS[name]()
    graph = chain.model()
    graph.graph.output[0].type.tensor_type.ClearField("shape")
    model = import_graph(graph, X)

    popcheck.predict(saved(model.network, tmp_path), X, out=tmp_path / "out")

    found = np.load(tmp_path / "out/outputs.npz")
    np.testing.assert_array_equal(found["output"], whole(graph), strict=True)
    np.testing.assert_array_equal(found["scores"], chain.known["Mul_1"])
    lost = model.sources[0].compare(replace(model.network, ending=()), X)
    assert lost.mismatches == len(X) * (name != "none")


def test_verify_gives_the_output_from_the_pins(tmp_path, sim):
    graph = OUTPUTS["sigmoid"]().model()
    onnx.save(graph, tmp_path / "net.onnx")

    report = popcheck.verify(tmp_path / "net.onnx", X, out=tmp_path, sim=sim)

    assert report
    for output in (report.output, np.load(tmp_path / "outputs.npz")["output"]):
        np.testing.assert_array_equal(output, whole(graph))


REFUSED = {
    "a part of the scores": lambda: argmax(scores().then("Sigmoid").reshape(2, 3)),
    "the batch": lambda: argmax(scores(), axis=0),
    "merged frames": lambda: argmax(merged(scores().then("Softmax")), axis=-1),
    "unsorted": lambda: top(scores(), 2, sorted=0),
    "twice": lambda: argmax(top(scores(), 2)),
    "of the top values": lambda: argmax(top(scores(), 2, "values")),
    "cast to integers": lambda: argmax(scores().then("Softmax").then("Cast", to=TensorProto.INT32)),
    "cast to bool": lambda: argmax(scores()).then("Cast", to=TensorProto.BOOL),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_ending_that_gives_no_one_label_is_refused(name):
    with pytest.raises(InputError, match=r"graph\.onnx: node '"):
        import_graph(REFUSED[name]().model(), X)


@settings(max_examples=25)
@given(st.integers(-30, 6), st.sampled_from(["Sigmoid", "Softmax", "LogSoftmax"]))
def test_an_argmax_in_hardware_is_refused_or_changes_no_label(exponent, function):
    x = X // 8
    chain = Chain(x).then("MatMul", np.eye(6)).then("Mul", 2.0**exponent).then(function)
    network = import_graph(argmax(chain).model(), x).network
    try:
        picked = network.with_argmax()
    except InputError:
        return
    np.testing.assert_array_equal(picked.predict(x)[1], chain.values[:, 0])


def test_an_ending_is_stored(tmp_path):
    network = import_graph(scores().then("Sigmoid").model(), X).network
    again = network_from(dict(np.load(saved(network, tmp_path))))

    assert again.ending and network_bytes(again) == network_bytes(network)
