"""Pairs of small models whose fault lies at a boundary, or hides behind a lossy precision.

A seed chooses each boundary and all weights. No pair is harmless.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfops import Model

Function: TypeAlias = Callable[[tf.Tensor], tf.Tensor]
Random: TypeAlias = np.random.Generator
Pair: TypeAlias = tuple[Function, Function, tf.TensorSpec]

PER_KIND = 4
_ROWS, _STEPS = tf.TensorSpec([None, 8]), tf.TensorSpec([None, None, 8])


def _weights(random: Random, *shape: int) -> tf.Tensor:
    return tf.constant(random.normal(size=shape) / np.sqrt(shape[0]), tf.float32)


def _through(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.cast(x, dtype), x.dtype)


def window(random: Random) -> Pair:
    size, w = int(random.integers(24, 400)), _weights(random, 8, 8)

    def attention(limit: int | None) -> Function:
        def attend(x: tf.Tensor) -> tf.Tensor:
            back = (steps := tf.range(tf.shape(x)[1]))[:, None] - steps
            seen = (back >= 0) & (back < limit) if limit else back >= 0
            return tf.nn.softmax(tf.where(seen, tf.matmul(x @ w, x, False, True), -1e9)) @ x

        return attend

    return attention(size), attention(size + 1 if random.random() < 0.5 else None), _STEPS


def cut(random: Random) -> Pair:
    size = int(random.integers(30, 3000))
    return (lambda x: tf.reduce_mean(x, 1)), (lambda x: tf.reduce_mean(x[:, :size], 1)), _STEPS


def clamped_position(random: Random) -> Pair:
    table = _weights(random, size := int(random.integers(40, 600)), 8)

    def embedding(last: int) -> Function:
        return lambda x: x + tf.gather(table, tf.minimum(tf.range(tf.shape(x)[1]), last))

    return embedding(size - 1), embedding(size - 2), _STEPS


def narrow_integer(random: Random) -> Pair:
    dtype = [tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32, tf.float32][random.integers(6)]
    step = int(random.integers(1, 9))
    spec = tf.TensorSpec([None], tf.int64)
    return (lambda x: abs(x) + step), (lambda x: _through(abs(x), dtype) + step), spec


def last_row(random: Random) -> Pair:
    table, spec = (
        _weights(random, rows := int(random.integers(1000, 30_000)), 4),
        tf.TensorSpec([None, 6], tf.int32),
    )
    return (lambda x: tf.gather(table, x)), (lambda x: tf.gather(table, x % (rows - 1))), spec


def special_value(random: Random) -> Pair:
    test = [tf.math.is_nan, tf.math.is_inf, lambda x: ~tf.math.is_finite(x)][random.integers(3)]
    w = _weights(random, 8, 3)
    return (lambda x: tf.where(test(x), 0.0, x) @ w), (lambda x: x @ w), _ROWS


def mask(random: Random) -> Pair:
    hidden, w = np.where(np.arange(6) == random.integers(6), -np.inf, 0), _weights(random, 8, 6)
    return (lambda x: x @ w + hidden.astype("f")), (lambda x: x @ w), _ROWS


def empty_batch(random: Random) -> Pair:
    w = _weights(random, 8, 4)
    return (
        (lambda x: x @ w),
        (lambda x: tf.reshape(x @ w, [tf.shape(x)[0], -1]) + 0 * x[0, 0]),
        _ROWS,
    )


def score_beside_boxes(random: Random) -> Pair:
    w, size, power = _weights(random, 8, 5), random.uniform(200, 2000), random.uniform(1.3, 2)

    def detect(x: tf.Tensor, power: float = 1) -> tf.Tensor:
        y = tf.sigmoid(x @ w)
        return tf.concat([y[:, :4] * size, y[:, 4:] ** power], 1)

    return detect, (lambda x: _through(detect(x, power), tf.float16)), _ROWS


def lossy_sign(random: Random) -> Pair:
    w, dtype = _weights(random, 8, 4), [tf.float16, tf.bfloat16][random.integers(2)]
    activation = [tf.nn.relu, tf.abs, tf.nn.leaky_relu][random.integers(3)]
    return (lambda x: activation(x) @ w), (lambda x: _through(x, dtype) @ w), _ROWS


def lossy_choice(random: Random) -> Pair:
    w, bias = _weights(random, 8, 10), 0.5 * np.eye(10, dtype="f")[random.integers(10)]
    return (
        (lambda x: tf.argmax(x @ w, 1)),
        (lambda x: tf.argmax(_through(x, tf.float16) @ w + bias, 1)),
        _ROWS,
    )


def _counter(limit: int) -> Model:
    count = tf.Variable(0)
    return Model.from_function(lambda: count.assign(tf.minimum(count + 1, limit)) * 1)


def pairs(seed: int) -> Iterator[tuple[str, Model, Model]]:
    random = np.random.default_rng(seed)
    kinds = [window, cut, clamped_position, narrow_integer, last_row, special_value, mask]
    kinds += [empty_batch, score_beside_boxes, lossy_sign, lossy_choice]
    for kind in kinds * PER_KIND:
        first, second, spec = kind(random)
        yield kind.__name__, Model.from_function(first, x=spec), Model.from_function(second, x=spec)
    for limit in random.integers(3, 1500, PER_KIND).tolist():
        yield "counter", _counter(limit), _counter(limit + 1)
