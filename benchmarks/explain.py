"""Plants 20 faults at random depths, and counts those whose operator `farm explain` names.

Fifteen are a wrong operator in the tests' external delegate. Five are a real fp16 overflow under
XNNPACK, in a copy of the model with one convolution's result taken past 65,504 and back.
"""

import copy
import math
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from examples.make_models import multi_task
from farm import devices
from farm.measuring import planning
from farm.measuring.held_device import HeldDevice
from farm.models.tflite import flatbuffer
from farm.models.tflite.building import Graph
from farm.models.tflite.cutting import TfliteCutter
from farm.records.delegates import BUILT_IN
from farm.records.files import File
from farm.records.models import Model
from farm.records.suites import Suite
from farm.workflows.demo.networks import Net, classifier
from farm.workflows.explain import explain
from tests import builders, plugin

WRONG_OPERATORS, OVERFLOWS, TARGET = 15, 5, 19
PUBLIC = (
    *("resnet8_float", "resnet8_int8", "kws_int8", "face_detection_fp16"),
    *("mobilenet_v1_025_224_float", "mobilenet_v1_025_224_uint8", "conformer"),
)
# Each fits in fp16, and the product of the first two does not. Together they change nothing.
DETOUR = (("ADD", 256.0), ("MUL", 512.0), ("MUL", 1 / 512), ("SUB", 256.0))


def own_models():
    contents = {
        "classifier_float": classifier(Net(1), size=48),
        "classifier_int8": classifier(Net(2, int8=True), size=48),
        "multi_task": multi_task(Net(3), size=48),
        "multi_task_int8": multi_task(Net(4, int8=True), size=48),
        "deep": classifier(Net(5), size=32, width=8, depth=40),
    }
    return [builders.model(content, name) for name, content in contents.items()]


def wrong_operator(model, random):
    """The model, the delegate, and the operator that it computes wrongly."""
    index = int(random.choice(TfliteCutter(model.path, 0).operators))
    loaded = flatbuffer.load(model.path)
    graph = loaded.subgraphs[0]
    tensor = graph.operators[index].outputs[0]
    names = [graph.tensors[tensor].name]
    # The LiteRT API renames a signature's outputs.
    names += [o.name for s in loaded.signatureDefs for o in s.outputs if o.tensorIndex == tensor]
    options = {f"tensor{number or ''}": name.decode() for number, name in enumerate(names)}
    return model, plugin.delegate(fault="wrong", **options), index


def overflow(model, random):
    """The changed model, the delegate, and the operator that overflows."""
    loaded = flatbuffer.load(model.path)
    graph = loaded.subgraphs[0]
    kinds = [flatbuffer.operator_type(loaded, operator) for operator in graph.operators]
    place = int(random.choice([index for index, kind in enumerate(kinds) if kind == "CONV_2D"]))
    result = graph.operators[place].outputs[0]
    for step, (kind, value) in enumerate(DETOUR):
        source = copy.copy(graph.tensors[result])
        source.name = f"detour_{step}"
        operand = schema.TensorT(shape=[1], name=f"operand_{step}", buffer=len(loaded.buffers))
        loaded.buffers.append(schema.BufferT(np.array([value], np.float32).view(np.uint8)))
        graph.tensors += [source, operand]
        inputs = [len(graph.tensors) - 2, len(graph.tensors) - 1]
        graph.operators[place + step].outputs = inputs[:1]
        graph.operators.insert(place + step + 1, arithmetic(loaded, kind, inputs, result))
    changed = builders.model(flatbuffer.pack(loaded), model.name)
    return changed, BUILT_IN["xnnpack-fp16"], place + 2


def arithmetic(loaded, kind, inputs, output):
    graph = Graph()
    graph.apply(kind, inputs, [output], kind.title())
    single = builders.assemble(graph)
    operator = single.subgraphs[0].operators[0]
    operator.opcodeIndex = len(loaded.operatorCodes)
    loaded.operatorCodes += single.operatorCodes
    return operator


def is_float_net(model):
    loaded = flatbuffer.load(model.path)
    graph = loaded.subgraphs[0]
    first = next(
        (o for o in graph.operators if flatbuffer.operator_type(loaded, o) == "CONV_2D"), None
    )
    return first is not None and flatbuffer.dtype(graph.tensors[first.outputs[0]]) == "float32"


def explained(model, delegate):
    (host,) = devices.find(["host"])
    suite = Suite("planted", (model,), (delegate.name,), {delegate.name: delegate})
    (case,) = planning.plan(suite, [host.info])
    with HeldDevice(host, suite) as held, tempfile.TemporaryDirectory() as folder:
        return explain(held, case, Path(folder))


@click.command()
@click.option(
    "--data", envvar="FARM_TEST_DATA", type=Path, help="Use the public models in DATA/models."
)
@click.option("--seed", default=0)
def main(data, seed):
    public = [Model(name, File.at(data / "models" / f"{name}.tflite")) for name in PUBLIC if data]
    models = public or own_models()
    floats = list(filter(is_float_net, models))
    random = np.random.RandomState(seed)
    faults = [wrong_operator(models[n % len(models)], random) for n in range(WRONG_OPERATORS)]
    faults += [overflow(floats[n % len(floats)], random) for n in range(OVERFLOWS)]
    named = 0
    for model, delegate, index in faults:
        found = explained(model, delegate)
        count = len(flatbuffer.load(model.path).subgraphs[0].operators)
        budget = math.floor(2 * math.log2(count) + 6)
        hit = found.operator_index == index and found.launches <= budget
        named += hit
        print(
            f"{model.name:28} {delegate.name:13} operator {index:3} of {count:3}, "
            f"{found.launches:2} launches of {budget}: {'named' if hit else found.message}"
        )
    quiet = sum(not explained(model, plugin.delegate()).finding for model in models)
    print(f"Named within the launch budget: {named} of {len(faults)} (target: {TARGET})")
    print(f"Healthy cases with nothing to explain: {quiet} of {len(models)} (target: all)")
    sys.exit(named < TARGET or quiet < len(models))


if __name__ == "__main__":
    main()
