"""Neuron equivalents (NEQs): small differentiable graphs that each equal one truth table."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.blocks import LUT6, Block
from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.errors import InputError, at_most
from popcheck.model.layers import Lut
from popcheck.model.nn.export import Export, Exportable, require_positive, to_numpy
from popcheck.model.nn.quant import Norm, check_activation, quantize, straight_through
from popcheck.model.nn.wiring import Choice, make_wiring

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
    - `share`: this many neighbouring neurons read the same inputs and sit in one block.
    - `spread`: allow a table that needs several blocks. `blocks` is the layer's cost.
    """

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
        require_positive(inputs=inputs, neurons=neurons, in_bits=in_bits, share=share)
        if fan_in is None:
            fan_in = min(max(block.address_bits // in_bits, 1), inputs)
        require_positive(fan_in=fan_in)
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
        self.wiring = make_wiring(wiring, inputs, neurons // share, len(self.widths))

    @property
    def in_shape(self) -> tuple[int, ...]:
        return (self.inputs,)

    def respond(self, x: Tensor) -> Tensor:
        """Frames x neurons x wires, each from -1 to 1, to frames x neurons before the quantizer."""
        raise NotImplementedError

    def codes(self, x: Tensor) -> Tensor:
        """The inputs' unsigned codes, as inputs x frames: a wire is then a contiguous row."""
        x = x.detach().flatten(1)
        if x.shape[1] != self.inputs:
            raise InputError(f"takes {self.inputs} values but gets {x.shape[1]}")
        codes = (x > 0).view(torch.uint8) if self.in_bits == 1 else x.int()
        return codes.T.contiguous()

    def addresses(self, codes: Tensor, index: Tensor) -> Tensor:
        """Neurons x frames. Wire 0 is in the lowest bits."""
        codes = codes if self.address_bits <= 8 else codes.int()
        address = codes.new_zeros(len(index), codes.shape[1])
        for wire, width, offset in zip(index.T, self.widths, self.offsets, strict=True):
            code = codes.index_select(0, wire)
            if width < self.in_bits:
                code >>= self.in_bits - width
            address.add_(code, alpha=1 << offset)
        return self.each_neuron(address).long()

    def each_neuron(self, by_block: Tensor) -> Tensor:
        return by_block if self.share == 1 else by_block.repeat_interleave(self.share, 0)

    def wire_values(self) -> Tensor:
        """What `respond` sees on each wire at each address."""
        address = torch.arange(2**self.address_bits, device=self.wiring.index.device)
        tops = [2**width - 1 for width in self.widths]
        wires = zip(tops, self.offsets, strict=True)
        return torch.stack([(address >> at & top) * 2 / top - 1 for top, at in wires], 1)

    def forward(self, x: Tensor) -> Tensor:
        index = self.wiring.current()
        values = self.wire_values()[self.addresses(self.codes(x), index).T]
        if torch.is_grad_enabled():
            route: Callable[..., Tensor] = _Route.apply
            values = straight_through(values, route(x, self.wiring.scores, self, index))
        return quantize(self.respond(values), self.out_type)

    def send_back(
        self, x: Tensor, index: Tensor, wires: Callable[[Any], Tensor], error: Tensor
    ) -> tuple[Tensor | None, Tensor | None]:
        """Gradients of `x` and of the wiring, from `wires(frames)`: neurons x wires x frames."""

        def by_block(frames: Any) -> Tensor:
            each = wires(frames)
            return each if self.share == 1 else torch.unflatten(each, 0, (-1, self.share)).sum(1)

        rows, to_x = x.detach().flatten(1).T, None
        if x.requires_grad:
            to_x = error.new_zeros(rows.shape)
            to_x.index_add_(0, index.flatten(), by_block(slice(None)).flatten(0, 1))
            to_x = (to_x / (2**self.in_bits - 1)).T.reshape(x.shape)
        return to_x, self.wiring.learn(rows, error, by_block)

    @torch.no_grad()
    def tables(self) -> Tensor:
        """Every neuron's value at every address, as eval mode has it: neurons x addresses."""
        modes = [(module, module.training) for module in self.modules()]
        for module, _ in modes:
            module.training = False
        try:
            chunks = torch.split(self.wire_values(), max(_ENUMERATED // self.neurons, 1))
            real = [self.respond(c[:, None].expand(-1, self.neurons, -1)) for c in chunks]
        finally:
            for module, mode in modes:
                module.training = mode
        return quantize(torch.cat(real), self.out_type).T

    def export(self, into: Export) -> None:
        dtype = into.integers(self.inputs)
        if dtype.bits != self.in_bits or (dtype.lo < 0 and dtype != BIPOLAR):
            raise InputError(f"takes unsigned inputs of in_bits = {self.in_bits}, but gets {dtype}")
        first = into.order[to_numpy(self.each_neuron(self.wiring.current()))] * self.in_bits
        bits = [
            first[:, wire] + bit
            for wire, width in enumerate(self.widths)
            for bit in range(self.in_bits - width, self.in_bits)
        ]
        tables, origin = to_numpy(self.tables()), type(self).__name__
        width = self.block.data_bits if self.block.memory else 0
        layer = Lut(np.stack(bits, 1), tables, self.inputs, dtype, self.out_type, origin, width)
        into.add(layer, (self.neurons,))


class _Route(torch.autograd.Function):
    """Zeros on every wire, whose gradient goes back to the inputs and to the wiring."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, _: Tensor | None, layer: NeqLayer, index: Tensor) -> Tensor:
        ctx.save_for_backward(x, index)
        ctx.layer = layer
        return torch.zeros(len(x), layer.neurons, len(layer.widths), device=x.device)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        wires, error = gradients[0].permute(1, 2, 0), gradients[0].abs().sum((1, 2))
        x, index = ctx.saved_tensors
        return *ctx.layer.send_back(x, index, lambda at: wires[:, :, at], error), None, None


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

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return super().forward(x)
        return self.tables().gather(1, self.addresses(self.codes(x), self.wiring.current())).T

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
