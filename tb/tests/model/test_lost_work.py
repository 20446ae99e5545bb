"""No command harms its own inputs, or a network that another command made."""

import json
from pathlib import Path

import pytest

import popcheck
from popcheck import DataType, InputError, Network, save_network
from popcheck.model.io import files
from popcheck.model.io.files import OutFolder
from popcheck.model.layers.argmax import Argmax

FIRST, SECOND = (Network((Argmax(size, DataType.of(2)),)) for size in (3, 4))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """`out/network.npz` must be the same when the test ends."""
    monkeypatch.chdir(tmp_path)
    save_network(FIRST, path := Path("out/network.npz"))
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


@pytest.mark.parametrize("out", ["out", "folder", "out/../out"])
@pytest.mark.parametrize("model", ["out/network.npz", "link.npz", "folder/network.npz"])
def test_minimise_keeps_its_input_by_any_path(saved, model, out):
    Path("link.npz").symlink_to(saved)
    Path("folder").symlink_to("out")
    with pytest.raises(InputError, match="is an input of this command"):
        popcheck.minimise(model, out=out)


def test_a_network_is_replaced_only_by_the_command_that_wrote_it(saved):
    with pytest.raises(InputError, match="holds a network from `save_network`"):
        popcheck.minimise(SECOND, out="out")
    with pytest.raises(InputError, match="holds a network from"):
        files.command(lambda: OutFolder("out").remove(["network.npz"]))()
    save_network(SECOND, saved)
    save_network(FIRST, saved)


def test_a_folder_that_the_first_release_trained_into_is_known(saved):
    OutFolder("out").write({"training.json": "{}"})
    ledger = Path("out/.popcheck-files.json")
    ledger.write_text(json.dumps({k: v[:2] for k, v in json.loads(ledger.read_text()).items()}))
    save_network(FIRST, saved)  # which changes nothing
    with pytest.raises(InputError, match="holds a network from `train`"):
        save_network(SECOND, saved)


def test_an_rtl_folder_takes_reports_but_no_other_design(tmp_path):
    @files.command
    def run(rtl, name):
        OutFolder(rtl).clear([name])

    OutFolder(tmp_path).write({"files.f": "top.sv", "report.json": "{}"})
    run(tmp_path, "report.json")
    with pytest.raises(InputError, match=r"files\.f: is an input"):
        run(tmp_path, "files.f")
    OutFolder(tmp_path).write({"files.f": "the guard ends with its command"})


def test_someones_link_to_nothing_stays(tmp_path):
    (tmp_path / "n.npz").symlink_to("on_a_disk_that_is_not_mounted")
    with pytest.raises(InputError, match="was not written by popcheck"):
        save_network(FIRST, tmp_path / "n.npz")


@pytest.mark.parametrize("name", ["verify", "predict"])
def test_data_that_an_earlier_run_wrote_is_kept(tmp_path, name):
    OutFolder(tmp_path).write({"outputs.npz": (data := files.npz_bytes({"x": [[0, 1, 1]]}))})
    with pytest.raises(InputError, match="is an input of this command"):
        getattr(popcheck, name)(FIRST, tmp_path / "outputs.npz", out=tmp_path)
    assert (tmp_path / "outputs.npz").read_bytes() == data


def test_the_demo_keeps_a_network_that_it_did_not_train(saved):
    with pytest.raises(InputError, match="holds a network from `save_network`"):
        popcheck.demo(out="out")
