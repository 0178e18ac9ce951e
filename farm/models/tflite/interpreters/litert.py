"""References from ai-edge-litert."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from farm.models import playing
from farm.models.tflite.interpreters import classic
from farm.records.models import Workload


def compute(request: tuple[Workload, str]) -> playing.Played:
    return classic.compute(Interpreter, OpResolverType, *request)
