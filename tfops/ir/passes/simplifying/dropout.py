"""Part of `simplify`: takes out the random draw of a dropout that keeps everything."""

from __future__ import annotations

import numpy as np

from tfops import ir
from tfops.ir import Editor, NodeIr, Pass, TensorIr
from tfops.ir.passes.simplifying.no_ops import is_all


@Pass
def remove_idle_dropout(editor: Editor) -> None:
    """A draw from [0, 1) is at least 0, and rounds down to 1 once 1 is added.

    The sum is exact, since TensorFlow draws only multiples of the dtype's epsilon.
    """
    for node in editor.nodes(ir.FloorOpIr, ir.GreaterEqualOpIr):
        if editor.may_change(node) and (draw := _idle_draw(editor, node)):
            dtype = node.outputs[0].dtype
            one = editor.add_constant(np.ones((), dtype.as_numpy_dtype), dtype)
            editor.set_op(node, "Fill", draw.inputs[0], one)


def _idle_draw(editor: Editor, node: NodeIr) -> NodeIr | None:
    def draw(tensor: TensorIr, other: TensorIr, number: int) -> NodeIr | None:
        source = editor.producer(editor.origin(tensor))
        is_draw = isinstance(
            source.operation, ir.RandomUniformOpIr | ir.StatelessRandomUniformV2OpIr
        )
        return source if is_draw and other.shape == () and is_all(editor, other, number) else None

    if isinstance(node.operation, ir.GreaterEqualOpIr):
        return draw(node.inputs[0], node.inputs[1], 0)
    total = editor.producer(editor.origin(node.inputs[0]))
    if not isinstance(total.operation, ir.AddOpIr | ir.AddV2OpIr):
        return None
    x, y = total.inputs
    return draw(x, y, 1) or draw(y, x, 1)
