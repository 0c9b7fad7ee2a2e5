"""Calls on which TensorFlow would end the process are errors that name the argument."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import ops
from tfops.runtime.registry import describe
from tfops.schema import requirements

IMAGE, HALF = np.ones((1, 4, 4, 2), np.float32), np.ones((1, 2, 2, 2), np.float32)
FILTER = np.ones((2, 2, 2, 2), np.float32)
WINDOW = {"strides": [1, 2, 2, 1], "padding": "SAME"}
POOL = WINDOW | {"ksize": [1, 2, 2, 1]}
BYTES = np.ones((1, 4, 4, 2), np.uint8).view(tf.quint8.as_numpy_dtype)
WORDS = np.ones((1, 4, 4, 2), np.int32).view(tf.qint32.as_numpy_dtype)
SPLITS, ONE = np.int64([0, 2, 3]), np.float32(1)

# The op, its inputs and attrs, then the mistake: an input's position or an attr, and its value.
# fmt: off
CASES = {
    "Conv2DBackpropFilter 'strides' 4 3": (
        ops.conv2d_backprop_filter, [IMAGE, np.int32([2] * 4), HALF], WINDOW, "strides", [1, 2, 2]),
    "QuantizedMaxPool 'strides' 4 3": (
        ops.quantized_max_pool, [BYTES, 0 * ONE, ONE], POOL, "strides", [1, 2, 2]),
    "RFFT 'fft_length' positive [0]": (ops.rfft, [IMAGE, np.int32([2])], {}, 1, np.int32([0])),
    "Conv2DBackpropInput 'input_sizes' -1": (
        ops.conv2d_backprop_input, [np.int32(IMAGE.shape), FILTER, HALF], WINDOW,
        0, np.int32([-1, 4, 4, 2])),
    "Conv2DBackpropInput 'input_sizes' rank [1,4]": (
        ops.conv2d_backprop_input, [np.int32(IMAGE.shape), FILTER, HALF], WINDOW,
        0, np.int32([IMAGE.shape])),
    "Conv 'filter' rank 5": (ops.conv, [IMAGE, FILTER], WINDOW, 1, FILTER[None]),
    "RaggedGather 'OUTPUT_RAGGED_RANK' 'indices' rank 2": (
        ops.ragged_gather, [[SPLITS], np.float32([1, 2, 3]), np.int32([1])],
        {"OUTPUT_RAGGED_RANK": 1}, 2, np.int32([[1]])),
    "QuantizedInstanceNorm 'x' rank 4": (
        ops.quantized_instance_norm, [BYTES, 0 * ONE, ONE], {}, 0, BYTES[0]),
    "RequantizePerChannel 'input' empty": (
        ops.requantize_per_channel, [WORDS, np.float32([0, 0]), np.float32([1, 1]), 0 * ONE, ONE],
        {}, 0, WORDS[:0]),
    "RaggedTensorToTensor 'row_partition_tensors' -1": (
        ops.ragged_tensor_to_tensor,
        [np.int64([2, 2]), np.float32([1, 2]), ONE, [np.int64(2), np.int64([0, 1])]],
        {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]},
        3, [np.int64(2), np.int64([-1, -1])]),
    "AvgPoolGrad 'grad' pool [1, 4, 4, 2]": (
        ops.avg_pool_grad, [np.int32(IMAGE.shape), HALF], POOL, 1, IMAGE),
    "FractionalMaxPoolGrad 'orig_output' batch 2 'orig_input'": (
        ops.fractional_max_pool_grad, [IMAGE, HALF, HALF, np.int64([0, 2, 4]), np.int64([0, 2, 4])],
        {}, 0, np.concatenate([IMAGE, IMAGE])),
}
# fmt: on


def as_tensors(inputs):
    return tf.nest.map_structure(tf.constant, inputs)


@pytest.mark.parametrize("form", [list, as_tensors])
@pytest.mark.parametrize("words", CASES)
def test_a_mistake_after_good_calls(mode, words, form):
    """The good calls put an eager op on the shortcut, and in its guard's memory."""
    op, inputs, attrs, where, wrong = CASES[words]
    bad_inputs = [wrong if position == where else x for position, x in enumerate(inputs)]
    bad_attrs = attrs | ({where: wrong} if isinstance(where, str) else {})

    def program(x):
        for _ in range(2):
            op(*form(inputs), **attrs)
        for _ in range(2):
            with pytest.raises(tfops.ArgumentValueError) as caught:
                op(*form(bad_inputs), **bad_attrs)
            assert [word for word in words.split() if word not in str(caught.value)] == []
        return x

    mode(program, ONE)


def test_what_is_not_known_yet_is_let_through(graph):
    sizes, rows = tfops.placeholder(tfops.int32), tfops.placeholder(tfops.float32, [None, 2, 2, 2])
    result = ops.conv2d_backprop_input(sizes, FILTER, rows, **WINDOW)
    assert tfops.run(result, {sizes: IMAGE.shape, rows: HALF}).shape == IMAGE.shape


def test_a_constant_that_a_guard_has_read_can_still_be_fed(graph):
    splits = tf.constant(SPLITS)
    dense = ops.ragged_tensor_to_tensor(
        np.int64([2, 2]), [1, 2, 3], 0, [splits], row_partition_types=["ROW_SPLITS"]
    )
    assert tfops.run(dense, {splits: [0, 1, 3]}).tolist() == [[1, 0], [2, 3]]


def test_a_refused_call_adds_no_node(graph):
    with pytest.raises(tfops.Error, match="fft_length"):
        ops.rfft([1.0, 2.0], [0])
    assert graph.get_operations() == []


def test_an_empty_transform_is_no_mistake():
    assert ops.rfft(np.float32([]), [0]).output().shape == [0]


def test_values_too_large_to_remember_are_checked_each_time():
    def densify(rows):
        partitions = as_tensors([np.int64(1), rows])
        types = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
        return ops.ragged_tensor_to_tensor(
            tf.constant(-1, tf.int64), tf.ones(500), 0.0, partitions, row_partition_types=types
        )

    rows = np.zeros(500, np.int64)
    assert densify(rows).result().shape == densify(rows).result().shape == [1, 500]
    with pytest.raises(tfops.ArgumentValueError, match="below 0, got -1"):
        densify(rows - 1)


def test_a_variables_shape_is_read_each_time():
    def gather(variable):
        return ops.resource_gather(variable.handle, [[0], [1]], dtype=tf.int32, batch_dims=1)

    for _ in range(2):
        assert gather(tf.Variable([[1, 2], [3, 4]])).output().numpy().tolist() == [[1], [4]]
    for declared in (None, tf.TensorShape(None)):
        with pytest.raises(tfops.ShapeError, match=r"'indices'.*\[3\]; got the shape \[2, 1\]"):
            gather(tf.Variable([[1, 2], [3, 4], [5, 6]], shape=declared))


def test_each_requirement_names_arguments_of_its_op():
    for op_type, row in requirements.BY_OP.items():
        signature = describe(op_type).signature
        inputs = {arg.name for arg in signature.inputs}
        for requirement in row:
            assert set(requirement.shapes) <= inputs, op_type
            assert set(requirement.values) <= inputs | signature.passed_attrs.keys(), op_type


def test_lists_of_unequal_length_that_would_leave_the_graph_locked(graph):
    with pytest.raises(tfops.ArgumentValueError, match="'Sout': must be no longer"):
        ops.xla_call_module([], version=5, module="", Sout=[[1], [1]], Tout=[tf.float32])
    with pytest.raises(tfops.ArgumentValueError, match="'feature_list_dense_shapes': must have"):
        ops.parse_single_sequence_example(
            "", np.array([], object), [], [], [], ["a"], [], "",
            feature_list_dense_types=[tf.int64], feature_list_dense_shapes=[[1], [1]],
        )  # fmt: skip


def test_a_value_is_read_again_since_it_may_share_an_array():
    memory = np.zeros(64, np.int32)
    start = -memory.ctypes.data % 64 // 4  # TensorFlow takes only aligned memory
    (array := memory[start : start + 1])[:] = 4
    length, signal = tf.experimental.dlpack.from_dlpack(array.__dlpack__()), tf.ones(8)
    for _ in range(3):
        assert ops.rfft(signal, length).output().shape == [3]
    array[:] = 0
    with pytest.raises(tfops.ArgumentValueError, match="'fft_length': must be positive"):
        ops.rfft(signal, length)


WRITERS = {
    "apply": lambda v, x: ops.resource_apply_gradient_descent(v, x[0], x),
    "momentum": lambda v, x: ops.resource_apply_momentum(v, v, x[0], x, x[0]),
    "sparse apply": lambda v, x: ops.resource_sparse_apply_adagrad(v, v, x[0], x, [0, 1]),
    "assign_add": ops.assign_add_variable_op,
    "scatter": lambda v, x: ops.resource_scatter_add(v, [0, 1], x),
    "scatter_nd": lambda v, x: ops.resource_scatter_nd_update(v, [[0], [1]], x),
    "gather": lambda v, x: ops.resource_gather(v, [0], dtype=x.dtype),
}


@pytest.mark.parametrize("form", [lambda v: v, lambda v: v.handle], ids=["variable", "handle"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_variable_is_used_only_in_its_own_dtype(name, form):
    def program(variable):
        for _ in range(3):
            WRITERS[name](form(variable), tf.ones(2))
        for wrong in (np.ones(2), tf.ones(2, tf.float64)):
            with pytest.raises(tfops.DTypeError, match="must be float32, like the variable"):
                WRITERS[name](form(variable), wrong)

    program(tf.Variable([1.0, 2.0]))
    tf.function(program, autograph=False).get_concrete_function(tf.Variable([1.0, 2.0]))
    with tf.Graph().as_default():
        program(tf.Variable([1.0, 2.0]))


def test_a_table_is_exported_only_in_its_own_dtypes(mode):
    def program(x):
        table = ops.mutable_hash_table_v2(key_dtype=tf.int64, value_dtype=tf.float32)
        with pytest.raises(tfops.DTypeError, match="'Tkeys' and 'Tvalues'"):
            ops.lookup_table_export_v2(table, Tkeys=tf.int64, Tvalues=tf.float64)
        return ops.lookup_table_export_v2(table, Tkeys=tf.int64, Tvalues=tf.float32).values()

    assert mode(program, ONE).shape == (0,)
