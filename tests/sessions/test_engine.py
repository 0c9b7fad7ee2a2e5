"""A session is optimised as TensorFlow's is, and a node that cannot run fails only its fetches."""

import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

import tfops
from tests.support import needs_private_network, python
from tfops import ops

pytestmark = pytest.mark.usefixtures("graph")


def no_kernel(x):
    return ops.kth_order_statistic(ops.reshape(x, [1, 1]), k=1, name="bad").output()[0]


def absent_device(x):
    with tf.device("/cpu:7"):
        return ops.neg(x, name="bad").y()


def absent_variable(x):
    with tf.device("/cpu:7"):
        variable = ops.variable_v2(shape=[], dtype=tf.float32, name="bad")
    return ops.assign(variable, x).output_ref()


def in_a_branch(x):
    return tf.cond(x > 0, lambda: no_kernel(x), lambda: x)


@pytest.fixture(params=[no_kernel, absent_device, absent_variable, in_a_branch])
def strand(request):
    return request.param


def counter():
    handle = ops.var_handle_op(dtype=tfops.int64, shape=[])
    with tf.control_dependencies([ops.assign_add_variable_op(handle, 1)]):
        step = ops.read_variable_op(handle, dtype=tfops.int64)
    return ops.assign_variable_op(handle, 0), step


@pytest.mark.parametrize("options", [{}, {"device": "/cpu:1"}, {"jit": True}])
@pytest.mark.parametrize("comes_late", [False, True])
def test_a_stranded_node_fails_only_its_fetches(graph, strand, options, comes_late):
    x = tfops.placeholder(tfops.float32, [])
    start, step = counter()
    with tfops.Session(graph, **options) as session:
        bad = None if comes_late else strand(x)
        session.run(start)
        assert session.run(step) == 1
        bad = strand(x) if comes_late else bad
        after = ops.add_v2(bad, 1)
        assert session.run([step, ops.neg(x)], {x: 2}) == [2, -2]
        with pytest.raises(tfops.RunError, match="bad"):
            session.run([step, after], {x: 2})
        assert session.run([step, after], {bad: 5}) == [3, 6]


def test_a_graph_with_no_state_takes_a_stranded_node_later(graph, strand):
    x = tfops.placeholder(tfops.float32, [])
    with tfops.Session(graph) as session:
        assert session.run(ops.neg(x), {x: 1}) == -1
        bad = strand(x)
        assert session.run(ops.neg(x), {x: 2}) == -2
        with pytest.raises(tfops.RunError, match="bad"):
            session.run(bad, {x: 2})


ON_A_SERVER = """
from examples import loopback
loopback.enter()
import tensorflow as tf, tfops
from tfops import ops
server = tf.distribute.Server.create_local_server()
with tf.Graph().as_default() as graph:
    bad, good = ops.kth_order_statistic([[1.0]], k=1), ops.neg(1)
with tfops.Session(graph, target=server.target) as session:
    print(session.run(good))
    try:
        session.run(bad)
    except tfops.RunError as error:
        print("KthOrderStatistic" in str(error))
"""


@pytest.mark.slow
def test_on_a_server(tmp_path):
    needs_private_network()
    (tmp_path / "serve.py").write_text(ON_A_SERVER)
    process = python(tmp_path / "serve.py")
    assert process.stdout.split() == ["-1", "True"], process.stderr


def test_an_op_that_tensorflow_rewrites_is_not_stranded():
    assert tfops.run(ops.accumulate_n_v2([1.0, 2.0], shape=[])) == 3


@pytest.mark.parametrize("extra", [lambda: None, counter, lambda: no_kernel(1.0)])
def test_the_optimiser_runs(graph, extra):
    extra()
    x = tfops.placeholder(tfops.float32, [2, 2])
    y = ops.exp(ops.neg(ops.neg(x, name="once"), name="twice"))
    with tfops.Session(graph) as session:
        assert {"once", "twice"}.isdisjoint(session.placements(y, {x: [[1, 2], [3, 4]]}))


def power(x):
    return tf.while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, y * x), [0, 1.0], maximum_iterations=5
    )[1]


@pytest.mark.parametrize("jit", [False, True])
def test_a_loops_gradient_after_a_run(graph, jit):
    x = tfops.placeholder(tfops.float32, [])
    y = power(x)
    with tfops.Session(graph, jit=jit) as session:
        assert session.run(y, {x: 2}) == 8
        assert session.run(tf.gradients(y, x), {x: 2}) == [12]


@pytest.mark.parametrize("jit", [False, True])
def test_a_late_gradient_cannot_take_state_along(graph, jit):
    x = tfops.placeholder(tfops.float32, [])
    y, (start, _) = power(x), counter()
    with tfops.Session(graph, jit=jit) as session:
        session.run(start)
        with pytest.raises(tfops.RunError, match="gradient of 'while' was added after"):
            session.run(tf.gradients(y, x), {x: 2})


@pytest.mark.parametrize("jit", [False, True])
def test_a_feed_is_held_to_set_shape(jit):
    x = tfops.placeholder(tfops.float32, name="x")
    x.set_shape([2])
    with pytest.raises(tfops.FeedError, match=r"must be float32\[2\], got shape \[3\]"):
        tfops.run(ops.neg(x), {x: [1, 2, 3]}, jit=jit)


def test_a_graph_too_large_to_copy_runs_as_it_is(graph, monkeypatch):
    def too_large():
        raise DecodeError("what protobuf says of 2 GB")

    variable = tf.Variable(3)
    monkeypatch.setattr(graph, "as_graph_def", too_large)
    with tfops.Session(graph) as session:
        session.run(variable.initializer)
        assert session.run(ops.neg(variable)) == -3
    with pytest.raises(tfops.GraphError, match="2 GB"):
        tfops.run(ops.neg(1.0), jit=True)
