"""The public QONNX models give their recorded outputs, and agree with qonnx's executor."""

import gzip

import numpy as np
import pytest

from popcheck.model.builder import with_thresholds_inside
from popcheck.model.importers import load_model
from popcheck.model.io.storage import load_network, network_bytes, save_network

MODELS = {
    "TFC_1W1A": (None, "BIPOLAR", "BIPOLAR"),
    "TFC_2W2A": (None, "TERNARY", "TERNARY"),
    "unsw_nb15-mlp-w2a2": ("BIPOLAR", "TERNARY", "UINT8"),
    "qkeras_jettagging": ("FIXED<13,3>", "INT6", "UINT6"),
}


def inputs(shared, name):
    if name.startswith("TFC"):
        raw = gzip.decompress((shared / "datasets/mnist/t10k-images-idx3-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28) / np.float32(255)
    if name.startswith("unsw"):
        return np.load(shared / "datasets/unsw_nb15_bipolar_10000.npz")["x"]
    return np.load(shared / f"expected/{name}.npz")["x"]


@pytest.mark.parametrize("name", MODELS)
def test_a_public_model_equals_its_expected_file_and_its_source(shared, name, tmp_path):
    path, x = shared / f"models/qonnx/{name}.onnx", inputs(shared, name)
    expected = np.load(shared / f"expected/{name}.npz")

    model = load_model(path, x)
    save_network(model.network, tmp_path / "network.npz")
    scores, labels = load_network(tmp_path / "network.npz").predict(x)
    agreement = model.sources[0].compare(model.network, x)

    np.testing.assert_array_equal(scores.view("u4"), expected["scores"].view("u4"), strict=True)
    np.testing.assert_array_equal(labels, expected.get("labels", expected["scores"][:, 0] > 0))
    np.testing.assert_array_equal(agreement.labels, labels)
    assert (agreement.mismatches, agreement.first) == (0, None)
    first = with_thresholds_inside(model.network).layers[0]
    assert (model.input_type, str(first.weight_type), str(first.out_type)) == MODELS[name]
    again = load_model(path, None, model.input_type).network
    assert network_bytes(again) == network_bytes(model.network)


@pytest.mark.parametrize("name", ["TFC_1W1A", "TFC_2W2A"])
def test_tfc_knows_its_input_range_and_its_nodes(shared, name):
    network = load_model(shared / f"models/qonnx/{name}.onnx").network

    assert network.input_range == (0, 1)
    assert all(layer.origin.startswith("MatMul_") for layer in network.layers)
