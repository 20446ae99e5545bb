"""What counts as a kill, and what does not."""

import json
import re
from dataclasses import replace

import pytest

import popcheck
from popcheck.model.errors import InputError
from popcheck.model.io.files import OutFolder
from popcheck.scripts.cli import run
from popcheck.scripts.mutation import folder_campaign
from popcheck.scripts.mutation.memory_campaign import memory_campaign
from popcheck.scripts.mutation.rtl_campaign import corner_trials, rtl_campaign
from popcheck.scripts.mutation.rtl_faults import Mutant
from popcheck.scripts.mutation.trials import TrialRunner
from popcheck.scripts.regression.corners import corner
from popcheck.scripts.regression.pool import open_pool
from popcheck.scripts.regression.result_cache import ResultCache
from popcheck.tb.checking.failure import Failure

FILE = "popcheck_argmax.sv"
TIE = ("VALUE_W] > earlier", "VALUE_W] >= earlier")


@pytest.fixture
def runner(tmp_path):
    with open_pool(1) as pool:
        yield TrialRunner(pool, ResultCache(OutFolder(tmp_path)), 300)


def planted(trial, old, new):
    assert old in trial.files[FILE]
    return Mutant(FILE, "operator", 1, old, new, trial.files[FILE].replace(old, new))


@pytest.mark.slow
def test_only_a_failed_check_is_a_kill(runner, sim):
    (trial,) = corner_trials(["argmax_signed"], sim, 0)
    mutants = [
        planted(trial, *TIE),
        planted(trial, "!last || free", "free || !last"),
        planted(trial, "!last || free", "|| free"),
        planted(trial, "[INDEX_W-1:0];\n    end", "[INDEX_W:0];\n    end"),  # Icarus would take it
        planted(trial, "endmodule", "initial $fatal;\nendmodule"),
    ]
    score = rtl_campaign(runner, mutants, [trial], {})
    assert [v.status for v in score.verdicts] == [
        "killed",
        "survived",
        *["invalid"] * 2,
        "undecided",
    ]
    assert not score and score.rate(True) == 1 / 3

    reasons = {mutant.name: "same: order" for mutant in mutants}
    score = rtl_campaign(runner, mutants[:3], [trial], reasons)
    assert [v.status for v in score.verdicts] == ["killed", "equivalent", "invalid"]
    assert score and (score.rate(True), score.rate(False)) == (0.5, 1)


def test_a_design_that_fails_unharmed_kills_nothing(runner, sim):
    (trial,) = corner_trials(["argmax_signed"], sim, 0)
    mutant = planted(trial, *TIE)
    score = rtl_campaign(
        runner, [mutant], [replace(trial, files={**trial.files, FILE: mutant.text})], {}
    )
    assert not score and not score.verdicts and "output_data" in score.baseline


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (None, "survived"),
        (Failure("popcount", "layer9"), "survived"),
        (Failure("simulator", "layer0"), "undecided"),
    ],
)
def test_a_memory_fault_must_be_seen_in_its_own_layer(runner, sim, failure, status):
    (trial,) = corner_trials(["xnor"], sim, 0)
    runner.failure = lambda given, files: failure if given.files != files else None
    score = memory_campaign(runner, trial, 3)
    assert not score and score.counts[status] == 3


@pytest.mark.slow
def test_a_models_faults_are_caught_and_a_second_run_resumes(tmp_path, sim):
    network, _ = corner("tables", 0)
    first = popcheck.mutate(network, count=4, out=tmp_path, sim=sim, workers=1)
    assert first and [v.name for v in first.verdicts] == ["layer0", "layer1"] * 2
    # No simulation could end in this time.
    assert popcheck.mutate(network, count=4, out=tmp_path, sim=sim, timeout=1e-9) == first


@pytest.mark.slow
def test_faults_in_tfc_are_caught_in_every_layer(shared, tmp_path, sim):
    if sim == "icarus":
        pytest.skip("TFC takes Icarus minutes")
    model = shared / "models/qonnx/TFC_1W1A.onnx"
    assert (
        run(["mutate", str(model), "--count", "10", "--workers", "1", "--out", str(tmp_path)]) == 0
    )
    verdicts = json.loads((tmp_path / "report.json").read_text())["verdicts"]
    layers = len(popcheck.load_model(model).network.layers)
    assert len({v["name"] for v in verdicts if v["status"] == "killed"}) == layers


@pytest.mark.slow
def test_a_survivor_in_a_folder_is_judged_by_its_netlist(runner, monkeypatch):
    """The bench is made blind, so each fault reaches the netlist's run."""
    (trial,) = corner_trials(["argmax_signed"], "verilator", 0)
    monkeypatch.setattr(folder_campaign, "_NETLIST_CYCLES", 2**12)
    runner.failure = lambda given, _: None if type(given) is type(trial) else given()
    for (old, new), status in (
        (TIE, "survived"),
        (("!last || free", "free || !last"), "equivalent"),
    ):
        faulty = replace(trial, files={**trial.files, FILE: planted(trial, old, new).text})
        assert folder_campaign.fate(runner, faulty, trial)[0] == status


@pytest.mark.slow
def test_faults_are_planted_in_the_folders_of_random_networks(tmp_path):
    score = popcheck.mutate(folders=True, count=2, out=tmp_path, workers=1)
    assert score and {each.design for each in score.verdicts} == {"network 10000"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"count": 0}, "above 0"), ({"module": ["fifi"]}, "'fifo'"), ({"target_cycles": 4}, "MODEL")],
)
def test_bad_options_are_refused(tmp_path, sim, options, complaint):
    with pytest.raises(InputError, match=complaint):
        popcheck.mutate(out=tmp_path, sim=sim, **options)


@pytest.mark.slow
@pytest.mark.parametrize("every", [1, 2])
def test_each_register_after_a_lut_layer_adds_a_cycle(sim, every):
    """The bench checks values and rates, so a register more or less would pass it."""
    network, _ = corner("tables", 0)
    report = popcheck.verify(network, register_every=every, limit=4, sim=sim, workers=1)
    assert report and report.latency_cycles == 1 + len(network.layers) // every


@pytest.mark.slow
@pytest.mark.parametrize("ring", ["2 ** ADDR_W", "2 * ADDR_W"])
def test_a_window_may_have_a_far_larger_ring_than_it_needs(sim, tmp_path, ring):
    """No generated design has one, so the bench cannot tell whether positions leave room for it."""
    network, _ = corner("window_deep_ring", 0)
    popcheck.build(network, out=tmp_path)
    for name, pattern, new in (
        ("popcheck_top_layer0.sv", r"ADDR_W\(\d+\)", "ADDR_W(9)"),
        ("popcheck_window.sv", r"REACH \+ 2 \*\* ADDR_W", f"REACH + {ring}"),
    ):
        (tmp_path / name).write_text(re.sub(pattern, new, (tmp_path / name).read_text()))
    assert popcheck.verify(network, rtl=tmp_path, limit=8, sim=sim).passed == ("**" in ring)
