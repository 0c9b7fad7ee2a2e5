"""The pass `upgrade_control_flow`."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable

from tfops import ir
from tfops.errors import Error
from tfops.ir import GraphIr
from tfops.ir.passes.control_flow.loops_and_branches import with_functional_control_flow
from tfops.ir.passes.control_flow.tensor_arrays import with_tensor_lists


def upgrade_control_flow(graph: GraphIr) -> GraphIr:
    """Makes TensorFlow 1 loops, branches and TensorArrays into While, If and tensor lists.

    They may be nested, and a TensorArray may grow. The nodes that give their results keep their
    names. If one cannot be expressed, all of its kind stay, and a warning says why.

    >>> with tf.Graph().as_default() as graph:
    ...     x = tfops.placeholder(tf.float32, [], name="x")
    ...     low, high = tf.raw_ops.Switch(data=x, pred=x > 0)
    ...     y = tf.raw_ops.Merge(inputs=[tf.exp(low), tf.sqrt(high)]).output
    >>> upgraded = passes.upgrade_control_flow(ir.GraphIr.from_graph(graph, [y]))
    >>> [node.op_type for node in upgraded.nodes][-2:]
    ['StatelessIf', 'Identity']
    """
    has_loop = any(isinstance(node.operation, ir.NextIterationOpIr) for node in graph.nodes)
    result = start = graph.infer_shapes() if has_loop else graph
    for step in (with_tensor_lists, with_functional_control_flow):
        try:
            result = _everywhere(result, step)
        except Error as error:
            warnings.warn(f"upgrade_control_flow: {error}", stacklevel=2)
    return graph if result is start else result


def _everywhere(graph: GraphIr, step: Callable[[GraphIr], GraphIr]) -> GraphIr:
    for name in [function.name for function in graph.functions]:
        try:
            body = graph.function(name).graph
        except Error:  # it has an op that is not known here
            continue
        # With all functions in view, a new one cannot take the name of another.
        body = dataclasses.replace(body, functions=graph.functions)
        if (changed := step(body)) is not body:
            graph = graph.replace_functions({name: changed})
    return step(graph)
