"""References from TensorFlow, the only package that has the Flex operators."""

import tensorflow as tf

from farm.models import playing
from farm.models.tflite.interpreters import classic
from farm.records.models import Workload


def compute(request: tuple[Workload, str]) -> playing.Played:
    return classic.compute(tf.lite.Interpreter, tf.lite.experimental.OpResolverType, *request)
