"""`inspect` counts what a run would multiply and add."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.ir.test_rewrite import captured
from tfops import Model, ops


def ones(*shape):
    return np.ones(shape, "f")


def stepped(x, start=0, step=1):
    def body(i, y):
        return i + step, y @ ones(3, 3)

    return tf.while_loop(lambda i, y: i < tf.shape(x)[0], body, [start, x])[1]


IMAGE = [2, 8, 8, 4]
CASES = {
    "a product": (lambda x: tf.matmul(x, ones(5, 7), transpose_a=True), [5, 3], 3 * 5 * 7),
    "batches": (lambda x: tf.matmul(x, x, transpose_b=True), [2, 3, 4, 5], 6 * 4 * 4 * 5),
    "einsum": (lambda x: tf.einsum("...ij,jkl->...ikl", x, ones(5, 2, 3)), [7, 4, 5], 7 * 4 * 30),
    "a convolution": (lambda x: tf.nn.conv2d(x, ones(3, 3, 4, 6), 2, "SAME"), IMAGE, 2 * 16 * 216),
    "groups": (lambda x: tf.nn.conv2d(x, ones(3, 3, 2, 6), 1, "VALID"), IMAGE, 2 * 36 * 108),
    "depthwise": (
        lambda x: tf.nn.depthwise_conv2d(x, ones(3, 3, 4, 2), [1] * 4, "SAME"),
        IMAGE,
        2 * 64 * 72,
    ),
    "transposed": (
        lambda x: tf.nn.conv2d_transpose(x, ones(3, 3, 5, 4), [2, 16, 16, 5], 2),
        IMAGE,
        2 * 64 * 180,
    ),
    "deformable": (
        lambda x: ops.deform_conv2d(x, ones(2, 18, 6, 2), ones(5, 8, 3, 3)),
        IMAGE,
        2 * 12 * 360,
    ),
    "a loop": (stepped, [5, 3], 5 * 45),
    "a loop in steps": (lambda x: stepped(x, 2, 2), [5, 3], 2 * 45),
    "a branch": (lambda x: tf.cond(x[0, 0] > 0, lambda: x @ x, lambda: x @ x @ x), [3, 3], 54),
    "none": (tf.tanh, [3], 0),
}


@pytest.mark.parametrize("case", CASES)
def test_known_sizes(case):
    build, shape, count = CASES[case]
    assert Model.from_function(build, x=tf.TensorSpec(shape)).inspect().multiply_adds == count


def test_a_recurrent_layer_counts_for_each_step():
    x = keras.Input((None, 8))
    layer = keras.Model(x, keras.layers.LSTM(4)(x))
    summary = Model.from_function(layer, x=tf.TensorSpec([None, None, 8])).inspect(
        {"x": ["n", "t", 8]}
    )
    assert summary.multiply_adds.substitute({"n": 3, "t": 10}) == 3 * 10 * (8 + 4) * 16
    assert summary.parameters == layer.count_params()


def test_a_tensorflow_1_loop():
    model = Model.from_graph(captured(stepped, shape=["n", 3], is_old=True))
    assert model.inspect({"x": [5, 3]}).multiply_adds == 5 * 45


def test_what_is_not_known_is_not_guessed():
    def until_large(x):
        return tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y @ y], [x])[0]

    assert "iterations" in str(
        Model.from_function(until_large, x=ones(2, 2)).inspect().multiply_adds
    )
    summary = Model.from_function(lambda x: x @ x, x=tf.TensorSpec(None)).inspect()
    assert summary.multiply_adds is None and "Multiply-adds:\n  not known" in str(summary)
