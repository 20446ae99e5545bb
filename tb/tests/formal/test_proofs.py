"""Each module keeps the stream rules for all time, and each property can fail."""

import re

import pytest

from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.scripts import tools
from popcheck.tb.formal.proofs import proofs
from popcheck.tb.formal.runner import proof_files, run_sby

PROOFS = proofs()
QUICK = ("skid", "fifo-3", "mvtu-streamed-pipeline-1")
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
    ("nothing_invented", "width-3-as-1-to-2", "width", "(s_axis_tvalid && s_last)", "(push)"),
]


@pytest.fixture
def sby(tmp_path):
    yosys = tools.install("yosys").program
    return lambda files, task: run_sby(files, task, yosys, tmp_path / "the proof")


def changed(files, name, old, new):
    assert files[name].count(old) == 1, f"{name} has changed; plant this fault another way"
    return files | {name: files[name].replace(old, new)}


def labels(files, kind, ordered=True):
    names = ["popcheck_formal_streams.sv", *["popcheck_formal_order.sv"] * ordered]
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
    assert verdict.reached == labels(files, "cover", PROOFS[name].ordered)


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
    files = changed(files, "popcheck_formal_streams.sv", "(&s_rules", "(m_axis_tready && &s_rules")

    assert sby(files, "prove").passed
    assert "output_waits_then_leaves" in sby(files, "cover").failed


def test_rtl_that_does_not_compile_is_neither_a_pass_nor_a_failure(sby):
    files = changed(proof_files(PROOFS["skid"]), "popcheck_skid.sv", "endmodule", "")

    with pytest.raises(RuntimeError, match="no verdict"):
        sby(files, "prove")
