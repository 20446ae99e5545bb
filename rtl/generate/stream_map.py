"""`streams.json`: where each value lies on each port, for those who write a host."""

from collections.abc import Mapping
from typing import Any

from popcheck.model.datatypes import DataType
from popcheck.model.io.settings import at_least
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.generate.verilog import input_streams

STREAMS = "streams.json"


def bit_maps(design: Design) -> dict[str, Any]:
    """Where each value lies on each port of the top level."""

    def describe(stream: Stream) -> dict[str, Any]:
        bits = stream.dtype.bits
        code = "two's complement" if stream.dtype.signed else "unsigned"
        return {
            "tdata_bits": stream.port_bits,
            "type": str(stream.dtype),
            "code": "1 is +1, 0 is -1" if stream.dtype.bipolar else code,
            "values_per_frame": stream.size,
            "values_per_vector": stream.length,
            "beats_per_vector": stream.vector_beats,
            "beats_per_frame": stream.beats,
            "lanes": stream.lanes,
            "bits_per_lane": bits,
            "value_i_of_a_vector": f"beat i / {stream.lanes}, "
            f"tdata[(i % {stream.lanes}) * {bits} +: {bits}]",
        }

    streams = {"s_axis": design.s, "m_axis": design.m} | input_streams(design)
    return {port: describe(stream) for port, stream in streams.items()}


def stream_from(entry: Mapping[str, Any]) -> Stream:
    """The stream that one port's entry describes."""
    sizes = [entry[key] for key in ("values_per_frame", "values_per_vector", "lanes")]
    at_least(1, sizes=sizes)
    return Stream(DataType.parse(entry["type"]), *sizes)
