"""Which differences are ties, which ties fail a run, and what the verdict then says."""

import json
import shlex
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popcheck
from popcheck.model.io.data import Data
from popcheck.model.ties import Allowance, compare_sources
from popcheck.scripts.cli import run
from popcheck.scripts.regression.cases import make_case
from popcheck.scripts.regression.matrix import read_matrix
from popcheck.scripts.reports.report import source_failure
from popcheck.scripts.reports.text import apart_from
from popcheck.tb.random_graphs import import_graph
from popcheck.tb.random_graphs.builder import Chain

FRAMES = 200


def binarized(*sizes):
    """As Brevitas's stock binary quantizers give it: sums of hundredths that are often zero."""
    rng = np.random.default_rng(0)
    chain = Chain(rng.choice([-1, 1], (FRAMES, sizes[0])))
    for rows in sizes[1:]:
        weights = rng.normal(size=(chain.values.shape[1], rows))
        chain.then("BipolarQuant", 0.1).then("MatMul", chain.node("BipolarQuant", weights, 0.1))
    return chain


def compared(chain, y=None, accept=None):
    model = import_graph(chain.model(), chain.x)
    return model, compare_sources(model, Data(chain.x, y), Allowance.parse(accept))


def test_last_bits_are_no_tie_and_the_verdict_is_silent_on_them():
    chain = binarized(32, 3).then("Add", [0, 0.003, 0.007])

    _, found = compared(chain, np.zeros(FRAMES, int))

    assert found.rounded > FRAMES / 2
    assert (found.mismatches, found.ties.frames, apart_from(found.ties)) == (0, 0, "")


def test_a_last_bit_counts_once_it_changes_a_label_but_only_of_classes():
    chain = binarized(32, 10)
    model, classes = compared(chain, np.zeros(FRAMES, int))
    changed = np.sum(chain.values.argmax(1) != model.network.predict(chain.x)[1])

    assert classes.ties.counted == classes.ties.labels_changed == classes.ties.frames == changed > 0
    assert (classes.ties.hidden_changed, classes.ties.first_layer) == (0, None)
    assert compared(chain)[1].ties.frames == 0


def test_ties_are_reported_as_the_source_has_them():
    chain = binarized(32, 16, 4)
    model, found = compared(chain, np.zeros(FRAMES, int))
    scores, labels = model.network.predict(chain.x)
    ours = model.network.activations(model.network.encode(chain.x))["layer0"]
    hidden = np.any(np.sign(chain.known["BipolarQuant_3"]) != ours, axis=1)
    changed = chain.values.argmax(1) != labels

    assert found.ties.hidden_changed == hidden.sum() > 0
    assert found.ties.labels_changed == found.ties.counted == changed.sum() > 0
    assert (found.ties.frames, found.ties.first_layer) == (np.sum(hidden | changed), "layer0")
    assert found.ties.largest_score_difference == pytest.approx(abs(chain.values - scores).max())
    assert source_failure(found, True).frame == changed.argmax()


@pytest.mark.parametrize(
    ("ending", "y", "classes"),
    [
        (None, None, False),
        ("Sigmoid", None, False),
        (None, np.arange(FRAMES), False),
        (None, np.arange(FRAMES) % 4, True),
        ("Softmax", None, True),
        ("ArgMax", None, True),
    ],
)
def test_the_data_or_the_graph_shows_classes(ending, y, classes):
    chain = binarized(32, 16, 4)
    if ending:
        chain.then(ending, **{"axis": 1} if classes else {})

    ties = compared(chain, y)[1].ties

    assert ties.classes == classes
    assert ties.counted == ties.labels_changed if classes else ties.counted > ties.labels_changed


@pytest.mark.parametrize(("span", "counts"), [(1, True), (100, False)])
def test_without_classes_a_tie_counts_past_a_hundredth_of_the_span(span, counts):
    _, found = compared(binarized(32, 16, 2).then("Add", [0, span]))

    assert found.ties.hidden_changed
    assert bool(found.ties.counted) == bool(source_failure(found, True)) == counts


def test_the_last_bits_of_a_single_score_do_not_count():
    chain = binarized(32, 1)
    model = import_graph(chain.model())
    frame = np.flatnonzero(chain.values != model.network.predict(chain.x)[0])[:1]

    found = compare_sources(model, Data(chain.x[frame]))

    assert (found.rounded, found.ties.frames) == (1, 0)


def test_a_frame_counts_once_however_many_sources_tie_in_it():
    chain = binarized(32, 16, 4)
    model, once = compared(chain)
    twin = import_graph(chain.model()).sources[0]
    twin.name = "twin"

    twice = compare_sources(replace(model, sources=(*model.sources, twin)), Data(chain.x))

    assert twice.ties == once.ties


def test_a_waiver_covers_as_many_frames_as_it_says_and_no_mismatch():
    chain = binarized(32, 16, 4).then("ArgMax", axis=1)
    model, found = compared(chain)
    count = found.ties.counted
    for accept in (count - 1, f"{count / 2 - 0.01}%"):
        assert source_failure(compared(chain, accept=accept)[1], True).check == "source_tie"
    for accept in (count, str(count), f"{count / 2}%"):
        assert source_failure(compared(chain, accept=accept)[1], True) is None

    wrong = replace(model, network=replace(model.network, label_rule="last_argmax"))
    found = compare_sources(wrong, Data(chain.x), Allowance.parse("100%"))
    assert source_failure(found, True).check == "source_mismatch"


@pytest.mark.parametrize("text", ["", "-1", "1.5", "101%", "-1%", "nan%", "%", "all", True, 0.5])
def test_a_bad_allowance_is_refused_before_any_work(text):
    with pytest.raises(popcheck.InputError, match="--accept-ties"):
        popcheck.verify("missing.onnx", accept_ties=text)
    with pytest.raises(popcheck.InputError, match="--accept-ties"):
        popcheck.verify_dut("missing.toml", accept_ties=text)


@given(st.integers(0, 10_000), st.integers(1, 10**7))
def test_a_percentage_is_never_rounded_up(hundredths, frames):
    assert Allowance.parse(f"{hundredths / 100:.2f}%").of(frames) == hundredths * frames // 10_000


def test_a_matrix_passes_its_allowance_on(tmp_path):
    matrix = tmp_path / "matrix.toml"
    (tmp_path / "m.onnx").touch()
    matrix.write_text('[[graph]]\naccept_ties = 2\n[[model]]\nmodel = "m.onnx"\naccept_ties = "1%"')
    assert [make_case(job).options["accept_ties"] for job in read_matrix(matrix)] == [2, "1%"]

    matrix.write_text('[[graph]]\naccept_ties = "some"')
    with pytest.raises(popcheck.InputError, match=r"matrix\.toml.*accept-ties some"):
        read_matrix(matrix)


def test_verify_fails_on_a_changed_label_until_it_is_waived(tmp_path, monkeypatch, capsys, sim):
    monkeypatch.chdir(tmp_path)
    chain = binarized(32, 16, 4)
    onnx.save(chain.model(), "net.onnx")
    data = (chain.x, chain.values.argmax(1))
    popcheck.build("net.onnx", out="rtl")

    report = popcheck.verify("net.onnx", data, rtl="rtl", out="o", sim=sim, accept_ties=1)

    count, message = np.sum(report.labels != data[1]), str(report.first_failure)
    assert not report and report.ties.labels_changed == count > 1
    assert "the RTL is exact" in message and message.endswith(f"--accept-ties {count}")
    assert message in (tmp_path / "o/junit.xml").read_text()
    assert "--accept-ties 1 " in report.replay

    assert run([*shlex.split(report.replay)[1:-1], "--accept-ties", str(count)]) == 0
    assert f"{count} of which change the label: waived by --accept-ties" in capsys.readouterr().out
    assert json.loads((tmp_path / "o/report.json").read_text())["ties"]["accepted"] == count

    image = tmp_path / "rtl/layer1_weights.hex"
    image.write_text("0\n" * len(image.read_text().splitlines()))
    broken = popcheck.verify("net.onnx", data, rtl="rtl", sim=sim)
    assert not broken and "exact" not in str(broken.first_failure)


def test_ties_are_not_blamed_while_outputs_are_missing():
    assert source_failure(compared(binarized(32, 16, 4))[1], rtl_passed=False) is None


def test_predict_and_build_only_print_ties(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chain = binarized(32, 16, 4)
    onnx.save(chain.model(), "net.onnx")
    np.savez("data.npz", x=chain.x)

    for command in (["predict", "--data", "data.npz"], ["build"]):
        assert run([*command, "net.onnx"]) == 0
        assert "apart from float ties in" in capsys.readouterr().out
