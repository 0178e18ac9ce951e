"""Reading and checking a suite."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from farm.models import formats
from farm.models.description import describe
from farm.records.delegates import BUILT_IN, Delegate
from farm.records.errors import UsageError, nearest
from farm.records.models import InputSet
from farm.records.runtimes import RunnerKind
from farm.records.suites import Suite
from farm.suite import bundle_inputs, datasets, includes, limits, shorthand, spelling
from farm.suite.overrides import Overrides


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
            document = {"name": files[0].stem, **includes.read_whole(files[0])}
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
    suite = _with_prompts(suite, overrides)
    return datasets.indexed(_with_threads(_with_known_delegates(suite)))


def _with_prompts(suite: Suite, overrides: Overrides) -> Suite:
    """The suite with the command line's prompts in place of each language model's own."""
    if not (overrides.prompts or overrides.inputs):
        return suite
    models = list(suite.models)
    places = [at for at, model in enumerate(models) if formats.of_language_model(model.path)]
    for at in places:
        inputs = models[at].inputs if overrides.inputs else (InputSet(),)
        models[at] = replace(models[at], prompts=overrides.prompts, inputs=inputs)
    if overrides.prompts and models and not places:
        describe(models[0].path)  # says what the file is, if it is no model at all
        raise UsageError("--prompt is for language models, and there is none here. Leave it out.")
    return replace(suite, models=tuple(models))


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
    if place.startswith(("notify", "history.webhook")):  # The value may be a secret.
        return f'{place} must be a URL or "$NAME" in quotes. Mend it.'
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
        _refuse_twins(f"runtimes of {model.name} have the label", (r.label for r in model.runtimes))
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


def _with_threads(suite: Suite) -> Suite:
    """The suite with a variant for each delegate and count of threads, which has its own series."""
    if not suite.threads:
        return suite
    models = (replace(m, delegates=tuple(suite.with_threads(m.delegates))) for m in suite.models)
    # Where no delegates are named, planning picks those that suit each model's format.
    variants = suite.with_threads([*BUILT_IN, *suite.variants])
    return replace(
        suite,
        delegates=tuple(suite.with_threads(suite.delegates)),
        models=tuple(models),
        variants={**variants, **suite.variants},
    )
