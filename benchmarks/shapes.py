"""Symbolic shape inference, beside TensorFlow's import of the same graph."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import graphs
from benchmarks.timing import Result, at_most, growth
from tfops.shapes import infer


def results() -> Iterator[Result]:
    resnet = graphs.resnet50()
    yield at_most(
        "infer ResNet-50 / import it", lambda: infer(resnet), lambda: graphs.imported(resnet), 1
    )
    yield growth("infer 100,000 nodes", infer, graphs.chain(100_000), graphs.chain(10_000))
