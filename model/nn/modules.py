"""Recognise a PyTorch module and turn it into a `Model`."""

import numpy as np
from torch import nn

from popcheck.model.datatypes import Array, DataType, narrowest_type
from popcheck.model.errors import InputError
from popcheck.model.nn.conversion import TorchSource, fixed_shape, layers_of
from popcheck.model.nn.inputs import Thermometer, Uniform
from popcheck.model.sources import Model


def import_module(
    module: object, x: Array | None = None, input_type: str | None = None, scale: str = ""
) -> Model:
    """Convert a chain of our layers, or a Brevitas module.

    A chain with no input code takes its input's type from `input_type`, else from the data `x`.
    """
    if not isinstance(module, nn.Module):
        raise InputError(
            f"a {type(module).__name__} is not a model; give a path, a Network or a torch.nn.Module"
        )
    kinds = {kind for part in module.modules() for kind in type(part).__mro__}
    if any(kind.__module__.startswith("brevitas.") for kind in kinds):
        from popcheck.model.nn.brevitas import import_brevitas

        return import_brevitas(module, x, input_type, scale)
    in_type = None
    if not any(isinstance(layer, Thermometer | Uniform) for _, layer in layers_of(module)):
        in_type = DataType.parse(input_type) if input_type else _type_of(x)
    elif input_type:
        raise InputError("the module's input code fixes its input type; leave out input_type")
    shape = fixed_shape(module) or (None if x is None else np.shape(x)[1:])
    source = TorchSource(module, shape, in_type)
    return Model(
        source.network, type(module).__name__, (source,), str(in_type) if in_type else None
    )


def _type_of(x: Array | None) -> DataType | None:
    """The narrowest plain type that holds `x`, if it is all whole numbers."""
    values = np.unique([] if x is None else x)
    if not values.size or not np.isfinite(values).all() or np.any(values != np.floor(values * 1.0)):
        return None
    return DataType.parse(str(narrowest_type(values)))
