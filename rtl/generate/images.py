"""Memory images: weights, thresholds and tables in the words that the RTL reads."""

import numpy as np

from popcheck.model.datatypes import BINARY, Ints, to_bits
from popcheck.model.layers import Lut, MatVec, Threshold
from popcheck.rtl.generate.folding import Fold
from popcheck.rtl.generate.streams import Beats, Stream, to_hex


def weight_stream(layer: MatVec, fold: Fold) -> Stream:
    """The weights for one vector, as one frame."""
    lanes = fold.pe * fold.simd
    return Stream(layer.weight_type, fold.nf(layer) * fold.sf(layer) * lanes, lanes, lanes)


def tiled(matrix: Ints, layer: MatVec, fold: Fold) -> Ints:
    """A matrix of the layer's shape as NF x SF x PE x SIMD, with zeros as padding."""
    nf, sf = fold.nf(layer), fold.sf(layer)
    spare = ((0, nf * fold.pe - layer.out_len), (0, sf * fold.simd - layer.in_len))
    return np.pad(matrix, spare).reshape(nf, fold.pe, sf, fold.simd).swapaxes(1, 2)


def weight_mask(layer: MatVec, fold: Fold, stream: Stream) -> Beats:
    """The bits that are not padding, in each beat of one vector's weights on `stream`."""
    bits = stream.dtype.bits
    real = np.repeat(tiled(np.ones_like(layer.weights, np.int8), layer, fold), bits, 3)
    return Stream(BINARY, real.size, stream.length * bits, stream.bits).pack(real)


def weight_image(layer: MatVec, fold: Fold) -> str:
    stream = weight_stream(layer, fold)
    return to_hex(stream.pack(tiled(layer.weights, layer, fold)), stream.bits)


def threshold_image(layer: Threshold, pe: int) -> str:
    rows = to_bits(layer.values, layer.value_type)
    if np.any(layer.descending):
        rows = np.column_stack([rows, layer.descending])
    stream = Stream(BINARY, rows.size, rows.size, pe * rows.shape[1])
    return to_hex(stream.pack(rows), stream.bits)


def table_image(layer: Lut) -> str:
    entries = layer.tables.shape[1]
    stream = Stream(layer.out_type, entries, entries, entries)
    return to_hex(stream.pack(layer.tables), stream.bits)
