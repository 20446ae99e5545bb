"""Ids, labels and numbers, however they are written, are read rightly or refused by name."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck import DataType, InputError, Network, load_data, predict
from popcheck.model.io import data as data_module
from popcheck.model.layers.argmax import Argmax
from popcheck.model.network import Column
from popcheck.model.nn.config import DataSettings
from popcheck.model.nn.dataset import load_dataset

LAYERS = (Argmax(3, DataType.of(8)),)
NETWORK = Network(LAYERS, label_rule="value")
X, Y = [[9, 20, 0], [0, 7, 1], [30, 4, 0], [0, 1, 2]], [1, 1, 0, 2]
PIXELS = {f"pixel{at}": column for at, column in enumerate(zip(*X, strict=True))}
LETTERS = dict(zip("abc", PIXELS.values(), strict=True))
IDS = [0, 1, 2, 3]


def named(*classes):
    columns = tuple(map(Column, PIXELS))
    return Network(LAYERS, label_rule="value", classes=classes, columns=columns, label_column="k")


@pytest.fixture
def csv(tmp_path):
    def write(columns, header=True, separator=","):
        rows = [list(columns)] * header + list(zip(*columns.values(), strict=True))
        (tmp_path / "d.csv").write_text("\n".join(separator.join(map(str, row)) for row in rows))
        return tmp_path / "d.csv"

    return write


def read(path, network=NETWORK):
    data = load_data(path, network=network)
    return data.x.tolist(), None if data.y is None else data.y.tolist()


@pytest.mark.parametrize("name", ["id", "ID", "Index", "ImageId", "row_id", "No.", "#", "file"])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("labels", [{}, {"Label": Y}])
def test_an_id_is_neither_input_nor_label(csv, name, place, labels):
    columns = list((LETTERS | labels).items())
    columns.insert(place, (name, IDS))
    assert read(csv(dict(columns))) == (X, labels.get("Label"))


@pytest.mark.parametrize(
    ("columns", "y"),
    [
        ({"id": IDS} | PIXELS, None),
        ({"ticket": [70, 12, 99, 5]} | PIXELS, None),
        ({"photo": list("pqrs")} | PIXELS | {"class": Y}, Y),
        ({"Unnamed: 0.1": IDS, "Unnamed: 0": IDS} | PIXELS, None),
        ({"kind": Y} | PIXELS, Y),
        (PIXELS | {"label": Y, "note": ["", "", "odd", ""]}, Y),
        (PIXELS | {"kind": Y}, Y),
        ({"true label": Y} | LETTERS, Y),
        (dict(zip("xyz", PIXELS.values(), strict=True)) | {"label": Y}, Y),
        (PIXELS | {"label": [""] * 4}, None),
    ],
)
def test_the_header_shows_which_columns_are_inputs(csv, columns, y):
    assert read(csv(columns)) == (X, y)


def test_a_row_of_totals_is_no_frame(csv):
    totals = {name: [*column, sum(column)] for name, column in PIXELS.items()}
    assert read(csv({"id": [*IDS, "Total"]} | totals)) == (X, None)


def test_numbered_columns_out_of_order_are_refused(csv):
    with pytest.raises(InputError, match="has 'pixel2' before 'pixel1'"):
        read(csv(dict(reversed(PIXELS.items()))))


def test_r_gives_its_row_numbers_no_name(tmp_path):
    (tmp_path / "d.txt").write_text('"a" "b" "c"\n"1" 9 20 0\n"2" 0 7 1\n')
    assert read(tmp_path / "d.txt") == (X[:2], None)


@pytest.mark.parametrize("name", ["label", "Target", "y", "class_id", "digit", "id", "sample_id"])
def test_a_label_or_an_id_never_makes_up_for_a_missing_input(csv, name):
    with pytest.raises(InputError, match=rf"d\.csv: has 2 columns besides '{name}'.* takes 3"):
        read(csv({name: IDS, "a": Y, "b": Y}))


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ({"id": IDS} | PIXELS, False),
        ({"id": [700, 120, 990, 500]} | PIXELS, False),
        ({"id": [7, 12, 9, 5]} | PIXELS | {"pixel2": [0] * 4}, False),
        ({"from one": [2, 2, 1, 3]} | PIXELS | {"pixel2": [0] * 4}, False),
        ({"signs": [-1, 1, 1, -1]} | PIXELS, False),
        ({"q": IDS} | LETTERS, True),
        ({"kind": [2, 2, 1, 3]} | PIXELS, True),
    ],
)
def test_a_last_input_that_is_small_is_not_taken_for_the_label(csv, columns, header):
    with pytest.raises(InputError, match=r"d\.csv: .*unclear which holds the labels"):
        read(csv(columns, header))


@pytest.mark.parametrize("trained", ["{}", "{}.0"])
@pytest.mark.parametrize("tested", ["{}", "{}.0", "{},00", "0{}", "+{}", "{}.000000e+00"])
def test_a_class_is_the_same_in_any_spelling(csv, trained, tested):
    network = named(*map(trained.format, (1, 2, 3)))
    labels = [tested.format(y + 1) for y in Y]
    assert predict(network, csv(PIXELS | {"k": labels}, separator=";")).accuracy == 1


def test_classes_that_differ_only_in_spelling_stay_apart_in_an_old_network(csv):
    assert read(csv(PIXELS | {"k": ["1.0", "1.0", "1", "2"]}), named("1", "1.0", "2"))[1] == Y


@pytest.mark.parametrize("y", [np.add(Y, 1), np.add(Y, 1.0), np.add(Y, 1).astype(bytes), Y])
def test_an_arrays_labels_name_the_classes_or_count_them(y):
    assert predict(named("1", "2", "3"), (np.array(X), y)).accuracy == 1


def test_labels_that_could_do_either_are_refused():
    with pytest.raises(InputError, match="could name the model's classes"):
        predict(named("1", "2", "3"), (np.array(X), [1, 2, 2, 1]))


def test_labels_under_another_usual_name_are_not_dropped(csv):
    assert read(csv(PIXELS | {"label": ["b", "B", "a.", "c"]}), named(*"abc"))[1] == Y


@pytest.mark.parametrize(
    ("network", "labels", "cause"),
    [
        (NETWORK, [2, 2, 1, 3], "if the labels count from 1, subtract 1"),
        (NETWORK, [0, 0, -1, 1], r"label -1 is not one of the model's classes \(0 to 2\)"),
        (NETWORK, [255, 255, 0, 0], "label 255 is not"),
        (named("1", "2", "3"), Y, r"label 0 is not one of the model's classes \(1, 2, 3\)"),
        (named("no", "yes"), ["N", "Y", "N", "N"], "label N is not"),
        (named("attack", "normal"), [0, 1, 1, 0], "label 0 is not"),
        (named("attack", "normal"), ["attack", "atack", "normal", "normal"], "write attack"),
        (named("attack", "normal"), ["attack", "", "normal", "normal"], "line 3 has no label"),
    ],
)
def test_labels_that_are_spelt_unlike_the_classes_are_refused(csv, network, labels, cause):
    with pytest.raises(InputError, match=rf"d\.csv: .*{cause}"):
        predict(network, csv(PIXELS | {network.label_column or "label": labels}), limit=1)


@pytest.mark.parametrize(
    ("y", "warning"),
    [(Y, ""), ([1, 7, 0, 2], "1 of 4 labels are none of"), ([2, 2, 1, 2], "one more than")],
)
def test_labels_that_only_might_be_wrong_are_warned_of(y, warning):
    found = data_module.data_warnings(NETWORK, load_data((X, y), network=NETWORK))
    assert len(found) == bool(warning) and warning in "".join(found)


@pytest.mark.parametrize(
    "keys",
    ["x labels", "X Label", "images labels", "data target", "x_test y_test", "testX testY", "x gt"],
)
def test_an_npz_under_other_names(tmp_path, keys):
    arrays = dict(zip(keys.split(), (X, Y), strict=True))
    np.savez(tmp_path / "d.npz", **arrays, classes=list("abc"), ids=IDS, mean=[0.5] * 3)
    assert read(tmp_path / "d.npz") == (X, Y)


def test_an_npz_may_hold_both_splits(tmp_path):
    np.savez(tmp_path / "d.npz", x_train=X * 2, y_train=Y * 2, x_test=X, y_test=Y)
    assert read(tmp_path / "d.npz") == (X, Y)
    dataset = load_dataset(tmp_path / "d.npz", DataSettings())
    assert (dataset.train.y.tolist(), dataset.test.y.tolist()) == (Y * 2, Y)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"answers": Y}, "'answers' could hold the labels"),
        ({"y": Y, "Y": IDS}, "'y' or 'Y' could hold the labels"),
        ({"X": X}, "name the inputs x"),
        ({"y": np.add(Y, 1)}, "count from 1"),
        ({"labels": Y[1:]}, "4 inputs but 3 labels"),
    ],
)
def test_an_npz_that_is_unclear_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "d.npz", x=X, **arrays)
    with pytest.raises(InputError, match=rf"d\.npz: .*{cause}"):
        predict(NETWORK, tmp_path / "d.npz")


@pytest.mark.parametrize(
    "text",
    [
        "7,75;2,22;2.856",
        "7,75;1;1\n2.856;1;1",
        "7;2;2.856",
        "7.75;2.22;2,856",
        "7,75\t2,22\t2.856",
        '"7,75","2,22",2.856',
        '7.75,2.22,"2,856"',
    ],
)
def test_a_mark_that_may_set_off_thousands_is_refused(tmp_path, text):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=r"d\.csv: line \d, column \d: .* decimals or thousands"):
        read(tmp_path / "d.csv")


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=3),
    st.sampled_from([".", ",", " ", "\xa0", "\u202f", "'", ""]),
    st.sampled_from(".,"),
    st.sampled_from(";\t|"),
    st.sampled_from([0, 1, 2, 3]),
)
def test_a_number_in_any_locale_is_itself_or_refused(
    tmp_path_factory, whole, group, mark, separator, places
):
    values, group = [each / 10**places for each in whole], group.replace(mark, "")
    cells = [f"{v:_.{places}f}".replace(".", mark).replace("_", group) for v in values]
    path = tmp_path_factory.mktemp("locale") / "d.csv"
    # The second row shows the locale, as nearly any real file does.
    path.write_text("\n".join(map(separator.join, [cells, [f"0{mark}5"] * 3])))
    try:
        assert read(path)[0][0] == values
    except InputError as error:
        assert group in (".", ",") and "decimals or thousands" in str(error)


def training_columns(csv, **columns):
    labels = {"label": ["1", "2.0", "1.0", "2"]}
    return load_dataset(csv(labels | columns, separator=";"), DataSettings(test=0))


def test_training_reads_numbers_ids_and_labels_as_predict_does(csv):
    found = training_columns(csv, Id=IDS, size=["1 608", "2\xa0000", "1 000,5", "\u22127"])
    assert found.train.x.tolist() == [[1608], [2000], [1000.5], [-7]]
    assert (found.class_names, found.train.y.tolist()) == (("1", "2"), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$5", "$6", "$7", "$8"], "is a number with a unit"),
        (["5 %", "6 %", "7 %", "8 %"], "is a number with a unit"),
        (["1,5 kg", "6 kg", "7 kg", "8 kg"], "is a number with a unit"),
        (["NA", "NA", "", "8"], "is not a number"),
    ],
)
def test_a_column_of_numbers_never_becomes_text(csv, cells, cause):
    with pytest.raises(InputError, match=rf"d\.csv: line 2, column 'size': .* {cause}"):
        training_columns(csv, size=cells)


@pytest.mark.parametrize("cells", ["1st 2nd 3rd 1st", "10-19 20-29 30-39 10-19", "- - dns -"])
def test_a_column_of_text_stays_text(csv, cells):
    assert set(training_columns(csv, kind=cells.split()).columns[0].categories) == {*cells.split()}


def test_labels_under_an_unknown_name_do_not_make_up_for_a_missing_input(csv):
    with pytest.raises(InputError, match="'outcome', which could hold the labels"):
        read(
            csv(PIXELS | {"outcome": Y}), Network((Argmax(4, DataType.of(8)),), label_rule="value")
        )


def test_a_header_of_rising_numbers_is_not_taken_for_a_frame(csv):
    with pytest.raises(InputError, match="could be data or a header"):
        load_data(csv({400 + 50 * at: [at % 2, 1] for at in range(9)}))


def test_validation_arrays_are_preferred_to_training_ones(tmp_path):
    np.savez(tmp_path / "d.npz", x_train=X[:1], y_train=Y[:1], x_val=X, y_val=Y)
    assert read(tmp_path / "d.npz") == (X, Y)
