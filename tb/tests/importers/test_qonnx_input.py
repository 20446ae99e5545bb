"""Input types, unsupported graphs and damaged files."""

import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx import import_qonnx
from popcheck.model.io.options import Reading
from popcheck.model.io.storage import network_bytes
from popcheck.scripts.api.inputs import read_inputs
from popcheck.tb.random_graphs import import_graph, random_graph
from popcheck.tb.random_graphs.builder import Chain

FLOATS = np.random.default_rng(0).normal(size=(4, 4))


def dense():
    return Chain(np.ones((1, 2))).then("MatMul", [[1], [2]])


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([-1, 1], "BIPOLAR"),
        ([False, True], "BINARY"),
        ([-1, 0], "TERNARY"),
        (np.uint8([0, 255]), "UINT8"),
        ([-129, 3], "INT9"),
        ([0, 65535], "UINT16"),
        ([0.25, 1.5], "FIXED<4,2>"),
        ([2**-12, 0], "FIXED<2,-10>"),
    ],
)
def test_the_type_comes_from_the_data_and_loads_the_same_network(values, name):
    x = np.array([values])
    model = import_graph(dense().model(), x)

    assert model.input_type == name
    assert model.network.predict(x)[0].tolist() == [[float(x[0, 0]) + 2 * float(x[0, 1])]]
    again = import_graph(dense().model(), None, name.lower())
    assert network_bytes(again.network) == network_bytes(model.network)


def test_a_stated_type_beats_the_annotation_which_beats_the_data():
    graph, x = dense().annotate("UINT4").model(), np.ones((1, 2))

    assert import_graph(graph, x, "fixed<8, 3>").input_type == "FIXED<8,3>"
    assert import_graph(graph, x).input_type == "UINT4"
    assert import_graph(dense().annotate("FLOAT32").model(), x).input_type == "BIPOLAR"


@pytest.mark.parametrize(
    ("x", "input_type", "message"),
    [
        (None, None, "give --data, or --input-type"),
        ([[0.1, 0.2]], None, "no type of 16 bits holds the data"),
        ([[1, 1 + 1e-12]], None, "no type of 16 bits holds the data"),
        ([[-1, 40000]], None, "no type of 16 bits holds the data"),
        ([[np.nan, 1]], None, "NaN"),
        (None, "INT17", "at most 16 bits"),
        (None, "FLOAT32", "cannot use the input type"),
        (FLOATS.reshape(-1, 2), None, "no type of 16 bits holds the data"),
        (np.float32(300 + FLOATS.reshape(-1, 2)), None, "no type of 16 bits holds the data"),
        ([[0.2, 0.3]], "UINT8*1/255", "must be whole numbers"),
        (None, "UINT8*1/0", "cannot use the input type"),
        ([[0.5, 1]], "INT4", "must be whole numbers"),
        ([[1 + 1e-12, 1]], "FIXED<8,4>", "must be whole numbers"),
        ([[8, 1]], "FIXED<8,4>", "from -128 to 127"),
    ],
)
def test_an_input_is_never_rounded_or_cut(x, input_type, message):
    with pytest.raises(InputError, match=message):
        import_graph(dense().model(), x, input_type).network.encode(x)


def test_a_stated_type_puts_the_input_quantizer_into_the_hardware():
    graph = Chain([[1]]).then("BipolarQuant", 1).then("MatMul", [[3]]).model()
    x = np.arange(-128, 128)[:, None]

    model = import_graph(graph, None, "INT8")

    assert str(model.network.in_type) == "INT8" and len(model.network.layers) == 2
    np.testing.assert_array_equal(model.network.predict(x)[0], np.where(x < 0, -3, 3))
    assert not model.sources[0].compare(model.network, x).mismatches


def quant(chain, scale=1, zero=0, bits=4):
    return chain.then("Quant", scale, zero, bits, signed=1, narrow=0)


def conv(chain, **attributes):
    return chain.then("Conv", np.ones((4, 4, 1, 1)), **attributes)


def pad(chain, *value):
    return chain.then("Pad", chain.constant([0] * 7 + [1], np.int64), *value)


# Each continues a quantized 4 x 4 x 4 map, and its last node is the one to blame.
UNSUPPORTED = {
    "float weights": lambda c: c.then("MatMul", FLOATS),
    "is not supported": lambda c: c.then("Sin"),
    "use a batch norm": lambda c: c.then("InstanceNormalization", *np.ones((2, 4))),
    "mode='nearest'": lambda c: c.then("Resize", np.zeros(0), [1, 1, 2, 2], mode="linear"),
    "mixes frames": lambda c: c.then("ReduceMean", axes=[0, 1]),
    "no integer of its input stands for": lambda c: conv(quant(c, zero=0.5), pads=[1] * 4),
    "from pixel to pixel": lambda c: conv(c.then("Add", np.eye(4))),
    "keep the batch": lambda c: c.then("Transpose", perm=[1, 0, 2, 3]),
    "first input": lambda c: c.move_to(c.node("Div", 1, c.tip)),
    "divides by zero": lambda c: c.then("Div", 0),
    "infinite parameter": lambda c: c.then("BatchNormalization", *-np.ones((4, 4))),
    "bit width": lambda c: quant(c, bits=2.5),
    "leaves float32": lambda c: c.then("Cast", to=onnx.TensorProto.INT8),
    "of all scores": lambda c: c.then("Softmax", axis=1),
    "crops and pads": lambda c: c.then("Pad", c.constant([0] * 6 + [1, -1], np.int64)),
    "follows a Pad": lambda c: pad(c).then("MatMul", np.ones((5, 1))),
    "own padding alone": lambda c: pad(conv(c)).then("MaxPool", kernel_shape=[2, 2]),
    "another value": lambda c: conv(pad(c, 1), pads=[1] * 4),
    "one or two": lambda c: c.reshape(1, 4, 4, 4).then("MaxPool", kernel_shape=[1, 1, 1]),
    "training mode": lambda c: c.then("Dropout", 0.5, c.constant(True, bool)),
    "holds NaN": lambda c: c.move_to(c.node("Sqrt", -1.0)),
}


@pytest.mark.parametrize("message", UNSUPPORTED)
def test_an_unsupported_graph_is_refused_by_the_nodes_name(message):
    chain = UNSUPPORTED[message](quant(conv(Chain(np.ones((1, 4, 4, 4))))))

    with pytest.raises(InputError, match=f"graph.onnx: node '{chain.tip}' .*{message}"):
        import_graph(chain.model(), chain.x)


def test_a_graph_with_the_wrong_ends_is_refused():
    two_inputs, integers, inner_output = (dense().then("Relu").model() for _ in range(3))
    two_inputs.graph.input.add(name="other")
    integers.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    inner_output.graph.output.add(name="MatMul_0")
    graphs = {
        "2 inputs": two_inputs,
        "must be float32": integers,
        "'MatMul_0' is not the last layer's": inner_output,
        "no quantized layer": Chain([[1]]).then("Relu").model(),
        "no layer to put in hardware": quant(Chain([[1]])).model(),
        "ends in a Pad": pad(conv(Chain(np.ones((1, 4, 1, 1))))).model(),
    }
    for message, graph in graphs.items():
        with pytest.raises(InputError, match=message):
            import_graph(graph, np.ones((1, 2)))


def test_a_node_in_an_unknown_domain_is_refused_before_qonnx_imports_that_module():
    graph = Chain([[1]], domain="some.module").then("BipolarQuant", 1).model()

    with pytest.raises(InputError, match=r"not supported in domain 'some\.module'"):
        import_graph(graph)


def test_an_attribute_without_a_type_is_refused():
    graph = quant(dense()).model()
    graph.graph.node[-1].attribute[0].ClearField("type")

    with pytest.raises(InputError, match="attribute 'narrow' is damaged"):
        import_graph(graph, None, "INT2")


def test_a_nan_weight_is_refused_although_its_quantizer_would_hide_it():
    chain = Chain([[1]])
    chain.then("MatMul", chain.node("BipolarQuant", [[np.nan]], 1))

    with pytest.raises(InputError, match=r"parameter .* holds NaN"):
        import_graph(chain.model(), chain.x)


def test_a_graph_exported_for_a_larger_or_open_batch_takes_any_number_of_frames():
    for batch, first in ((3, 3), (0, -1)):
        chain = Chain(np.arange(12).reshape(3, 2, 2))
        chain.then("Reshape", chain.constant([first, 4], np.int64)).then("MatMul", np.eye(4))
        graph = chain.model()
        graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
        model = import_graph(graph, chain.x)

        assert model.sources[0].compare(model.network, chain.x[:2]).mismatches == 0


def test_nodes_may_be_unsorted_or_unused_but_may_not_form_a_loop():
    chain = dense()
    chain.node("Tanh", chain.tip)
    graph = chain.then("Relu").model()
    graph.graph.node.reverse()
    assert import_graph(graph, chain.x).network.predict(chain.x)[0] == 3

    graph.graph.node[-1].input[0] = chain.tip
    with pytest.raises(InputError, match="loop"):
        import_graph(graph, chain.x)


def test_huge_tensors_are_refused_before_they_are_made():
    wide, padded, filled = (
        dense().model(),
        conv(Chain(np.ones((1, 4, 1, 1)))).model(),
        dense().model(),
    )
    wide.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 2**40
    padded.graph.node[0].attribute.append(helper.make_attribute("pads", [2**20] * 4))
    filled.graph.initializer.append(numpy_helper.from_array(np.array([2, 2**40]), "shape"))
    filled.graph.node.append(helper.make_node("ConstantOfShape", ["shape"], ["huge"]))
    filled.graph.node[0].input[1] = "huge"

    for graph in (wide, padded, filled):
        with pytest.raises(InputError, match="past the limit"):
            import_graph(graph, None, "INT8")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.onnx").open("wb") as file:
        file.truncate(2**31)

    with pytest.raises(InputError, match="past the limit"):
        import_qonnx(tmp_path / "big.onnx")


@pytest.mark.parametrize("place", ["inside", "parent", "absolute", "link", "missing"])
def test_external_data_is_read_only_from_the_models_folder(tmp_path, place):
    folder, graph = tmp_path / "model é", dense().model()
    folder.mkdir()
    weights = graph.graph.initializer[0]
    for parent in (tmp_path, folder):
        (parent / "w.bin").write_bytes(weights.raw_data)
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")
    places = {"inside": "w.bin", "parent": "../w.bin", "absolute": str(tmp_path / "w.bin")}
    weights.external_data.add(key="location", value=places.get(place, f"{place}.bin"))
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.ClearField("raw_data")
    (path := folder / "model.onnx").write_bytes(graph.SerializeToString())

    if place == "inside":
        assert import_qonnx(path, None, "INT2").network.layers[0].weights.tolist() == [[1, 2]]
    else:
        with pytest.raises(InputError, match="not a file in the model's folder"):
            import_qonnx(path, None, "INT2")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    graphs = [random_graph(seed)[0].SerializeToString() for seed in range(4)]
    return tmp_path_factory.mktemp("damaged") / "model.onnx", graphs


@given(st.integers(0, 3), st.floats(0, 0.9), st.binary(max_size=20))
def test_a_truncated_file_or_garbage_is_refused(files, which, part, garbage):
    path, graphs = files
    for content in (graphs[which][: int(part * len(graphs[which]))], garbage):
        path.write_bytes(content)

        with pytest.raises(InputError, match=r"model\.onnx"):
            import_qonnx(path)


@settings(max_examples=100)
@given(st.integers(0, 2**32))
def test_a_file_with_a_changed_byte_is_imported_or_refused(files, seed):
    (path, graphs), rng = files, np.random.default_rng(seed)
    content = bytearray(graphs[seed % 4])
    content[rng.integers(len(content))] = rng.integers(256)
    path.write_bytes(content)

    with contextlib.suppress(InputError):
        import_qonnx(path)


@pytest.mark.parametrize("text", ["-1,1,0\n1,-1,1\n", "a,b,digit\n-1,1,0\n1,-1,1\n"])
def test_labels_in_a_table_have_no_say_in_the_inputs_type(tmp_path, text):
    onnx.save(dense().model(), tmp_path / "net.onnx")
    (tmp_path / "data.csv").write_text(text)

    inputs = read_inputs(tmp_path / "net.onnx", tmp_path / "data.csv", Reading())

    assert (inputs.model.input_type, inputs.frames.shape) == ("BIPOLAR", (2, 2))
