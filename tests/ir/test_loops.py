"""Loops that are made faster: by default, with fused kernels, and for TensorFlow Lite."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import Model
from tfops.ir import passes

layers, v1 = keras.layers, tf.compat.v1
RANDOM = np.random.default_rng(0)
W, U = (RANDOM.normal(size=shape).astype("f") / 2 for shape in ([3, 40], [40, 40]))
STEPS = tf.TensorSpec([None, None, 3])


def draw(*shape):
    return RANDOM.normal(size=shape).astype("f")


def in_loops(graph, op_type):
    return sum(node.op_type == op_type for f in graph.functions for node in f.graph.nodes)


def simplified(function, **specs):
    return Model.from_function(function, **specs).transform(passes.simplify)


def assert_same(first, second, **feeds):
    expected, found = first.run(feeds), second.run(feeds)
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, atol=2e-5, strict=True)


def recurrence(x, cell=lambda h, row: tf.tanh(row @ W + h @ U), backwards=False):
    count = tf.shape(x)[0]

    def step(time, h, results):
        place = count - 1 - time if backwards else time
        h = cell(h, rows.read(place))
        return time + 1, h, results.write(place, h)

    rows = tf.TensorArray(tf.float32, count).unstack(x)
    first = tf.ones([tf.shape(x)[1], 40])
    results = tf.TensorArray(tf.float32, count, element_shape=[2, 40])
    _, last, results = tf.while_loop(lambda time, *_: time < count, step, (0, first, results))
    return last, results.stack()


def exported(layer, path):
    keras.utils.set_random_seed(0)
    x = keras.Input([None, 3], name="x")
    keras.Model(x, layer()(x)).export(path, verbose=False)
    return Model.load(path)


@pytest.mark.parametrize("backwards", [False, True])
def test_the_inputs_product_moves_before_the_loop(backwards):
    before = simplified(lambda x: recurrence(x, backwards=backwards), x=tf.TensorSpec([None, 2, 3]))
    after = before.transform(passes.speed_up_loops)
    assert (in_loops(before.graph, "MatMul"), in_loops(after.graph, "MatMul")) == (2, 1)
    [loop] = (node for node in after.graph.nodes if node.op_type == "StatelessWhile")
    assert "_lower_using_switch_merge" in dict(loop.extra_attrs)  # as the first one had
    for steps in (0, 1, 7):
        assert_same(before, after, x=draw(steps, 2, 3))


def test_what_could_fail_stays_in_a_loop_that_may_not_turn():
    def total(table, place, count):
        def step(i, x):
            return i + 1, x + tf.gather(table, place) * tf.exp(table[0:1] * 2)

        return tf.while_loop(lambda i, _: i < count, step, (0, tf.zeros([1])))[1]

    number = tf.TensorSpec([], tf.int32)
    before = simplified(total, table=tf.TensorSpec([3]), place=number, count=number)
    after = before.transform(passes.speed_up_loops)
    assert in_loops(after.graph, "GatherV2") == 1
    assert_same(before, after, table=draw(3), place=99, count=0)
    assert_same(before, after, table=draw(3), place=2, count=3)


def test_a_loop_that_does_not_count_loses_its_invariants():
    def grow(x, rate):
        return tf.while_loop(lambda x: x < 100, lambda x: [x * (tf.exp(rate) + 1)], [x])[0]

    before = simplified(grow, x=tf.TensorSpec([]), rate=tf.TensorSpec([]))
    after = before.transform(passes.speed_up_loops)
    assert in_loops(after.graph, "Exp") == 0
    for x in (1.0, 200.0):
        assert_same(before, after, x=x, rate=0.0)


def test_random_numbers_are_still_drawn_in_each_turn():
    def walk(x):
        return tf.scan(lambda _, row: tf.random.uniform([]) + row, x, 0.0)

    after = simplified(walk, x=tf.TensorSpec([9])).transform(passes.speed_up_loops)
    assert len(set(after.run({"x": np.zeros(9, "f")})["output_0"])) == 9


def test_weights_that_moved_into_a_loop_are_still_trained():
    before = simplified(recurrence, x=tf.TensorSpec([None, 2, 3]))
    module = before.transform(passes.speed_up_loops).to_module()
    assert sorted(tuple(each.shape) for each in module.trainable_variables) == [(3, 40), (40, 40)]
    x = draw(4, 2, 3)
    with tf.GradientTape() as tape:
        last = module(x=x)["output_0"]
    np.testing.assert_allclose(last, before.run({"x": x})["output_0"], atol=2e-5)
    assert all(np.any(each) for each in tape.gradient(last, module.trainable_variables))


KERAS = {
    "LSTM": (lambda: layers.LSTM(5, return_sequences=True), "BlockLSTMV2"),
    "both ways": (lambda: layers.Bidirectional(layers.LSTM(5)), "BlockLSTMV2"),
    "GRU": (lambda: layers.GRU(5, reset_after=False, return_sequences=True), "GRUBlockCell"),
    "another GRU": (lambda: layers.GRU(5, go_backwards=True), None),
    "another activation": (lambda: layers.LSTM(5, activation="sigmoid"), None),
    "a mask": (
        lambda: keras.Sequential([layers.Masking(), layers.LSTM(5, return_sequences=True)]),
        None,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KERAS)
def test_kerass_layers_in_each_form(name, tmp_path):
    layer, kernel = KERAS[name]
    original = exported(layer, tmp_path / "m")
    plain = original.freeze().transform(passes.simplify)
    faster, fused = map(plain.transform, (passes.speed_up_loops, passes.fuse_recurrent_layers))
    assert in_loops(faster.graph, "MatMul") < in_loops(plain.graph, "MatMul")
    nodes = [*fused.graph.nodes, *(n for f in fused.graph.functions for n in f.graph.nodes)]
    assert {n.op_type for n in nodes} & {"BlockLSTMV2", "GRUBlockCell"} == {kernel} - {None}
    content = original.to_tflite(trials=2)
    lite = tf.lite.Interpreter(model_content=content).get_signature_runner("serving_default")
    for steps in (1, 64, 65, 140):  # either side of a chunk's end
        x = draw(2, steps, 3)
        x[0, steps // 2 :] = 0
        assert_same(original, faster, x=x)
        assert_same(original, fused, x=x)
        [expected], [found] = original.run({"x": x}).values(), lite(x=x).values()
        np.testing.assert_allclose(found, expected, atol=2e-5)


def lstm_cell(x, clip):
    kernel, bias = np.float32(RANDOM.normal(size=(8, 20))), np.float32(RANDOM.normal(size=20))
    count, rows = tf.shape(x)[0], tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)

    def step(time, c, h):
        i, j, f, o = tf.split(tf.concat([rows.read(time), h], 1) @ kernel + bias, 4, 1)
        c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j)
        c = tf.clip_by_value(c, -clip, clip) if clip else c
        return time + 1, c, tf.sigmoid(o) * tf.tanh(c)

    return tf.while_loop(lambda time, *_: time < count, step, (0, *[tf.ones([2, 5])] * 2))[1:]


@pytest.mark.parametrize("clip", [None, 3.0, 500.0])
def test_tensorflow_1s_cell_is_fused_unless_it_clips(clip):
    before = simplified(lambda x: lstm_cell(x, clip), x=tf.TensorSpec([None, 2, 3]))
    after = before.transform(passes.fuse_recurrent_layers)
    assert any(node.op_type == "BlockLSTMV2" for node in after.graph.nodes) == (not clip)
    for steps in (0, 6):
        assert_same(before, after, x=draw(steps, 2, 3))


def test_tensorflow_1s_arrays_are_rows_too(tmp_path):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            tf.identity(recurrence(v1.placeholder(tf.float32, [5, 2, 3], "x"))[0], "y")
    finally:
        v1.enable_control_flow_v2()
    tfops.ir.GraphIr.from_graph(graph, ["y"]).save(tmp_path / "m.pb")
    before = Model.load(tmp_path / "m.pb", outputs=["y"])
    after = before.transform(
        tfops.ir.Pipeline(passes.upgrade_control_flow, passes.simplify, passes.speed_up_loops)
    )
    assert in_loops(after.graph, "MatMul") == 1
    assert_same(before, after, x=draw(5, 2, 3))
