"""What version 0.1.0 stored still opens, and gives the same outputs. It wrote these files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import popcheck
from popcheck.model.content import content
from popcheck.model.nodes import Hints
from popcheck.rtl.generate import planner, unversioned
from popcheck.scripts.reports.text import verdict

STORED = Path(__file__).parent / "version_0.1.0"
EXPECTED = np.load(STORED / "expected.npz")
both = pytest.mark.parametrize("name", ["convolutional", "tables"])


def folder_of(name, tmp_path):
    zipfile.ZipFile(STORED / f"{name}_rtl.zip").extractall(tmp_path / "rtl")
    return tmp_path / "rtl"


@both
def test_a_network_gives_the_same_outputs_and_is_saved_whole(name, tmp_path):
    network = popcheck.load_network(STORED / f"{name}.npz")
    scores, labels = network.predict(EXPECTED[f"{name}_x"])
    np.testing.assert_array_equal(scores, EXPECTED[f"{name}_scores"], strict=True)
    np.testing.assert_array_equal(labels, EXPECTED[f"{name}_labels"])
    popcheck.save_network(network, tmp_path / "again.npz")
    assert content(popcheck.load_network(tmp_path / "again.npz")) == content(network)


def test_the_hints_of_its_tables_are_kept():
    hints = [node.hints for node in popcheck.load_network(STORED / "tables.npz").nodes[1:4]]
    assert hints == [Hints(registered=False), Hints(memory_width=9), Hints()]


@both
def test_the_same_options_build_the_same_memory_images(name, tmp_path):
    old = popcheck.open_build(STORED / f"{name}.npz", folder := folder_of(name, tmp_path)).design
    popcheck.build(STORED / f"{name}.npz", out=tmp_path / "new", **vars(old.options))
    images = {path.name: path.read_text() for path in folder.glob("*.hex")}
    assert images == {path.name: path.read_text() for path in tmp_path.glob("new/*.hex")}


@both
def test_a_folder_verifies_with_the_same_handshakes_and_a_fault_in_it_is_named(name, tmp_path, sim):
    folder, given = folder_of(name, tmp_path), (STORED / f"{name}.npz", EXPECTED[f"{name}_x"])
    report = popcheck.verify(*given, rtl=folder, sim=sim)
    assert report.passed and report.handshakes == EXPECTED[f"{name}_handshakes"]
    np.testing.assert_array_equal(report.labels, EXPECTED[f"{name}_labels"])
    image = min(folder.glob("*_weights.hex"))
    first, rest = image.read_text().split("\n", 1)
    image.write_text(f"{int(first, 16) ^ 1:x}\n{rest}")
    failure = popcheck.verify(*given, rtl=folder, sim=sim).first_failure
    assert (failure.check, f"{failure.layer}_weights") == ("popcount", image.stem)


def test_a_folder_verifies_on_its_pins_whatever_the_planner_does(tmp_path, sim, monkeypatch):
    monkeypatch.setattr(planner, "meet", lambda given, *_: (0, [7] * len(given)))
    folder, given = folder_of("tables", tmp_path), (STORED / "tables.npz", EXPECTED["tables_x"])
    assert "only the pins were seen" in verdict(popcheck.verify(*given, rtl=folder, sim=sim))
    (folder / "layer3_tables.hex").write_text("0\n" * 12)
    assert popcheck.verify(*given, rtl=folder, sim=sim).first_failure.check == "output_data"


def test_a_folder_without_a_stream_map_opens_as_a_netlists_must(tmp_path):
    whole = popcheck.open_build(STORED / "tables.npz", folder := folder_of("tables", tmp_path))
    for name in ("streams.json", "popcheck_top.sv"):
        (folder / name).unlink()
    assert popcheck.open_build(STORED / "tables.npz", folder).design.s == whole.design.s


def test_a_new_folder_needs_no_planner(tmp_path, sim, monkeypatch):
    popcheck.build(STORED / "convolutional.npz", out=tmp_path, target_cycles=64)
    assert json.loads((tmp_path / "design.json").read_text())["version"] == 1
    monkeypatch.setattr(planner, "_settled", None)
    monkeypatch.setattr(unversioned, "plan", None)
    report = popcheck.verify(STORED / "convolutional.npz", rtl=tmp_path, sim=sim, limit=8)
    assert report.passed and not report.unseen


@pytest.mark.parametrize(
    "edit",
    [
        lambda stored: stored["instances"].pop(1),
        lambda stored: stored["links"].pop(2),
        lambda stored: stored["links"][1].update(name="a; initial $finish"),
        lambda stored: stored["links"][1].update(tensor="input"),
        lambda stored: stored["options"].update(folds={}),
        lambda stored: stored.update(version=2),
    ],
)
def test_a_description_that_leaves_something_out_is_refused(tmp_path, edit):
    popcheck.build(STORED / "convolutional.npz", out=tmp_path)
    edit(stored := json.loads((tmp_path / "design.json").read_text()))
    (tmp_path / "design.json").write_text(json.dumps(stored))
    with pytest.raises(popcheck.InputError, match=r"design\.json: "):
        popcheck.verify(STORED / "convolutional.npz", rtl=tmp_path)
