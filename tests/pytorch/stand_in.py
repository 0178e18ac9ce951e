"""A stand-in for speed_benchmark_torch's --print_output, with libtorch's own printing."""

import sys
from typing import Any

import torch
from torch.jit import mobile


@torch.jit.script
def as_libtorch_prints(value: Any) -> str:
    return str(value)


flags = dict(argument[2:].split("=", 1) for argument in sys.argv[1:])
module = mobile._load_for_lite_interpreter(flags["model"])
inputs = module.run_method("get_all_bundled_inputs")[int(flags["use_bundled_input"])]
print(as_libtorch_prints(module(*inputs)))
