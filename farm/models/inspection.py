"""What an app must know to call a model: what the file declares, and what a real call gives."""

from dataclasses import dataclass

from farm.models import formats, reference, workloads
from farm.models.description import describe
from farm.records.descriptions import Port, Signature, size_bytes
from farm.records.errors import UsageError
from farm.records.models import InputSet, Model
from farm.records.tensors import Sample, TensorSpec

_TIMEOUT_S = 30


@dataclass(frozen=True)
class InspectedTensor:
    """A tensor as declared, and as it was in each trial call. A call that failed leaves none."""

    port: Port
    actual: tuple[TensorSpec, ...] = ()
    actual_bytes: int | None = None  # in the first call

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.actual[0] if self.actual else self.port.spec).shape

    @property
    def varies(self) -> bool:
        return len({spec.shape for spec in self.actual}) > 1

    @property
    def differs(self) -> bool:
        """Whether a call gave another shape than the file promises. Named axes promise none."""
        if self.port.axis_names:
            return not all(self.port.accepts(spec.shape) for spec in self.actual)
        return any(spec.shape != self.port.spec.shape for spec in self.actual)


@dataclass(frozen=True)
class Inspection:
    signature: Signature
    inputs: tuple[InspectedTensor, ...]
    outputs: tuple[InspectedTensor, ...]
    failure: str = ""  # why there are no actual outputs
    guessed: bool = False  # neither the file nor the user gave the inputs' shapes

    @property
    def warnings(self) -> list[str]:
        found = [
            _resized(seen) for seen in self.outputs if seen.differs and not seen.port.any_shape
        ]
        signature = self.signature
        found += signature.remarks
        if signature.flex:
            found.append(
                f"It needs Flex for {', '.join(signature.flex)}: the app and the runtime must "
                "include the Select TF ops library (tensorflow-lite-select-tf-ops)."
            )
        if signature.custom:
            found.append(
                f"It has custom operators ({', '.join(signature.custom)}), which the runtime or "
                "the delegate must provide."
            )
        if signature.state:
            found.append(
                f"It keeps state between calls ({', '.join(signature.state)}), so a result can "
                "depend on the calls before it."
            )
        if signature.random:
            found.append(f"No two runs agree: {', '.join(signature.random)} has no seed.")
        if [seen.port.position for seen in self.outputs] != list(range(len(self.outputs))) or [
            seen.port.position for seen in self.inputs
        ] != list(range(len(self.inputs))):
            found.append("Its tensors' indices are not in their names' order. Bind them by name.")
        if self.guessed:
            found.append(
                "The file declares no input shapes: these are the first usual ones that it took. "
                "Give --shape."
            )
        if self.failure:
            found.append(f"Actual output shapes are unknown. {self.failure}")
        return found


def inspect(model: Model, key: str | None, inputs: InputSet) -> list[Inspection]:
    """Calls the signature `key`, or each one, on the desktop. A language model has none."""
    description = describe(model.path)
    if formats.of_language_model(model.path):
        if key or inputs != InputSet():
            raise UsageError(
                f"{model.name} is a language model, which is not called with tensors. Leave out "
                "--signature, --shape and --inputs."
            )
        return []
    signatures = [description.signature(key)] if key else description.signatures
    return [_inspect(model, signature, inputs) for signature in signatures]


def _inspect(model: Model, signature: Signature, inputs: InputSet) -> Inspection:
    try:
        workload = workloads.first_frames(workloads.workload(model, signature.key or "", inputs))
    except UsageError as error:
        if inputs != InputSet():
            raise
        ports = _seen(signature.inputs, ()), _seen(signature.outputs, ())
        return Inspection(signature, *ports, str(error))
    fastest, *others = formats.of(model.path).kernel_sets
    found = reference.run(workload, fastest, timeout_s=_TIMEOUT_S)
    if found.failure and others and not found.timed_out:
        plain = reference.run(workload, others[0], timeout_s=_TIMEOUT_S)
        found = found if plain.failure else plain
    outputs = signature.outputs
    if found.outputs and not outputs:  # a format that declares none
        outputs = tuple(Port(t.spec, position=i) for i, t in enumerate(found.outputs[0]))
    seen = _seen(signature.inputs, workload.call.samples), _seen(outputs, found.outputs)
    failure = found.failure and f"{found.failure} {workloads.shape_advice(workload)}".strip()
    return Inspection(signature, *seen, failure, signature.guessed and inputs == InputSet())


def _seen(ports: tuple[Port, ...], samples: tuple[Sample, ...]) -> tuple[InspectedTensor, ...]:
    found = []
    for port in ports:
        tensors = [tensor for sample in samples for tensor in sample if tensor.name == port.name]
        size = len(tensors[0].to_bytes()) if tensors else None
        found.append(InspectedTensor(port, tuple(tensor.spec for tensor in tensors), size))
    return tuple(found)


def _resized(seen: InspectedTensor) -> str:
    def text(spec: TensorSpec) -> str:
        size = size_bytes(spec)
        return f"[{','.join(map(str, spec.shape))}]" + (
            "" if size is None else f" ({size:,} bytes)"
        )

    actual = " or ".join(dict.fromkeys(map(text, seen.actual)))
    return (
        f"The declared and actual shapes of output {seen.port.name!r} differ: it is declared "
        f"{text(seen.port.spec)}, and is {actual} after invoking"
        f"{', depending on the input' if seen.varies else ''}. Read its size after each call."
    )
