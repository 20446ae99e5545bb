"""Networks that others trained: what leaves the RTL's pins equals the expected files."""

import json

import numpy as np
import pytest

import popcheck
from popcheck.scripts.cli import run

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def fast_simulator(sim):
    if sim != "verilator":
        pytest.skip("whole networks take hours in Icarus")


def test_lfc_on_all_of_mnist(shared, tmp_path):
    model, data = shared / "models/bnn-pynq/lfcW1A1", shared / "datasets/mnist"
    assert run(["verify", str(model), "--data", str(data), "--out", str(tmp_path)]) == 0
    report, outputs = (
        json.loads((tmp_path / "report.json").read_text()),
        np.load(tmp_path / "outputs.npz"),
    )
    expected = np.load(shared / "expected/lfcW1A1.npz")
    assert np.array_equal(outputs["scores"], expected["scores"])
    assert np.array_equal(outputs["labels"], expected["labels"])
    assert (report["passed"], report["frames"], report["accuracy"]) == (True, 10_000, 0.984)


@slow
def test_lfc_at_finns_rate(shared):
    report = popcheck.verify(shared / "models/bnn-pynq/lfcW1A1", target_cycles=128, limit=20)
    assert report.passed and report.cycles_per_frame == 128
    assert report.latency_cycles < 488 and report.lane_use >= 0.7


@pytest.mark.parametrize("name", ["cybernid", "cybernid_sparse"])
def test_the_lut_networks_at_one_input_a_clock(shared, name):
    expected = shared / f"expected/{name}.npz"
    report = popcheck.verify(shared / f"models/lut-tables/{name}.npz", expected)
    assert report.passed and report.cycles_per_frame == 1
    assert np.array_equal(report.scores[:, 0], np.load(expected)["out_bits"] @ [1, 2])


@pytest.mark.parametrize(
    ("name", "data", "scale"),
    [
        ("TFC_1W1A", "datasets/mnist", "1/255"),
        pytest.param("TFC_2W2A", "datasets/mnist", "1/255", marks=slow),
        pytest.param(
            "unsw_nb15-mlp-w2a2", "datasets/unsw_nb15_bipolar_10000.npz", None, marks=slow
        ),
        pytest.param("qkeras_jettagging", "expected/qkeras_jettagging.npz", None, marks=slow),
    ],
)
def test_the_qonnx_networks(shared, name, data, scale):
    report = popcheck.verify(
        shared / f"models/qonnx/{name}.onnx", shared / data, input_scale=scale, limit=1000
    )
    assert report.passed and not report.warnings and "source_mismatch" in report.checks
    assert np.array_equal(report.scores, np.load(shared / f"expected/{name}.npz")["scores"][:1000])


def test_raw_pixels_into_a_model_that_wants_0_to_1_are_warned_of(shared):
    report = popcheck.verify(
        shared / "models/qonnx/TFC_1W1A.onnx", shared / "datasets/mnist", limit=50
    )
    assert report.passed and "--input-scale" in report.warnings[0]


@slow
@pytest.mark.parametrize("name", ["cnvW1A1", pytest.param("cnvW2A2", marks=pytest.mark.nightly)])
def test_cnv_at_finns_rate_gives_the_boards_scores(shared, name):
    expected = np.load(shared / f"expected/{name}.npz")
    images = np.load(shared / "datasets/cifar10_test_1000.npz")["x"][:8]
    report = popcheck.verify(
        shared / f"models/bnn-pynq/{name}", [*images, expected["board_x"]], target_cycles=9132
    )
    assert report.passed and report.cycles_per_frame <= 9132
    assert np.array_equal(report.scores, [*expected["scores"][:8], expected["board_scores"]])
    assert report.latency_cycles < 56_600 / 2 and report.lane_use >= 0.7


PUBLIC = ["mlperf_autoencoder", "mlperf_dscnn", "mlperf_kws_w3a3", "mnist_16bit", "radioml_vgg10"]


def public(shared, name, frames):
    expected = np.load(shared / f"expected/public/{name}.npz")
    data = expected if "x" in expected else np.load(shared / "datasets/cifar10_test_1000.npz")
    return shared / f"models/public/{name}.onnx", data["x"][:frames], expected["scores"][:frames]


@pytest.mark.parametrize("name", [*PUBLIC, "mlperf_resnet8", pytest.param("espcn", marks=slow)])
def test_a_public_network_equals_its_expected_file_but_for_proven_ties(shared, name):
    path, x, expected = public(shared, name, 8)
    model = popcheck.load_model(path, x)
    agreement = model.sources[0].compare(model.network, x)
    plain = np.setdiff1d(
        np.arange(len(x)), [each.frame for each in agreement.rounded if each.hidden]
    )

    assert not agreement.mismatches and len(plain)
    np.testing.assert_allclose(model.network.predict(x)[0][plain], expected[plain], atol=1e-5)


@slow
@pytest.mark.parametrize(
    "name",
    [
        "mlperf_kws_w3a3",
        "mnist_16bit",
        pytest.param("mlperf_autoencoder", marks=pytest.mark.nightly),
    ],
)
def test_a_public_network_passes_on_its_pins(shared, name):
    path, x, expected = public(shared, name, 8)
    report = popcheck.verify(path, x)
    assert report.passed and not report.source_ties
    np.testing.assert_allclose(report.scores, expected, atol=1e-5)
