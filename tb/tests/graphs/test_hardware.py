"""Graphs equal qonnx at the pins, keep their rate, and say what is wrong when they do not."""

import json
import re

import numpy as np
import onnx
import pytest

import popcheck
from popcheck import Network
from popcheck.model.datatypes import BINARY, BIPOLAR
from popcheck.model.layers import Concat, MatVec
from popcheck.scripts.reports.text import text, verdict

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
slow = pytest.mark.slow


@pytest.fixture
def saved(examples, tmp_path):
    def save(name):
        onnx.save((graph := examples(name)).model(), tmp_path / "net.onnx")
        return graph, tmp_path / "net.onnx"

    return save


@pytest.mark.parametrize(
    ("name", "cycles"),
    [
        pytest.param("residual", 200, marks=slow),
        ("nested", 1),
        ("three_way", 180),
        *(pytest.param("residual", cycles, marks=slow) for cycles in (36, 2000)),
        *(pytest.param("nested", cycles, marks=slow) for cycles in (7, 200)),
        *(pytest.param("three_way", cycles, marks=slow) for cycles in (360, 2000)),
    ],
)
def test_the_pins_equal_qonnx_under_heavy_stalls_at_the_predicted_rate(saved, sim, name, cycles):
    graph, path = saved(name)
    report = popcheck.verify(path, graph.x, target_cycles=cycles, stall=0.8, sim=sim)
    assert report.passed, report.first_failure
    np.testing.assert_array_equal(report.scores, graph.by_qonnx())
    assert report.cycles_per_frame == report.predicted_cycles_per_frame <= cycles


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cycles", "check"), [("residual", 200, "hang"), ("nested", 1, "cycles_per_frame")]
)
def test_a_short_paths_buffer_that_is_cut_to_one_beat_is_named(
    saved, sim, tmp_path, name, cycles, check
):
    graph, path = saved(name)
    design = popcheck.build(path, out=tmp_path / "rtl", target_cycles=cycles).design
    short = max(
        (each for each in design.instances if "_in" in each.name), key=lambda e: e.depth
    ).name
    top = tmp_path / "rtl/popcheck_top.sv"
    top.write_text(re.sub(rf"DEPTH\(\d+\)(\s+\) {short} )", r"DEPTH(1)\1", top.read_text()))
    report = popcheck.verify(path, graph.x, rtl=tmp_path / "rtl", sim=sim)
    assert (report.first_failure.check, report.first_failure.layer) == (check, short)
    assert f"{short} has DEPTH 1" in verdict(report)


def test_the_first_wrong_layer_in_the_graph_is_named_beside_its_source(saved, sim, tmp_path):
    """The projection, which comes later in the graph, gives its wrong value sooner."""
    graph, path = saved("residual")
    network = popcheck.build(path, out=tmp_path / "rtl", target_cycles=200).design.network
    _, _, _, _, inner, projection, _ = (n for n in network.nodes if hasattr(n.layer, "weights"))
    for node in (inner, projection):
        first, rest = (
            (image := tmp_path / f"rtl/{node.name}_weights.hex").read_text().split("\n", 1)
        )
        image.write_text(f"{int(first, 16) ^ 1:x}\n{rest}")
    report = popcheck.verify(path, graph.x, rtl=tmp_path / "rtl", sim=sim, out=tmp_path / "out")
    assert f"failed at {inner.name} ({inner.layer.origin})" in verdict(report)
    assert re.search(rf"^{inner.name} +{inner.layer.origin} +layer", text(report), re.MULTILINE)
    entry = json.loads((tmp_path / "rtl/folding.json").read_text())["MVAU_4"]
    assert (entry["layer"], entry["source"]) == (inner.name, inner.layer.origin)
    edges = (tmp_path / "out/report.html").read_text().count('class="edge"')
    assert edges == sum(len(node.inputs) for node in network.nodes)


@pytest.mark.parametrize(
    ("module", "old", "new", "role"),
    [
        ("fork", "& ~sent;", ";", "input_fork"),
        pytest.param("join", "(&s_axis_tvalid)", "(s_axis_tvalid[0])", "layer", marks=slow),
        pytest.param("add", "? sum - term", "? sum + term", "layer", marks=slow),
    ],
)
def test_a_fault_in_a_fork_or_join_is_named(saved, sim, tmp_path, module, old, new, role):
    graph, path = saved("nested")
    popcheck.build(path, out=tmp_path / "rtl", target_cycles=7)
    file = tmp_path / f"rtl/popcheck_{module}.sv"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    failure = popcheck.verify(path, graph.x, rtl=tmp_path / "rtl", sim=sim).first_failure
    assert failure.check in (
        "link_data",
        "output_data",
        "unknown_value",
    ) and failure.layer.startswith(role)


@slow
def test_a_graph_is_synthesised_and_split_between_its_blocks(net, tmp_path):
    g = net(6)
    x = g.relu(g.dense(g.quant("x"), 6))
    g.scores(g.node("Concat", g.node("Sub", g.quant(g.dense(x, 6)), x), x, axis=1))
    onnx.save(g.model(), path := tmp_path / "net.onnx")
    whole = popcheck.synth(path, g.x, target="ice40", route=False, out=tmp_path / "whole")
    assert whole and whole.netlist_verified_frames == len(g.x)
    budget = whole.luts - whole.layers["layer0"].luts // 2
    chunks = popcheck.split(path, g.x, luts=budget, target="ice40", route=False, out=tmp_path / "s")
    assert chunks and len(chunks.chunks) == 2
    with pytest.raises(popcheck.InputError, match=r"the block from layer1 \(MatMul_\d+\) to"):
        popcheck.split(path, luts=whole.luts // 3, target="ice40", route=False, out=tmp_path / "s")


@pytest.mark.parametrize("link", ["layer0_fork1", pytest.param("layer1_width", marks=slow)])
def test_rare_values_go_through_each_fork_and_converter(sim, tmp_path, link):
    """The link loses the top bit of a sum, which only one input in 2 ** 32 sets."""
    sums = MatVec(np.ones((4, 32)), BIPOLAR, BIPOLAR)
    copy = MatVec(np.eye(4), BINARY, sums.out_type)
    layers = sums, copy, Concat((4, 4), (copy.out_type, sums.out_type))
    network = Network(layers, reads=(("input",), ("layer0",), ("layer1", "layer0")))
    popcheck.build(network, out=tmp_path, folding={"MVAU_0": {"SIMD": 8}, "MVAU_1": {"SIMD": 2}})
    top = (tmp_path / "popcheck_top.sv").read_text()
    lost = re.sub(rf"(m_axis_tdata\([^)]*){link}_tdata", r"\1whole", top)
    declared = re.search(rf"logic \[(\d+):0\] {link}_tdata;", top)
    cut = f"{declared[0]} logic [{declared[1]}:0] whole; assign {link}_tdata = whole & ~(1 << 5);"
    (tmp_path / "popcheck_top.sv").write_text(lost.replace(declared[0], cut))
    report = popcheck.verify(network, rtl=tmp_path, sim=sim, limit=1)
    assert f"directed {link}" in [run["name"] for run in report.runs if run["failure"]]
