"""Whole jobs: the examples, exports, and threads."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT, needs_private_network, python
from tfops import ops

pytestmark = pytest.mark.slow


def run_example(name):
    process = python(ROOT / "examples" / name)
    assert process.returncode == 0, process.stdout + process.stderr[-3000:]
    return process.stdout


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("transpose.py", "[[0. 3.]"),
        ("resnet50.py", "Largest difference from Keras"),
        ("train.py", "After resuming"),
        ("own_rule.py", "They agree within"),
        ("own_pass.py", "6 products before, 3 after"),
        ("export.py", "in TensorFlow Lite"),
        ("read_graph.py", "Conv2D [3, 3, 3, 8], strides (1, 2, 2, 1), SAME -> [1, (x[1] + 1) // 2"),
    ],
)
def test_example(example, printed):
    assert printed in run_example(example)


def test_scaling_out():
    needs_private_network()
    assert "On two workers" in run_example("scale_out.py")


def test_every_kind_of_variable_is_exported(graph, tmp_path):
    x = tfops.placeholder(tf.float32, ["n", 2], name="x")
    handle = ops.var_handle_op(dtype=tf.float32, shape=[2])
    reference, usual = ops.variable_v2(dtype=tf.float32, shape=[]).ref(), tf.Variable(100.0)
    scaled = ops.mul(x, ops.read_variable_op(handle, dtype=tf.float32))
    y = tf.cond(tf.size(x) > 0, lambda: usual + scaled + reference, lambda: x)
    with tfops.Session(graph) as session:
        session.run(
            [ops.assign_variable_op(handle, [2, 3]), ops.assign(reference, 10), usual.initializer]
        )
        tfops.export_saved_model(
            session, tmp_path / "é", inputs={"a/b": "x"}, outputs={"y": y, "s": scaled}
        )
    stored = [name for name, _ in tf.train.list_variables(str(tmp_path / "é/variables/variables"))]
    assert sum(name.startswith("weights") for name in stored) == 3

    def serve():
        model = tf.saved_model.load(tmp_path / "é")
        results = model.signatures["serving_default"](tf.ones([1, 2]))
        return {key: value.numpy().tolist() for key, value in results.items()}

    with ThreadPoolExecutor() as outside_the_graph:
        assert outside_the_graph.submit(serve).result() == {"y": [[112, 113]], "s": [[2, 3]]}


def test_an_export_that_would_lose_something_is_refused(graph, tmp_path):
    x = tfops.placeholder(tf.int64, [], name="x")
    with tf.Graph().as_default():
        namesake = tfops.placeholder(tf.int64, [], name="x")
    table = ops.mutable_hash_table_v2(key_dtype=tf.int64, value_dtype=tf.int64, name="table")
    with tfops.Session(graph) as session:
        for inputs, output, words in [
            ({}, x + 1, "need 'x:0' among the inputs"),
            ({"x": x + 1}, x, "is no placeholder"),
            ({"x": x}, ops.lookup_table_find_v2(table, x, x), "'table' is a MutableHashTableV2"),
            ({}, tf.Variable(1, name="v") + 1, "'v' has no value"),
            ({"x": x, "again": x}, x, "given twice"),
            ({"x": x}, ops.top_k_v2([x], 1), "a node with 2 outputs"),
            ({"x": x}, namesake, "not in the graph"),
            *(({key: x}, x, "cannot call an input") for key in ["a b", "_a", "é", "in", "self"]),
        ]:
            with pytest.raises(tfops.Error, match=words):
                tfops.export_saved_model(session, tmp_path, inputs=inputs, outputs={"y": output})
    assert list(tmp_path.iterdir()) == []


def test_a_finalized_graph_exports_the_value_of_a_variable(tmp_path):
    with tf.Graph().as_default() as graph:
        weight = tf.Variable(2.0)
    graph.finalize()
    with tfops.Session(graph) as session:
        session.run(weight.initializer)
        tfops.export_saved_model(session, tmp_path, inputs={}, outputs={"w": weight})
        with pytest.raises(tfops.Error, match="not a directory"):
            path = tmp_path / "saved_model.pb"
            tfops.export_saved_model(session, path, inputs={}, outputs={"w": weight})
    model = tf.saved_model.load(tmp_path)
    assert model.signatures["serving_default"]()["w"] == 2


def test_freezing_needs_values(graph):
    weight = tf.Variable(2.0)
    with pytest.raises(tfops.GraphError, match="use export_saved_model"):
        tfops.freeze(tf.function(lambda: weight * 2).get_concrete_function())


def test_freezing_a_function_that_has_outlived_its_variables():
    weights = [tf.Variable(2.0)]
    function = tf.function(lambda: weights[0] * 2).get_concrete_function()
    weights.clear()
    gc.collect()
    with pytest.raises(tfops.GraphError, match="variables are gone"):
        tfops.freeze(function)


def test_a_variable_read_too_early_says_so(graph):
    handle = ops.var_handle_op(dtype=tf.float32, shape=[], name="raw")
    reads = {
        "raw": ops.read_variable_op(handle, dtype=tf.float32),
        "a/b.c": ops.neg(tf.Variable(1.0, name="a/b.c")),
        "old": ops.neg(ops.variable_v2(dtype=tf.float32, shape=[], name="old")),
    }
    for name, read in reads.items():
        with pytest.raises(
            tfops.RunError, match=f"the variable '{name}' has no value .* initializer"
        ):
            tfops.run(read)


def in_eight_threads(work):
    together = threading.Barrier(8)

    def start(index):
        together.wait()
        return work(index)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(start, range(8)))


def build_and_run(index):
    with tf.Graph().as_default() as graph:
        y = tfops.constant([[float(index), 1.0]])
        for step in range(150):
            y = ops.leaky_relu(ops.risc_transpose(ops.add_v2(y, index), [1, 0]), alpha=index / 8)
            y = ops.concat_v2(ops.split(step % 2, y, num_split=1).output() * 2, 0).output()[
                : 2 - step % 2
            ]
            assert tfops.wrap(y.op).op.graph is graph
    alphas = {op.get_attr("alpha") for op in graph.get_operations() if op.type == "LeakyRelu"}
    return float(tfops.run(y)[0, 0]), alphas


def test_eight_threads_build_in_their_own_graphs():
    expected = [(151.0 * index, {index / 8}) for index in range(8)]
    assert in_eight_threads(build_and_run) == expected


def test_eight_threads_that_are_the_first_to_use_tfops():
    code = (
        "from tests.models.test_programs import *; "
        "print([value for value, _ in in_eight_threads(build_and_run)])"
    )
    process = python("-c", code)
    assert process.stdout == f"{[151.0 * index for index in range(8)]}\n", process.stderr


@pytest.mark.parametrize("options", [{}, {"device": "cpu:1"}], ids=["plain", "on a copy"])
def test_eight_threads_run_one_session(graph, options):
    x, count = tfops.placeholder(tf.float32, [None]), tf.Variable(0)
    doubled, counted = ops.risc_add(x, x), count.assign_add(1, use_locking=True, read_value=False)
    with tfops.Session(graph, **options) as session:
        session.run(count.initializer)

        def work(index):
            data = np.full(index, index, np.float32)
            return all(
                (session.run([doubled, counted], {x: data})[0] == 2 * data).all() for _ in range(50)
            )

        assert all(in_eight_threads(work)) and session.run(count) == 400
