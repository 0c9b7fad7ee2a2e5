"""A bad call names the op, the argument, what came and what is allowed, and harms nothing."""

import pickle
import traceback

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import ops

IMAGE = np.zeros((1, 4, 4, 1), np.float32)


def conv(**attrs):
    return ops.conv2d(
        IMAGE, IMAGE[0, :, :, :, None], **{"strides": [1] * 4, "padding": "SAME"} | attrs
    )


CASES = [
    (lambda x: ops.add_v2(x, ops.shape(x)), TypeError, "AddV2 'y' float32 'x' int32"),
    (lambda x: ops.add_v2(x, np.ones(3)), TypeError, "AddV2 'y' float32 float64"),
    (lambda x: ops.add_v2(x, np.float64(1)), TypeError, "AddV2 'y' float32 float64"),
    (lambda x: ops.add_v2(x, [np.float64(1)]), TypeError, "AddV2 'y' float32 float64"),
    (lambda x: ops.add_v2(x, True), TypeError, "AddV2 'y' float32 bool"),
    (lambda x: ops.add_v2(x, [1, "a"]), TypeError, "AddV2 'y' mixes string"),
    (lambda x: ops.add_v2(x, [[1], [2, 3]]), ValueError, "AddV2 'y' length"),
    (lambda x: ops.add_v2(x, [1, [2]]), ValueError, "AddV2 'y' shape"),
    (lambda x: ops.add_v2(x, 1e39), ValueError, "AddV2 'y' 1e+39 float32"),
    (lambda x: ops.add_v2(ops.shape(x), 1.5), TypeError, "AddV2 'y' int32 float"),
    (lambda x: ops.add_v2(np.uint8(1), 300), ValueError, "AddV2 'y' 300 uint8 255"),
    (lambda x: ops.add_v2(-1, np.uint8(1)), ValueError, "AddV2 'x' -1 uint8"),
    (lambda x: ops.sqrt(ops.shape(x)), TypeError, "Sqrt 'x' int32 float32 complex64"),
    (lambda x: ops.sqrt("a"), TypeError, "Sqrt 'x' string float32"),
    (lambda x: ops.sqrt(None), TypeError, "Sqrt 'x' None"),
    (lambda x: ops.sqrt(np.array([None])), TypeError, "Sqrt 'x' None"),
    (lambda x: ops.sqrt(np.array(["2020"], "M8[Y]")), TypeError, "Sqrt 'x' datetime64"),
    (lambda x: ops.sqrt(ops.top_k_v2(x, 1)), TypeError, "Sqrt 'x' .values() .indices()"),
    (lambda x: ops.logical_not(x), TypeError, "LogicalNot 'x' bool float32"),
    (lambda x: ops.mat_mul(x, x), ValueError, "MatMul 'a' 'b' float32[2,3]"),
    (lambda x: ops.reshape(x, [4]), ValueError, "Reshape 'tensor' 6 4"),
    (lambda x: ops.concat_v2([x], 0), ValueError, "ConcatV2 'values' 2 1"),
    (lambda x: ops.concat_v2(x, 0), TypeError, "ConcatV2 'values' list"),
    (lambda x: ops.concat_v2([x, ops.shape(x)], 0), TypeError, "ConcatV2 'values[1]' int32"),
    (lambda x: ops.dynamic_stitch([[0], [1]], [x]), ValueError, "DynamicStitch 'data' 'indices' 2"),
    (lambda x: ops.split_v(x, 2, 0, num_split=1), ValueError, "SplitV 'size_splits' rank"),
    (lambda x: ops.gather_v2(x[0], 0, 0, batch_dims=2), ValueError, "GatherV2 'batch_dims' rank"),
    (lambda x: ops.identity("\ud800"), ValueError, "Identity 'input' text"),
    (lambda x: ops.split(0, x, num_split=0), ValueError, "Split 'num_split' 1 0"),
    (lambda x: ops.assign(x, x), TypeError, "Assign 'ref' mutable"),
    (lambda x: conv(padding="SAMEE"), ValueError, "Conv2D 'padding' 'SAMEE' 'VALID'"),
    (lambda x: conv(strides=1), TypeError, "Conv2D 'strides' list"),
    (lambda x: conv(strides=[1.5] * 4), TypeError, "Conv2D 'strides' int 1.5"),
    (lambda x: conv(strides=[2**63] * 4), ValueError, "Conv2D 'strides' 64"),
    (lambda x: conv(strides=[1, 1]), ValueError, "Conv2D stride 4"),
    (lambda x: conv(use_cudnn_on_gpu=1), TypeError, "Conv2D 'use_cudnn_on_gpu' bool"),
    (lambda x: ops.leaky_relu(x, alpha="1"), TypeError, "LeakyRelu 'alpha' float"),
    (lambda x: ops.leaky_relu(x, alpha=1e39), ValueError, "LeakyRelu 'alpha' float32"),
    (lambda x: ops.shape(x, out_type=tf.float32), TypeError, "Shape 'out_type' float32 int64"),
    (lambda x: ops.cast(x, DstT=3), TypeError, "Cast 'DstT' dtype"),
    (lambda x: ops.cast(x, DstT=None), TypeError, "Cast 'DstT' dtype"),
    (lambda x: ops.ensure_shape(x, shape=[-2]), ValueError, "EnsureShape 'shape' -2"),
    (lambda x: ops.const(value=np.ones(1), dtype=tf.int32), TypeError, "Const 'value' float64"),
    (lambda x: ops.const(value=300, dtype=tf.int8), ValueError, "Const 'value' 300"),
    (
        lambda x: ops.partitioned_call([x], Tout=[], f=abs),
        TypeError,
        "PartitionedCall 'f' Concrete",
    ),
    (lambda x: ops.neg(x, name=1), TypeError, "Neg 'name' string"),
    (lambda x: tfops.constant(np.ones(1), tf.float32), TypeError, "constant float32 float64"),
    (lambda x: tfops.wrap(x), TypeError, "wrap tf.Operation .op"),
]


@pytest.mark.parametrize(("call", "builtin", "words"), CASES, ids=[case[2] for case in CASES])
def test_bad_call(mode, call, builtin, words):
    def refused_then_usable(x):
        with pytest.raises(tfops.Error) as caught:
            call(x)
        assert isinstance(caught.value, builtin)
        assert [word for word in words.split() if word not in str(caught.value)] == []
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
        return ops.sum(x, [0, 1])

    assert mode(refused_then_usable, np.ones((2, 3), np.float32)) == 6


@pytest.mark.parametrize(
    "call",
    [
        lambda handle: ops.queue_dequeue_many_v2(handle, [1, 1], component_types=[tf.int32]),
        lambda handle: ops.boosted_trees_predict(handle, [1], logits_dimension=1),
        lambda handle: ops.boosted_trees_aggregate_stats(1, 1, 1, 1, max_splits=1, num_buckets=1),
    ],
)
def test_ranks_on_which_tensorflow_would_abort(graph, call):
    with pytest.raises(tfops.ShapeError, match="must have rank"):
        call(tfops.placeholder(tfops.resource, []))


def test_refused_arguments_add_no_node(graph):
    with pytest.raises(tfops.Error):
        ops.clip_by_value(np.uint8(1), 0, 300)
    assert graph.get_operations() == []


def test_tensors_of_two_graphs():
    with tf.Graph().as_default():
        other = tfops.constant(1.0)
    with tf.Graph().as_default():
        x = tfops.constant(1.0)
        with pytest.raises(tfops.GraphError, match=r"AddV2: argument 'y'.*another graph"):
            ops.add_v2(x, other)
    with pytest.raises(tfops.GraphError, match=r"AddV2: argument 'y'.*another graph"):
        tf.function(lambda x: ops.add_v2(x, other).z(), autograph=False)(tf.constant(1.0))


def test_eager_tensor_in_a_graph():
    eager = tf.constant(1.0)
    with tf.Graph().as_default(), pytest.raises(tfops.GraphError, match=r"Neg.*'x'.*numpy"):
        ops.neg(eager)


def test_tensor_that_leaked_from_a_function():
    leaked = []
    tf.function(lambda x: leaked.append(x))(tf.constant(1.0))
    with pytest.raises(tfops.GraphError, match="trace has ended"):
        ops.neg(leaked[0])


@pytest.mark.parametrize("name", ["a b", "_a", "é", "a:0", "a\n"])
def test_bad_name(graph, name):
    with pytest.raises(tfops.ArgumentValueError, match=r"NoOp: argument 'name'"):
        ops.no_op(name=name)


def test_exact_name_that_is_taken(graph):
    ops.no_op(name="a")
    with pytest.raises(tfops.Error, match="Duplicate node name"):
        ops.no_op(name="a/")


def test_finalized_graph(graph):
    graph.finalize()
    with pytest.raises(tfops.GraphError, match=r"NoOp.*finalized"):
        ops.no_op()


@pytest.mark.parametrize(
    "call",
    [lambda: tfops.placeholder(tfops.float32), lambda: ops.variable_v2(shape=[], dtype=tf.int32)],
)
def test_graph_only_ops_say_so(call):
    with pytest.raises(tfops.GraphError, match=r"tf\.Graph"):
        call()


def test_eager_op_has_no_node():
    inst = ops.neg(1)
    for holder in (inst, inst.x()):
        with pytest.raises(tfops.Error, match="ran eagerly"):
            _ = holder.op


def test_kernel_errors_stay_tensorflows_too():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"GatherV2: .*5") as caught:
        ops.gather_v2([1, 2], 5, 0)
    assert isinstance(caught.value, tfops.RunError)


def test_an_error_in_a_function_shows_the_users_line_and_the_names_of_sizes(graph):
    x = tfops.placeholder(tfops.float32, ["batch", 3])

    @tf.function
    def project():
        doubled = x * 2
        return ops.mat_mul(doubled, tf.ones([4, 5]))

    with pytest.raises(tfops.ShapeError, match=r"float32\[batch, 3\]") as caught:
        project()
    shown = "".join(traceback.format_exception(caught.value))
    assert "return ops.mat_mul(doubled, tf.ones([4, 5]))" in shown and f'"{__file__}"' in shown
