"""The bench for a design and a model: the whole, with its links, and each instance on its own."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from popcheck.model.datatypes import BINARY, Ints
from popcheck.model.errors import InputError, about
from popcheck.model.layers.pool import Pool
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT, Node
from popcheck.rtl.generate.streams import Stream
from popcheck.tb.checking.assertions import without_endings
from popcheck.tb.sim.env import Env, LinkProbe
from popcheck.tb.sim.harness import HARNESS
from popcheck.tb.sim.jobs import perform_all
from popcheck.tb.sim.simulator import CompileError, Simulator, Sources, build
from popcheck.tb.sim.trace import LinkTrace
from popcheck.tb.stimulus.drivers import Run
from popcheck.tb.stimulus.frames import ListedFrames
from popcheck.tb.targets.bench import Bench, with_harness
from popcheck.tb.targets.foreign.adapter import InnerLink, adapter_text, data_bits
from popcheck.tb.targets.foreign.binding import bound_env, probe
from popcheck.tb.targets.foreign.elaboration import VERILATOR_FLAGS, Elaborated
from popcheck.tb.targets.foreign.hierarchy import Hierarchy, Module, check_drivable, inside
from popcheck.tb.targets.foreign.matches import LIKELY, Match
from popcheck.tb.targets.foreign.project import Memories
from popcheck.tb.targets.foreign.settings import Lanes, LinkPins
from popcheck.tb.targets.foreign.trial import Settled, settle
from popcheck.tb.targets.foreign.writes import writes_of

_ADAPTER = "popcheck_adapter"
_INSTANCE_BYTES = 2**21  # of a block, since there may be many instances


@dataclass(frozen=True, eq=False)
class _Instance:
    """One that may be driven directly, and the taps on its input and its output."""

    path: str
    module: Module
    taps: tuple[InnerLink, InnerLink]


class Benches:
    """One build serves the trial and the bench, so it holds every link and instance."""

    def __init__(
        self, top: Module, hierarchy: Hierarchy | None, folder: Path, memories: Memories
    ) -> None:
        self._top, self._folder, self.memories = top, folder, memories
        self._taps: list[InnerLink] = []
        self._shown: list[InnerLink] = []  # those that `dut.toml` has
        self._instances: list[_Instance] = []
        for link in top.dut.links or ():
            with about(f"links: {', '.join(link.data)}"):
                if not hierarchy:
                    raise InputError("slang cannot read the design, so its signals cannot be found")
                self._add(link, hierarchy)
        self.paths: dict[str, str] = {}  # of each link, by its name in a failure
        self.unused: list[str] = []  # paths of links that carry no tensor
        self.undriven: list[str] = []  # paths of instances

    def _add(self, link: LinkPins, hierarchy: Hierarchy) -> None:
        if not link.data or not (link.valid or self._top.dut.latency is not None):
            raise InputError("give the paths of its `data` and its `valid`")
        module = hierarchy.module(link.instance) if link.instance else None
        if link.instance and module:
            module = self._like_the_top(module)
            with about(f"{link.instance} cannot be driven, so leave out `instance`"):
                check_drivable(module)
            ends = [
                self._tap(inside(link.instance, module, s), hierarchy) for s in ("input", "output")
            ]
            self._instances.append(_Instance(link.instance, module, (ends[0], ends[1])))
        self._shown.append(self._tap(link, hierarchy))

    def _like_the_top(self, module: Module) -> Module:
        """With the same waivers. Its packing is found in the trial."""
        dut, top = module.dut, self._top.dut
        reset = replace(
            dut.reset,
            cycles=max(dut.reset.cycles or 0, top.reset.cycles or 0) or None,
            in_mid_frame=top.reset.in_mid_frame,
        )
        source = replace(dut.input, stalls=top.input.stalls, interval=top.input.interval)
        sink = replace(dut.output, stalls=top.output.stalls)
        dut = replace(
            dut, reset=reset, input=source, output=sink, skip=top.skip, timeout=top.timeout
        )
        return replace(module, dut=dut)

    def _tap(self, link: LinkPins, hierarchy: Hierarchy) -> InnerLink:
        for path in [*link.valid, *filter(None, [link.ready])]:
            if (bits := hierarchy.bits(path)) != 1:
                raise InputError(f"{path} has {bits} bits, and must have 1")
        # An instance's output is most often the very link that names it.
        if self._taps and replace(link, instance=None) == self._taps[-1].link:
            return self._taps[-1]
        self._taps.append(
            InnerLink(link, f"link{len(self._taps)}", sum(map(hierarchy.bits, link.data)))
        )
        return self._taps[-1]

    def settle(
        self,
        network: Network,
        outputs: Sequence[str],
        data: Ints | None,
        text: Elaborated,
        simulator: Simulator,
    ) -> Settled:
        def record(source: Match, sink: Match, frames: Ints) -> Sequence[LinkTrace]:
            env = self._whole(network, Settled(source, [None] * len(self._taps), sink))
            links = (
                env.links[0],
                *env.wired[1:-1],
                replace(env.links[-1], packing=None, leads=False),
            )
            env = replace(env, links=links, variables={})
            run = Run("trial", 0, ListedFrames(frames), (0,), record=True)
            bench = self._bench([env], text)
            try:
                built = build(simulator, with_harness(bench))
            except CompileError as error:
                raise InputError(f"the design does not compile: {error}") from None
            with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
                return perform_all(built, [env], [run], bench.folder, Path(work))[0][0].recorded

        return settle(self._top, network, outputs, self._taps, data, record)

    def bench(self, network: Network, settled: Settled, text: Elaborated) -> Bench:
        whole, found = (
            self._whole(network, settled),
            dict(zip(self._taps, settled.taps, strict=True)),
        )
        self.unused = [tap.link.data[0] for tap in self._shown if not found[tap]]
        envs, self.undriven = [whole], []
        for number, each in enumerate(self._instances, 1):
            names = [
                link.name
                for link in whole.links
                if link.wire in (each.taps[1].wire, self._own_tap(each).wire)
            ]
            ends = [found[tap] for tap in each.taps]
            if names and (env := _alone(number, each.module, network, ends[0], ends[1], names[-1])):
                envs.append(env)
            else:
                envs.append(self._idle(number))
                self.undriven.append(each.path)
        return self._bench(envs, text)

    def _own_tap(self, instance: _Instance) -> InnerLink:
        """That of the link which names it."""
        at = self._taps.index(instance.taps[1])
        return next(tap for tap in self._taps[at:] if tap in self._shown)

    def _whole(self, network: Network, settled: Settled) -> Env:
        dut, found = self._top.dut, dict(zip(self._taps, settled.taps, strict=True))
        links = [(probe(dut.input.data[0], settled.source, dut, "s_axis"), settled.source)]
        self.paths = {}
        for tap in self._shown:
            if match := found[tap]:
                links.append((probe(self._name(match, tap.link), match, dut, wire=tap.wire), match))
        own = links[1:] and settled.sink.tensor not in self.paths
        first, *others = dut.output.data
        name = self._name(settled.sink, dut.output) if own else " to ".join([first, *others[-1:]])
        links.append((probe(name, settled.sink, dut, "m_axis"), settled.sink))
        env = bound_env(_ADAPTER, self._top, network.nodes, links, settled.cycles)
        with about("writes"):
            writes = writes_of(self._top, self._folder, network.nodes, links[0][0].stream.lanes)
        wired = (env.links[0], *(_raw(tap.wire, tap.bits) for tap in self._taps), env.links[-1])
        return replace(env, writes=writes, wired=wired)

    def _name(self, match: Match, link: Lanes) -> str:
        """The first link that carries a tensor has its name, and any later one a number too."""
        names = (f"{match.tensor}_{count}" for count in range(2, len(self.paths) + 3))
        name = next(each for each in (match.tensor, *names) if each not in self.paths)
        self.paths[name] = link.data[0]
        return name

    def _idle(self, number: int) -> Env:
        """An instance that is in the build, and that no run drives."""
        module = self._instances[number - 1].module
        source, sink = (data_bits(module, pins) for pins in (module.dut.input, module.dut.output))
        links = _raw("", source + bool(module.dut.input.last), "s_axis"), _raw("", sink, "m_axis")
        return Env(
            f"{_ADAPTER}{number}",
            (),
            links,
            1,
            1,
            tlast=bool(module.dut.output.last),
            opaque=True,
            block_bytes=_INSTANCE_BYTES,
        )

    def _bench(self, envs: Sequence[Env], text: Elaborated) -> Bench:
        adapters = [adapter_text(_ADAPTER, self._top, self._taps)]
        adapters += [
            adapter_text(f"{_ADAPTER}{n}", each.module) for n, each in enumerate(self._instances, 1)
        ]
        files: dict[str, str | bytes] = {
            "design.sv": self.memories.relocated(without_endings(text.text)),
            f"{_ADAPTER}.sv": self.memories.relocated("".join(adapters).encode()),
        }
        envs = [*envs, *map(self._idle, range(len(envs), len(self._instances) + 1))]
        sources = Sources(HARNESS, files, flags=VERILATOR_FLAGS, optimise=False)
        return Bench(envs, sources, self.memories.home, rate_known=self._top.dut.cycles is not None)


def _raw(wire: str, bits: int, port: str = "") -> LinkProbe:
    return LinkProbe(wire or port, INPUT, Stream(BINARY, bits, bits, bits), bits, port, wire=wire)


def _alone(
    number: int,
    module: Module,
    network: Network,
    source: Match | None,
    sink: Match | None,
    name: str,
) -> Env | None:
    """If the instance is one layer, or changes no value. Where it can be, a frame is one row."""
    if not source or not sink or source.fit < LIKELY:
        return None
    node, s, m = network.named.get(sink.tensor), source.packing.stream, sink.packing.stream
    if source.tensor == sink.tensor:
        node = Node(-1, Pool(1, s.size, network.types[sink.tensor]), ("",))
    elif not node or node.inputs != (source.tensor,):
        return None
    row, values = node.layer.operands[0]
    rows = [(s, row), (m, node.layer.out_len)]
    if all(
        each.length == length or (each.dense and length % each.lanes == 0) for each, length in rows
    ):
        node, (s, m) = (
            replace(node, repeats=1),
            (replace(each, size=n, length=n) for each, n in rows),
        )
    if source.packing.lane.bits < values.bits:
        return None  # it takes only those values that the layer before it can give
    packing = replace(
        source.packing, stream=replace(s, dtype=values), last=bool(module.dut.input.last)
    )
    latency = None if module.dut.latency is None else (sink.latency or 0) - (source.latency or 0)
    if (latency or 0) < 0:
        return None
    into, out = (
        Match("s_axis", packing),
        Match(node.name, replace(sink.packing, stream=m), latency),
    )
    padded = any(getattr(node.layer, "padding", ()))
    dut = replace(module.dut, output=replace(module.dut.output, leads=padded))
    links = [(probe("s_axis", into, dut, "s_axis"), into), (probe(name, out, dut, "m_axis"), out)]
    env = bound_env(f"{_ADAPTER}{number}", module, [replace(node, inputs=("s_axis",))], links)
    return replace(env, block_bytes=_INSTANCE_BYTES)
