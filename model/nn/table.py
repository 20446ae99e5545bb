"""The NEQ that learns its truth table directly."""

from collections.abc import Callable
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from popcheck.model.nn.neq import NeqLayer, NeqOptions
from popcheck.model.nn.quant import levels, straight_through

_FACTOR_BITS = 6  # a wide transform is a product of matrices this small


class TableLut(NeqLayer):
    """Each neuron is a table of real numbers, quantized. It can learn any function of its wires.

    The table is stored as its Walsh spectrum, with terms of k address bits scaled by
    `smoothing` ** k. A step then moves neighbouring addresses together, and rare addresses follow
    the common ones. The gradient on a wire is the table's finite difference along it.
    """

    walsh: Tensor
    gain: Tensor

    def __init__(
        self, inputs: int, neurons: int, *, smoothing: float = 0.5, **options: Unpack[NeqOptions]
    ) -> None:
        super().__init__(inputs, neurons, **options)
        walsh, order = torch.ones(1, 1), torch.zeros(1)
        for bit in range(self.address_bits):
            order = torch.cat([order, order + 1])
            if bit < _FACTOR_BITS:
                walsh = torch.kron(torch.tensor([[1.0, 1.0], [-1.0, 1.0]]), walsh)
        self.register_buffer("walsh", walsh, persistent=False)
        self.register_buffer("gain", smoothing ** (order - 1).clamp(min=0), persistent=False)
        start = torch.randn(neurons, len(order)) * (order == 1) / self.address_bits**0.5
        self.spectrum = nn.Parameter(start)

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
        address, slopes = torch.arange(table.shape[1], device=table.device), []
        for width, offset in zip(self.widths, self.offsets, strict=True):
            top = 2**width - 1
            code = address >> offset & top
            up, down = (code < top).long(), (code > 0).long()
            rise = table[:, address + (up << offset)] - table[:, address - (down << offset)]
            slopes.append(rise * (top / (up + down)))
        return torch.stack(slopes, 1)

    def forward(self, x: Tensor) -> Tensor:
        real = self.real_tables()
        soft = real.tanh() * ((self.out_type.hi - self.out_type.lo) / 2)
        table = straight_through(levels(real, self.out_type), soft)
        look_up: Callable[..., Tensor] = _LookUp.apply
        return look_up(x, self.wiring.scores, table, soft.detach(), self).T


class _LookUp(torch.autograd.Function):
    """Gives neurons x frames."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, _: Tensor | None, table: Tensor, soft: Tensor, layer: TableLut
    ) -> Tensor:
        index = layer.wiring.current()
        address = layer.addresses(layer.codes(x), index)
        ctx.save_for_backward(x, index, address, soft)
        ctx.layer = layer
        return table.gather(1, address)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, index, address, soft), gradient = ctx.saved_tensors, gradients[0].contiguous()
        to_table = torch.zeros_like(soft).scatter_add_(1, address, gradient)
        if not any(ctx.needs_input_grad[:2]):
            return None, None, to_table, None, None
        slopes = ctx.layer.slopes(soft)

        def wires(frames: Any) -> Tensor:
            at = address[:, None, frames].expand(-1, slopes.shape[1], -1)
            return slopes.gather(2, at).mul_(gradient[:, None, frames])  # type: ignore[no-any-return]

        return *ctx.layer.send_back(x, index, wires, gradient.abs().sum(0)), to_table, None, None
