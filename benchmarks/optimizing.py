"""The memory and the time of `tfops optimize` and `tfops compare`, each in a new process."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tfops
from benchmarks.timing import Result, at_most
from tfops import ir, ops

_MOST_SECONDS, _MOST_BYTES = 600, 24 * 10**9  # of processor time and address space, for a command


class Cost(NamedTuple):
    seconds: float
    bytes: int  # the peak of resident memory


def cost(*arguments: object) -> Cost:
    """Of Python with these arguments, under a cap on its time and its memory."""
    capped = f'ulimit -t {_MOST_SECONDS} -v {_MOST_BYTES // 1024}; exec "$@"'
    command = ["bash", "-c", capped, "-", sys.executable, *map(str, arguments)]
    start, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:  # its resource usage would count this process's peak too
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, peak * 1024)


def blocks(count: int, width: int, make: Callable[..., tf.Tensor]) -> tfops.Model:
    """Each block has 8 nodes once it is frozen, and a scale that folds into its weights."""
    random = np.random.default_rng(0)
    shapes = (width, width), (width,), (width,)
    weights = [
        [make(random.normal(size=s).astype("f") / width) for s in shapes] for _ in range(count)
    ]

    def apply(x: tf.Tensor) -> tf.Tensor:
        for kernel, bias, scale in weights:
            x = x + tf.tanh((x @ kernel + bias) * scale)
        return x

    return tfops.Model.from_function(apply, x=tf.TensorSpec([None, width]))


def replacing() -> Result:
    graph = blocks(250, 8, tf.constant).graph

    @ir.Pass
    def by_building(editor: ir.Editor) -> None:
        for node in editor.nodes(ir.TanhOpIr):
            editor.replace(node, lambda: ops.sigmoid(node.inputs[0]))  # noqa: B023

    @ir.Pass
    def by_records(editor: ir.Editor) -> None:
        for node in editor.nodes(ir.TanhOpIr):
            editor.set_op(node, "Sigmoid", node.inputs[0])

    title = "A pass with Editor.replace / with set_op"
    return at_most(title, lambda: by_building(graph), lambda: by_records(graph), 2, 9)


def results() -> Iterator[Result]:
    yield replacing()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    bare = cost("-c", "import tensorflow, tfops")
    with tempfile.TemporaryDirectory() as scratch:
        model, out, times = Path(scratch, "model"), Path(scratch, "out"), []
        for count, width in ((29, 512), (72, 1024)):
            blocks(count, width, tf.Variable).save(model)
            size = 4 * count * width * (width + 2)
            for command, rest, limit in (("optimize", ["--out", out], 8), ("compare", [out], 5)):
                seconds, peak = cost("-m", "tfops", command, model, *rest)
                times += [(seconds - bare.seconds) / size] if command == "optimize" else []
                title = f"{command} of {size / 1e6:.0f} MB, peak above the import / weights"
                detail = f"{(peak - bare.bytes) / 1e6:.0f} MB, in {seconds:.1f} s"
                yield Result(title, (peak - bare.bytes) / size, "x", limit, False, detail)
        yield Result(
            "optimize, time per byte at 300 MB / at 30 MB", times[1] / times[0], "x", 1.3, False, ""
        )
        times = []
        for count in (250, 1250):
            blocks(count, 8, tf.constant).save(model)
            times.append(
                cost("-m", "tfops", "optimize", model, "--out", out).seconds - bare.seconds
            )
        detail = f"{times[1]:.1f} against {times[0]:.1f} s, without the import's {bare.seconds:.1f}"
        yield Result(
            "optimize, time per node at 10,000 / at 2,000",
            times[1] / times[0] / 5,
            "x",
            1.3,
            False,
            detail,
        )
