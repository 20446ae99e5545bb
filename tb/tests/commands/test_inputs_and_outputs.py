"""Inputs on a step of their own, float targets, and a label that is picked after a bias."""

import json

import numpy as np
import onnx
import pytest

import popcheck
from popcheck.model import network
from popcheck.scripts.cli import run
from popcheck.tb.random_graphs.builder import Chain

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(40, 6))
WEIGHTS = RNG.integers(-3, 4, (6, 4))


@pytest.fixture
def saved(tmp_path):
    def save(chain):
        onnx.save(chain.model(), tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return save


def layer(x):
    return Chain(x).then("MatMul", WEIGHTS).then("Quant", 0.37, 0, 4, signed=1, narrow=0)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (np.float32(PIXELS / 255), {}),
        ((np.float32(PIXELS) / 255 - 0.1307) / 0.3081, {}),
        (PIXELS, {"input_scale": "1/255"}),
        (PIXELS // 5 * 5, {"input_scale": "1/255"}),
        (PIXELS, {"input_scale": "1/255", "input_type": "uint8"}),
    ],
)
def test_the_hardware_takes_the_pixels_themselves(saved, tmp_path, x, options):
    chain = layer(x / 255 if options else x)
    built = popcheck.build(saved(chain), x, out=tmp_path / "rtl", **options)
    again = popcheck.open_build(saved(chain), tmp_path / "rtl").design.network

    pixels = x if options else PIXELS - (PIXELS.min() if x.min() < 0 else 0)
    np.testing.assert_array_equal(built.design.network.encode(chain.x), pixels)
    np.testing.assert_array_equal(again.predict(chain.x)[0], chain.values)


def test_a_folder_that_was_built_without_data_takes_pixels_and_no_others(saved, tmp_path, sim):
    model, rtl = saved(layer(PIXELS / 255)), tmp_path / "rtl"
    popcheck.build(model, out=rtl, input_type="UINT8", input_scale="1/255")

    assert popcheck.verify(model, PIXELS / 255, rtl=rtl, sim=sim).passed
    with pytest.raises(popcheck.InputError, match="must be whole numbers"):
        popcheck.verify(model, PIXELS / 255 + 1e-5, rtl=rtl)


def test_targets_give_errors_for_the_source_the_model_and_the_rtl(saved, tmp_path, sim, capsys):
    chain = layer(PIXELS / 256)
    gaps = RNG.normal(size=chain.values.shape)
    np.savez(tmp_path / "d.npz", x=chain.x, y=chain.values + gaps)
    given = [str(saved(chain)), "--data", str(tmp_path / "d.npz"), "--out", str(tmp_path / "out")]

    assert run(["verify", *given, "--sim", sim]) == run(["predict", *given]) == 0

    report = json.loads((tmp_path / "out/report.json").read_text())
    errors = pytest.approx({"mse": np.mean(gaps**2), "greatest": np.abs(gaps).max()})
    assert report["errors"] == dict.fromkeys(["qonnx", "model", "RTL"], errors)
    assert report["accuracy"] is None and capsys.readouterr().out.count("MSE") == 2


def test_targets_may_be_a_column_or_maps_with_their_channels_last(saved, tmp_path):
    single = Chain(PIXELS).then("MatMul", WEIGHTS[:, :1])
    rows = np.hstack([PIXELS, single.values + 0.5])
    np.savetxt(tmp_path / "d.csv", rows, "%g", ",", header="a,b,c,d,e,f,target", comments="")
    assert popcheck.predict(saved(single), tmp_path / "d.csv").errors == {
        "mse": 0.25,
        "greatest": 0.5,
    }

    image = Chain(PIXELS.reshape(-1, 1, 2, 3)).then("Conv", WEIGHTS[0].reshape(4, 1, 1, 1))
    targets = np.moveaxis(image.values, 1, -1)
    assert popcheck.predict(saved(image), (image.x, targets)).errors["mse"] == 0
    with pytest.raises(popcheck.InputError, match="40 inputs but 39 targets"):
        popcheck.predict(saved(image), (image.x, targets[1:]))


def biased(bias):
    return Chain(PIXELS % 4).then("MatMul", WEIGHTS).then("Mul", 0.37).then("Add", bias)


def test_the_label_is_picked_in_hardware_after_a_bias(saved, tmp_path, sim):
    chain, rtl = biased([0.1, 1.9, -0.75, 3.3]), tmp_path / "rtl"
    popcheck.build(saved(chain), chain.x, out=rtl, argmax=True)
    report = popcheck.verify(saved(chain), chain.x, rtl=rtl, sim=sim)

    assert report.passed and not report.source_ties
    assert np.array_equal(report.labels, chain.values.argmax(axis=1))
    assert np.any(report.labels != chain.known["Mul_1"].argmax(axis=1))


def test_a_label_that_rounding_decides_is_a_tie_and_a_lost_bias_is_not(saved, monkeypatch, sim):
    chain = Chain(np.full((3, 2), 100)).then("MatMul", np.eye(2)).then("Add", [0, 1e-6])
    report = popcheck.verify(saved(chain), chain.x, argmax=True, sim=sim)
    assert (report.first_failure.check, report.ties.counted) == ("source_tie", 3)

    right, chain = network.on_one_scale, biased([0.1, 1.9, -0.75, 3.3])
    monkeypatch.setattr(
        network, "on_one_scale", lambda line, dtype: right(type(line).of([], 4), dtype)
    )
    with pytest.raises(popcheck.SourceMismatchError, match="the float scores"):
        popcheck.build(saved(chain), chain.x, out=saved(chain).parent / "rtl", argmax=True)
