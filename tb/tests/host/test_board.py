"""A bitstream is written only with known pins, and for a board only once its UART is tried."""

import json
import os
import subprocess

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.io.files import OutFolder
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.board import wrapper
from popcheck.rtl.generate.verilog import top_ports
from popcheck.scripts import tools
from popcheck.scripts.cli import run
from popcheck.scripts.synthesis import flow, on_board
from popcheck.tb.sim.simulator import Sources
from popcheck.tb.targets.folder_files import listed_files
from popcheck.tb.targets.serial import serial_fault
from popcheck.tb.targets.shipped import Shipped

RNG = np.random.default_rng(0)
INT4, UINT3 = DataType.of(4, signed=True), DataType.of(3)
NETWORK = Network((random_matvec(RNG, 3, 9, INT4, UINT3, None),))
X = UINT3.random(RNG, (6, 9))
FOLDING = {"MVAU_0": {"PE": 1, "SIMD": 3}}  # two bytes a beat, both in and out
SYNC_WORD = b"\x7e\xaa\x99\x7e"
slow = pytest.mark.slow


def wrapped(folder, hertz=12_000_000):
    design = popcheck.build(NETWORK, out=folder, folding=FOLDING).design
    added = wrapper.wrapper_files(design, hertz)
    OutFolder(folder).write(added)
    listed = dict.fromkeys([*(folder / "files.f").read_text().split(), *added])
    (folder / "files.f").write_text("\n".join(listed))
    return design


def test_the_wrapper_is_clean(tmp_path):
    top, verilator = wrapper.board_top(wrapped(tmp_path)), tools.simulator("verilator")
    command = [verilator.program, "--lint-only", "-Wall", "--top-module", top, "-f", "files.f"]
    env = os.environ | verilator.env
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert not ran.returncode, ran.stderr


@slow
@pytest.mark.parametrize(
    ("file", "old", "new", "fault"),
    [
        ("files.f", "", "", None),
        ("popcheck_uart_rx.sv", "{level, data[7:1]}", "{data[6:0], level}", "frame 0 came back as"),
        ("popcheck_uart.sv", "age[7] && !held_low", "age[7]", "frame 3 came back as"),
        ("host/driver.py", "BAUD = 1000000", "BAUD = 115200", "frame 0 came back as"),
        ("host/driver.py", "ranks.argmax()", "ranks.argmin()", "the driver reads frame 0 wrongly"),
        ("host/driver.py", "port.write(pack(x))", "port.write(pack(x) * 2)", "frame 1 came back"),
    ],
)
def test_the_serial_pins_are_checked(tmp_path, simulator, file, old, new, fault):
    design = wrapped(tmp_path, 25_000_000)
    assert old in (tmp_path / file).read_text()
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    sources = Sources("", {"design.sv": Shipped(listed_files(tmp_path)).text()})
    found = serial_fault(design, sources, tmp_path, 25_000_000, X, simulator, 0)
    assert found == fault or found.startswith(fault)


@slow
def test_a_board_gets_a_bitstream_whose_netlist_was_tried_through_its_uart(tmp_path, capsys):
    popcheck.save_network(NETWORK, model := tmp_path / "n.npz")
    np.save(data := tmp_path / "x.npy", X)
    options = ["--board", "iCEBreaker", "--data", str(data), "--out", str(tmp_path)]
    assert run(["synth", str(model), "--target-cycles", "9", *options]) == 0
    assert "the board's netlist equals the model on 6 frames" in capsys.readouterr().out
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["device"], report["uart_verified_frames"]) == ("iCE40UP5K-SG48", 6)
    assert SYNC_WORD in (tmp_path / "bitstream.bin").read_bytes()[:64]
    log = (tmp_path / "nextpnr.log").read_text()
    assert all(f"constrained '{pin}'" in log for pin in ("clk", "uart_rx", "uart_tx"))


@pytest.mark.nightly
@pytest.mark.parametrize("board", ["hx8k-breakout", "ulx3s-12f", "ulx3s"])
def test_each_other_board(tmp_path, board):
    result = popcheck.synth(NETWORK, X, board=board, out=tmp_path, folding=FOLDING)
    assert result and result.uart_verified_frames == len(X), result
    assert (tmp_path / result.bitstream).exists()


@pytest.mark.nightly
def test_the_demos_network_classifies_its_digits_on_an_icebreaker(tmp_path):
    popcheck.demo(out=tmp_path, mode="burst")
    model, data = tmp_path / "network.npz", tmp_path / "test.npz"
    result = popcheck.synth(model, data, board="icebreaker", out=tmp_path / "board")
    assert result.bitstream and result.uart_verified_frames == len(np.load(data)["x"]), result


@slow
@pytest.mark.parametrize("problem", ["through the UART", "the board's clock"])
def test_a_board_that_would_not_work_gets_no_bitstream(tmp_path, monkeypatch, problem):
    monkeypatch.setattr(flow, "place_and_route", lambda *_: flow.Routed("chip", 11.9, b"x", "0"))
    monkeypatch.setattr(on_board, "serial_fault", lambda *_: "wrong" * ("UART" in problem) or None)
    result = popcheck.synth(NETWORK, X, board="icebreaker", out=tmp_path, target_cycles=9)
    assert not result and problem in result.problem and not list(tmp_path.glob("bitstream.*"))


@slow
def test_a_file_of_pins_gives_a_bitstream_only_if_it_is_whole(tmp_path):
    design = popcheck.build(NETWORK, out=tmp_path / "rtl", folding=FOLDING).design
    ports = [
        f"{n}[{b}]" if bits > 1 else n for _, bits, n in top_ports(design) for b in range(bits)
    ]
    free = [f"B{column}" for column in range(1, 17)] + [f"R{column}" for column in (1, 2, 3, 4, 5)]
    free += [
        "A1",
        "A2",
        "A5",
        "A6",
        "A7",
        "A9",
        "A10",
        "A11",
        "T1",
        "T2",
        "T3",
        "T5",
        "T6",
        "T7",
        "T8",
        "T9",
        "T10",
        "T11",
        "T13",
        "T14",
    ]
    lines = [f"set_io {port} {pin}\n" for port, pin in zip(ports, free, strict=False)]
    pins, out = tmp_path / "mine.pcf", tmp_path / "out"
    options = {"target": "ice40", "rtl": tmp_path / "rtl", "pins": pins, "verify": False}
    pins.write_text("".join(lines))
    assert popcheck.synth(NETWORK, out=out, **options).bitstream == "bitstream.bin"
    pins.write_text("".join(lines) + "set_frequency clk 500\n")
    assert "the board's clock has 500" in popcheck.synth(NETWORK, out=out, **options).problem
    for first in ("", f"set_io clk {free[1]}\n"):
        pins.write_text("".join([first, *lines[1:]]))
        with pytest.raises(InputError, match=r"mine\.pcf.*its own pin"):
            popcheck.synth(NETWORK, out=out, **options)
    assert not list(out.glob("bitstream.*"))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "give --target, or --board"),
        ({"board": "pynq"}, "give icebreaker, "),
        ({"board": "ulx3s", "target": "ice40"}, "its own pins and target"),
        ({"target": "xc7", "pins": "a.xdc"}, "--pins needs routing"),
        ({"target": "ecp5", "pins": "a.lpf"}, "a.lpf: no such file"),
        ({"board": "ulx3s", "folding": {"MVAU_0": {"mem_mode": "external"}}}, "no weights"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        popcheck.synth(NETWORK, out=tmp_path, **options)


@pytest.mark.nightly
def test_a_board_whose_block_ram_has_no_model_is_tried_as_rtl(tmp_path):
    network = Network((random_matvec(RNG, 2, 600, INT4, DataType.of(8), None),))
    result = popcheck.synth(network, board="ulx3s-12f", out=tmp_path, target_cycles=1200, limit=4)
    assert result.bitstream and "the board's RTL equals the model" in str(result), result
