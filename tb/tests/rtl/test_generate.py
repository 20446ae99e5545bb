"""Packing, folding and the files of an RTL folder. Nothing here simulates."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.window import Window
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.finn_folding import folds_json, read_folds
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.generate.planner import plan
from popcheck.rtl.generate.streams import Stream, to_ints
from popcheck.tb.stimulus.random_networks import random_network

INT4 = DataType.parse("INT4")


def two_layers():
    rng = np.random.default_rng(0)
    return Network((random_matvec(rng, 6, 10), random_matvec(rng, 4, 6, out_type=None)))


@given(st.integers(1, 20), st.booleans(), st.integers(1, 40), st.integers(1, 40))
def test_packing_round_trips(bits, signed, length, lanes):
    stream = Stream(DataType.of(bits, signed), 2 * length, length, lanes)
    frames = stream.dtype.random(np.random.default_rng(0), (3, stream.size))
    assert len(stream.pack(frames)) == 3 * stream.beats
    assert np.array_equal(stream.unpack(stream.pack(frames)), frames)


def test_lane_0_is_lowest_and_minus_one_does_not_spill():
    assert to_ints(Stream(BIPOLAR, 3, 3, 1).pack(np.array([[-1, 1, -1]]))) == [0, 1, 0]
    assert to_ints(Stream(INT4, 3, 3, 2).pack(np.array([[-1, 0, -8]]))) == [0x0F, 0x08]


@given(st.integers(1, 24), st.integers(1, 24), st.integers(1, 600))
def test_the_folding_is_the_cheapest_that_meets_the_target(rows, columns, target):
    design = plan(
        Network((random_matvec(np.random.default_rng(0), rows, columns),)), Hardware(target)
    )
    lanes = [
        pe * simd
        for pe in range(1, rows + 1)
        for simd in range(1, columns + 1)
        if -(-rows // pe) * -(-columns // simd) <= target
    ]
    assert design.cycles <= target
    assert design.options.folds[0].pe * design.options.folds[0].simd == min(lanes)


@given(st.integers(0, 10_000), st.integers(0, 300))
def test_every_unit_meets_the_target_or_the_least_is_named(seed, target):
    network = random_network(seed)[0]
    try:
        assert plan(network, Hardware(target)).cycles <= target
    except InputError as error:
        least = int(str(error).split("needs at least ")[1].split()[0])
        assert target < least == plan(network, Hardware(least)).cycles


def test_finn_folding_files_are_read():
    settings = {
        "Defaults": {"SIMD": [2, ["all"]], "ram_style": ["auto", ["Thresholding_hls"]]},
        "Thresholding_rtl_0": {"PE": 49},
        "MVAU_hls_1": {"PE": 4, "mem_mode": "external"},
        "MVAU_hls_0": {"pe": 3, "SIMD": 5, "ram_style": "block", "resType": "lut"},
        "LabelSelect_hls_0": {"PE": 1},
    }
    folds = read_folds(two_layers(), settings)
    assert folds == {0: Fold(3, 5), 1: Fold(4, 2, streamed=True)}
    assert read_folds(two_layers(), json.loads(folds_json(two_layers(), folds))) == folds


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"MVAU_0": {"SMID": 2}}, r"MVAU_0, which is layer0: unknown key 'SMID'"),
        ({"MVAU_0": {"PE": 7}}, "PE must be a whole number from 1 to 6"),
        ({"MVAU_1": {"SIMD": "2"}}, "SIMD must be a whole number"),
        ({"MVAU_1": {"mem_mode": "extern"}}, "mem_mode 'extern'"),
        ({"MVAU_2": {}}, "lists 3 MVAU nodes"),
        ({"MVUA_2": {}}, "unknown node 'MVUA_2'"),
    ],
)
def test_a_bad_folding_names_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        read_folds(two_layers(), {"MVAU_0": {}, "MVAU_1": {}} | change)


def test_sizes_past_the_limits_are_refused_before_anything_is_allocated():
    with pytest.raises(InputError, match="weights is past the limit"):
        popcheck.verify_mvtu(10**6, 10**6)
    with pytest.raises(InputError, match="values is past the limit"):
        Window((10**6, 10**6, 3), (3, 3), BIPOLAR)
    with pytest.raises(InputError, match="lanes is past the limit"):
        plan(Network((MatVec(np.ones((512, 512)), BIPOLAR, BIPOLAR),)), Hardware(1))


def test_generated_files_are_the_same_every_time():
    assert folder_files(plan(*random_network(3)), "m") == folder_files(
        plan(*random_network(3)), "m"
    )


def test_users_text_stays_a_comment():
    text = "a\nendmodule */ `define X verilator lint_off \u00e9"
    network = Network((replace(two_layers().layers[0], origin=text),))
    plain, nasty = (folder_files(plan(network), name) for name in ("m", text))
    for name in ("popcheck_top.sv", "popcheck_top_layer0.sv"):
        comment, _, rest = nasty[name].partition("\n")
        assert rest == plain[name].partition("\n")[2]
        assert comment.isascii() and "`" not in comment and " verilator" not in comment
    with pytest.raises(InputError, match="--top"):
        plan(network, Hardware(top="x; y"))


def test_host_buffers_match_the_golden_vectors_and_the_bit_map(tmp_path):
    network = two_layers()
    x = BIPOLAR.random(np.random.default_rng(1), (4, 10))
    popcheck.build(network, x, out=tmp_path, folding={"MVAU_0": {"SIMD": 9}, "MVAU_1": {"PE": 3}})
    built, ports = (
        popcheck.open_build(network, tmp_path),
        json.loads((tmp_path / "streams.json").read_text()),
    )

    def buffer(name, port):
        words = (tmp_path / f"vectors/{name}.mem").read_text().split()
        return b"".join(
            int(word, 16).to_bytes(ports[port]["tdata_bits"] // 8, "little") for word in words
        )

    assert built.pack(x) == buffer("input", "s_axis")
    assert built.pack(x)[2] == (x[0, 9] > 0)
    assert np.array_equal(built.unpack(buffer("output", "m_axis")).scores, network.predict(x)[0])
    with pytest.raises(InputError, match="not whole frames"):
        built.unpack(buffer("output", "m_axis")[:-2])


def test_building_again_drops_stale_files_and_keeps_an_edited_folding(tmp_path):
    popcheck.build(two_layers(), np.ones((1, 10)), out=tmp_path)
    edited = '{"MVAU_0": {"PE": 2}, "MVAU_1": {"SIMD": 3}}'
    (tmp_path / "folding.json").write_text(edited)
    built = popcheck.build(two_layers(), out=tmp_path, folding=tmp_path / "folding.json")
    assert built.design.options.folds[1].simd == 3
    assert (tmp_path / "folding.json").read_text() == edited
    assert not (tmp_path / "vectors/input.mem").exists()
    with pytest.raises(InputError, match=r"folding\.json: was edited"):
        popcheck.build(two_layers(), out=tmp_path)
