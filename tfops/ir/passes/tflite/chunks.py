"""Part of `for_tflite`: collects the results of a loop so that a turn does not copy them all.

TensorFlow Lite copies all of a loop's state in each turn. So an inner loop fills a short buffer,
and only an outer one appends that to the results so far.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import tensorflow as tf

from tfops import ir, ops
from tfops.ir import Editor, GraphIr, Pass
from tfops.ir.passes.loops.hoisting import Turn
from tfops.ir.passes.loops.reading import Loop, Tensor, loops_in, origin
from tfops.ir.passes.tflite.arrays import sizes

_CHUNK = 64


def collect_in_chunks(graph: GraphIr) -> GraphIr:
    return Pass(_in_chunks)(graph)


def _in_chunks(editor: Editor) -> None:
    for loop in loops_in(editor):
        if loop.counters:
            editor.replace(loop.node, functools.partial(_nested, loop))
    for node in editor.nodes(ir.TensorListStackOpIr):
        maker = editor.producer(editor.origin(node.inputs[0]))
        if isinstance(maker.operation, ir.TensorListFromTensorOpIr) and editor.may_change(node):
            editor.forward(node, maker.inputs[0])


def _item_like(loop: Loop, slot: int) -> Tensor | None:
    """Returns a tensor with the shape of a list's items, if that is known before the loop."""
    if not (write := loop.written(slot)):
        return None
    item = origin(loop.body, write.item)
    if item.get_shape().is_fully_defined():
        return tf.zeros(item.get_shape(), item.dtype)
    state = loop.outer()[loop.results.index(item)] if item in loop.results else None
    return tf.zeros_like(state) if state is not None and state.shape.rank is not None else None


def _nested(loop: Loop) -> list[Tensor] | None:
    likes = {slot: like for slot in loop.carried if (like := _item_like(loop, slot)) is not None}
    lists = [slot for slot in likes if loop.is_turn(loop.written(slot).index)]
    # A list of one item, which each turn sets, is as good as that item.
    singles = [
        slot
        for slot in likes
        if ir.value_of(loop.reserved(slot).num_elements) == 1 and slot not in lists
    ]
    if not (lists or singles):
        return None
    turn, trips = Turn(loop), loop.trips()
    states = [slot for slot in loop.carried if slot not in (*lists, *singles)]
    wanted = [
        *(loop.results[slot] for slot in states),
        *(loop.written(slot).item for slot in (*singles, *lists)),
    ]
    first = [*(turn.outer[slot] for slot in states), *(likes[slot] for slot in singles)]
    shapes = [*map(loop.shape_of, states), *(likes[slot].shape for slot in singles)]
    count = len(first)

    def steps(start: Tensor, end: Tensor, kept: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each buffer has its newest item last."""
        buffers = [tf.zeros([_CHUNK, *sizes(likes[slot])], likes[slot].dtype) for slot in lists]

        def step(time: Tensor, *values: Tensor) -> list[Tensor]:
            new = turn.values(wanted, time, dict(zip(states, values, strict=False)))
            pairs = zip(values[count:], new[count:], strict=True)
            return [
                time + 1,
                *new[:count],
                *(tf.concat([old[1:], tf.expand_dims(x, 0)], 0) for old, x in pairs),
            ]

        return ops.stateless_while(
            [start, *kept, *buffers],
            cond=lambda time, *_: time < end,
            body=step,
            output_shapes=[(), *shapes, *(each.shape for each in buffers)],
        ).output()[1:]

    def chunk(start: Tensor, *values: Tensor) -> list[Tensor]:
        end = tf.minimum(start + _CHUNK, trips)
        new = steps(start, end, values[:count])
        pairs = zip(values[count:], new[count:], strict=True)
        return [end, *new[:count], *(tf.concat([old, x[start - end :]], 0) for old, x in pairs)]

    last: Sequence[Tensor]
    if lists:
        # They start with a row that is dropped, since TensorFlow Lite mishandles empty state.
        starts = [tf.expand_dims(likes[slot], 0) for slot in lists]
        last = ops.stateless_while(
            [0, *first, *starts],
            cond=lambda start, *_: start < trips,
            body=chunk,
            output_shapes=[(), *shapes, *([None, *each.shape[1:]] for each in starts)],
        ).output()[1:]
    else:
        last = steps(tf.constant(0), trips, first)
    carried = dict(zip(states, last, strict=False))
    for slot, result in zip((*singles, *lists), last[len(states) :], strict=True):
        length, like = loop.reserved(slot).num_elements, likes[slot]
        rest = [[0, 0]] * like.shape.rank
        items = (
            tf.pad(result, [[0, tf.convert_to_tensor(length) - trips], *rest])[1:]
            if slot in lists
            else tf.expand_dims(result, 0)
        )
        known = ir.value_of(length)
        items = tf.reshape(
            items, [tf.convert_to_tensor(length) if known is None else int(known), *sizes(like)]
        )
        carried[slot] = ops.tensor_list_from_tensor(items, tf.shape(like)).output_handle()
    return loop.outputs(trips, carried)
