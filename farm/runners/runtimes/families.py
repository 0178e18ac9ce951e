"""What tells one engine's runtime libraries from another's."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class RuntimeFamily:
    title: str  # with its article
    entry_points: tuple[str, ...]  # a runtime exports at least one of these functions
    usual_names: re.Pattern[str]  # of its library, which are preferred among several files
    examples: str  # of those names, for messages
    releases: tuple[str, ...]  # the words before the colon in a name such as litert:1.4.1


TFLITE = RuntimeFamily(
    "a TFLite or LiteRT runtime",
    ("TfLiteInterpreterCreate", "LiteRtCreateCompiledModel"),
    re.compile(r"lib(LiteRt|tensorflowlite(_jni|_c)?)\.(so|dylib)"),
    "libtensorflowlite_jni.so or libLiteRt.so",
    ("litert", "tflite"),
)
