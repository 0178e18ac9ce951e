"""Language models for LiteRT-LM, as .litertlm files. Only child processes import the runtime."""

from collections.abc import Sequence
from typing import Any

from farm.models import prompts
from farm.models.cache import remembered
from farm.models.formats import LanguageFormat
from farm.models.litertlm import extra
from farm.records import children
from farm.records.descriptions import Description
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.models import Workload
from farm.records.references import Kernels, Reference

_MARK = b"LITERTLM"
_VERSION = 1  # raise it when a change makes cached answers wrong
_LOAD_S = 120
# A large model gets more time. These allow for a slow or busy machine.
_LOADED_BYTES_PER_S, _DECODED_BYTES_PER_S = 10e6, 200e6


class LitertLmFormat(LanguageFormat):
    name = "litertlm"
    suffixes = (".litertlm",)
    kernel_sets = ("xnnpack",)

    def recognises(self, file: File, head: bytes) -> bool:
        return head.startswith(_MARK)

    def describe(self, file: File) -> Description:
        from farm.models.litertlm import header

        header.check(file)
        extra.require(file.name)
        context = _remembered(file, "context_tokens", ())
        return Description(self.name, (prompts.SIGNATURE,), context_tokens=context)

    def count_tokens(self, file: File, texts: Sequence[str]) -> list[int]:
        return list(_remembered(file, "count_tokens", (tuple(texts),)))

    def score_again(self, file: File, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        characters = sum(len(prompt) + len(text) for prompt, text in pairs)
        return list(_remembered(file, "score_with_twin", (tuple(pairs),), characters))

    def interpreter(self, workload: Workload) -> str:
        return extra.installed()

    def reference(self, workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
        label, given = f"{extra.installed()}, cpu", prompts.with_texts(workload)
        tokens = sum(100 + len(text or "") for _, text in given)
        limit_s = timeout_s + _time_limit_s(workload.model, tokens)
        try:
            job = (workload.model.path, given)
            outputs = children.call(extra.CHILD, "continue_prompts", job, limit_s)
        except children.ChildFailed as error:
            failure = f"{label}: {extra.plain_words(str(error))}."
            return Reference(label, failure=failure, timed_out=error.timed_out)
        return Reference(label, tuple(outputs))


def _time_limit_s(file: File, tokens: int) -> float:
    return _LOAD_S + file.size / _LOADED_BYTES_PER_S + tokens * file.size / _DECODED_BYTES_PER_S


def _remembered(file: File, function: str, arguments: tuple[Any, ...], tokens: int = 0) -> Any:
    """What a function of `sessions` gives for the model. Raises ModelError."""

    def compute() -> Any:
        job = (file.path, *arguments) if arguments else file.path
        try:
            return children.call(extra.CHILD, function, job, _time_limit_s(file, tokens))
        except children.ChildFailed as error:
            raise ModelError(
                f"{file.name} cannot be used by {extra.installed()}: "
                f"{extra.plain_words(str(error))}. Check that it is whole, and for that release."
            ) from error

    return remembered((function, _VERSION, extra.installed(), file.sha256, arguments), compute)


FORMATS = (LitertLmFormat(),)
