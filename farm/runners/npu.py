"""The vendors of NPUs: whose libraries a chip needs, and how each is asked for speed."""

import re
from dataclasses import dataclass

from farm.records.delegates import Delegate


@dataclass(frozen=True)
class NpuVendor:
    name: str  # as LiteRT's options identify it
    chips: str  # a pattern for the names that Android gives its chips and boards
    libraries: str  # a pattern for the names of its libraries
    mode_key: str
    modes: dict[str, int]  # the vendor's number for each `preference`


VENDORS = (
    NpuVendor(
        "qualcomm",
        r"(sm|sdm|msm|sa|sxr|qcs|qcm|qrb)\d.*|qcom|lahaina|taro|kalama|pineapple|sun",
        r"libQnn.*|libLiteRt\w*_Qualcomm\..*",
        "htp_performance_mode",
        {"fast": 2, "sustained": 1, "low-power": 4},
    ),
    NpuVendor(
        "mediatek",
        r"mt\d.*",
        r"libLiteRt\w*_MediaTek\..*",
        "performance_mode",
        {"fast": 3, "sustained": 2, "low-power": 0},
    ),
    NpuVendor(
        "google_tensor",
        r"tensor.*|gs\d+|zuma.*|laguna",
        r"libLiteRt\w*_Google_?Tensor\..*",
        "performance_mode",
        {"fast": 5, "sustained": 4, "low-power": 1},
    ),
)


def vendor_of(chip: str) -> NpuVendor | None:
    return next((one for one in VENDORS if re.fullmatch(one.chips, chip, re.IGNORECASE)), None)


def is_for_another(library: str, vendor: NpuVendor | None) -> bool:
    """Whether a library is another vendor's. Such a plug-in can crash as soon as it is loaded."""
    others = (one for one in VENDORS if vendor and one != vendor)
    return any(re.fullmatch(one.libraries, library, re.IGNORECASE) for one in others)


def options(delegate: Delegate) -> dict[str, str]:
    """The TOML for each vendor. As in Google's benchmark_model, the default is the fastest mode."""
    preference = delegate.preference or "fast"
    tables = {one.name: {one.mode_key: str(one.modes[preference])} for one in VENDORS}
    for name, value in delegate.options.items():
        vendor, dot, key = name.partition(".")
        if dot:
            tables.setdefault(vendor, {})[key] = value
    return {
        vendor: "".join(f"{key} = {value}\n" for key, value in table.items())
        for vendor, table in tables.items()
    }


def environment(delegate: Delegate) -> dict[str, str]:
    """The variant's variables. Qualcomm's NPU finds its half of the libraries by one more."""
    return (
        {"ADSP_LIBRARY_PATH": "{dir}", **delegate.env} if delegate.kind == "npu" else delegate.env
    )
