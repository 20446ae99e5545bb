"""The FPGA families: how Yosys maps to each, and what each of its cells costs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from popcheck.model.errors import InputError
from popcheck.rtl.generate.options import Family


@dataclass(frozen=True)
class Device:
    name: str
    arguments: tuple[str, ...]  # for nextpnr
    luts: int
    brams: int
    dsps: int
    pins: int


@dataclass(frozen=True)
class Target:
    """The patterns match whole cell names. A cell that none matches is an error, not free."""

    name: str
    synth: str
    soft: str  # the options of `synth` that keep block RAMs and DSPs out
    models: str  # the cells' simulation models, under Yosys's data folder
    lut_sites: Mapping[str, int]
    ffs: str
    brams: str
    dsps: str
    free: str  # carry chains and multiplexers, which sit beside the LUTs
    hollow: str  # cells whose open models have ports but no behaviour
    primitives: Family | None = None  # what `--primitives` calls its LUT cell
    devices: tuple[Device, ...] = ()  # smallest first; none where there is no open router
    constraints: str = ""  # the ending of a file of pins, and nextpnr's option for one
    packer: tuple[str, str, str] = field(default=("", "", ""))  # nextpnr's option, program, file


def _amd(name: str) -> Target:
    # The memories' sizes are those in AMD's CLB user guides, UG474 and UG574.
    sites = {
        r"LUT[1-6]|INV|SRL16E|SRLC32E|RAM(32|64)X1S": 1,
        r"RAM128X1S|RAM(32|64)X1D": 2,
        r"RAM256X1S|RAM128X1D|RAM(32|64)M": 4,
        r"RAM512X1S|RAM256X1D|RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW": 8,
    }
    synth = f"synth_xilinx -family {name} -flatten -nowidelut -noiopad -noclkbuf"
    memories, free = r"RAMB(18|36)E[12]", r"CARRY[48]|MUXF[789]|VCC|GND"
    return Target(
        name,
        synth,
        "-nobram -nodsp",
        "xilinx/cells_sim.v",
        sites,
        ffs="FD[RSCP]E",
        brams=memories,
        dsps="DSP48E[12]",
        free=free,
        hollow=f"{memories}|DSP48E2",
        primitives="xilinx",
    )


def ecp5_device(size: int, speed: int = 8) -> Device:
    """`size` is in thousands of LUTs."""
    luts, brams, dsps = _ECP5_SIZES[size]
    arguments = (f"--{size}k", "--package", "CABGA381", "--speed", str(speed))
    return Device(f"LFE5U-{size}F-{speed}BG381", arguments, luts, brams, dsps, 197)


_ECP5_SIZES = {
    12: (12144, 32, 28),
    25: (24288, 56, 28),
    45: (43848, 108, 72),
    85: (83640, 208, 156),
}
TARGETS = {
    "xc7": _amd("xc7"),
    "xcup": _amd("xcup"),
    "ecp5": Target(
        "ecp5",
        "synth_ecp5 -nowidelut",
        "-nobram -nodsp",
        "ecp5/cells_sim.v",
        # A LUT RAM also takes the two LUTs of the slice that drives its write port.
        {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        ffs="TRELLIS_FF",
        brams="DP16KD|PDPW16KD",
        dsps="MULT18X18D",
        free="PFUMX|L6MUX21",
        hollow="DP16KD|PDPW16KD|MULT18X18D",
        devices=tuple(map(ecp5_device, (25, 45, 85))),
        constraints="lpf",
        packer=("--textcfg", "ecppack", "bitstream.bit"),
    ),
    "ice40": Target(
        "ice40",
        "synth_ice40",
        "-nobram",
        "ice40/cells_sim.v",
        {"SB_LUT4": 1},
        ffs=r"SB_DFF\w*",
        brams=r"SB_RAM40_4K\w*",
        dsps="SB_MAC16",
        free="SB_CARRY",
        hollow="",
        primitives="ice40",
        devices=(Device("iCE40HX8K-CT256", ("--hx8k", "--package", "ct256"), 7680, 32, 0, 206),),
        constraints="pcf",
        packer=("--asc", "icepack", "bitstream.bin"),
    ),
}


def find_target(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise InputError(f"--target {name}: give {', '.join(TARGETS)}")
    return TARGETS[name.lower()]
