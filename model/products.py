"""Exact integer matrix products at the speed of BLAS, which multiplies only floats."""

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints

_FLOAT32_BITS = 24


def exact_float(sums: DataType) -> type[np.floating]:
    """The narrowest float that holds every value of `sums`."""
    return np.float32 if sums.bits < _FLOAT32_BITS else np.float64


def product_type(w: DataType, x: DataType, columns: int) -> DataType:
    """Holds every dot product of that many weights and inputs, and every partial sum."""
    products = [0, w.lo * x.lo, w.lo * x.hi, w.hi * x.lo, w.hi * x.hi]
    return DataType(min(products) * columns, max(products) * columns)


class Product:
    """`x @ weights.T + offset`, where that and every partial sum is no wider than `sums`.

    Where one float holds two such sums side by side, two rows are multiplied as one.

    >>> Product(np.array([[1, -1], [1, 1], [0, -1]]), 0, DataType(-2, 2))(np.array([[1, 1]]))
    array([[ 0,  2, -1]], dtype=int8)
    """

    def __init__(self, weights: Ints, offset: Ints | int, sums: DataType) -> None:
        self._sums, self._rows = sums, len(weights)
        self._paired = 2 * sums.bits <= _FLOAT32_BITS and len(weights) > 1
        matrix = weights.astype(exact_float(sums))
        self._offset = np.broadcast_to(offset, len(weights)).astype(matrix.dtype)
        if self._paired:
            matrix, self._offset = self._pair(matrix), self._pair(self._offset - sums.lo)
        self._matrix = matrix.T

    def _pair(self, rows: Array) -> Array:
        """The second half of the rows goes into the bits above the first's."""
        low, high = np.array_split(rows, 2)
        low = low.copy()
        low[: len(high)] += high * 2**self._sums.bits
        return low

    def __call__(self, x: Array) -> Ints:
        dots = x.astype(self._matrix.dtype) @ self._matrix
        dots += self._offset
        if not self._paired:
            return np.asarray(dots, self._sums.storage)
        both, half, bits = dots.astype(np.int32), dots.shape[1], self._sums.bits
        sums = np.empty((len(x), self._rows), self._sums.storage)
        sums[:, :half] = both & 2**bits - 1
        sums[:, half:] = both[:, : self._rows - half] >> bits
        sums += self._sums.lo
        return sums
