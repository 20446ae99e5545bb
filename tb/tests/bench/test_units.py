"""Faults in the units that requantize, search, group, sum and gather."""

import numpy as np
import pytest

import popcheck
from popcheck.model.datatypes import BINARY
from popcheck.model.io.files import OutFolder
from popcheck.model.layers import Requantize, Threshold
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.planner import plan
from popcheck.scripts.mutation.memory_faults import flips
from popcheck.scripts.regression.corners import corner

SLIPS = {
    "requantize_signed": ("requantize", "!= PARITY", "== PARITY"),
    "search_signed": ("search", ">= $signed(step)", "> $signed(step)"),
    "grouped_parts": ("sum_pool", "tap == '0 && part == '0", "tap == '0"),
    "sum_pool_signed": ("sum_pool", ".SIGNED(SIGNED)", ".SIGNED(0)"),
    "gather_parts": ("gather", "= !held[1]", "= 1'b1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_in_a_unit_is_named(name, tmp_path):
    (network, hardware), (module, old, new) = corner(name, 0), SLIPS[name]
    files = folder_files(plan(network, hardware), name)
    OutFolder(tmp_path).write(files)
    assert popcheck.verify(network, rtl=tmp_path, sim="icarus", limit=1).passed

    file = f"popcheck_{module}.sv"
    OutFolder(tmp_path).write({file: files[file].replace(old, new)})
    failure = popcheck.verify(network, rtl=tmp_path, sim="icarus", limit=1).first_failure
    assert (failure.check, failure.layer) == ("output_data", "layer0")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["requantize_signed", "search_signed", "depthwise", "gather_parts"]
)
def test_a_flipped_bit_alters_the_layer_just_if_it_is_said_to(name, tmp_path, sim):
    network, hardware = corner(name, 0)
    design, found = plan(network, hardware), []
    x = network.in_type.random(np.random.default_rng(0), (600, network.in_size))
    for _, flip in zip(range(10), flips(design, 0), strict=False):
        OutFolder(tmp_path).write(flip.applied(folder_files(design, name)))
        report = popcheck.verify(network, x, rtl=tmp_path, sim=sim)
        found.append((flip.alters, not report.passed))
    assert all(said == seen for said, seen in found) and any(said for said, _ in found)


@pytest.mark.parametrize(("old", "new"), [("< LEAST", "< LEAST - 1"), ("> MOST", "> MOST + 1")])
def test_the_first_level_that_saturates_is_driven(old, new, tmp_path):
    wide, int8 = popcheck.DataType.of(30, True), popcheck.DataType.of(8, True)
    network = popcheck.Network((Requantize([3], [1234567], 5, (-128, 127), wide, int8),))
    files = folder_files(plan(network), "wide")
    files["popcheck_requantize.sv"] = files["popcheck_requantize.sv"].replace(old, new)
    OutFolder(tmp_path).write(files)
    failure = popcheck.verify(network, rtl=tmp_path, sim="icarus", limit=1).first_failure
    assert (failure.check, failure.run) == ("output_data", "directed layer0")


def test_a_layer_may_cut_its_inputs_vectors_into_shorter_rows():
    rng = np.random.default_rng(0)
    first = random_matvec(rng, 6, 3, out_type=None)
    network = popcheck.Network((first, Threshold([[1], [2]], first.out_type, BINARY)))
    assert popcheck.verify(network, target_cycles=18, sim="icarus", limit=1).passed
