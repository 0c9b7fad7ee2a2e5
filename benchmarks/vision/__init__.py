"""The vision ops, eagerly and in a tf.function, beside torchvision, torch and onnxruntime."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

from benchmarks.timing import Result, in_new_process

PARTS = ["deform", "grid_sample", "upsample", "unfold", "volumes", "deform_scaling", "small_calls"]

os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # torch's idle threads would spin through the next timing


def results(only: str = "") -> Iterator[Result]:
    """Each part has a new process, since one in which TensorFlow has run cannot fork."""
    for part in [only] if only else PARTS:
        for fields in json.loads(in_new_process("-m", __name__, part)):
            yield Result(**fields)
