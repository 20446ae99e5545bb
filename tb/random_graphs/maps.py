"""Random layers that pool, enlarge or rearrange a quantized map."""

import numpy as np

from popcheck.tb.random_graphs.chains import ROUNDING_MODES, RandomChain

_MOST_VALUES = 200  # of a map that may grow


class RandomMaps(RandomChain):
    def maybe_resample(self, probability: float) -> None:
        """Each leaves the values quantized, or at least evenly spaced."""
        if self.values.ndim > 2 and self.chance(probability):
            self.pick(
                [self._average, self._average, self._reduce, self._enlarge, self._rearrange]
            )()

    def _average(self) -> None:
        geometry = self.geometry(pooling=True)
        for unsupported in ("dilations", "ceil_mode"):
            geometry.pop(unsupported, None)
        counted = self.pick([0, 1])
        self.then("AveragePool", count_include_pad=counted, **geometry)
        if self.chance(0.3):
            how = self.pick(ROUNDING_MODES)
            self.then("Trunc", self.scale(self.spread / 16), 0, 6, 4, rounding_mode=how)
        elif not counted or "auto_pad" in geometry or self.chance(0.7):
            self.quantize(self.pick([2, 4, 8]))

    def _reduce(self) -> None:
        op = self.pick(
            ["GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax", "ReduceSum"]
        )
        axes = self.pick([list(range(2, self.values.ndim)), [self.values.ndim - 1], [2]])
        if op.startswith("Global"):
            self.then(op)
        elif self.opset >= (13 if op == "ReduceSum" else 18):
            self.then(op, self.constant(axes, np.int64))
        else:
            self.then(op, axes=axes)
        if self.chance(0.6):
            self.quantize(self.pick([2, 4, 8]))

    def _enlarge(self) -> None:
        scales = [1, 1, *(self.pick([1, 2, 2, 3, 1.5]) for _ in self.values.shape[2:])]
        if self.values.ndim == 4 and self.opset > 9 and self.chance(0.4):
            self.then("Conv", self.weights((self.pick([4, 8]), self.values.shape[1], 1, 1)))
            self.then("DepthToSpace", blocksize=2, mode=self.pick(["DCR", "CRD"]))
            self.quantize(self.pick([1, 2, 4]))
        elif self.values[0].size * np.prod(scales) > _MOST_VALUES:
            return
        elif self.opset < 11:
            self.then("Upsample", scales, mode="nearest")
        else:
            where = self.pick(["asymmetric", "half_pixel", "align_corners"])
            self.then("Resize", np.zeros(0), scales, coordinate_transformation_mode=where)

    def _rearrange(self) -> None:
        rank, width = self.values.ndim, self.values.shape[-1]
        if rank == 4 and self.chance(0.4):
            self.then("Transpose", perm=[0, 1, 3, 2])
        elif self.opset > 10 and width > 2 and self.chance(0.5):
            pads = self.constant([0] * (2 * rank - 1) + [2], np.int64)
            self.then("Pad", pads, mode=self.pick(["reflect", "edge"]))
        elif self.opset > 10:
            axis = self.pick(range(1, rank))
            part = [self.values.shape[axis] // 3], [99], [axis], [self.pick([1, 2])]
            self.then("Slice", *(self.constant(each, np.int64) for each in part))
