"""Neuron equivalents (NEQs): small differentiable graphs that each equal one truth table."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.blocks import LUT6, Block
from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.errors import InputError, at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.lut import Lut
from popcheck.model.nn.export import Export, Exportable, evaluating, to_numpy
from popcheck.model.nn.quant import Norm, check_activation, quantize, straight_through
from popcheck.model.nn.wiring import Choice, WiringSearch, make_wiring
from popcheck.model.nodes import Hints

_ENUMERATED = 2**22  # neurons x addresses at a time


class NeqOptions(TypedDict, total=False):
    fan_in: int | Sequence[int] | None
    in_bits: int
    out_type: DataType
    block: Block
    wiring: Choice
    share: int
    spread: bool


class NeqLayer(Exportable):
    """`neurons` NEQs, each reading a few of `inputs` values. Subclasses define `respond`.

    - `in_bits`: the width of the inputs, which are unsigned, or bipolar if one bit wide.
    - `fan_in`: how many inputs a neuron reads; by default as many as `block` takes. A list gives
      the width of each instead, and a narrow one takes the top bits of its input.
    - `wiring`: random, local, an array of input numbers, or learned (see `narrow_wiring`).
    - `share`: this many neighbouring neurons read the same inputs and sit in one block.
    - `spread`: allow a table that needs several blocks. `blocks` is the layer's cost.
    """

    wiring: Tensor  # blocks x wires

    def __init__(
        self,
        inputs: int,
        neurons: int,
        *,
        fan_in: int | Sequence[int] | None = None,
        in_bits: int = 1,
        out_type: DataType = BINARY,
        block: Block = LUT6,
        wiring: Choice = "random",
        share: int = 1,
        spread: bool = False,
    ) -> None:
        super().__init__()
        at_least(1, inputs=inputs, neurons=neurons, in_bits=in_bits, share=share)
        if fan_in is None:
            fan_in = min(max(block.address_bits // in_bits, 1), inputs)
        at_least(1, fan_in=fan_in)
        at_most(int(np.max(fan_in)), limits.TABLE_ADDRESS_BITS, "input bits", "use fewer inputs")
        self.widths = (in_bits,) * fan_in if isinstance(fan_in, int) else tuple(fan_in)
        if max(self.widths) > in_bits:
            raise InputError(f"cannot take {max(self.widths)} bits of a {in_bits}-bit input")
        if neurons % share:
            raise InputError(f"{neurons} neurons do not divide into blocks of {share}")
        self.inputs, self.neurons, self.in_bits, self.share = inputs, neurons, in_bits, share
        self.out_type, self.block = check_activation(out_type), block
        *self.offsets, self.address_bits = accumulate(self.widths, initial=0)
        each = block.count(self.address_bits, share * out_type.bits, spread)
        self.blocks = each * (neurons // share)
        table_bits = (neurons << self.address_bits) * out_type.bits
        at_most(table_bits, limits.LAYER_TABLE_BITS, "table bits", "use fewer neurons or inputs")
        wires = len(self.widths)
        self.register_buffer("wiring", make_wiring(wiring, inputs, neurons // share, wires))
        learned = isinstance(wiring, str) and wiring == "learned"
        self.search = WiringSearch(inputs, neurons, wires, share, out_type) if learned else None

    @property
    def in_shape(self) -> tuple[int, ...]:
        return (self.inputs,)

    def respond(self, x: Tensor) -> Tensor:
        """Frames x neurons x wires, each from -1 to 1, to frames x neurons before the quantizer."""
        raise NotImplementedError

    def start_from(self, weights: Tensor, bias: Tensor) -> None:
        """Begin as this linear function of the wires, if the neuron can."""

    def addresses(self, x: Tensor) -> Tensor:
        """Neurons x frames, so that each wire is a contiguous row. Wire 0 is in the lowest bits."""
        x = x.detach()
        codes = ((x > 0).view(torch.uint8) if self.in_bits == 1 else x.int()).T.contiguous()
        codes = codes if self.address_bits <= 8 else codes.int()
        address = codes.new_zeros(len(self.wiring), len(x))
        for wire, width, offset in zip(self.wiring.T, self.widths, self.offsets, strict=True):
            code = codes.index_select(0, wire)
            if width < self.in_bits:
                code >>= self.in_bits - width
            address.add_(code, alpha=1 << offset)
        return self.each_neuron(address).long()

    def each_neuron(self, by_block: Tensor) -> Tensor:
        return by_block if self.share == 1 else by_block.repeat_interleave(self.share, 0)

    def wire_values(self) -> Tensor:
        """What `respond` sees on each wire at each address."""
        address = torch.arange(2**self.address_bits, device=self.wiring.device)
        tops = [2**width - 1 for width in self.widths]
        wires = zip(tops, self.offsets, strict=True)
        return torch.stack([(address >> at & top) * 2 / top - 1 for top, at in wires], 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        if x.shape[1] != self.inputs:
            raise InputError(f"takes {self.inputs} values but gets {x.shape[1]}")
        if self.search is not None and not self.search.finished:
            return self.search.forward(x)
        return self.fire(x)

    def fire(self, x: Tensor) -> Tensor:
        """Frames x inputs to frames x neurons, through the wiring."""
        values = self.wire_values()[self.addresses(x).T]
        if x.requires_grad:
            wires = x[:, self.each_neuron(self.wiring)]
            values = straight_through(values, wires / (2**self.in_bits - 1))
        return quantize(self.respond(values), self.out_type)

    @torch.no_grad()
    def narrow(self, progress: float) -> None:
        if self.search is None or self.search.finished:
            return
        self.search.narrow(progress)
        if self.search.finished:
            index, weights, bias = self.search.found()
            # The strongest input goes to the widest wire.
            wires = torch.tensor(self.widths).argsort(descending=True, stable=True).argsort()
            self.wiring.copy_(index[:: self.share, wires])
            if self.search.lowest >= 0:  # `respond` sees -1 to 1, and the search saw the codes
                weights = weights * (2**self.in_bits - 1) / 2
                bias = bias + weights.sum(1)
            self.start_from(weights[:, wires], bias)

    def tables(self) -> Tensor:
        """Every neuron's value at every address, as eval mode has it: neurons x addresses."""
        with evaluating(self):
            chunks = torch.split(self.wire_values(), max(_ENUMERATED // self.neurons, 1))
            real = [self.respond(c[:, None].expand(-1, self.neurons, -1)) for c in chunks]
        return quantize(torch.cat(real), self.out_type).T

    def export(self, into: Export) -> None:
        if self.search is not None and not self.search.finished:
            raise InputError("is still learning its wiring; end with narrow_wiring(module, 1)")
        self.export_wired(into)

    def export_wired(self, into: Export) -> None:
        """Export with the wiring as it stands."""
        dtype = into.integers(self.inputs)
        if dtype.bits != self.in_bits or (dtype.lo < 0 and dtype != BIPOLAR):
            raise InputError(f"takes unsigned inputs of in_bits = {self.in_bits}, but gets {dtype}")
        first = into.order[to_numpy(self.each_neuron(self.wiring))] * self.in_bits
        bits = [
            first[:, wire] + bit
            for wire, width in enumerate(self.widths)
            for bit in range(self.in_bits - width, self.in_bits)
        ]
        tables, origin = to_numpy(self.tables()), type(self).__name__
        width = self.block.data_bits if self.block.memory else 0
        layer = Lut(np.stack(bits, 1), tables, self.inputs, dtype, self.out_type, origin)
        into.add(layer, (self.neurons,), Hints(memory_width=width))


def narrow_wiring(module: nn.Module, progress: float) -> None:
    """Advance the search for learned wiring. Call it before each step, with 0 rising to 1.

    At 1 the wiring is fixed, and the neurons themselves begin to train.
    """
    for layer in module.modules():
        if isinstance(layer, NeqLayer):
            layer.narrow(progress)


class DotLut(NeqLayer):
    """LogicNets' neuron: a dot product with float weights, batch norm if `norm`, a quantizer."""

    def __init__(
        self, inputs: int, neurons: int, *, norm: bool = True, **options: Unpack[NeqOptions]
    ) -> None:
        super().__init__(inputs, neurons, **options)
        fan_in = len(self.widths)
        self.weight = nn.Parameter(torch.randn(neurons, fan_in) / fan_in**0.5)
        self.bias = None if norm else nn.Parameter(torch.zeros(neurons))
        self.norm = Norm(neurons) if norm else None

    def start_from(self, weights: Tensor, bias: Tensor) -> None:
        self.weight.copy_(weights)
        if self.bias is not None:
            self.bias.copy_(bias)
        elif self.norm is not None and self.search is not None:
            self.norm.load_state_dict(self.search.norm.state_dict())
            self.norm.running_mean.copy_(self.norm.bias - bias)
            self.norm.running_var.copy_(self.norm.weight.abs_().square())

    def respond(self, x: Tensor) -> Tensor:
        # One wire at a time: the order of a library's sum, and so its rounding, varies with shape.
        first, *others = (x * self.weight).unbind(2)
        total: Tensor = sum(others, first)
        if self.norm is not None:
            total = self.norm(total)
        return total if self.bias is None else total + self.bias


class ModuleLut(NeqLayer):
    """Any `module` between two quantizers.

    It maps frames x neurons x wires, each from -1 to 1, to frames x neurons, and a neuron's result
    may depend only on its own wires. Such a module may round differently at each batch size, so
    eval mode enumerates it, always in the same way, and looks the result up.
    """

    def __init__(
        self, inputs: int, neurons: int, module: nn.Module, **options: Unpack[NeqOptions]
    ) -> None:
        super().__init__(inputs, neurons, **options)
        self.module = module

    def respond(self, x: Tensor) -> Tensor:
        real: Tensor = self.module(x)
        if real.shape not in (x.shape[:2], (*x.shape[:2], 1)):
            raise InputError(
                f"the module must give frames x neurons, {tuple(x.shape[:2])}, "
                f"but gives {tuple(real.shape)}"
            )
        return real.reshape(x.shape[:2])

    def fire(self, x: Tensor) -> Tensor:
        return super().fire(x) if self.training else self.tables().gather(1, self.addresses(x)).T

    def export(self, into: Export) -> None:
        # A module that mixes neurons or frames has no table, and the look-up would hide that.
        values, draw = self.wire_values(), torch.Generator().manual_seed(0)
        first, second = torch.randint(len(values), (2, 64, self.neurons), generator=draw)
        before = self.respond(values[first])
        for _ in range(8):
            kept = torch.rand(first.shape, generator=draw) < 0.5
            after = self.respond(values[torch.where(kept, first, second)])
            if not torch.allclose(before[kept], after[kept], rtol=1e-4, atol=1e-5):
                raise InputError("a neuron's result depends on more than its own wires")
        super().export(into)
