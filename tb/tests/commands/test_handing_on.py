"""`synth` and `split` hand on nothing that failed or was not checked, and nothing stale."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import popcheck
from popcheck import InputError, Network
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.io.files import OutFolder
from popcheck.model.sources import Agreement, Difference, Model, Rounded
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.cli import run
from popcheck.scripts.netlist import split as splitting
from popcheck.scripts.synthesis import flow

LAYER = random_matvec(np.random.default_rng(0), 3, 4, out_type=None)
NETWORK, RETRAINED = Network((LAYER,)), Network((replace(LAYER, weights=-LAYER.weights),))
X = BIPOLAR.random(np.random.default_rng(1), (12, 4))
AT = Difference("layer0", 7, 0, 3, 2)


class Trainer:
    name = "trainer"

    def __init__(self, **found):
        self.found = found

    def compare(self, network, x):
        return Agreement(network.predict(x)[1], **self.found)

    def sample(self, network, rng, frames):
        return BIPOLAR.random(rng, (frames, 4))


MISMATCHED = Model(NETWORK, sources=(Trainer(mismatches=1, first=AT),))
TIED = Model(NETWORK, sources=(Trainer(rounded=[Rounded(AT, "layer0", AT)], classes=True),))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """A folder with a build, and the results of an earlier pass. Routing only leaves a mark."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(flow, "place_and_route", lambda *_: flow.Routed("chip", 1, b"new", "0"))
    popcheck.save_network(NETWORK, "net.npz")
    popcheck.build(NETWORK, out="rtl")
    for out in ("o", "s/chunk0", "s/chunk7"):
        OutFolder(out).write({"bitstream.bin": "old", "report.json": '{"passed": true}'})
        OutFolder(f"{out}/netlist").write({"netlist.v": "old"})


def report(out="o"):
    return json.loads(Path(out, "report.json").read_text())


def handed_on(out="o"):
    return sorted(p.name for name in ("bitstream.*", "netlist.v") for p in Path(out).rglob(name))


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def after_yosys(monkeypatch, action):
    real = flow.synthesise

    def synthesise(rtl, top, target, work, hard_blocks):
        netlist = real(rtl, top, target, work, hard_blocks)
        action(work)
        return netlist

    monkeypatch.setattr(flow, "synthesise", synthesise)


def break_netlist(work):
    edit(work / "netlist.v", ".I3(", ".I3(~")


@pytest.mark.parametrize("fault", ["short image", "other model", "no such file"])
def test_wrong_rtl_fails_and_leaves_nothing(sim, fault, capsys):
    if fault == "short image":
        image = Path("rtl/layer0_weights.hex")
        image.write_text("".join(image.read_text().splitlines(True)[:3]))
    elif fault == "other model":
        popcheck.save_network(RETRAINED, "net.npz")
    else:
        Path("rtl/popcheck_rom.sv").unlink()
    assert run(f"synth net.npz --rtl rtl --target ice40 --sim {sim} --out o".split()) == 1
    assert "FAILED: net: before synthesis" in capsys.readouterr().out
    assert report()["passed"] is False and report()["first_failure"] and not handed_on()


@pytest.mark.slow
def test_a_wrong_netlist_gets_no_bitstream(sim, monkeypatch):
    after_yosys(monkeypatch, break_netlist)
    result = popcheck.synth(NETWORK, target="ice40", out="o", sim=sim)
    assert not result and result.problem.startswith("in the netlist") and result.rtl_verified_frames
    assert result.first_failure["check"] not in ("compile", "simulator")
    assert handed_on() == ["netlist.v"] and report("o/netlist")["passed"] is False

    result = popcheck.split(NETWORK, luts=999, target="ice40", out="s", sim=sim)
    assert not result and result.problem.startswith("chunk0: in the netlist")
    assert handed_on("s") == ["netlist.v"] and not Path("s/chunk7").exists()


@pytest.mark.parametrize(
    ("command", "out"), [("synth", "o"), pytest.param("split", "s", marks=pytest.mark.slow)]
)
def test_the_source_must_equal_the_model_but_for_accepted_ties(sim, command, out):
    def attempt(model, *data, **options):
        options |= {"luts": 999} if command == "split" else {}
        return getattr(popcheck, command)(model, *data, target="ice40", out=out, sim=sim, **options)

    assert "source_mismatch" in attempt(MISMATCHED).problem
    assert report(out)["passed"] is False and not handed_on(out)
    assert "--accept-ties 1" in attempt(TIED, X).problem
    assert report(out)["passed"] is False and "bitstream.bin" not in handed_on(out)
    result = attempt(TIED, X, accept_ties="1")
    assert result and "waived" in str(result) and "waived" in str(report(out)["shown"])
    assert handed_on(out) == ["bitstream.bin", "netlist.v"]


@pytest.mark.slow
def test_the_options_of_verify_reach_both_checks(sim):
    options = f"--seed 5 --stall 0.5 --mode lockstep --workers 1 --limit 9 --sim {sim}"
    assert run(f"synth net.npz --target ice40 --out o {options}".split()) == 0
    wanted = {"passed": True, "seed": 5, "mode": "lockstep", "frames": 9, "simulator": sim}
    assert all(report(f"o/{name}").items() >= wanted.items() for name in ("rtl_check", "netlist"))
    for command in ("synth", "split --luts 0"):
        with_bad_stall = f"{command} net.npz --target ice40 --stall 2 --out o"
        assert run(with_bad_stall.split()) == 2 and not handed_on()


def test_no_verify_is_said_and_data_overrides_it(sim, capsys):
    popcheck.save_network(RETRAINED, "net.npz")
    command = f"synth net.npz --rtl rtl --target ice40 --no-verify --sim {sim} --out o".split()
    assert run(command) == 0 and list(report()["skipped"]) == ["RTL", "netlist"]
    printed = capsys.readouterr().out
    assert "NOT VERIFIED" in printed and "PASSED" not in printed
    np.save("x.npy", X)
    assert run([*command, "--data", "x.npy"]) == 1


def test_an_edit_between_the_check_and_synthesis_is_refused(sim, monkeypatch):
    after_yosys(monkeypatch, lambda _: edit("rtl/layer0_weights.hex", "1", "0"))
    with pytest.raises(InputError, match=r"layer0_weights\.hex: changed"):
        popcheck.synth(NETWORK, rtl="rtl", target="ice40", out="o", sim=sim)
    assert not handed_on()


def test_a_netlist_is_no_input_to_synthesis():
    popcheck.synth(NETWORK, target="ice40", out="o", verify=False)
    for out in ("o", "other"):
        with pytest.raises(InputError, match=r"is an input|holds a netlist"):
            popcheck.synth(NETWORK, rtl="o/netlist", target="ice40", out=out)
    assert Path("o/netlist/netlist.v").exists()


def test_yosys_reads_the_files_that_were_verified(sim, tmp_path, monkeypatch):
    """Sub-folders, an image of any name, an earlier file's macro and hidden text, among spaces."""
    for name in ("t m p", "rtl/my lib/images", "rtl/images"):
        Path(name).mkdir(parents=True)
    shutil.move("rtl/popcheck_rom.sv", "rtl/my lib")
    shutil.copy("rtl/layer0_weights.hex", "rtl/images/right.mem")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "t m p"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    for decoy in ("rtl/layer0_weights.hex", "rtl/my lib/images/right.mem"):
        Path(decoy).write_text("0\n" * 12)
    Path("rtl/image.svh").write_text('`define IMAGE "layer0_weights.hex"\n')
    Path("rtl/my lib/image.svh").write_text('`define IMAGE "images/right.mem"\n')
    hidden = [
        f'// {tool} {word}_off\n`include "../image.svh"\n// {tool} {word}_on\n'
        for tool in ("pragma", "synopsys", "synthesis", "xilinx")
        for word in ("translate", "synthesis")
    ]
    Path("rtl/my lib/first.sv").write_text("".join(['`include "image.svh"\n', *hidden]))
    edit("rtl/files.f", "popcheck_rom.sv", "my lib/popcheck_rom.sv")
    Path("rtl/files.f").write_text("my lib/first.sv  // ours\n" + Path("rtl/files.f").read_text())
    edit("rtl/popcheck_top_layer0.sv", '"layer0_weights.hex"', "`IMAGE")
    before = sorted(Path("rtl").rglob("*"))
    result = popcheck.synth(NETWORK, rtl="rtl", target="ice40", out="o u t", sim=sim)
    assert result and result.netlist_verified_frames and sorted(Path("rtl").rglob("*")) == before


@pytest.mark.parametrize("joined", [False, True])
def test_the_module_that_is_kept_whole_may_lie_in_any_file(joined):
    network = Network((random_matvec(np.random.default_rng(0), 1, 30, out_type=None),))
    popcheck.build(network, out="wide", target_cycles=1)
    triples = Path("wide/popcheck_tree_triples.sv")
    Path("wide/moved.sv").write_text(triples.read_text() + "module spare; endmodule\n" * joined)
    triples.unlink()
    edit("wide/files.f", triples.name, "moved.sv")
    assert popcheck.synth(network, rtl="wide", target="ice40", out="o", verify=False).luts > 20


def test_the_search_for_a_cut_verifies_nothing(monkeypatch):
    monkeypatch.setattr("popcheck.scripts.synthesis.synth.verify_folder", None)
    flow = splitting.Flow(splitting.find_target("ice40"), route=False, hard_blocks=True)
    assert splitting._cut(NETWORK, NETWORK.nodes, 999, flow, splitting.Hardware()) == [[NETWORK]]
