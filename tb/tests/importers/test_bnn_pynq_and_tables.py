"""BNN-PYNQ folders and raw tables."""

import json
import shutil

import numpy as np
import pytest

from popcheck import InputError, load_model, predict


def write_folder(folder, layers, classes, last_rows, rng):
    """Random parameters in BNN-PYNQ's layout. Returns each layer's weights and thresholds."""
    (folder / "classes.txt").write_text("".join(f"class {n}\r\n" for n in range(classes)) + "\n")
    made = []
    for spec in layers:
        rows = last_rows if spec is layers[-1] else spec["rows"]
        pes, simd, bits, steps = (
            spec["PE"],
            spec["SIMD"],
            spec["weight_bits"],
            spec["thresholds_per_row"],
        )
        weights = rng.choice([-1, 1] if bits == 1 else [-1, 0, 1], (rows, spec["cols"]))
        codes = (
            (weights > 0 if bits == 1 else weights & 3).astype(np.uint64).reshape(rows, -1, simd)
        )
        words = (codes << (bits * np.arange(simd, dtype=np.uint64))).sum(axis=2, dtype=np.uint64)
        popcounts = layers[0]["thresholds_per_row"] == 1 and spec["cols"] != 27
        thresholds = np.sort(rng.integers(-9, 10, (rows, steps))) + popcounts * spec["cols"] // 2
        for pe in range(pes):
            words[pe::pes].astype("<u8").tofile(folder / f"{spec['layer']}-{pe}-weights.bin")
            thresholds[pe::pes].astype("<i8").tofile(folder / f"{spec['layer']}-{pe}-thres.bin")
        made.append((weights, thresholds))
    return made


def by_the_book(name, made, pixels):
    """The arithmetic of BNN-PYNQ's own hardware, on one image."""
    if name.startswith("lfc"):
        x = np.append(np.where(pixels.ravel() >= 128, 1, -1), [-1] * 48)
    else:
        x = np.clip(np.floor((2 * pixels.astype(float) / 255 - 1) * 128 + 0.5), -128, 127)
    for index, (weights, thresholds) in enumerate(made):
        if name.startswith("cnv") and index < 6:
            side = len(x) - 2
            x = np.concatenate(
                [x[i : i + side, j : j + side] for i in range(3) for j in range(3)], 2
            )
        acc = (x if x.ndim == 3 and index < 6 else x.ravel()) @ weights.T.astype(float)
        if name.startswith("cnv") and index == 0:
            acc = 2 * acc
        elif name.endswith("A1"):
            acc = (acc + weights.shape[1]) / 2
        passed = (acc[..., None] > thresholds).sum(axis=-1)
        x = passed - 1 if thresholds.shape[1] == 2 else 2 * passed - 1
        if name.startswith("cnv") and index in (1, 3):
            x = x.reshape(len(x) // 2, 2, len(x) // 2, 2, -1).max(axis=(1, 3))
    return passed if name.startswith("lfc") else acc


@pytest.mark.parametrize(
    ("name", "classes", "last_rows"),
    [
        ("lfcW1A1", 47, 48),
        ("lfcW1A2", 10, 64),
        ("cnvW1A1", 3, 4),
        ("cnvW1A2", 43, 64),
        ("cnvW2A2", 100, 100),
    ],
)
def test_each_topology_is_recognised_from_its_files(shared, tmp_path, name, classes, last_rows):
    rng = np.random.default_rng(classes)
    layers = json.loads((shared / "models/bnn-pynq/layers.json").read_text())[name]
    made = write_folder(tmp_path, layers, classes, last_rows, rng)
    images = rng.integers(256, size=(2, 28, 28) if name.startswith("lfc") else (2, 32, 32, 3))
    expected = [by_the_book(name, made, image)[:classes].tolist() for image in images]
    assert predict(tmp_path, images).scores.tolist() == expected


@pytest.mark.parametrize(
    ("name", "data", "frames", "accuracy"),
    [
        ("lfcW1A1", "mnist", 10_000, 0.984),
        ("cnvW1A1", "cifar10_test_1000.npz", 100, None),
        ("cnvW2A2", "cifar10_test_1000.npz", 100, None),
    ],
)
def test_the_published_networks_give_their_expected_outputs(shared, name, data, frames, accuracy):
    result = predict(shared / "models/bnn-pynq" / name, shared / "datasets" / data, limit=frames)
    expected = np.load(shared / f"expected/{name}.npz")
    assert np.array_equal(result.scores, expected["scores"][:frames])
    assert np.array_equal(result.labels, expected["labels"][:frames])
    assert accuracy in (None, result.accuracy)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("1-5-weights.bin", None, "no such file"),
        ("1-5-weights.bin", bytes(4088), "has 4088 bytes, not 4096"),
        ("0-0-thres.bin", b"", "has 0 bytes"),
        ("3-0-weights.bin", bytes(3072), "has 3072 bytes"),
        ("classes.txt", None, "no such file"),
        ("classes.txt", b"x\n" * 65, "names 65 classes"),
    ],
    ids=lambda value: f"{len(value)} bytes" if isinstance(value, bytes) else None,
)
def test_a_damaged_folder_names_the_file(shared, tmp_path, file, content, cause):
    for path in (shared / "models/bnn-pynq/lfcW1A1").iterdir():
        if path.name != file:
            shutil.copyfile(path, tmp_path / path.name)
    if content is not None:
        (tmp_path / file).write_bytes(content)
    with pytest.raises(InputError, match=f"{file}: {cause}"):
        load_model(tmp_path)


TABLES = {
    "n_layers": 2,
    **{"l0_conn": [[0, 1], [2, 1]], "l0_table": [[0, 1, 2, 3], [3, 3, 0, 1]]},
    **{"l0_out_bits": 2, "l0_in_width": 3, "l1_out_bits": 2, "l1_in_width": 4},
    **{"l1_conn": [[3, 0]], "l1_table": [[0, 1, 2, 3]]},
}


def test_raw_tables_number_bits_by_neuron_then_bit(tmp_path):
    np.savez(tmp_path / "t.npz", **TABLES)
    result = predict(tmp_path / "t.npz", [[0, 0, 0], [1, 1, 0], [1, 0, 1]])
    assert (result.scores.tolist(), result.labels.tolist()) == ([[1], [2], [3]], [0, 1, 1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_layers": 3}, "has no array 'l2_in_width'"),
        ({"n_layers": 1}, "there are more layers"),
        ({"l1_in_width": 5}, "l1: in_width is 5"),
        ({"l1_conn": [[4, 0]]}, "l1: wiring must be whole numbers from 0 to 3"),
        ({"l0_table": [[0, 1, 2, 4], [0, 0, 0, 0]]}, "l0: table entries must be"),
        ({"l1_table": [[0, 1, 2]]}, "l1: tables must have shape 1 x 4"),
        ({"l1_conn": [[0] * 40]}, "40 address bits is past the limit"),
    ],
)
def test_bad_tables_name_the_layer(tmp_path, change, cause):
    np.savez(tmp_path / "t.npz", **TABLES | change)
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "t.npz")
