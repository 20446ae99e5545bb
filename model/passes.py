"""Passes over a network's truth tables. Each result is proved equal to what went in."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from popcheck.model.datatypes import Bools, Ints, to_bits
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.layers import GroupSum, Layer, Lut, MatVec
from popcheck.model.network import Network, layer_name

Pass = Callable[[Network], Network]
_RANDOM_FRAMES = 256


class NotEquivalentError(AssertionError):
    """A pass has changed what a network computes. That is a fault in the pass, not in its input."""


def simplify(network: Network, passes: Sequence[Pass] | None = None) -> Network:
    """Run `passes`, by default all of `PASSES`, and check each for equivalence."""
    for run in PASSES if passes is None else passes:
        before, network = network, run(network)
        if reason := difference(before, network):
            raise NotEquivalentError(f"{run.__name__} changed the network: {reason}")
    return network


def bypass_constants_and_duplicates(network: Network) -> Network:
    """Stop tables reading constant bits, second copies of a bit, and bits that they ignore.

    The neurons that made those bits are left for `remove_dead_neurons`.
    """
    layers = list(network.layers)
    for index, layer in enumerate(layers):
        if isinstance(layer, Lut):
            before = layers[index - 1] if index else None
            bits = layer.in_len * layer.in_type.bits
            alias: Ints = np.arange(bits)
            constant: Ints = np.full(bits, -1)
            if isinstance(before, Lut) and before.out_len == layer.in_len:
                alias, constant = _copies_and_constants(before)
            layers[index] = _rewire(layer, alias, constant)
    return replace(network, layers=tuple(layers))


def remove_dead_neurons(network: Network) -> Network:
    """Remove the tables and the matrix rows that no table reads."""
    layers = list(network.layers)
    for index in range(len(layers) - 1, 0, -1):
        before, layer = layers[index - 1 : index + 1]
        whole = before.out_len == layer.in_len
        if whole and isinstance(layer, Lut) and isinstance(before, Lut | MatVec):
            read, layers[index] = _read_only(layer)
            layers[index - 1] = keep_rows(before, read)
    return replace(network, layers=tuple(layers))


def remove_unused_inputs(network: Network) -> Network:
    """Narrow the input stream to the values that the first tables read. The host drops the rest."""
    first = network.layers[0]
    if not isinstance(first, Lut) or network.repeats(0) > 1:
        return network
    read, narrow = _read_only(first)
    if len(read) == first.in_len:
        return network
    head = (*network.head, Step("take", read))
    return replace(network, layers=(narrow, *network.layers[1:]), head=head)


PASSES = (bypass_constants_and_duplicates, remove_dead_neurons, remove_unused_inputs)


def reachable_addresses(network: Network) -> dict[int, Bools]:
    """For each LUT layer, by index, neurons x addresses: False where no frame can ever arrive.

    Those are the don't-cares. They come from a bit that is wired twice, and from codes that an
    input's type lacks or that the table before it never gives. True is always safe.
    """
    found: dict[int, Bools] = {}
    for index, layer in enumerate(network.layers):
        if not isinstance(layer, Lut):
            continue
        dtype, before = layer.in_type, network.layers[index - 1]
        if index - 1 in found and isinstance(before, Lut) and before.out_len == layer.in_len:
            pairs = zip(before.tables, found[index - 1], strict=True)
            values: list[Any] = [np.unique(table[reached]) for table, reached in pairs]
        else:  # a wide type is not worth listing: allow it every code
            listed = np.arange(dtype.lo, dtype.hi + 1, dtype.step) if dtype.bits <= 16 else None
            values = [listed] * layer.in_len
        address = np.arange(2**layer.address_bits)
        found[index] = np.ones(layer.tables.shape, bool)
        for reached, wires in zip(found[index], layer.wiring, strict=True):
            source, bit = np.divmod(wires, dtype.bits)
            for at in np.unique(source):
                if values[at] is not None:
                    pins = np.flatnonzero(source == at)
                    seen = to_bits(values[at][:, None], dtype)[:, bit[pins]] @ (1 << pins)
                    reached &= np.isin(address & (1 << pins).sum(), seen)
    return found


def merge_ensemble(members: Sequence[Network]) -> Network:
    """One netlist whose count for each class is the sum of its members' counts.

    The members are LUT layers of the same types, ending in a group sum, behind the same head.
    """
    first = members[0]
    if len(members) == 1:
        return first
    if len({_outline(member) for member in members}) > 1 or _outline(first) is None:
        raise InputError(
            "an ensemble's members must be LUT layers of the same types and a count, behind the "
            "same fixed input code; change the layers, or use one member"
        )
    merged: list[Layer] = []
    for index in range(len(first.layers) - 1):
        parts = [layer for member in members if isinstance(layer := member.layers[index], Lut)]
        starts = np.cumsum([0] + [part.in_len if index else 0 for part in parts])
        shifts = starts * parts[0].in_type.bits
        wiring = np.concatenate([p.wiring + shifts[at] for at, p in enumerate(parts)])
        tables, in_len = np.concatenate([p.tables for p in parts]), starts[-1] or parts[0].in_len
        merged.append(replace(parts[0], wiring=wiring, tables=tables, in_len=int(in_len)))
    last, classes = merged[-1], first.sizes[-1]
    assert isinstance(last, Lut)
    sizes = [member.sizes[-2] // classes for member in members]
    group = np.concatenate([np.repeat(np.arange(classes), size) for size in sizes])
    merged[-1] = keep_rows(last, np.argsort(group, kind="stable"))
    count = GroupSum(classes, sum(sizes), last.out_type, first.layers[-1].origin)
    network = replace(first, layers=(*merged, count), tail=())
    frames = first.in_type.random(np.random.default_rng(0), (_RANDOM_FRAMES, first.sizes[0]))
    if np.any(network.run(frames) != sum(m.run(frames).astype(np.int64) for m in members)):
        raise NotEquivalentError("the merged ensemble does not give the sum of its members")
    return network


def difference(a: Network, b: Network) -> str | None:
    """None if the two are proved to give the same scores on every input; otherwise why not.

    Every bit in both gets a name from its function of earlier names, in a canonical form, so equal
    names are a proof. It cannot see every equality, only those that these passes rely on. As a
    check on the proof itself, both then run on random frames.
    """
    (head_a, taken_a), (head_b, taken_b) = _split_head(a), _split_head(b)
    outside = [
        _content((head, n.input_shape, n.in_type, n.tail, n.label_rule, n.label_cut, n.out_type))
        for head, n in ((head_a, a), (head_b, b))
    ]
    if outside[0] != outside[1] or a.sizes[-1] != b.sizes[-1]:
        return "the host steps or the types differ"
    names: dict[Hashable, int] = {False: 0, True: 1}
    ours, theirs = _name_outputs(a, taken_a, names), _name_outputs(b, taken_b, names)
    if np.any(ours != theirs):
        output = np.argmax(ours != theirs) // a.out_type.bits
        return f"output {output} of {layer_name(len(a.layers) - 1)} is another function"
    size = max(taken_a.max(), taken_b.max()) + 1
    frames = a.in_type.random(np.random.default_rng(0), (_RANDOM_FRAMES, size))
    if np.any(a.run(frames[:, taken_a]) != b.run(frames[:, taken_b])):
        return "they differ on a random frame"
    return None


def _table_bits(layer: Lut) -> Ints:
    """Output bits x addresses."""
    return to_bits(layer.tables.T, layer.out_type).T


def _copies_and_constants(layer: Lut) -> tuple[Ints, Ints]:
    """For each output bit: the first that is the same, and its value if constant, else -1."""
    bits, wiring = _table_bits(layer), np.repeat(layer.wiring, layer.out_type.bits, axis=0)
    seen: dict[bytes, int] = {}
    keys = (wires.tobytes() + table.tobytes() for wires, table in zip(wiring, bits, strict=True))
    alias = np.array([seen.setdefault(key, at) for at, key in enumerate(keys)])
    return alias, np.where(bits.min(axis=1) == bits.max(axis=1), bits[:, 0].astype(int), -1)


def _rewire(layer: Lut, alias: Ints, constant: Ints) -> Lut:
    """Put each neuron's real inputs first, in order. Spare pins repeat its first, to no effect."""
    address, pins = np.arange(2**layer.address_bits), range(layer.address_bits)

    def moved(tables: Ints, source: Ints, fixed: Ints) -> Ints:
        """Old pin j is tied to `fixed[:, j]`, or if that is -1 follows new pin `source[:, j]`."""
        old = np.zeros(tables.shape, np.int32)
        for j in pins:
            tie = fixed[:, j, None]
            old |= np.where(tie < 0, address >> source[:, j, None] & 1, tie).astype(np.int32) << j
        return np.take_along_axis(tables, old, axis=1)

    wiring = alias[layer.wiring]
    first_pin = (wiring[:, :, None] == wiring[:, None, :]).argmax(axis=2)
    tables = moved(layer.tables, first_pin, constant[wiring])
    used = np.stack([(tables != tables[:, address ^ 1 << j]).any(axis=1) for j in pins], axis=1)
    if layer.memory_width:  # neurons that share a memory must keep the same wiring
        memory = np.unique(layer.wiring, axis=0, return_inverse=True)[1].ravel()
        shared = np.zeros_like(used)
        np.logical_or.at(shared, memory, used)
        used = shared[memory]
    order = np.argsort(np.where(used, wiring, len(alias)), axis=1, kind="stable")
    tables = moved(tables, np.argsort(order, axis=1), np.where(used, -1, 0))
    any_read = wiring[used][0] if used.any() else 0
    wiring, used = (np.take_along_axis(values, order, axis=1) for values in (wiring, used))
    wiring = np.where(used, wiring, np.where(used[:, :1], wiring[:, :1], any_read))
    width = max(used.sum(axis=1).max(), 1)
    return replace(layer, wiring=wiring[:, :width], tables=tables[:, : 2**width])


def _read_only(layer: Lut) -> tuple[Ints, Lut]:
    """The inputs that `layer` reads, and the layer that takes those alone."""
    source, bit = np.divmod(layer.wiring.astype(np.int64), layer.in_type.bits)
    read = np.unique(source)
    wiring = np.searchsorted(read, source) * layer.in_type.bits + bit
    return read, replace(layer, wiring=wiring, in_len=len(read))


def keep_rows(layer: Lut | MatVec, rows: Ints) -> Lut | MatVec:
    if isinstance(layer, Lut):
        return replace(layer, wiring=layer.wiring[rows], tables=layer.tables[rows])
    if steps := layer.threshold:
        descending = np.asarray(steps.descending)[rows]
        steps = replace(steps, values=steps.values[rows], descending=descending)
    return replace(layer, weights=layer.weights[rows], threshold=steps)


def _outline(network: Network) -> Hashable:
    """What the members of an ensemble must have in common; None if it cannot be one."""
    *tables, count = network.layers
    luts = [layer for layer in tables if isinstance(layer, Lut)]
    once = all(network.repeats(index) == 1 for index in range(len(network.layers)))
    if not luts or len(luts) < len(tables) or not isinstance(count, GroupSum) or not once:
        return None
    types = [(lut.in_type, lut.out_type, lut.address_bits, lut.memory_width) for lut in luts]
    return _content((network.head, network.input_shape, count.groups, *types))


def _content(value: Any) -> Hashable:
    """Something that compares equal where the values are the same."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if is_dataclass(value):
        return type(value).__name__, *(
            _content(getattr(value, field.name)) for field in fields(value)
        )
    return tuple(map(_content, value)) if isinstance(value, tuple) else value


def _split_head(network: Network) -> tuple[tuple[Step, ...], Ints]:
    """The head without the `take` steps that end it, and the values that they pick."""
    head, taken = network.head, np.arange(network.sizes[0])
    while head and head[-1].op == "take":
        head, taken = head[:-1], head[-1].operand[taken]
    return head, taken


def _name_outputs(network: Network, taken: Ints, names: dict[Hashable, int]) -> Ints:
    def name(*key: Hashable) -> int:
        return names.setdefault(key, len(names))

    def name_table(inputs: Ints, table: Ints) -> int:
        free = np.unique(inputs[inputs > 1])
        address = np.full(2 ** len(free), (inputs == 1) @ (1 << np.arange(len(inputs))))
        for position, bit in enumerate(free):
            pins = (inputs == bit) @ (1 << np.arange(len(inputs)))
            address += (np.arange(len(address)) >> position & 1) * pins
        cube: Any = table[address].reshape((2,) * len(free)).T
        support: list[int] = []
        for bit in free:
            low, high = cube.take(0, len(support)), cube.take(1, len(support))
            if np.array_equal(low, high):
                cube = low
            else:
                support.append(int(bit))
        return name("table", *support, cube.tobytes()) if support else int(cube)

    bits = np.array([name("input", int(i), b) for i in taken for b in range(network.in_type.bits)])
    for layer in network.layers:
        width, out = layer.out_type.bits, []
        if isinstance(layer, MatVec):  # row by row, since a pass may remove some
            parts = [name(_content(keep_rows(layer, np.array([r])))) for r in range(layer.out_len)]
        elif not isinstance(layer, Lut):
            whole = name(_content(layer))
            parts = [name(whole, position) for position in range(layer.out_len)]
        for row in bits.reshape(-1, layer.in_len * layer.in_type.bits):
            if isinstance(layer, Lut):
                inputs = np.repeat(row[layer.wiring], width, axis=0)
                out += list(map(name_table, inputs, _table_bits(layer)))
            else:
                given = name(row.tobytes())
                out += [name("value", part, given, b) for part in parts for b in range(width)]
        bits = np.array(out)
    return bits
