"""Small, real `.tflite` models for tests. Each function returns the file's bytes.

For any other model, lay out a `Graph` or a `Net` and `build` it.
"""

from functools import cache

import numpy as np

from examples.make_models import multi_task
from farm.models.tflite.building import Graph, assemble, build
from farm.records.files import File
from farm.records.models import Model
from farm.workflows.demo.networks import Net, classifier

__all__ = ["Graph", "Net", "assemble", "build"]


def save(path, content):
    """Writes a model and returns its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def model(content, name="model", **settings):
    """The suite's record of a model, with its file in the cache."""
    return Model(name, File.of(f"{name}.tflite", content), **settings)


@cache
def conv_net(width=8, depth=2, seed=0, size=32, classes=10, int8=False, signature=True):
    """image -> scores, like MobileNetV2. Its time grows with depth, width² and size²."""
    net = Net(seed, int8, "serving_default" if signature else None)
    return classifier(net, size, width, depth, classes)


@cache
def multi_output(width=8, depth=2, seed=0, size=32, int8=False, signature=True):
    """image -> mask, keypoints, embedding. The signature lists them in another order."""
    return multi_task(Net(seed, int8, "serving_default" if signature else None), size, width, depth)


def chain(*kinds, shape=(1, 8, 8, 4), seed=0, signature=True):
    """x -> y through these float operators: unary ones, or ADD, SUB and MUL with a constant."""
    graph, random = Graph("serving_default" if signature else None), np.random.RandomState(seed)
    x = graph.input("x", shape)
    for kind in kinds:
        if kind in ("ADD", "SUB", "MUL"):
            operand = graph.constant(random.uniform(0.5, 1.5, shape[-1]))
            x = graph.op(kind, [x, operand], shape, options=kind.title())
        elif kind == "LOCAL_RESPONSE_NORMALIZATION":  # which XNNPACK and the GPU do not take
            fields = {"radius": 2, "bias": 1.0, "alpha": 0.5, "beta": 0.5}
            x = graph.op(kind, [x], shape, options="LocalResponseNormalization", **fields)
        else:
            x = graph.op(kind, [x], shape)
    graph.output("y", x)
    return build(graph)


def two_inputs(shape=(1, 4), signature=True):
    """b, a -> total (a + b), difference (a - b). A size of -1 is dynamic."""
    graph = Graph("serving_default" if signature else None)
    b, a = graph.input("b", shape), graph.input("a", shape)
    graph.output("total", graph.op("ADD", [a, b], shape, options="Add"))
    graph.output("difference", graph.op("SUB", [a, b], shape, options="Sub"))
    return build(graph)


def two_signatures(second="MUL"):
    """`add`: y = x + 2, and `mul`: y = x * 2. `second` may be a Flex or custom operator's name."""
    graphs = Graph("add"), Graph("mul")
    for graph, kind in zip(graphs, ("ADD", second), strict=True):
        operands = [graph.input("x", (1, 4)), graph.constant([2.0])]
        options = kind.title() if kind in ("ADD", "MUL") else ""
        graph.output("y", graph.op(kind, operands, (1, 4), options=options))
    return build(*graphs)


def custom_operator(name="NoSuchOperator"):
    """x -> y through an operator that no runtime has. A name such as FlexErf makes it Flex."""
    return chain(name)


def accumulator():
    """State in a resource variable. `add`: total += x, and `read`: y = total + x."""
    adding, reading, start = Graph("add"), Graph("read"), Graph(None)

    def handle(graph):
        return graph.op("VAR_HANDLE", [], (), "resource", "VarHandle", sharedName="total")

    start.apply("ASSIGN_VARIABLE", [handle(start), start.constant(np.zeros((1, 4)))], [])
    for graph, name in ((adding, "total"), (reading, "y")):
        graph.apply("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=2)
        variable = handle(graph)
        operands = [graph.op("READ_VARIABLE", [variable], (1, 4)), graph.input("x", (1, 4))]
        total = graph.op("ADD", operands, (1, 4), options="Add")
        if graph is adding:
            graph.apply("ASSIGN_VARIABLE", [variable, total], [])
        graph.output(name, total)
    return build(adding, reading, start)


def recurrent(seed=0):
    """x -> y through an RNN cell, whose state is a variable tensor: no two calls agree."""
    graph, random = Graph(), np.random.RandomState(seed)
    weights = [graph.constant(random.uniform(-0.5, 0.5, shape)) for shape in ((8, 4), (8, 8), 8)]
    state = graph.tensor((1, 8), name="state")
    graph.tensors[state].isVariable = True
    operands = [graph.input("x", (1, 4)), *weights, state]
    graph.output("y", graph.op("RNN", operands, (1, 8), options="RNN", fusedActivationFunction=4))
    return build(graph)


def lookup(rows=5, count=6):
    """ids -> vectors. An index outside the table fails."""
    graph = Graph()
    table = graph.constant(np.random.RandomState(0).standard_normal((rows, 4)))
    ids = graph.input("ids", (1, count), "int32")
    graph.output("vectors", graph.op("GATHER", [table, ids], (1, count, 4), options="Gather"))
    return build(graph)


def strings():
    """words, indices -> picked, which are strings too."""
    graph = Graph()
    operands = [graph.input("words", (5,), "string"), graph.input("indices", (3,), "int32")]
    graph.output("picked", graph.op("GATHER", operands, (3,), "string", "Gather"))
    return build(graph)


def data_dependent():
    """x -> where: the places of its positive values. Declared [1,2], and larger once invoked."""
    graph = Graph()
    positive = graph.op("GREATER", [graph.input("x", (4, 8)), graph.constant(0)], (4, 8), "bool")
    graph.output("where", graph.op("WHERE", [positive], (-1, 2), "int64"))
    return build(graph)


def constant_output():
    """x -> y = 0 * x + 1, which no input moves."""
    graph = Graph()
    zero = graph.op("MUL", [graph.input("x", (1, 8)), graph.constant([0])], (1, 8), options="Mul")
    graph.output("y", graph.op("ADD", [zero, graph.constant([1])], (1, 8), options="Add"))
    return build(graph)


def fp16_overflow(before=2, after=2):
    """x -> y, healthy in fp32. In fp16, operator number `before + 1` passes 65,504."""
    graph, shape = Graph(), (1, 8, 8, 4)
    x = graph.input("x", shape)
    scalings = [("MUL", 1.25)] * before + [("ADD", 300), ("MUL", 400), ("SUB", 60000)]
    for kind, value in [*scalings, ("MUL", 1e-3), *[("ADD", 0.5)] * after]:
        x = graph.op(kind, [x, graph.constant(np.full(4, value))], shape, options=kind.title())
    graph.output("y", x)
    return build(graph)


def loop(until=10.0):
    """x -> y, by a WHILE that adds 1 until a counter reaches `until`. With inf it never ends."""
    main, condition, body = Graph(), Graph(None), Graph(None)
    for graph in (condition, body):
        graph.input("count", (1,))
        graph.input("x", (1, 4))
    operands = [condition.inputs["count"], condition.constant([until])]
    condition.output("more", condition.op("LESS", operands, (1,), "bool"))
    for name, shape in (("count", (1,)), ("x", (1, 4))):
        operands = [body.inputs[name], body.constant([1])]
        body.output(f"next_{name}", body.op("ADD", operands, shape, options="Add"))
    results = [main.tensor((1,)), main.tensor((1, 4))]
    operands = [main.constant([0]), main.input("x", (1, 4))]
    main.apply("WHILE", operands, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.output("y", results[1])
    return build(main, condition, body)


def hanging():
    return loop(until=float("inf"))


def crashing():
    """x -> y. It loads, and then kills the process: its subgraph calls itself without end."""
    main, branch = Graph(), Graph(None)
    for graph in (main, branch):
        operands = [graph.constant([True], "bool"), graph.input("x", (1, 4))]
        fields = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 1}
        graph.output("y", graph.op("IF", operands, (1, 4), options="If", **fields))
    return build(main, branch)
