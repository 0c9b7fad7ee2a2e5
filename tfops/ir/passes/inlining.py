"""The pass `inline`."""

from __future__ import annotations

from tfops.graphs import inlining
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir.convert import round_trip
from tfops.ir.graph import GraphIr
from tfops.ir.nodes import index_of
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait


def inline(graph: GraphIr) -> GraphIr:
    """Replaces calls with their functions' nodes, in loops and branches too.

    Side effects keep their order. Calls that are marked for XLA, TensorFlow Lite or a gradient of
    their own stay, and so do those of a function with an op that is not known here.
    """
    functions = index_of(graph).library.functions
    inner = (node.op for function in functions.values() for node in function.node_def)
    used = {*inner, *(node.op_type for node in graph.nodes)}
    if not any(op in functions or describe(op).has(Trait.CALL) for op in used):
        return graph
    is_changed = False

    def change(nodes: Nodes, library: Library) -> Nodes:
        nonlocal is_changed
        before, result = dict(library.functions), inlining.inline(nodes, library)
        is_changed = result is not nodes or any(
            library.functions[n] is not f for n, f in before.items()
        )
        return result

    result = round_trip.changed(graph, change)
    return result if is_changed else graph
