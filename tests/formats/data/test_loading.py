import contextlib
import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from luci_py.errors import InputError, LimitError
from luci_py.formats.data.loading import load_data
from luci_py.formats.data.options import DataOptions
from luci_py.graph import Quantization, Tensor
from luci_py.limits import Limits

FLOAT = Tensor("signal", "float32", (1, 2, 2))
INT8 = Tensor("signal", "int8", (1, 2, 2), Quantization.of(0.1, 0))
STATE = Tensor("state", "int32", (3,))
X = np.array([[0.5, -1.25, 2, 3], [4, 5.5, -6, 7.75]], np.float32).reshape(2, 1, 2, 2)
RAW = np.array([[-100, 2, 3, 4], [5, 6, 7, 127]], np.int8).reshape(2, 1, 2, 2)
CSV = "0.5,-1.25,2,3\n4,5.5,-6,7.75\n"


def check(dataset, *expected, labels=None):
    for got, want in zip(dataset.inputs, expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        assert got.flags.c_contiguous
    assert labels == (None if dataset.labels is None else dataset.labels.tolist())


@pytest.fixture
def load_text(tmp_path):
    def load(text, tensor=FLOAT, **options):
        (tmp_path / "x.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_data(tmp_path / "x.csv", [tensor], **options)

    return load


@pytest.mark.parametrize(
    "array",
    [
        X,
        X[:, 0],
        X.reshape(2, 4),
        X[..., None],
        X.astype(">f8"),
        np.asfortranarray(X),
        X.astype(">f4"),
    ],
)
def test_arrays_in_any_layout(array, tmp_path):
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", x=array, y=np.array([1, 0], ">i4"))
    for source in (array, array.tolist(), (array,), {"in0": array}, [tmp_path / "x.npy"]):
        check(load_data(source, [INT8]), X)
    check(load_data(str(tmp_path / "x.npz"), [FLOAT]), X, labels=[1, 0])


def test_one_sample_needs_no_sample_axis():
    for array in (X[0], X[0, 0], X[0].ravel()):
        check(load_data(array, [FLOAT]), X[:1])


def test_fitting_arrays_are_not_copied():
    for array in (X, RAW):
        assert np.shares_memory(load_data({"x": array[:, 0]}, [INT8]).inputs[0], array)


def test_several_inputs(tmp_path):
    state = np.arange(6, dtype=np.int32).reshape(2, 3)
    np.save(tmp_path / "a.npy", X)
    np.savetxt(tmp_path / "b.txt", state)
    for source in (
        (X, state),
        [tmp_path / "a.npy", tmp_path / "b.txt"],
        {"in1": state, "in0": X, "out0": None},
        {"state": state, "signal": X},
        {"x": X, "y": state},
    ):
        check(load_data(source, [FLOAT, STATE], [["x"], ["y"]]), X, state)
    for source, message in [
        (X, "2 inputs.*got one array"),
        ((X,), "got 1"),
        ((X, state[:1]), r"as many samples.*\[2, 1\]"),
        ({"a": X, "b": state}, r"'signal' or 'in0', but there are \['a', 'b'\]"),
        ({"in0": X, "signal": X, "in1": state}, "exactly one"),
        ((X, state + 0.5), "whole numbers that fit int32"),
    ]:
        with pytest.raises(InputError, match=message):
            load_data(source, [FLOAT, STATE])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((2, 5)), r"\[1, 2, 2\], or \[samples, 2, 2\], but got \[2, 5\]"),
        (np.zeros((0, 4)), "no samples"),
        (np.where(X == 4, np.nan, X), "NaN in sample 1"),
        (np.where(X == 2, np.inf, X), "infinity in sample 0"),
        (X.astype(float) * 1e300, "fit float32"),
        (X.astype(complex), "complex"),
        ([[1, 2], [3]], "equal shape"),
        (None, "needs numbers"),
        ({"x": X, "y": [1, 2, 3]}, "expected 2 labels, one for each sample, but got 3"),
        ({"x": X, "y": [1j, 2j]}, "numbers or words as labels"),
        ({"x": X, "y": [0, np.nan]}, "labels has NaN"),
        ("", "'' is not a path"),
        ("absent.npy", "absent.npy: cannot read"),
    ],
)
def test_unfit_data_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        load_data(source, [INT8])


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", "  "),
        CSV.replace(",", " | "),
        CSV.replace(",", ", ").replace("\n", ",\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", " ").replace(".", ","),
        '"0,5","-1,25",2,3\n4,"5,5",-6,"7,75"',
        "Run 12 of 2024\n\na,b,c,d\n" + CSV,
        "# a comment\n,,,\n" + CSV.replace("\n", "\n\n,,,\n"),
        "0,1,2,3\n" + CSV,
        f"```csv\n{CSV}```\n",
        ",0,1,2,3\n0,0.5,-1.25,2,3\n1,4,5.5,-6,7.75",
        ",a,b,c,d\n17,0.5,-1.25,2,3\n4,4,5.5,-6,7.75",
        ",0.5,-1.25,2,3\n,4,5.5,-6,7.75",
        "[0.5, \N{MINUS SIGN}1.25, 2e0, +3]\n[4, 5.5, -6, 7.75]",
        "x,y\n0.5,-1.25\n2,3\n4,5.5\n-6,7.75",
        CSV.replace(",", "\n"),
        CSV.replace(",", "\n").replace(".", ","),
        "\xb5V,b,c,d\n".encode("latin-1") + CSV.encode(),
    ],
)
def test_text_as_people_save_it(text, load_text):
    check(load_text(text), X)


@pytest.mark.parametrize("title", ["Label", "y"])
def test_a_column_of_labels(title, load_text):
    check(
        load_text(f"{title},a,b,c,d\n-,g,g,g,g\n3,0.5,-1.25,2,3\n1,4,5.5,-6,7.75"), X, labels=[3, 1]
    )


def test_an_empty_last_column_does_not_turn_labels_into_values(load_text):
    check(load_text("label,a,b,c,d,notes\n3,0.5,-1.25,2,3,\n1,4,5.5,-6,7.75,"), X, labels=[3, 1])
    with pytest.raises(InputError, match="1 rows of 3"):
        load_text("label,a,b,c,d\n3,0.5,-1.25,2,")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of numbers"),
        (CSV + "1,2,3\n", "line 3 has 3 values, but line 1 has 4"),
        ("O.5,1,2,3\n" + CSV, "line 1, column 1 holds 'O.5'"),
        ("1,,2,3\n" + CSV, "line 1, column 2 is empty"),
        (CSV + "#N/A,1,2,3\n" + CSV, "line 3, column 1"),
        (CSV + "#DIV/0!,1,2,3\n" + CSV, "line 3, column 1"),
        ("nan,nan,nan,nan\n" + CSV, "NaN in sample 0"),
        ("1,234;2;3;4", "'1,234' on line 1, the comma may mark decimals or thousands"),
        ("-1;13;19.212;4", "'19.212' on line 1, the point may mark decimals or thousands"),
        ("0,5;1.000;3;4", "decimals or thousands"),
        ("0,1,2,3\n4,5,6,7", "may be a header or data"),
        ("1,2,3,4,5\n", "4 values a sample.*1 rows of 5.*'label'"),
        ("1,2\n3,4\n5,6", "3 rows of 2"),
        (CSV.encode("utf-16"), "save text as UTF-8"),
    ],
)
def test_doubtful_text_is_refused(text, message, load_text):
    with pytest.raises(InputError, match=message):
        load_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "21.125;45.000;21.250;44.875",
        "0.125;1.250;2;3",
        "1.125;1.250;2.500;3.750",
        "1.125,1.250,2,3",
    ],
)
def test_points_that_are_plainly_decimal(text, load_text):
    expected = np.array(text.replace(";", ",").split(","), np.float32)
    check(load_text(text), expected.reshape(1, 1, 2, 2))


@pytest.mark.parametrize(("separator", "loads"), [("\n", True), (",", False)])
def test_the_limit_bounds_the_memory_that_text_takes(separator, loads, load_text):
    text, limit = f"0.12{separator}" * 20_000, 1 << 20
    tracemalloc.start()
    try:
        with contextlib.nullcontext() if loads else pytest.raises(LimitError):
            assert len(load_text(text, limits=Limits(data_bytes=limit))) == 5000
        assert tracemalloc.get_traced_memory()[1] < 1.5 * limit
    finally:
        tracemalloc.stop()


def test_whole_numbers_are_raw_or_real_only_where_the_other_is_impossible(load_text):
    check(load_text("-100,2,3,4\n5,6,7,127", INT8), RAW)
    wide = Tensor("wide", "int8", (1, 2, 2), Quantization.of(4.0))
    check(load_text("-400,8,12,16\n20,24,28,508", wide), RAW * np.float32(4))
    for text in ("-1,2,3,4", "0,16,100,3", "0,255,9,9"):
        with pytest.raises(InputError, match="--values raw or --values real"):
            load_text(text, INT8)
    small = np.array([[[[-1, 2], [3, 4]]]])
    check(load_text("-1,2,3,4", INT8, values="raw"), small.astype(np.int8))
    check(load_text("-1,2,3,4", INT8, values="real"), small.astype(np.float32))
    with pytest.raises(InputError, match="whole numbers that fit int8"):
        load_text("0,255,9,9", INT8, values="raw")


def test_raw_files(tmp_path):
    path = tmp_path / "x.bin"
    RAW.tofile(path)
    check(load_data(path, [INT8]), RAW)
    with pytest.raises(InputError, match="multiple of 16 bytes of float32, but got 8"):
        load_data(path, [FLOAT])
    twice = np.concatenate([X, X])
    twice.tofile(path)
    check(load_data(path, [FLOAT]), twice)
    check(load_data(path, [INT8], values="real"), twice)
    with pytest.raises(InputError, match="raw int8 or real float32"):
        load_data(path, [INT8])


def test_a_folder_is_read_in_natural_order(tmp_path):
    np.save(tmp_path / "s10.npy", X[1])
    np.savetxt(tmp_path / "s2.csv", X[0, 0], delimiter=",")
    (tmp_path / "._s2.csv").write_bytes(b"\0")
    (tmp_path / "README.md").write_text("notes")
    check(load_data(tmp_path, [INT8]), X)
    np.save(tmp_path / "s11.npy", RAW)
    with pytest.raises(InputError, match="files of one type"):
        load_data(tmp_path, [INT8])
    np.save(tmp_path / "s11.npy", np.zeros(3))
    with pytest.raises(InputError, match=r"s11\.npy: .*got \[3\]"):
        load_data(tmp_path, [INT8])


def test_subfolders_give_labels(tmp_path):
    with pytest.raises(InputError, match="no data files"):
        load_data(tmp_path, [FLOAT])
    for name, sample in zip(("3", "10"), X, strict=True):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", sample)
    check(load_data(tmp_path, [FLOAT]), X, labels=[3, 10])
    (tmp_path / "3").rename(tmp_path / "cat")
    with pytest.raises(InputError, match=r"mix numbers and words.*--classes"):
        load_data(tmp_path, [FLOAT])


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.array([X, None], object))
    with pytest.raises(InputError, match="pickled"):
        load_data(tmp_path / "x.npz", [FLOAT])


def test_sizes_are_checked_before_unpacking(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros((100_000, 4)))
    with pytest.raises(LimitError, match="data_bytes"):
        load_data(tmp_path / "x.npz", [FLOAT], limits=Limits(data_bytes=1 << 20))
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 4)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match="truncated"):
        load_data(tmp_path / "x.npz", [FLOAT])


def test_saved_features_are_refused_with_their_classes_in_another_order():
    def load(*classes, **changes):
        arrays = {"x": X, "y": [0, 1], "path": ["a", "b"], "classes": ["down", "up"]} | changes
        return load_data(arrays, [FLOAT], options=DataOptions(classes=classes or None))

    for classes in ("Up", "Down"), ("down", "noise", "up"), ("up", "dwon"):
        with pytest.raises(InputError, match=r"order 'down', 'up', but .*save the features again"):
            load(*classes)
    for classes in (), ("Down", "Up"), ("down", "up", "noise"), ("left", "right"):
        check(load(*classes), X, labels=[0, 1])
    check(load("up", "down", classes=["down", "down"]), X, labels=[0, 1])
