"""Stored networks, and the rule that popcheck harms no file of anyone else's."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck import InputError, load_model, load_network, save_network
from popcheck.model import limits
from popcheck.model.io.files import OutFolder, read_settings
from popcheck.model.io.settings import known_keys
from popcheck.model.io.storage import network_bytes
from popcheck.tb.stimulus.random_networks import random_network

VERSION_1 = Path(__file__).with_name("version_1.npz")


@given(st.integers(0, 10_000))
def test_a_network_survives_storage(tmp_path_factory, seed):
    network, path = random_network(seed)[0], tmp_path_factory.mktemp("stored") / "network.npz"
    frames = network.in_type.random(np.random.default_rng(seed), (5, network.in_size))
    save_network(network, path)
    again = load_network(path)
    assert again.run(frames).tolist() == network.run(frames).tolist()
    assert network_bytes(again) == network_bytes(network)


def test_a_file_of_format_version_1_opens_whole():
    """The file holds every kind of layer, and beside it the results of its day. Never remake it."""
    network, stored = load_network(VERSION_1), np.load(VERSION_1)
    scores, labels = network.predict(stored["x"])
    assert len({type(layer) for layer in network.layers}) == 7
    assert (scores.tolist(), labels.tolist()) == (
        stored["scores"].tolist(),
        stored["labels"].tolist(),
    )
    assert (network.classes, network.input_range, network.label_column) == (
        ("a", "b", "c"),
        (0, 1),
        "y",
    )
    assert network.columns[0].categories == ("tcp", "udp")


def test_a_newer_format_is_refused(tmp_path):
    arrays = dict(np.load(VERSION_1))
    stored = json.loads(arrays["popcheck"].tobytes()) | {"version": 99}
    np.savez(
        tmp_path / "n.npz",
        **arrays | {"popcheck": np.frombuffer(json.dumps(stored).encode(), np.uint8)},
    )
    with pytest.raises(InputError, match=r"n\.npz: has format version 99; upgrade"):
        load_model(tmp_path / "n.npz")


@given(st.data())
def test_a_damaged_description_is_refused_or_still_a_network(tmp_path_factory, data):
    arrays, path = dict(np.load(VERSION_1)), tmp_path_factory.mktemp("fuzz") / "n.npz"
    text = arrays["popcheck"].copy()
    text[data.draw(st.integers(0, len(text) - 1))] = data.draw(st.sampled_from(b'09-"[{a.'))
    np.savez(path, **arrays | {"popcheck": text})
    try:
        assert load_network(path).layers
    except InputError as error:
        assert str(path) in str(error)


@given(st.integers(0, VERSION_1.stat().st_size - 1))
def test_a_truncated_file_is_refused(tmp_path_factory, size):
    path = tmp_path_factory.mktemp("cut") / "n.npz"
    path.write_bytes(VERSION_1.read_bytes()[:size])
    with pytest.raises(InputError, match=r"n\.npz"):
        load_model(path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "n.npz", n_layers=np.array([Trap()]))
    with pytest.raises(InputError, match="pickle"):
        load_model(tmp_path / "n.npz")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "n.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(20_000))
    with pytest.raises(InputError, match="20,000 bytes unpacked is past the limit"):
        load_model(tmp_path / "n.npz")


def test_only_our_own_unedited_files_are_replaced_or_removed(tmp_path):
    folder = OutFolder(tmp_path)
    (tmp_path / "theirs").write_text("precious")
    folder.write({"ours": "1", "edited": "1"})
    folder.write({"ours": "2"})
    (tmp_path / "edited").write_text("precious")
    for name, cause in (("theirs", "was not written by popcheck"), ("edited", "was edited")):
        with pytest.raises(InputError, match=cause):
            folder.write({"ours": "3", name: "x"})
    assert (tmp_path / "ours").read_text() == "2"
    folder.remove(["ours", "theirs", "edited"])
    kept = {path.name: path.read_text() for path in tmp_path.glob("[a-z]*")}
    assert kept == {"theirs": "precious", "edited": "precious"}


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    folder, write = OutFolder(tmp_path), Path.write_bytes
    folder.write({"network.npz": "old"})

    def fill_up(path, content):
        write(path, content if content.startswith(b"{") else content[:1])
        if not content.startswith(b"{"):
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(InputError, match="No space left"):
            folder.write({"network.npz": "new"})
    assert (tmp_path / "network.npz").read_text() == "old"
    folder.write({"network.npz": "newer"})
    assert (tmp_path / "network.npz").read_text() == "newer"


def test_keys_match_in_any_case_and_a_misspelt_one_is_named():
    assert known_keys({"simd": 2}, ["PE", "SIMD"]) == {"SIMD": 2}
    with pytest.raises(InputError, match="unknown key 'SMID'; did you mean 'SIMD'"):
        known_keys({"SMID": 2}, ["PE", "SIMD"])
    with pytest.raises(InputError, match="given twice"):
        known_keys({"pe": 1, "PE": 2}, ["PE"])


def test_a_json_key_that_is_given_twice_is_not_lost(tmp_path):
    (tmp_path / "f.json").write_text('{"MVAU_0": {"PE": 1, "SIMD": 2, "PE": 4}}')
    with pytest.raises(InputError, match=r"f\.json: 'PE' is given twice"):
        read_settings(tmp_path / "f.json")
