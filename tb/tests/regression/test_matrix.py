"""Reading a matrix, and the designs that its jobs stand for."""

import pytest

from popcheck import load_network
from popcheck.model.errors import InputError
from popcheck.rtl.generate.folder import HANDWRITTEN, folder_files
from popcheck.rtl.generate.planner import plan
from popcheck.scripts.api.options import Options
from popcheck.scripts.regression.cases import make_case
from popcheck.scripts.regression.corners import CORNERS, corner
from popcheck.scripts.regression.matrix import DEFAULT, read_matrix
from popcheck.tb.stimulus.random_networks import random_network


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "matrix.toml").write_text(text)
        return read_matrix(tmp_path / "matrix.toml")

    return read


def test_lists_multiply_out(read):
    jobs = read("[[mvtu]]\nrows = [2, 3]\ncolumns = 4\nseeds = 2\n[[network]]\nseed = 7")
    chosen = [(job.settings.get("rows"), job.settings["seed"]) for job in jobs]
    assert chosen == [(2, 0), (2, 1), (3, 0), (3, 1), (None, 7)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            "[[mvtu]]\nrows = 1\ncolums = 2",
            "number 1: unknown key 'colums'; did you mean 'columns'",
        ),
        ("[[netwrok]]", "unknown key 'netwrok'"),
        ("[network]", r"\[\[network\]\]"),
        ("", "lists no design"),
        ("[[network]]\nseeds = 0", "nothing would run"),
        ("[[network]]\nseeds = 2\nseed = 1", "not both"),
        ("[[network]]\nseed = true", "whole number"),
        ("[[network]]\nstall = 2", "0 to 0.95"),
        ("[[network]]\nsim = 'xsim'", "'verilator' or 'icarus'"),
        ("[[mvtu]]\nrows = 1", "'columns' is missing"),
        ("[[mvtu]]\nrows = 1\ncolumns = 1\nweight_type = 'FLOAT'", "unknown type"),
        ("[[corner]]\nname = 'none'", "no corner"),
        ("[[model]]\nmodel = 'absent.onnx'", "absent.onnx: no such file"),
    ],
)
def test_a_bad_matrix_is_refused(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_a_job_carries_its_files_and_changes_with_them(read, tmp_path):
    hashes = set()
    for content in (b"one", b"two"):
        (tmp_path / "net.onnx").write_bytes(content)
        (job,) = read("[[model]]\nmodel = 'net.onnx'")
        assert job.files[job.settings["model"]] == content
        hashes.add(job.files_hash)
    assert len(hashes) == 2


def test_files_and_options_give_the_very_design_that_was_drawn():
    for job in read_matrix(DEFAULT):
        if job.kind in ("corner", "network"):
            seed, name = job.settings["seed"], job.settings.get("name")
            drawn = plan(*corner(name, seed) if name else random_network(seed))
            with make_case(job).on_disk() as options:
                again = plan(load_network(options.pop("model")), Options.of(options).hardware)
            assert folder_files(again, "") == folder_files(drawn, ""), job.name


def test_the_corners_use_every_handwritten_module():
    used = {file for name in CORNERS for file in folder_files(plan(*corner(name, 0)), name)}
    assert {path.name for path in HANDWRITTEN.glob("*.sv")} <= used
