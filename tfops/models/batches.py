"""Opens a batch that a graph has baked into its inputs and its constants.

It goes by the shapes alone, and may be wrong. `tools/reshaping.py` checks the result.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfops.errors import Error
from tfops.graphs import kernels
from tfops.ir import Editor, GraphIr, NodeIr, Pass, TensorIr, Trait, records
from tfops.ir.convert import capture, export
from tfops.ir.nodes import index_of, origin
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.runtime.registry import describe
from tfops.shapes.expr import Size, SymExpr, evaluate

_NAME = "the_batch"
_BATCH = SymExpr(_NAME)
_SHAPE_ARGUMENTS = ("input_sizes", "shape", "size", "end")
Change = tuple[Callable[[], TensorIr], TensorIr]
_NOTES = ("_output_shapes", "_input_shapes", "_handle_shapes")


def opened(graph: GraphIr, axes: Mapping[str, int], old: int) -> GraphIr:
    """`axes` has the batch's axis for each placeholder's name. It is `old` in all of them."""
    editor = Editor(graph)
    _Opener(editor, axes, old).run()
    return with_open_axes(editor.finish(), {name: {axis} for name, axis in axes.items()})


def with_open_axes(graph: GraphIr, axes: Mapping[str, Collection[int]]) -> GraphIr:
    """Opens these axes of these placeholders, and forgets all shapes that were noted before."""
    graph_def = export.outline(graph)
    for _, node in kernels.all_nodes(graph_def):
        is_flow = describe(node.op).has(Trait.LOOP, Trait.BRANCH)
        for key in (*_NOTES, *["output_shapes"] * is_flow):
            node.attr.pop(key, None)
    for function in graph_def.library.function:
        function.attr.pop("_input_shapes", None)
        function.ClearField("arg_attr")
    for node in graph_def.node:
        for axis in axes.get(node.name, ()):
            node.attr["shape"].shape.dim[axis].size = -1
    fetches = [*(name for name, _ in graph.outputs), *(f"^{name}" for name in graph.targets)]
    return GraphIr(*capture.capture_whole(graph_def, fetches))


def with_open_lists(graph: GraphIr, old: int) -> GraphIr:
    """The elements of a recurrent layer's lists have the batch first."""

    def open_lists(editor: Editor) -> None:
        for node in editor.nodes():
            shape = getattr(node.operation, "element_shape", None)
            value = editor.known_value(shape) if isinstance(shape, TensorIr) else None
            if shape and value is not None and value.ndim and value[:1].tolist() == [old]:
                new = editor.add_constant([-1, *value[1:].tolist()], shape.dtype)
                inputs = [new if x == shape else x for x in node.inputs]
                editor.forward(node, *editor.add_variant(node, inputs))

    return Pass(open_lists)(graph)


class _Opener:
    """Infers each node again with the batch open, and mends those that then do not fit."""

    def __init__(self, editor: Editor, axes: Mapping[str, int], old: int) -> None:
        self._editor, self._axes, self._old = editor, axes, old
        self._new: dict[int, TensorIr] = {}  # the tensors as they are with the batch open
        # For a size into which the batch was merged, the product of the sizes in front of it.
        self._outer: dict[Size, int] = {}
        name, axis = next(iter(axes.items()))
        self._source = editor.node(name).outputs[0], axis

    def run(self) -> None:
        for node in list(self._editor.nodes()):
            if node.name in self._axes:
                [own] = node.outputs
                sizes = [
                    _BATCH if a == self._axes[node.name] else n
                    for a, n in enumerate(own.shape or ())
                ]
                self._new[own.id] = TensorIr(own.id, sizes, own.dtype)
            elif any(x.id in self._new for x in node.inputs):
                self._visit(node)

    def _visit(self, node: NodeIr) -> None:
        inputs = [self._new.get(x.id, x) for x in node.inputs]
        changes = self._in_shape(node, inputs) | self._in_operands(node, inputs)
        for slot, (_, known) in changes.items():
            inputs[slot] = known
        ids, attrs = [x.id for x in node.outputs], light_node_def(node).attr
        try:
            found = records.infer_outputs(
                index_of(self._editor.whole).library, node.op_type, attrs, inputs, ids
            )
        except Error:  # the check will name it
            found = []
        for old, new in zip(node.outputs, found, strict=False):
            self._new[old.id] = TensorIr.of(old.id, new, old.dtype)
        if describe(node.op_type).has(Trait.LOOP):  # whose body still notes the old shapes
            pairs = zip(node.outputs, inputs, strict=True)
            self._new |= {
                old.id: dataclasses.replace(new, id=old.id, values=None, inside=None)
                for old, new in pairs
            }
        elif found and (shape := self._relisted(node)):
            self._new[ids[0]] = TensorIr(ids[0], shape, node.outputs[0].dtype)
        if changes:
            now = self._editor.node(node.name)
            new_inputs = [changes[i][0]() if i in changes else x for i, x in enumerate(now.inputs)]
            self._editor.set_inputs(now, new_inputs)

    def _relisted(self, node: NodeIr) -> list[Size] | None:
        """What comes out of a list has the batch where the list's elements had it."""
        if not (node.inputs[0].dtype == tf.variant and (shape := node.outputs[0].shape)):
            return None
        axis = int(node.op_type in ("TensorListStack", "TensorListGather"))
        is_batch = shape[axis : axis + 1] == (self._old,)
        return [*shape[:axis], _BATCH, *shape[axis + 1 :]] if is_batch else None

    # Each change is a function that adds its nodes, and what is then known of the input.

    def _in_shape(self, node: NodeIr, inputs: Sequence[TensorIr]) -> dict[int, Change]:
        """For a node that is told the shape of its result, or the end of a slice."""
        named = (getattr(node.operation, name, None) for name in _SHAPE_ARGUMENTS)
        told = next((x for x in named if isinstance(x, TensorIr)), None)
        data = next((x for x in inputs if self._axis(x) is not None), None)
        if told is None or data is None or (axis := self._axis(data)) is None:
            return {}
        slot, before = node.inputs.index(told), node.outputs[0].shape
        values = list(inputs[slot].values or ())
        if before is None or not values or any(map(_has_batch, values)):
            return {}
        is_reshape = describe(node.op_type).has(Trait.RESHAPES)
        if is_reshape:
            axis = self._target_axis(data, axis, before)
        elif len(values) != len(data.shape or ()) and told is not getattr(
            node.operation, "end", None
        ):
            return {}
        if (
            axis is None
            or axis >= len(values)
            or not isinstance(size := values[axis], int)
            or size <= 0
        ):
            return {}
        if size % self._old or (not is_reshape and size != self._at_old((data.shape or ())[axis])):
            return {}
        values[axis] = size // self._old * _BATCH
        known = TensorIr(told.id, told.shape, told.dtype, tuple(values))
        others = [n for a, n in enumerate(values) if a != axis]
        if is_reshape and all(isinstance(n, int) and n > 0 for n in others):
            sizes = [*others[:axis], -1, *others[axis:]]
            return {slot: (lambda: self._editor.add_constant(sizes, told.dtype), known)}
        return {slot: (lambda: self._scaled(told, axis, len(values)), known)}

    def _target_axis(self, data: TensorIr, axis: int, target: Sequence[Size]) -> int | None:
        """The batch keeps its place in the order of the elements."""
        shape = data.shape or ()
        outer = math.prod(map(self._at_old, shape[:axis])) * self._outer.get(shape[axis], 1)
        starts = [math.prod(map(self._at_old, target[:k])) for k in range(len(target) + 1)]
        spans = [
            k
            for k in range(len(target))
            if starts[k] <= outer and outer * self._old <= starts[k + 1]
        ]
        # Of a batch of 1, there may be several places. An axis of its own is the likeliest.
        own = [k for k in spans if target[k] == self._old and starts[k] == outer]
        if (chosen := next(iter(own or spans), None)) is not None and isinstance(
            target[chosen], int
        ):
            self._outer[target[chosen] // self._old * _BATCH] = outer // starts[chosen]
        return chosen

    def _in_operands(self, node: NodeIr, inputs: Sequence[TensorIr]) -> dict[int, Change]:
        """For an operand that has the old batch and no rows of its own, such as a first state."""
        op = describe(node.op_type)
        if op.has(Trait.LOOP):
            body = self._editor.whole.function(node.operation.body.name).graph  # type: ignore[attr-defined]
            pairs = zip(body.inputs.values(), body.outputs, strict=True)
            slots = {
                i: 0
                for i, (x, y) in enumerate(pairs)
                if x.dtype.is_floating and origin(y.tensor, body.producer) != x
            }
        elif (
            (op.has(Trait.BROADCASTS) and self._old > 1)
            or op.has(Trait.ELEMENTWISE)
            or node.op_type in ("ConcatV2", "Pack")
        ):
            data = next((x for x in inputs if _BATCH in (x.shape or ())), None)
            if data is None or data.shape is None:
                return {}
            axis = data.shape.index(_BATCH)
            slots = {i: axis for i, x in enumerate(inputs) if len(x.shape or ()) == len(data.shape)}
        else:
            return {}
        return {
            slot: self._repeated(x, axis)
            for slot, axis in slots.items()
            if (x := inputs[slot]).shape and x.shape[axis] == self._old and self._axis(x) is None
        }

    def _repeated(self, tensor: TensorIr, axis: int) -> Change:
        """Its first row, as many times as the batch has rows."""
        editor, shape = self._editor, list(tensor.shape or ())

        def add() -> TensorIr:
            first = editor.add(
                "GatherV2",
                tensor,
                editor.add_constant([0], tf.int32),
                editor.add_constant(axis, tf.int32),
            )
            counts = editor.add_constant(
                [self._old if a == axis else 1 for a in range(len(shape))], tf.int32
            )
            return editor.add("Tile", first, self._scaled(counts, axis, len(shape)))

        return add, TensorIr(tensor.id, [*shape[:axis], _BATCH, *shape[axis + 1 :]], tensor.dtype)

    def _scaled(self, sizes: TensorIr, axis: int, count: int) -> TensorIr:
        """Adds nodes that multiply one of these sizes by the new batch over the old."""
        editor, (source, own), dtype = self._editor, self._source, sizes.dtype
        rows = editor.add("Shape", source, out_type=dtype)
        rows = editor.add(
            "GatherV2", rows, editor.add_constant(own, tf.int32), editor.add_constant(0, tf.int32)
        )
        scaled = editor.add(
            "Mul", editor.add("FloorDiv", sizes, editor.add_constant(self._old, dtype)), rows
        )
        return editor.add(
            "SelectV2", editor.add_constant(np.arange(count) == axis, tf.bool), scaled, sizes
        )

    def _axis(self, tensor: TensorIr) -> int | None:
        return next((axis for axis, n in enumerate(tensor.shape or ()) if _has_batch(n)), None)

    def _at_old(self, size: Size) -> int:
        """Other open sizes count as a prime, so that products of them stay apart."""
        symbols = getattr(size, "symbols", ())
        return evaluate(size, {name: self._old if name == _NAME else 1009 for name in symbols}) or 1


def _has_batch(size: Size | None) -> bool:
    return isinstance(size, SymExpr) and _NAME in size.symbols
