"""Data as people save it gives the result of a clean file, or a message that names the cause."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popcheck import DataType, InputError, Network, load_data
from popcheck.model.datatypes import BINARY
from popcheck.model.io.data import Data, range_warning
from popcheck.model.layers.argmax import Argmax
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Column, arrange

LAYERS = (Argmax(3, DataType.of(8)),)
NETWORK = Network(LAYERS)
X, Y = [[10.5, 20, 30], [40, 50, 60.25]], [1, 0]


def from_text(tmp_path, text, network=NETWORK):
    (tmp_path / "d.csv").write_bytes(text.encode())
    data = load_data(tmp_path / "d.csv", network=network)
    return data.x.tolist(), None if data.y is None else data.y.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,label\n10.5,20,30,1\n40,50,60.25,0\n",
        "Label,a,b,c\r\n1,10.5,20,30\r\n0,40,50,60.25",
        "\ufeffa;b;c;Y\n10,5;20;30;1\n40;50;60,25;0\n",
        "a\tb\tc\ttarget\n10.5\t20\t30\tTRUE\n40\t50\t60.25\tFALSE\n",
        "My test set\n\na,b,c,label\n\n10.5,20,30,1\n,,,\n40,50,60.25,0\n\n",
        "Test set, May,,\na,b,c,label,\n10.5,20,30,1,\n40,50,60.25,0,\n",
        ",0,1,2,label\n0,10.5,20,30,1\n1,40,50,60.25,0\n",
        '"a", "b", "c", "label"\n"10.5", 20, 30, 1\n40, 50, 60.25, 0\n',
        "10.5,20,30,1\n40,50,60.25,0\n",
        "a ;b ; ;c ;label \n10,5 ;20 ; ;30 ;true \n40 ;50 ; ;60,25 ;false \n",
        ",a,,b,c,label\n,10.5,,20,30,1\n,40,,50,60.25,0\n",
        "1,10.5,20,30\n0,40,50,60.25\n",
        "# a b c label\n1.05e+01 2e1 3e1 1.0\n4e1 5e1 6.025e1 0.0\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert from_text(tmp_path, text) == (X, Y)


@pytest.mark.parametrize("header", ["", "a,b,c\n", "x,y,z\n"])
def test_a_table_without_labels(tmp_path, header):
    assert from_text(tmp_path, f"{header}10.5,20,30\n40,50,60.25\n") == (X, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no rows"),
        ("a,b,c\n", "a header and no rows"),
        ("1,2,3\n4,nan,6\n", "frame 1 holds NaN"),
        ("a,b,c\n1,2,3\n4,x,6\n", "line 3, column 'b': 'x' is not a number"),
        ("1,x,3\n4,5,6\n", "line 1, column 2"),
        ("x,7,3\n4,5,6\n", "line 1, column 1"),
        ("1,2,3\n4,5\n6,7,8\n", "line 2 has 2 cells"),
        ("1,20,30,0\n0,50,60,1\n", "unclear which holds the labels"),
        ("0,1,2\n4,5,6\n", "could be data or pandas' header"),
        ("a\tb\tc\n1,234\t2\t3\n", "decimals or thousands"),
        ("a;b;c\n1,23.5;2;3\n", "is not a number"),
    ],
)
def test_a_bad_or_ambiguous_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"d\.csv: .*{cause}"):
        from_text(tmp_path, text)


def test_a_fraction_is_a_target_for_one_output_and_refused_as_a_label(tmp_path):
    (tmp_path / "d.csv").write_text("a,b,c,label\n1,2,3,0.5\n")
    one, two = (Network((MatVec(np.ones((n, 3)), BINARY, DataType.of(8)),)) for n in (1, 2))

    assert load_data(tmp_path / "d.csv", network=one).targets.tolist() == [[0.5]]
    with pytest.raises(InputError, match=r"d\.csv: .*labels must be whole"):
        load_data(tmp_path / "d.csv", network=two)


@given(st.text('01.,; \t\n\r"a-\0', max_size=40))
def test_any_text_gives_data_or_an_input_error(tmp_path_factory, text):
    try:
        assert np.isfinite(from_text(tmp_path_factory.mktemp("fuzz"), text)[0]).all()
    except InputError as error:
        assert "d.csv" in str(error)


def test_named_columns_and_text_follow_the_network(tmp_path):
    columns = (Column("size"), Column("proto", ("tcp", "udp")), Column("n"))
    network = Network(LAYERS, columns=columns, label_column="kind", classes=("ok", "attack"))
    text = "id,N,Proto,size,kind\n1,7,UDP,3,attack\n2,8,icmp,4,OK\n"
    assert from_text(tmp_path, text, network) == ([[3, 1, 7], [4, -1, 8]], [1, 0])
    with pytest.raises(InputError, match="no column 'size'"):
        from_text(tmp_path, text.replace("size", "bytes"), network)


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx_files(tmp_path, ending, pack):
    images = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 3, 4])
    (tmp_path / f"t10k-images-idx3-ubyte{ending}").write_bytes(pack(images))
    (tmp_path / f"t10k-labels.idx1-ubyte{ending}").write_bytes(
        pack(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 9]))
    )
    data = load_data(tmp_path)
    assert (data.x.tolist(), data.y.tolist()) == ([[[1, 2]], [[3, 4]]], [7, 9])
    with pytest.raises(InputError, match="no file like train-images"):
        load_data(tmp_path, "train")
    (tmp_path / f"t10k-images-idx3-ubyte{ending}").write_bytes(pack(images)[:-1])
    with pytest.raises(InputError, match="t10k-images"):
        load_data(tmp_path)


def test_numpy_files(tmp_path):
    np.savez(tmp_path / "d.npz", X=np.eye(3, dtype=bool), Y=np.eye(3)[::-1])
    np.save(tmp_path / "d.npy", np.eye(3, dtype=">f4"))
    assert load_data(tmp_path / "d.npz").y.tolist() == [2, 1, 0]
    for name in ("d.npz", "d.npy"):
        assert NETWORK.predict(load_data(tmp_path / name).x)[0].tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("x", "cause"), [(np.zeros((0, 3)), "empty"), ([[1, np.inf]], "infinity"), ([["a"]], "numbers")]
)
def test_unusable_arrays_are_refused(x, cause):
    with pytest.raises(InputError, match=cause):
        load_data(x)


def test_maps_arrive_in_any_layout():
    nchw = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)
    nhwc = nchw.transpose(0, 2, 3, 1)
    for given_x in (nchw, nhwc, nchw.reshape(2, -1)):
        assert np.array_equal(arrange(given_x, (3, 4, 5)), nchw)
    assert np.array_equal(arrange(nchw, (4, 5, 3)), nhwc)
    assert np.array_equal(arrange(nhwc[0], (3, 4, 5)), nchw[:1])
    with pytest.raises(InputError, match=r"shape \(2, 4, 3, 5\)"):
        arrange(nchw.transpose(0, 2, 1, 3), (3, 4, 5))


def test_labels_must_match_the_inputs():
    with pytest.raises(InputError, match="2 inputs but 3 labels"):
        load_data((X, [0, 1, 2])).fitted(NETWORK)


def test_a_ratio_scales_by_division():
    pixels = np.arange(256, dtype=np.uint8)
    assert np.array_equal(Data(pixels).scaled("1/255").x, pixels / 255)
    with pytest.raises(InputError, match="--input-scale 1/0"):
        Data(pixels).scaled("1/0")


@pytest.mark.parametrize(
    ("most", "warned"), [(1, False), (2.5, False), (255, True), (1 / 255, True)]
)
def test_data_far_from_the_inputs_range_is_warned_of(most, warned):
    warning = range_warning(Network(LAYERS, input_range=(0, 1)), np.array([0, most]))
    assert bool(warning) == warned
