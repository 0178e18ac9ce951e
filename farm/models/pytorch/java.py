"""Java that calls a PyTorch model on Android and opens what it returns."""

import json
import math

from farm.models.pytorch import structure
from farm.models.pytorch.structure import Keys, OutputTree
from farm.records.descriptions import Port, Signature

_ARRAYS = {
    "float32": ("float", "Float"),
    "float64": ("double", "Double"),
    "int32": ("int", "Int"),
    "int64": ("long", "Long"),
    "int8": ("byte", "Byte"),
    "uint8": ("byte", "UnsignedByte"),
}


def mobile_accessors(root: OutputTree) -> dict[Keys, str]:
    """The expression for each node that holds tensors, from PyTorch Mobile's IValue `output`."""
    found: dict[Keys, str] = {} if root.kind == "other" else {(): f"output.{root.accessor}()"}
    for path, parent in structure.walk(root):
        for key, child in parent.children:
            step = f"[{key}]"
            if parent.kind == "dict":
                step = f".get({json.dumps(key)}{'L' if isinstance(key, int) else ''})"
            opening = "" if parent.accessor == "toTensorList" else f".{child.accessor}()"
            if child.kind != "other":
                found[(*path, key)] = f"{found[path]}{step}{opening}"
    return found


def code(signature: Signature, file_name: str, is_mobile: bool) -> str:
    """A call through PyTorch Mobile's classes if `is_mobile`, and otherwise ExecuTorch's."""
    value = "IValue" if is_mobile else "EValue"
    arguments = [f"{value}.from(input{index})" for index in range(len(signature.inputs))]
    path = f"new File(context.getFilesDir(), {json.dumps(file_name)}).getPath()"
    classes: tuple[str, ...]
    if is_mobile:
        package, classes = "org.pytorch", ("IValue", "LiteModuleLoader", "Module", "Tensor")
        load, call = "LiteModuleLoader", f"IValue output = module.forward({', '.join(arguments)});"
    else:
        package, classes = "org.pytorch.executorch", ("EValue", "Module", "Tensor")
        listed = ", ".join([json.dumps(signature.key), *arguments])
        load, call = "Module", f"EValue[] outputs = module.execute({listed});"
    lines = [f"import {package}.{name};" for name in classes]
    lines += ["", f"Module module = {load}.load({path});"]
    for index, port in enumerate(signature.inputs):
        lines += _input(index, port)
    lines.append(call)
    for index, port in enumerate(signature.outputs):
        lines += _output(index, port, signature.accessors[index])
    return "\n".join(lines)


def _input(index: int, port: Port) -> list[str]:
    if port.spec.dtype not in _ARRAYS:
        return [f"Tensor input{index} = null;  // {_about(port)}: Java has no array for it"]
    element, _ = _ARRAYS[port.spec.dtype]
    factory = "fromBlobUnsigned" if port.spec.dtype == "uint8" else "fromBlob"
    shape = f"new long[] {{{', '.join(map(str, port.spec.shape))}}}"
    count = math.prod(port.spec.shape)
    return [
        f"{element}[] data{index} = new {element}[{count}];  // {_about(port)}",
        f"Tensor input{index} = Tensor.{factory}(data{index}, {shape});",
    ]


def _output(index: int, port: Port, accessor: str) -> list[str]:
    lines = [f"Tensor output{index} = {accessor};  // {_about(port)}"]
    if port.spec.dtype in _ARRAYS:
        element, getter = _ARRAYS[port.spec.dtype]
        lines.append(f"{element}[] values{index} = output{index}.getDataAs{getter}Array();")
    return lines


def _about(port: Port) -> str:
    """Java reads escapes even in comments, so a name keeps only its harmless characters."""
    name = "".join(c if c.isalnum() or c in "_.-" else "_" for c in port.name)
    return f"{name}, {port.spec.dtype} [{','.join(map(str, port.spec.shape))}]"
