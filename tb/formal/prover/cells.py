"""Yosys's combinational cells as gates, by its manual's chapter on the internal cell library.

Yosys's own `techmap` does not fold constants as it goes, and so makes millions of gates of a
popcount. A test holds each cell here against what `techmap` gives.
"""

from collections.abc import Callable, Mapping

from popcheck.tb.formal.prover.gates import FALSE, Bits
from popcheck.tb.formal.prover.words import Words, constant, resized

Parameters = Mapping[str, int]

# Each output bit of these reads only the same bit of each operand, and S.
BITWISE: dict[str, Callable[..., int]] = {
    "$buf": lambda g, a: a,
    "$pos": lambda g, a: a,
    "$not": lambda g, a: a ^ 1,
    "$and": Words.and_,
    "$or": Words.or_,
    "$xor": Words.xor,
    "$xnor": lambda g, a, b: g.xor(a, b) ^ 1,
    "$mux": lambda g, a, b, s: g.mux(s, a, b),
    "$bwmux": lambda g, a, b, s: g.mux(s, a, b),
}
_ARITHMETIC: dict[str, Callable[..., Bits]] = {
    "$add": Words.add,
    "$sub": Words.subtract,
    "$neg": Words.negate,
    "$mul": Words.multiply,
}
_COMPARISONS: dict[str, Callable[[Words, Bits, Bits, bool], int]] = {
    "$lt": Words.less,
    "$gt": lambda g, a, b, signed: g.less(b, a, signed),
    "$ge": lambda g, a, b, signed: g.less(a, b, signed) ^ 1,
    "$le": lambda g, a, b, signed: g.less(b, a, signed) ^ 1,
    **dict.fromkeys(("$eq", "$eqx"), lambda g, a, b, _: g.equal(a, b)),
    **dict.fromkeys(("$ne", "$nex"), lambda g, a, b, _: g.equal(a, b) ^ 1),
}


def _parity(gates: Words, bits: Bits) -> int:
    odd = FALSE
    for bit in bits:
        odd = gates.xor(odd, bit)
    return odd


_REDUCTIONS: dict[str, Callable[..., int]] = {
    "$reduce_and": Words.all_of,
    "$reduce_or": Words.any_of,
    "$reduce_bool": Words.any_of,
    "$reduce_xor": _parity,
    "$reduce_xnor": lambda g, a: _parity(g, a) ^ 1,
    "$logic_not": lambda g, a: g.any_of(a) ^ 1,
    "$logic_and": lambda g, a, b: g.and_(g.any_of(a), g.any_of(b)),
    "$logic_or": lambda g, a, b: g.or_(g.any_of(a), g.any_of(b)),
}
_SHIFTS = ("$shl", "$sshl", "$shr", "$sshr", "$shift", "$shiftx")
WORDWISE = {*_ARITHMETIC, *_COMPARISONS, *_REDUCTIONS, *_SHIFTS, "$bmux", "$demux", "$pmux"}


def is_signed(parameters: Parameters) -> bool:
    return bool(parameters.get("A_SIGNED") and parameters.get("B_SIGNED", 1))


def lowered(gates: Words, kind: str, parameters: Parameters, ports: list[Bits], width: int) -> Bits:
    """The output of a cell in `WORDWISE`, from A, B and S. Each undefined bit is a new variable.

    One X in a number makes all of a result X, and synthesis may then build anything.
    """
    word = _two_state(gates, kind, parameters, ports, width)
    if kind in _REDUCTIONS or kind in ("$eq", "$ne"):
        return word
    numbers = ports if kind in _ARITHMETIC or kind in _COMPARISONS else ports[-1:]
    bits = {bit | 1 for each in numbers for bit in each}
    spoilt = gates.any_of(gates.and_(bit, bit ^ 1) for bit in sorted(bits))  # either 0 or X
    real = 1 if kind in _COMPARISONS else width
    return [gates.or_(gates.and_(bit, spoilt ^ 1), spoilt) for bit in word[:real]] + word[real:]


def _two_state(
    gates: Words, kind: str, parameters: Parameters, ports: list[Bits], width: int
) -> Bits:
    signed = is_signed(parameters)
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](gates, *(resized(each, width, signed) for each in ports))
    if kind in _COMPARISONS:
        a, b = (resized(each, max(map(len, ports)), signed) for each in ports)
        return resized([_COMPARISONS[kind](gates, a, b, signed)], width)
    if kind in _REDUCTIONS:
        return resized([_REDUCTIONS[kind](gates, *ports)], width)
    if kind in _SHIFTS:
        return _shift(gates, kind, parameters, ports[0], ports[1], width)
    if kind == "$bmux":
        return [gates.pick(ports[1], ports[0][bit::width]) for bit in range(width)]
    if kind == "$demux":
        given, select = ports
        chosen = (gates.equal(select, constant(at, len(select))) for at in range(2 ** len(select)))
        return [gates.and_(each, bit) for each in chosen for bit in given]
    found, earlier = ports[0], FALSE
    for at, select_bit in enumerate(ports[2]):  # $pmux is undefined where two cases match
        case = gates.choose(earlier, ports[1][at * width :][:width], gates.variables(width))
        found, earlier = gates.choose(select_bit, found, case), gates.or_(earlier, select_bit)
    return found


def _shift(
    gates: Words, kind: str, parameters: Parameters, bits: Bits, amount: Bits, width: int
) -> Bits:
    signed = bool(parameters["A_SIGNED"])
    if kind != "$shiftx":
        bits = resized(bits, max(width, len(bits)), signed)
    if kind in ("$shl", "$sshl"):
        return gates.shifted(bits[:width][::-1], amount, width, lambda: FALSE)[::-1]
    top = bits[-1] if kind == "$sshr" and signed else FALSE
    fill = gates.variable if kind == "$shiftx" else lambda: top
    if kind in ("$shift", "$shiftx") and parameters["B_SIGNED"] and amount[-1] != FALSE:
        size = max(len(amount), width.bit_length(), len(bits).bit_length()) + 2
        amount = gates.add(resized(amount, size, signed=True), constant(width, size))
        bits = [*(fill() for _ in range(width)), *bits]
    return gates.shifted(bits, amount, width, fill)
