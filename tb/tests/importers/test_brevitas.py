"""Real Brevitas modules, compared with their export and with themselves."""

import copy
import json
import runpy
from dataclasses import replace
from pathlib import Path

import brevitas.nn as qnn
import numpy as np
import pytest
import torch
from brevitas.export import export_qonnx
from brevitas.quant import (
    Int8Bias,
    ShiftedUint8ActPerTensorFloat,
    SignedBinaryActPerTensorConst,
    SignedBinaryWeightPerTensorConst,
)
from torch import nn

import popcheck
from popcheck.model.errors import InputError
from popcheck.model.importers import load_model
from popcheck.model.nn.brevitas import BrevitasSource, import_brevitas

X = np.random.default_rng(0).normal(size=(64, 2, 5, 5)).astype(np.float32)


def convolutional():
    return [
        nn.ZeroPad2d((1, 0, 0, 1)),
        qnn.QuantIdentity(ShiftedUint8ActPerTensorFloat, return_quant_tensor=True),
        qnn.QuantConv2d(2, 4, 3, weight_bit_width=3, weight_scaling_per_output_channel=True),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(4),
        qnn.QuantReLU(bit_width=3, return_quant_tensor=True),
        nn.Flatten(),
        qnn.QuantLinear(16, 3, weight_bit_width=4, bias_quant=Int8Bias),
        nn.LogSoftmax(dim=1),
    ]


def binarized():
    return [
        nn.Flatten(),
        qnn.QuantIdentity(SignedBinaryActPerTensorConst),
        qnn.QuantLinear(50, 7, bias=False, weight_quant=SignedBinaryWeightPerTensorConst),
        nn.BatchNorm1d(7),
        qnn.QuantIdentity(SignedBinaryActPerTensorConst),
        qnn.QuantLinear(7, 3, weight_quant=SignedBinaryWeightPerTensorConst),
        nn.BatchNorm1d(3),
    ]


def build(layers):
    """A module in training mode that has seen data, with gammas of both signs."""
    torch.manual_seed(0)
    module = nn.Sequential(*layers())
    for part in module:
        if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
            part.momentum = 1
            part.weight.data[::2] *= -1
    module(torch.from_numpy(X)).sum().backward()
    return module


@pytest.fixture(scope="module", params=[convolutional, binarized])
def case(request):
    module = build(request.param)
    return module, load_model(module, X)


def test_a_module_and_its_export_both_agree_with_the_network(case):
    _, model = case

    assert [source.name for source in model.sources] == ["qonnx", "brevitas"]
    for source in model.sources:
        agreement = source.compare(model.network, X)
        assert (agreement.mismatches, agreement.first) == (0, None)
        assert len(set(agreement.labels)) > 1


def test_the_users_module_is_left_as_it_was():
    module = build(convolutional)
    module[4].eval()
    modes, before = [m.training for m in module.modules()], copy.deepcopy(module.state_dict())

    model = import_brevitas(module, X)
    model.sources[1].compare(model.network, X)

    assert [m.training for m in module.modules()] == modes
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("which", ["hidden", "last"])
def test_a_module_that_differs_from_its_export_is_a_mismatch(case, which):
    module, model = case
    changed = copy.deepcopy(module).eval()
    sums = [part for part in changed if isinstance(part, qnn.QuantLinear | qnn.QuantConv2d)]
    sums[which == "last"].weight.data[0] *= -1

    agreement = BrevitasSource(model.sources[0].lowered, changed).compare(model.network, X)

    layers = [f"layer{i}" for i, layer in enumerate(model.network.layers) if hasattr(layer, "sums")]
    assert agreement.mismatches
    assert agreement.first.layer == layers[which == "last"]


def test_a_shift_in_the_scores_just_past_rounding_is_a_mismatch():
    module = build(binarized).eval()
    model = import_brevitas(module, X)
    module[-1].bias.data += 1e-4

    agreement = BrevitasSource(model.sources[0].lowered, module).compare(model.network, X)

    assert (agreement.mismatches, agreement.ties) == (len(X), 0)


def test_a_module_with_a_quantizer_that_its_export_lacks_is_a_mismatch():
    module = build(binarized).eval()
    model = import_brevitas(module, X)
    module.insert(1, copy.deepcopy(module[1]))

    agreement = BrevitasSource(model.sources[0].lowered, module).compare(model.network, X)

    assert agreement.mismatches == len(X)


def test_a_wrong_network_is_a_mismatch_for_the_module_too(case):
    _, model = case
    *others, last = model.network.layers
    bad = replace(model.network, layers=(*others, replace(last, weights=last.weights[::-1])))

    assert model.sources[1].compare(bad, X).mismatches


def test_a_one_bit_relu_which_brevitas_exports_as_a_sign_is_caught():
    module = build(
        lambda: [
            nn.Flatten(),
            qnn.QuantLinear(50, 5, input_quant=ShiftedUint8ActPerTensorFloat),
            qnn.QuantReLU(bit_width=1),
            qnn.QuantLinear(5, 2),
        ]
    )
    model = import_brevitas(module, X)

    export, itself = (source.compare(model.network, X) for source in model.sources)

    assert (export.mismatches, itself.first.layer) == (0, "layer0")
    with pytest.raises(popcheck.SourceMismatchError, match="differs from brevitas"):
        popcheck.predict(model, X)


@pytest.mark.parametrize("which", [None, "weight", "bias"])
def test_a_slightly_wrong_export_of_a_wide_layer_is_a_mismatch(which):
    torch.manual_seed(0)
    x = np.random.default_rng(0).uniform(-1, 1, (20, 2304)).astype(np.float32)
    module = nn.Sequential(qnn.QuantIdentity(), qnn.QuantLinear(2304, 4))
    module(torch.from_numpy(x))
    lowered = import_brevitas(module.eval(), x).sources[0].lowered
    if which == "weight":
        small = module[1].weight[0].abs().argsort()[:4]
        module[1].weight.data[0, small] += module[1].quant_weight().scale.item()
    elif which == "bias":
        module[1].bias.data += 1e-5

    agreement = BrevitasSource(lowered, module).compare(lowered.network, x)

    assert (agreement.mismatches, agreement.ties) == (len(x) * bool(which), 0)


class Ending(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "other"),
    [
        (lambda x: x.argmax(1), lambda x: x.argmin(1)),
        (lambda x: x.topk(2, largest=False), lambda x: x.topk(2)),
        (lambda x: x.softmax(1).argmax(1), lambda x: x.softmax(1).argmin(1)),
        (lambda x: x.max(1)[1], lambda x: x.min(1)[1]),
        (torch.sigmoid, lambda x: x.softmax(1)),
    ],
)
def test_the_modules_own_label_and_output_are_compared(function, other):
    module = build(binarized).append(Ending(function)).eval()
    model = import_brevitas(module, X)
    assert model.sources[1].compare(model.network, X).mismatches == 0

    module[-1] = Ending(other)
    assert BrevitasSource(model.sources[0].lowered, module).compare(model.network, X).mismatches


def test_data_may_have_its_channels_last():
    model = import_brevitas(build(convolutional), X.transpose(0, 2, 3, 1))

    assert model.network.input_shape == X.shape[1:]


@pytest.mark.parametrize(
    ("x", "message"), [(None, "give data"), (np.zeros((3, 7)), r"frames of shape \(7,\)")]
)
def test_data_that_gives_no_usable_shape_is_refused(x, message):
    with pytest.raises(InputError, match=message):
        import_brevitas(build(binarized), x)


def test_a_float_layer_is_refused_by_name():
    module = build(lambda: [qnn.QuantIdentity(), nn.Conv2d(2, 2, 3)])

    with pytest.raises(InputError, match=r"Sequential: node '/1/Conv'.*float weights"):
        import_brevitas(module, X)


@pytest.mark.slow
def test_both_of_pytorchs_exporters_give_the_same_scores(case, tmp_path):
    module, model = case
    path = tmp_path / "dynamo.onnx"
    export_qonnx(copy.deepcopy(module).eval(), torch.from_numpy(X[:1]), str(path), dynamo=True)

    other = load_model(path)

    assert other.sources[0].compare(other.network, X).mismatches == 0
    np.testing.assert_array_equal(other.network.predict(X)[0], model.network.predict(X)[0])


class TwoScales(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = qnn.QuantIdentity(bit_width=8), qnn.QuantReLU(bit_width=8)
        self.inner, self.last = qnn.QuantLinear(8, 8), qnn.QuantLinear(8, 4)

    def forward(self, x):
        x = self.first(x)
        return self.last(self.second(self.inner(x)) + x)


@pytest.mark.parametrize("seed", range(3))
def test_a_product_may_take_a_sum_that_the_module_has_rounded(seed):
    torch.manual_seed(seed)
    x, module = torch.randn(200, 8), TwoScales()
    module(x)
    model = load_model(module.eval(), x.numpy())

    assert not model.sources[1].compare(model.network, x.numpy()).mismatches


@pytest.fixture(params=["digits", "resnet", "mobilenet"])
def example(request, monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[3] / "examples")
    return runpy.run_path(str(folder / f"brevitas_{request.param}.py"))


def test_an_examples_module_agrees_with_the_network(example):
    torch.manual_seed(0)
    x, module = torch.randn(16, 1, 8, 8), example["make_network"]()
    module(x)
    model = load_model(module.eval(), x.numpy())

    assert [source.compare(model.network, x.numpy()).mismatches for source in model.sources] == [
        0,
        0,
    ]


@pytest.mark.slow
def test_an_example_trains_exports_and_verifies(example, tmp_path):
    assert example["main"](tmp_path, example["make_network"]) == 0
    assert json.loads((tmp_path / "report.json").read_text())["accuracy"] > 0.9
