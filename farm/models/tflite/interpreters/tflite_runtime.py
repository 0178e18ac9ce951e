"""References from tflite-runtime."""

from tflite_runtime.interpreter import Interpreter, OpResolverType

from farm.models.tflite.interpreters import playing
from farm.records.models import Workload


def compute(request: tuple[Workload, str]) -> playing.Played:
    return playing.classic(Interpreter, OpResolverType, *request)
