"""Directed inputs reach what they claim to, and stalls follow from the seed alone."""

from dataclasses import replace
from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from popcheck import DataType
from popcheck.model.datatypes import BINARY, TERNARY
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import Threshold
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.streams import Stream
from popcheck.tb.kinds.lut import every_address
from popcheck.tb.stimulus.patterns import Pattern, with_random_padding
from popcheck.tb.stimulus.sums import threshold_sides

rngs = st.integers(0, 2**32).map(np.random.default_rng)
inputs = st.sampled_from(["BIPOLAR", "BINARY", "TERNARY", "INT2", "UINT3", "INT5"]).map(
    DataType.parse
)
weights = st.sampled_from(["BIPOLAR", "BINARY", "TERNARY", "INT3", "INT8"]).map(DataType.parse)


@settings(max_examples=150)
@given(weights, inputs, st.integers(1, 3), rngs)
def test_the_nearest_reachable_sum_on_each_side_of_a_threshold_is_driven(
    weight_type, in_type, columns, rng
):
    raw = MatVec(weight_type.random(rng, (2, columns)), weight_type, in_type)
    values = range(in_type.lo, in_type.hi + 1, in_type.step)
    reachable = raw.sums(np.array(list(product(values, repeat=columns))))
    steps = rng.integers(int(reachable.min()) - 1, int(reachable.max()) + 3, (2, 3))
    layer = replace(raw, threshold=Threshold(steps, raw.sum_type, DataType.of(2)))

    frames = in_type.check(np.concatenate(list(threshold_sides(layer, rng))), "frames")

    for sums, driven, row in zip(
        reachable.T, raw.sums(frames).T, layer.threshold.values, strict=True
    ):
        for step in row:
            nearest = [*np.sort(sums[sums < step])[-1:], *np.sort(sums[sums >= step])[:1]]
            assert set(nearest) <= set(driven)


def test_wide_sums_are_met_exactly():
    rng, int8 = np.random.default_rng(0), DataType.parse("INT8")
    layer = random_matvec(rng, 2, 300, int8, DataType.parse("INT16"), DataType.of(2))
    driven = layer.sums(np.concatenate(list(threshold_sides(layer, rng))))
    for sums, row in zip(driven.T, layer.threshold.values, strict=True):
        assert {*row, *row - 1} <= set(sums)


@given(st.integers(1, 6), rngs)
def test_every_table_address_is_driven(bits, rng):
    wiring = np.array([rng.permutation(10)[:bits] for _ in range(7)])
    layer = Lut(wiring, BINARY.random(rng, (7, 2**bits)), 5, TERNARY, BINARY)
    addresses = layer.addresses(
        np.concatenate(list(every_address(layer, np.random.default_rng(0))))
    )
    assert [len(set(neuron)) for neuron in addresses.T] == [2**bits] * 7


@given(st.lists(st.integers(1, 40_000), min_size=1, max_size=4))
def test_a_pattern_does_not_depend_on_how_it_is_cut(cuts):
    whole, pieces = (Pattern(np.random.default_rng(1), 0.3, 32) for _ in range(2))
    assert np.array_equal(whole.take(sum(cuts)), np.concatenate([pieces.take(n) for n in cuts]))


def test_stalls_are_bursty_and_at_the_rate_asked_for():
    allowed = Pattern(np.random.default_rng(0), 0.2, 32).take(200_000)
    assert 0.18 < 1 - allowed.mean() < 0.22
    assert np.diff(np.flatnonzero(allowed)).max() > 30


def test_all_padding_and_only_padding_is_random():
    stream, rng = Stream(TERNARY, 5, 5, 3), np.random.default_rng(0)
    frames = TERNARY.random(rng, (200, 5))
    noisy = with_random_padding(stream.pack(frames), stream.mask, 8, rng)
    assert np.array_equal(stream.unpack(noisy), frames)
    noise = (noisy ^ stream.pack(frames)).reshape(-1, 2)
    assert np.bitwise_or.reduce(noise).tolist() == [0b1100_0000, 0b1111_0000]
