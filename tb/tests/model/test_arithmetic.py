"""The reference model against the mathematics, and the Arithmetic and Layout hazards."""

from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck import DataType, InputError, Network, fold_batch_norm
from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, from_bits, to_bits
from popcheck.model.host import Step
from popcheck.model.layers.argmax import Argmax
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.threshold import Threshold
from popcheck.model.layers.window import Window
from popcheck.model.thresholds import find_thresholds, fuse

INT2, INT8 = DataType.parse("INT2"), DataType.parse("INT8")
types = st.sampled_from(
    ["BIPOLAR", "BINARY", "TERNARY", "INT1", "INT4", "UINT8", "INT8", "INT16"]
).map(DataType.parse)
rngs = st.integers(0, 2**32).map(np.random.default_rng)


def run(layer, *rows):
    return layer(np.array(rows)).tolist()


def every_vector(columns):
    return 2 * (np.arange(2**columns)[:, None] >> np.arange(columns) & 1) - 1


@given(types, rngs)
def test_codes_round_trip(dtype, rng):
    values = np.append(dtype.random(rng, (9,)), [dtype.lo, dtype.hi])[None]
    assert from_bits(to_bits(values, dtype), dtype).tolist() == values.tolist()


@given(types, types, st.integers(1, 300), rngs)
def test_sums_equal_python_integers(weight_type, in_type, columns, rng):
    weights, x = weight_type.random(rng, (3, columns)), in_type.random(rng, (2, columns))
    weights[0], x[0] = weight_type.lo, in_type.lo
    layer = MatVec(weights, weight_type, in_type)
    product = (lambda w, v: w == v) if layer.xnor else (lambda w, v: w * v)
    sums = [[sum(map(product, row, vector)) for row in weights.tolist()] for vector in x.tolist()]
    assert layer(x).tolist() == sums


@pytest.mark.parametrize(
    ("weights", "inputs", "columns"),
    [
        (weights, inputs, columns + wider)
        for weights, inputs, columns in [("BIPOLAR", "BIPOLAR", 4095), ("TERNARY", "TERNARY", 2047)]
        for wider in (0, 1)
    ]
    + [("BIPOLAR", "INT1", 127), ("BINARY", "INT1", 2048), ("BINARY", "BINARY", 4095)],
)
def test_two_rows_that_share_a_float_do_not_disturb_each_other(weights, inputs, columns):
    """Every pairing of the least and the greatest sums, at the widest that share and just past."""
    weights, inputs = DataType.parse(weights), DataType.parse(inputs)
    rows = np.array([weights.lo, weights.hi])[[0, 0, 1, 1, 1, 0, 1, 0, 1], None].repeat(columns, 1)
    x = np.array([[inputs.lo], [inputs.hi]]).repeat(columns, 1)
    layer = MatVec(rows, weights, inputs)
    assert np.array_equal(layer(x), (x @ rows.T + columns) // 2 if layer.xnor else x @ rows.T)


@given(st.integers(1, 8), rngs)
def test_thresholds_count_what_is_reached(bits, rng):
    out_type = DataType.of(bits, signed=True)
    values, x = rng.integers(-140, 140, (3, out_type.steps)), INT8.random(rng, (20, 3))
    descending = np.array([False, True, False])
    counts = ((x[:, :, None] >= values) != descending[:, None]).sum(axis=2)
    assert (
        Threshold(values, INT8, out_type, descending)(x).tolist() == (counts + out_type.lo).tolist()
    )


def test_a_tie_reaches_the_threshold():
    assert run(Threshold(np.array([[0]]), INT8, BINARY), [-1], [0]) == [[0], [1]]


@pytest.mark.parametrize(("sign", "outputs"), [(1, [[0], [1]]), (-1, [[1], [0]])])
def test_a_fractional_threshold_rounds_towards_firing_later(sign, outputs):
    layer = find_thresholds(lambda acc: sign * (acc - 1.5) >= 0, 1, INT8, BINARY)
    assert run(layer, [1], [2]) == outputs


def test_half_to_even_comes_out_as_the_source_has_it():
    layer = find_thresholds(lambda acc: np.clip(np.round(acc / 2), 0, 3), 1, INT8, DataType.of(2))
    assert run(layer, [1], [3], [5]) == [[0], [2], [2]]


@pytest.mark.parametrize(
    ("gamma", "beta", "x", "output"),
    [
        (1, 0, [1, -1], 1),
        (-1, 0, [1, 1], -1),
        (-1, 0, [1, -1], 1),
        (0, 0, [-1, -1], 1),
        (0, -1, [1, 1], -1),
    ],
    ids=["sign of zero", "negative gamma", "tie under negative gamma", "zero gamma", "never fires"],
)
def test_batch_norm_corners(gamma, beta, x, output):
    assert run(fold_batch_norm([[1, 1]], [beta], [gamma], [0], [1]), x) == [[output]]


@given(st.integers(1, 7), rngs)
def test_folding_equals_batch_norm_and_finn_closed_form(columns, rng):
    weights = rng.normal(size=(12, columns))
    beta, gamma, mean = rng.integers(-8, 9, (3, 12)) / 2  # halves make exact ties common
    inv_std = 2.0 ** rng.integers(-2, 2, 12)
    layer, x = fold_batch_norm(weights, beta, gamma, mean, inv_std), every_vector(columns)

    normed = (x @ np.where(weights >= 0, 1, -1).T - mean) * inv_std * gamma + beta
    assert layer(x).tolist() == np.where(normed >= 0, 1, -1).tolist()
    assert not np.any(layer.threshold.descending)
    for row in np.flatnonzero(gamma):
        level = Fraction(mean[row]) - Fraction(beta[row]) / Fraction(gamma[row] * inv_std[row])
        closed = ceil((level * int(np.sign(gamma[row])) + columns) / 2)
        assert layer.threshold.values[row, 0] == np.clip(closed, 0, columns + 1)


@pytest.mark.parametrize("bad", [{"gamma": [np.nan]}, {"mean": [0, 0]}, {"weights": [[np.inf]]}])
def test_folding_refuses_broken_parameters(bad):
    good = {"weights": [[1]], "beta": [0], "gamma": [1], "mean": [0], "inv_std": [1]}
    with pytest.raises(InputError, match=next(iter(bad))):
        fold_batch_norm(**good | bad)


def test_a_weight_of_minus_two_is_not_negated():
    layer = fuse(
        MatVec(np.array([[-2]]), INT2, INT2), lambda acc: np.where(-acc >= 0, 1, -1), BIPOLAR
    )
    assert layer.weights.tolist() == [[-2]]
    assert run(layer, [-2], [0], [1]) == [[-1], [1], [1]]


def test_thresholds_out_of_range_never_or_always_fire():
    layer = Threshold(np.array([[128], [10**9], [-(10**9)]]), INT8, BINARY)
    assert run(layer, [127, 127, -128]) == [[0, 0, 1]]


def test_sums_are_compared_at_their_own_width():
    assert run(Threshold(np.array([[0]], np.int8), DataType(-300, 300), BINARY), [128]) == [[1]]


def test_integers_past_float32_stay_exact():
    layer = MatVec(np.array([[1, 1]]), BINARY, DataType.of(25))
    assert Network((layer,)).predict([[2**24, 1]])[0].tolist() == [[16_777_217]]


def test_a_ternary_output_has_two_thresholds():
    layer = find_thresholds(lambda acc: np.clip(acc, -1, 1), 1, INT8, TERNARY)
    assert layer.values.tolist() == [[0, 1]]
    assert run(layer, [-128], [0], [127]) == [[-1], [0], [1]]


def test_thresholds_may_be_unsorted_or_equal():
    layer = Threshold(np.array([[5, 1, 3], [2, 2, 2]]), INT8, DataType.of(2))
    assert run(layer, [2, 2]) == [[1, 3]]


def test_the_accumulator_holds_the_types_worst_case():
    layer = MatVec(np.array([[-2]]), INT2, INT2)
    assert run(layer, [-2]) == [[4]]
    assert MatVec(np.array([[0]]), INT2, INT2).sum_type == DataType(-2, 4)


@pytest.mark.parametrize("value", [2, 258, 0.5, -3])
def test_a_value_outside_its_type_is_refused_not_cut(value):
    with pytest.raises(InputError, match="weights must be"):
        MatVec(np.array([[value]]), INT2, INT2)
    with pytest.raises(InputError, match="inputs must be"):
        Network((MatVec(np.array([[1]]), INT2, INT2),)).predict([[value]])


def test_padding_bipolar_data_adds_zero():
    window = Window((1, 1, 1), (3, 3), BIPOLAR, padding=(1, 1, 1, 1))
    network = Network((window, MatVec(np.ones((1, 9)), BIPOLAR, window.out_type)))
    assert network.predict([[1]])[0].tolist() == [[1]]


def test_windows_run_channel_fastest_with_stride_and_dilation():
    window = Window((1, 5, 2), (1, 2), INT8, stride=(1, 2), dilation=(1, 2))
    assert run(window, list(range(10))) == [[0, 1, 4, 5, 4, 5, 8, 9]]


@pytest.mark.parametrize(("minimum", "pooled"), [(False, [3, 3]), (True, [1, 2])])
def test_pooling_honours_its_stride(minimum, pooled):
    network = Network((Window((1, 3, 1), (1, 2), INT8), Pool(2, 1, INT8, minimum)))
    assert network.predict([[1, 3, 2]])[0].tolist() == [pooled]


def test_argmax_takes_the_first_of_the_greatest():
    assert run(Argmax(2, INT8), [-3, -1]) == [[1]]
    assert run(Argmax(4, INT8), [7, 7, 7, 7]) == [[0]]


def test_a_table_is_addressed_lowest_bit_first():
    layer = Lut(np.array([[3, 0]]), np.array([[10, 11, 12, 13]]), 2, INT2, INT8)
    assert run(layer, [0, -2], [1, 0], [1, 1]) == [[11], [12], [12]]


@given(types, st.integers(1, 20), st.integers(1, 16), rngs)
def test_each_address_bit_is_the_input_bit_that_it_is_wired_to(dtype, size, bits, rng):
    wiring, x = rng.integers(size * dtype.bits, size=(3, bits)), dtype.random(rng, (4, size))
    layer = Lut(wiring, np.zeros((3, 2**bits)), size, dtype, BINARY)
    assert np.array_equal(layer.addresses(x), to_bits(x, dtype)[:, wiring] @ 2 ** np.arange(bits))


def test_a_table_must_define_every_address():
    with pytest.raises(InputError, match="tables must have shape 1 x 4"):
        Lut(np.array([[0, 1]]), np.array([[0, 1, 1]]), 1, TERNARY, BINARY)


def test_group_sums():
    assert run(GroupSum(2, 3, BINARY), [1, 1, 0, 0, 0, 1]) == [[2, 1]]


def test_layers_that_do_not_chain_are_refused():
    first = MatVec(np.ones((3, 2)), BIPOLAR, BIPOLAR)
    with pytest.raises(InputError, match="layer1: takes 2 values but gets 3"):
        Network((first, Argmax(2, first.out_type)))
    with pytest.raises(InputError, match="layer1: takes DataType"):
        Network((first, Argmax(3, INT8)))


@pytest.mark.parametrize("step", [Step("mul", 0.0), Step("max", 0.0), Step("floor")])
def test_an_argmax_in_hardware_must_not_change_the_label(step):
    layers, half = (MatVec(np.eye(2), BINARY, INT2),), Step("mul", 0.5)
    assert Network(layers, tail=(half,)).with_argmax().predict([[0, 1]])[1] == [1]
    with pytest.raises(InputError, match="--argmax"):
        Network(layers, tail=(half, step)).with_argmax()
