"""File lists, moved memories and packings: all that needs no simulator."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError
from popcheck.rtl.generate.streams import Stream, to_ints
from popcheck.tb.checking.assertions import without_endings
from popcheck.tb.sim.packing import Packing
from popcheck.tb.targets.foreign.layouts import possible
from popcheck.tb.targets.foreign.project import Memories, with_lists_read
from popcheck.tb.targets.foreign.settings import Dut, Pins


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_file_list_is_read_as_simulators_read_it(tmp_path, monkeypatch):
    monkeypatch.setenv("IP", "ip")
    top = "\ufeff// a comment\r\n+incdir+inc+ip\n+define+A=1+B\n-f sub/more.f # why\n"
    top += "$(IP)/a.v\nmy file.v\n"
    more = "-DC=2 -I ../inc\nb.sv\nC:\\work\\two\\c.v\n"
    make(
        tmp_path, {"top.f": top, "sub/more.f": more, "inc/x.vh": "", "ip/a.v": "", "my file.v": ""}
    )
    make(tmp_path, {"sub/b.sv": "", "sub/one/c.v": "1", "sub/two/c.v": "2"})

    dut = with_lists_read(Dut("top", ["top.f"], defines={"A": 5}), tmp_path)

    sources = [str(Path(name).relative_to(tmp_path)) for name in dut.sources]
    assert sources == ["sub/b.sv", "sub/two/c.v", "ip/a.v", "my file.v"]
    assert dut.defines == {"A": 5, "B": True, "C": "2"}
    assert [Path(name).name for name in dut.includes] == ["inc", "ip", "inc"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-f top.f", "lists itself"),
        ("/gone/d.v", "d.v: no file under"),
        ("/gone/c.v", "c.v: several files under"),
        ("--exe main.cpp", "does not know --exe"),
        ("e.vhd", "VHDL is not read"),
    ],
)
def test_a_bad_file_list_names_the_cause(tmp_path, text, cause):
    make(tmp_path, {"top.f": text, "one/c.v": "1", "two/c.v": "2", "e.vhd": ""})

    with pytest.raises(InputError, match=rf"top\.f.*{cause}"):
        with_lists_read(Dut("top", ["top.f"]), tmp_path)


@pytest.mark.parametrize(
    ("path", "rest", "found"),
    [
        ("/far/mvu_1/w.dat", "", "1"),
        ("/far/mvu_0/", "w.dat", "0"),
        ("/far/mvu_0", "/w.dat", "0"),
        ("C:\\\\far\\\\steps\\\\t_", "0.dat", "t"),
        ("../../elsewhere/t_0.dat", "", "t"),
        ("/far/mvu_2/w.dat", "", None),
    ],
)
def test_a_dead_path_leads_to_the_memory_whose_path_ends_like_it(tmp_path, path, rest, found):
    make(tmp_path, {"p/mvu_0/w.dat": "0", "p/mvu_1/w.dat": "1", "p/steps/t_0.dat": "t"})
    memories = Memories(Dut(memories=["**/*.dat"]), tmp_path / "p", tmp_path / "work")

    file = memories.home / (memories.relocated(f'"{path}"'.encode()).decode().strip('"') + rest)

    assert (file.read_text().strip() if file.exists() else None) == found


def test_memories_are_found_by_path_and_by_name_and_stay_in_the_copy(folder, tmp_path):
    (folder / "up.hex").write_text("1\n")

    home = Memories(Dut(memories=["../up.hex"]), folder / "include", tmp_path / "copy").home

    assert (home / "../up.hex").read_text() == (home / "up.hex").read_text() == "1\n"
    assert (home / "../up.hex").resolve().is_relative_to(tmp_path / "copy")


def test_only_calls_that_end_a_run_are_replaced_and_lines_stay():
    text = b'$fatal(1,\n "a %d", x); $finish; $stop(0); $fatal; $display("$finish"); // $stop'

    replaced = without_endings(text)

    assert replaced.count(b"$error(") == 4 and replaced.count(b"\n") == 1
    assert replaced.endswith(b'$display("$finish"); // $stop') and b'"a %d", x);' in replaced


@given(
    st.integers(1, 9),
    st.booleans(),
    st.integers(1, 20),
    st.integers(0, 3),
    st.integers(0, 70),
    st.booleans(),
)
def test_a_packing_puts_each_value_in_its_lane(bits, signed, lanes, gap, spare, reverse):
    dtype, rng = DataType.of(bits, signed), np.random.default_rng(0)
    stream, pitch = Stream(dtype, 2 * lanes, lanes, lanes), bits + gap
    packing = Packing(
        stream, DataType.of(bits + gap // 2, signed), pitch, lanes * pitch + spare, reverse, True
    )
    frames = dtype.random(rng, (3, stream.size))

    words = packing.encode(stream.pack(frames), rng)

    numbers, place = to_ints(words), (lanes - 1) * pitch if reverse else 0
    assert [n >> place & 2**bits - 1 for n in numbers] == (
        frames.astype(int)[:, ::lanes] % 2**bits
    ).ravel().tolist()
    assert [n >> packing.bits for n in numbers] == [0, 1] * 3
    np.testing.assert_array_equal(stream.unpack(packing.decode(words)), frames)


@given(st.integers(1, 12), st.integers(1, 48), st.integers(1, 200))
def test_no_packing_that_is_tried_leaves_a_byte_of_the_output_unchecked(bits, length, port):
    dtype = DataType.of(bits, True)

    for packing in possible(Pins(), Stream(dtype, length, length, length), port, None, dtype):
        assert port - packing.used.bit_count() < 8
