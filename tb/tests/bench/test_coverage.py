"""The bins fill when the runs are steered, stay empty when they are not, and are in the plan."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popcheck
from popcheck import DataType, Network
from popcheck.model.datatypes import BINARY, TERNARY
from popcheck.model.layers import Add, Concat
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.threshold import Threshold
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.options import Fold
from popcheck.scripts.regression.corners import CORNERS, corner
from popcheck.tb.checking.coverage import BUFFERS, REFUSAL, RESETS, STALLS
from popcheck.tb.kinds import lut
from popcheck.tb.kinds.base import MovingKind, kind_of
from popcheck.tb.stimulus import directed, plan
from popcheck.tb.stimulus.frames import random_operands
from popcheck.tb.stimulus.random_networks import random_network

TESTS = Path(__file__).parents[1]
GROUPS = {BUFFERS, REFUSAL, RESETS, STALLS}
KINDS_GROUPS = {
    group
    for name in CORNERS
    for layer in corner(name, 0)[0].layers
    for group in kind_of(layer).bins()
}


def groups_of(network):
    return GROUPS.union(*(kind_of(layer).bins() for layer in network.layers))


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
    assert report.passed and set(report.coverage) == groups_of(network())
    assert {
        name for name, bins in report.coverage.items() if bins["hit"] != bins["reachable"]
    } == set()
    assert report.coverage["table addresses"]["reachable"] == 64  # one wire drives two pins


def test_weak_stimulus_leaves_holes_and_fails(sim, monkeypatch):
    def one_frame(env, *_):
        return [np.zeros((1, env.links[0].stream.size), np.int8)]

    monkeypatch.setattr(plan, "DirectedFrames", one_frame)
    monkeypatch.setattr(plan, "_cuts", lambda *_: ())
    monkeypatch.setattr(plan, "_random", one_frame)
    report = popcheck.verify(network(), folding=FOLDING, limit=4, sim=sim)
    holes = {name for name, bins in report.coverage.items() if bins["hit"] < bins["reachable"]}
    assert holes == groups_of(network()) and not report.passed


def test_one_hole_fails_a_design_that_is_otherwise_right(sim, monkeypatch):
    monkeypatch.setattr(lut, "every_address", lambda *_: ())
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
    assert named - tests == GROUPS | KINDS_GROUPS


@given(st.integers(0, 10_000))
def test_each_kinds_directed_rows_hit_all_of_its_bins(seed):
    for layer in random_network(seed)[0].layers:
        kind, rng = kind_of(layer), np.random.default_rng(seed)
        seen, cuts = (
            random_operands(layer.operands, 2, rng),
            np.cumsum([n for n, _ in layer.operands]),
        )
        reachable = kind.bins()
        hit = {group: np.zeros_like(bins) for group, bins in reachable.items()}
        holes = []
        for rows in (seen[:1], seen, *kind.directed(rng, seen)):
            kind.see(hit, *np.split(rows, cuts[:-1], axis=1))
            holes.append(sum(np.sum(bins & ~hit[group]) for group, bins in reachable.items()))
        assert holes[-1] == 0
        if all(dtype.steps for _, dtype in layer.operands) and isinstance(layer, Add | Concat):
            assert holes[0]


def test_a_kind_that_lacks_a_part_cannot_be_made():
    class Forgetful(MovingKind):
        example = proofs = None

    with pytest.raises(TypeError, match="corners"):
        Forgetful(network().layers[0], Fold())
