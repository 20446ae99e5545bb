"""The files of `host/`, and its data sheet."""

from collections.abc import Iterator

from popcheck.model.network import Network
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.generate.verilog import input_streams, top_ports
from popcheck.rtl.host.c_driver import c_driver
from popcheck.rtl.host.formulas import Inexact
from popcheck.rtl.host.python_driver import python_driver

HOST = "host"
_RULES = """\
`clk` is the only clock, and its rising edge counts. Hold `rst_n` low for at least one cycle after
power-up. A beat moves in a cycle in which its TVALID and TREADY are both high. Once TVALID is
high, it must stay high, with the same TDATA, until the beat has moved. TLAST marks the last beat
of each frame that leaves. The design counts the beats that enter, so a frame that is cut short
needs a reset.

In memory, a beat is its TDATA with the lowest byte first, and a frame is its beats with no gaps.
Lane 0 lies in the lowest bits. Each vector starts on a new beat. Bits that hold no value are
ignored at an input, and are zero at the output.
"""
_DRIVERS = """\
`driver.c` and `driver.py` turn one input into those bytes, and one frame of output into scores
and a label. They take an input of shape {shape}, in the units of the model's source. If you gave
popcheck `--input-scale`, multiply by that first. If a board's outputs look wrong, save its bytes
and run `popcheck compare`.
"""


def host_files(design: Design) -> dict[str, str]:
    """By their paths in the folder."""
    try:
        files = c_driver(design) | python_driver(design)
        drivers = _DRIVERS.format(shape=" x ".join(map(str, design.network.input_shape)))
    except Inexact as step:
        files = {}
        drivers = (
            f"There are no drivers, since none could match the host's `{step}` to the last bit. "
            "Use `popcheck.open_build`.\n"
        )
    files["README.md"] = _data_sheet(design, drivers)
    return {f"{HOST}/{name}": text for name, text in files.items()}


def _data_sheet(design: Design, drivers: str) -> str:
    streams = input_streams(design) | {"m_axis": design.m}
    weights = (
        f"Send `{each.weight_file}` to `{each.weight_port}` "
        f"{design.network.named[each.name].repeats:,} times for each frame.\n"
        for each in design.streamed
    )
    return "\n".join(
        [
            f"# {design.options.top}\n",
            f"The cycles that a frame takes, if nothing stalls: {design.cycles:,}.\n",
            "| Port | Direction | Bits |\n|---|---|---|",
            *(f"| `{name}` | {way} | {bits} |" for way, bits, name in top_ports(design)),
            f"\n{_RULES}",
            "| Stream | Values | In each vector | In each beat | Code | Beats | Bytes |",
            "|---|---|---|---|---|---|---|",
            *(_row(name, stream) for name, stream in streams.items()),
            "",
            *weights,
            drivers,
            *_notes(design.network),
        ]
    )


def _notes(network: Network) -> Iterator[str]:
    if network.label_rule == "value":
        yield "The design picks the label itself, so its one score is the label.\n"
    if network.columns:
        yield "The inputs are these columns. Give a word as its number, or -1 if it has none.\n"
    for at, each in enumerate(network.columns):
        words = (f", {number} for {word!r}" for number, word in enumerate(each.categories))
        yield f"    {at}: {each.name!r}{''.join(words)}"


def _row(name: str, stream: Stream) -> str:
    dtype, octets = stream.dtype, stream.beats * stream.port_bits // 8
    code = f"{dtype}, from {dtype.lo} to {dtype.hi}" + ", in two's complement" * dtype.signed
    code = "a bit: 1 is +1, and 0 is -1" if dtype.bipolar else code
    cells = f"`{name}`", stream.size, stream.length, stream.lanes, code, stream.beats, octets
    return f"| {' | '.join(map(str, cells))} |"
