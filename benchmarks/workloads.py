"""One mixed graph, written with tfops and with `tf.raw_ops`: both give the same nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops import ops

OPS_PER_BLOCK = 10  # calls; the constants for literals come on top
Block = Callable[[Any, Any, int], Any]


def tfops_block(x: Any, w: Any, index: int) -> Any:
    y: Any = ops.mat_mul(x, w, transpose_b=True)
    y = ops.add_v2(y, x)
    y = ops.leaky_relu(y, alpha=0.1)
    y = ops.mul(y, 0.5 + index)
    left, right = ops.split(1, y, num_split=2).output()
    y = ops.concat_v2([right, left], 1)
    y = ops.add_n([y, x, w])
    y = ops.transpose(y, [1, 0])
    y = ops.tanh(y)
    return ops.cast(y, DstT=tf.float32).y()


def raw_block(x: Any, w: Any, index: int) -> Any:
    raw = tf.raw_ops
    y = raw.MatMul(a=x, b=w, transpose_b=True)
    y = raw.AddV2(x=y, y=x)
    y = raw.LeakyRelu(features=y, alpha=0.1)
    y = raw.Mul(x=y, y=0.5 + index)
    left, right = raw.Split(axis=1, value=y, num_split=2)
    y = raw.ConcatV2(values=[right, left], axis=1)
    y = raw.AddN(inputs=[y, x, w])
    y = raw.Transpose(x=y, perm=[1, 0])
    y = raw.Tanh(x=y)
    return raw.Cast(x=y, DstT=tf.float32)


BLOCKS: dict[str, Block] = {"tfops": tfops_block, "raw": raw_block}


def chain(block: Block, x: Any, count: int) -> Any:
    w = x
    for index in range(count // OPS_PER_BLOCK):
        x = block(x, w, index)
    return x


def in_graph(block: Block, count: int) -> tf.Graph:
    with tf.Graph().as_default() as graph:
        chain(block, tf.compat.v1.placeholder(tf.float32, [4, 4]), count)
    return graph


def in_function(block: Block, count: int) -> Any:
    """The whole trace of a default `tf.function`, with AutoGraph and TensorFlow's own passes."""
    function = tf.function(lambda x: chain(block, x, count))
    return function.get_concrete_function(tf.TensorSpec([4, 4]))
