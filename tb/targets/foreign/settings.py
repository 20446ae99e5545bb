"""`dut.toml`, checked for spelling and types. What it means for the design is settled elsewhere."""

import glob
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from popcheck.model.errors import InputError, about
from popcheck.model.io.files import read_settings
from popcheck.model.io.settings import between, parse

Value = bool | int | float | str
Auto = Literal["auto"]
STREAMS = ("input", "weights", "output")
RECIPES = ("matrix", "threshold", "window", "fifo", "width_converter")
SKIPPABLE = (
    *("quiet_in_reset", "valid_held", "data_held", "unknown_value", "valid_waits_on_ready"),
    *("tlast", "tkeep", "surplus_beat", "memory_image", "assertion", "coverage"),
)


class _Counts:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int:
                between(0 if name == "latency" else 1, 2**24, **{name: value})


@dataclass(frozen=True)
class Reset(_Counts):
    port: str | None = None
    active: Literal["low", "high"] | None = None
    cycles: int | None = None
    in_mid_frame: bool = True


@dataclass(frozen=True)
class Lanes(_Counts):
    """Some signals, and how values lie in their data. The first of `data` is the lowest."""

    data: list[str] = field(default_factory=list)
    valid: list[str] = field(default_factory=list)
    ready: str | None = None
    lanes: int | Auto | None = None
    type: str | None = None  # how a lane codes its value
    pitch: int | None = None  # bits from one lane to the next
    first_lane: Literal["low", "high"] = "low"


@dataclass(frozen=True)
class Pins(Lanes):
    """The ports of one stream, and what may be assumed of it."""

    last: str | None = None
    keep: str | None = None
    strb: str | None = None
    stalls: bool = True
    leads: bool = False  # of the output
    interval: int | None = None  # of an input: the fewest cycles from one beat to the next
    size: int | None = None  # of the input: the values in a frame, for a Python function


@dataclass(frozen=True)
class LinkPins(Lanes):
    """Signals inside the design, each by its path from the top module."""

    tensor: str | None = None
    latency: int | None = None  # from the input, where there is no handshake
    instance: str | None = None  # that drives the link, to be driven directly too


@dataclass(frozen=True)
class Control:
    protocol: Literal["start-done", "ap_ctrl_hs"] = "start-done"
    start: str | None = None
    done: str | None = None
    ready: str | None = None  # of ap_ctrl_hs
    hold: bool = True  # the input stays until done


@dataclass(frozen=True)
class WritePins:
    axi_lite: str | None = None  # the prefix of its ports
    enable: str | None = None
    address: str | None = None
    data: str | None = None
    values: list[tuple[int, ...]] = field(default_factory=list)
    file: str | None = None
    thresholds: Literal["finn"] | None = None  # where the model's thresholds go
    once: bool = False


@dataclass(frozen=True)
class Steps:
    thresholds: str
    input_type: str
    output_type: str = "BIPOLAR"
    compare: Literal[">=", ">"] = ">="


@dataclass(frozen=True)
class Windows(_Counts):
    height: int
    width: int
    channels: int
    type: str
    kernel: list[int] = field(default_factory=lambda: [1])
    stride: list[int] = field(default_factory=lambda: [1])
    dilation: list[int] = field(default_factory=lambda: [1])
    padding: list[int] = field(default_factory=lambda: [0])


@dataclass(frozen=True)
class Bits(_Counts):
    """Of a beat, if not all of the port's."""

    input_bits: int | None = None
    output_bits: int | None = None


@dataclass(frozen=True)
class Matrix(_Counts):
    rows: int | None = None
    columns: int | None = None
    pe: int | None = None
    simd: int | None = None
    input_type: str = "BIPOLAR"
    weight_type: str = "BIPOLAR"
    output_type: str | None = None
    sums: Literal["popcount", "signed"] | None = None
    compare: Literal[">=", ">"] = ">="
    weights: str | None = None
    thresholds: str | None = None


@dataclass(frozen=True)
class Dut(_Counts):
    top: str = ""
    sources: list[str] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    memories: list[str] = field(default_factory=list)
    defines: dict[str, Value] = field(default_factory=dict)
    parameters: dict[str, Value] = field(default_factory=dict)
    preset: str | None = None
    clock: str | None = None
    reset: Reset = Reset()
    input: Pins = Pins()
    weights: Pins = Pins()
    output: Pins = Pins()
    control: Control | None = None
    writes: WritePins | None = None
    links: list[LinkPins] | None = None
    skip: list[str] = field(default_factory=list)
    tie: dict[str, int] = field(default_factory=dict)
    latency: int | Auto | None = None  # of a design without handshakes
    cycles: int | None = None  # a frame at full rate, at most
    timeout: int | None = None  # the longest that the design may leave all its ports idle
    model: str | None = None
    argmax: bool | None = None
    matrix: Matrix | None = None
    threshold: Steps | None = None
    window: Windows | None = None
    fifo: Bits | None = None
    width_converter: Bits | None = None

    @property
    def streams(self) -> dict[str, Pins]:
        """Those that the design has."""
        found = {name: getattr(self, name) for name in STREAMS}
        return {name: pins for name, pins in found.items() if name != "weights" or pins != Pins()}

    @property
    def recipes(self) -> list[str]:
        """The names of those that are given."""
        return [name for name in RECIPES if getattr(self, name)]

    @property
    def is_hls(self) -> bool:
        return self.control is not None and self.control.protocol == "ap_ctrl_hs"

    @property
    def takes_whole_frames(self) -> bool:
        """Whether a frame goes in as one beat."""
        return self.latency is not None or self.control is not None


def read_dut(path: Path) -> Dut:
    """Paths in the result are still relative to the file's folder."""
    given = read_settings(path, "TOML")
    with about(path):
        dut = parse(Dut, given)
        if not dut.top or not dut.sources:
            raise InputError("needs `top` and `sources`; `popcheck draft` writes a file to edit")
        for check in (check for check in dut.skip if check not in SKIPPABLE):
            raise InputError(
                f"skip: {check!r} cannot be skipped; these can: {', '.join(SKIPPABLE)}"
            )
        return dut


def find_files(folder: Path, patterns: list[str]) -> list[str]:
    """The files that these names or wildcards stand for, once each, spelt as they were given."""
    found: list[str] = []
    for pattern in patterns:
        names = [pattern]
        if not (folder / pattern).exists():
            # `Path.glob` takes no absolute pattern.
            names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        if not (files := [name for name in names if (folder / name).is_file()]):
            raise InputError(f"{folder / pattern}: no such file; paths start from {folder}")
        found += files
    return list(dict.fromkeys(found))
