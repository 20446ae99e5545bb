"""The matrix-vector-threshold unit, and the order in which it takes its weights."""

from dataclasses import replace
from functools import partial

import numpy as np

from popcheck.model.datatypes import BINARY, Array, DataType, to_bits
from popcheck.model.layers.matvec import MatVec
from popcheck.rtl.generate import syntax
from popcheck.rtl.generate.memory import Memory, in_lines
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.generate.schedule import Schedule
from popcheck.rtl.generate.streams import Beats, Stream
from popcheck.rtl.generate.syntax import Value
from popcheck.rtl.units.base import Place, Unit, UnitKind
from popcheck.rtl.units.threshold import quantizer, threshold_memory


class MatVecUnit(UnitKind[MatVec]):
    title = "MVTU"

    def lane_choices(self) -> dict[int, int]:
        """Fully parallel. `popcheck.rtl.generate.folding` makes the real choice."""
        return {self.layer.in_len: self.repeats}

    def unit(self, place: Place) -> Unit:
        layer, fold = self.layer, place.fold or Fold()
        parameters, wide = mvtu_parameters(layer, fold), weight_stream(layer, fold)
        feed = wide.narrowed(place.hardware.port_bits) if fold.streamed else wide
        memories = [_weight_memory(self.node.name, layer, fold, feed)]
        if not fold.streamed:
            parameters["WEIGHT_FILE"] = memories[0].file
        if layer.threshold:
            memories.append(threshold_memory(self.node.name, layer.threshold, fold.pe))
            parameters |= quantizer(layer.threshold)
            parameters["THRESHOLD_W"] = layer.threshold.value_type.bits
            parameters["THRESHOLD_FILE"] = memories[1].file
        sf, nf = fold.sf(layer.in_len), fold.nf(layer.out_len)
        unit = Unit(
            "popcheck_mvtu",
            parameters,
            (self.stream(layer.in_type, layer.in_len, fold.simd),),
            self.stream(layer.out_type, layer.out_len, fold.pe),
            (Schedule(np.arange(sf), sf * nf).repeated(self.repeats),),
            Schedule(np.arange(nf) * sf + sf - 1, sf * nf).repeated(self.repeats),
            latency=fold.pipeline + (3 if layer.threshold else 2),
            memories=memories,
            weights=wide if fold.streamed else None,
        )
        return unit if fold.streamed else replace(unit, body=partial(_tied_off, unit, wide))


def _tied_off(unit: Unit, weights: Stream) -> list[str]:
    wires = {name: name for _, _, name in unit.ports}
    wires["s_axis_weights_tdata"] = f"{weights.bits}'(0)"
    wires |= {"s_axis_weights_tvalid": "1'b0", "s_axis_weights_tready": "unused_tready"}
    return ["  logic unused_tready;", syntax.instance(unit.module, "core", unit.parameters, wires)]


def mvtu_parameters(layer: MatVec, fold: Fold) -> dict[str, Value]:
    """For raw sums, and without the memories' files."""
    parameters: dict[str, Value] = {"ROWS": layer.out_len, "COLUMNS": layer.in_len}
    parameters |= {"PE": fold.pe, "SIMD": fold.simd}
    parameters |= operand_parameters(layer.in_type, layer.weight_type)
    parameters |= {"DOT_W": dot_type(layer, fold).bits, "ACC_W": layer.sum_type.bits}
    parameters |= {"ACC_SIGNED": layer.sum_type.signed, "STEPS": 0, "OUT_W": layer.out_type.bits}
    # Weights fold into the tree if they are few enough, and the PEs enough to pay for it.
    few = fold.sf(layer.in_len) * fold.nf(layer.out_len) <= 16
    share = layer.xnor and not fold.streamed and few and fold.simd >= 9 and fold.pe >= 4
    return parameters | {"PIPELINE": fold.pipeline, "SHARE": share, "STREAMED": fold.streamed}


def operand_parameters(inputs: DataType, weights: DataType) -> dict[str, Value]:
    parameters: dict[str, Value] = {}
    for side, dtype in (("IN", inputs), ("WEIGHT", weights)):
        parameters[f"{side}_W"] = dtype.bits
        parameters |= {f"{side}_SIGNED": dtype.signed, f"{side}_BIPOLAR": dtype.bipolar}
    return parameters


def dot_type(layer: MatVec, fold: Fold) -> DataType:
    """Holds what one PE adds in one cycle."""
    sums = layer.sum_type
    return DataType(sums.lo // layer.in_len * fold.simd, sums.hi // layer.in_len * fold.simd)


def weight_stream(layer: MatVec, fold: Fold) -> Stream:
    """The weights for one vector, as one frame."""
    lanes, words = fold.pe * fold.simd, fold.nf(layer.out_len) * fold.sf(layer.in_len)
    return Stream(layer.weight_type, words * lanes, lanes, lanes)


def tiled(matrix: Array, fold: Fold) -> Array:
    """Rows x columns as NF x SF x PE x SIMD, with zeros as padding. Any further axes stay."""
    rows, columns, *rest = matrix.shape
    spare = [(0, -rows % fold.pe), (0, -columns % fold.simd), *((0, 0) for _ in rest)]
    shape = fold.nf(rows), fold.pe, fold.sf(columns), fold.simd, *rest
    return np.pad(matrix, spare).reshape(shape).swapaxes(1, 2)


def _weight_memory(name: str, layer: MatVec, fold: Fold, stream: Stream) -> Memory:
    """A line is a beat of `stream`."""

    def bits() -> Array:
        return to_bits(layer.weights[:, :, None], layer.weight_type)

    def arrange(matrix: Array) -> Array:
        words = tiled(matrix, fold).reshape(-1, stream.length * stream.dtype.bits)
        return in_lines(words, stream.bits)

    return Memory(f"{name}_weights.hex", "weight", np.arange(layer.out_len), bits, arrange)


def weight_mask(layer: MatVec, fold: Fold, stream: Stream) -> Beats:
    """The bits that are not padding, in each beat of one vector's weights on `stream`."""
    real = np.ones((*layer.weights.shape, stream.dtype.bits), np.uint8)
    lines = _weight_memory("", layer, fold, stream).arrange(real)
    return Stream(BINARY, stream.bits, stream.bits, stream.bits).pack(lines)
