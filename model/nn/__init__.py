"""PyTorch layers that convert exactly to a `Network`, and their training. Needs torch."""

from popcheck.model.nn.conversion import convert
from popcheck.model.nn.inputs import Thermometer, Uniform
from popcheck.model.nn.mvtu import BinaryConv, BinaryDense, MaxPool
from popcheck.model.nn.neq import DotLut, ModuleLut, NeqLayer
from popcheck.model.nn.outputs import BitCount, Scale
from popcheck.model.nn.table import TableLut

__all__ = [
    "BinaryConv",
    "BinaryDense",
    "BitCount",
    "DotLut",
    "MaxPool",
    "ModuleLut",
    "NeqLayer",
    "Scale",
    "TableLut",
    "Thermometer",
    "Uniform",
    "convert",
]
