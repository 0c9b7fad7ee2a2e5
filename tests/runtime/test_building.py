"""Ops obey TensorFlow's own scopes, functions, control flow and tapes."""

import contextlib
import gc
import inspect
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import python
from tfops import ops
from tfops.runtime.tf import direct

FILTER = np.ones((1, 1, 1, 2), np.float32)


def with_tfops(x):
    y = ops.conv2d(x, FILTER, strides=[1, 2, 2, 1], padding="SAME")
    y = ops.add_v2(ops.leaky_relu(y, alpha=0.5, name="act"), 1)
    y = ops.concat_v2(ops.split(3, y, num_split=2).output(), 0)
    ops.mutable_hash_table_v2(key_dtype=tf.int32, value_dtype=tf.int32)
    return ops.add_n([ops.sum(y, [0, 1, 2, 3]), 2.0], name="act").sum()


def with_raw_ops(x):
    raw = tf.raw_ops
    y = raw.Conv2D(input=x, filter=FILTER, strides=[1, 2, 2, 1], padding="SAME")
    y = raw.AddV2(x=raw.LeakyRelu(features=y, alpha=0.5, name="act"), y=1)
    y = raw.ConcatV2(values=raw.Split(axis=3, value=y, num_split=2), axis=0)
    raw.MutableHashTableV2(key_dtype=tf.int32, value_dtype=tf.int32)
    return raw.AddN(inputs=[raw.Sum(input=y, axis=[0, 1, 2, 3]), 2.0], name="act")


SCOPES = {
    "none": lambda graph, x: contextlib.nullcontext(),
    "name": lambda graph, x: tf.name_scope("scope"),
    "device": lambda graph, x: tf.device("/cpu:1"),
    "device function": lambda graph, x: graph.device(lambda op: f"/job:{op.type.lower()}"),
    "control": lambda graph, x: tf.control_dependencies([tf.no_op()]),
    "colocation": lambda graph, x: graph.colocate_with(x),
    "container": lambda graph, x: graph.container("box"),
    "gradient override": lambda graph, x: graph.gradient_override_map({"AddV2": "Identity"}),
    "jit": lambda graph, x: tf.xla.experimental.jit_scope(),
}


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "public"])
@pytest.mark.parametrize("scope", SCOPES)
def test_the_graph_is_the_one_that_raw_ops_builds(monkeypatch, scope, fast):
    assert direct.AVAILABLE
    monkeypatch.setattr(direct, "AVAILABLE", fast)

    def graph_def(build):
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, [1, 4, 4, 1])
            with SCOPES[scope](graph, x):
                build(x)
        return graph.as_graph_def()

    assert graph_def(with_tfops) == graph_def(with_raw_ops)


def test_an_inferred_attr_that_a_release_lacks_is_no_obstacle(mode):
    def second(x):  # TensorFlow 2.18 has no `Tshape` on this op
        items = ops.tensor_list_from_tensor(x, [-1])
        return ops.tensor_list_get_item(items, 1, [-1], element_dtype=tf.float32)

    assert mode(second, [[1.0], [2.0]]) == [2]


def test_a_missing_private_name_selects_the_public_builder(monkeypatch):
    monkeypatch.delattr(tf.Operation, "_from_c_op")
    assert not direct.probe()


def test_ops_go_into_the_graph_of_their_inputs():
    with tf.Graph().as_default() as graph:
        x = tfops.constant(1)
    outside = ops.add_v2(x, 1)
    with tf.Graph().as_default() as other:
        elsewhere = ops.reshape(2, [x])
    assert outside.op.graph is elsewhere.op.graph is graph
    assert other.get_operations() == []
    assert tfops.run(outside) == 2


def test_gradient(mode):
    assert mode.gradients(lambda x: ops.mul(x, x), np.float32(3)) == [6]


def test_gradients_that_read_default_and_list_attrs(mode):
    image = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1) - 8
    ours, theirs = (mode.gradients(build, image) for build in (with_tfops, with_raw_ops))
    np.testing.assert_array_equal(ours, theirs)


def test_tape_around_a_function_and_second_derivative():
    cube = tf.function(lambda x: ops.mul(ops.mul(x, x), x).z())
    x = tf.constant(2.0)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = cube(x)
        slope = inner.gradient(y, x)
    assert (slope, outer.gradient(slope, x)) == (12, 12)


def test_forward_mode(mode):
    def derivative(x):
        with tf.autodiff.ForwardAccumulator(x, tf.constant(1.0)) as accumulator:
            y = ops.risc_rem(ops.mul(x, x), 100.0).z()
        return accumulator.jvp(y)

    assert mode(derivative, np.float32(3)) == 6


def test_function_captures_and_orders_side_effects():
    variable, small, large = tf.Variable(0.0), tf.constant(2.0), tf.ones(1000)

    @tf.function
    def steps():
        ops.assign_variable_op(variable, small)
        first = ops.read_variable_op(variable, dtype=tf.float32).value()
        ops.assign_add_variable_op(variable, ops.sum(large, 0))
        return first, ops.identity(variable).output()

    assert [value.numpy() for value in steps()] == [2, 1002]


@pytest.mark.parametrize("version", [1, 2])
def test_inside_tensorflows_control_flow(graph, version):
    if version == 1:
        tf.compat.v1.disable_control_flow_v2()
    try:
        x = tfops.placeholder(tfops.float32, [])
        _, power = tf.while_loop(
            lambda i, y: ops.less(i, 3).z(),
            lambda i, y: (ops.add_v2(i, 1).z(), ops.risc_mul(y, x).z()),
            (0, 1.0),
        )
        y = tf.cond(x > 0, lambda: ops.mul(power, 2).z(), lambda: ops.neg(x).y())
        fetches = [y, *tf.gradients(y, x)]
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert ("Enter" in {op.type for op in graph.get_operations()}) == (version == 1)
    assert tfops.run(fetches, {x: 2}) == [16, 24]
    assert tfops.run(fetches, {x: -2}) == [2, -1]


@pytest.mark.parametrize("log", [ops.log, ops.risc_log])
def test_op_callbacks_see_the_ops(mode, log):
    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Infinity or NaN"):
            mode(log, np.float32(-1))
    finally:
        tf.debugging.disable_check_numerics()


@pytest.mark.parametrize("gather", [ops.gather_v2, ops.risc_gather])
def test_run_time_errors_point_at_the_users_line(graph, gather):
    index = tfops.placeholder(tfops.int32, [])
    picked = gather([1, 2], index, 0)
    line = inspect.currentframe().f_lineno - 1
    for options in ({}, {"device": "/cpu:1"}):
        with pytest.raises(tfops.RunError, match=rf"building.py\", line {line}, in \w+\nNode: "):
            tfops.run(picked, {index: 5}, **options)


def test_a_dropped_graph_is_freed():
    def build():
        with tf.Graph().as_default() as graph:
            x = tfops.placeholder(tfops.float32, [2])
            padded = ops.risc_pad(ops.risc_sort(x, 0, direction="ASCENDING"), [[1, 1]], 0)
            looped = ops.while_([padded], cond=lambda y: y[1] < 9, body=lambda y: y + x[0])
            tfops.run(tf.gradients(looped.output()[0], x), {x: [1, 2]})
        return weakref.ref(graph)

    reference = build()
    gc.collect()
    assert reference() is None


def test_threads_build_in_their_own_graphs():
    def work(start):
        with tf.Graph().as_default(), tf.name_scope(f"thread{start}"):
            total = ops.identity(start)
            for _ in range(200):
                total = ops.add_v2(total, 1)
        return total.op.name, tfops.run(total)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert results == [(f"thread{i}/AddV2_199", i + 200) for i in range(8)]


@pytest.mark.slow
def test_imports_are_lazy():
    script = """
import sys, tfops
assert "tensorflow" not in sys.modules
tfops.ops.no_op()
print(*sorted(name for name in sys.modules if name.startswith("tfops.ops.")))
assert not {"tfops.extensions.risc", "tfops.codegen", "jinja2"} & set(sys.modules)
"""
    process = python("-c", script)
    loaded = [name.removeprefix("tfops.ops.") for name in process.stdout.split()]
    assert loaded == ["_index", "_type_vars", "control_flow_ops"]
    assert process.returncode == 0, process.stderr
