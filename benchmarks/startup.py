"""What it costs to import tfops, and to generate the bindings."""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator

from benchmarks.timing import Result, in_new_process, seconds

_FIRST_OP = """
import time
import tensorflow as tf
start = time.perf_counter()
import tfops
with tf.Graph().as_default():
    tfops.ops.add_v2(1.0, 2.0)
print(time.perf_counter() - start)
"""


def results() -> Iterator[Result]:
    added = statistics.median(float(in_new_process("-c", _FIRST_OP)) for _ in range(3))
    yield Result("import tfops and build a first op", added, "s", 0.3, False, "after TensorFlow's")
    with tempfile.TemporaryDirectory() as folder:
        elapsed = seconds(lambda: in_new_process("-m", "codegen", "--out", folder))
    yield Result("generate everything", elapsed, "s", 20, False, "TensorFlow's import included")
