"""What a .tflite file says about itself. It is read and never run, so a bad one cannot hurt."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from farm.models import limits
from farm.models.tflite import domains, flatbuffer, metadata
from farm.models.tflite.dataflow import Dataflow
from farm.records.descriptions import Description, Port, Signature
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.tensors import NUMPY_DTYPES, TensorSpec

_RANDOM_OPERATORS = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")


def read(file: File) -> Description:
    model = flatbuffer.load(file)
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            _check(file, model, tensor)
    try:
        signatures = tuple(_signatures(model))
    except IndexError as error:
        raise ModelError(
            f"{file.name} is damaged: an operator lacks an operand. Copy or convert it again."
        ) from error
    precision = flatbuffer.metadata(model, "reduced_precision_support")
    return Description("tflite", signatures, asks_fp16=b"accfp16" in precision)


def spec_of(tensor: Any, name: str) -> TensorSpec:
    shape = tuple(max(n, 1) if n < 0 else n for n in tensor.shape)
    return TensorSpec(name, flatbuffer.dtype(tensor), shape, *flatbuffer.quantisation(tensor))


def _check(file: File, model: Any, tensor: Any) -> None:
    spec = spec_of(tensor, flatbuffer.text(tensor.name))
    if not flatbuffer.is_constant(model, tensor):
        limits.check_tensor(file.name, spec)
        return
    data = model.buffers[tensor.buffer].data
    if data is not None and tensor.sparsity is None and spec.dtype in NUMPY_DTYPES:
        needed = math.prod(spec.shape) * np.dtype(spec.dtype).itemsize
        # Microcontroller models may be compressed, and say so in their metadata.
        if len(data) < needed and not flatbuffer.metadata(model, "COMPRESSION_METADATA"):
            raise ModelError(
                f"{file.name} is damaged: tensor {spec.name!r} needs {needed:,} bytes and has "
                f"{len(data):,}. Copy or convert it again."
            )


def _signatures(model: Any) -> Iterator[Signature]:
    flow = Dataflow(model)
    usable = [declared for declared in model.signatureDefs if _is_usable(model, declared)]
    for declared in usable:
        inputs, outputs = (
            {flatbuffer.text(entry.name): entry.tensorIndex for entry in entries}
            for entries in (declared.inputs, declared.outputs)
        )
        key = flatbuffer.text(declared.signatureKey)
        yield _signature(flow, key, declared.subgraphIndex, inputs, outputs)
    if not usable:
        main = model.subgraphs[0]
        inputs, outputs = _named(main, main.inputs, "input"), _named(main, main.outputs, "output")
        yield _signature(flow, None, 0, inputs, outputs)


def _is_usable(model: Any, declared: Any) -> bool:
    """Some converters write a signature with no key, or one that hides every output."""
    hides = not declared.outputs and model.subgraphs[0].outputs and len(model.signatureDefs) == 1
    return bool(declared.signatureKey and not hides)


def _named(graph: Any, tensors: list[int], prefix: str) -> dict[str, int]:
    """Tensors by their own names. One with none is `input_0`; a repeated one, `name#1`."""
    names = [
        flatbuffer.text(graph.tensors[t].name) or f"{prefix}_{i}" for i, t in enumerate(tensors)
    ]
    counts = Counter(names)
    unique = [f"{name}#{i}" if counts[name] > 1 else name for i, name in enumerate(names)]
    return dict(zip(unique, tensors, strict=True))


def _signature(
    flow: Dataflow, key: str | None, subgraph: int, inputs: dict[str, int], outputs: dict[str, int]
) -> Signature:
    model, graph = flow.model, flow.model.subgraphs[subgraph]
    graphs = [graph, *(model.subgraphs[i] for i in flatbuffer.reachable(model, graph.operators))]
    operators = [(flatbuffer.operator_type(model, op), op) for g in graphs for op in g.operators]
    custom = {kind for kind, operator in operators if flatbuffer.is_custom(model, operator)}
    flex = {kind for kind in custom if kind.startswith("Flex")}
    ports = _ports(graph, inputs, graph.inputs, key)
    return Signature(
        key,
        tuple(_with_domain(flow, subgraph, inputs[port.name], port) for port in ports),
        tuple(_ports(graph, outputs, graph.outputs, key)),
        subgraph,
        tuple(kind for kind, _ in operators[: len(graph.operators)]),
        flex=tuple(sorted(flex)),
        custom=tuple(sorted(custom - flex)),
        state=tuple(_state(graphs, operators)),
        random=tuple(sorted({kind for kind, op in operators if _is_unseeded(kind, op)})),
    )


def _ports(graph: Any, named: dict[str, int], order: list[int], key: str | None) -> Iterator[Port]:
    for listed, (name, index) in enumerate(named.items()):
        tensor = graph.tensors[index]
        sizes = tensor.shapeSignature
        if sizes is None or len(sizes) != len(tensor.shape):
            sizes = tensor.shape
        yield Port(
            spec_of(tensor, name),
            flatbuffer.text(tensor.name),
            order.index(index) if key and index in order else listed,
            tuple(axis for axis, size in enumerate(sizes) if size < 0),
        )


def _with_domain(flow: Dataflow, subgraph: int, tensor: int, port: Port) -> Port:
    if port.spec.dtype not in {*NUMPY_DTYPES, "string"}:
        return port
    with np.errstate(all="ignore"):  # weights may hold anything
        domain = domains.infer(flow, subgraph, tensor, port)
    if subgraph == 0:
        mean, std = metadata.normalisation(flow.model, port.position)
        rate = metadata.sample_rate(flow.model, port.position)
        domain = replace(domain, mean=mean, std=std, sample_rate=rate)
    return replace(port, domain=domain)


def _state(graphs: list[Any], operators: list[tuple[str, Any]]) -> Iterator[str]:
    variables = sum(bool(tensor.isVariable) for graph in graphs for tensor in graph.tensors)
    resources = {
        getattr(operator.builtinOptions, "sharedName", None)
        for kind, operator in operators
        if kind == "VAR_HANDLE"
    }
    generators = sum(kind in _RANDOM_OPERATORS for kind, _ in operators)
    counts = {
        "variable tensor": variables,
        "resource variable": len(resources),
        "TensorFlow variable": sum(kind.startswith("FlexVar") for kind, _ in operators),
        "random generator": generators,
        "key-value cache": sum(kind == "odml.update_kv_cache" for kind, _ in operators),
    }
    return (f"{n} {noun}{'s' if n > 1 else ''}" for noun, n in counts.items() if n)


def _is_unseeded(kind: str, operator: Any) -> bool:
    if kind in _RANDOM_OPERATORS:
        options = operator.builtinOptions
        return not (getattr(options, "seed", 0) or getattr(options, "seed2", 0))
    return kind.startswith(("FlexRandom", "FlexMultinomial", "FlexTruncatedNormal"))
