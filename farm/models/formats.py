"""Tells a model's format from its content, and says what to do with one that we cannot run."""

import zipfile
from pathlib import PurePath

from farm.records.descriptions import Format
from farm.records.errors import ModelError
from farm.records.files import File

_FROM_TORCH = (
    "Load it into its nn.Module, then convert it to .tflite with litert-torch "
    "(litert_torch.convert(module.eval(), inputs).export('model.tflite')), or to .pte with "
    "torch.export and ExecuTorch."
)
_FROM_KERAS = "Convert it with tf.lite.TFLiteConverter.from_keras_model(model).convert()."
_FOREIGN = {
    "torch": f"a PyTorch checkpoint, which phones cannot run. {_FROM_TORCH}",
    "torchscript": (
        "a TorchScript model for the desktop. Convert it to .ptl with "
        "torch.jit.load(path)._save_for_lite_interpreter('model.ptl'), or export the original "
        "module to .pte with ExecuTorch, or to .tflite with litert-torch."
    ),
    "onnx": "an ONNX model. Convert it to .tflite with onnx2tf: onnx2tf -i model.onnx.",
    "hdf5": f"a Keras HDF5 model. {_FROM_KERAS}",
    "keras": f"a Keras model. {_FROM_KERAS}",
    "graph": (
        "a TensorFlow graph. Convert its folder with "
        "tf.lite.TFLiteConverter.from_saved_model(folder).convert()."
    ),
    "bundle": "an archive that holds .tflite models. Unzip it, and give one of those.",
    "lfs": "a Git LFS pointer, not the model. Fetch the model with `git lfs pull`.",
    "page": "a web page, not the model. Download the raw file instead.",
}
_BY_SUFFIX = {
    ".pt": "torch",
    ".pth": "torch",
    ".ckpt": "torch",
    ".safetensors": "torch",
    ".onnx": "onnx",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".keras": "keras",
    ".pb": "graph",
}
_BY_START = {
    b"version https://git-lfs": "lfs",
    b"\x89hdf": "hdf5",
    b"<!doctype html": "page",
    b"<html": "page",
}
_BY_MEMBER = {
    "bytecode.pkl": "ptl",
    "constants.pkl": "torchscript",
    "data.pkl": "torch",
    "model.weights.h5": "keras",
    ".tflite": "bundle",
}


def of(file: File) -> Format:
    """Raises ModelError, saying what the file is instead, if it is none of ours."""
    with file.path.open("rb") as stream:
        head = stream.read(64)
    if not head:
        raise ModelError(f"{file.name} is empty. Copy or convert the model again.")
    if head[4:8] == b"TFL3":
        return "tflite"
    if head[4:6] == b"ET" and head[6:8].isdigit():
        return "pte"
    kind = _archive_kind(file) if head.startswith(b"PK") else None
    if kind == "ptl":
        return "ptl"
    start = head.lstrip().lower()
    kind = kind or next((k for magic, k in _BY_START.items() if start.startswith(magic)), None)
    if kind := kind or _BY_SUFFIX.get(PurePath(file.name).suffix.lower()):
        raise ModelError(f"{file.name} is {_FOREIGN[kind]}")
    raise ModelError(
        f"{file.name} is not a TFLite model (it lacks the TFL3 mark), nor a whole .pte or .ptl "
        "one. Check that it is the converter's output, and is not compressed, encrypted or cut off."
    )


def _archive_kind(file: File) -> str | None:
    try:
        with zipfile.ZipFile(file.path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return None
    matches = (kind for end, kind in _BY_MEMBER.items() if any(n.endswith(end) for n in names))
    return next(matches, None)
