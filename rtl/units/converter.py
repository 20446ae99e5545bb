"""The same values, with another number of lanes."""

from dataclasses import replace
from math import lcm

import numpy as np

from popcheck.model.numbers import divisors
from popcheck.rtl.generate.schedule import Schedule
from popcheck.rtl.generate.streams import Stream, ceil_div
from popcheck.rtl.units.base import Unit


def converters(s: Stream, m: Stream) -> list[Unit]:
    """The width converters that turn one stream into the other."""
    if s.lanes == m.lanes and (s.length == m.length or (s.dense and m.dense)):
        return []
    if s.dense and m.dense:
        return [_converter(s, m, lcm(s.lanes, m.lanes))]
    if s.length == m.length or (s.dense and m.length % s.lanes == 0):
        return [_converter(s, m, m.length)]
    if m.dense and s.length % m.lanes == 0:
        return [_converter(s, m, s.length)]
    # The vectors differ in length, so go by way of a stream without padding.
    padded = m if s.dense else s
    dense = replace(padded, lanes=min(d for d in divisors(padded.length) if d >= padded.lanes))
    return converters(s, dense) + converters(dense, m)


def _converter(s: Stream, m: Stream, length: int) -> Unit:
    word = lcm(s.lanes, m.lanes)
    # A short last word would make the two sides wait for each other, unless one is a single beat.
    if word > length or (length % word and word not in (s.lanes, m.lanes)):
        word = length
    parameters = {"VALUE_W": s.dtype.bits, "LENGTH": length, "S_LANES": s.lanes}
    parameters |= {"M_LANES": m.lanes, "WORD": word}
    # A beat leaves once the word that holds it is whole.
    word_ends = np.minimum((np.arange(0, length, m.lanes) // word + 1) * word, length)
    firsts = np.arange(s.size // length)[:, None] * ceil_div(length, s.lanes)
    needs = (firsts + (word_ends - 1) // s.lanes).ravel()
    unit = replace(Unit.even("popcheck_width", parameters, s, m), needs=needs)
    if length % word == 0:
        return unit
    # The wide side moves one beat for each word of the narrow side, whose last word is short.
    narrow = min(s.lanes, m.lanes)
    beats, starts = ceil_div(length, narrow), np.arange(0, length, word) // narrow
    if narrow == m.lanes:
        return replace(unit, takes=(Schedule(starts, beats).repeated(s.size // length),))
    return replace(
        unit, gives=Schedule(np.append(starts[1:], beats), beats).repeated(s.size // length)
    )
