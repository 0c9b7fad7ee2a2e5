"""Calls that once gave another answer in another mode. Verify finds most such by itself."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import python
from tfops import ir, ops
from tfops.runtime.tf import execution
from tfops.shapes import InferShapesError, infer

V = np.float32([10])
CONSTANTS = {
    "a constant": lambda: tfops.constant([1.0, 2.0]),
    "a literal": lambda: [1.0, 2.0],
    "a view of one": lambda: ops.reshape([[1.0, 2.0]], [2]),
    "a folded one": lambda: ops.add_v2([0.0, 1.0], 1),
}


@pytest.mark.parametrize("target", CONSTANTS)
def test_an_in_place_op_leaves_constants_alone(graph, target):
    v = tfops.placeholder(tfops.float32, [1])
    y = ops.inplace_add(CONSTANTS[target](), [0], v)
    with tfops.Session(graph) as session:
        assert [session.run(y, {v: V})[0] for _ in range(3)] == [11, 11, 11]


def test_equal_operands_of_in_place_ops_are_not_merged(graph):
    x = tfops.placeholder(tfops.float32, [2], "x")
    ends = [ops.inplace_add(ops.identity(ops.neg(x)), [0], V * k, name=f"y{k}") for k in (1, 2)]
    merged = ir.GraphIr.from_graph(graph, ends).merge_equal()
    assert [node.op_type for node in merged.nodes].count("Neg") == 2
    assert [node.op_type for node in merged.nodes].count("Const") == 3  # the indices are merged


def test_a_default_dtype_reaches_the_second_call():
    for _ in range(3):
        assert ops.multinomial(tf.zeros([1, 3]), 4).output().dtype == tf.int64


def test_const_when_functions_run_eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        assert ops.const(value=[1, 2], dtype=tf.int32).output().numpy().tolist() == [1, 2]
    finally:
        tf.config.run_functions_eagerly(False)


@pytest.mark.slow
def test_after_disable_v2_behavior():
    script = """
import tensorflow as tf
tf.compat.v1.disable_v2_behavior()
import tfops
from tfops import ops, testing
from tfops.runtime import registry
x = tfops.placeholder(tfops.float32, [2, 3])
print(tfops.run([ops.fill([x.shape[0]], 1), ops.add_v2(x.shape[1], 1)]))
for op in registry.extended_ops():
    for case in op.extension.cases(0):
        if hasattr(case, "reference"):
            testing.assert_call_matches(op.function, *case.inputs, attrs=case.attrs,
                                        reference=case.reference, gradients=case.differentiable)
"""
    process = python("-c", script)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("[array([1, 1], dtype=int32), np.int32(4)]")


def test_upsampling_with_an_unknown_width():
    upsample = tf.function(
        lambda x: ops.upsample_nearest2d(x, [1, 100]).out(),
        input_signature=[tf.TensorSpec([1, 1, 1, None])],
    )
    assert upsample([[[[0.0, 1, 2, 3, 4]]]]).numpy()[0, 0, 0, 20::20].tolist() == [1, 2, 3, 4]


def test_bfloat16_gradients_are_added_in_float32(mode):
    one = np.ones((1, 1, 1, 1), tf.bfloat16.as_numpy_dtype)
    assert mode.gradients(lambda x: ops.upsample_nearest2d(x, [300, 3]), one) == [900]
    row = np.ones(599, tf.bfloat16.as_numpy_dtype)
    assert mode.gradients(lambda x: ops.unfold(x, dim=0, size=300, step=1), row)[0][299] == 300


def test_tensorflows_wrong_static_shape_is_not_handed_on(graph):
    x = tfops.placeholder(tfops.float32, ["n"])
    inner = tf.function(lambda x: tf.linalg.diag(x, k=1) * 2)
    counts = ops.ragged_count_sparse_output(
        [0, 2], [[1], [1]], np.zeros(0, np.int32), binary_output=False
    )
    doubled, called = tf.linalg.diag(x, k=1) * 2, inner(x)
    found = infer(graph)
    assert str(found[doubled]) == str(found[called]) == "[n + 1, n + 1]"
    assert found[counts.output_indices()].shape[1] == tfops.run(counts)[0].shape[1]


def test_a_condition_holds_where_its_proviso_fails(graph):
    x = tfops.placeholder(tfops.float32, ["n"])
    y = tf.slice(x, [0], [tf.size(x) - 1]) + x
    assert tfops.run(y, {x: []}).size == 0
    [condition] = infer(graph).conditions
    assert [condition.holds({"n": n}) for n in (0, 1, 2, 3)] == [True, True, True, False]


@pytest.mark.parametrize("first", [slice(-2, 2), slice(1, -1, 3), slice(None, -3, -2)])
@pytest.mark.parametrize("second", [slice(None, 2, 2), slice(-3, None, 2), slice(2, -4, -3)])
def test_sizes_come_back_from_json_as_they_were(graph, first, second):
    tfops.placeholder(tfops.float32, ["n"])[first][second]
    captured = ir.GraphIr.from_graph(graph)
    assert ir.GraphIr.from_json(captured.to_json()) == captured


NEGATIVE_SIZES = {
    "with a rule": lambda x: ops.crop_and_resize(x, [[0.0] * 4], [0], [-5, -5], name="bad"),
    "with none": lambda x: ops.extract_glimpse(x, [-5, -5], [[0.0, 0]], name="bad"),
}


@pytest.mark.parametrize("op", NEGATIVE_SIZES)
def test_a_negative_size_names_its_node(graph, op):
    NEGATIVE_SIZES[op](tfops.placeholder(tfops.float32, [1, 4, 4, 1]))
    for source in (graph, graph.as_graph_def()):
        with pytest.raises(InferShapesError, match=r"node 'bad' .*negative"):
            infer(source)


def test_a_list_attr_that_changes_between_eager_calls():
    x, axes = tf.zeros([1, 1, 2]), [0]
    assert [ops.squeeze(x, squeeze_dims=axes).output().shape for _ in range(3)] == [[1, 2]] * 3
    axes.append(1)
    assert ops.squeeze(x, squeeze_dims=axes).output().shape == [2]
    with pytest.raises(tfops.ArgumentTypeError, match="squeeze_dims"):
        ops.squeeze(x, squeeze_dims=[False])


def test_a_nested_list_attr_that_changes_between_eager_calls():
    shapes = [[2]]
    for _ in range(3):
        assert ops.fifo_queue_v2(component_types=[tf.int32], shapes=shapes).shapes() == ((2,),)
    shapes[0][0] = 3
    assert ops.fifo_queue_v2(component_types=[tf.int32], shapes=shapes).shapes() == ((3,),)


def test_each_eager_call_gets_a_resource_of_its_own():
    queues = [ops.fifo_queue_v2(component_types=[tf.int32]).handle() for _ in range(4)]
    ops.queue_enqueue_v2(queues[-1], [1])
    assert [int(ops.queue_size_v2(queue).size()) for queue in queues] == [0, 0, 0, 1]
    handles = [ops.var_handle_op(dtype=tf.int64, shape=[]).resource() for _ in range(4)]
    for number, handle in enumerate(handles):
        ops.assign_variable_op(handle, number)  # an int64, since the handle knows its dtype
    assert [int(ops.read_variable_op(h, dtype=tf.int64).value()) for h in handles] == [0, 1, 2, 3]


def test_a_branch_that_has_run_unwatched_is_still_checked_and_differentiated():
    square = tf.function(tf.square).get_concrete_function(tf.TensorSpec([]))
    yes, x = tf.constant(True), tf.constant(3.0)

    def branch(x, dtypes=(tf.float32,)):
        return ops.if_(yes, [x], Tout=dtypes, then_branch=square, else_branch=square).output()[0]

    assert [float(branch(x)) for _ in range(3)] == [9] * 3
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = branch(x)
    assert tape.gradient(y, x) == 6
    assert branch(x) == 9
    with pytest.raises(tfops.DTypeError, match="'then_branch': takes"):
        branch(tf.constant(3))
    with pytest.raises(tfops.DTypeError, match="'then_branch': must return"):
        branch(x, [tf.int32])


def test_a_seeded_eager_op_gives_tensorflows_sequence():
    def sequence(draw):
        execution.forget_kernels()
        return [tf.identity(draw(name)).numpy().tolist() for name in ("checked", None, None)]

    ours = sequence(
        lambda name: ops.random_standard_normal([3], dtype=tf.float32, seed=21, name=name)
    )
    assert ours == sequence(
        lambda _: tf.raw_ops.RandomStandardNormal(shape=[3], dtype=tf.float32, seed=21)
    )
