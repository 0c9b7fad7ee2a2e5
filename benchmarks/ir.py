"""Capturing, storing and rewriting graphs."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator

from benchmarks import graphs
from benchmarks.timing import Result, at_most, growth, seconds
from tfops.ir import ConstOpIr, GraphIr, SigmoidOpIr, TanhOpIr


def _tanh_to_sigmoid(graph: GraphIr) -> GraphIr:
    new_id = graph.new_ids()
    return graph.replace(
        {
            node.name: SigmoidOpIr.create(node.operation.x, new_id=new_id)
            for node in graph.nodes
            if isinstance(node.operation, TanhOpIr)
        }
    )


def results() -> Iterator[Result]:
    resnet = graphs.resnet50()
    yield at_most(
        "capture ResNet-50 / import it",
        lambda: GraphIr.from_graph(resnet),
        lambda: graphs.imported(resnet),
        2,
    )

    graph = GraphIr.from_graph(resnet)
    elapsed = seconds(lambda: GraphIr.from_json(graph.to_json()))
    yield Result("its JSON round trip", elapsed, "s", 3, False, "")
    weights = sum(len(op.value.data) for op in graph.operations if isinstance(op, ConstOpIr))
    tracemalloc.start()
    GraphIr.from_json(graph.to_json())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    detail = f"{peak / 2**20:.0f} against {weights / 2**20:.0f} MB"
    yield Result("its peak of extra memory / the weights", peak / weights, "x", 5, False, detail)
    yield Result("hashing it for the first time", seconds(lambda: hash(graph)), "s", 3, False, "")
    yield Result("hashing it again", seconds(lambda: hash(graph)), "s", 0.05, False, "")

    large, tenth = (GraphIr.from_graph(graphs.chain(count)) for count in (100_000, 10_000))
    yield growth("replace 10,000 of 100,000", _tanh_to_sigmoid, large, tenth)
