"""Inside a design: a failure names its layer, and each layer's module is driven directly."""

import re
import tomllib
from itertools import pairwise

import numpy as np
import pytest

import popcheck
from popcheck.model.datatypes import BINARY, BIPOLAR, DataType
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import Threshold
from popcheck.model.network import Network
from popcheck.scripts.reports.text import verdict

NAMES = "first", "second", "third"
UINT2 = DataType.of(2)


@pytest.fixture
def layers(folder, sim):
    """Verifies layers.v, whose images lie under another machine's paths, from a file list."""
    rng, found = np.random.default_rng(1), []
    for name, shape in zip(NAMES, [(6, 8), (4, 6), (2, 4)], strict=True):
        weights, steps = (
            BIPOLAR.random(rng, shape),
            rng.integers(2, size=(shape[0], 1)) + shape[1] // 2,
        )
        found.append(
            MatVec(
                weights, BIPOLAR, BIPOLAR, Threshold(steps, DataType(0, shape[1]), BIPOLAR), name
            )
        )
        rows = (weights > 0) @ (1 << np.arange(shape[1])) | steps[:, 0] << shape[1]
        (folder / name).mkdir()
        (folder / name / "rows.hex").write_text("".join(f"{row:x}\n" for row in rows))
    (folder / "fault.hex").write_text("0")
    (folder / "files.f").write_text("// the design\n/home/them/project/layers.v\n")
    path = popcheck.draft_dut([folder / "files.f"], out=folder / "draft", sim=sim)

    def verify(fault=0, edit=str):
        (folder / "fault.hex").write_text(str(fault))
        path.with_name("edited.toml").write_text(edit(path.read_text()))
        given = {"model": Network(tuple(found)), "sim": sim, "limit": 32, "workers": 1}
        return popcheck.verify_dut(path.with_name("edited.toml"), **given)

    verify.draft = tomllib.loads(path.read_text())
    return verify


def test_the_draft_has_the_links_in_order_and_the_design_passes(layers):
    links = [(link["data"], link.get("instance")) for link in layers.draft["links"]]
    report = layers()

    assert links[:3] == [
        ("first.m_tdata", "first"),
        ("between.m_tdata", None),
        ("second.m_tdata", "second"),
    ]
    assert verdict(report).endswith(
        "4 x BIPOLAR and the output as 2 x BIPOLAR, with 6 of its 8 bits not compared"
    )
    assert "link_data" in report.checks and "taken to the memories in third, " in verdict(report)
    assert report.coverage["on a threshold"] == {"hit": 12, "reachable": 12}


@pytest.mark.parametrize("index", range(3))
def test_a_fault_in_each_layer_names_that_layer(layers, index):
    failure = layers(index + 1).first_failure

    assert (failure.layer, failure.channel) == (f"layer{index}", 1)
    assert failure.origin == f"{NAMES[index]}, at {NAMES[index]}.m_tdata"
    assert failure.sum == failure.threshold is not None


def test_a_fault_between_layers_names_its_link(layers):
    failure = layers(4).first_failure

    assert (failure.check, failure.layer, failure.sum) == ("link_data", "layer0_2", None)
    assert "between.m_tdata" in failure.origin


def only(link):
    return lambda text: text[: text.index("[[links]]")] + f"[[links]]\n{link}\n"


SECOND = 'data = "c"\nvalid = "cv"\nready = "cr"\n'


@pytest.mark.slow
def test_a_link_written_by_hand_is_checked_and_what_it_hides_is_said(layers):
    edit = only(f'{SECOND}tensor = "second"')

    assert "no link shows layer0" in verdict(layers(0, edit))
    report = layers(1, edit)
    assert report.first_failure.layer == "layer1"
    assert "no link shows layer0, where the fault may also lie" in report.hint
    assert layers(0, only(f'{SECOND}tensor = "layer0"')).first_failure.layer == "layer0"


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        ('data = "second.tdata"\nvalid = "cv"', "second has no 'tdata'; it has .*m_tdata"),
        ('data = "c); $finish("\nvalid = "cv"', "is not a path"),
        ('data = "c"', "its `data` and its `valid`"),
        ('data = "c"\nvalid = "a"', "a has 2 bits"),
        (f'{SECOND}tensor = "layer7"', r"no tensor 'layer7'; it has input, layer0 \(first\)"),
        (f'{SECOND}instance = "a"', "not an instance"),
    ],
)
def test_a_bad_link_is_refused(layers, link, cause):
    with pytest.raises(popcheck.InputError, match=cause):
        layers(0, only(link))


def tables(rng, sizes):
    """Few of the entries are high, as in a trained network, so random inputs reach little."""
    found, in_type = [], BINARY
    for size, neurons in pairwise(sizes):
        wiring = np.array([rng.permutation(size * in_type.bits)[:6] for _ in range(neurons)])
        values = rng.choice(4, (neurons, 64), p=[0.7, 0.1, 0.1, 0.1])
        found.append(Lut(wiring, values, size, in_type, in_type := UINT2))
    return Network(tuple(found))


def write_verilog(network, folder):
    """In LogicNets' layout."""
    folder.mkdir()
    ports = f"input [{network.in_size - 1}:0] M0, output [{2 * network.out_size - 1}:0] M3"
    top = [f"module logicnet ({ports}, input clk, input rst);"]
    for n, layer in enumerate(network.layers):
        high, out = layer.in_len * layer.in_type.bits - 1, 2 * layer.out_len - 1
        top.append(f"reg [{high}:0] M{n}w; always @(posedge clk) M{n}w <= rst ? 0 : M{n};")
        top += [f"wire [{out}:0] M{n + 1};"] if n < 2 else []
        top.append(f"layer{n} layer{n}_inst (.M0(M{n}w), .M1(M{n + 1}));")
        lines = [f"module layer{n} (input [{high}:0] M0, output [{out}:0] M1);"]
        for at, (wires, values) in enumerate(zip(layer.wiring, layer.tables, strict=True)):
            name, bits = f"layer{n}_N{at}", ", ".join(f"M0[{wire}]" for wire in wires[::-1])
            lines.append(f"wire [5:0] {name}_wire = {{{bits}}};")
            lines.append(f"{name} {name}_inst (.M0({name}_wire), .M1(M1[{2 * at + 1}:{2 * at}]));")
            entries = "".join(
                f"6'b{a:06b}: M1r = 2'b{value:02b};\n" for a, value in enumerate(values)
            )
            (folder / f"{name}.v").write_text(
                f"module {name} ( input [5:0] M0, output [1:0] M1 );\n"
                '(*rom_style = "distributed" *) reg [1:0] M1r;\nassign M1 = M1r;\n'
                f"always @ (M0) begin\ncase (M0)\n{entries}endcase\nend\nendmodule\n"
            )
        (folder / f"layer{n}.v").write_text("\n".join([*lines, "endmodule\n"]))
    (folder / "logicnet.v").write_text("\n".join([*top, "endmodule\n"]))
    return folder


@pytest.fixture
def logicnet(tmp_path):
    network = tables(np.random.default_rng(0), [40, 12, 6, 2])
    return network, write_verilog(network, tmp_path / "net")


def test_logicnets_verilog_is_a_model(logicnet):
    network, folder = logicnet

    for path in (folder, folder / "logicnet.v"):
        for read, layer in zip(
            popcheck.load_model(path).network.layers, network.layers, strict=True
        ):
            np.testing.assert_array_equal(read.wiring, layer.wiring)
            np.testing.assert_array_equal(read.tables, layer.tables)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("layer1_N2.v", "6'b000011", "6'b000010", "layer1_N2 must list each of its 64 addresses"),
        ("layer1_N2.v", "M1 = M1r", "M1 = ~M1r", "layer1_N2 is not as LogicNets writes it"),
        ("layer1_N2.v", "module layer1_N2", "module other", "has the module layer1_N2"),
        ("layer1.v", "{M0", "{~M0", "layer1: is not as LogicNets"),
        ("layer1.v", "M1[3:2]", "M1[1:0]", "layer1: is not as LogicNets"),
        ("logicnet.v", "layer1 layer1_inst", "layer2 layer2_inst", "is not as LogicNets"),
    ],
)
def test_other_verilog_is_refused(logicnet, file, old, new, cause):
    path = logicnet[1] / file
    path.write_text(path.read_text().replace(old, new))

    with pytest.raises(popcheck.InputError, match=cause):
        popcheck.load_model(logicnet[1])


@pytest.mark.slow
def test_an_entry_that_no_input_of_the_whole_reaches_is_found_in_its_layer(logicnet, describe, sim):
    network, folder = logicnet
    path = describe(
        {"preset": "logicnets", "top": "logicnet", "sources": f"{folder}/*.v", "latency": 3}
    )
    given = {"sim": sim, "workers": 1}
    said = verdict(popcheck.verify_dut(path, model=folder, **given))
    assert said.startswith("PASSED") and "read from the design's own files" in said

    network.layers[2].tables.flags.writeable = True
    network.layers[2].tables[1, 63] ^= 1
    failure = popcheck.verify_dut(path, model=network, **given).first_failure

    assert (failure.layer, failure.channel, failure.origin) == ("layer2", 1, "layer2_inst.M1")


@pytest.mark.slow
def test_with_only_the_pins_the_inputs_are_steered_and_their_reach_is_said(logicnet, describe, sim):
    network, folder = logicnet
    settings = {"preset": "logicnets", "top": "logicnet", "sources": f"{folder}/*.v", "latency": 3}

    report = popcheck.verify_dut(describe(settings, links=[]), model=network, sim=sim, workers=1)

    bins, steered = report.coverage["table addresses, in the model"], report.runs[-1]
    x = BINARY.random(np.random.default_rng(0), (100 * steered["frames"], 40))
    tensors = network.activations(x)
    unsteered = sum(
        len(np.unique(n.layer.addresses(tensors[n.inputs[0]]) + 64 * np.arange(n.layer.out_len)))
        for n in network.nodes
    )
    assert steered["name"] == "steered" and bins["hit"] > unsteered and bins["reachable"] == 20 * 64
    assert bins["hit"] == 20 * 64 or re.search(
        rf"reached {bins['hit']:,} of the 1,280", verdict(report)
    )
