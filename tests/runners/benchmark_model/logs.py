"""Logs in benchmark_model's wordings, with figures of our own."""

TIMINGS = """\
INFO: Initialized session in 12.5ms.
INFO: Running benchmark for at least 1 iterations and at least 0.5 seconds.
INFO: count=9 first=3100 curr=2010 min=2000 max=3100 avg=2150.5 std=330

INFO: Running benchmark for at least 50 iterations and at least 1 seconds.
INFO: count=50 first=2050 curr=1990 min=1900 max=2400 avg=2012.25 std=70 \
p5=1910 median=2001 p95=2300

"""
SUMMARY = """\
INFO: Inference timings in us: Init: 12503, First inference: 3100, Warmup (avg): 2150.5, \
Inference (avg): 2012.25
INFO: Memory footprint delta from the start of the tool (MB): init=3.5 overall=8.25
"""
BLOCK = """\
========== BENCHMARK RESULTS ==========
INFO: [benchmark_litert_model.h:94] Model initialization: 12.50 ms
INFO: [benchmark_litert_model.h:96] Warmup (first):       3.10 ms
INFO: [benchmark_litert_model.h:98] Warmup (avg):         2.15 ms (9 runs)
INFO: [benchmark_litert_model.h:100] Inference (avg):      2.01 ms (50 runs)
INFO: [benchmark_litert_model.h:132] Peak memory:          40.00 MB
"""


def classic(*lines):
    head = ("STARTING!", "Graph: [/data/local/tmp/my net.tflite]")
    return "".join(f"{line}\n" for line in (*head, *lines)) + TIMINGS + SUMMARY


def litert(*lines):
    head = ("STARTING!", "INFO: [benchmark_litert_model.cc:201] Loading model from: net.tflite")
    return "".join(f"{line}\n" for line in (*head, *lines)) + TIMINGS + BLOCK


def replacing(name, delegated, total, subgraph=0):
    return (
        f"VERBOSE: Replacing {delegated} out of {total} node(s) with delegate ({name}) node, "
        f"yielding 2 partitions for subgraph {subgraph}."
    )


def applied(name, how="completely executed by the delegate."):
    return f"Explicitly applied {name} delegate, and the model graph will be {how}"


def unused(name):
    return (
        f"Though {name} delegate is explicitly applied, the model graph will not be executed by "
        "the delegate."
    )
