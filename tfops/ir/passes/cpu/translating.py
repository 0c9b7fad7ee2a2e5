"""The pass `for_cpu`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable

from tfops.ir import Editor, GraphIr, NodeIr, Pass, Trait
from tfops.ir.passes.cpu import convolutions, cudnn
from tfops.ir.passes.layouts import channels
from tfops.ir.passes.layouts.transposes import sink_transposes


def for_cpu(graph: GraphIr) -> GraphIr:
    """Makes a graph that was written for a GPU run on any CPU.

    It drops device assignments, makes channels-first ops channels-last, makes cuDNN's LSTM and GRU
    loops of stock ops, and makes plain convolutions of the grouped and dilated ones that need
    oneDNN. A node that it cannot express stays, and a warning names it.

    >>> pool = lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID", "NCHW")
    >>> graph = passes.for_cpu(Model.from_function(pool, x=tf.TensorSpec([1, 3, 8, 8])).graph)
    >>> tfops.nodes_without_kernel(graph, "cpu")
    []
    """
    translated = translate(graph)
    return graph if translated == graph else sink_transposes(translated)


def translate(graph: GraphIr, stays: Callable[[NodeIr], bool] | None = None) -> GraphIr:
    """The plainest form of `for_cpu`: each channels-first op has transposes of its own.

    Given a test of whether a node `stays` on its accelerator, it keeps all assignments.
    """
    left: list[str] = []
    graph = Pass(functools.partial(_translate, stays=stays, left=left), "for_cpu")(graph)
    if left:
        warnings.warn(f"for_cpu: these stay as they are: {'; '.join(left)}", stacklevel=3)
    return graph


def _translate(editor: Editor, stays: Callable[[NodeIr], bool] | None, left: list[str]) -> None:
    def is_run(node: NodeIr) -> bool:
        """Keras 2 stores a twin of each recurrent layer, which only a GPU would call."""
        called = editor.whole.called_functions() if editor.is_body else None  # type: ignore[attr-defined]
        return called is None or any(node.op_type.encode() in each.data for each in called)

    for node in () if stays else editor.nodes():
        editor.set_device(node, "")
    steps: list[tuple[Callable[[NodeIr], bool], Callable[[Editor, NodeIr], str]]] = [
        (lambda node: editor.has(node, Trait.CUDNN), cudnn.replace),
        (functools.partial(channels.is_channels_first, editor), _make_channels_last),
        (
            lambda node: (
                convolutions.lacks_kernel(node) and not channels.is_channels_first(editor, node)
            ),
            convolutions.replace,
        ),
    ]
    for applies, replace in steps:
        for node in filter(applies, editor.nodes()):
            if not (stays and stays(node)) and (problem := replace(editor, node)) and is_run(node):
                left.append(f"{node.name!r} ({node.op_type}), since {problem}")


def _make_channels_last(editor: Editor, node: NodeIr) -> str:
    """Returns what prevents it, if anything does."""
    if (order := channels.to_channels_first(editor, node)) is None:
        return "its rank is unknown, or its layout has no channels-last twin"
    back = channels.inverse(order)
    first, *rest = channels.add_channels_last(
        editor, node, order, lambda x: editor.add("Transpose", x, channels.indices(editor, back))
    )
    if not channels.yields_an_image(node):
        editor.forward(node, first)
    elif rest:
        editor.forward(node, editor.add("Transpose", first, channels.indices(editor, order)), *rest)
    else:
        editor.set_op(node, "Transpose", first, channels.indices(editor, order))
    return ""
