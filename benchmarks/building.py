"""What it costs to build graphs, call ops eagerly and run sessions, beside TensorFlow's own."""

from __future__ import annotations

import resource
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfops
from benchmarks.timing import Result, compare, in_new_process, seconds
from benchmarks.workloads import BLOCKS, chain, in_function, in_graph, raw_block, tfops_block
from tfops import ops


def results() -> Iterator[Result]:
    if in_graph(tfops_block, 100).as_graph_def() != in_graph(raw_block, 100).as_graph_def():
        raise AssertionError("the two workloads build different graphs")
    for what, build, limit in [("tf.Graph", in_graph, 4), ("tf.function", in_function, 2.5)]:
        count = 2000
        ratio, raw, ours = compare(
            partial(build, raw_block, count), partial(build, tfops_block, count), 7
        )
        detail = f"{ours / count * 1e6:.0f} against {raw / count * 1e6:.0f} us per op"
        yield Result(f"build in a {what}, speed / raw_ops'", ratio, "x", limit, True, detail)
    yield from _eager()
    yield _session()
    yield from _scale()


def _overhead(
    what: str, ours: Callable[[], object], theirs: Callable[[], object], calls: int = 1
) -> Result:
    repeats = 500 // calls

    def repeated(work: Callable[[], object]) -> None:
        for _ in range(repeats):
            work()

    ratio, a, b = compare(partial(repeated, ours), partial(repeated, theirs), 21)
    detail = f"{a / repeats / calls * 1e6:.1f} against {b / repeats / calls * 1e6:.1f} us per call"
    return Result(what, ratio, "x", 1.2, False, detail)


def _eager() -> Iterator[Result]:
    x = tf.ones([4, 4])
    yield _overhead(
        "eager add_v2(x, x).z(), time / raw_ops'",
        lambda: ops.add_v2(x, x).z(),
        lambda: tf.raw_ops.AddV2(x=x, y=x),
    )
    yield _overhead(
        "eager mul(x, 0.5).z(), time / raw_ops'",
        lambda: ops.mul(x, 0.5).z(),
        lambda: tf.raw_ops.Mul(x=x, y=0.5),
    )
    yield _overhead(
        "eager mixed ops, time / raw_ops'",
        lambda: chain(tfops_block, x, 10),
        lambda: chain(raw_block, x, 10),
        calls=10,
    )


def _session() -> Result:
    with tf.Graph().as_default() as graph:
        x = tfops.placeholder(tfops.float32, [4, 4])
        y = ops.mat_mul(x, x)
    data, tensor = np.ones((4, 4), np.float32), y.product()
    with tfops.Session(graph) as ours, tf.compat.v1.Session(graph=graph) as theirs:
        return _overhead(
            "Session.run, time / TensorFlow's",
            lambda: ours.run(y, {x: data}),
            lambda: theirs.run(tensor, {x: data}),
        )


def _scale() -> Iterator[Result]:
    def per_op(count: int) -> float:
        return seconds(partial(in_graph, tfops_block, count)) / count

    pairs = [(per_op(100_000), statistics.mean(per_op(10_000) for _ in range(3))) for _ in range(3)]
    large, small = map(statistics.median, zip(*pairs, strict=True))
    detail = f"{large * 1e6:.0f} against {small * 1e6:.0f} us per op"
    yield Result(
        "100,000 ops, time per op / that of 10,000", large / small, "x", 1.3, False, detail
    )
    ours, raw = (float(in_new_process("-m", __name__, name)) for name in BLOCKS)
    detail = f"{ours:.0f} against {raw:.0f} MB"
    yield Result("100,000 ops, memory / raw_ops'", ours / raw, "x", 1, False, detail)


def _megabytes_to_build(name: str) -> float:
    def resident() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    in_graph(BLOCKS[name], 10)
    before = resident()
    with in_graph(BLOCKS[name], 100_000).as_default():
        return (resident() - before) / 2**20


if __name__ == "__main__":
    print(_megabytes_to_build(sys.argv[1]))
