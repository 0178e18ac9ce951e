"""`farm inspect`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli import options

if TYPE_CHECKING:
    from farm.models.inspection import InspectedTensor, Inspection
    from farm.records.files import File


@click.command("inspect")
@click.argument("path", metavar="MODEL", type=Path)
@click.option("--signature", metavar="NAME", help="Only this signature.")
@options.shapes
@click.option(
    "--inputs",
    multiple=True,
    type=Path,
    metavar="PATH...",
    help="Samples to try, in place of generated ones. Repeats.",
)
@click.option("--code", is_flag=True, help="Print a call that fits and dumps its tensors.")
@options.as_json
def command(
    path: Path,
    signature: str | None,
    shapes: dict[str, tuple[int, ...]],
    inputs: tuple[Path, ...],
    code: bool,
    as_json: bool,
) -> None:
    """Show what an app must know to call a model.

    Each signature is also called on the desktop, since outputs can have other shapes than the
    file declares.
    """
    import json

    from farm.models import bundles, formats, inspection, sample_files
    from farm.records.files import File
    from farm.records.models import Input, InputSet, Model

    tensors = {name: Input(shape=shape) for name, shape in shapes.items()}
    samples = tuple(File.at(file) for one in inputs for file in sample_files.at(one))
    given = InputSet(files=samples, tensors=tensors)
    files = list(bundles.models(path).values()) or [formats.whole(File.at(path))]
    documents = []
    for file in files:
        found = inspection.inspect(Model(Path(file.name).stem, file), signature, given)
        documents.append(_document(file, found) | ({"code": _code(file, found)} if code else {}))
    if as_json:
        whole = documents[0] if len(files) == 1 else {"bundle": path.name, "models": documents}
        click.echo(json.dumps(whole, indent=2))
        return
    for number, document in enumerate(documents):
        if number:
            click.echo()
        if code:
            click.echo(document["code"])
        else:
            _show(document)


def _code(file: "File", found: "list[Inspection]") -> str:
    from farm.models import formats
    from farm.records.errors import UsageError

    model_format = formats.of(file)
    if (code := model_format.snippet(file, found)) is None:
        raise UsageError(f"farm has no code for {model_format.name} models. Leave out --code.")
    return code


def _document(file: "File", found: "list[Inspection]") -> dict[str, Any]:
    from farm.models.description import describe

    signatures = [
        {
            "name": one.signature.key,
            "inputs": [_tensor(seen) for seen in one.inputs],
            "outputs": [_tensor(seen) for seen in one.outputs],
            "structure": one.signature.structure or None,
            "operators": dict(Counter(one.signature.operators).most_common()),
            "flex": one.signature.flex,
            "custom": one.signature.custom,
            "state": one.signature.state,
            "warnings": one.warnings,
        }
        for one in found
    ]
    about = {"format": describe(file).format, "bytes": file.size, "sha256": file.sha256}
    if context := describe(file).context_tokens:
        about["context_tokens"] = context
    return {"model": file.name, **about, "signatures": signatures}


def _tensor(seen: "InspectedTensor") -> dict[str, Any]:
    from farm.records.descriptions import size_bytes

    port, spec = seen.port, seen.port.spec
    return {
        "name": port.name,
        "tensor": port.tensor_name,
        "index": port.position,
        "dtype": seen.actual[0].dtype if seen.actual else spec.dtype,
        "quantisation": {"scale": spec.scale, "zero_point": spec.zero_point}
        if spec.scale
        else None,
        "shape": None if port.any_shape else spec.shape,
        "dynamic_axes": port.dynamic_axes,
        "axis_names": [name or None for name in port.axis_names] or None,
        "bytes": None
        if port.any_shape or (port.axis_names and port.dynamic_axes)
        else size_bytes(spec),
        "actual_shape": seen.shape if seen.actual else None,
        "actual_bytes": seen.actual_bytes,
        "values": _values(seen),
    }


def _values(seen: "InspectedTensor") -> str:
    """What is certain about an input's values. A guessed range would mislead an app's author."""
    domain = seen.port.domain
    if domain.mean:
        mean, std = (", ".join(f"{v:g}" for v in values) for values in (domain.mean, domain.std))
        return f"(pixel - {mean}) / {std}"
    if domain.role in ("index", "position") and domain.range:
        return f"indices {domain.range[0]:.0f} to {domain.range[1]:.0f}"
    return "a file's path" if domain.role == "path" else ""


def _show(document: dict[str, Any]) -> None:
    from farm.cli import summary

    console = summary.console()
    console.print(f"{document['model']}: {document['format']}, {document['bytes']:,} bytes")
    if context := document.get("context_tokens"):
        console.print(f"A language model with a context of {context:,} tokens.")
    for signature in document["signatures"]:
        title = f"Signature {signature['name']}" if signature["name"] else "No signature"
        console.print(f"\n{title}", style="bold")
        headers = ("Tensor", "Name", "Type", "Values", "Declared", "Bytes", "Actual", "Bytes")
        table = summary.table(*headers, numeric=4)
        for kind in ("input", "output"):
            for tensor in signature[f"{kind}s"]:
                table.add_row(f"{kind} {tensor['index']}", *_cells(tensor))
        console.print(table)
        if signature["structure"]:
            console.print(f"Returns: {signature['structure']}", soft_wrap=True)
        if counts := signature["operators"]:
            listed = ", ".join(f"{count} {kind}" for kind, count in counts.items())
            console.print(f"Operators ({sum(counts.values())}): {listed}", soft_wrap=True)
        for warning in signature["warnings"]:
            console.print(f"Warning: {warning}", style="yellow", soft_wrap=True)


def _cells(tensor: dict[str, Any]) -> list[str]:
    def shape(sizes: Any, dynamic: Any = ()) -> str:
        if sizes is None:
            return "-"
        names = dict(enumerate(tensor["axis_names"] or ()))
        axes = (names.get(at) or "?" if at in dynamic else str(n) for at, n in enumerate(sizes))
        return f"[{','.join(axes)}]"

    def size(count: int | None) -> str:
        return "-" if count is None else f"{count:,}"

    quantised = "scale {scale:.6g}, zero point {zero_point}"
    notes = [quantised.format(**tensor["quantisation"])] if tensor["quantisation"] else []
    return [
        tensor["name"],
        tensor["dtype"],
        "; ".join(filter(None, [*notes, tensor["values"]])),
        shape(tensor["shape"], tensor["dynamic_axes"]),
        size(tensor["bytes"]),
        shape(tensor["actual_shape"]),
        size(tensor["actual_bytes"]),
    ]
