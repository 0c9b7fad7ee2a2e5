"""The pass `fuse_recurrent_layers`.

It tells a cell by what it computes, and not by how that is spelt: it runs one turn on drawn values,
and holds the result to each fused kernel with the constants that the loop has. That is enough only
for smooth ops, since a clip may not show at the values drawn.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tfops
from tfops import ops
from tfops.errors import Error
from tfops.ir import Editor, GraphIr, Pass, Trait
from tfops.ir.passes.loops.reading import SUMS, Loop, Tensor, evaluate, loops_in, needed, origin
from tfops.types import Array

_SMOOTH: tuple[str, ...] = (*SUMS, "MatMul", "Mul", "Sigmoid", "Sub", "Tanh")
_SMOOTH += ("ConcatV2", "Split", "SplitV", "StridedSlice", "Unpack")


class _Cell(NamedTuple):
    states: Sequence[int]  # the slots of h, and for an LSTM of c
    weights: Sequence[Array]  # as the kernel takes them


def fuse_recurrent_layers(graph: GraphIr) -> GraphIr:
    """Makes an LSTM's loop one BlockLSTMV2, and a GRU's cell one GRUBlockCell.

    Only TensorFlow has these kernels. The weights must be float32 constants. It leaves a layer with
    a mask, and a GRU that resets after its product, as Keras's does by default.
    """
    return Pass(_fuse, "fuse_recurrent_layers")(graph)


def _fuse(editor: Editor) -> None:
    for loop in loops_in(editor):
        if loop.counters and len(loop.rows) == 1 and (cell := _cell_of(loop)):
            editor.replace(loop.node, functools.partial(_fused, loop, cell))


def _cell_of(loop: Loop) -> _Cell | None:
    [(row, (source, index))] = loop.rows.items()
    states = [slot for slot in loop.carried if loop.arguments[slot].dtype == tf.float32]
    writes = [loop.written(slot) for slot in loop.carried if slot not in states]
    shapes = [source.get_shape(), *map(loop.shape_of, states)]
    if not (loop.is_turn(index) and all(writes)) or [x.rank for x in shapes] not in (
        [3, 2],
        [3, 2, 2],
    ):
        return None
    depth, units = shapes[0][2], shapes[1][1]
    if not (depth and units) or source.dtype != tf.float32:
        return None
    fixed = {
        loop.arguments[slot]: loop.editor.constant(loop.node.inputs[slot]) for slot in loop.fixed
    }
    made = needed(loop.body, [loop.results[slot] for slot in states], {row}, {}) - {row}
    others = (n for n in map(loop.body.producer, made) if n.inputs and n.op_type not in _SMOOTH)
    if not all(loop.editor.has(node, Trait.IDENTITY, Trait.RESHAPES) for node in others):
        return None
    given = {x: value for x, value in fixed.items() if value is not None}
    inner = (loop.body.constant(x) for n in loop.body.nodes if not n.inputs for x in n.outputs)
    arrays = [x for x in (*given.values(), *inner) if x is not None and x.dtype == np.float32]
    random = np.random.default_rng(0)
    scales = np.array([[0.1], [1], [1], [3]], "f")
    x, *old = (
        random.normal(size=(4, n)).astype("f") * scales for n in (depth, *[units] * len(states))
    )
    given |= {row: x} | {
        loop.arguments[slot]: value for slot, value in zip(states, old, strict=True)
    }
    with (
        contextlib.suppress(Error, tf.errors.OpError),
        tf.Graph().as_default(),
        tf.device("/cpu:0"),
    ):
        known = {key: tf.constant(value) for key, value in given.items()}
        new = tfops.run(evaluate(loop.body, [loop.results[slot] for slot in states], known))
        for order in itertools.permutations(range(len(states))):
            slots = [states[i] for i in order]
            items = {origin(loop.body, write.item) for write in writes}
            for weights in (
                _forms(arrays, depth, units, len(states))
                if items <= {loop.results[slots[0]]}
                else ()
            ):
                found = tfops.run(_steps(x[None], [old[i] for i in order], weights, 1)[1])
                if np.allclose(found, [new[i] for i in order], 1e-4, 1e-4):
                    return _Cell(slots, weights)
    return None


def _forms(arrays: Sequence[Array], depth: int, units: int, count: int) -> Iterator[list[Array]]:
    """Yields each way in which these might be the weights of a cell with so many states."""

    def shaped(*shape: int) -> list[Array]:
        return [x for x in arrays if x.shape == shape]

    def layers(gates: int) -> Iterator[tuple[Array, Array]]:
        width = gates * units
        pairs = itertools.product(shaped(depth, width), shaped(units, width))
        kernels = [
            *shaped(depth + units, width),
            *(np.concatenate(p) for p in pairs if p[0] is not p[1]),
        ]
        return itertools.product(kernels, shaped(width) or [np.zeros(width, "f")])

    def gates(array: Array, order: Sequence[int], count: int) -> Array:
        return np.concatenate([np.split(array, count, -1)[i] for i in order], -1)

    if count == 2:
        for kernel, bias in layers(4):
            yield [kernel, bias]
            for forget in (1, 0):  # TensorFlow 1 has the order i, c, f, o, and adds to the third
                added = np.repeat(np.array([0, forget, 0, 0], "f"), units)
                yield [gates(kernel, [0, 2, 1, 3], 4), gates(bias, [0, 2, 1, 3], 4) + added]
        return
    for kernel, bias in layers(3):  # Keras has the order z, r, h
        yield [gates(each, order, 3) for each in (kernel, bias) for order in ([1, 0], [2])]
    for (kernel, bias), (candidate, own) in itertools.product(layers(2), layers(1)):
        yield [kernel, candidate, bias, own]


def _steps(
    x: Any, states: Sequence[Any], weights: Sequence[Array], trips: Any
) -> tuple[Tensor, list[Tensor]]:
    """Returns each step's h, and the last states. With no steps, those are the first."""
    h = tf.convert_to_tensor(states[0])
    if len(states) == 2:
        none = np.zeros(len(weights[1]) // 4, "f")
        block = ops.block_lstm_v2(
            tf.cast(trips, tf.int64),
            x,
            states[1],
            h,
            weights[0],
            none,
            none,
            none,
            weights[1],
            cell_clip=0.0,
        )
        both = zip(states, (block.h(), block.cs()), strict=True)
        return block.h(), [
            tf.concat([tf.expand_dims(first, 0), each[-1:]], 0)[-1] for first, each in both
        ]

    def step(time: Tensor, results: Tensor, h: Tensor) -> list[object]:
        h = ops.gru_block_cell(tf.gather(x, time), h, *weights).h()
        return [time + 1, ops.tensor_list_set_item(results, time, h), h]

    empty = ops.tensor_list_reserve(tf.shape(h), trips, element_dtype=tf.float32).handle()
    _, results, last = ops.stateless_while(
        [0, empty, h], cond=lambda time, *_: time < trips, body=step
    ).output()
    return ops.tensor_list_stack(results, tf.shape(h), element_dtype=tf.float32).tensor(), [last]


def _fused(loop: Loop, cell: _Cell) -> list[Tensor] | None:
    [(source, _)], trips, outer = loop.rows.values(), loop.trips(), loop.outer()
    x = tf.convert_to_tensor(source)[:trips]
    units = outer[cell.states[0]].shape[1]
    first = [tf.broadcast_to(outer[slot], [tf.shape(x)[1], units]) for slot in cell.states]
    results, last = _steps(x, first, cell.weights, trips)
    carried = dict(zip(cell.states, last, strict=True))
    for slot in (slot for slot in loop.carried if slot not in carried):
        index = loop.written(slot).index
        if loop.is_turn(index):
            items, places = results, tf.range(trips)
        elif (place := loop.body.constant(index)) is not None:  # only the last step stays
            items, places = results[-1:], tf.fill([tf.minimum(trips, 1)], int(place))
        else:
            return None
        carried[slot] = ops.tensor_list_scatter_into_existing_list(
            outer[slot], items, places
        ).output_handle()
    return loop.outputs(trips, carried)
