"""`compare` passes only the model's own words, and names each usual cause."""

import json
from dataclasses import replace

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.host import Step
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.cli import run

RNG = np.random.default_rng(0)
INT4, INT8 = (DataType.of(bits, signed=True) for bits in (4, 8))
HEAD = Step("mul", 127.0), Step("half_even"), Step("max", -128), Step("min", 127)
NETWORK = Network((random_matvec(RNG, 3, 24, INT4, INT8, None),), (3, 2, 4), HEAD)
X = RNG.uniform(-1, 1, (30, 3, 2, 4))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A beat has four bytes in. It has one value of 16 bits out, and a frame has three."""
    folding = {"MVAU_0": {"PE": 1, "SIMD": 4}}
    return popcheck.build(NETWORK, out=tmp_path_factory.mktemp("rtl"), folding=folding)


def board(frames=None, network=NETWORK):
    """Its output, as frames x values."""
    return network.run(NETWORK.encode(X) if frames is None else frames).astype("<i2")


def compared(built, dump, **options):
    return popcheck.compare(NETWORK, X, rtl=built.folder, dump=dump, **options)


SAVED = {
    "dump.bin": lambda words: words.tobytes(),
    "dump.hex": lambda words: "".join(f"{word:04X}\r\n" for word in words.view("<u2").ravel()),
    "short.mem": lambda words: "// out\n\n" + ", ".join(map(hex, words.view("<u2").ravel())),
    "frames.log": lambda words: "\n".join(each.tobytes().hex() for each in words),
    "unpadded.txt": lambda words: " ".join(f"{each:x}" for each in words.tobytes()),
    "bytes.txt": lambda words: words.tobytes().hex(" "),
}


@pytest.mark.parametrize("name", [*SAVED, "dump.npy"])
def test_the_right_words_pass_and_one_wrong_bit_names_its_frame(built, tmp_path, name, capsys):
    popcheck.save_network(NETWORK, tmp_path / "network.npz")
    np.save(tmp_path / "x.npy", X)
    words, dump = board(), tmp_path / name
    for status in (0, 1):
        if name in SAVED:
            content = SAVED[name](words)
            dump.write_bytes(content if isinstance(content, bytes) else content.encode())
        else:
            np.save(dump, words.astype(">i2"))
        options = {"rtl": built.folder, "data": tmp_path / "x.npy", "dump": dump, "out": tmp_path}
        arguments = [f"--{key}={value}" for key, value in options.items()]
        assert run(["compare", str(tmp_path / "network.npz"), *arguments]) == status
        words[17, 2] ^= 4
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["passed"], report["first_wrong_frame"], report["causes"]) == (False, 17, [])
    assert "first frame 17: value 2 is" in capsys.readouterr().out


CODES = NETWORK.encode(X)
OLD = replace(NETWORK, layers=(random_matvec(RNG, 3, 24, INT4, INT8, None),))
DUMPS = [
    (["frame late"], np.roll(board(), 1, axis=0)),
    (["frame lost"], board()[2:]),
    (["beat late"], np.append(np.int16(7), board())),
    (["byte late"], b"\x07" + board().tobytes()),
    (["beat lost"], np.delete(board(), 1)),
    (["stuck"], board() * 0 + 1),
    (["word padding"], np.pad(board(), ((0, 0), (0, 1)))),
    (["word padding"], np.array(list(board().tobytes()))),
    (["byte order"], board().byteswap()),
    (["byte order"], board(CODES.reshape(-1, 4)[:, ::-1].reshape(30, -1))),
    (["word padding"], board().astype("<i4")),
    (["sign"], board() ^ np.int16(-(2**15))),
    (["sign"], board(CODES ^ np.int8(-128))),
    (["stuck", "input scale"], board(NETWORK.encode(X / 255))),
    (["input scale"], board(NETWORK.encode(X * 2))),
    (["channel order"], board(NETWORK.encode(X[:, ::-1]))),
    (["channel order"], board(NETWORK.encode(np.moveaxis(X, 1, -1).reshape(30, -1)))),
    (["old weights"], board(network=OLD)),
    (["word padding", "byte order", "frame late"], np.roll(board(), 1, 0).astype("<i4").byteswap()),
]


@pytest.mark.parametrize(("causes", "dump"), DUMPS, ids=[" ".join(each) for each, _ in DUMPS])
def test_each_usual_cause_is_named(built, causes, dump):
    report = compared(built, dump)
    assert not report and [cause.name for cause in report.causes] == causes, report
    assert report.first_wrong_frame <= 1


def test_a_folder_from_another_model_is_named(built):
    report = popcheck.compare(OLD, X, rtl=built.folder, dump=board())
    assert not report and "built from another model" in str(report)


def test_a_dump_of_another_length_fails_unless_the_data_is_cut_to_it(built):
    assert compared(built, board()[:20]).first_wrong_frame == 20
    assert not compared(built, board().tobytes() + b"\0")
    assert compared(built, board()[:20], limit=20) and compared(built, board(), limit=20)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("a.hex", "12\nxx\n", "a.hex: line 2: 'xx'"), ("a.bin", "", "a.bin: is empty")],
)
def test_a_bad_dump_is_refused(built, tmp_path, name, content, reason):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=reason):
        compared(built, tmp_path / name)
    with pytest.raises(InputError, match="raw words"):
        compared(built, board().astype(float))


def test_no_chance_match_is_given_as_a_cause(tmp_path):
    popcheck.build(NETWORK, out=tmp_path, argmax=True)
    for frames in (2, 8, 16):
        labels = NETWORK.predict(X[:frames])[1].astype(np.uint8)
        for at in range(frames):
            wrong = np.where(np.arange(frames) == at, (labels + 1) % 3, labels).astype(np.uint8)
            report = popcheck.compare(NETWORK, X[:frames], rtl=tmp_path, dump=wrong)
            assert report.first_wrong_frame == at and not report.tried_frames
