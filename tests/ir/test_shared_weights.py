"""No pass stores a second copy of a weight that several nodes read."""

import numpy as np
import pytest
import tensorflow as tf

from tests.ir.test_rewrite import captured, op_types, run
from tfops.ir import passes

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(400, 16)).astype("f")
X = RANDOM.uniform(size=(2, 16)).astype("f")


def tied(x):
    table = tf.constant(TABLE)
    return tf.gather(table, tf.argmax(x, 1)) @ tf.transpose(table)


def normed(x, scales=(1.5, 2.5, 3.5, 4.5)):
    kernel = tf.constant(TABLE.T)
    return tf.stack([(tf.tanh(x + i) @ kernel) * scale + 1 for i, scale in enumerate(scales)])


def called_twice(x):
    layer = tf.function(lambda h: tf.tanh(h @ TABLE.T)[:, :16])
    return layer(layer(x))


def cast_and_summed(x):
    table = tf.constant(TABLE)
    return tf.cast(tf.cast(table, tf.float64), tf.float32)[0] * x + tf.reduce_sum(x[:1] * table, 0)


def in_a_loop(x):
    table = tf.constant(TABLE)
    cond = lambda i, h: tf.cast(i, tf.float32) + tf.reduce_min(h[:1] * table) * 0 < 2  # noqa: E731
    return tf.while_loop(cond, lambda i, h: (i + 1, tf.tanh(h @ tf.tanh(table)[:16])), (0, x))[1]


@pytest.mark.parametrize(
    ("build", "change"),
    [
        *((build, passes.simplify) for build in (tied, normed, called_twice, cast_and_summed)),
        (tied, passes.fold_constants),
        (normed, passes.fold_batch_norms),
        (called_twice, passes.inline),
        (in_a_loop, passes.upgrade_control_flow),
    ],
)
def test_the_graph_does_not_grow(build, change):
    before = captured(build, shape=["n", 16], is_old=build is in_a_loop)
    after = change(before)
    assert after.to_graph_def().ByteSize() < 1.25 * TABLE.nbytes
    np.testing.assert_allclose(run(after, X), run(before, X), 1e-4, 1e-4)


def test_a_weight_that_stays_float32_gets_no_16_bit_twin():
    def build(x):
        table = tf.constant(TABLE)
        return tf.matmul(x, table, transpose_b=True) + tf.reduce_sum(tf.exp(table * x[0]), 1)

    after = passes.cast_floats(captured(build, shape=["n", 16]), tf.float16)
    assert after.to_graph_def().ByteSize() < 1.25 * TABLE.nbytes


def test_readers_that_scale_alike_share_one_scaled_copy():
    before = captured(lambda x: normed(x, [1.5, 1.5]), shape=["n", 16])
    after = passes.simplify(before)
    assert "Mul" not in op_types(after) and after.to_graph_def().ByteSize() < 1.25 * TABLE.nbytes
    np.testing.assert_allclose(run(after, X), run(before, X), 1e-4, 1e-4)
