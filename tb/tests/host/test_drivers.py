"""The drivers that `build` writes give the model's bytes, scores and labels, and are checked."""

import ctypes
import runpy
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import popcheck
from popcheck import DataType, Network
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.host import Step
from popcheck.model.network import Column, arrange
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.host.formulas import FORMULAS
from popcheck.scripts.reports.text import verdict
from popcheck.tb.stimulus.random_networks import random_network
from popcheck.tb.targets.host import check_drivers

RNG = np.random.default_rng(0)
INT4, INT8 = (DataType.of(bits, signed=True) for bits in (4, 8))
LAYER = random_matvec(RNG, 6, 10, INT4, INT8, None)
SINGLE = Step("float32")
ROUNDED = Step("half_even"), Step("max", -128), Step("min", 127)
HEAD = SINGLE, Step("take", np.arange(10)[::-1]), Step("div", np.float32([0.3])), *ROUNDED
NETWORK = Network(
    (LAYER,), head=HEAD, tail=(SINGLE, Step("mul", np.float32(0.1))), classes=tuple("abcdef")
)
slow = pytest.mark.slow


def checked(network, folder, **options):
    built = popcheck.build(network, out=folder, **options)
    assert (folder / "host/driver.c").exists() and (folder / "host/driver.py").exists()
    return check_drivers(built.design, folder, {}, 0)


def operand(*shape):
    return (RNG.integers(-6, 7, shape) / 2 + 0.25 * (shape == ())).astype(np.float32)


STEPS = {op: Step(op, operand(6) + 4 * (op == "div")) for op in FORMULAS} | {
    "count": Step("count", operand(3, 6)),
    "count of shared levels": Step("count", operand(3)),
    "take": Step("take", [5, 0, 0, 2]),
    "append": Step("append", operand(2)),
    "products": Step("products", operand(3, 4) / np.float32(7)),
    "choose": Step("choose", [0, 1, 1, 0, 1, 0], ((Step("floor"),), (Step("mul", operand()),))),
}


@slow
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_each_step_is_exact_in_both_drivers(tmp_path, precision):
    """Small sums times a half meet every tie, and a tenth rounds in each precision."""
    layer = random_matvec(RNG, 6, 2, DataType(-2, 1), DataType(-4, 3), None)
    for name, step in STEPS.items():
        scale = Step("mul", np.array([0.5, 0.5, 0.5, 0.1, 0.1, 0.499999997], precision))
        network = Network((layer,), tail=(Step(precision), scale, step))
        assert checked(network, tmp_path / name) == (None, []), name


@slow
@pytest.mark.parametrize("rule", ["argmax", "last_argmax", "highest_bit", "above", "value"])
def test_each_label_rule_is_kept(tmp_path, rule):
    layer = random_matvec(RNG, 1 if rule in ("above", "value") else 5, 7, out_type=None)
    assert checked(Network((layer,), label_rule=rule, label_cut=3), tmp_path) == (None, [])


@slow
@pytest.mark.parametrize("seed", range(8))
def test_any_packing_is_kept(tmp_path, seed):
    network, options = random_network(seed)
    assert checked(network, tmp_path, **vars(options)) == (None, [])


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("driver.c", "rint(x)", "floor(x + 0.5)"),
        pytest.param("driver.c", "rank > best", "rank >= best", marks=slow),
        pytest.param("driver.c", "0, POPCHECK_IN_BYTES)", "0, POPCHECK_IN_BYTES + 1)", marks=slow),
        pytest.param("driver.c", "memset(", "(void)(", marks=slow),
        pytest.param("driver.c", "is_signed = 1", "is_signed = 0", marks=slow),
        pytest.param("driver.c", "rint(x)", "round(x)", marks=slow),
        pytest.param("driver.c", "x / k", "x * single(1 / k)", marks=slow),
        pytest.param("driver.c", '"a", "b"', '"b", "a"', marks=slow),
        pytest.param("driver.py", "'a', 'b'", "'b', 'a'", marks=slow),
        pytest.param("driver.py", "x = single(x)", "x = x", marks=slow),
        pytest.param("driver.h", "#endif", "#endif\nnonsense", marks=slow),
        pytest.param("driver.py", 'bitorder="little"', 'bitorder="big"', marks=slow),
        pytest.param("driver.py", "def unpack", "def other", marks=slow),
    ],
)
def test_a_wrong_driver_fails(tmp_path, file, old, new):
    design = popcheck.build(NETWORK, out=tmp_path).design
    text = (tmp_path / "host" / file).read_text()
    assert old in text
    (tmp_path / "host" / file).write_text(text.replace(old, new))
    failure, _ = check_drivers(design, tmp_path, {}, 0)
    assert file.replace(".h", ".c") in failure.expected


@slow
def test_verify_fails_a_wrong_driver_and_names_a_missing_one(tmp_path, sim):
    popcheck.build(NETWORK, out=tmp_path, target_cycles=20)
    (tmp_path / "host/driver.c").unlink()
    report = popcheck.verify(NETWORK, rtl=tmp_path, sim=sim)
    assert report.passed and "driver.c was not checked" in verdict(report)
    (tmp_path / "host/driver.py").write_text("")
    assert popcheck.verify(NETWORK, rtl=tmp_path, sim=sim).first_failure.check == "host_driver"


def test_a_tables_words_have_their_numbers_in_the_data_sheet_and_the_driver(tmp_path):
    columns = Column("size"), Column("proto", ("udp", "tcp"))
    popcheck.build(Network((random_matvec(RNG, 2, 2, INT4, INT8),), columns=columns), out=tmp_path)
    assert "1: 'proto', 0 for 'udp', 1 for 'tcp'" in (tmp_path / "host/README.md").read_text()
    pack = runpy.run_path(str(tmp_path / "host/driver.py"))["pack"]
    assert pack([5, "tcp"]) == pack([5, 1]) != pack([5, "udp"])
    with pytest.raises(ValueError, match="proto is one of"):
        pack([5, "TCP"])


def test_without_a_compiler_the_c_driver_is_named_as_unchecked(tmp_path):
    design = popcheck.build(NETWORK, out=tmp_path).design
    failure, (unseen,) = check_drivers(design, tmp_path, {"PATH": ""}, 0)
    assert failure is None and "no C compiler" in unseen


def in_c(folder):
    strict = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic", "-shared", "-fPIC"]
    subprocess.run(["cc", *strict, "driver.c", "-lm"], cwd=folder / "host", check=True)
    return ctypes.CDLL(str(folder / "host/a.out"))


def test_class_names_stay_text(tmp_path):
    names = ('a"b\\', "??/", "*/ $x", "é\n", "'''", "")
    popcheck.build(replace(NETWORK, classes=names), out=tmp_path)
    stored = (ctypes.c_char_p * 7).in_dll(in_c(tmp_path), "popcheck_classes")
    assert list(stored) == [*(name.encode() for name in names), None]
    assert runpy.run_path(str(tmp_path / "host/driver.py"))["CLASSES"] == names


def test_the_python_driver_refuses_what_the_model_does(tmp_path):
    popcheck.build(Network((random_matvec(RNG, 2, 12),), input_shape=(3, 4)), out=tmp_path)
    driver, x = runpy.run_path(str(tmp_path / "host/driver.py")), BIPOLAR.random(RNG, (3, 4))
    assert driver["pack"](x) == driver["pack"](x.ravel()) == driver["pack"](x[None])
    for bad, reason in ((x.T, "shape"), (x * 0, "scale"), (x * np.nan, "NaN")):
        with pytest.raises(ValueError, match=reason):
            driver["pack"](bad)
    with pytest.raises(ValueError, match="TLAST"):
        driver["unpack"](b"")


def test_a_step_that_no_driver_can_match_leaves_none_and_says_so(tmp_path):
    popcheck.build(NETWORK, out=tmp_path)
    popcheck.build(replace(NETWORK, ranking=(Step("sigmoid"),)), out=tmp_path)
    assert [path.name for path in (tmp_path / "host").iterdir()] == ["README.md"]
    assert "no drivers" in (tmp_path / "host/README.md").read_text()


def inputs_for(name, shared):
    sets = {"TFC": "mnist", "lfc": "mnist", "unsw": "unsw_nb15_bipolar_10000.npz"}
    sets |= dict.fromkeys(("cnv", "mlperf_resnet8"), "cifar10_test_1000.npz")
    for file in (file for start, file in sets.items() if name.startswith(start)):
        x = popcheck.load_data(shared / "datasets" / file).x[:40]
        return x / 255 if name.startswith("TFC") else x
    return np.load(next((shared / "expected").rglob(f"{name}.npz")))["x"][:40]


PUBLISHED = ["TFC_1W1A", "qkeras_jettagging", "cybernid_sparse", "lfcW1A1"]
LONGER = ["TFC_2W2A", "unsw_nb15-mlp-w2a2", "cybernid", "cnvW1A1", "cnvW2A2", "espcn"]
LONGER += ["mnist_16bit", "radioml_vgg10"]
LONGER += [f"mlperf_{name}" for name in ("autoencoder", "dscnn", "kws_w3a3", "resnet8")]


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=slow) for name in PUBLISHED),
        *(pytest.param(name, marks=pytest.mark.nightly) for name in LONGER),
    ],
)
def test_the_c_driver_gives_a_public_models_golden_vectors(shared, tmp_path, name):
    (model,) = (path for path in shared.glob("models/*/*") if name in (path.name, path.stem))
    x = inputs_for(name, shared)
    built, driver = popcheck.build(model, x, out=tmp_path), in_c(tmp_path)
    network = built.design.network
    sent, received = (
        b"".join(bytes.fromhex(word)[::-1] for word in (tmp_path / file).read_text().split())
        for file in ("vectors/input.mem", "vectors/output.mem")
    )
    scores, labels = network.predict(x)
    frames = np.array(arrange(x, network.input_shape), np.float32, order="C")
    for at, frame in enumerate(frames):
        packed, got = np.zeros(len(sent) // len(x), np.uint8), np.zeros(scores.shape[1], np.float32)
        driver.popcheck_pack(frame.ctypes, packed.ctypes)
        assert packed.tobytes() == sent[at * len(packed) :][: len(packed)]
        label = driver.popcheck_unpack(received[at * len(received) // len(x) :], got.ctypes)
        assert label == labels[at] and got.tolist() == scores[at].astype(np.float32).tolist()
    assert check_drivers(built.design, tmp_path, {}, 0) == (None, [])
