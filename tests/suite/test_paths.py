"""Paths as people give them: wildcards that a shell has expanded, folders and bundles."""

import io
import zipfile

import pytest

from farm.cli.wildcards import repeat_options
from farm.models import bundles
from farm.records.errors import ModelError, UsageError
from farm.suite import Overrides, load
from farm.workflows.check import sides
from tests import builders


def bundle(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name.replace("__", "."), member)
    return b"\0\0" + content.getvalue()  # MediaPipe pads the start, to align the first member.


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.bin", "b.bin", "new.so", "photos/b.JPG", "photos/cats/a.png"):
        builders.save(tmp_path / name, b"data")
    for name in ("labels.txt", "Thumbs.db", ".DS_Store", "._b.JPG"):
        builders.save(tmp_path / "photos" / name, b"data")
    builders.save(tmp_path / "model.bin", builders.chain("ABS"))
    inner = bundle(palm__tflite=builders.chain("NEG"))
    content = bundle(face__tflite=builders.chain("ABS"), hand__task=inner, notes__pb=b"x")
    builders.save(tmp_path / "v1.task", content)
    builders.save(tmp_path / "v2.task", content)
    return tmp_path


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("m.tflite --inputs a.png b.JPG --json", "m.tflite --inputs a.png --inputs b.JPG --json"),
        ("--inputs=a.wav b.wav m.tflite", "--inputs=a.wav --inputs b.wav m.tflite"),
        ("--inputs a.bin b.bin model.bin", "--inputs a.bin --inputs b.bin model.bin"),
        ("--inputs a.npy photos", "--inputs a.npy photos"),
        ("--inputs a.npy new.so", "--inputs a.npy new.so"),
        ("--inputs a.npy --out b.npy c.npy", "--inputs a.npy --out b.npy c.npy"),
    ],
)
def test_the_files_of_a_wildcard_are_all_inputs(folder, typed, meant):
    assert repeat_options(typed.split()) == meant.split()


def test_a_folder_gives_its_samples_and_not_its_notes(folder):
    [model] = load(["model.bin"], Overrides(inputs=("photos",))).models
    assert [file.name for file in model.inputs[0].files] == ["b.JPG", "a.png"]
    (folder / "empty").mkdir()
    with pytest.raises(UsageError, match="empty has no files"):
        load(["model.bin"], Overrides(inputs=("empty",)))


def test_a_bundle_is_the_models_in_it(folder):
    models = load(["v1.task"]).models
    assert [model.name for model in models] == ["v1/face", "v1/hand/palm"]
    assert models[1].path.path.read_bytes() == builders.chain("NEG")
    assert [model.name for model in load(["v1.task/face.tflite"]).models] == ["v1/face"]
    with pytest.raises(ModelError, match="Did you mean 'face'"):
        load(["v1.task/fase"])
    with pytest.raises(ModelError, match=r"Name one, as in v1\.task/face"):
        bundles.one_model((folder / "v1.task").relative_to(folder))


def test_the_members_of_two_bundles_pair_up_in_a_check(folder):
    base, head = sides.load(folder / "v1.task", folder / "v2.task", Overrides(), sides.Sides())
    assert [m.name for m in base.models] == [m.name for m in head.models]


def test_photos_go_to_the_members_of_a_bundle_that_take_pictures(folder):
    members = {
        "find__tflite": builders.conv_net(),
        "shapes__tflite": builders.chain("ABS", shape=(1, 146, 2)),
    }
    builders.save(folder / "face.task", bundle(**members))
    models = load(["face.task"], Overrides(inputs=("photos",))).models
    assert [(m.inputs[0].name, len(m.inputs[0].files)) for m in models] == [
        ("default", 2),
        ("generated", 0),
    ]
