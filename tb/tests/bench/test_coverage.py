"""The bins fill when the runs are steered, stay empty when they are not, and are in the plan."""

import re
from pathlib import Path

import numpy as np

import popcheck
from popcheck import DataType, Network
from popcheck.model.datatypes import BINARY, TERNARY
from popcheck.model.layers import Lut, Threshold
from popcheck.model.synthetic import random_matvec
from popcheck.tb import directed, plan
from popcheck.tb.coverage import BUFFERS, REFUSAL, RESETS, STALLS, VALUE_GROUPS

TESTS = Path(__file__).parents[1]
GROUPS = {*VALUE_GROUPS, BUFFERS, REFUSAL, RESETS, STALLS}


def network():
    rng = np.random.default_rng(0)
    first = random_matvec(rng, 9, 14, DataType.parse("INT4"), TERNARY, TERNARY)
    sums = random_matvec(rng, 6, 9, TERNARY, TERNARY, None)
    steps = Threshold(rng.integers(-3, 4, (6, 1)), sums.out_type, BINARY)
    return Network(
        (
            first,
            sums,
            steps,
            Lut([[0, 1, 2, 3, 4, 5, 0]], BINARY.random(rng, (1, 128)), 6, BINARY, BINARY),
        )
    )


FOLDING = {"MVAU_0": {"PE": 2, "SIMD": 5}, "MVAU_1": {"PE": 2, "SIMD": 2}}


def test_every_reachable_bin_is_hit(sim):
    report = popcheck.verify(network(), folding=FOLDING, limit=4, sim=sim)
    assert report.passed and set(report.coverage) == GROUPS
    assert {
        name for name, bins in report.coverage.items() if bins["hit"] != bins["reachable"]
    } == set()
    assert report.coverage["table addresses"]["reachable"] == 64  # one wire drives two pins


def test_weak_stimulus_leaves_holes_and_fails(sim, monkeypatch):
    def one_frame(layer, *_):
        return [np.full((1, layer.in_len), 0, np.int8)]

    monkeypatch.setattr(plan, "DirectedFrames", one_frame)
    monkeypatch.setattr(plan, "_cuts", lambda *_: ())
    monkeypatch.setattr(plan, "_random", lambda station, *_: one_frame(station.network.layers[0]))
    report = popcheck.verify(network(), folding=FOLDING, limit=4, sim=sim)
    holes = {name for name, bins in report.coverage.items() if bins["hit"] < bins["reachable"]}
    assert holes == GROUPS and not report.passed


def test_one_hole_fails_a_design_that_is_otherwise_right(sim, monkeypatch):
    monkeypatch.setattr(directed, "every_address", lambda *_: ())
    monkeypatch.setattr(directed, "_RANDOM_VALUES", 0)
    monkeypatch.setattr(
        plan, "DirectedFrames", lambda *given: list(directed.DirectedFrames(*given))
    )
    failure = popcheck.verify(network(), folding=FOLDING, limit=4, sim=sim).first_failure
    assert (failure.check, failure.layer) == ("coverage", "layer3")


def test_the_plan_names_real_tests_and_every_bin():
    page = (TESTS.parents[1] / "docs/test-plan.md").read_text().partition("| Feature |")[2]
    named = set(re.findall(r"`([^`]+)`", page))
    tests = {
        name
        for path in TESTS.rglob("test_*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    assert named - tests == GROUPS
