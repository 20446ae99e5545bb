"""What the arithmetic boxes compute, proved once for each shape with its weights left free."""

from contextlib import suppress
from pathlib import Path

from popcheck.tb.formal.prover.circuit import BoxLogic
from popcheck.tb.formal.prover.counting import counts_above_a_cut
from popcheck.tb.formal.prover.flatten import ADDER
from popcheck.tb.formal.prover.gates import FALSE, TRUE, Bits, nodes_of
from popcheck.tb.formal.prover.solvers import (
    LITTLE_ROOM,
    MUCH_ROOM,
    Sat,
    TooHard,
    by_diagrams,
    equal_above_shared,
    unlikely,
)
from popcheck.tb.formal.prover.statement import Boxes
from popcheck.tb.formal.prover.sweeping import never_true
from popcheck.tb.formal.prover.words import Words, integer, resized

_CONFLICTS = 2_000
_NARROW_BITS = 4  # of an input and its weight. The sums of wider products outgrow any BDD


def holds(boxes: Boxes, function: BoxLogic, abc: Path) -> bool:
    """Whether this box is proved to compute that, modulo 2 ** its `result`'s width."""
    gates, inputs, outputs = Words(), function.inputs, function.outputs
    # The statement is built in a copy, so that the function stays as it was.
    gates.variables(len(function.variables))
    given = {bit >> 1: bit for bit in function.variables}
    outputs = {k: gates.copy(function.gates, bits, given) for k, bits in outputs.items()}
    if function.module in (*boxes.adders, ADDER):
        if not _is_adder(function):
            return False
        got, (carry,) = outputs["sum"], inputs.get("carry", [FALSE])
        wanted = gates.add(inputs["base"], inputs["more"], carry)
        order = [bit for pair in zip(inputs["base"], inputs["more"], strict=True) for bit in pair]
        order = nodes_of([*inputs.get("carry", []), *order])
    elif lanes := _lanes(boxes, function):
        got = result(gates, outputs["dot"], outputs.get("carry", [FALSE])[0])
        with suppress(TooHard):
            if boxes.agreements and counts_above_a_cut(gates, got, lanes):
                return True
        wanted = _dot(boxes, gates, lanes, got)
        order = nodes_of(bit for x, w in lanes for bit in (*x, *w))
    else:
        return False
    narrow = boxes.lane_type.bits + boxes.weight_type.bits <= _NARROW_BITS
    return _always_equal(gates, got, wanted, order, narrow, abc)


def _is_adder(function: BoxLogic) -> bool:
    widths = {name: len(bits) for name, bits in (function.inputs | function.outputs).items()}
    wanted = dict.fromkeys(("base", "more", "sum"), len(function.results))
    return {"carry": 1, **widths} == {"carry": 1, **wanted} and "sum" in function.outputs


def _lanes(boxes: Boxes, function: BoxLogic) -> list[tuple[Bits, Bits]]:
    """Each one's input and weight. There are none if the ports are not those of products."""
    inputs, outputs = function.inputs, {"carry": [FALSE], **function.outputs}
    if ({*inputs}, {*outputs}) != ({"inputs", "weights"}, {"dot", "carry"}):
        return []
    x, w, x_bits, w_bits = (
        inputs["inputs"],
        inputs["weights"],
        boxes.lane_type.bits,
        boxes.weight_type.bits,
    )
    count = len(x) // x_bits
    if (len(x), len(w), len(outputs["carry"])) != (count * x_bits, count * w_bits, 1):
        return []
    return [(x[at * x_bits :][:x_bits], w[at * w_bits :][:w_bits]) for at in range(count)]


def _dot(boxes: Boxes, gates: Words, lanes: list[tuple[Bits, Bits]], got: Bits) -> Bits:
    """A count puts `lanes` in the order that the tree meets them, which keeps BDDs small."""
    total, width = [FALSE] * len(got), len(got)
    if boxes.agreements:
        met = {node: at for at, node in enumerate(gates.support(got))}
        lanes.sort(key=lambda lane: met.get(lane[0][0] >> 1, 0))
        for x, w in reversed(lanes):
            total = gates.add(total, [FALSE] * width, gates.equal(x, w))
        return total
    for x, w in lanes:
        value = integer(x, boxes.lane_type, width)
        if boxes.weight_type.bipolar:
            total = gates.add(total, gates.choose(w[0], gates.negate(value), value))
        else:
            total = gates.add(total, gates.multiply(value, integer(w, boxes.weight_type, width)))
    return total


def _always_equal(
    gates: Words, got: Bits, wanted: Bits, order: list[int], narrow: bool, abc: Path
) -> bool:
    """A large BDD comes last, since a fault is found far sooner without one."""
    if equal_above_shared(gates, got, wanted):
        return True
    differs, solver = gates.equal(got, wanted) ^ 1, Sat(gates)
    with suppress(TooHard):
        return by_diagrams(gates, differs, order, LITTLE_ROOM) is None
    for literal in (TRUE, *unlikely(gates, got, 8)):
        with suppress(TooHard):
            if solver.satisfy([literal, differs], _CONFLICTS):
                return False
    with suppress(TooHard):
        if narrow:
            return by_diagrams(gates, differs, order, MUCH_ROOM) is None
    return never_true(gates, differs, abc)


def result(gates: Words, dot: Bits, carry: int) -> Bits:
    """A carry makes it one bit wider, so that nothing is lost."""
    return gates.add(resized(dot, len(dot) + 1), [FALSE] * (len(dot) + 1), carry) if carry else dot
