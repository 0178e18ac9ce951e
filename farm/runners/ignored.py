"""Notes on the settings that had no effect on a launch, so that none is ignored in silence.

A runner declares the settings that it heeds, and any other that the user gave gets a note. So a new
key of a variant is reported as ignored until a runner is taught to apply it.
"""

from collections.abc import Iterator
from dataclasses import fields

from farm.records.cases import Case
from farm.records.delegates import Delegate
from farm.records.launches import Measurement, Sizing
from farm.records.runtimes import RuntimeChoice
from farm.records.suites import Suite
from farm.runners import adapter

# These keys of a variant are applied before any runner is involved.
_ALWAYS_HEEDED = frozenset({"name", "kind", "models", "devices", "libraries", "env"})


def notes(case: Case, suite: Suite, measurement: Measurement) -> tuple[str, ...]:
    if measurement.status != "ok":
        return ()
    heeded = _ALWAYS_HEEDED | adapter(case.runner.kind).heeded(case, measurement)
    ignored = [key for key in dict.fromkeys(_given(case, suite)) if key not in heeded]
    found = []
    if ignored:
        api = f" through the {measurement.api} API" if case.runtime and measurement.api else ""
        found.append(
            f"Ignored: {_listed(ignored)}, which the runner "
            f"{case.runner.kind} does not apply to {case.delegate.kind}{api}."
        )
    if case.key.usage.sustain_s:
        # A model that also has ordinary cases has a use for these keys.
        sizes = _changed(suite.measure, "launches", "iterations", "launch_s", "warmup_s")
        if sizes and not case.model.burst:
            found.append(f"Ignored: {_listed(sizes)}, since a sustained case has one long launch.")
    elif suite.measure.iterations and suite.measure.launch_s and "launch_s" in heeded:
        found.append("Ignored: `launch_s`, since `iterations` gives an exact count.")
    return tuple(found)


def _given(case: Case, suite: Suite) -> Iterator[str]:
    """The keys whose values are not the defaults."""
    plain = Delegate(case.delegate.name, case.delegate.kind)
    for field in fields(Delegate):
        if getattr(case.delegate, field.name) != getattr(plain, field.name):
            yield field.name
    if case.runner.flags:
        yield "flags"
    yield from _changed(suite.measure, "launch_s", "warmup_s")
    if case.runtime is None and suite.runtimes != (RuntimeChoice(),):
        yield "runtime"


def _changed(sizing: Sizing, *keys: str) -> list[str]:
    return [key for key in keys if getattr(sizing, key) != getattr(Sizing(), key)]


def _listed(keys: list[str]) -> str:
    return ", ".join(f"`{key}`" for key in keys)
