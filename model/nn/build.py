"""Make PyTorch modules from a configuration's `[[layers]]`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.blocks import Block, block_named
from popcheck.model.datatypes import BINARY, BIPOLAR, Array, DataType
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.io.settings import at_least, known_keys, parse
from popcheck.model.nn.export import Export, Exportable, evaluating, to_numpy
from popcheck.model.nn.front import FloatConv, FloatDense, OneHot
from popcheck.model.nn.inputs import Thermometer, Uniform, quantile_thresholds
from popcheck.model.nn.mvtu import BinaryConv, BinaryDense, MaxPool
from popcheck.model.nn.neq import DotLut, NeqLayer, NeqOptions
from popcheck.model.nn.outputs import BitCount, Scale
from popcheck.model.nn.table_lut import TableLut

_FITTED_FRAMES = 20_000
_COUNT_SCALE = 1.8  # over the root of a class's count: a stronger one amplifies rounding noise


@dataclass
class _Place:
    """Where a layer stands, and what flows into it."""

    flow: Export
    classes: int
    x: Tensor  # training frames, as the host layers so far have left them
    learned_inputs: bool = False  # then their spread is that of a batch norm, not of `x`
    bit: DataType = BIPOLAR  # what a one-bit output should be, to suit the layer that reads it
    after: list[nn.Module] = field(default_factory=list)

    @property
    def size(self) -> int:
        return prod(self.flow.shape)

    def activation(self, bits: int) -> DataType:
        return self.bit if bits == 1 else DataType.of(bits)


class _Spec:
    def make(self, at: _Place) -> Exportable:
        raise NotImplementedError


@dataclass(frozen=True)
class _Thermometer(_Spec):
    bits: int = 0
    thresholds: tuple[float, ...] = ()

    def make(self, at: _Place) -> Exportable:
        if bool(self.bits) == bool(self.thresholds):
            raise InputError("give either bits, to place thresholds by the data, or thresholds")
        cuts: Array = np.array(self.thresholds)
        if self.bits:
            at_least(1, bits=self.bits)
            at_most(self.bits * at.size, limits.FRAME_VALUES, "values", "use fewer bits")
            if at.learned_inputs:
                cuts = np.linspace(-1.5, 1.5, self.bits + 2)[1:-1]
            elif len(at.flow.shape) == 3:  # an image keeps its shape, for a convolution to read
                planes = to_numpy(at.x[:256].movedim(1, -1).flatten(0, 2))
                cuts = quantile_thresholds(planes, self.bits)[:, :, None, None]
                cuts = np.minimum(cuts, planes.max())
            else:
                cuts = quantile_thresholds(to_numpy(at.x), self.bits)
        return Thermometer(at.flow.shape, cuts, at.bit)


@dataclass(frozen=True)
class _Uniform(_Spec):
    bits: int
    low: float | None = None
    high: float | None = None

    def make(self, at: _Place) -> Exportable:
        x, axes = to_numpy(at.x), None if len(at.flow.shape) == 3 else 0
        least, most = (-2.0, 2.0) if at.learned_inputs else (x.min(axes), x.max(axes))
        low = least if self.low is None else self.low
        high = np.where(most > low, most, np.abs(low) * 2 + 1) if self.high is None else self.high
        return Uniform(at.flow.shape, self.bits, low, high)


@dataclass(frozen=True)
class _FloatDense(_Spec):
    neurons: int
    relu: bool = False

    def make(self, at: _Place) -> Exportable:
        at.learned_inputs = True
        return FloatDense(at.size, self.neurons, relu=self.relu)


@dataclass(frozen=True)
class _FloatConv(_Spec):
    channels: int
    kernel: int = 3
    stride: int = 1
    padding: int = 0
    relu: bool = False

    def make(self, at: _Place) -> Exportable:
        at.learned_inputs = True
        return FloatConv(at.flow.shape, **vars(self))


@dataclass(frozen=True)
class _Dense(_Spec):
    neurons: int
    bits: int = 1
    weight_bits: int = 1

    def make(self, at: _Place) -> Exportable:
        return BinaryDense(at.size, self.neurons, at.activation(self.bits), self.weight_bits)


@dataclass(frozen=True)
class _Conv(_Spec):
    channels: int
    kernel: int = 3
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    bits: int = 1
    weight_bits: int = 1

    def make(self, at: _Place) -> Exportable:
        if len(at.flow.shape) != 3:
            raise InputError(f"takes channels x height x width, but gets {at.flow.shape}")
        return BinaryConv(
            at.flow.shape[0],
            self.channels,
            self.kernel,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            out_type=at.activation(self.bits),
            weight_bits=self.weight_bits,
        )


@dataclass(frozen=True)
class _Pool(_Spec):
    kernel: int = 2
    stride: int | None = None

    def make(self, at: _Place) -> Exportable:
        return MaxPool(self.kernel, self.stride)


@dataclass(frozen=True)
class _Neq(_Spec):
    neurons: int = 0
    per_class: int = 0
    bits: int = 1
    fan_in: int | tuple[int, ...] | None = None
    wiring: Literal["random", "local", "learned"] | tuple[tuple[int, ...], ...] = "random"
    block: str | dict[str, Any] = "LUT6"
    share: int = 1
    spread: bool = False

    def sizes(self, at: _Place) -> tuple[int, int]:
        if bool(self.neurons) == bool(self.per_class):
            raise InputError("give either neurons or per_class")
        return at.size, self.neurons or self.per_class * at.classes

    def options(self, at: _Place) -> NeqOptions:
        with about("block"):
            block = self.block
            found = block_named(block) if isinstance(block, str) else parse(Block, block)
        return NeqOptions(
            fan_in=self.fan_in,
            in_bits=at.flow.integers().bits,
            out_type=at.activation(self.bits),
            block=found,
            wiring=self.wiring,
            share=self.share,
            spread=self.spread,
        )


@dataclass(frozen=True)
class _Table(_Neq):
    smoothing: float = 0.7

    def make(self, at: _Place) -> Exportable:
        return TableLut(*self.sizes(at), smoothing=self.smoothing, **self.options(at))


@dataclass(frozen=True)
class _Dot(_Neq):
    norm: bool = True

    def make(self, at: _Place) -> Exportable:
        return DotLut(*self.sizes(at), norm=self.norm, **self.options(at))


@dataclass(frozen=True)
class _Count(_Spec):
    scale: float | None = None

    def make(self, at: _Place) -> Exportable:
        usual = _COUNT_SCALE / (at.size / at.classes) ** 0.5 / at.flow.integers().hi
        at.after.append(Scale(usual if self.scale is None else self.scale, learn=False))
        return BitCount(at.classes)


@dataclass(frozen=True)
class _Sums(_Spec):
    weight_bits: int = 1

    def make(self, at: _Place) -> Exportable:
        layer = BinaryDense(at.size, at.classes, None, self.weight_bits)
        at.after.append(Scale(1 / at.size**0.5 / at.flow.integers().hi / layer.weight_type.hi))
        return layer


KINDS: dict[str, type[_Spec]] = {
    "float_dense": _FloatDense,
    "float_conv": _FloatConv,
    "thermometer": _Thermometer,
    "uniform": _Uniform,
    "dense": _Dense,
    "conv": _Conv,
    "pool": _Pool,
    "table": _Table,
    "dot": _Dot,
    "count": _Count,
    "sums": _Sums,
}


def build_module(
    layers: Sequence[dict[str, Any]], x: Array, classes: int, categories: Sequence[int] = ()
) -> nn.Sequential:
    """The untrained network. Input codes are fitted to the training frames `x`.

    Each layer is exported as it is made, so one that cannot become hardware is refused here.
    """
    specs = []
    for number, settings in enumerate(layers, 1):
        with about(f"[[layers]] number {number}"):
            specs.append(_spec(settings))
    ends = [isinstance(spec, _Count | _Sums) for spec in specs]
    if not ends or not ends[-1] or sum(ends) > 1:
        raise InputError("the last of the [[layers]], and no other, must be of kind count or sums")
    sample = torch.tensor(x[:: -(-len(x) // _FITTED_FRAMES)], dtype=torch.float32)
    at, module = _Place(Export(x.shape[1:]), classes, sample), nn.Sequential()
    if any(categories):
        _append(module, OneHot(categories), at)
        at.x = module(sample)
    for number, spec in enumerate(specs, 1):
        reader = next((s for s in specs[number:] if not isinstance(s, _Pool)), None)
        at.bit = BINARY if isinstance(reader, _Neq | _Count) else BIPOLAR
        with about(f"[[layers]] number {number}"):
            _append(module, spec.make(at), at)
    return module.extend(at.after)


def _spec(settings: dict[str, Any]) -> _Spec:
    rest = {key: value for key, value in settings.items() if key.lower() != "kind"}
    kinds = [str(value) for key, value in settings.items() if key not in rest]
    if len(kinds) != 1:
        raise InputError(f"needs one kind: {', '.join(KINDS)}")
    with about("kind"):
        (kind,) = known_keys({kinds[0]: None}, KINDS)
    return parse(KINDS[kind], rest)


def _append(module: nn.Sequential, layer: Exportable, at: _Place) -> None:
    with evaluating(layer):
        # Learned wiring is not there yet, and makes no difference to shapes and types.
        (layer.export_wired if isinstance(layer, NeqLayer) else layer.export)(at.flow)
    module.append(layer)
