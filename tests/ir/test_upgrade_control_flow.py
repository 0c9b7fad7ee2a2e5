"""TensorFlow 1 loops, branches and TensorArrays, upgraded and then run in TensorFlow Lite too."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.ir.test_rewrite import captured, checked, op_types, run
from tfops import Model, ir
from tfops.ir import passes
from tfops.runtime.registry import describe


def loop(count, body, start):
    return tf.while_loop(lambda i, y: i < count, lambda i, y: (i + 1, body(i, y)), (0, start))[1:]


def rows(x):
    return tf.shape(x)[0]


def nested(x):
    def inner(i, y):
        odd = lambda: loop(i, lambda j, z: z * 0.5 + x, y)[0]  # noqa: E731
        return tf.cond(i % 2 > 0, odd, lambda: tf.cond(x[0, 0] > 0, lambda: y - 1, lambda: x))

    return tf.cond(rows(x) > 1, lambda: loop(rows(x) + 1, inner, x)[0], lambda: tf.exp(x))


def in_turn(x):
    flag = x[0, 0] > 0
    a, b = tf.cond(flag, lambda: (tf.exp(x), x), lambda: (x * 2, x + 1))
    return tf.cond(flag, lambda: tf.exp(x) - a * b, lambda: b)


def growing(x):
    array = tf.TensorArray(
        tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 2]
    )
    [array] = loop(rows(x), lambda i, a: a.write(i, x[:i] * 2), array)
    return array.concat() + tf.cast(array.size(), tf.float32)


def written_in_a_branch(x):
    def step(i, array):
        return tf.cond(x[i, 0] > 0, lambda: array.write(i, [i, 1]), lambda: array.write(i, [2, -i]))

    return loop(rows(x), step, tf.TensorArray(tf.int32, rows(x)))[0].stack()


def scattered(x):
    array = tf.TensorArray(tf.float32, rows(x), clear_after_read=False)
    array = array.scatter(tf.range(rows(x))[::-1], x)
    return array.gather([0, 0]) + array.read(rows(x) - 1)


CASES = {
    "nested": nested,
    "two branches on one flag": in_turn,
    "scan": lambda x: tf.scan(lambda total, row: tf.tanh(total + row), x),
    "maps of maps": lambda x: tf.map_fn(lambda row: tf.map_fn(tf.exp, row), x),
    "bools": lambda x: tf.map_fn(lambda row: row > 0, x, fn_output_signature=tf.bool),
    "int64": lambda x: tf.map_fn(lambda row: row * 2**40, tf.cast(x * 9, tf.int64)),
    "growing": growing,
    "written in a branch": written_in_a_branch,
    "scattered": scattered,
}
INPUTS = [
    np.float32([[1, -2], [-3, 4], [0.5, 6]]),
    np.float32([[-1, 2], [3, 4]]),
    np.float32([[2, 1]]),
]


def is_old(op_type):
    return describe(op_type).has(ir.Trait.OLD_CONTROL_FLOW) or op_type.startswith("TensorArray")


@pytest.mark.parametrize("name", CASES)
def test_the_upgraded_graph_computes_the_same(name):
    before = captured(CASES[name], is_old=True)
    assert any(map(is_old, op_types(before)))
    for start in (before, passes.simplify(before)):
        after = passes.upgrade_control_flow(start)
        assert not any(map(is_old, op_types(after)))
        assert passes.upgrade_control_flow(after) is after
        assert ir.GraphIr.from_json(after.to_json()) == after
        for x in INPUTS:
            np.testing.assert_allclose(run(after, x), run(before, x), 1e-6, strict=True)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_it_then_runs_in_tensorflow_lite(name):
    model = Model.from_graph(captured(CASES[name], is_old=True))
    lite = model.transform(passes.upgrade_control_flow).transform(passes.for_tflite)
    assert not any("List" in op_type for op_type in op_types(lite.graph))
    found = tfops.compare(model, lite, tflite=True, trials=8, ranges={"x": (-3, 3)})
    assert found.ok, found


def test_a_split_array():
    def build(x):
        array = tf.TensorArray(tf.float32, 2, infer_shape=False)
        return array.split(x, [1, tf.cast(rows(x), tf.int64) - 1]).read(1)

    after = passes.upgrade_control_flow(captured(build, is_old=True))
    assert not any(map(is_old, op_types(after)))
    np.testing.assert_array_equal(run(after, INPUTS[0]), INPUTS[0][1:])


def test_side_effects_run_as_often_as_before():
    def build(x):
        count = tf.compat.v1.get_variable("count", initializer=0.0, use_resource=True)

        def step(i, y):
            with tf.control_dependencies([count.assign_add(1.0)]):
                return tf.cond(i > 0, lambda: checked(y), lambda: y + 1)

        with tf.control_dependencies([count.assign(10.0)]):
            [y] = loop(rows(x), step, tf.identity(x))
        with tf.control_dependencies([y]):
            return y * count.read_value()

    after = passes.upgrade_control_flow(captured(build, is_old=True))
    assert {"While", "If", "Assert"} <= set(op_types(after))
    np.testing.assert_array_equal(run(after, np.ones((3, 2), "f")), np.full((3, 2), 26))


def test_what_cannot_be_upgraded_stays_and_is_named():
    def gradient(x):
        return tf.gradients(tf.map_fn(tf.exp, x), x)[0]

    def open_branch(x):
        return tf.exp(tf.raw_ops.Switch(data=x, pred=x[0, 0] > 0)[1], "lonely")

    with pytest.warns(
        UserWarning, match=r"TensorArrays stay, since .* is a (StackPushV2|TensorArrayGradV3)"
    ):
        after = passes.upgrade_control_flow(captured(gradient, is_old=True))
    np.testing.assert_allclose(run(after, INPUTS[0]), np.exp(INPUTS[0]), 1e-6)
    with pytest.warns(UserWarning, match="'y' is used outside its loop or branch"):
        assert passes.upgrade_control_flow(before := captured(open_branch)) is before
