"""Turn all that some wires depend on into a `Circuit`, and refuse what is not plain logic.

The starting values of registers and RAMs are left out, so every claim holds from any power-up
state. So are assertions and assumptions, which drive nothing.
"""

import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial

import numpy as np

from popcheck.tb.formal.prover import cells
from popcheck.tb.formal.prover.circuit import Box, BoxLogic, Circuit, Ram
from popcheck.tb.formal.prover.gates import FALSE, TRUE, UNKNOWN, Bits, Unprovable, assigned
from popcheck.tb.formal.prover.modules import Cell, Net, YosysModule, parameters_of, place_of
from popcheck.tb.formal.prover.words import Words, constant, number, resized

ADDER = "$add"
_BUSY = -1
_REFUSED = {
    "latch": "a latch",
    "adff": "an asynchronous reset",
    "aldff": "an asynchronous reset",
    "dffsr": "an asynchronous reset",
    "tribuf": "a tristate driver",
}


class Scope:
    """One instance of a module."""

    def __init__(self, module: YosysModule, outside: Callable[[str, int], int]) -> None:
        self.module, self.outside = module, outside  # the literal for a bit of an input port
        self.nets: dict[Net, int] = {}
        self.built: dict[str, Callable[[str, int], int]] = {}  # by cell, for its outputs
        self.foreign: dict[Net, str] = {}  # nets that must not be read, with their wires' names


class Flattener:
    """An instance of a module in `boxed` becomes a box, and so does each adder of one in `adding`.

    With `plain`, a RAM becomes flip-flops.
    """

    def __init__(
        self,
        modules: Mapping[str, YosysModule],
        boxed: Collection[str] = (),
        adding: Collection[str] = (),
        plain: bool = False,
    ) -> None:
        self._modules, self._boxed, self._adding, self._plain = modules, boxed, adding, plain
        self.circuit = Circuit()
        self._gates = self.circuit.gates
        self.clock = self._gates.variable()
        self._later: list[Callable[[], object]] = []
        sys.setrecursionlimit(10**6)  # as deep as the longest combinational path

    def finish(self, roots: Bits) -> Circuit:
        """Build what the flip-flops and RAMs that were met take, and all that those need."""
        while self._later:
            self._later.pop()()
        circuit = self.circuit
        roots = [*roots, *circuit.flops.values(), *(b for ram in circuit.rams for b in ram.write)]
        if self.clock >> 1 in circuit.cone(roots):
            raise Unprovable("clk is used as data; use it only to clock registers")
        return circuit

    def word(self, scope: Scope, nets: list[Net]) -> Bits:
        return [self.bit(scope, net) for net in nets]

    def bit(self, scope: Scope, net: Net) -> int:
        if isinstance(net, str):
            return int(net) if net in "01" else self._gates.variable()
        if (found := scope.nets.get(net)) is None:
            scope.nets[net] = _BUSY
            found = scope.nets[net] = self._driven(scope, net)
        elif found == _BUSY:
            module = scope.module
            raise Unprovable(f"{module.name}: {module.label(net)} is in a combinational loop")
        return found

    def _driven(self, scope: Scope, net: Net) -> int:
        if net in scope.foreign:
            raise Unprovable(f"it reads {scope.foreign[net]}, which is not one of its own links")
        if net not in scope.module.drivers:
            return self._gates.variable()
        name, port, bit = scope.module.drivers[net]
        if name is None:
            return scope.outside(port, bit)
        if name not in scope.built:
            scope.built[name] = self._cell(scope, scope.module.cells[name])
        return scope.built[name](port, bit)

    def _cell(self, scope: Scope, cell: Cell) -> Callable[[str, int], int]:
        kind, pins = cell["type"], cell["connections"]
        if kind in self._modules:
            return self._instance(scope, cell)
        parameters, operands = parameters_of(cell), [pins[p] for p in "ABS" if p in pins]
        if kind in cells.BITWISE:
            return partial(self._bitwise, scope, kind, operands, cells.is_signed(parameters))
        if kind in cells.WORDWISE:
            ports, width = [self.word(scope, nets) for nets in operands], len(pins["Y"])
            if kind == ADDER and scope.module.name in self._adding:
                both = (resized(each, width, cells.is_signed(parameters)) for each in ports)
                word = self._box(_adder(width), [bit for each in both for bit in each])
            else:
                word = cells.lowered(self._gates, kind, parameters, ports, width)
            return lambda _, bit: word[bit]
        if kind in ("$dff", "$dffe"):
            self._check_clock(scope, cell, pins["CLK"][0], parameters["CLK_POLARITY"])

            def enable() -> int:
                given = self.bit(scope, pins["EN"][0]) if "EN" in pins else TRUE
                return given ^ 1 ^ parameters.get("EN_POLARITY", 1)

            def flop(_: str, bit: int) -> int:
                register[bit] = self._flop(enable, partial(self.bit, scope, pins["D"][bit]))
                return register[bit]

            register: dict[int, int] = {}
            self.circuit.registers.append(register)
            return flop
        if kind == "$mem_v2":
            read, width = cache(self._memory(scope, cell)), parameters["WIDTH"]
            return lambda _, bit: read(bit // width)[bit % width]
        what = next((v for k, v in _REFUSED.items() if k in kind), f"a cell of type {kind}")
        raise Unprovable(f"{place_of(cell, scope.module)}: the proofs do not cover {what}")

    def _bitwise(
        self, scope: Scope, kind: str, operands: list[list[Net]], signed: bool, _: str, bit: int
    ) -> int:
        nets = [each[bit] if bit < len(each) else each[-1] if signed else "0" for each in operands]
        if kind == "$mux":
            # What a constant shuts out is not built, and so is not mistaken for a loop.
            if (select := self.bit(scope, operands[2][0])) <= TRUE:
                return self.bit(scope, nets[select])
            nets[2] = operands[2][0]
        return cells.BITWISE[kind](self._gates, *self.word(scope, nets))

    def _flop(self, enable: Callable[[], int], given: Callable[[], int]) -> int:
        flop, flops = self._gates.variable(), self.circuit.flops
        self._later.append(lambda: flops.update({flop: self._gates.mux(enable(), flop, given())}))
        return flop

    def _check_clock(self, scope: Scope, cell: Cell, net: Net, rising: int) -> None:
        def check() -> None:
            if not rising or self.bit(scope, net) != self.clock:
                raise Unprovable(
                    f"{place_of(cell, scope.module)}: a register has a gated, inverted or second "
                    "clock; the proofs cover only the rising edge of clk"
                )

        self._later.append(check)

    def _box(self, source: BoxLogic | Ram | np.ndarray, inputs: Bits) -> Bits:
        if isinstance(source, BoxLogic):
            width = len(source.results)
        else:
            width = source.width if isinstance(source, Ram) else source.shape[1]
        box = Box(source, inputs, self._gates.variables(width))
        self.circuit.boxes |= assigned(box.outputs, [box] * width)
        return box.outputs

    def _instance(self, scope: Scope, cell: Cell) -> Callable[[str, int], int]:
        module, pins = self._modules[cell["type"]], cell["connections"]

        def outside(port: str, bit: int) -> int:
            nets = pins.get(port, ())
            return self.bit(scope, nets[bit] if bit < len(nets) else "x")

        if module.name not in self._boxed or not (found := staged(self._modules, module)):
            inner = Scope(module, outside)
            return lambda port, bit: self.bit(inner, module.wires[port][bit])
        function, loads = found
        inputs = [outside(p, at) for p, bits in function.inputs.items() for at in range(len(bits))]
        word = self._box(function, inputs)
        for load in loads:
            self._check_clock(scope, cell, pins["clk"][0], rising=True)
            word = [self._flop(partial(outside, "load", load), partial(int, bit)) for bit in word]
        places = [(port, at) for port, bits in function.outputs.items() for at in range(len(bits))]
        outputs = dict(zip(places, word, strict=True))
        return lambda port, bit: outputs[port, bit]

    def _memory(self, scope: Scope, cell: Cell) -> Callable[[int], Bits]:
        """Gives the word at each read port."""
        gates, pins, stored = self._gates, cell["connections"], cell["parameters"]
        parameters = parameters_of(cell)
        size, width, address_bits = (parameters[key] for key in ("SIZE", "WIDTH", "ABITS"))
        clocked = "1" in stored["RD_CLK_ENABLE"] + stored["RD_WIDE_CONTINUATION"]
        if clocked or parameters["WR_PORTS"] > 1:
            place = place_of(cell, scope.module)
            raise Unprovable(f"{place}: the proofs cover only memories with one write port or none")

        def address(port: str, at: int = 0) -> Bits:
            given = self.word(scope, pins[port][at * address_bits :][:address_bits])
            offset = parameters["OFFSET"]
            return gates.subtract(resized(given, 33), constant(offset, 33)) if offset else given

        if not parameters["WR_PORTS"]:
            text = np.frombuffer(stored["INIT"].encode(), np.uint8)[::-1].reshape(size, width)
            table = np.minimum(text - ord("0"), UNKNOWN).astype(np.int8)
            return lambda at: self._rom(table, address("RD_ADDR", at))
        rising = parameters["WR_CLK_ENABLE"] & parameters["WR_CLK_POLARITY"]
        self._check_clock(scope, cell, pins["WR_CLK"][0], rising)
        written = cache(lambda: address("WR_ADDR"))
        enables = cache(lambda: self.word(scope, pins["WR_EN"]))
        if self._plain or len(set(enables())) > 1:
            read = self._flops_for(
                size, written, enables, partial(self.word, scope, pins["WR_DATA"])
            )
        else:
            self.circuit.rams.append(ram := Ram(size, width))
            data = partial(self.word, scope, pins["WR_DATA"])
            self._later.append(lambda: ram.write.extend([enables()[0], *data(), *written()]))
            read = partial(self._box, ram)

        def word(at: int) -> Bits:
            found = read(place := address("RD_ADDR", at))
            if "no_rw_check" not in str(cell["attributes"]).lower():
                return found
            # This attribute lets synthesis give anything for a word that is being written.
            clash = gates.and_(gates.any_of(enables()), gates.equal(place, written()))
            return gates.choose(clash, found, gates.variables(width))

        return word

    def _rom(self, table: np.ndarray, address: Bits) -> Bits:
        if (at := number(address)) is None or at >= len(table):
            return self._box(table, address)
        return [self._gates.variable() if bit > TRUE else bit for bit in table[at].tolist()]

    def _flops_for(
        self,
        size: int,
        written: Callable[[], Bits],
        enables: Callable[[], Bits],
        data: Callable[[], Bits],
    ) -> Callable[[Bits], Bits]:
        """A RAM as flip-flops. A write out of range may land in any word."""
        gates, data, reach = self._gates, cache(data), (size - 1).bit_length()

        @cache
        def hit(at: int) -> int:
            place = resized(written(), 33)
            stray = gates.and_(gates.less(place, constant(size, 33)) ^ 1, gates.variable())
            return gates.or_(gates.equal(place, constant(at, 33)), stray)

        def flop(at: int, bit: int) -> int:
            return self._flop(lambda: gates.and_(enables()[bit], hit(at)), lambda: data()[bit])

        planes = [[flop(at, bit) for at in range(size)] for bit in range(len(enables()))]

        def read(address: Bits) -> Bits:
            low, spare = resized(address, reach), 2**reach - size
            word = [gates.pick(low, plane + gates.variables(spare)) for plane in planes]
            return gates.choose(gates.any_of(address[reach:]), word, gates.variables(len(word)))

        return read


@cache
def _adder(width: int) -> BoxLogic:
    gates = Words()
    base, more = gates.variables(width), gates.variables(width)
    return BoxLogic(ADDER, gates, {"base": base, "more": more}, {"sum": gates.add(base, more)})


def staged(
    modules: Mapping[str, YosysModule], module: YosysModule
) -> tuple[BoxLogic, list[int]] | None:
    """A module as a function and then registers, with the bit of `load` that loads each of those.

    That is exact if each rank of its own registers loads or holds as one, and reads only the rank
    before it. Any other module gives None.
    """
    inner = Flattener(modules, plain=True)
    gates, ways = inner.circuit.gates, module.directions
    ports = {p: gates.variables(len(module.wires[p])) for p in ways if ways[p] == "input"}
    scope = Scope(module, lambda port, bit: inner.clock if port == "clk" else ports[port][bit])
    outputs = {p: inner.word(scope, module.wires[p]) for p in ways if ways[p] == "output"}
    results = [bit for port in outputs.values() for bit in port]
    flops = inner.finish(results).flops
    order: list[int] = []
    loads = ports.pop("load", [])
    ports.pop("clk", None)
    data = {bit for port in ports.values() for bit in port}
    while not data.issuperset(rank := [2 * node for node in gates.support(results)]):
        if not flops.keys() >= set(rank) or len(order) == len(loads):
            return None
        following = [flops[flop] for flop in rank]
        holding = (
            each for each in loads if gates.copy(gates, following, {each >> 1: FALSE}) == rank
        )
        if (load := next(holding, None)) is None:
            return None
        loaded = gates.copy(gates, following, {load >> 1: TRUE})
        results = gates.copy(gates, results, assigned(rank, loaded))
        order.append(loads.index(load))
    # Only what is used is kept, so that equal modules give equal functions.
    kept = Words()
    inputs = {port: kept.variables(len(bits)) for port, bits in ports.items()}
    given = assigned(sorted(data), (bit for port in inputs.values() for bit in port))
    copied = iter(kept.copy(gates, results, given))
    outputs = {port: [next(copied) for _ in bits] for port, bits in outputs.items()}
    return BoxLogic(module.name, kept, inputs, outputs), order[::-1]
