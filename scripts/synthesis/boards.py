"""The boards whose clock and serial pins popcheck knows, from their makers' constraint files."""

from dataclasses import dataclass

from popcheck.model.errors import InputError
from popcheck.scripts.synthesis.targets import TARGETS, Device, ecp5_device


@dataclass(frozen=True)
class Board:
    name: str
    target: str
    device: Device
    hertz: int
    pins: tuple[str, str, str]  # the clock, and the lines on which the FPGA receives and sends

    @property
    def constraints(self) -> str:
        """In the form that nextpnr takes for its family."""
        pins = zip(("clk", "uart_rx", "uart_tx"), self.pins, strict=True)
        if self.target == "ice40":
            return "".join(f"set_io {port} {pin}\n" for port, pin in pins)
        return "".join(
            f'LOCATE COMP "{port}" SITE "{pin}";\n'
            f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33 PULLMODE=UP;\n'
            for port, pin in pins
        )


def _ulx3s(name: str, size: int) -> Board:
    return Board(name, "ecp5", ecp5_device(size, speed=6), 25_000_000, ("G2", "M1", "L4"))


_UP5K = Device("iCE40UP5K-SG48", ("--up5k", "--package", "sg48"), 5280, 30, 8, 39)
_BOARDS = (
    Board("icebreaker", "ice40", _UP5K, 12_000_000, ("35", "6", "9")),
    Board("hx8k-breakout", "ice40", TARGETS["ice40"].devices[0], 12_000_000, ("J3", "B10", "B12")),
    _ulx3s("ulx3s", 85),
    *(_ulx3s(f"ulx3s-{size}f", size) for size in (12, 25, 45)),
)
BOARDS = {board.name: board for board in _BOARDS}


def find_board(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise InputError(f"--board {name}: give {', '.join(BOARDS)}, or your own pins with --pins")
    return BOARDS[name.lower()]
