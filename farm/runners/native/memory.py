"""Says so when a launch may have failed because the device has too little memory."""

import re
from dataclasses import replace

from farm.records.launches import Measurement
from farm.runners.native.engines import FinishedLaunch

_NO_MEMORY = re.compile(
    r"(?i)bad_alloc|out of memory|cannot allocate memory|memory allocation of .* failed"
    r"|lowmemorykiller|lmkd|failed to mmap"
)
# A runtime repacks the weights, so loading takes up to about twice the size of the file.
_COPIES = 2


def explained(failure: Measurement, launch: FinishedLaunch) -> Measurement:
    memory, size = launch.result.numbers("memory"), launch.workload.model.size
    if failure.status == "not-run" or len(memory) != 2:
        return failure
    total, available = memory
    said = f"{failure.message}\n{launch.completed.log}\n{launch.completed.logcat}"
    is_refusal = failure.status == "unsupported"
    if not (_NO_MEMORY.search(said) or size * (1 if is_refusal else _COPIES) > available):
        return failure
    message = (
        f"{failure.message} The device probably has too little memory for it: the model's file "
        f"has {size / 1e6:,.0f} MB, and {available / 1e6:,.0f} of the device's {total / 1e6:,.0f} "
        "MB were available. Use a smaller model, or leave this device out with `devices`."
    )
    return replace(failure, message=message)
