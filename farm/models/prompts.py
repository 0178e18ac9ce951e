"""A language model's cases and prompts. Its workload has one sample for each prompt."""

import re
from collections.abc import Sequence

import numpy as np

from farm.models import formats, prompt_files
from farm.records import texts
from farm.records.descriptions import Port, Signature
from farm.records.errors import UsageError
from farm.records.models import Call, InputSet, Model, Workload
from farm.records.tensors import Sample, Tensor, TensorSpec
from farm.records.texts import TurnSize

# Each begins a text, so that a model goes on with it whether or not it was tuned for chat. Lists
# give firm choices, and prose gives close calls.
DEFAULT = (
    "Count to twenty. one two three",
    "The months of the year are January, February,",
    'def mean(values):\n    """Return the mean of a list of numbers."""\n',
    "The ferry left the harbour an hour late, because the fog had not lifted. Most of the "
    "passengers stayed inside, but Ines stood at the rail and watched for the lighthouse. When "
    "it appeared at last, she",
)
DEFAULT_SIZE = TurnSize(128, 32)
MAX_PROMPTS = 200

_DTYPES = ("uint8", "int32", "float32", "float32")
SIGNATURE = Signature(
    None,
    (Port(TensorSpec(texts.PROMPT, "uint8", (1,)), dynamic_axes=(0,)),),
    tuple(
        Port(TensorSpec(name, dtype, (1,)), position=at, dynamic_axes=(0,))
        for at, (name, dtype) in enumerate(zip(texts.OUTPUTS, _DTYPES, strict=True))
    ),
)
# A turn may begin with a start token, scoring repeats one, and the runtime keeps one place free.
SPARE_TOKENS = 3
_MAX_BYTES_PER_TOKEN = 100


def sizes(model: Model) -> list[TurnSize]:
    """One for each of the model's cases."""
    decoded = model.decode_tokens or DEFAULT_SIZE.decode_tokens
    lengths = dict.fromkeys(model.prompt_tokens or (DEFAULT_SIZE.prompt_tokens,))
    return [TurnSize(length, decoded) for length in lengths]


def check_keys(model: Model, is_language: bool) -> None:
    """Raises UsageError for a key that does not apply to this kind of model."""
    for_tensors = {
        **{key: getattr(model, key) for key in ("signatures", "steps", "checkpoints", "task")},
        "inputs.tensors": any(one.tensors for one in model.inputs),
        "inputs.frames": any(one.frames for one in model.inputs),
        "inputs.seed": any(one.seed for one in model.inputs),
        "inputs.samples": any(one.samples != InputSet().samples for one in model.inputs),
    }
    for_text = {key: getattr(model, key) for key in ("prompts", "prompt_tokens", "decode_tokens")}
    for key, value in (for_tensors if is_language else for_text).items():
        if value:
            raise UsageError(
                f"{model.name} is {'' if is_language else 'not '}a language model, so `{key}` "
                "does not apply to it. Remove that key."
            )
    for name, rule in model.outputs.items() if is_language else ():
        if name != texts.SCORES or rule.ignore or rule.rtol is not None:
            raise UsageError(
                f"{model.name} is a language model, whose only rule for outputs is "
                f"`{texts.SCORES} = {{ atol = ... }}`. Remove the others."
            )


def call(model: Model, input_set: InputSet, size: TurnSize, context: int | None) -> Call:
    """Raises UsageError for prompts and sizes that do not fit the model's `context`."""
    given = [*model.prompts, *(one for file in input_set.files for one in prompt_files.read(file))]
    if len(given) > MAX_PROMPTS:
        raise UsageError(
            f"{model.name} has {len(given):,} prompts, and the limit is {MAX_PROMPTS}. Use fewer."
        )
    for number, prompt in enumerate(given, 1):
        if not prompt.strip() or re.search("[\0\ud800-\udfff]", prompt):
            fault = "is not valid text" if prompt.strip() else "is empty"
            raise UsageError(f"{model.name}: prompt {number} {fault}. Mend or remove it.")
    if context:
        if size.prompt_tokens + size.decode_tokens > context:
            raise UsageError(
                f"{model.name}: {size.prompt_tokens:,} tokens of prompt and {size.decode_tokens:,} "
                f"decoded do not fit its context of {context:,}. Lower `prompt_tokens` or "
                "`decode_tokens` in a suite, or export the model with a longer cache."
            )
        _check_lengths(model, given or DEFAULT, context)
    return Call(None, tuple(map(sample_of, given or DEFAULT)), texts.OUTPUTS)


def sample_of(prompt: str, text: str | None = None) -> Sample:
    """A prompt as UTF-8, with the text that is to be scored after it, if there is one."""
    parts = {texts.PROMPT: prompt} | ({} if text is None else {texts.TEXT: text})
    return tuple(Tensor(name, np.frombuffer(one.encode(), np.uint8)) for name, one in parts.items())


def with_texts(workload: Workload) -> list[tuple[str, str | None]]:
    """What `sample_of` was given for each of the workload's samples."""
    parts = ([tensor.to_bytes().decode() for tensor in one] for one in workload.call.samples)
    return [(prompt, next(iter(text), None)) for prompt, *text in parts]


def of(workload: Workload) -> list[str]:
    return [prompt for prompt, _ in with_texts(workload)]


def _check_lengths(model: Model, prompts: Sequence[str], context: int) -> None:
    """Counting needs the loaded model, so it is left out where the length in bytes decides."""
    room = context - texts.JUDGED_TOKENS - SPARE_TOKENS

    def refuse(prompt: str, length: str) -> UsageError:
        return UsageError(
            f"{model.name}: the prompt {prompt[:30]!r}… has {length}. The model's context of "
            f"{context:,} tokens has room for {room:,} and an answer. Use a shorter prompt, or "
            "export the model with a longer cache."
        )

    doubtful = [prompt for prompt in prompts if len(prompt.encode()) >= room]
    for prompt in doubtful:
        if len(prompt) > context * _MAX_BYTES_PER_TOKEN:
            raise refuse(prompt, f"{len(prompt):,} characters")
    model_format = formats.of_language_model(model.path)
    counts = model_format.count_tokens(model.path, doubtful) if model_format and doubtful else []
    for prompt, count in zip(doubtful, counts, strict=True):
        if count > room:
            raise refuse(prompt, f"{count:,} tokens")
