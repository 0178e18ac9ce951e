"""A Kotlin call that fits an ONNX model, and that dumps its tensors for `farm diff`."""

import json
from collections.abc import Iterator

from farm.models.inputs.tensor_files import file_stem
from farm.models.inspection import InspectedTensor, Inspection
from farm.records.descriptions import size_bytes

_PREAMBLE = """\
import ai.onnxruntime.OnnxJavaType
import ai.onnxruntime.OnnxTensor
import ai.onnxruntime.OrtEnvironment
import ai.onnxruntime.OrtSession
import java.io.File
import java.nio.ByteBuffer
import java.nio.ByteOrder

// Give a call a folder as `dump`, pull that folder from the phone, and in it run:
//   farm diff MODEL --inputs inputs --outputs outputs
private fun save(dump: File?, name: String, buffer: ByteBuffer?) {
    if (dump == null || buffer == null) return
    val bytes = ByteArray(buffer.limit())
    buffer.duplicate().apply { rewind() }.get(bytes)
    File(dump, name).apply { parentFile?.mkdirs() }.writeBytes(bytes)
}
"""
# Java has no unsigned types but one, and its class names the floats as C does.
_JAVA_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"} | {
    name: name.upper() for name in ("float16", "int8", "uint8", "int16", "int32", "int64", "bool")
}


def code(inspection: Inspection) -> str:
    return "\n".join([_PREAMBLE, *_class(inspection)])


def _class(inspection: Inspection) -> Iterator[str]:
    inputs = {f"input{at}": seen for at, seen in enumerate(inspection.inputs)}
    yield from (f"// {' '.join(warning.split())}" for warning in inspection.warnings)
    yield "class ModelCall(private val session: OrtSession) {"
    for name, seen in inputs.items():
        yield f"    // {_about(seen)}"
        yield f"    val {name} = {_storage(seen)}"
    yield ""
    yield "    // Fill the inputs, then call this. Close the result when you have read it."
    yield "    fun run(dump: File? = null): OrtSession.Result {"
    yield "        val environment = OrtEnvironment.getEnvironment()"
    buffers = {name: seen for name, seen in inputs.items() if seen.port.spec.dtype != "string"}
    for name, seen in buffers.items():
        yield f"        {name}.rewind()"
        yield f"        save(dump, {_file('inputs', seen)}, {name})"
    yield "        val inputs = mapOf<String, OnnxTensor>("
    for name, seen in inputs.items():
        yield f"            {_quoted(seen.port.name)} to {_tensor(name, seen)},"
    yield "        )"
    yield "        val result = session.run(inputs)"
    yield "        inputs.values.forEach { it.close() }"
    for at, seen in enumerate(inspection.outputs):
        yield f"        // {_about(seen)}"
        yield f"        val output{at} = result.get({_quoted(seen.port.name)}).get() as OnnxTensor"
        name = _file("outputs", seen)
        yield f"        if (dump != null) save(dump, {name}, output{at}.byteBuffer)"
    yield "        return result"
    yield "    }"
    yield "}"


def _storage(seen: InspectedTensor) -> str:
    if seen.port.spec.dtype == "string":
        return f'Array({" * ".join(map(str, seen.shape)) or 1}) {{ "" }}'
    size = size_bytes(seen.actual[0] if seen.actual else seen.port.spec) or 0
    return f"ByteBuffer.allocateDirect({size}).order(ByteOrder.nativeOrder())"


def _tensor(name: str, seen: InspectedTensor) -> str:
    arguments = f"environment, {name}, longArrayOf({', '.join(map(str, seen.shape))})"
    if (dtype := seen.port.spec.dtype) == "string":
        return f"OnnxTensor.createTensor({arguments})"
    if dtype not in _JAVA_TYPES:
        return f'TODO("ONNX Runtime\'s Java API has no {dtype}")'
    return f"OnnxTensor.createTensor({arguments}, OnnxJavaType.{_JAVA_TYPES[dtype]})"


def _about(seen: InspectedTensor) -> str:
    return f"{_quoted(seen.port.name)}: {seen.port.spec.dtype} {list(seen.shape)}"


def _file(folder: str, seen: InspectedTensor) -> str:
    return _quoted(f"{folder}/{file_stem(seen.port.name)}.bin")


def _quoted(text: str) -> str:
    return json.dumps(text).replace("$", r"\$")
