"""Graphs with branches. Their scales are powers of two, so qonnx's executor rounds nothing."""

import numpy as np
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

from popcheck.tb.random_graphs.builder import Chain


class Net(Chain):
    """Each method takes tensors' names, and gives one."""

    def __init__(self, *shape):
        self.rng = np.random.default_rng(0)
        super().__init__(self.rng.normal(size=(12, *shape)))

    def quant(self, x, scale=0.5, bits=3, zero=0, signed=1):
        return self.node("Quant", x, scale, zero, bits, signed=signed, narrow=0)

    def dense(self, x, rows):
        weights = self.rng.integers(-2, 2, (self.known[x].shape[1], rows)) / 4
        return self.node("MatMul", x, weights)

    def conv(self, x, rows, kernel=3, stride=1):
        weights = self.rng.integers(-1, 2, (rows, self.known[x].shape[1], kernel, kernel)) / 4
        return self.node("Conv", x, weights, pads=[kernel // 2] * 4, strides=[stride] * 2)

    def relu(self, x):
        return self.quant(self.node("Relu", x), bits=2, signed=0)

    def scores(self, x):
        return self.move_to(self.dense(self.node("Flatten", x), 4))

    def by_qonnx(self):
        """The whole graph in qonnx's own executor, which shares no code with the importer."""
        model = ModelWrapper(self.model()).transform(InferShapes())
        return np.vstack([execute_onnx(model, {"x": x[None]})[self.tip].ravel() for x in self.x])

    def residual(self):
        x = self.relu(self.conv(self.quant("x"), 4))
        inner = self.quant(self.conv(self.relu(self.conv(x, 4)), 4))
        x = self.relu(self.node("Add", inner, x))
        inner = self.quant(self.conv(self.relu(self.conv(x, 6, stride=2)), 6))
        return self.scores(self.relu(self.node("Add", self.quant(self.conv(x, 6, 1, 2), 1), inner)))

    def nested(self):
        x = self.quant("x")
        a = self.relu(self.dense(x, 10))
        b = self.node("Sub", self.quant(self.dense(a, 10), 0.25), a)
        c = self.node("Concat", b, self.quant(self.dense(a, 5), zero=1), axis=1)
        return self.scores(self.node("Add", x, self.quant(self.dense(c, 12), 1.5)))

    def three_way(self):
        x = self.quant("x")
        pooled = self.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
        sign = self.node("BipolarQuant", self.conv(x, 2, 1), 1)
        joined = self.node("Concat", self.relu(self.conv(x, 4)), pooled, sign, axis=1)
        return self.scores(self.relu(self.conv(joined, 3, stride=2)))


@pytest.fixture
def net():
    return Net


@pytest.fixture
def examples():
    shapes = {"residual": (2, 6, 6), "nested": (12,), "three_way": (2, 5, 4)}
    return lambda name: getattr(Net(*shapes[name]), name)()
