import pickle
from dataclasses import replace

import numpy as np
import pytest

from farm.models.inputs.tensor_files import read_samples, read_tensor, write_archive
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.tensors import Tensor, TensorSpec

X = Port(TensorSpec("x", "float32", (1, 2, 3)), "serving_default_x:0", position=1)
Y = Port(TensorSpec("y", "int8", (2,), 0.5, -3), "serving_default_y:0", position=0)
TEXT = Port(TensorSpec("file", "string", (2,)))
VALUES = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
STEPS = np.int8([1, -1])


def read_sample(*arguments):
    (sample,) = read_samples(*arguments)
    return sample


@pytest.fixture
def read(tmp_path):
    """Reads an array saved as .npy, or bytes saved as they are."""

    def save_and_read(content, port=X, name=None):
        path = tmp_path / (name or ("x.bin" if isinstance(content, bytes) else "x.npy"))
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
        return read_tensor(path, port, "input").data

    return save_and_read


@pytest.mark.parametrize(
    "content",
    [
        VALUES,
        VALUES[0],
        VALUES.ravel(),
        VALUES.astype(">f4"),
        np.asfortranarray(VALUES),
        VALUES.tobytes(),
    ],
    ids=["exact", "no batch", "flat", "big-endian", "column-major", "raw"],
)
def test_the_same_values_however_they_were_saved(read, content):
    found = read(content)
    assert (found.shape, found.tobytes()) == (VALUES.shape, VALUES.tobytes())


def test_raw_bytes_set_an_open_axis(read):
    assert read(bytes(24 * 5), replace(X, dynamic_axes=(0,))).shape == (5, 2, 3)


@pytest.mark.parametrize(
    "keys", [("x", "y"), ("serving_default_x:0", "serving_default_y:0"), ("arr_1", "arr_0")]
)
def test_an_archive_is_keyed_by_either_name_or_by_position(tmp_path, keys):
    np.savez(tmp_path / "in.npz", **dict(zip(keys, (VALUES, STEPS), strict=True)))
    x, y = read_sample([tmp_path / "in.npz"], [X, Y], "input")
    assert (x.name, x.data.tolist()) == ("x", VALUES.tolist())
    assert (y.spec, y.data.tolist()) == (Y.spec, [1, -1])


def test_a_folder_is_keyed_by_name_and_a_list_by_position(tmp_path):
    VALUES.tofile(tmp_path / "x.bin")
    np.save(tmp_path / "y.npy", STEPS)
    for paths in ([tmp_path], [tmp_path / "y.npy", tmp_path / "x.bin"]):
        assert [t.data.sum() for t in read_sample(paths, [X, Y], "input")] == [15, 0]


def test_strings_come_as_arrays_lines_or_tflites_layout(read, tmp_path):
    tensor = Tensor("file", np.array([b"a b", "é".encode()], object))
    for content in (np.array(["a b", "é"]), "a b\r\né\r\n".encode("utf-8-sig"), tensor.to_bytes()):
        assert read(content, TEXT).tolist() == tensor.data.tolist()
    write_archive(tmp_path / "t.npz", (tensor,))
    assert read_tensor(tmp_path / "t.npz", TEXT, "input").data.tolist() == tensor.data.tolist()


def shaped(*shape):
    return Port(TensorSpec("clip", "float32", shape))


@pytest.mark.parametrize(
    ("content", "port", "said"),
    [
        (
            bytes(880),
            shaped(1, 880),
            r"3,520 bytes\) for input 'clip'; found 880 bytes.*factor of 4 is the type",
        ),
        (bytes(4 * 75), shaped(1, 64, 5, 5, 3), "factor of 64 .* batch or frame axis is missing"),
        (bytes(4 * 100), shaped(1, 5, 5, 3), "RGBA"),
        (bytes(23), X, "cut off"),
        (b"", X, "not rewound"),
        (b"0.5, 1.5, 2.5, 3.5, 4.5, 5.5", X, "it is text"),
        (VALUES.astype(float), X, "expected float32.*found float64.*numpy's default"),
        (np.float32([1, 2]), Y, r"quantised. Save round\(value / 0.5\) \+ -3 as int8"),
        (VALUES.transpose(0, 2, 1), X, r"found float32 \[1,3,2\].*another order"),
        (np.stack([VALUES] * 4), X, "holds 4 samples"),
        (np.array([{}], object), X, "pickled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_misfit_says_what_was_expected_and_found_and_why(read, content, port, said):
    with pytest.raises(UsageError, match=said):
        read(content, port)


def test_a_pickle_is_refused_unopened(read, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "x.npz", x=np.array([Trap()]))
    with pytest.raises(UsageError, match="pickled"):
        read_tensor(tmp_path / "x.npz", X, "input")
    with pytest.raises(UsageError, match="pickled"):
        read(pickle.dumps(Trap()), name="x.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"xx": VALUES, "y": STEPS}, "found 'xx', which is no output.*Did you mean 'x'"),
        ({"x": VALUES}, "expected 2 outputs, found 1. It lacks 'y' int8"),
        ({"x": VALUES, "arr_1": VALUES}, "both mean output 'x'"),
    ],
)
def test_wrong_names_are_refused(tmp_path, arrays, said):
    np.savez(tmp_path / "out.npz", **arrays)
    with pytest.raises(UsageError, match=said):
        read_sample([tmp_path / "out.npz"], [X, Y], "output")


def test_tensors_in_another_order_are_called_that(tmp_path):
    np.savez(tmp_path / "out.npz", VALUES, STEPS)
    with pytest.raises(UsageError, match=r"for output 'y'.* another order.* fits 'x'"):
        read_sample([tmp_path / "out.npz"], [X, Y], "output")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "save"), [("x.npy", np.save), ("x.npz", np.savez_compressed)])
def test_damage_never_raises_anything_else(read, tmp_path, name, save):
    save(tmp_path / name, VALUES)
    whole, random, refused = (tmp_path / name).read_bytes(), np.random.RandomState(0), 0
    for attempt in range(300):
        content = bytearray(whole[: random.randint(1, len(whole))] if attempt % 3 == 0 else whole)
        content[random.randint(len(content))] = random.randint(256)
        try:
            assert read(bytes(content), replace(X, position=0), name).shape == X.spec.shape
        except UsageError:
            refused += 1
    assert refused >= 100
