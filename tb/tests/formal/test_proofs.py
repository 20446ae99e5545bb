"""Each module keeps the stream rules for all time, and each property can fail."""

import re

import pytest

from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.scripts import tools
from popcheck.tb.formal.proofs import proofs
from popcheck.tb.formal.runner import run_sby
from popcheck.tb.formal.wiring import TOP, proof_files

PROOFS = proofs()
QUICK = ("skid", "fifo-3", "fork", "mvtu-streamed-pipeline-1")
EVERY = [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in PROOFS]
SPARE_OVERWRITTEN = ("if (s_axis_tready) spare", "spare")
# The property that must break, the proof, and a change to one of its modules.
FAULTS = [
    ("quiet_in_reset", "stage", "stage", "<= rst_n && (", "<= (rst_n || !s_ready) && ("),
    ("valid_held", "lut-registered", "stage", "(s_valid || !s_ready)", "s_valid"),
    ("data_held", "lut-registered", "lut", "if (load) m_axis_tdata", "m_axis_tdata"),
    ("surplus_beat", "threshold", "stage", "(s_valid || !s_ready)", "(s_valid || m_valid)"),
    (
        "surplus_beat",
        "mvtu-streamed-pipeline-0",
        "mvtu",
        "have_input && have_weights",
        "have_input",
    ),
    ("missing_beat", "group_sum", "stage", "(s_valid || !s_ready)", "!s_ready"),
    ("hang", "fifo-3", "fifo", "(!m_axis_tvalid || m_axis_tready)", "m_axis_tready"),
    ("tlast", "last", "last", ".advance(tvalid && tready)", ".advance(tvalid && tready && !tlast)"),
    ("in_order", "skid", "skid", *SPARE_OVERWRITTEN),
    ("in_order", "fifo-4", "fifo", "words[head]", "words[head == 2 ? 0 : head]"),
    ("in_order", "width-5-as-3-to-2", "width", "word[beat*M_W+:M_W]", "word[beat+:M_W]"),
    (
        "surplus_beat",
        "fork",
        "fork",
        "{OUTPUTS{s_axis_tvalid}} & ~sent",
        "{OUTPUTS{s_axis_tvalid}}",
    ),
    ("missing_beat", "fork", "fork", "&(sent | m_axis_tready)", "|m_axis_tready"),
    ("hang", "fork", "fork", "&(sent | m_axis_tready)", "&m_axis_tready"),
    ("in_order", "fork", "fork", "{OUTPUTS{s_axis_tdata}}", "(OUTPUTS*DATA_W)'(s_axis_tdata)"),
    ("surplus_beat", "add", "join", "{INPUTS{load}}", "INPUTS'(load)"),
    (
        "in_order",
        "join",
        "join",
        "m_axis_tdata <= s_axis_tdata",
        "m_axis_tdata <= s_axis_tdata >> 1",
    ),
    ("in_order", "concat", "concat", "[turn*DATA_W+:DATA_W]", "[0+:DATA_W]"),
    ("nothing_invented", "width-3-as-1-to-2", "width", "(s_axis_tvalid && s_last)", "(push)"),
]


@pytest.fixture
def sby(tmp_path):
    yosys = tools.install("yosys").program
    return lambda files, task: run_sby(files, task, yosys, tmp_path / "the proof")


def changed(files, name, old, new):
    assert files[name].count(old) == 1, f"{name} has changed; plant this fault another way"
    return files | {name: files[name].replace(old, new)}


def labels(files, kind):
    names = [name for name in files if f" {name.removesuffix('.sv')} " in files[f"{TOP}.sv"]]
    return {label for name in names for label in re.findall(rf"(\w+): {kind} ", files[name])}


def test_every_module_with_an_output_stream_has_a_proof():
    texts = {path.stem: path.read_text() for path in HANDWRITTEN.glob("popcheck_*.sv")}
    streaming = {
        name for name, text in texts.items() if re.search(r"output .*m_(axis|valid)", text)
    }

    assert "popcheck_mvtu" in streaming
    assert streaming <= {proof.unit.module for proof in PROOFS.values()}


def test_every_property_has_a_planted_fault():
    assert labels(proof_files(PROOFS["skid"]), "assert") == {fault[0] for fault in FAULTS}


@pytest.mark.parametrize("name", EVERY)
def test_the_properties_hold_for_all_time(sby, name):
    verdict = sby(proof_files(PROOFS[name]), "prove")

    assert verdict.passed, verdict.failed


@pytest.mark.parametrize("name", EVERY)
def test_the_assumptions_leave_something_to_prove(sby, name):
    files = proof_files(PROOFS[name])

    verdict = sby(files, "cover")

    assert verdict.passed, verdict.failed
    assert verdict.reached == labels(files, "cover")


@pytest.mark.parametrize(
    ("broken", "name", "module", "old", "new"),
    [
        pytest.param(*f, id=f"{f[0]}-{f[1]}", marks=[pytest.mark.slow] * (f[1] not in QUICK))
        for f in FAULTS
    ],
)
def test_a_planted_fault_breaks_its_property(sby, broken, name, module, old, new):
    verdict = sby(changed(proof_files(PROOFS[name]), f"popcheck_{module}.sv", old, new), "prove")

    assert not verdict.passed
    assert broken in verdict.failed


@pytest.mark.slow
def test_covers_expose_an_assumption_that_hides_a_fault(sby):
    files = changed(proof_files(PROOFS["skid"]), "popcheck_skid.sv", *SPARE_OVERWRITTEN)
    files = changed(
        files,
        "popcheck_formal_streams.sv",
        "    valid_held: a",
        "assume (m_axis_tready); valid_held: a",
    )

    assert sby(files, "prove").passed
    assert "output_waits_then_leaves" in sby(files, "cover").failed


def test_rtl_that_does_not_compile_is_neither_a_pass_nor_a_failure(sby):
    files = changed(proof_files(PROOFS["skid"]), "popcheck_skid.sv", "endmodule", "")

    with pytest.raises(RuntimeError, match="no verdict"):
        sby(files, "prove")
