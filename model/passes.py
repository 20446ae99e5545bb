"""Passes over a network's truth tables. Each result is proved equal to what went in."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from popcheck.model.content import content
from popcheck.model.datatypes import Bools, Ints, to_bits
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.layers.base import Layer
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT, Hints, Node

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
    for node in network.nodes:
        if isinstance(layer := node.layer, Lut):
            bits = layer.in_len * layer.in_type.bits
            alias: Ints = np.arange(bits)
            constant: Ints = np.full(bits, -1)
            maker = _row_maker(network, node)
            if maker and isinstance(before := layers[maker.index], Lut):
                alias, constant = _copies_and_constants(before)
            layers[node.index] = _rewire(layer, alias, constant, node.hints)
    return replace(network, layers=tuple(layers))


def remove_dead_neurons(network: Network) -> Network:
    """Remove the tables and the matrix rows that no table reads."""
    layers = list(network.layers)
    for node in reversed(network.nodes):
        maker, layer = _row_maker(network, node), layers[node.index]
        if not maker or len(network.readers[maker.name]) > 1:
            continue
        if isinstance(layer, Lut) and isinstance(before := layers[maker.index], Lut | MatVec):
            read, layers[node.index] = _read_only(layer)
            layers[maker.index] = keep_rows(before, read)
    return replace(network, layers=tuple(layers))


def remove_unused_inputs(network: Network) -> Network:
    """Narrow the input stream to the values that the first tables read. The host drops the rest."""
    first = network.layers[0]
    if not isinstance(first, Lut) or network.nodes[0].repeats > 1 or network.readers[INPUT][1:]:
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
    for node in network.nodes:
        if isinstance(layer := node.layer, Lut):
            values, maker = layer.legal_values, _row_maker(network, node)
            if maker and isinstance(maker.layer, Lut):
                pairs = zip(maker.layer.tables, found[maker.index], strict=True)
                values = [np.unique(table[reached]) for table, reached in pairs]
            found[node.index] = layer.reachable(values)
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
    last, classes = merged[-1], first.out_size
    assert isinstance(last, Lut)
    sizes = [member.nodes[-2].size // classes for member in members]
    group = np.concatenate([np.repeat(np.arange(classes), size) for size in sizes])
    merged[-1] = keep_rows(last, np.argsort(group, kind="stable"))
    count = GroupSum(classes, sum(sizes), last.out_type, first.layers[-1].origin)
    network = replace(first, layers=(*merged, count), tail=())
    frames = first.in_type.random(np.random.default_rng(0), (_RANDOM_FRAMES, first.in_size))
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
        content((head, n.input_shape, n.in_type, n.tail, n.label_rule, n.label_cut, n.out_type))
        for head, n in ((head_a, a), (head_b, b))
    ]
    if outside[0] != outside[1] or a.out_size != b.out_size:
        return "the host steps or the types differ"
    names: dict[Hashable, int] = {False: 0, True: 1}
    ours, theirs = _name_outputs(a, taken_a, names), _name_outputs(b, taken_b, names)
    if np.any(ours != theirs):
        output = np.argmax(ours != theirs) // a.out_type.bits
        return f"output {output} of {a.out_name} is another function"
    size = max(taken_a.max(), taken_b.max()) + 1
    frames = a.in_type.random(np.random.default_rng(0), (_RANDOM_FRAMES, size))
    if np.any(a.run(frames[:, taken_a]) != b.run(frames[:, taken_b])):
        return "they differ on a random frame"
    return None


def _row_maker(network: Network, node: Node) -> Node | None:
    """The node before this one, if its rows are this one's rows."""
    maker = network.named.get(node.inputs[0])
    return maker if maker and maker.repeats == node.repeats else None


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


def _rewire(layer: Lut, alias: Ints, constant: Ints, hints: Hints) -> Lut:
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
    if hints.memory_width:  # neurons that share a memory must keep the same wiring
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
    once = all(node.repeats == 1 for node in network.nodes)
    if not luts or len(luts) < len(tables) or not isinstance(count, GroupSum) or not once:
        return None
    types = [(lut.in_type, lut.out_type, lut.address_bits) for lut in luts]
    hints = tuple(node.hints for node in network.nodes)
    return content((network.head, network.input_shape, count.groups, hints, *types))


def _split_head(network: Network) -> tuple[tuple[Step, ...], Ints]:
    """The head without the `take` steps that end it, and the values that they pick."""
    head, taken = network.head, np.arange(network.in_size)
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
    tensors = {INPUT: bits}
    for node in network.nodes:
        layer, out = node.layer, []
        width = layer.out_type.bits
        if isinstance(layer, MatVec):  # row by row, since a pass may remove some
            parts = [name(content(keep_rows(layer, np.array([r])))) for r in range(layer.out_len)]
        elif not isinstance(layer, Lut):
            whole = name(content(layer))
            parts = [name(whole, position) for position in range(layer.out_len)]
        for row in np.hstack([tensors[each].reshape(node.repeats, -1) for each in node.inputs]):
            if isinstance(layer, Lut):
                inputs = np.repeat(row[layer.wiring], width, axis=0)
                out += list(map(name_table, inputs, _table_bits(layer)))
            else:
                given = name(row.tobytes())
                out += [name("value", part, given, b) for part in parts for b in range(width)]
        tensors[node.name] = np.array(out)
    return tensors[network.out_name]
