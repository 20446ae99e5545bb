"""What is proved: small instances of each module, with the parameters that the generator gives."""

from dataclasses import dataclass, replace

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.layers import Argmax, GroupSum, Lut, Pool, Threshold, Window
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate import units
from popcheck.rtl.generate.folding import Fold
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.generate.units import Unit

_UINT2, _INT2 = DataType.of(2), DataType.of(2, signed=True)


@dataclass(frozen=True, eq=False)
class Proof:
    unit: Unit
    wrapper: str | None = None  # in this folder; gives stream ports to a module that lacks them
    ordered: bool = False  # the module is the identity
    tlast: bool = False


def proofs() -> dict[str, Proof]:
    rng = np.random.default_rng(0)
    word, bits = Stream(_UINT2, 1, 1, 1), Stream(BINARY, 3, 1, 1)
    stage = replace(units.buffer("", word, 2), module="popcheck_stage", parameters={})
    last = replace(stage, module="popcheck_last", parameters={"BEATS": 3}, s=bits, m=bits)
    found = {
        "stage": Proof(stage, "popcheck_formal_stage", ordered=True),
        "last": Proof(last, "popcheck_formal_last", tlast=True),
        "skid": Proof(units.buffer("", word, 2), ordered=True),
    }
    for depth in (3, 4):
        found[f"fifo-{depth}"] = Proof(units.buffer("", word, depth), ordered=True)
    for length, s_lanes, m_lanes in ((6, 2, 3), (5, 3, 2), (3, 1, 2), (3, 2, 1)):
        s, m = (Stream(BINARY, length, length, lanes) for lanes in (s_lanes, m_lanes))
        (converter,) = units.converters(s, m)
        found[f"width-{length}-as-{s_lanes}-to-{m_lanes}"] = Proof(converter, ordered=True)

    others = {}
    for pipeline in (0, 1):
        for weights, out_type in (("rom", BIPOLAR), ("streamed", None)):
            matrix = random_matvec(rng, 3, 3, out_type=out_type)
            fold = Fold(2, 2, weights == "streamed", pipeline)
            others[f"mvtu-{weights}-pipeline-{pipeline}"] = units.mvtu("u", matrix, 1, fold)
    # Wide enough for the PEs to share a compressor tree.
    others["mvtu-shared-tree"] = units.mvtu("u", random_matvec(rng, 8, 18), 1, Fold(4, 9, False, 1))
    steps = Threshold(np.array([[0], [1], [-1]]), _INT2, BINARY, np.array([False, True, False]))
    others["threshold"] = units.threshold("u", steps, 1, 2)
    padded = Window((2, 2, 1), (2, 2), BIPOLAR, padding=(1, 0, 0, 0))
    others["window-padded"] = units.window("u", padded, 1, 1, 8)
    others["window-strided"] = units.window("u", Window((1, 5, 1), (1, 2), BINARY, (1, 2)), 1, 2, 5)
    others["pool"] = units.pool("u", Pool(2, 2, _INT2, np.array([False, True])), 1, 1)
    tables = Lut(
        np.array([[0, 1], [1, 2]]), np.array([[0, 1, 1, 0], [0, 0, 0, 1]]), 3, BINARY, BINARY
    )
    others["lut-registered"] = units.lut("u", tables, 1, True, primitives=False)
    others["lut-combinational"] = units.lut("u", tables, 1, False, primitives=False)
    others["argmax"] = units.argmax("u", Argmax(3, _INT2), 1, 2)
    others["group_sum"] = units.group_sum("u", GroupSum(2, 3, BINARY), 1)
    return found | {name: Proof(unit) for name, unit in others.items()}
