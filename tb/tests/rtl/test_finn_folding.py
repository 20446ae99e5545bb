"""Folding files as FINN writes them, read as FINN reads them."""

import numpy as np
import pytest

from popcheck import InputError, Network
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.finn_folding import read_folds
from popcheck.rtl.generate.options import Fold

RNG = np.random.default_rng(0)
NETWORK = Network((random_matvec(RNG, 6, 10), random_matvec(RNG, 4, 6, out_type=None)))
MIXED = {"MVAU_rtl_0": {}, "MVAU_hls_0": {}}


@pytest.mark.parametrize(
    "kind",
    [
        "ElementwiseAdd_hls",
        "ElementwiseMul",
        "Reshape_rtl",
        "Reshape",
        "FMPadding_Pixel_hls",
        "Requant_rtl",
        "InnerShuffle_rtl",
        "IODMA_hls",
        "GlobalAccPool_Batch",
        "NotInventedYet_rtl",
    ],
)
def test_other_nodes_change_nothing(kind):
    assert read_folds(NETWORK, {f"{kind}_0": {"PE": 3}} | MIXED) == {0: Fold(), 1: Fold()}


@pytest.mark.parametrize(
    ("default", "pes"),
    [
        ([2, ["MVAU_hls"]], [1, 2]),
        ([2, "MVAU_rtl"], [2, 1]),
        ([2, ["MVAU_rtl"], 3, ["MVAU_hls", "Thresholding_rtl"]], [2, 3]),
        ([2, ["MVAU"], 3, ["MatrixVectorActivation", "Thresholding_hls"]], [1, 1]),
        ([2, "all"], [2, 2]),
        ([2, ["all"]], [2, 2]),
    ],
)
def test_defaults_apply_to_the_kinds_that_they_name(default, pes):
    folds = read_folds(NETWORK, MIXED | {"Defaults": {"PE": default}})
    assert [fold.pe for fold in folds.values()] == pes


def test_a_default_for_all_may_be_of_no_use_to_a_matrix_but_not_misspelt():
    defaults = {"slr": [-1, ["all"]], "depth_trigger_bram": [512, "all"]}
    assert read_folds(NETWORK, MIXED | {"Defaults": defaults}) == {0: Fold(), 1: Fold()}
    with pytest.raises(InputError, match="Defaults: unknown key 'SMID'"):
        read_folds(NETWORK, MIXED | {"Defaults": {"SMID": [2, "all"]}})


def test_a_misspelt_matrix_is_named():
    with pytest.raises(InputError, match="'MVA_hls_1'"):
        read_folds(NETWORK, {"MVAU_hls_0": {}, "MVA_hls_1": {"PE": 2, "SIMD": 2}})
