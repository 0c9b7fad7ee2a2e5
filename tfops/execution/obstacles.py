"""What keeps a node from running on every CPU, whatever kernels are registered for its op."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tfops.errors import GraphError
from tfops.graphs import devices
from tfops.ir import GraphIr, NodeIr, Trait
from tfops.ir.nodes import index_of
from tfops.ir.passes.cpu import convolutions
from tfops.runtime.registry import describe
from tfops.schema import text
from tfops.schema.protos import NodeDef

DEVICES = "nodes that are assigned to other devices than the CPU"
CUDNN = "cuDNN's recurrent ops"
CONVOLUTIONS = "convolutions for which the CPU has no plain kernel"


def of_node(node: NodeIr) -> str:
    """Returns the kind of obstacle, or an empty string. The node's device does not count."""
    found = _by_layout(node.op_type, getattr(node.operation, "data_format", ""))
    return found or CONVOLUTIONS * convolutions.lacks_kernel(node)


def in_graph(graph: GraphIr) -> Iterator[tuple[str, NodeIr | NodeDef, str]]:
    """Yields each node that has an obstacle, with its name and that obstacle's kind.

    A node inside a function is named `function/node`. A function that nothing calls is left out.
    """
    for name, node in _nodes(graph):
        if isinstance(node, NodeIr):
            found = of_node(node)
        else:
            layout = node.attr["data_format"].s if "data_format" in node.attr else b""
            found = _by_layout(node.op, text.to_text(layout))
        if found:
            yield name, node, found
        if node.device and not devices.is_portable(node.device):
            yield name, node, DEVICES


def _nodes(graph: GraphIr) -> Iterator[tuple[str, NodeIr | NodeDef]]:
    """Only a convolution needs its shapes, so no other function is converted."""
    yield from ((node.name, node) for node in graph.nodes)
    for name in (function.name for function in graph.called_functions()):
        nodes = index_of(graph).library.functions[name].node_def
        if any(convolutions.is_candidate(node.op) for node in nodes):
            with contextlib.suppress(GraphError):  # it has an op that is not known here
                nodes = graph.function(name).graph.nodes
        yield from ((f"{name}/{node.name}", node) for node in nodes)


def _by_layout(op_type: str, layout: str) -> str:
    if describe(op_type).has(Trait.CUDNN):
        return CUDNN
    is_first = layout.startswith("NC") or layout == "CHANNELS_FIRST"
    takes_any = op_type.startswith(("BiasAdd", "FusedBatchNorm")) or describe(op_type).must_lower
    return "channels-first ops" if is_first and not takes_any else ""
