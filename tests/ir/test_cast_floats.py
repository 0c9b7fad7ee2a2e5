"""What `cast_floats` makes 16-bit, and what it must not."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.ir.test_layouts import normal
from tests.ir.test_rewrite import captured, run
from tfops import Model
from tfops.ir import passes


def layer_norm(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def short(graph):
    nodes = [*graph.nodes, *(node for f in graph.functions for node in f.graph.nodes)]
    halves = (tf.float16, tf.bfloat16)
    return {n.op_type for n in nodes if n.outputs and n.outputs[0].dtype in halves} - {"Cast"}


TABLE = np.arange(5000, dtype="f")[:, None] % 7
CASES = {
    "layer norm": (layer_norm, np.tile([300, -300], (1, 384))),
    "l2": (lambda x: tf.nn.l2_normalize(x, -1), [[300, 400]]),
    "mean": (tf.reduce_mean, np.full((32, 32), 128)),
    "norm": (lambda x: tf.sqrt(tf.reduce_sum(x * x)), [[200] * 4]),
    "large mean": (tf.reduce_mean, np.ones((260, 260))),
    "pool": (
        lambda x: tf.nn.avg_pool2d(x[None, ..., None], 32, 1, "VALID"),
        np.full((32, 32), 128),
    ),
    "mask": (lambda x: tf.nn.softmax(x + -1e9), [[-20, -22, -24]]),
    "range": (lambda x: tf.range(x[0, 0] * 0 + 3001.0), [[1]]),
}


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
@pytest.mark.parametrize("name", CASES)
def test_what_follows_a_product_is_safe(name, dtype):
    build, x = CASES[name][0], np.float32(CASES[name][1])
    before = captured(lambda x: build(x @ np.eye(x.shape[1], dtype="f")), shape=x.shape)
    after = passes.cast_floats(before, dtype)
    assert short(after) == {"Const", "MatMul"}
    np.testing.assert_allclose(run(after, x), run(before, x), 1e-6, strict=True)


def test_an_id_in_a_float_column_stays_exact():
    def build(x):
        return tf.gather(TABLE, tf.cast(x[:, 0], tf.int32)) + x[:, 1:] @ np.float32([[2]])

    after = passes.cast_floats(captured(build), tf.float16)
    assert short(after) == {"Const", "GatherV2", "MatMul"}
    np.testing.assert_array_equal(run(after, np.float32([[4097, 1]])), [TABLE[4097] + 2])


@pytest.mark.parametrize("is_old", [False, True])
def test_weights_are_stored_short_for_loops_too(is_old):
    def build(x):
        weights = tf.constant(normal(100, 100) / 10)
        y = tf.nn.relu(tf.nn.bias_add(x @ normal(2, 9), normal(9))) @ (normal(9, 100) / 3)
        return tf.while_loop(
            lambda i, y: i < 2, lambda i, y: (i + 1, tf.tanh(y @ weights)), [0, y]
        )[1]

    after = passes.cast_floats(before := captured(build, is_old=is_old), tf.float16)
    assert short(after) - {"Tanh"} == {"BiasAdd", "Const", "MatMul", "Relu"}
    assert after.to_graph_def().ByteSize() < 0.6 * before.to_graph_def().ByteSize()
    assert after.tensor("y").dtype == after.tensor("x").dtype == tf.float32
    np.testing.assert_allclose(run(after), run(before), 2e-2, 2e-2)


@pytest.mark.parametrize("scale", [1e6, 1e-7])
def test_weights_out_of_range_keep_their_node(scale):
    before = captured(lambda x: x @ (normal(2, 200) * np.float32(scale)))
    assert passes.cast_floats(before, tf.float16) == before
    assert short(passes.cast_floats(before, tf.bfloat16)) == {"Const", "MatMul"}


def test_keep_takes_names_globs_and_op_types():
    before = captured(lambda x: tf.matmul(x @ normal(2, 100), normal(100, 2), name="head/out"))
    for keep, count in [((), 2), (["head/out"], 1), (["head/*"], 1), ("MatMul", 0)]:
        after = passes.cast_floats(before, "float16", keep=keep)
        assert (
            sum(n.op_type == "MatMul" and n.inputs[1].dtype == tf.float16 for n in after.nodes)
            == count
        )
    with pytest.raises(tfops.ArgumentValueError, match="float16 or bfloat16"):
        passes.cast_floats(before, tf.int8)
    with pytest.raises(tfops.ArgumentTypeError, match="a dtype"):
        passes.cast_floats(before, 19)


def test_optimize_names_the_nodes_that_overflow():
    def build(x):
        return tf.matmul(x, np.full((2, 2), 300, "f"), name="large") + x @ np.eye(2, dtype="f")

    model, feeds = Model.from_graph(captured(build)), {"x": np.float32([[255, 200], [1, 2]])}
    with pytest.raises(tfops.DifferenceError, match=r"overflow float16: large\. `keep`"):
        model.optimize(dtype=tf.float16, feeds=feeds)
    assert short(model.optimize(dtype=tf.float16, feeds=feeds, keep=["large"]).graph)
