"""The NEQ that learns its truth table directly."""

from collections.abc import Callable
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from popcheck.model.nn.neq import NeqLayer, NeqOptions
from popcheck.model.nn.quant import levels, straight_through

_FACTOR_BITS = 6  # a wide transform is a product of matrices this small
_PLIANT = 0.25  # tables start small, or few of their entries could ever flip


class TableLut(NeqLayer):
    """Each neuron is a table of real numbers, quantized. It can learn any function of its wires.

    The table is stored as its Walsh spectrum, with terms of k address bits scaled by
    `smoothing` ** k. A step then moves neighbouring addresses together, and rare addresses follow
    the common ones. The gradient on a wire is the table's finite difference along it.
    """

    walsh: Tensor
    gain: Tensor
    above: Tensor  # each address's neighbours along each wire
    below: Tensor
    reach: Tensor

    def __init__(
        self, inputs: int, neurons: int, *, smoothing: float = 0.7, **options: Unpack[NeqOptions]
    ) -> None:
        super().__init__(inputs, neurons, **options)
        walsh, order = torch.ones(1, 1), torch.zeros(1)
        for bit in range(self.address_bits):
            order = torch.cat([order, order + 1])
            if bit < _FACTOR_BITS:
                walsh = torch.kron(torch.tensor([[1.0, 1.0], [-1.0, 1.0]]), walsh)
        address, offset = torch.arange(len(order)), torch.tensor(self.offsets)[:, None]
        top = (1 << torch.tensor(self.widths))[:, None] - 1
        up, down = ((address >> offset & top) < top).long(), ((address >> offset & top) > 0).long()
        for name, constant in {
            "walsh": walsh,
            "gain": smoothing ** (order - 1).clamp(min=0),
            "above": (address + (up << offset)).flatten(),
            "below": (address - (down << offset)).flatten(),
            "reach": (top / (up + down)).view(-1, 1),
        }.items():
            self.register_buffer(name, constant, persistent=False)
        start = torch.randn(neurons, len(order)) * (order == 1) * _PLIANT / self.address_bits**0.5
        self.spectrum = nn.Parameter(start)

    def start_from(self, weights: Tensor, bias: Tensor) -> None:
        self.spectrum.zero_()
        self.spectrum[:, 0] = bias
        for weight, width, offset in zip(weights.T, self.widths, self.offsets, strict=True):
            for bit in range(width):
                self.spectrum[:, 1 << (offset + bit)] = weight * 2**bit / (2**width - 1)
        self.spectrum.mul_(_PLIANT * self.out_type.bits)

    def real_tables(self) -> Tensor:
        table = self.spectrum * self.gain
        for done in range(0, self.address_bits, _FACTOR_BITS):
            size = 2 ** min(_FACTOR_BITS, self.address_bits - done)
            table = (table.reshape(self.neurons, -1, size) @ self.walsh[:size, :size]).mT
        return table.reshape(self.neurons, -1)

    @torch.no_grad()
    def tables(self) -> Tensor:
        return levels(self.real_tables(), self.out_type)

    def slopes(self, table: Tensor) -> Tensor:
        """The change in `table` over each wire's whole range: neurons x wires x addresses."""
        rows = table.T.contiguous()  # whole rows are much quicker to pick than columns
        rise = rows.index_select(0, self.above) - rows.index_select(0, self.below)
        return rise.mul_(self.reach).view(len(self.widths), -1, self.neurons).permute(2, 0, 1)

    def fire(self, x: Tensor) -> Tensor:
        real = self.real_tables()
        soft = real.tanh() * ((self.out_type.hi - self.out_type.lo) / 2)
        table = straight_through(levels(real, self.out_type), soft)
        look_up: Callable[..., Tensor] = _LookUp.apply
        return look_up(x, table, soft.detach(), self).T


class _LookUp(torch.autograd.Function):
    """Gives neurons x frames."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, soft: Tensor, layer: TableLut) -> Tensor:
        address = layer.addresses(x)
        ctx.save_for_backward(address, soft)
        ctx.layer = layer
        return table.gather(1, address)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (address, soft), layer, gradient = ctx.saved_tensors, ctx.layer, gradients[0].contiguous()
        to_table, to_x = torch.zeros_like(soft).scatter_add_(1, address, gradient), None
        if ctx.needs_input_grad[0]:
            slopes = layer.slopes(soft) / (2**layer.in_bits - 1)
            at = address[:, None].expand(-1, len(layer.widths), -1)
            wires = slopes.gather(2, at).mul_(gradient[:, None]).flatten(0, 1)
            to_x = gradient.new_zeros(layer.inputs, address.shape[1])
            to_x = to_x.index_add_(0, layer.each_neuron(layer.wiring).flatten(), wires).T
        return to_x, to_table, None, None
