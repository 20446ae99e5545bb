"""BNN-PYNQ parameter folders: LFC at W1A1 and W1A2, and CNV at W1A1, W1A2 and W2A2.

The files have no header. The topology follows from how many layers and PEs there are, and from
the size of the first threshold file.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, DataType, Ints, from_bits
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.io.files import reading
from popcheck.model.layers.base import Layer
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.threshold import Threshold
from popcheck.model.layers.window import Window
from popcheck.model.network import Network


@dataclass(frozen=True)
class _Topology:
    columns: tuple[int, ...]
    rows: tuple[int, ...]  # of all layers but the last
    pe: tuple[int, ...]
    simd: tuple[int, ...]
    weight_type: DataType = BIPOLAR


_LFC = _Topology((832, 1024, 1024, 1024), (1024, 1024, 1024), (32, 64, 32, 16), (64, 32, 64, 8))
_CNV_W1 = _Topology(
    columns=(27, 576, 576, 1152, 1152, 2304, 256, 512, 512),
    rows=(64, 64, 128, 128, 256, 256, 512, 512),
    pe=(16, 32, 16, 16, 4, 1, 1, 1, 4),
    simd=(3, 32, 32, 32, 32, 32, 4, 8, 1),
)
_CNV_W2 = replace(
    _CNV_W1,
    pe=(8, 16, 8, 8, 4, 1, 1, 2, 4),
    simd=(3, 16, 16, 16, 8, 8, 2, 2, 1),
    weight_type=DataType.of(2, signed=True),
)
_CONVOLUTIONS, _POOLED = 6, (1, 3)


def import_bnn_pynq(folder: Path) -> Network:
    params = _Parameters(folder)
    return _lfc(params) if params.topology is _LFC else _cnv(params)


class _Parameters:
    """The weights and thresholds in a folder, without the last layer's padding rows."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        names = (re.fullmatch(r"(\d+)-\d+-weights\.bin", file.name) for file in folder.iterdir())
        found = Counter(int(match[1]) for match in names if match)
        if not found:
            raise InputError(
                f"{folder}: has no files like 0-0-weights.bin, so it is not a BNN-PYNQ parameter "
                "folder; give the folder that holds them"
            )
        # The nearest topology, so that a missing file is reported as missing.
        self.topology = min(
            (_LFC, _CNV_W1, _CNV_W2),
            key=lambda t: sum(abs(found[layer] - pe) for layer, pe in enumerate(t.pe)),
        )
        shape = self.topology
        if extra := found - Counter(dict(enumerate(shape.pe))):
            raise InputError(
                f"{folder}: layer {min(extra)} has more files than in any of BNN-PYNQ's LFC and "
                "CNV topologies; export such a network as QONNX instead"
            )
        self.last = len(shape.pe) - 1
        steps = len(self._words(0, 0, "thres")) * shape.pe[0] // shape.rows[0]
        self.activation = TERNARY if steps > 1 or shape is _CNV_W2 else BIPOLAR
        folds = shape.columns[-1] // shape.simd[-1]
        slots = max(len(self._words(self.last, pe, "weights")) for pe in range(shape.pe[-1]))
        self.rows = (*shape.rows, max(-(-slots // folds), 1) * shape.pe[-1])
        with reading(folder / "classes.txt", "text"):
            lines = (folder / "classes.txt").read_text(encoding="utf-8-sig").splitlines()
            self.classes = tuple(line.strip() for line in lines if line.strip())
            if not 0 < len(self.classes) <= self.rows[-1]:
                raise InputError(
                    f"names {len(self.classes)} classes, but the last layer has {self.rows[-1]} "
                    "rows; list one class a line"
                )

    def _words(self, layer: int, pe: int, kind: str, count: int | None = None) -> Ints:
        path = self.folder / f"{layer}-{pe}-{kind}.bin"
        with reading(path, "64-bit words"):
            size = path.stat().st_size
            if count is not None and size != 8 * count:
                raise InputError(f"has {size} bytes, not {8 * count}; copy it again")
            return np.fromfile(path, "<i8")

    def _by_row(self, layer: int, kind: str, per_row: int) -> Ints:
        pes, rows = self.topology.pe[layer], self.rows[layer]
        files = [self._words(layer, pe, kind, rows // pes * per_row) for pe in range(pes)]
        words = np.stack([file.reshape(-1, per_row) for file in files], axis=1).reshape(rows, -1)
        return words[: len(self.classes)] if layer == self.last else words

    def matrix(self, layer: int, in_type: DataType) -> MatVec:
        simd, dtype = self.topology.simd[layer], self.topology.weight_type
        words = self._by_row(layer, "weights", self.topology.columns[layer] // simd)
        octets = words[..., None].view(np.uint8)
        bits = np.unpackbits(octets, axis=-1, count=simd * dtype.bits, bitorder="little")
        return MatVec(from_bits(bits.reshape(len(words), -1), dtype), dtype, in_type)

    def thresholded(self, layer: int, in_type: DataType, out: DataType, gain: int = 1) -> MatVec:
        """BNN-PYNQ tests gain * sum > T, which is sum >= T // gain + 1."""
        matrix = self.matrix(layer, in_type)
        strict = self._by_row(layer, "thres", out.steps) // gain
        if matrix.xnor and self.activation != BIPOLAR:
            # Only W1A1 compares popcounts. This T is for the dot product, 2 * popcount - columns.
            strict = (np.minimum(strict, matrix.in_len) + matrix.in_len) // 2
        values = np.minimum(strict, matrix.sum_type.hi) + 1
        return replace(matrix, threshold=Threshold(values, matrix.sum_type, out))


def _lfc(params: _Parameters) -> Network:
    types = (BIPOLAR, *[params.activation] * 3, BINARY)
    return Network(
        tuple(params.thresholded(layer, types[layer], types[layer + 1]) for layer in range(4)),
        input_shape=(28, 28),
        head=(Step("sign", np.array(128)), Step("append", np.full(48, -1, np.int8))),
        label_rule="highest_bit",
        input_range=(0, 255),
        classes=params.classes,
    )


def _cnv(params: _Parameters) -> Network:
    layers: list[Layer] = []
    shape, dtype = (32, 32, 3), DataType.of(8, signed=True)
    for layer in range(params.last):
        if layer < _CONVOLUTIONS:
            layers.append(Window(shape, (3, 3), dtype))
            shape = (shape[0] - 2, shape[1] - 2, params.rows[layer])
        layers.append(params.thresholded(layer, dtype, params.activation, 1 if layer else 2))
        dtype = params.activation
        if layer in _POOLED:
            layers += [Window(shape, (2, 2), dtype, stride=(2, 2)), Pool(4, shape[2], dtype)]
            shape = (shape[0] // 2, shape[1] // 2, shape[2])
    quantize = (("mul", 2), ("div", 255), ("sub", 1), ("mul", 128), ("add", 0.5), ("floor", 0))
    head = (("float64", 0), *quantize, ("max", -128), ("min", 127))
    return Network(
        (*layers, params.matrix(params.last, dtype)),
        input_shape=(32, 32, 3),
        head=tuple(Step(op, np.array(operand, np.float64)) for op, operand in head),
        input_range=(0, 255),
        classes=params.classes,
    )
