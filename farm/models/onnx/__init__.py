"""ONNX models, as .onnx or .ort files. Only child processes import onnxruntime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from farm.models.cache import remembered
from farm.models.description import describe
from farm.models.formats import Cutter, ModelFormat
from farm.models.onnx import extra, packages
from farm.records import children
from farm.records.descriptions import Description, Signature
from farm.records.files import File
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Tensor

if TYPE_CHECKING:
    from farm.accuracy.traits import OutputTraits
    from farm.models.inspection import Inspection

_VERSION = 4  # raise it when a change makes cached descriptions or references wrong
_MAX_CUT_BYTES = 2_000_000_000  # a cut holds its weights, and a protobuf message ends at 2 GiB


class OnnxFormat(ModelFormat):
    name = "onnx"
    suffixes = (".onnx", ".ort")
    kernel_sets = ("optimised", "unoptimised", "unsaturated")
    fp16_kernels = "fp16"

    def recognises(self, file: File, head: bytes) -> bool:
        return packages.kind_of(file, head) is not None

    def gather(self, file: File) -> File:
        return packages.gather(file)

    def describe(self, file: File) -> Description:
        extra.require(file.name)

        def read() -> Description:
            from farm.models.onnx import description

            return description.read(file)

        return remembered(("onnx", _VERSION, extra.installed(), file.sha256), read)

    def interpreter(self, workload: Workload) -> str:
        return f"{extra.installed()}; version {_VERSION}"

    def reference(self, workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
        label = f"{extra.installed()}, {kernels}"
        try:
            played, _ = children.call(extra.CHILD, "compute", (workload, kernels), timeout_s)
        except children.ChildFailed as error:
            failure = f"{label}: {extra.plain_words(str(error))}."
            return Reference(label, failure=failure, timed_out=error.timed_out)
        specs = {port.name: port.spec for port in describe(workload.model).signatures[0].outputs}
        wanted = [specs[name] for name in workload.call.output_names]
        outputs = tuple(
            tuple(
                Tensor(spec.name, data, spec.scale, spec.zero_point)
                for spec, data in zip(wanted, arrays, strict=True)
            )
            for arrays in played
        )
        return Reference(label, outputs)

    def reference_notes(self, workload: Workload) -> tuple[str, ...]:
        return describe(workload.model).signatures[0].remarks

    def output_traits(self, workload: Workload) -> "dict[str, OutputTraits]":
        from farm.models.onnx import noise

        return noise.traits(workload)

    def float_twin(self, file: File) -> File | None:
        from farm.models.onnx import variants

        return variants.float_twin(file)

    def cutter(self, file: File, signature: Signature) -> Cutter | None:
        from farm.models.onnx.cutting import OnnxCutter

        return OnnxCutter(file) if file.size < _MAX_CUT_BYTES else None

    def snippet(self, file: File, inspections: "Sequence[Inspection]") -> str:
        from farm.models.onnx import kotlin

        return kotlin.code(inspections[0])


FORMATS = (OnnxFormat(),)
