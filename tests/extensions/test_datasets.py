"""Dataset ops with Python callables."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import ops


def numbers(count=6):
    return ops.range_dataset(0, count, 1, output_types=[tf.int64], output_shapes=[[]])


def flattened(dataset):
    append = lambda so_far, x: tf.concat([so_far, tf.reshape(tf.cast(x, tf.int64), [-1])], 0)  # noqa: E731
    return ops.reduce_dataset(dataset, [tf.zeros([0], tf.int64)], f=append).components()[0]


def total(window):
    [whole] = ops.reduce_dataset(window, [np.int64(0)], f=ops.add_v2)
    return ops.tensor_dataset([whole], output_shapes=[[]])


PIPELINES = {
    "map": (lambda k: ops.map_dataset(numbers(3), f=lambda x: ops.mul(x, k)), [0, 2, 4]),
    "arguments": (
        lambda k: ops.parallel_map_dataset_v2(
            numbers(2), [np.int64(5)], 2, f=lambda x, a: x * a + k
        ),
        [2, 7],
    ),
    "filter": (lambda k: ops.filter_dataset(numbers(), predicate=lambda x: x > k), [3, 4, 5]),
    "take": (lambda k: ops.take_while_dataset(numbers(), predicate=lambda x: x < k), [0, 1]),
    "flat": (
        lambda k: ops.flat_map_dataset(numbers(2), f=lambda x: numbers(x + k)),
        [0, 1, 0, 1, 2],
    ),
    "tf.data": (
        lambda k: ops.interleave_dataset(
            tf.data.experimental.to_variant(tf.data.Dataset.range(2)),
            [],
            2,
            1,
            f=lambda x: tf.data.Dataset.from_tensors(x).repeat(k),
        ),
        [0, 1, 0, 1],
    ),
    "batch": (
        lambda k: ops.map_and_batch_dataset(numbers(3), [], 2, 1, False, f=lambda x: x + k),
        [2, 3, 4],
    ),
    "scan": (
        lambda k: ops.scan_dataset(numbers(4), [k], f=lambda sum_, x: (sum_ + x, sum_ * k)),
        [4, 4, 6, 10],
    ),
    "window": (
        lambda k: ops.group_by_window_dataset(
            numbers(),
            key_func=lambda x: x % k,
            reduce_func=lambda key, window: total(window),
            window_size_func=lambda key: 3,
        ),
        [6, 9],
    ),
    "reducer": (
        lambda k: ops.group_by_reducer_dataset(
            numbers(),
            key_func=lambda x: x % k,
            init_func=lambda key: key,
            reduce_func=lambda state, x: state + x,
            finalize_func=lambda state: state * k,
        ),
        [12, 20],
    ),
    "concrete": (
        lambda k: ops.map_dataset(
            numbers(2),
            [],
            f=tf.function(lambda x: x + k).get_concrete_function(tf.TensorSpec([], tf.int64)),
            output_types=[tf.int64],
            output_shapes=[[]],
        ),
        [2, 3],
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_callables_with_captures(name, mode):
    build, expected = PIPELINES[name]
    for _ in range(2):  # the second eager call may take the shortcut
        assert np.array(mode(lambda k: flattened(build(k)), np.int64(2))).tolist() == expected


def test_the_types_and_shapes_are_worked_out(graph):
    words = ops.text_line_dataset("a.txt", "", 0)
    pairs = ops.map_dataset(words, f=lambda line: (ops.string_length(line), tf.zeros([2, 3])))
    assert pairs.output_types() == (tf.int32, tf.float32)
    batches = ops.map_and_batch_dataset(pairs, [], 4, 1, False, f=lambda n, x: x)
    assert batches.output_shapes() == ((None, 2, 3),)
    assert batches.op.type == "MapAndBatchDataset" and not batches.other_arguments()


def test_captures_that_the_caller_passes_are_not_passed_again():
    k = tf.constant(2, tf.int64)
    f = tf.function(lambda x: x + k).get_concrete_function(tf.TensorSpec([], tf.int64))
    mapped = ops.map_dataset(numbers(2), [k * 5], f=f, output_types=[tf.int64], output_shapes=[[]])
    assert flattened(mapped).numpy().tolist() == [10, 11]


def test_a_generator():
    count = tf.Variable(0, dtype=tf.int64)
    made = ops.generator_dataset(
        init_func=lambda: np.int64(3),
        next_func=lambda step: count.assign_add(step),
        finalize_func=lambda step: step,
    )
    first = ops.take_while_dataset(made, predicate=lambda x: x < 10)
    assert flattened(first).numpy().tolist() == [3, 6, 9]


def test_mistakes(graph):
    with pytest.raises(tfops.DTypeError, match="FilterDataset: attr 'predicate': result 0"):
        ops.filter_dataset(numbers(), predicate=lambda x: x)
    with pytest.raises(tfops.DTypeError, match="attr 'f': must return the state"):
        ops.scan_dataset(numbers(), [0.0], f=lambda state, x: (x, x))
    with pytest.raises(tfops.ArgumentValueError, match="from a Placeholder are not known"):
        ops.map_dataset(tfops.placeholder(tf.variant, []), f=lambda x: x)
    with pytest.raises(tfops.ArgumentValueError, match="attr 'f' is no callable"):
        ops.map_dataset(numbers(), f="by_name")
