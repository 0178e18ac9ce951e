"""Reading and checking a suite."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from farm.models import formats
from farm.records.delegates import BUILT_IN, Delegate
from farm.records.errors import ModelError, UsageError, nearest
from farm.records.models import Model
from farm.records.runtimes import RunnerKind
from farm.records.suites import Suite
from farm.suite import bundle_inputs, limits, shorthand, spelling
from farm.suite.overrides import Overrides

MAX_SUITE_BYTES = 4 << 20


def load(
    paths: Sequence[Path | str], overrides: Overrides = Overrides(), allow_empty: bool = False
) -> Suite:
    """`paths` is one `.toml` suite, or any number of models and folders of models.

    Raises UsageError for whatever can be found wrong without a device or reading a model.
    """
    given = [Path(path) for path in paths]
    files = [path for path in given if path.suffix.lower() == ".toml"]
    if not files:
        models = [str(path.absolute()) for path in given]
        suite = _build({"name": "models", "models": models}, Path.cwd(), overrides)
    elif len(given) > 1:
        raise UsageError(f"{files[0]} is a suite, which comes alone. List the rest inside it.")
    else:
        try:
            document = {"name": files[0].stem, **shorthand.plural(_read(files[0]))}
            suite = _build(document, files[0].absolute().parent, overrides)
        except UsageError as error:
            raise UsageError(f"{files[0]}: {error}") from None
    suite = replace(suite, models=bundle_inputs.assigned(suite.models))
    if not suite.models and not allow_empty:
        raise UsageError(
            f"There is no model in {', '.join(map(str, given))}. A folder needs files that end in "
            f'{", ".join(shorthand.MODEL_SUFFIXES)}; a suite, a line such as models = ["a.tflite"].'
        )
    return suite


def names_itself(path: Path) -> bool:
    """Whether a suite file has the key `name`."""
    return "name" in spelling.keys(_read(path))


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SUITE_BYTES:
            raise UsageError(f"a suite may have {MAX_SUITE_BYTES >> 20} MB at most. Split it.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UsageError("it is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"it is not valid TOML: {error}. Mend that line.") from None


def _build(document: dict[str, Any], folder: Path, overrides: Overrides) -> Suite:
    full = overrides.after_shorthand(shorthand.expand(overrides.before_shorthand(document), folder))
    try:
        suite = _suite_adapter().validate_python(
            spelling.tidy(limits.expand(full), Suite, folder), context={"folder": folder}
        )
    except ValidationError as error:
        raise UsageError(_first_fault(error)) from None
    _check_names(suite)
    suite = _with_whole_models(limits.checked(suite))
    return _with_threads(_with_known_delegates(suite), overrides.threads)


def _with_whole_models(suite: Suite) -> Suite:
    """The suite with each model's file joined by those that belong to it, such as its weights."""

    def whole(variant: Delegate) -> Delegate:
        models = {
            name: {chip: formats.whole(file) for chip, file in by_chip.items()}
            for name, by_chip in variant.models.items()
        }
        return replace(variant, models=models)

    models = tuple(replace(model, path=formats.whole(model.path)) for model in suite.models)
    variants = {name: whole(variant) for name, variant in suite.variants.items()}
    return replace(suite, models=models, variants=variants)


@cache
def _suite_adapter() -> TypeAdapter[Suite]:
    return TypeAdapter(Suite)


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    steps = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    place = "".join(steps).lstrip(".")
    if fault["type"] == "missing":
        return f"{place} is missing. Add it."
    if place.startswith("runners") and place.endswith(".kind"):
        return f"unknown runner {fault['input']!r}. {nearest(fault['input'], get_args(RunnerKind))}"
    if fault["type"].startswith("date"):
        return f"{place} is {fault['input']!r}. Write a date as year-month-day: 2027-01-31."
    return f"{place} is {fault['input']!r}. {fault['msg'].replace('Input', 'It', 1)}."


def _check_names(suite: Suite) -> None:
    for name, count in Counter(model.name for model in suite.models).items():
        if count > 1:
            paths = " and ".join(str(m.path.path) for m in suite.models if m.name == name)
            raise UsageError(
                f"two models are named {name!r}: {paths}. Their histories would mix; rename one, "
                "or give it a `name` in a suite."
            )
    _refuse_twins("runtimes have the label", (runtime.label for runtime in suite.runtimes))
    _refuse_twins("runners are of the kind", (runner.kind for runner in suite.runners))
    for model in suite.models:
        _refuse_twins(f"input sets of {model.name} have the name", (s.name for s in model.inputs))
        if not model.inputs:
            raise UsageError(f"{model.name} has an empty list of `inputs`. Fill or remove it.")
    if not suite.runtimes:
        raise UsageError("`runtimes` is empty. Fill or remove it.")
    for variant in suite.variants.values():
        _check_variant(variant, [model.name for model in suite.models])


def _check_variant(variant: Delegate, models: list[str]) -> None:
    if (variant.kind == "external") != (variant.plugin is not None):
        raise UsageError(f"variants.{variant.name}: the kind `external` and `plugin` go together.")
    for name in variant.models:
        if name not in models:
            advice = nearest(name, models)
            raise UsageError(f"variants.{variant.name}.models: unknown model {name!r}. {advice}")


def _refuse_twins(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"two {what} {name!r}. Give each its own.")


def _with_known_delegates(suite: Suite) -> Suite:
    known = {spelling.key(name): name for name in (*BUILT_IN, *suite.variants)}

    def resolve(names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if spelling.key(name) not in known:
                raise UsageError(f"unknown delegate {name!r}. {nearest(name, known.values())}")
        return tuple(dict.fromkeys(known[spelling.key(name)] for name in names))

    models = tuple(replace(model, delegates=resolve(model.delegates)) for model in suite.models)
    return replace(suite, delegates=resolve(suite.delegates), models=models)


def _usual(model: Model) -> tuple[str, ...]:
    """The delegates that a model gets when none is named."""
    from farm import runners

    try:
        model_format = formats.of(model.path).name
    except ModelError:
        return ("cpu",)  # it cannot be run, and planning says why
    return runners.abilities(runners.usual_for(model_format)).formats[model_format]


def _with_threads(suite: Suite, counts: Sequence[int]) -> Suite:
    """Each delegate becomes a variant such as `xnnpack-4t` for each count, with its own series."""
    if not counts:
        return suite
    variants = dict(suite.variants)

    def rename(names: tuple[str, ...]) -> tuple[str, ...]:
        renamed = []
        for name, threads in product(names, counts):
            delegate = suite.delegate(name)
            if delegate.threads != threads:
                name = f"{name}-{threads}t"
                variants[name] = replace(delegate, name=name, threads=threads)
            renamed.append(name)
        return tuple(dict.fromkeys(renamed))

    delegates = rename(suite.delegates)
    models = tuple(
        replace(model, delegates=rename(model.delegates or (() if delegates else _usual(model))))
        for model in suite.models
    )
    return replace(suite, delegates=delegates, models=models, variants=variants)
