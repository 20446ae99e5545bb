"""A mistake of the importer's, or of onnxruntime's, cannot pass for the source."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import popcheck
from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx import products
from popcheck.scripts.cli import run
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import Chain


def wide(op="Gemm"):
    """2,304 products of 8 bits in each sum, so that rounding could hide a small mistake."""
    rng, shape = np.random.default_rng(0), (2304,) if op == "Gemm" else (256, 3, 3)

    def quant(tensor, scale):
        return chain.node("Quant", tensor, scale, 0, 8, signed=1, narrow=1)

    chain = Chain(rng.uniform(-1, 1, (20, *shape)))
    weights = quant(rng.uniform(-1, 1, (4, *shape)), 0.009)
    chain.move_to(quant("x", 0.011))
    return chain.then(op, weights, [1, 2, 3, 4], **{"transB": 1} if op == "Gemm" else {})


def off_by_one(ints):
    ints = ints.copy()
    ints[0, :4] += 1
    return ints


SLIPS = {
    "weights": lambda ints, scale, bias, grid: (off_by_one(ints), scale, bias, grid),
    "scale": lambda ints, scale, bias, grid: (ints, scale * (1 + 2e-6), bias, grid),
    "bias": lambda ints, scale, bias, grid: (ints, scale, bias + np.float32(1e-4), grid),
    "input scale": lambda i, s, b, grid: (i, s, b, replace(grid, unit=grid.unit * (1 + 1e-5))),
    "zero point": lambda i, s, b, grid: (i, s, b, replace(grid, zero=grid.zero + 2**-10)),
}


def slip(monkeypatch, name):
    right = products.sums_of
    monkeypatch.setattr(
        products, "sums_of", lambda node, *rest: right(node, *SLIPS[name](*rest[:4]), rest[4])
    )


@pytest.mark.parametrize("op", ["Gemm", "Conv"])
@pytest.mark.parametrize("name", [None, *SLIPS])
def test_a_constant_that_is_imported_slightly_wrong_is_a_mismatch(monkeypatch, op, name):
    chain = wide(op)
    if name:
        slip(monkeypatch, name)
    model = import_graph(chain.model())

    agreement = model.sources[0].compare(model.network, chain.x)

    assert (agreement.mismatches, agreement.ties) == (20 * bool(name), 0)


def test_a_weight_scale_that_is_misread_from_the_start_is_a_mismatch(monkeypatch):
    right, chain = products.integer_weights, wide()
    monkeypatch.setattr(products, "integer_weights", lambda n: (right(n)[0], right(n)[1] * 1.00001))
    model = import_graph(chain.model())

    assert model.sources[0].compare(model.network, chain.x).mismatches == 20


def test_predict_and_build_hand_on_nothing_after_a_mismatch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chain = wide()
    onnx.save(chain.model(), "net.onnx")
    np.savez("data.npz", x=chain.x)
    predict = ["predict", "net.onnx", "--data", "data.npz", "--out", "out"]
    assert run(predict) == 0 and "source = model on a sample of 20" in capsys.readouterr().out
    slip(monkeypatch, "weights")

    for command in (predict, ["build", "net.onnx", "--out", "out"], ["build", *predict[1:]]):
        assert run(command) == 1
        assert capsys.readouterr().out.startswith("FAILED: net: the integer model differs")
    with pytest.raises(
        popcheck.SourceMismatchError, match=r"layer0 \(Gemm_2\), frame 0, channel 0"
    ):
        popcheck.predict("net.onnx", chain.x)
    with pytest.raises(popcheck.SourceMismatchError):
        popcheck.build("net.onnx", out="out")
    assert not list(tmp_path.glob("out/[!.]*"))


def test_the_sample_reaches_the_end_of_the_data(monkeypatch):
    chain = wide()
    slip(monkeypatch, "weights")
    x = np.vstack([np.zeros((2000, 2304), np.float32), chain.x[:1]])

    with pytest.raises(popcheck.SourceMismatchError, match="frame 2000,"):
        popcheck.predict(import_graph(chain.model()), x)


def line(opset=19):
    return Chain(np.arange(12).reshape(2, 1, 6), opset).then("Conv", [[[1]]])


@pytest.mark.parametrize(
    ("opset", "outputs", "attributes"),
    [(13, "abcd", {}), (9, "abcd", {}), (15, "ab", {"training_mode": 1}), (13, [""] * 4, {})],
)
@pytest.mark.parametrize("on_weights", [False, True])
def test_a_batch_norm_in_training_mode_is_refused(opset, outputs, attributes, on_weights):
    chain, parameters = line(opset), [[1], [0], [0], [1]]
    if on_weights:
        chain.then("Conv", chain.node("BatchNormalization", [[[1]]], *parameters, epsilon=0.0))
    else:
        chain.then("BatchNormalization", *parameters)
    chain.graph.node[1].output.extend(outputs)
    chain.graph.node[1].attribute.extend(helper.make_attribute(*a) for a in attributes.items())

    with pytest.raises(InputError, match=r"BatchNormalization_1.*training mode"):
        import_graph(chain.model(), chain.x)


def test_a_dropout_that_trains_after_the_scores_is_refused():
    chain = line().then("Sigmoid")
    chain.then("Dropout", 0.5, chain.constant(True, bool))

    with pytest.raises(InputError, match="training mode"):
        import_graph(chain.model(), chain.x)


@pytest.mark.parametrize(
    "attributes",
    [
        {"auto_pad": "SAME_UPPER", "kernel_shape": [3], "dilations": [2]},
        {"auto_pad": "SAME_LOWER", "kernel_shape": [2], "dilations": [2], "strides": [3]},
        {"auto_pad": "VALID", "kernel_shape": [3], "strides": [2], "ceil_mode": 1},
    ],
)
def test_padding_that_onnxruntime_and_the_specification_read_differently_is_refused(attributes):
    chain = line().then("MaxPool", **attributes)

    with pytest.raises(InputError, match=r"MaxPool_1.*explicit pads"):
        import_graph(chain.model(), chain.x)


def test_a_stride_that_makes_onnxruntime_crop_is_refused():
    chain = line().then("Quant", 1, 0, 8, signed=1, narrow=0)
    chain.then("Conv", [[[1]]], strides=[6], auto_pad="SAME_UPPER")

    with pytest.raises(InputError, match=r"Conv_2.*explicit pads"):
        import_graph(chain.model(), chain.x)


def older_onnxruntime(monkeypatch, ir_version, opset):
    real = onnxruntime.InferenceSession

    def session(content, *args, **kwargs):
        model = onnx.load_model_from_string(content)
        if model.ir_version > ir_version or model.opset_import[0].version > opset:
            raise RuntimeError(f"{'a long path ' * 40}Unsupported model IR version: 99, at most 9")
        return real(content, *args, **kwargs)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)


def test_an_onnxruntime_that_is_older_than_onnx_will_do(monkeypatch):
    newest = onnx.defs.onnx_opset_version()
    chain = Chain([[1, 2]]).then("MatMul", np.eye(2)).then("Softmax")
    chain.opset = newest
    older_onnxruntime(monkeypatch, onnx.IR_VERSION - 1, newest - 1)

    found = popcheck.predict(import_graph(chain.model(), chain.x), chain.x)

    np.testing.assert_array_equal(found.output, chain.values)


def test_a_cause_is_never_cut_off(monkeypatch):
    chain = line()
    older_onnxruntime(monkeypatch, 0, 0)

    with pytest.raises(InputError, match=r"IR version: 99, at most 9\); upgrade onnxruntime"):
        import_graph(chain.model(), chain.x)
