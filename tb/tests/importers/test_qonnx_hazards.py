"""Small graphs with known answers, one for each way that importers have gone wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popcheck.model.datatypes import BIPOLAR, TERNARY
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.threshold import Threshold
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import Chain


def run(chain, input_type=None):
    """The network, and its scores as lists. The executor must agree, without ties."""
    model = import_graph(chain.model(), chain.x, input_type)
    agreement = model.sources[0].compare(model.network, chain.x)
    assert (agreement.mismatches, agreement.ties) == (0, 0), agreement.first
    return model.network, model.network.predict(chain.x)[0].tolist()


def sums(*values):
    """A chain whose accumulator takes each of `values` in turn."""
    return Chain(np.array(values)[:, None]).then("MatMul", [[1]])


def quant(chain, scale=1, bits=4, zero=0, **attributes):
    return chain.then("Quant", scale, zero, bits, **{"signed": 1, "narrow": 0} | attributes)


def thresholds(chain, *values, **attributes):
    return chain.then("MultiThreshold", [values], out_dtype="UINT8", **attributes)


def norm(chain, gamma, beta=0):
    return chain.then("BatchNormalization", [gamma], [beta], [0], [1], epsilon=0.0)


def test_a_sum_equal_to_the_threshold_reaches_it():
    assert run(thresholds(sums(-1, 0), 0))[1] == [[0], [1]]


def test_a_fractional_threshold_rounds_the_right_way_also_after_a_sign_flip():
    assert run(thresholds(sums(1, 2), 1.5))[1] == [[0], [1]]
    assert run(thresholds(sums(-1, -2).then("Neg"), 1.5))[1] == [[0], [1]]


def test_the_sign_of_zero_is_plus_one():
    assert run(sums(0, -1).then("BipolarQuant", 1))[1] == [[1], [-1]]
    assert run(quant(sums(0, -1), bits=1))[1] == [[1], [-1]]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("ROUND", [-2, -2, 0, 0, 2, 2, 0, 1]),
        ("half_even", [-2, -2, 0, 0, 2, 2, 0, 1]),
        ("CEIL", [-2, -1, 0, 1, 2, 3, 1, 1]),
        ("FLOOR", [-3, -2, -1, 0, 1, 2, 0, 0]),
        ("UP", [-3, -2, -1, 1, 2, 3, 1, 1]),
        ("DOWN", [-2, -1, 0, 0, 1, 2, 0, 0]),
        ("HALF_UP", [-3, -2, -1, 1, 2, 3, 0, 1]),
        ("HALF_DOWN", [-2, -1, 0, 0, 1, 2, 0, 1]),
    ],
)
def test_each_rounding_mode_holds_in_thresholds_and_on_the_host(mode, expected):
    values = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.25, 0.75])
    in_hardware = quant(sums(*values), rounding_mode=mode)
    on_the_host = quant(Chain(values[:, None]), rounding_mode=mode).then("MatMul", [[1]])

    assert np.ravel(run(in_hardware)[1]).tolist() == expected
    assert np.ravel(run(on_the_host)[1]).tolist() == expected


def test_negative_gamma_turns_the_sign_round_even_for_a_weight_with_no_negative():
    assert run(norm(sums(1, -1, 0), -1).then("BipolarQuant", 1))[1] == [[-1], [1], [1]]

    chain = Chain([[1, 0], [0, 1], [0, 0]]).then("MatMul", [[-2], [1]])
    network, scores = run(norm(chain, -1).then("BipolarQuant", 1))
    assert scores == [[1], [-1], [1]]
    assert network.layers[0].weight_type.bits == 2


def test_zero_gamma_gives_a_constant():
    assert run(norm(sums(-3, 3), 0).then("BipolarQuant", 1))[1] == [[1], [1]]
    assert run(norm(sums(-3, 3), 0, -1).then("BipolarQuant", 1))[1] == [[-1], [-1]]


def test_a_threshold_out_of_range_never_fires_or_always_does():
    assert run(thresholds(sums(127, -128), -np.inf, -129, 128, 1e30), "INT8")[1] == [[2], [2]]


def test_a_sum_wider_than_its_threshold_is_compared_whole():
    assert run(thresholds(Chain([[64, 64]]).then("MatMul", [[1], [1]]), 0), "INT8")[1] == [[1]]


def test_float32_error_in_a_threshold_comes_out_as_the_source_has_it():
    chain = quant(Chain([[-0.05000019], [-0.05]]), 0.1).then("MatMul", [[1]])

    assert run(chain)[0].encode(chain.x).tolist() == [[-1], [0]]


def test_a_sum_past_24_bits_stays_exact_in_the_model():
    chain = Chain([[16384, 1]]).then("MatMul", [[1024], [1]])
    network = import_graph(chain.model(), chain.x).network

    assert network.run(network.encode(chain.x)).tolist() == [[16_777_217]]


def test_a_narrow_range_has_two_thresholds_and_never_gives_minus_two():
    network, scores = run(quant(sums(-9, 0, 9), bits=2, narrow=1))

    assert scores == [[-1], [0], [1]]
    assert (network.out_type, network.layers[0].threshold.values.size) == (TERNARY, 2)
    assert run(quant(sums(9), bits=2, narrow=1, signed=0))[1] == [[2]]


def test_unsorted_and_equal_thresholds_count():
    assert run(thresholds(sums(2, 3), 5, 1, 3, 3))[1] == [[1], [3]]


def test_the_accumulator_holds_the_product_of_the_two_lowest_values():
    assert run(Chain([[-2]]).then("MatMul", [[-2]]), "INT2")[1] == [[4]]


def test_zero_padding_of_bipolar_data_adds_nothing():
    chain = Chain([[[[1]]]]).then("BipolarQuant", 1)

    assert run(chain.then("Conv", np.ones((1, 1, 3, 3)), pads=[1] * 4))[1] == [[1]]


def test_a_sign_written_as_thresholds_and_an_offset_is_bipolar_and_pads_with_zero():
    chain = thresholds(Chain([[[[1]]], [[[-1]]]]), 0).then("Add", -0.5).then("Mul", 2)
    network, scores = run(chain.then("Conv", np.ones((1, 1, 3, 3)), pads=[1] * 4))

    assert (network.in_type, scores) == (BIPOLAR, [[1], [-1]])


def test_an_offset_is_not_moved_past_padding():
    chain = Chain(np.zeros((1, 1, 3, 3))).then("Add", 1)
    chain.then("Conv", np.ones((1, 1, 3, 3)), pads=[1] * 4)

    assert run(chain)[1] == [[4, 6, 4, 6, 9, 6, 4, 6, 4]]


def test_an_offset_after_a_pad_reaches_the_padding():
    chain = Chain([[[5]]], opset=9).then("Pad", pads=[0, 0, 1, 0, 0, 1]).then("Add", 1)

    assert run(chain.then("Conv", np.ones((1, 1, 3))))[1] == [[8]]


def test_flatten_permutes_the_weights_columns():
    chain = Chain([[[[1, 2]], [[3, 4]]]]).then("Conv", np.eye(2).reshape(2, 2, 1, 1))
    network, scores = run(quant(chain).then("Flatten").then("MatMul", [[0], [1], [0], [0]]))

    assert scores == [[2]]
    assert network.layers[-1].weights.tolist() == [[0, 0, 1, 0]]


def test_a_product_over_the_last_axis_of_a_transposed_map_runs_for_each_pixel():
    chain = Chain([[[1, 2, 3], [4, 5, 6]]]).then("Transpose", perm=[0, 2, 1])

    assert run(chain.then("MatMul", [[1, 0], [2, -1]]))[1] == [[9, -4, 12, -5, 15, -6]]


def pooled(values, **attributes):
    return Chain([[values]]).then("Conv", [[[1]]]).then("MaxPool", kernel_shape=[2], **attributes)


def test_max_pooling_is_not_moved_past_a_negative_scale():
    assert run(pooled([1, 2]).then("Mul", -1))[1] == [[-2]]
    assert run(quant(pooled([1, 2]).then("Mul", -1)))[1] == [[-2]]

    network, scores = run(norm(pooled([-1, 2]), -1).then("BipolarQuant", 1))
    assert scores == [[-1]]
    assert isinstance(pool := network.layers[-1], Pool)
    assert (pool.in_type, pool.minimum.tolist()) == (BIPOLAR, [True])


def test_pooling_keeps_its_stride():
    assert run(pooled([1, 3, 2], strides=[1]))[1] == [[3, 3]]


def test_a_pools_own_padding_never_wins_but_a_pad_before_it_can():
    assert run(pooled([-3, -2], pads=[1, 1]))[1] == [[-3, -2, -2]]
    assert run(quant(pooled([3, 2], pads=[1, 1]).then("Neg")))[1] == [[-3, -3, -2]]

    chain = Chain([[[-3, -2]]], opset=9).then("Pad", pads=[0, 0, 1, 0, 0, 0])
    assert run(chain.then("MaxPool", kernel_shape=[2]).then("Conv", [[[1]]]))[1] == [[0, -2]]


def test_the_label_is_the_first_of_the_greatest_scores():
    chain = Chain([[-3, -1, -5, -5], [2, 2, 2, 2]]).then("MatMul", np.eye(4)).then("ArgMax", axis=1)

    assert run(chain)[0].predict(chain.x)[1].tolist() == [1, 0]


@pytest.mark.parametrize("spacing", [1, 37, 2**15])
def test_many_thresholds_count_alike_whether_close_together_or_far_apart(spacing):
    steps = spacing * (np.arange(255) // 2 - 60)
    near = np.add.outer(steps, [-1, 0, 1]).ravel()
    chain = Chain(np.stack(np.divmod([-(2**23), *near, 2**23], 512), axis=1))

    run(thresholds(chain.then("MatMul", [[512], [1]]), *steps))


def test_a_second_quantizer_is_a_standalone_threshold():
    network, scores = run(quant(quant(sums(-7, 3, 7)), scale=4, bits=2))

    assert isinstance(network.layers[-1], Threshold)
    assert scores == [[-8], [4], [4]]


@settings(max_examples=20)
@given(*[st.floats(-4, 4, width=32)] * 3, st.floats(2**-6, 4, width=32))
def test_every_sum_meets_the_same_step_as_in_the_executor(gamma, beta, mean, variance):
    chain = sums(*range(-128, 128))
    chain.then("BatchNormalization", [gamma], [beta], [mean], [variance])

    run(chain)
    run(quant(chain, scale=0.3, bits=8))
