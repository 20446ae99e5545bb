"""Raw truth tables, as other LUT-network trainers can write them. See docs/formats.md."""

from collections.abc import Mapping

from popcheck.model.datatypes import BINARY, Array, DataType
from popcheck.model.errors import InputError, about
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network


def import_tables(arrays: Mapping[str, Array]) -> Network:
    """The inputs are bits, and the scores are the last layer's codes.

    A network with one output neuron labels the upper half of its codes 1.
    """

    def get(key: str) -> Array:
        if key not in arrays:
            raise InputError(
                f"has no array {key!r}; a model .npz is either a popcheck network or truth tables "
                "(n_layers, then l0_conn, l0_table, l0_out_bits, l0_in_width and so on)"
            )
        return arrays[key]

    def count(key: str) -> int:
        if get(key).size != 1:
            raise InputError(f"{key} must be one number, got shape {get(key).shape}")
        return int(DataType(1, 2**31).check(get(key), key).item())

    layers: list[Lut] = []
    for index in range(count("n_layers")):
        name = f"l{index}"
        with about(name):
            width, out_type = count(f"{name}_in_width"), DataType.of(count(f"{name}_out_bits"))
            in_len, in_type = (
                (layers[-1].out_len, layers[-1].out_type) if layers else (width, BINARY)
            )
            if width != in_len * in_type.bits:
                raise InputError(
                    f"in_width is {width}, but the layer before gives {in_len * in_type.bits} bits"
                )
            conn, table = get(f"{name}_conn"), get(f"{name}_table")
            layers.append(Lut(conn, table, in_len, in_type, out_type, name))
    if f"l{len(layers)}_conn" in arrays:
        raise InputError(f"n_layers is {len(layers)}, but there are more layers; correct it")
    if layers[-1].out_len > 1:
        return Network(tuple(layers))
    return Network(tuple(layers), label_rule="above", label_cut=layers[-1].out_type.hi / 2)
