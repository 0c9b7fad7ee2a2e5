"""The pass `speed_up_loops`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import tensorflow as tf

from tfops import ir, ops
from tfops.ir import Editor, GraphIr, NodeIr, Pass, Pipeline, TensorIr, Trait
from tfops.ir.passes.loops.reading import (
    SUMS,
    Known,
    Loop,
    Recipe,
    Tensor,
    evaluate,
    loops_in,
    needed,
    origin,
)
from tfops.ir.passes.simplifying.pipeline import simplify_in_layouts

_SMALL, _LARGEST = 128, 2**22  # elements of a constant that is copied, and of one that is moved
_NEVER_FAIL = (Trait.ELEMENTWISE, Trait.PRODUCT, Trait.READS_SHAPE, Trait.INERT)


def speed_up_loops(graph: GraphIr) -> GraphIr:
    """Puts constants into the bodies of loops, and moves out what does not follow from their state.

    That includes the product of each step's input with its weights, which becomes one product
    before the loop. It leaves TensorFlow 1 loops, and those with side effects or further loops.

    >>> step = lambda h, row: tf.tanh(row @ tf.ones([3, 2]) + h)
    >>> rnn = lambda x: tf.scan(step, x, tf.zeros([1, 2]))
    >>> graph = passes.speed_up_loops(Model.from_function(rnn, x=tf.TensorSpec([9, 1, 3])).graph)
    >>> any(node.op_type == "MatMul" for node in graph.nodes)
    True
    """
    if not graph.functions or (first := _hoist(graph)) == graph:
        return graph
    return Pipeline(simplify_in_layouts, _hoist, name="speed_up_loops")(first)


@functools.partial(Pass, name="speed_up_loops")
def _hoist(editor: Editor) -> None:
    for loop in loops_in(editor):
        editor.replace(loop.node, functools.partial(_faster, loop))


def _faster(loop: Loop) -> list[Tensor] | None:
    turn = Turn(loop)
    if not turn.gains:
        return None
    carried = loop.carried
    first, shapes = [turn.outer[slot] for slot in carried], [*map(loop.shape_of, carried)]
    options = {"parallel_iterations": loop.editor.attr(loop.node, "parallel_iterations")}
    if not loop.counters:
        found = ops.stateless_while(
            first,
            cond=lambda *state: turn.goes_on(state),
            body=lambda *state: turn.step(None, state),
            output_shapes=shapes,
            **options,
        ).output()
        return loop.outputs(None, dict(zip(carried, found, strict=True)))
    trips = loop.trips()
    _, *last = ops.stateless_while(
        [0, *first],
        cond=lambda time, *_: time < trips,
        body=lambda time, *state: [time + 1, *turn.step(time, state)],
        output_shapes=[(), *shapes],
        **options,
    ).output()
    return loop.outputs(trips, dict(zip(carried, last, strict=True)))


class Turn:
    """Builds before the loop all that can be, and then any number of copies of what remains."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self.outer = loop, loop.outer()
        self._given: Known = {loop.arguments[slot]: self.outer[slot] for slot in loop.fixed}
        self._recipes: dict[TensorIr, Recipe] = {}
        self._safe = self._safe_invariants()
        for row, (source, index) in loop.rows.items():
            self._recipes[row] = [index], functools.partial(tf.gather, tf.convert_to_tensor(source))
        products = [self._move_product(node) for node in loop.body.nodes if loop.counters]
        results = [loop.results[slot] for slot in loop.carried]
        inside = needed(loop.body, results, {*self._safe, *loop.arguments}, self._recipes)
        read = [
            x
            for x in sorted(inside & self._safe, key=lambda x: x.id)
            if loop.body.constant(x) is None
        ]
        self._constants = {x: node for x in read if (node := self._constant_to_move(x))}
        self._hoisted = dict(zip(read, evaluate(loop.body, read, self._given), strict=True))
        is_computed = any(origin(loop.body, x) not in loop.arguments for x in read)
        self.gains = bool(any(products) or is_computed or self._constants)

    def step(self, time: Tensor | None, state: Sequence[Tensor]) -> list[Tensor]:
        """Takes and gives the values of the slots that are carried."""
        loop = self._loop
        return self.values(
            [loop.results[slot] for slot in loop.carried],
            time,
            dict(zip(loop.carried, state, strict=True)),
        )

    def values(
        self, wanted: Sequence[TensorIr], time: Tensor | None, state: dict[int, Tensor]
    ) -> list[Tensor]:
        loop = self._loop
        known = self._given | self._hoisted | {loop.arguments[slot]: x for slot, x in state.items()}
        known |= {x: Editor.build_like(node, [])[0] for x, node in self._constants.items()}
        for slot, start in loop.counters.items():
            count = tf.cast(time, loop.arguments[slot].dtype)
            known[loop.arguments[slot]] = count + start if start else count
        return evaluate(loop.body, wanted, known, self._recipes)

    def goes_on(self, state: Sequence[Tensor]) -> Tensor:
        loop = self._loop
        values = dict(enumerate(self.outer)) | dict(zip(loop.carried, state, strict=True))
        given = {x: values[slot] for slot, x in enumerate(loop.cond.inputs.values())}
        return evaluate(loop.cond, [loop.cond.outputs[0].tensor], given)[0]

    def _safe_invariants(self) -> set[TensorIr]:
        """A loop may not turn at all, so a node that could then fail stays inside it."""
        loop, editor = self._loop, self._loop.editor
        turns = bool(loop.counters) and bool(ir.value_of(loop.trips()))
        safe = set(self._given)
        constant = {
            loop.arguments[s] for s in loop.fixed if editor.constant_ir(loop.node.inputs[s])
        }
        for node in (n for n in loop.body.nodes if loop.invariant.issuperset(n.outputs)):
            if not isinstance(node.operation, ir.PlaceholderOpIr) and safe.issuperset(node.inputs):
                is_constant = constant.issuperset(node.inputs)
                is_arithmetic = (
                    editor.has(node, Trait.BROADCASTS) and not node.outputs[0].dtype.is_integer
                )
                if (
                    turns
                    or is_constant
                    or is_arithmetic
                    or editor.has(node, *_NEVER_FAIL)
                    or node.op_type == "Transpose"
                ):
                    safe.update(node.outputs)
                    constant.update(node.outputs * is_constant)
        return safe

    def _constant_to_move(self, tensor: TensorIr) -> NodeIr | None:
        """A large one moves only if nothing else reads it, so that no weight is stored twice."""
        loop, editor = self._loop, self._loop.editor
        if tensor not in loop.arguments:
            return None
        outer = loop.node.inputs[slot := loop.arguments.index(tensor)]
        if (value := editor.constant_ir(outer)) is None or value.dtype in (tf.variant, tf.string):
            return None
        node, count = editor.producer(editor.origin(outer)), math.prod(value.shape)
        is_own = (
            all(map(editor.sole_consumer, (outer, *node.outputs)))
            and loop.node.inputs.count(outer) == 1
        )
        is_own &= not editor.is_used(loop.node.outputs[slot]) and tensor not in self._read_outside
        return node if count <= _SMALL or (is_own and count <= _LARGEST) else None

    @functools.cached_property
    def _read_outside(self) -> set[TensorIr]:
        """The arguments that the nodes which move out read too."""
        body = self._loop.body
        moved = (n for n in body.nodes if self._safe.issuperset(n.outputs))
        moved = (n for n in moved if not self._loop.editor.has(n, Trait.IDENTITY))
        return {origin(body, x) for node in moved for x in node.inputs}

    def _move_product(self, node: NodeIr) -> bool:
        """Its first operand is a row, or a row joined with a state as in TensorFlow 1's cells."""
        body, record = self._loop.body, node.operation
        if (
            not isinstance(record, ir.MatMulOpIr)
            or record.transpose_a
            or record.b not in self._safe
        ):
            return False
        row, rest = origin(body, record.a), None
        joint = body.producer(row).operation
        if isinstance(joint, ir.ConcatV2OpIr) and len(joint.values) == 2 and not record.transpose_b:
            axis = body.constant(joint.axis)
            if axis is not None and axis in (1, -1):
                row, rest = origin(body, joint.values[0]), joint.values[1]
        if row not in self._loop.rows:
            return False
        source, index = self._loop.rows[row]
        x = tf.convert_to_tensor(source)
        if x.shape.rank != 3 or (rest and x.shape[2] is None):
            return False
        [kernel] = evaluate(body, [record.b], self._given)
        sizes, own = tf.shape(x), kernel[: x.shape[2]] if rest else kernel
        flat = tf.matmul(
            tf.reshape(x, [sizes[0] * sizes[1], x.shape[2] or sizes[2]]),
            own,
            transpose_b=record.transpose_b,
        )
        flat = self._with_bias(flat, record.product)
        steps = tf.reshape(flat, [sizes[0], sizes[1], flat.shape[1] or tf.shape(flat)[1]])
        steps = tf.ensure_shape(steps, [*x.shape[:2], flat.shape[1]])
        if rest:
            other = kernel[x.shape[2] :]
            self._recipes[record.product] = (
                [index, rest],
                lambda i, h: tf.gather(steps, i) + tf.matmul(h, other),
            )
        else:
            self._recipes[record.product] = [index], functools.partial(tf.gather, steps)
        return True

    def _with_bias(self, flat: Tensor, product: TensorIr) -> Tensor:
        """Adds the bias that follows the product, also if the state's own product comes between."""
        body, total = self._loop.body, product
        for _ in range(2):
            readers = body.consumers(total)
            if len(readers) != 1 or readers[0].op_type not in SUMS or total in self._loop.results:
                break
            [node], others = readers, [x for x in readers[0].inputs if x != total]
            if (
                len(others) != 1
                or getattr(node.operation, "data_format", "NHWC") != "NHWC"
                or node.outputs[0] in self._recipes
            ):
                break
            if others[0] in self._safe:
                [bias] = evaluate(body, others, self._given)
                if (
                    bias.shape.rank == 1
                    and bias.shape.is_fully_defined()
                    and bias.shape == flat.shape[1:]
                ):
                    self._recipes[node.outputs[0]] = [total], lambda x: x
                    return tf.nn.bias_add(flat, bias)
                break
            total = node.outputs[0]
        return flat
