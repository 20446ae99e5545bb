"""Someone else's design, as a `dut.toml` describes it, and the model that it is to equal."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from popcheck.model.builder import with_thresholds_inside
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.tb.sim.simulator import Simulator
from popcheck.tb.targets.foreign.adapter import data_bits
from popcheck.tb.targets.foreign.benches import Benches
from popcheck.tb.targets.foreign.bound import BoundDesign
from popcheck.tb.targets.foreign.elaboration import (
    elaborate,
    in_slang,
)
from popcheck.tb.targets.foreign.function import Function, function_layer, is_function
from popcheck.tb.targets.foreign.hierarchy import Hierarchy, Module
from popcheck.tb.targets.foreign.presets import PRESETS, with_preset
from popcheck.tb.targets.foreign.project import Memories, with_lists_read
from popcheck.tb.targets.foreign.recipes import recipe_layer, with_recipe_lanes
from popcheck.tb.targets.foreign.settings import RECIPES, Dut
from popcheck.tb.targets.foreign.wiring import check_wiring


class ForeignDesign:
    """Its errors do not name the file, whose paths start from `folder`. Copies go to `work`."""

    def __init__(self, dut: Dut, folder: Path, simulator: Simulator, work: Path) -> None:
        dut = with_lists_read(dut, folder)
        self._folder, self._simulator = folder, simulator
        self._text = elaborate(dut, folder, simulator)
        ports = dict(self._text.ports)
        check_wiring(dut := with_preset(dut, ports), ports)
        layered = dut.links is None and dut.preset and PRESETS[dut.preset.lower()].layered
        design = in_slang(dut, folder, simulator) if layered or dut.links else None
        hierarchy = Hierarchy(design) if design else None
        dut = replace(dut, links=hierarchy.links()) if layered and hierarchy else dut
        top = Module(dut, ports, dut.parameters)
        self.dut = with_recipe_lanes(dut, data_bits(top, dut.input), data_bits(top, dut.output))
        self._top = replace(top, dut=self.dut)
        self._hierarchy, self._memories = hierarchy, Memories(dut, folder, work)

    def function(self, model: object, seed: int, input_type: str | None) -> object:
        """What the design should compute, as `load_model` takes it."""
        dut, recipes = self.dut, self.dut.recipes
        if model is None and dut.model:
            model = self._folder / dut.model
        if len(recipes) + (model is not None) != 1:
            tables = ", ".join(f"[{name}]" for name in RECIPES)
            raise InputError(f"say what the design computes, with a `model` or one of {tables}")
        if recipes and input_type:
            raise InputError(f"[{recipes[0]}] has its own input type; leave out --input-type")
        if recipes:
            return Model(Network((recipe_layer(dut, self._folder, seed),)))
        if not is_function(model):
            return model
        if not (given := input_type or dut.input.type):
            raise InputError("a Python function needs the input's `type`, or --input-type")
        values, lane = DataType.parse(given), DataType.parse(dut.input.type or given)
        size = dut.input.size or data_bits(self._top, dut.input) // (dut.input.pitch or lane.bits)
        out_type = DataType.parse(dut.output.type) if dut.output.type else None
        return Model(Network((function_layer(model, max(size, 1), values, out_type),)))

    def bind(self, model: Network, data: Ints | None) -> BoundDesign:
        """Settle how its streams and links carry the model's tensors."""
        dut, top = self.dut, self._top
        plain = with_thresholds_inside(model) if "weights" in dut.streams else model
        networks = [plain.with_argmax() if dut.argmax else plain]
        if dut.argmax is None and dut.output.lanes == "auto" and self._may_label(plain):
            with suppress(InputError):
                networks.append(plain.with_argmax())
        if len(plain.layers) == 1:  # so it has no tensor inside for a link to carry
            links = [link for link in dut.links or () if link.tensor]
            top = replace(top, dut=replace(dut, links=links))
        benches = Benches(top, self._hierarchy, self._folder, self._memories)
        outputs = [each.out_name for each in networks]
        settled = benches.settle(networks[-1], outputs, data, self._text, self._simulator)
        network = networks[outputs.index(settled.sink.tensor)]
        taps = [each if each and each.tensor in network.sizes else None for each in settled.taps]
        settled = replace(settled, taps=taps, label=network is not networks[0])
        return BoundDesign(
            top, network, settled, benches, self._text, self._folder, self._simulator
        )

    def _may_label(self, network: Network) -> bool:
        """Whether the design could end in an argmax that `dut.toml` does not mention."""
        block = "weights" in self.dut.streams or bool(self.dut.recipes)
        return network.out_size > 1 and not block and not isinstance(network.layers[0], Function)
