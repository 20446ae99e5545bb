"""PyTorch layers that convert exactly to a `Network`, and their training. Needs torch."""

from popcheck.model.nn.conversion import convert
from popcheck.model.nn.front import FloatConv, FloatDense, OneHot
from popcheck.model.nn.inputs import Thermometer, Uniform, quantile_thresholds
from popcheck.model.nn.mvtu import BinaryConv, BinaryDense, MaxPool
from popcheck.model.nn.neq import DotLut, ModuleLut, NeqLayer, narrow_wiring
from popcheck.model.nn.outputs import BitCount, Scale
from popcheck.model.nn.table_lut import TableLut

__all__ = [
    "BinaryConv",
    "BinaryDense",
    "BitCount",
    "DotLut",
    "FloatConv",
    "FloatDense",
    "MaxPool",
    "ModuleLut",
    "NeqLayer",
    "OneHot",
    "Scale",
    "TableLut",
    "Thermometer",
    "Uniform",
    "convert",
    "narrow_wiring",
    "quantile_thresholds",
]
