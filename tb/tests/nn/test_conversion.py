"""PyTorch in eval mode equals the network that it converts to, and a difference is found."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.errors import InputError
from popcheck.model.importers import load_model
from popcheck.model.io.storage import load_network, save_network
from popcheck.model.nn import (
    BinaryConv,
    BinaryDense,
    BitCount,
    DotLut,
    FloatConv,
    FloatDense,
    MaxPool,
    OneHot,
    Scale,
    TableLut,
    Thermometer,
    Uniform,
    convert,
    quantile_thresholds,
)
from popcheck.model.nn.demo import train_demo
from popcheck.model.nn.quant import Norm

UINT2 = DataType.of(2)
activations = st.sampled_from([BIPOLAR, BINARY, UINT2, DataType.of(5)])
seeds = st.integers(0, 2**16)


def scrambled(*layers, spread=3.0):
    """Batch norms with negative and zero gamma, and means that sums can tie with."""
    module = nn.Sequential(*layers)
    for norm in (part for part in module.modules() if isinstance(part, Norm)):
        size = (norm.num_features,)
        norm.weight.data = torch.randn(size) * (torch.rand(size) > 0.15)
        norm.bias.data = torch.randn(size) * (torch.rand(size) > 0.5)
        norm.running_mean = (torch.randn(size) * spread).round()
        norm.running_var = torch.rand(size) * spread**2
    return module.eval()


def assert_equal_at_any_batch_size(module, x):
    model = load_model(module, x)
    scores = model.network.predict(x)[0]
    for batch in (1, 7, len(x)):
        with torch.no_grad():
            theirs = [
                module(b).flatten(1) for b in torch.tensor(x).float()[: 9 * batch].split(batch)
            ]
        np.testing.assert_array_equal(torch.cat(theirs), scores[: 9 * batch])
    agreement = model.sources[0].compare(model.network, x)
    assert (agreement.mismatches, agreement.first) == (0, None)
    return model.network


@settings(max_examples=25)
@given(seeds, activations, st.integers(1, 8), st.sampled_from([BIPOLAR, BINARY]))
def test_dense_layers_agree_on_every_input(seed, activation, weight_bits, bit):
    torch.manual_seed(seed)
    module = scrambled(
        Thermometer(7, [1.0], bit),
        BinaryDense(7, 11, activation, weight_bits),
        BinaryDense(11, 3, None),
        Scale(0.3),
        spread=2.0**weight_bits,
    )
    assert_equal_at_any_batch_size(module, np.array(list(product([0.0, 1.0], repeat=7))))


@settings(max_examples=25)
@given(seeds, activations, *[st.tuples(st.integers(1, 2), st.integers(1, 2))] * 3, st.booleans())
def test_convolution_and_pooling_agree(seed, activation, stride, dilation, padding, tables):
    torch.manual_seed(seed)
    padding = tuple(size - 1 for size in padding)
    front = nn.Sequential(
        Thermometer((2, 9, 8), [-0.5, 0.5]),
        BinaryConv(4, 3, (3, 2), stride=stride, dilation=dilation, padding=padding),
        BinaryConv(3, 5, 2, padding=1, out_type=activation, weight_bits=2),
        MaxPool((2, 3), 1),
        nn.Flatten(),
    )
    size = front(torch.zeros(1, 2, 9, 8)).shape[1]
    last = TableLut(size, 6, in_bits=activation.bits) if tables else BinaryDense(size, 4, None)
    x = np.random.default_rng(seed).normal(size=(20, 2, 9, 8))
    assert_equal_at_any_batch_size(scrambled(front, nn.Dropout(), last), x)


def test_a_feature_map_can_be_the_output():
    torch.manual_seed(0)
    module = scrambled(Uniform((3, 4, 5), 4, -2, 2), BinaryConv(3, 2), spread=30.0)
    assert_equal_at_any_batch_size(module, np.random.default_rng(0).normal(size=(20, 3, 4, 5)))


@settings(max_examples=10)
@given(seeds, st.booleans())
def test_a_float_front_end_rounds_alike_on_the_host(seed, convolve):
    """Sixteen-bit codes and raw sums show nearly any difference in the last place."""
    torch.manual_seed(seed)
    convolution = [FloatConv((2, 5, 4), 3, stride=(2, 1), padding=1, relu=True), FloatDense(36, 9)]
    front = convolution if convolve else [FloatDense(40, 33, relu=True), FloatDense(33, 9)]
    module = scrambled(*front, Uniform(9, 16, -4, 4), BinaryDense(9, 3, None), spread=1.0)
    x = np.random.default_rng(seed).normal(size=(200, 2, 5, 4))
    assert_equal_at_any_batch_size(module, x if convolve else x.reshape(200, 40))


def test_sums_past_float32_are_exact():
    module = nn.Sequential(Uniform(601, 16, 0, 65535), BinaryDense(601, 2, None, 8)).eval()
    module[1].weight.data.abs_()
    assert_equal_at_any_batch_size(module, np.random.default_rng(0).integers(65536, size=(9, 601)))


def test_input_codes_settle_ties():
    x = np.array([[-1.0], [0.5], [1.5], [2.5], [9.0]])
    for code, expected in (
        (Uniform(1, 2, 0, 3), [[0], [1], [2], [3], [3]]),
        (Thermometer(1, [0.5, 2.5], BINARY), [[0, 0], [1, 0], [1, 0], [1, 1], [1, 1]]),
    ):
        assert code(torch.tensor(x)).tolist() == expected
        assert convert(nn.Sequential(code, BitCount(1))).encode(x).tolist() == expected


def test_quantiles_spend_no_bit_on_a_constant_or_a_repeat():
    x = np.stack([np.arange(100), np.arange(100) % 2, np.zeros(100), np.arange(100) // 97], 1)
    cuts = quantile_thresholds(x, 3)
    assert cuts[0].tolist() == [25, 1, np.inf, 1] and np.isfinite(cuts).sum(0).tolist() == [
        3,
        1,
        0,
        1,
    ]


def test_categories_and_ragged_codes_survive_storage(tmp_path):
    torch.manual_seed(0)
    x = np.array(list(product([-1, 0, 1, 2], [-3.0, 0.2, 7.0])), float)
    spread = OneHot([3, 0])
    code = Thermometer(4, quantile_thresholds(spread(torch.tensor(x)).numpy(), 2))
    module = scrambled(spread, code, DotLut(5, 4), BitCount(2))
    network = assert_equal_at_any_batch_size(module, x)
    save_network(network, tmp_path / "network.npz")
    np.testing.assert_array_equal(
        load_network(tmp_path / "network.npz").encode(x), code(spread(torch.tensor(x)))
    )


@pytest.fixture
def hybrid():
    torch.manual_seed(1)
    module = scrambled(
        Thermometer(8, [0.0]), BinaryDense(8, 12), TableLut(12, 8), BitCount(2), Scale(0.5)
    )
    model = load_model(module)
    x = model.sources[0].sample(model.network, np.random.default_rng(0), 300)
    assert model.sources[0].compare(model.network, x).mismatches == 0
    return module, model.network, model.sources[0], x


@pytest.mark.parametrize("where", ["input", "layer0", "layer1", "layer2"])
def test_a_difference_names_the_first_layer_that_has_one(hybrid, where):
    _, network, source, x = hybrid
    dense, tables, count = network.layers
    damaged = {
        "input": {"head": (*network.head[:-1], replace(network.head[-1], operand=0.2))},
        "layer0": {"layers": (replace(dense, weights=-dense.weights), tables, count)},
        "layer1": {"layers": (dense, replace(tables, tables=1 - tables.tables), count)},
        "layer2": {"tail": ()},
    }[where]
    agreement = source.compare(replace(network, **damaged), x)
    assert agreement.mismatches > 0 and agreement.first.layer == where
    assert agreement.first.expected != agreement.first.actual


def test_training_on_after_conversion_is_a_difference(hybrid):
    module, network, source, x = hybrid
    module[2].spectrum.data[3] *= -1
    assert source.compare(network, x).first.channel == 3


def test_an_argmax_in_hardware_is_compared_by_label(hybrid):
    _, network, source, x = hybrid
    picked = network.with_argmax()
    assert source.compare(picked, x).mismatches == 0
    assert source.compare(replace(picked, tail=network.tail), x).first.layer == "layer3"


def test_conversion_leaves_the_module_as_it_was(hybrid):
    module, network, _, x = hybrid
    before = {name: value.clone() for name, value in module.train().state_dict().items()}
    assert load_model(module).sources[0].compare(network, x).mismatches == 0
    assert all(part.training for part in module.modules())
    assert all(torch.equal(before[name], value) for name, value in module.state_dict().items())


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.code, self.a, self.b = Thermometer(4, [0.0]), BinaryDense(4, 4), BinaryDense(4, 4)
        self.call = forward

    def forward(self, x):
        return self.call(self, self.code(x))


def test_a_forward_of_ones_own_must_be_the_plain_chain():
    torch.manual_seed(0)
    load_model(Custom(lambda m, x: m.b(m.a(x))))
    for forward in (lambda m, x: m.a(m.b(x)), lambda m, x: m.b(-m.a(x)), lambda m, x: -m.b(m.a(x))):
        with pytest.raises(InputError, match="forward must"):
            load_model(Custom(forward))


def test_without_an_input_code_the_type_is_stated_or_taken_from_the_data():
    module = BinaryDense(3, 2)
    assert load_model(module, np.array([[1, -1, 1]])).network.in_type == BIPOLAR
    assert load_model(module, np.array([[0, 9, 2]])).input_type == "UINT4"
    assert load_model(module, input_type="int8").network.in_type == DataType(-128, 127)
    with pytest.raises(InputError, match="takes integers"):
        load_model(module, np.array([[0.5, 1, 1]]))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [nn.Linear(4, 2)], r"1 \(Linear\) cannot become hardware"),
        (lambda: [BinaryDense(5, 2)], "takes 5 values but gets 4"),
        (lambda: [BinaryDense(4, 4, None), BinaryDense(4, 2)], "follows an output layer"),
        (lambda: [BinaryDense(4, 4), Thermometer(4, [0.0])], "before every hardware layer"),
        (lambda: [BinaryDense(4, 4, UINT2), TableLut(4, 2)], "in_bits = 1, but gets UINT2"),
        (lambda: [TableLut(4, 5), BitCount(2)], "5 inputs do not divide among 2"),
        (lambda: [TableLut(4, 2, wiring="learned")], "still learning its wiring"),
        (lambda: [MaxPool()], "channels x height x width"),
        (lambda: [], "at least one layer"),
    ],
)
def test_what_cannot_become_hardware_is_refused(layers, message):
    with pytest.raises(InputError, match=message):
        load_model(nn.Sequential(Thermometer(4, [0.0]), *layers()))


def test_a_diverged_module_and_a_non_module_are_refused(hybrid):
    hybrid[0][1].norm.running_var[0] = torch.nan
    with pytest.raises(InputError, match="running_var holds NaN"):
        load_model(hybrid[0])
    with pytest.raises(InputError, match="a dict is not a model"):
        load_model({})


def test_the_demo_learns_the_digits():
    module, x, y = train_demo(2**40)
    network = assert_equal_at_any_batch_size(module, x)
    assert np.mean(network.predict(x)[1] == y) > 0.93
