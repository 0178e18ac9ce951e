"""TensorFlow Lite (LiteRT) models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from farm.models.formats import Cutter, ModelFormat
from farm.models.tflite import interpreters
from farm.records.descriptions import Description, Signature
from farm.records.files import File
from farm.records.models import Workload
from farm.records.references import Kernels, Reference

if TYPE_CHECKING:
    from farm.accuracy.traits import OutputTraits
    from farm.models.inspection import Inspection


class TfliteFormat(ModelFormat):
    name = "tflite"
    suffixes = (".tflite", ".lite")
    kernel_sets = ("xnnpack", "builtin", "reference")
    fp16_kernels = interpreters.FP16_KERNELS

    def recognises(self, file: File, head: bytes) -> bool:
        return head[4:8] == b"TFL3"

    def describe(self, file: File) -> Description:
        from farm.models.tflite import description

        return description.read(file)

    def interpreter(self, workload: Workload) -> str:
        return interpreters.identity(workload)

    def reference(self, workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
        return interpreters.reference(workload, kernels, timeout_s)

    def label_text(self, file: File) -> str:
        from farm.models.tflite import metadata

        return metadata.label_text(file.path)

    def reference_notes(self, workload: Workload) -> tuple[str, ...]:
        return interpreters.notes(workload)

    def kernels_like(self, delegate_kind: str) -> tuple[Kernels, ...]:
        return ("builtin", "xnnpack", "reference") if delegate_kind == "cpu" else self.kernel_sets

    def output_traits(self, workload: Workload) -> "dict[str, OutputTraits]":
        from farm.models.tflite import graph_noise

        return graph_noise.traits(workload)

    def float_twin(self, file: File) -> File | None:
        from farm.models.tflite import float_twin

        return float_twin.twin(file)

    def cutter(self, file: File, signature: Signature) -> Cutter:
        from farm.models.tflite.cutting import TfliteCutter

        return TfliteCutter(file, signature.subgraph)

    def snippet(self, file: File, inspections: "Sequence[Inspection]") -> str:
        from farm.models.tflite import kotlin

        return kotlin.code(inspections)


FORMATS = (TfliteFormat(),)
