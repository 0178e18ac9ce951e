"""A model and its suite settings, turned into the calls that a device or the desktop makes."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from farm.models import formats, inputs, prompts
from farm.models.description import describe
from farm.records.cases import MAIN_SIGNATURE
from farm.records.descriptions import Description, Port, Signature
from farm.records.errors import UsageError, nearest
from farm.records.files import File
from farm.records.models import Call, InputSet, Model, Step, Workload
from farm.records.tensors import Sample
from farm.records.texts import TurnSize


def calls(model: Model) -> tuple[str, ...]:
    """The `CaseKey.signature` of each of the model's cases: its steps, or else its signatures."""
    description = describe(model.path)
    is_language = formats.of_language_model(model.path) is not None
    prompts.check_keys(model, is_language)
    if is_language:
        return tuple(size.name for size in prompts.sizes(model))
    for key in (*model.signatures, *(step.signature for step in model.steps)):
        _signature(model, description, key)
    if model.steps:
        return tuple(_steps(model))
    if len(description.signatures) == 1:
        return ("",)
    return tuple(dict.fromkeys(model.signatures or (s.key or "" for s in description.signatures)))


def workload(model: Model, signature: str, input_set: InputSet) -> Workload:
    """The workload of one case, which is the same each time. Raises UsageError for bad inputs."""
    description = describe(model.path)
    if formats.of_language_model(model.path):
        size = TurnSize.named(signature) or prompts.sizes(model)[0]
        call = prompts.call(model, input_set, size, description.context_tokens)
        return replace(_workload(model.path, call), turn=size)
    inputs.check_names(model.name, input_set.tensors, _all_inputs(description))
    steps = _steps(model)
    if not steps:
        signature = _meant(model, description, signature)
        sequence = [*_saving_first(model, description, signature, input_set), Step(signature)]
    elif signature in steps:
        sequence = list(steps.values())[: list(steps).index(signature) + 1]
    else:
        raise UsageError(f"{model.name} has no step {signature!r}. {nearest(signature, steps)}")
    alone = len(sequence) == 1 and not steps
    made = [_call(model, description, step, input_set, alone) for step in sequence]
    prelude = tuple(replace(call, samples=call.samples[:1]) for call in made[:-1])
    return _workload(model.path, made[-1], prelude, model.checkpoints, sequence[-1].collect)


def of_samples(file: File, signature: str | None, samples: Sequence[Sample]) -> Workload:
    """A workload of tensors that are already in hand, in the order of the signature's inputs."""
    found = describe(file).signature(signature)
    return _workload(file, Call(found.key, tuple(samples), _output_names(found)))


def with_samples(original: Workload, samples: Sequence[Sample]) -> Workload:
    call = replace(original.call, samples=tuple(samples))
    digest = _digest([*original.prelude, call], original.checkpoints)
    return replace(original, call=call, inputs_sha256=digest)


def first_frames(original: Workload) -> Workload:
    """The workload with each stream cut down to its first frame, as an ordinary sample."""
    if not is_streamed(original):
        return original
    *prelude, call = (one.first_frames() for one in (*original.prelude, original.call))
    return with_samples(replace(original, prelude=tuple(prelude), call=call), call.samples)


def is_streamed(workload: Workload) -> bool:
    return any(call.stream for call in (*workload.prelude, workload.call))


def shape_advice(workload: Workload) -> str:
    """What to try if the model fails, where an input's shape was a guess. Otherwise empty."""
    call = workload.call
    first = call.first_frames().samples[0]
    guesses = [
        f"{list(t.data.shape)} for {t.name!r}" for t in first if t.name in call.guessed_shapes
    ]
    if not guesses:
        return ""
    return (
        f"The model leaves a size open, and farm tried {' and '.join(guesses)}. If it needs "
        "another, set that input's `shape` in a suite, or give a real sample with --inputs."
    )


def _meant(model: Model, description: Description, signature: str) -> str:
    """The signature to call. A case may be named after a version of the model that has others."""
    keys = [one.key for one in description.signatures]
    if len(keys) == 1:
        return ""
    return signature or next(
        (key for key in (*model.signatures, MAIN_SIGNATURE) if key in keys), ""
    )


def _steps(model: Model) -> dict[str, Step]:
    """The steps by their names or signatures. A second use is numbered, as in `infer#2`."""
    seen: Counter[str] = Counter()
    named = {}
    for step in model.steps:
        name = step.name or step.signature
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = step
    return named


def _saving_first(model: Model, description: Description, key: str, given: InputSet) -> list[Step]:
    """The step that saves a checkpoint, if this signature restores one and is given none."""

    def uses(signature: Signature, operator: str) -> bool:
        takes_path = any(port.domain.role == "path" for port in signature.inputs)
        return takes_path and any(name.startswith(operator) for name in signature.flex)

    restoring = _signature(model, description, key)
    is_given = model.checkpoints or given.tensors.keys() & inputs.names_of(restoring.inputs)
    if is_given or not uses(restoring, "FlexRestore"):
        return []
    return [Step(s.key) for s in description.signatures if s.key and uses(s, "FlexSave")][:1]


def _signature(model: Model, description: Description, key: str) -> Signature:
    try:
        return description.signature(key)
    except UsageError as error:
        raise UsageError(f"{model.name}: {error}") from error


def _all_inputs(description: Description) -> list[Port]:
    return [port for signature in description.signatures for port in signature.inputs]


def _call(
    model: Model, description: Description, step: Step, input_set: InputSet, alone: bool
) -> Call:
    """A call that is `alone` is a stream if the model has state. A step is one only if asked."""
    signature = _signature(model, description, step.signature)
    inputs.check_names(model.name, step.tensors, signature.inputs)
    merged = replace(input_set, tensors=input_set.tensors | step.tensors)
    others = inputs.names_of(_all_inputs(description))
    call = inputs.call(model.name, signature, merged, others, find_state=alone)
    if call.stream and step.repeat > 1:
        raise UsageError(
            f"{model.name}: step {step.signature!r} has both `repeat` and a stream. Keep one."
        )
    return replace(call, repeat=step.repeat)


def _output_names(signature: Signature) -> tuple[str, ...]:
    return tuple(port.name for port in signature.outputs)


def _workload(
    file: File,
    call: Call,
    prelude: tuple[Call, ...] = (),
    checkpoints: tuple[File, ...] = (),
    collect: tuple[str, ...] = (),
) -> Workload:
    signatures = [describe(file).signature(made.signature) for made in (*prelude, call)]
    return Workload(
        file,
        call,
        _digest([*prelude, call], checkpoints),
        prelude,
        checkpoints,
        collect,
        stateful=any(signature.state for signature in signatures),
        needs_flex=any(signature.flex for signature in signatures),
        operators=signatures[-1].operators,
    )


def _digest(sequence: Sequence[Call], checkpoints: Sequence[File]) -> str:
    digest = hashlib.sha256(repr([(file.name, file.sha256) for file in checkpoints]).encode())
    for call in sequence:
        digest.update(repr((call.signature, call.repeat, len(call.samples))).encode())
        if call.stream:
            digest.update(repr((call.stream.feeds, call.stream.last_only)).encode())
        for tensor in (tensor for sample in call.samples for tensor in sample):
            digest.update(repr((tensor.name, tensor.dtype, tensor.data.shape)).encode())
            digest.update(tensor.to_bytes())
    return digest.hexdigest()
