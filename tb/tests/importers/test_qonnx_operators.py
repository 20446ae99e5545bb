"""Each family of operators, against a run of the whole graph that shares no code with popcheck."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime import quantization
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.bipolar_to_xnor import ConvertBipolarMatMulToXnorPopcount
from qonnx.transformation.channels_last import ConvertToChannelsLastAndClean
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes
from qonnx.transformation.lower_convs_to_matmul import LowerConvsToMatMul

from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx import joins, rewrites, windows
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import DOMAINS, Chain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X = np.random.default_rng(0).normal(size=(6, 4, 5, 6)).astype(np.float32) * 2
EACH = np.array([0.3, 0.41, 0.17, 0.53]).reshape(4, 1, 1)


class Net(Chain):
    def quant(self, scale=0.25, bits=4, signed=1):
        return self.then("Quant", scale, 0, bits, signed=signed, narrow=0, rounding_mode="ROUND")

    def conv(self, rows=4, size=1, group=1, values=(-2, -1, 0, 1, 3), **others):
        shape = rows, self.values.shape[1] // group, size, size
        weights = np.random.default_rng(len(self.known)).choice(values, shape)
        others = {"strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1]} | others
        return self.then("Conv", weights, group=group, kernel_shape=[size] * 2, **others)

    def ints(self, op, *inputs, **attributes):
        return self.then(op, *(self.constant(each, np.int64) for each in inputs), **attributes)

    def custom(self, op, shape, **attributes):
        self.graph.node.append(
            helper.make_node(op, [self.tip], [op], op, domain=DOMAINS[0], **attributes)
        )
        self.known[op] = np.zeros((1, *shape), np.float32)
        return self.move_to(op)


def split(net):
    net.graph.node.append(helper.make_node("Split", [net.tip], ["a", "b"], axis=1, num_outputs=2))
    net.known |= dict(zip("ab", np.split(net.values, 2, axis=1), strict=True))
    return net.move_to(net.node("Sub", "b", "a"))


def activated(op, *inputs, **attributes):
    return lambda n: n.conv().then("Mul", EACH).then(op, *inputs, **attributes).quant(0.07, 6)


def added(net):
    first = net.quant(0.0231, 8).tip
    return net.conv().quant(0.1173, 8).then("Add", first).then("Relu").quant(0.0713, 8)


# Each goes on from a quantized map, and names the layers that it must have.
GRAPHS = {
    "depthwise": (lambda n: n.conv(4, 3, 4, pads=[1] * 4), "Grouped"),
    "groups": (lambda n: n.conv(6, 2, 2, strides=[2, 1]), "Grouped"),
    "a scale for each group": (lambda n: n.quant(EACH).conv(8, 3, 4), "Grouped"),
    "average": (lambda n: n.then("AveragePool", kernel_shape=[2, 3]).conv(), "SumPool"),
    "average without its padding": (
        lambda n: n.then("AveragePool", kernel_shape=[3, 3], pads=[1] * 4).quant(0.031, 6),
        "SumPool",
    ),
    "average of sums": (lambda n: n.conv().then("Add", EACH).then("GlobalAveragePool"), "SumPool"),
    "mean of channels": (lambda n: n.ints("ReduceMean", [1]), "SumPool"),
    "sum across": (lambda n: n.ints("ReduceSum", [1, 3], keepdims=0), "SumPool"),
    "global max": (lambda n: n.conv().then("GlobalMaxPool").then("Neg").quant(2), "Pool"),
    "upsample": (lambda n: n.then("Resize", np.zeros(0), [1, 1, 2, 3]).conv(), "Gather"),
    "resize to a size": (
        lambda n: n.then("Resize", "", "", n.constant([len(X), 4, 7, 4], np.int64)),
        "Gather",
    ),
    "depth to space": (lambda n: n.conv(8).then("DepthToSpace", blocksize=2, mode="CRD"), "Gather"),
    "space to depth": (
        lambda n: n.ints("Slice", [1], [5], [2]).then("SpaceToDepth", blocksize=2).conv(),
        "Gather",
    ),
    "channel shuffle": (
        lambda n: (
            n.conv()
            .quant()
            .reshape(2, 2, 30)
            .then("Transpose", perm=[0, 2, 1, 3])
            .reshape(4, 5, 6)
            .conv()
        ),
        "Gather",
    ),
    "reflect": (lambda n: n.ints("Pad", [0, 0, 1, 2] * 2, mode="reflect").conv(2, 3), "Gather"),
    "split": (split, "Gather Add"),
    "16 bits": (lambda n: n.conv().then("Div", 8).quant(2**-3, 16).conv(), "Requantize"),
    "12 uneven bits": (lambda n: n.conv().then("Tanh").quant(5e-4, 12).conv(), "Threshold"),
    "two products": (lambda n: n.conv().then("Add", EACH).conv(), "MatVec"),
    "a ReLU alone": (
        lambda n: n.conv().then("Add", 0.5).then("Relu").conv(2, 3, pads=[1] * 4),
        "Requantize",
    ),
    "any two scales": (added, "Add"),
    "sign": (lambda n: n.conv().then("Sign").conv(), "MatVec"),
    "swish": (lambda n: n.conv().then("Mul", n.node("Sigmoid", n.tip)).quant(0.05), "Add"),
    "PRelu": (activated("PRelu", EACH - 0.35), "Add"),
    "LeakyRelu": (activated("LeakyRelu", alpha=0.1), "Threshold"),
    **{op: (activated(op), "Threshold") for op in ("Tanh", "Sigmoid", "Elu", "Selu", "Softplus")},
    **{op: (activated(op), "Add") for op in ("Abs", "HardSwish", "Gelu", "Mish")},
}


def start():
    return Net(X, opset=20).quant()


def wrapped(graph):
    model = ModelWrapper(graph, make_deepcopy=True)
    if any(node.op_type in ("MaxPoolNHWC", "QuantAvgPool2d") for node in graph.graph.node):
        model.set_tensor_shape(graph.graph.node[-1].input[0], (1, 5, 6, 4))  # which they ask for
    return model.transform(InferShapes())


def agrees(graph, expected, kinds="", x=X):
    model = import_graph(graph, x)
    agreement = model.sources[0].compare(model.network, x)
    plain = np.setdiff1d(
        np.arange(len(x)), [each.frame for each in agreement.rounded if each.hidden]
    )
    output = model.network.output(model.network.predict(x)[0])

    assert not agreement.mismatches and len(plain) >= len(x) // 2 and np.ptp(output)
    np.testing.assert_allclose(output[plain], np.reshape(expected, output.shape)[plain], 1e-5, 1e-5)
    assert {type(layer).__name__ for layer in model.network.layers} >= set(kinds.split())
    return model


def by_qonnx(model, x=X):
    given, out = model.graph.input[0].name, model.graph.output[0].name
    return [execute_onnx(model, {given: frame[None]})[out] for frame in x]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_equals_its_whole_run(name):
    make, kinds = GRAPHS[name]
    net = make(start())
    graph = net.model()
    if name == "resize to a size":  # which names the batch
        graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(X)
    agrees(graph, net.values, kinds)


def test_no_multiplier_meets_another_groups_channel():
    layer = import_graph(start().conv(8, 3, 4).model()).network.layers[-1]
    assert layer.weights.shape == (4, 2, 9, 1)


def test_an_upsampling_holds_one_line_of_the_map():
    layer = import_graph(GRAPHS["upsample"][0](start()).model()).network.layers[0]
    assert (layer.in_len, layer.out_len) == (6 * 4, 6 * 6 * 4)


def test_a_sum_of_two_scales_gives_the_sources_value_for_every_pair():
    pairs = np.stack(np.meshgrid(*[np.arange(-128, 128)] * 2), -1).reshape(256, -1, 2)
    net = Net(pairs.swapaxes(1, 2), opset=20).quant(1, 8)
    ends = [
        net.node("Mul", net.node("Gather", net.tip, net.constant(at, np.int64), axis=1), scale)
        for at, scale in enumerate([0.0394, 0.1042])
    ]
    net.move_to(net.node("Add", *ends)).quant(0.05095, 8)

    np.testing.assert_array_equal(import_graph(net.model()).network.predict(net.x)[0], net.values)


@pytest.mark.parametrize(
    ("name", "module", "part", "slip"),
    [
        ("any two scales", joins, "_factors", lambda right: lambda a, b: right(a * 1.001, b)),
        ("average of sums", windows, "divisors_of", lambda right: lambda node: right(node) + 0.01),
    ],
)
def test_a_slip_of_the_importers_is_no_tie(monkeypatch, name, module, part, slip):
    monkeypatch.setattr(module, part, slip(getattr(module, part)))
    model = import_graph(GRAPHS[name][0](start()).model())
    assert model.sources[0].compare(model.network, X).mismatches


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True, "activation_type": quantization.QuantType.QUInt8},
        {
            "activation_type": quantization.QuantType.QInt16,
            "weight_type": quantization.QuantType.QInt4,
        },
    ],
)
def test_qdq_as_onnxruntime_writes_it(tmp_path, options):
    rng, net = np.random.default_rng(0), Net(X, opset=21)
    skip = (
        net.then("Conv", rng.normal(size=(4, 4, 3, 3)), rng.normal(size=4), pads=[1] * 4)
        .then("Relu")
        .tip
    )
    net.then("Conv", rng.normal(size=(4, 1, 1, 1)), group=4).then("Add", skip)
    net.then("MaxPool", kernel_shape=[2, 2]).then("GlobalAveragePool").then("Flatten")
    graph = (
        net.then("Gemm", rng.normal(size=(4, 3)) / 9, rng.normal(size=3)).then("Softmax").model()
    )
    graph.ir_version = 10
    del graph.opset_import[1:]
    onnx.save(graph, tmp_path / "float.onnx")
    frames = iter({"x": frame[None]} for frame in X)
    reader = type("Reader", (), {"get_next": lambda _: next(frames, None)})()
    quantization.quantize_static(tmp_path / "float.onnx", tmp_path / "qdq.onnx", reader, **options)
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "qdq.onnx", plain)
    expected = np.vstack([session.run(None, {"x": frame[None]})[0] for frame in X])

    model = import_graph(onnx.load(tmp_path / "qdq.onnx"))

    agreement = model.sources[0].compare(model.network, X)
    assert not agreement.mismatches and np.array_equal(agreement.output, expected)
    np.testing.assert_allclose(
        model.network.output(model.network.predict(X)[0]), expected, atol=0.02
    )


def lowered(net, **types):
    model = wrapped(net.model())
    for node in model.graph.node:
        if node.op_type == "Conv":
            model.set_tensor_datatype(node.input[0], DataType[types.get("data", "INT8")])
            model.set_tensor_datatype(node.input[1], DataType[types.get("weights", "INT8")])
    return model.transform(LowerConvsToMatMul()).transform(InferShapes())


def test_a_lowered_depthwise_convolution_is_grouped_again():
    model = lowered(Net(X, 13).quant(1).conv(4, 3, 4, pads=[1] * 4).quant(2).conv(3, 2))
    agrees(model.model, by_qonnx(model), "Grouped MatVec")


def test_xnor_popcount_is_an_xnor_in_hardware():
    signs = {"out_dtype": "BIPOLAR", "out_scale": 2.0, "out_bias": -1.0}
    net = Net(X, 13).then("MultiThreshold", [[0]], **signs).conv(3, 2, values=(-1, 1))
    model = lowered(net, data="BIPOLAR", weights="BIPOLAR").transform(InferDataTypes())
    model = model.transform(ConvertBipolarMatMulToXnorPopcount())

    assert model.get_nodes_by_op_type("XnorPopcountMatMul")
    assert agrees(model.model, by_qonnx(model)).network.layers[-1].xnor


def test_channels_last():
    net = Net(X, 13).quant().conv(3, 2).then("BatchNormalization", *np.eye(3)[[0, 1, 2, 0]] + 1)
    net.quant(1).then("MaxPool", kernel_shape=[2, 2], strides=[1, 1], pads=[0] * 4)
    model = wrapped(net.model()).transform(ConvertToChannelsLastAndClean())

    assert sum("channels_last" in node.domain for node in model.graph.node) == 3
    agrees(model.model, net.values, "Pool")


def pooled(op):
    net = Net(X, 13).quant(1, signed=0).then("Transpose", perm=[0, 2, 3, 1])
    if op == "MaxPoolNHWC":
        return net.custom(op, (2, 3, 4), kernel_shape=[2, 2], strides=[2, 2], pads=[0] * 4)
    return net.custom(
        op, (2, 3, 4), kernel=2, stride=2, ibits=4, obits=5, signed=0, data_layout="NHWC"
    )


@pytest.mark.parametrize("op", ["MaxPoolNHWC", "QuantAvgPool2d"])
def test_finns_pools(op):
    model = wrapped(pooled(op).model())
    agrees(model.model, by_qonnx(model))


def test_a_wrong_rewrite_is_refused(monkeypatch):
    def least(to, data):
        rewrites._transposed(to, to.add("Neg", data))

    monkeypatch.setitem(rewrites._CUSTOM, "MaxPoolNHWC", least)
    with pytest.raises(InputError, match="does something else in qonnx"):
        import_graph(pooled("MaxPoolNHWC").model())


@pytest.mark.parametrize("version", [1, 2])
def test_both_versions_of_trunc(version):
    net = start().then("AveragePool", kernel_shape=[2, 2])
    net.version, kept = version, [4] if version == 1 else [0.25, 3]
    model = wrapped(net.then("Trunc", 1 / 16, 0, 6, *kept, rounding_mode="FLOOR").conv().model())
    agrees(model.model, by_qonnx(model), "SumPool")


def test_weights_whose_step_was_folded_into_them():
    weights = np.array([[2, 3, -7, 5], [4, 6, 3, -3]]).T * np.float32([0.0137, 0.0291])
    net = Net(X[:, 0, 0, :4]).quant().then("MatMul", weights)
    layer = agrees(net.model(), net.values, x=net.x).network.layers[0]
    assert layer.weights.tolist() == [[2, 3, -7, 5], [4, 6, 3, -3]]


def test_constant_outputs_and_an_empty_domain():
    net = start().conv()
    graph = net.model()
    graph.graph.node[0].domain = ""
    graph.graph.output.insert(0, onnx.ValueInfoProto(name=graph.graph.node[0].input[1]))
    agrees(graph, net.values)


def test_a_map_with_its_channels_last_is_joined_pixel_by_pixel():
    net = start().conv().quant(1).then("Transpose", perm=[0, 2, 3, 1])
    up = net.node("Resize", net.tip, "", [1, 2, 2, 1])
    net.move_to(net.node("Concat", up, net.node("Neg", up), axis=-1)).quant(2)
    net.then("Transpose", perm=[0, 3, 1, 2]).conv()

    layers = agrees(net.model(), net.values).network.layers
    assert [layer.out_len for layer in layers] == [4, 6 * 4 * 4, 8, 8, 4]


def test_a_file_as_an_early_finn_left_it():
    steps = np.arange(12).reshape(4, 3) - 6
    net = Net(X[:, :, 0], 11).then("MultiThreshold", steps, out_dtype="UINT2", data_layout="NCW")
    net.then("MaxPool", kernel_shape=[2], ceil_mode=0).then("Flatten").then("MatMul", np.eye(20))
    graph = net.model()
    graph.opset_import[0].version = 9
    first, *_, last = graph.graph.node
    first.attribute.remove(next(each for each in first.attribute if each.name == "data_layout"))
    last.domain = "finn.custom_op.general"
    last.attribute.append(helper.make_attribute("weight_qnt", "INT2"))

    agrees(graph, net.values, x=net.x)
