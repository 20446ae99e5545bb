"""Room for beats on a link."""

from popcheck.rtl.generate.schedule import buffer_latency
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.units.base import Unit


def buffer(stream: Stream, depth: int) -> Unit:
    """A skid buffer for two beats, a FIFO for more."""
    latency = buffer_latency(depth)
    if depth == 2:
        return Unit.even("popcheck_skid", {"DATA_W": stream.bits}, stream, stream, latency)
    parameters = {"DATA_W": stream.bits, "DEPTH": depth}
    return Unit.even("popcheck_fifo", parameters, stream, stream, latency)
