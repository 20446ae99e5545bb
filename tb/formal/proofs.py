"""What is proved: small instances of each module, with the parameters that the generator gives."""

from dataclasses import replace

from popcheck.model.datatypes import BINARY
from popcheck.model.layers import layer_kinds
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.units.buffer import buffer
from popcheck.rtl.units.converter import converters
from popcheck.rtl.units.fork import fork
from popcheck.tb.formal.proof import Proof
from popcheck.tb.kinds.base import UINT2, kind_for


def proofs() -> dict[str, Proof]:
    word, bits = Stream(UINT2, 1, 1, 1), Stream(BINARY, 3, 1, 1)
    stage = replace(buffer(word, 2), module="popcheck_stage", parameters={})
    last = replace(stage, module="popcheck_last", parameters={"BEATS": 3}, inputs=(bits,), m=bits)
    found = {
        "stage": Proof(stage, "popcheck_formal_stage", ordered=True),
        "last": Proof(last, "popcheck_formal_last", tlast=True),
        "skid": Proof(buffer(word, 2), ordered=True),
        "fork": Proof(fork(word, 3), outputs=3),
    }
    for depth in (1, 3, 4):
        found[f"fifo-{depth}"] = Proof(buffer(word, depth), ordered=True)
    for length, s_lanes, m_lanes in ((6, 2, 3), (5, 3, 2), (3, 1, 2), (3, 2, 1)):
        s, m = (Stream(BINARY, length, length, lanes) for lanes in (s_lanes, m_lanes))
        (converter,) = converters(s, m)
        found[f"width-{length}-as-{s_lanes}-to-{m_lanes}"] = Proof(converter, ordered=True)
    for layer in layer_kinds().values():
        found |= kind_for(layer).proofs()
    return found
