"""Synthesis: the counts, the netlist in the bench, and what does not fit."""

import json
import re

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.datatypes import BINARY
from popcheck.model.layers.lut import Lut
from popcheck.model.nodes import Hints
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.cli import run
from popcheck.scripts.synthesis.area import Area, area_of
from popcheck.scripts.synthesis.flow import DoesNotFit, smallest_device
from popcheck.scripts.synthesis.targets import TARGETS

slow = pytest.mark.slow
RNG = np.random.default_rng(0)
NETWORK = Network((random_matvec(RNG, 8, 30), random_matvec(RNG, 3, 8, out_type=None)))
FOLDING = {"MVAU_0": {"PE": 4, "SIMD": 15, "pipeline": 2}, "MVAU_1": {"SIMD": 8}}


def in_block_ram(address_bits, data_bits):
    tables = BINARY.random(np.random.default_rng(1), (data_bits, 2**address_bits))
    wiring = np.tile(np.arange(address_bits), (data_bits, 1))
    return Network((Lut(wiring, tables, address_bits, BINARY, BINARY),), hints=(Hints(data_bits),))


@pytest.mark.parametrize(
    "target", ["ice40", *(pytest.param(name, marks=slow) for name in ("xc7", "ecp5"))]
)
def test_the_netlist_passes_and_a_corrupted_one_fails(sim, tmp_path, target):
    result = popcheck.synth(
        NETWORK,
        target=target,
        out=tmp_path,
        folding=FOLDING,
        port_bits=8,
        route=False,
        sim=sim,
        limit=40,
    )
    assert result.passed and result.rtl_verified_frames == result.netlist_verified_frames == 40
    assert not result.skipped and "pins only" in str(result)
    assert sum(area.luts for area in result.layers.values()) == result.luts
    assert result.layers["layer0"].luts > result.layers["layer1"].luts > 0

    netlist = tmp_path / "netlist/netlist.v"
    # nextpnr never finishes routing a carry cell that has one net on both inputs.
    assert not re.search(r"SB_CARRY[^;]*\.I0\(([^1)][^)]*)\),\s*\.I1\(\1\)", netlist.read_text())
    tables = list(re.finditer(r"INIT\(16'h(\w{4})\)", netlist.read_text()))
    table, text = tables[len(tables) // 2], netlist.read_text()
    netlist.write_text(
        f"{text[: table.start(1)]}{int(table[1], 16) ^ 0xFFFF:04x}{text[table.end(1) :]}"
    )
    report = popcheck.verify(NETWORK, rtl=netlist.parent, sim=sim, limit=40)
    assert not report.passed and report.first_failure.check not in ("compile", "simulator")


@slow
def test_a_design_is_routed_but_gets_no_bitstream_without_pins(tmp_path):
    popcheck.save_network(NETWORK, tmp_path / "n.npz")
    assert run(["synth", str(tmp_path / "n.npz"), "--target", "ice40", "--out", str(tmp_path)]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["frames_per_second"] == report["fmax_mhz"] * 1e6 / report["cycles_per_frame"]
    assert report["bitstream"] is None and not list(tmp_path.glob("bitstream.*"))


@slow
def test_the_mvtu_stays_small(tmp_path):
    network = Network((random_matvec(RNG, 64, 1024, out_type=None),))
    folding = {"MVAU_0": {"PE": 32, "SIMD": 32, "mem_mode": "external"}}
    result = popcheck.synth(network, target="xc7", out=tmp_path, folding=folding, verify=False)
    assert result.luts <= 1295 and 200 < result.pass_through_luts <= 300


@pytest.mark.slow
def test_a_netlist_with_hollow_block_ram_is_named_as_skipped_or_else_refused(sim, tmp_path):
    options = {"target": "xc7", "out": tmp_path, "sim": sim, "limit": 8}
    result = popcheck.synth(in_block_ram(9, 4), **options)
    assert result and (result.rtl_verified_frames, result.netlist_verified_frames) == (8, None)
    assert "the netlist was not verified, as the open model of RAMB18E1" in str(result)
    assert list(json.loads((tmp_path / "report.json").read_text())["skipped"]) == ["netlist"]
    with pytest.raises(InputError, match="RAMB18E1 has no behaviour"):
        popcheck.synth(in_block_ram(9, 4), verify=True, **options)
    assert not (tmp_path / "report.json").exists() and not (tmp_path / "netlist").exists()


def test_lut_memory_counts_as_luts_and_an_unknown_cell_is_not_free():
    area = area_of(
        ["LUT6", "INV", "RAM32M", "SRL16E", "CARRY4", "FDRE", "RAMB18E1"], TARGETS["xc7"]
    )
    assert (area.luts, area.ffs, area.brams, area.dsps) == (7, 1, 1, 0)
    with pytest.raises(InputError, match="MYSTERY"):
        area_of(["MYSTERY"], TARGETS["xc7"])


@pytest.mark.parametrize(
    ("luts", "brams", "pins", "cause"),
    [
        (9000, 0, 50, "9,000 LUTs, and the iCE40HX8K-CT256 has 7,680; .*--target-cycles"),
        (10, 33, 50, "33 block RAMs.*mem_mode"),
        (10, 0, 300, "300 pins.*--port-bits"),
    ],
)
def test_what_does_not_fit_names_the_resource_and_the_way_out(luts, brams, pins, cause):
    with pytest.raises(DoesNotFit, match=cause):
        smallest_device(TARGETS["ice40"].devices, Area(luts, 0, brams, 0, {}), pins)


def test_a_design_that_does_not_fit_fails(tmp_path):
    wide = Network(
        (random_matvec(RNG, 1, 26, in_type=DataType.of(8), out_type=None, weight_type=BINARY),)
    )
    options = {"target_cycles": 1, "port_bits": 208, "verify": False}
    result = popcheck.synth(wide, target="ice40", out=tmp_path, **options)
    assert not result.passed and "pins" in result.problem


@pytest.mark.parametrize("target", [pytest.param("ecp5", marks=slow), "ice40"])
def test_a_table_that_fits_a_lut_takes_one(sim, tmp_path, target):
    rng = np.random.default_rng(2)
    parity = [bin(address).count("1") % 2 for address in range(16)]
    wiring = rng.permutation(40).reshape(10, 4)
    network = Network((Lut(wiring, np.array([[*parity[:-1], 1]] * 10), 40, BINARY, BINARY),))
    options = {"target": target, "route": False, "sim": sim}
    result = popcheck.synth(network, out=tmp_path, verify=True, **options)
    assert result.passed and 10 <= result.luts <= 10 + 4  # and the handshake
