"""What `[writes]` puts into a design after each reset."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from popcheck.model.errors import InputError
from popcheck.model.io.files import read_npy
from popcheck.model.layers.threshold import Threshold
from popcheck.model.nodes import Node
from popcheck.tb.sim.env import Writes
from popcheck.tb.targets.foreign.hierarchy import Module
from popcheck.tb.targets.foreign.wiring import axi_lite_ports


def writes_of(module: Module, folder: Path, nodes: Sequence[Node], pe: int) -> Writes | None:
    if not (given := module.dut.writes):
        return None
    values = list(given.values)
    if given.file:
        if (array := read_npy(folder / given.file)).dtype.kind not in "iu" or array.ndim != 2:
            raise InputError(f"{given.file} must hold whole numbers, as rows of address and value")
        values += map(tuple, array.tolist())
    if given.thresholds:
        values += _as_finn_has_them(nodes, pe)
    names, step = [given.address, given.data], 1
    if given.axi_lite is not None:
        names = [axi_lite_ports(given.axi_lite, module.ports)[s] for s in ("awaddr", "wdata")]
        step = max(module.ports[str(names[1])].bits // 8, 1)
    addresses, words = (2 ** module.ports[str(name)].bits for name in names)
    for each in values:
        if len(each) != 2:
            raise InputError(f"each write is [address, value], got {list(each)}")
        if not 0 <= each[0] < addresses or each[0] % step:
            raise InputError(f"{each[0]:#x} is not the address of a word that {names[0]} reaches")
        if not -words // 2 <= each[1] < words:
            raise InputError(f"{each[1]} does not fit in {names[1]}")
    return Writes(
        tuple((each[0], each[1]) for each in values), given.axi_lite is not None, given.once
    )


def _as_finn_has_them(nodes: Sequence[Node], pe: int) -> list[tuple[int, int]]:
    """A word's address is the channel's fold, its PE and the step, each in bits of its own."""
    layer = nodes[0].layer
    if len(nodes) > 1 or not isinstance(layer, Threshold) or np.any(layer.descending):
        raise InputError(
            "`thresholds` needs a [threshold], or a model that is one rising threshold"
        )
    channel, step = np.indices(layer.values.shape)
    unit = channel // pe << (pe - 1).bit_length() | channel % pe
    address = 4 * (unit << (layer.out_type.steps - 1).bit_length() | step)
    return list(zip(address.ravel().tolist(), layer.values.ravel().tolist(), strict=True))
