"""Says what a file is, and what to do with it, when it is in none of our formats."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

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
    "onnx": (
        "named like an ONNX model, and does not start like one. Check that it is the exporter's "
        "output, and is not compressed, encrypted or cut off."
    ),
    "hdf5": f"a Keras HDF5 model. {_FROM_KERAS}",
    "keras": f"a Keras model. {_FROM_KERAS}",
    "graph": (
        "a TensorFlow graph. Convert its folder with "
        "tf.lite.TFLiteConverter.from_saved_model(folder).convert()."
    ),
    "bundle": "an archive that holds .tflite models. Unzip it, and give one of those.",
    "gguf": (
        "a GGUF language model, which is for llama.cpp. farm runs language models with LiteRT-LM: "
        "export the original weights as a .litertlm file with `litert-torch export_hf`."
    ),
    "llm-task": (
        "a language model for MediaPipe's LLM Inference API. farm runs language models with "
        "LiteRT-LM: get the same model as a .litertlm file, or export one with `litert-torch`."
    ),
    "lfs": "a Git LFS pointer, not the model. Fetch the model with `git lfs pull`.",
    "page": "a web page, not the model. Download the raw file instead.",
}
_BY_SUFFIX = {
    ".pt": "torch",
    ".pth": "torch",
    ".ckpt": "torch",
    ".safetensors": "torch",
    ".onnx": "onnx",
    ".ort": "onnx",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".keras": "keras",
    ".pb": "graph",
}
_BY_START = {
    b"version https://git-lfs": "lfs",
    b"gguf": "gguf",
    b"\x89hdf": "hdf5",
    b"<!doctype html": "page",
    b"<html": "page",
}
_BY_MEMBER = {
    "constants.pkl": "torchscript",
    "data.pkl": "torch",
    "model.weights.h5": "keras",
    ".tflite": "bundle",
}


def refusal(file: File, head: bytes, suffixes: Sequence[str]) -> ModelError:
    """The error for a file that starts with `head`. `suffixes` are those of our formats."""
    if not head:
        return ModelError(f"{file.name} is empty. Copy or convert the model again.")
    if is_mediapipe_language_model(file.path, file.name):
        return ModelError(f"{file.name} is {_FOREIGN['llm-task']}")
    members, start = archive_members(file, head), head.lstrip().lower()
    kinds = [kind for end, kind in _BY_MEMBER.items() if any(m.endswith(end) for m in members)]
    kinds += [kind for magic, kind in _BY_START.items() if start.startswith(magic)]
    if kind := next(iter(kinds), _BY_SUFFIX.get(PurePath(file.name).suffix.lower())):
        return ModelError(f"{file.name} is {_FOREIGN[kind]}")
    return ModelError(
        f"{file.name} is not a TFLite model (it lacks the TFL3 mark), nor a whole model of another "
        f"format that farm runs ({', '.join(suffixes)}). Check that it is the converter's output, "
        "and is not compressed, encrypted or cut off."
    )


def is_mediapipe_language_model(path: Path, name: str) -> bool:
    """Such a file is a zip archive or, for the web, weights in TFLite's format with no graph."""
    if not name.lower().endswith((".task", ".bin")):
        return False
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        with path.open("rb") as stream:
            start = stream.read(1 << 20)
        if start[4:8] == b"TFL3":
            return b"odml.infra.proto.LlmParameters" in start
        with zipfile.ZipFile(path) as archive:
            return "TF_LITE_PREFILL_DECODE" in archive.namelist()
    return False


def archive_members(file: File, head: bytes) -> list[str]:
    """The names in a zip archive. Any other file has none."""
    if not head.startswith(b"PK"):
        return []
    try:
        with zipfile.ZipFile(file.path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return []
