"""Thresholds by bisection, their multipliers, and the scale that an argmax ranks on."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck import DataType, InputError, Network
from popcheck.model.builder import with_thresholds_inside
from popcheck.model.host import Step
from popcheck.model.layers import MatVec, Threshold
from popcheck.model.multipliers import as_requantizer
from popcheck.model.numbers import fewest_steps
from popcheck.model.thresholds import find_thresholds

rngs = st.integers(0, 2**32).map(np.random.default_rng)
INT11, INT3 = DataType.of(11, True), DataType.of(3, True)
EVERY = np.repeat(INT11.values[:, None], 3, axis=1)
outputs = st.sampled_from([DataType.of(5), DataType(-9, 9), DataType.of(8, True), DataType.of(10)])


def quantizer(slopes, offsets, out, rounding=np.floor):
    return lambda x: np.clip(rounding(x * slopes + offsets), out.lo, out.hi)


@given(rngs, outputs)
def test_bisection_finds_every_step(rng, out):
    bent = quantizer(
        rng.normal(size=3), rng.normal(size=3) * 50, out, lambda x: np.floor(np.cbrt(x) * 30)
    )
    np.testing.assert_array_equal(find_thresholds(bent, 3, INT11, out)(EVERY), bent(EVERY))


@given(rngs, outputs, st.sampled_from([np.floor, np.ceil, np.rint]))
def test_a_requantizer_equals_its_thresholds_for_every_input(rng, out, rounding):
    slopes = rng.normal(size=3) * rng.choice([0, 0.01, 0.3, 3], 3)
    even = quantizer(slopes, rng.normal(size=3) * 9, out, rounding)
    found = as_requantizer(find_thresholds(even, 3, INT11, out))
    np.testing.assert_array_equal(found(EVERY), even(EVERY))


@pytest.mark.parametrize("zero", [0, 1])
def test_halves_go_to_even_with_nothing_but_a_shift(zero):
    out = DataType.of(8, True)
    even = quantizer(np.array([1, -1, 1]) / 4, [0, 0.25, 0.125], out, lambda x: np.rint(x) + zero)
    found = as_requantizer(find_thresholds(even, 3, INT11, out))
    assert found.parity == zero and not np.any(np.log2(np.abs(found.multipliers)) % 1)
    np.testing.assert_array_equal(found(EVERY), even(EVERY))


def test_one_step_off_the_line_has_no_multiplier():
    steps = np.arange(31) * 7
    assert as_requantizer(Threshold(steps[None], INT11, DataType.of(5)))
    steps[9] += 2
    assert as_requantizer(Threshold(steps[None], INT11, DataType.of(5))) is None


@given(rngs, st.booleans())
def test_an_argmax_ranks_as_exact_arithmetic_does(rng, one_scale):
    scales = np.resize(rng.uniform(-1, 1, 1 if one_scale else 4), 4).astype(np.float32)
    bias = (rng.integers(-8, 8, 4) / rng.choice([1, 2, 7]) * scales[0]).astype(np.float32)
    network = Network(
        (MatVec(np.eye(4), INT3, INT3),), tail=(Step("mul", scales), Step("add", bias))
    )
    x = INT3.random(rng, (200, 4))
    exact = np.vectorize(Fraction)(x * scales.astype(float)) + list(map(Fraction, bias.tolist()))

    picked = network.with_argmax().predict(x)[1]

    lost = exact.max(axis=1) - exact[np.arange(len(x)), picked]
    assert lost.max() <= (2**-48 if one_scale else 2**-20)


def test_scales_that_are_too_far_apart_to_rank_are_refused():
    network = Network((MatVec(np.eye(3), INT3, INT11),), tail=(Step("mul", [1, 1e-8, 2e-8]),))
    with pytest.raises(InputError, match="too far apart"):
        network.with_argmax()


@given(rngs)
def test_a_quantizer_can_go_back_inside_its_matrix(rng):
    matrix, out = MatVec(INT3.random(rng, (3, 5)), INT3, INT3), DataType.of(6)
    steps = find_thresholds(quantizer(rng.normal(size=3), 30, out), 3, matrix.sum_type, out)
    apart, x = Network((matrix, as_requantizer(steps))), INT3.random(rng, (99, 5))
    together = with_thresholds_inside(apart)
    assert len(together.layers) == 1 and np.array_equal(together.run(x), apart.run(x))


@given(rngs, st.integers(20, 60_000))
def test_the_step_of_rounded_values_is_found_and_floats_have_none(rng, count):
    ints = np.append(rng.integers(count, size=30), [count - 1, count])
    assert fewest_steps(np.float32(ints / count).astype(float), 65_535, 2**-23) == count
    assert fewest_steps(rng.random(30), 65_535, 2**-23) is None
