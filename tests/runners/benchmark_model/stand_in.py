"""A stand-in for the classic benchmark_model: its flags and files, around a real interpreter."""

import os
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

flags = dict(argument[2:].split("=", 1) for argument in reversed(sys.argv[1:]))
if "output_filepath" in flags:
    interpreter = Interpreter(flags["graph"])
    interpreter.allocate_tensors()
    files = [pair.split(":")[1] for pair in flags["input_layer_value_files"].split(",")]
    for detail, file in zip(interpreter.get_input_details(), files, strict=True):
        values = np.fromfile(file, detail["dtype"]).reshape(detail["shape"])
        interpreter.set_tensor(detail["index"], values)
    for _ in range(int(flags["warmup_runs"]) + int(flags["num_runs"])):
        interpreter.invoke()
    outputs = (interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details())
    Path(flags["output_filepath"]).write_bytes(b"".join(one.tobytes() for one in outputs))
print(os.environ["REPLAY"])
