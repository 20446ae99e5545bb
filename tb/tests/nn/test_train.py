"""`train`, from configuration and data to `network.npz`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from popcheck.model.errors import InputError
from popcheck.model.io.data import load_data
from popcheck.model.io.storage import load_network, save_network
from popcheck.model.layers.lut import Lut
from popcheck.model.nn.build import build_module
from popcheck.model.nn.config import Augment, read_config
from popcheck.model.nn.training import Trainer, augment, pick_device
from popcheck.scripts.api.build import predict
from popcheck.scripts.api.train import train
from popcheck.tb.stimulus.random_networks import random_network

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
CODE, COUNT = {"kind": "thermometer", "bits": 2}, {"kind": "count"}
LEARNED = [CODE, {"kind": "table", "per_class": 8, "wiring": "learned"}, COUNT]


@pytest.fixture(scope="module")
def digits():
    x, y = load_digits(return_X_y=True)
    return x.reshape(-1, 8, 8), y


@pytest.fixture(autouse=True)
def no_plot(request, monkeypatch):
    """Drawing takes longer than most of these trainings."""
    if "writes" not in request.node.name:
        monkeypatch.setattr("popcheck.scripts.api.train._curve", lambda _: b"")


def run(layers, data, out, epochs=4, /, seed=None, **more):
    config = {"layers": layers, "train": {"epochs": epochs, "batch": 64, "rate": 0.03}, **more}
    return train(config, data, out=out, seed=seed, progress=False)


def test_it_writes_a_network_a_curve_and_the_held_out_data(digits, tmp_path):
    result = run(LEARNED, digits, tmp_path, 8, data={"validation": 0.1}, teacher={"epochs": 3})
    assert {file.name for file in tmp_path.glob("[!.]*")} == {
        "network.npz",
        "training.json",
        "curve.png",
        "test.npz",
    }
    test = load_data(tmp_path / "test.npz")
    labels = load_network(result.path).predict(test.x)[1]
    assert len(labels) == 359 and np.mean(labels == test.y) == result.accuracy > 0.75
    assert json.loads((tmp_path / "training.json").read_text()) == result.report
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert f"test accuracy {result.accuracy:.2%}" in str(result)


@pytest.mark.parametrize(
    "layers",
    [
        [
            {"kind": "uniform", "bits": 4},
            {"kind": "conv", "channels": 12, "padding": 1},
            {"kind": "pool"},
            {"kind": "dense", "neurons": 48, "bits": 2, "weight_bits": 2},
            {"kind": "sums"},
        ],
        [
            {"kind": "float_conv", "channels": 4, "relu": True},
            {"kind": "float_dense", "neurons": 16},
            {"kind": "uniform", "bits": 2},
            {"kind": "dot", "neurons": 60, "bits": 2, "share": 4, "block": "BRAM18_9x36"},
            {"kind": "table", "per_class": 8, "fan_in": [2, 2, 1, 1]},
            COUNT,
        ],
        [
            CODE,
            {"kind": "dot", "neurons": 120, "wiring": "learned"},
            {"kind": "table", "neurons": 120, "block": {"name": "LUT5", "address_bits": 5}},
            {"kind": "sums", "weight_bits": 3},
        ],
    ],
    ids=["mvtu", "float front end", "tables then dense"],
)
def test_hybrids_learn_end_to_end(digits, tmp_path, layers):
    assert run(layers, digits, tmp_path, 6).accuracy > 0.7


def test_an_ensemble_is_one_netlist_that_adds_its_members(digits, tmp_path):
    result = run(LEARNED, digits, tmp_path, members=2)
    x = torch.tensor(digits[0][:100, None])
    first, second = (module[:-1](x).detach().numpy() for module in result.modules)
    assert np.any(first != second)
    np.testing.assert_array_equal(result.network.predict(x.numpy())[0], first + second)


def test_the_teacher_is_what_the_student_learns_from(digits, tmp_path, monkeypatch):
    def wrong(module, x):  # a teacher that calls everything a three
        return 20.0 * (torch.arange(10) == 3).expand(len(x), -1)

    monkeypatch.setattr("popcheck.scripts.api.train.scores_of", wrong)
    result = run(LEARNED, digits, tmp_path, teacher={"epochs": 1, "width": 1})
    assert np.mean(result.network.predict(digits[0])[1] == 3) > 0.9


class KillError(Exception):
    pass


@pytest.mark.parametrize("epochs_before_kill", [1, 3, 5])
def test_a_killed_run_resumes_to_the_same_network(
    digits, tmp_path, monkeypatch, epochs_before_kill
):
    """In the teacher, in the search for wiring, and after it."""
    data = digits[0][:400], digits[1][:400]
    more = {"teacher": {"epochs": 2, "width": 2}, "augment": {"shift": 1}, "checkpoint_seconds": 0}
    whole, epoch, calls = run(LEARNED, data, tmp_path / "whole", **more), Trainer.epoch, []

    def dying(trainer):
        calls.append(None)
        if len(calls) == epochs_before_kill + 1:
            raise KillError
        return epoch(trainer)

    monkeypatch.setattr(Trainer, "epoch", dying)
    with pytest.raises(KillError):
        run(LEARNED, data, tmp_path, **more)
    resumed = run(LEARNED, data, tmp_path, **more)
    assert (resumed.report["resumed_epochs"], len(calls)) == (epochs_before_kill, 7)
    assert resumed.path.read_bytes() == whole.path.read_bytes()
    calls.clear()
    with pytest.raises(KillError):
        run(LEARNED, data, tmp_path, **more)
    other = run(LEARNED, data, tmp_path, seed=1, **more)
    assert other.report["resumed_epochs"] == 0
    assert other.path.read_bytes() != whole.path.read_bytes()
    calls.append(None)
    kept = run(LEARNED, data, tmp_path / "earlier1", **more)
    assert kept.report["resumed_epochs"] == epochs_before_kill


def test_a_second_run_keeps_the_first(digits, tmp_path):
    def files(folder):
        return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}

    kept = []
    for seed in (0, 1, 1, 2):
        kept.append(files(tmp_path))
        result = run(LEARNED, digits, tmp_path, 1, seed=seed)
    assert [files(folder) for folder in sorted(tmp_path.glob("earlier*"))] == [kept[1], kept[3]]
    assert f"is kept in {tmp_path / 'earlier2'}" in str(result)
    for folder in (tmp_path, tmp_path / "earlier1"):
        with pytest.raises(InputError, match="holds a network from `train`"):
            save_network(load_network(tmp_path / "earlier2/network.npz"), folder / "network.npz")


def test_a_saved_network_is_kept_too(digits, tmp_path):
    save_network(random_network(0)[0], tmp_path / "network.npz")
    before = (tmp_path / "network.npz").read_bytes()
    run(LEARNED, digits, tmp_path, 1)
    assert (tmp_path / "earlier1/network.npz").read_bytes() == before


@pytest.mark.parametrize("held_out", [0.2, 0])
def test_the_held_out_rows_survive_training_on_them(tmp_path, monkeypatch, held_out):
    settings, out = {"label": "kind"}, tmp_path / "out"
    run(LEARNED, write_table(tmp_path / "raw.csv"), out, 1, data=settings)
    before = (out / "test.csv").read_bytes()
    (tmp_path / "link.csv").symlink_to(out / "test.csv")
    monkeypatch.delattr(Trainer, "epoch")
    for data in (out / "test.csv", tmp_path / "link.csv"):
        with pytest.raises(InputError, match=r"test\.csv: is an input of this command"):
            run(LEARNED, data, out, 1, data=settings | {"test": held_out})
    assert (out / "test.csv").read_bytes() == before


def test_text_labels_in_an_npz_name_the_classes(tmp_path):
    x = np.random.default_rng(0).random((100, 4))
    np.savez(tmp_path / "d.npz", images=x, labels=np.where(x[:, 0] > 0.5, "high", "low"))
    result = run(LEARNED, tmp_path / "d.npz", tmp_path / "out", 1)
    assert result.network.classes == ("high", "low")
    assert predict(result.path, tmp_path / "out/test.npz").accuracy == result.accuracy


def test_someone_elses_file_is_refused_before_training(digits, tmp_path, monkeypatch):
    (tmp_path / "test.npz").write_text("mine")
    monkeypatch.delattr(Trainer, "epoch")
    with pytest.raises(InputError, match=r"test\.npz: was not written by popcheck"):
        run(LEARNED, digits, tmp_path)


def write_table(path, rows=400, edit=lambda lines: lines):
    rng = np.random.default_rng(0)
    colours, sizes = rng.choice(["red", "Green", "blue"], rows), rng.integers(100, size=rows)
    kinds = np.where((colours == "Green") & (sizes > 30), "Ripe", "unripe")
    lines = [
        f"{i};{c};{s},5;{k}" for i, (c, s, k) in enumerate(zip(colours, sizes, kinds, strict=True))
    ]
    path.write_text("\n".join(edit(["id;Colour;size;kind", *lines])), "utf-8-sig")
    return path


def test_a_table_with_text_goes_from_raw_file_to_network(tmp_path):
    raw, layers = write_table(tmp_path / "raw.csv"), [{**CODE, "bits": 12}, *LEARNED[1:]]
    settings = {"data": {"label": "KIND", "ignore": ["id"]}, "teacher": {"epochs": 15}}
    result = run(layers, raw, tmp_path / "out", 20, **settings)
    network = load_network(result.path)
    assert [column.name for column in network.columns] == ["Colour", "size"]
    assert network.classes == ("Ripe", "unripe")
    test = load_data(tmp_path / "out/test.csv", network=network)
    assert np.mean(network.predict(test.x)[1] == test.y) == result.accuracy > 0.9
    (tmp_path / "new.csv").write_text("size,colour\n80,GREEN\n80,red\n80,mauve\n")
    new = load_data(tmp_path / "new.csv", network=network)
    assert network.predict(new.x)[1][:2].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("settings", "last_line", "message"),
    [
        ({}, "", "set label under"),
        ({"label": "knid"}, "", "did you mean 'kind'"),
        ({"label": "kind", "ignore": ["idd"]}, "", "did you mean 'id'"),
        ({"label": "kind", "ignore": ["id", "size", "colour"]}, "", "no column left"),
        ({"label": "kind"}, "7;red;4o;unripe", "line 22, column 'size': '4o' is not a number"),
        ({"label": "kind"}, "7;red;nan;unripe", "line 22, column 'size': is NaN"),
        ({"label": "colour"}, "7;;4;unripe", "line 22 has no label"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, settings, last_line, message):
    raw = write_table(tmp_path / "raw.csv", 20, lambda lines: [*lines, last_line])
    with pytest.raises(InputError, match=message):
        run(LEARNED, raw, tmp_path, data=settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trian": {}}, "unknown key 'trian'; did you mean 'train'"),
        ({"train": {"epoch": 3}}, "train: unknown key 'epoch'; did you mean 'epochs'"),
        ({"train": {"epochs": "3"}}, "epochs: must be a whole number, got '3'"),
        ({"train": {"epochs": True}}, "must be a whole number"),
        ({"train": {"epochs": 0}}, "epochs must be from 1"),
        ({"train": 3}, "train: must be a table"),
        ({"seed": -1}, "seed must be from 0"),
        ({"device": "abacus"}, "cannot train on device 'abacus'"),
        ({"data": {"label": "y"}}, "the data is not one"),
        ({"data": {"shape": [63]}}, "frames of shape"),
        ({"data": {"shape": [64]}, "augment": {"shift": 1}}, "only images can be moved"),
        ({"layers": []}, "must be of kind count or sums"),
        ({"layers": [{"bits": 2}, COUNT]}, "number 1: needs one kind"),
        ({"layers": [{"kind": "tabel"}, COUNT]}, "did you mean 'table'"),
        ({"layers": [CODE, {"kind": "dense"}, COUNT]}, "number 2: neurons: is missing"),
        ({"layers": [CODE, {"kind": "dense", "neuron": 3}, COUNT]}, "did you mean 'neurons'"),
        ({"layers": [CODE, {"kind": "dot", "neurons": 10, "fan_in": 7}, COUNT]}, "7 input bits"),
        ({"layers": [CODE, {"kind": "conv", "channels": 2, "kernel": 9}, COUNT]}, "does not fit"),
        ({"layers": [CODE, {"kind": "dense", "neurons": 10**9}, COUNT]}, "past the limit"),
        ({"layers": LEARNED[1:]}, "number 1: takes integers"),
        ({"layers": [CODE, COUNT]}, "do not divide among 10 classes"),
        ({"layers": [CODE, {"kind": "sums"}], "members": 2}, "an ensemble's members must be"),
    ],
)
def test_a_bad_configuration_is_refused(digits, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        train({"layers": LEARNED, **change}, digits, out=tmp_path, progress=False)


@pytest.mark.parametrize("y", [None, np.zeros(9), np.arange(8)])
def test_data_without_usable_labels_is_refused(tmp_path, y):
    with pytest.raises(InputError, match="label"):
        run(LEARNED, (np.eye(9), y), tmp_path)


def test_divergence_is_reported():
    module = torch.nn.Linear(2, 2)
    with pytest.raises(InputError, match="diverged in epoch 1"):
        Trainer(module, torch.full((4, 2), torch.inf), torch.zeros(4).long()).epoch()


def test_a_gpu_is_chosen_when_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch, "zeros", lambda *_, device, **__: torch.empty(0, device={"cuda": "meta"}[device])
    )
    assert pick_device().type == "meta"


def test_images_move_no_further_than_asked():
    torch.manual_seed(0)
    x = torch.zeros(64, 2, 9, 15)
    x[:, :, 4, 7] = 1
    moved = augment(x, Augment(shift=2))
    assert torch.equal(moved[:, 0], moved[:, 1])
    for axis, centre in ((2, 4), (3, 7)):
        assert 1 < (moved.nonzero()[:, axis] - centre).abs().max() <= 2


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_every_example_builds(path):
    config, x = read_config(path), np.random.default_rng(0).integers(256, size=(8, 1, 28, 28))
    assert build_module(config.layers, x, 10)(torch.tensor(x)).shape == (8, 10)


@pytest.mark.nightly
def test_the_quick_mnist_example_reaches_its_accuracy(shared, tmp_path):
    result = train(EXAMPLES / "mnist_quick.toml", shared / "datasets/mnist", out=tmp_path)
    assert result.accuracy >= 0.96
    assert isinstance(result.network.layers[0], Lut)
