"""Lists the nodes that a device cannot run."""

from __future__ import annotations

from tfops.errors import ArgumentTypeError
from tfops.execution import obstacles
from tfops.graphs import devices, graph_defs, kernels, lite
from tfops.ir import GraphIr
from tfops.runtime.registry import describe
from tfops.schema.traits import OUTSIDE


def nodes_without_kernel(graph: graph_defs.GraphSource, device: str = "gpu") -> list[str]:
    """Returns the names of the nodes that cannot run on a kind of device.

    A node inside a function is named `function/node`. For the CPU, a node that is assigned to
    another device counts, and so does one that only oneDNN would run, such as a channels-first op.

    Args:
        graph: A `tf.Graph`, a GraphDef or a GraphIr.
        device: "cpu" or "gpu", which need not be present; "xla"; or "tflite" for the built-in ops
            of TensorFlow Lite, which takes a trial conversion. A graph with nodes that touch files
            gets none, and only those are listed.

    Raises:
        DeviceError: This TensorFlow was built for the CPU alone, and so knows no GPU kernels.
    """
    try:
        graph_def = graph_defs.graph_def_of(graph)
    except ArgumentTypeError as error:
        raise error.within("nodes_without_kernel") from None
    nodes = dict(kernels.all_nodes(graph_def))
    if device == "tflite":
        # The converter runs what depends only on constants, so such a node must not reach it.
        harmful = [name for name, node in nodes.items() if describe(node.op).has(*OUTSIDE)]
        return harmful or lite.refused_nodes(graph_def)
    found = set(kernels.unregistered(graph_def, device))
    if device != "xla" and devices.kind_of(device) == "CPU":
        whole = graph if isinstance(graph, GraphIr) else GraphIr.from_graph(graph_def)
        found.update(name for name, _, _ in obstacles.in_graph(whole))
    return [name for name in nodes if name in found]
