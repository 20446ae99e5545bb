"""A build that does not finish leaves nothing that a later one would trust."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from popcheck import InputError
from popcheck.scripts import tools
from popcheck.tb.sim import simulator
from popcheck.tb.sim.simulator import CompileError, Sources, build, cached_path

SOURCES = Sources("top", {"top.sv": "module top; initial $display(1); endmodule\n"})


@pytest.fixture
def icarus(tmp_path):
    return replace(tools.simulator("icarus"), cache=tmp_path)


@pytest.mark.parametrize("lost", [1, 12, 200, 10**6])
@pytest.mark.parametrize(("room", "error"), [(0, InputError), (2**40, CompileError)])
def test_a_program_that_a_full_disk_or_a_quota_cut_short_is_not_kept(
    icarus, monkeypatch, lost, room, error
):
    whole = build(icarus, SOURCES).program.read_bytes()
    quiet_failure = [sys.executable, "-c", f"open('sim', 'wb').write({whole[:-lost]!r})"]
    monkeypatch.setattr(simulator, "_icarus", lambda *_: [quiet_failure])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=room))
    with pytest.raises(error):
        build(icarus, SOURCES)
    assert not cached_path(icarus, SOURCES).exists()


def test_a_kill_while_the_program_is_stored_leaves_no_half_of_it(icarus, monkeypatch):
    copy = shutil.copy

    def killed(source, target):
        copy(source, target)
        if Path(source).name == "sim":
            Path(target).write_bytes(b"half")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copy", killed)
        build(icarus, SOURCES)
    assert b"$display" in build(icarus, SOURCES).program.read_bytes()


def test_the_oldest_builds_go_with_all_their_files(icarus, monkeypatch):
    monkeypatch.setattr(simulator, "_KEPT_BUILDS", 1)
    old = build(icarus, SOURCES).program
    old.with_suffix(".passed").touch()
    new = build(icarus, replace(SOURCES, defines={"A": "1"})).program
    assert new.exists() and not list(old.parent.glob(f"{old.name}*"))
