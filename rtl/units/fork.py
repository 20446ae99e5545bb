"""One stream to several readers."""

from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.units.base import Unit


def fork(stream: Stream, outputs: int) -> Unit:
    """Its `m` is that of each output."""
    parameters = {"OUTPUTS": outputs, "DATA_W": stream.bits}
    return Unit.even("popcheck_fork", parameters, stream, stream, latency=0)
