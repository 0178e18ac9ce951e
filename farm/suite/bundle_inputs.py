"""Pictures for a `.task` bundle go to those of its models that take pictures."""

from dataclasses import replace
from pathlib import PurePath

from farm.models import sample_files
from farm.records.errors import ModelError
from farm.records.models import InputSet, Model


def assigned(models: tuple[Model, ...]) -> tuple[Model, ...]:
    """The models, with generated inputs for a member that takes landmarks, say, and not photos."""
    members = [model for model in models if _is_member(model) and _has_only_pictures(model)]
    served = {_bundle(model) for model in members if _takes_pictures(model)}
    others = {m.name for m in members if _bundle(m) in served and not _takes_pictures(m)}
    generated = (InputSet(name="generated"),)
    return tuple(replace(m, inputs=generated) if m.name in others else m for m in models)


def _is_member(model: Model) -> bool:
    """Whether the model came out of a bundle, and so has no file of its own."""
    return model.path.origin is None and "/" in model.name


def _bundle(model: Model) -> str:
    return model.name.partition("/")[0]


def _has_only_pictures(model: Model) -> bool:
    suffixes = {PurePath(file.name).suffix.lower() for one in model.inputs for file in one.files}
    return bool(suffixes) and suffixes <= {*sample_files.PICTURES}


def _takes_pictures(model: Model) -> bool:
    from farm.models.description import describe
    from farm.models.inputs import layouts

    try:
        ports = [port for one in describe(model.path).signatures for port in one.inputs]
    except ModelError:
        return True  # Planning reports a damaged model.
    return any(layouts.of(port.spec.shape, port.dynamic_axes) for port in ports)
