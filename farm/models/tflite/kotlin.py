"""A Kotlin call that fits a TFLite model, and that dumps its tensors for `farm diff`."""

import json
import re
from collections.abc import Iterator, Sequence

from farm.models.inputs.tensor_files import file_stem
from farm.models.inspection import InspectedTensor, Inspection
from farm.records.descriptions import size_bytes

_PREAMBLE = """\
import java.io.File
import java.nio.ByteBuffer
import java.nio.ByteOrder
import org.tensorflow.lite.Interpreter

// Give a call a folder as `dump`, pull that folder from the phone, and in it run:
//   farm diff MODEL --inputs inputs --outputs outputs
private fun save(dump: File?, name: String, buffer: ByteBuffer) {
    if (dump == null) return
    val bytes = ByteArray(buffer.limit())
    buffer.rewind()
    buffer.get(bytes)
    buffer.rewind()
    File(dump, name).apply { parentFile?.mkdirs() }.writeBytes(bytes)
}
"""
_TEXT = """
private fun lines(text: Any?): String =
    if (text is Array<*>) text.joinToString("") { lines(it) } else text.toString() + "\\n"
"""


def code(inspections: Sequence[Inspection]) -> str:
    has_text = any(_is_text(seen) for one in inspections for seen in one.inputs)
    is_alone = len(inspections) == 1
    classes = ("\n".join(_class(one, 0 if is_alone else n)) for n, one in enumerate(inspections, 1))
    preamble = _PREAMBLE + _TEXT if has_text else _PREAMBLE
    return "\n".join([preamble, "\n\n".join(classes)])


def _class(inspection: Inspection, number: int) -> Iterator[str]:
    signature = inspection.signature
    inputs = {_identifier("input", i, seen): seen for i, seen in enumerate(inspection.inputs)}
    outputs = {_identifier("output", i, seen): seen for i, seen in enumerate(inspection.outputs)}
    # An output whose size is not the declared one has no buffer until the call has made it.
    late = {name for name, seen in outputs.items() if _is_late(seen)}
    yield from (f"// {' '.join(warning.split())}" for warning in inspection.warnings)
    title = _camel(signature.key or "") if number else "Model"
    title = title if title[:1].isalpha() else f"Signature{number}"
    yield f"class {title}Call(private val interpreter: Interpreter) {{"
    for name, seen in (inputs | outputs).items():
        yield f"    // {_about(seen)}"
        yield f"    {_declaration(name, seen, name in late)}"
    yield from _resizing(inspection)
    yield ""
    yield "    // Fill the inputs, each from its start, then call this and read the outputs."
    yield "    fun run(dump: File? = null) {"
    yield from (f"        {line}" for line in _body(inspection, inputs, outputs, late))
    yield "    }"
    yield "}"


def _body(
    inspection: Inspection,
    inputs: dict[str, InspectedTensor],
    outputs: dict[str, InspectedTensor],
    late: set[str],
) -> Iterator[str]:
    key = inspection.signature.key
    bound = {name: seen for name, seen in outputs.items() if name not in late}
    yield "// A buffer that is not rewound overflows, or gives an earlier call's values."
    yield from (f"{name}.rewind()" for name, seen in (inputs | bound).items() if not _is_text(seen))
    if key:
        if not inputs:
            yield "// Java's runSignature refuses a signature without inputs. Export it with one."
        for variable, tensors in (("inputs", inputs), ("outputs", bound)):
            pairs = ", ".join(f"{_quoted(s.port.name)} to {name}" for name, s in tensors.items())
            yield f"val {variable} = mapOf<String, Any>({pairs})"
        yield f"interpreter.runSignature(inputs, outputs, {_quoted(key)})"
    else:
        pairs = ", ".join(f"{seen.port.position} to {name}" for name, seen in bound.items())
        yield f"val inputs = arrayOf<Any>({', '.join(inputs)})"
        yield f"interpreter.runForMultipleInputsOutputs(inputs, mapOf<Int, Any>({pairs}))"
    for name, seen in outputs.items():
        if name not in late:
            yield f"{name}.rewind()"
            continue
        tensor = f"getOutputTensor({seen.port.position})"
        if key:
            tensor = f"getOutputTensorFromSignature({_quoted(seen.port.name)}, {_quoted(key)})"
        yield f"{name} = interpreter.{tensor}.asReadOnlyBuffer().order(ByteOrder.nativeOrder())"
    yield from (f"{name}.rewind()" for name, seen in inputs.items() if not _is_text(seen))
    for folder, tensors in (("inputs", inputs), ("outputs", outputs)):
        for name, seen in tensors.items():
            is_lines = folder == "inputs" and _is_text(seen)
            buffer = f"ByteBuffer.wrap(lines({name}).toByteArray())" if is_lines else name
            yield f"save(dump, {_quoted(f'{folder}/{file_stem(seen.port.name)}.bin')}, {buffer})"


def _resizing(inspection: Inspection) -> Iterator[str]:
    if not (resized := [seen for seen in inspection.inputs if seen.differs]):
        return
    yield ""
    shapes = (f"{seen.port.name}={','.join(map(str, seen.shape))}" for seen in resized)
    yield f"    // `farm diff` needs: {' '.join(f'--shape {_quoted(one)}' for one in shapes)}"
    if inspection.signature.subgraph:
        yield "    // Java resizes this signature only from nested arrays: pass those for"
        yield f"    // {', '.join(_quoted(seen.port.name) for seen in resized)}, not buffers."
        return
    yield "    init {"
    for seen in resized:
        sizes = ", ".join(map(str, seen.shape))
        yield f"        interpreter.resizeInput({seen.port.position}, intArrayOf({sizes}))"
    yield "        interpreter.allocateTensors()"
    yield "    }"


def _declaration(name: str, seen: InspectedTensor, late: bool) -> str:
    if late:
        return f"lateinit var {name}: ByteBuffer // valid until the next call"
    if _is_text(seen):
        value = '""'
        for size in reversed(seen.shape):
            value = f"Array({size}) {{ {value} }}"
        return f"var {name} = {value}"
    return f"val {name} = ByteBuffer.allocateDirect({_size(seen)}).order(ByteOrder.nativeOrder())"


def _about(seen: InspectedTensor) -> str:
    spec = seen.port.spec
    about = f"{_quoted(spec.name)}: {spec.dtype} {list(seen.shape)}"
    if not _is_text(seen):
        about += f", {_size(seen)} bytes" + (" in one trial" if seen.varies else "")
    return about + (
        f"; real = (stored - {spec.zero_point}) * {spec.scale:.9g}" if spec.scale else ""
    )


def _size(seen: InspectedTensor) -> int:
    return seen.actual_bytes if seen.actual_bytes is not None else size_bytes(seen.port.spec) or 0


def _is_text(seen: InspectedTensor) -> bool:
    return seen.port.spec.dtype == "string"


def _is_late(seen: InspectedTensor) -> bool:
    return seen.differs or _is_text(seen) or not seen.actual


def _identifier(kind: str, index: int, seen: InspectedTensor) -> str:
    """A Kotlin name with a number, since names that differ only in punctuation would collide."""
    words = _camel(seen.port.name.rsplit("/", 1)[-1])
    return f"{kind}{index}" + ("" if words.lower().startswith(kind) else words[:24])


def _camel(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", name))


def _quoted(text: str) -> str:
    return json.dumps(text).replace("$", r"\$")
