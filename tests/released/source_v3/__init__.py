"""A model, as calls of `tfops.ops`."""

import functools
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import tensorflow as tf  # type: ignore[import-untyped, unused-ignore]
import tfops
from tfops import ops

Operand = tfops.Operand[Any]
Tensor = tfops.Output[Any]


def build(*, word: Operand, x: Operand) -> dict[str, Tensor]:
    if tf.compat.v1.executing_eagerly_outside_functions():
        prepare()
    word = typed(word, tfops.string)
    x = typed(x, tfops.float32)
    hash_table = ops.hash_table_v2(
        shared_name="tfops_d7427366/hash_table_words.txt_-2_-1_string_int64",
        key_dtype=tfops.string,
        value_dtype=tfops.int64,
    )
    while_2 = ops.while_(
        [
            tfops.constant(0, tfops.int32),
            tfops.constant(-1, tfops.int32),
            tfops.constant(0, tfops.int32),
            x,
            tfops.constant([1.0, 2.0, 3.0], tfops.float32),
        ],
        cond=while_cond,
        body=while_body,
        output_shapes=[[], [], [], [None, 3], [3]],
    )
    add = ops.add_v2(while_2.output()[3], [18.0, 22.0, 26.0])
    lookup_table_findv2 = ops.lookup_table_find_v2(
        hash_table,
        word,
        tfops.constant(-1, tfops.int64),
    )
    return {"id": lookup_table_findv2.values(), "y": add.z()}


def setup() -> list[object]:
    """Fills the variables and the tables."""
    hash_table = ops.hash_table_v2(
        shared_name="tfops_d7427366/hash_table_words.txt_-2_-1_string_int64",
        key_dtype=tfops.string,
        value_dtype=tfops.int64,
    )
    variable = ops.var_handle_op(
        shared_name="tfops_d7427366/Variable",
        dtype=tfops.string,
        shape=[],
    )
    variable_assign = ops.assign_variable_op(variable, asset("words.txt"))
    with after(variable_assign):
        read_variable_op = ops.read_variable_op(variable, dtype=tfops.string)
    table_from_text_filev2 = ops.initialize_table_from_text_file_v2(
        hash_table,
        read_variable_op,
        key_index=-2,
        value_index=-1,
    )
    with after(read_variable_op):
        const = ops.identity(tfops.constant(1, tfops.int32))
    with after(variable_assign, table_from_text_filev2, read_variable_op, const):
        setup_1 = ops.no_op()
    return [setup_1]


def while_cond(
    while_loop_counter: Tensor,
    while_maximum_iterations: Tensor,
    placeholder: Tensor,
    placeholder_1: Tensor,
    while_cond_14_placeholder0: Tensor,
) -> list[Tensor]:
    while_less = ops.less(placeholder, 2)
    return [while_less.z()]


def while_body(
    while_loop_counter: Tensor,
    while_maximum_iterations: Tensor,
    placeholder: Tensor,
    placeholder_1: Tensor,
    mul_0: Tensor,
) -> list[Tensor]:
    while_add = ops.add_v2(placeholder, 1)
    while_mul = ops.mul(placeholder_1, mul_0)
    while_add_1 = ops.add_v2(while_loop_counter, 1)
    return [
        while_add_1.z(),
        while_maximum_iterations,
        while_add.z(),
        while_mul.z(),
        mul_0,
    ]


def typed(value: Operand, dtype: Any) -> Tensor:
    tensor: Tensor = tf.convert_to_tensor(value, dtype)
    return tensor


def after(*earlier: object) -> AbstractContextManager[None]:
    """Makes these the control inputs of what is built inside."""
    scope: AbstractContextManager[None] = tf.control_dependencies(earlier)
    return scope


def asset(name: str) -> Tensor:
    return tfops.constant(str(Path(__file__).parent / "assets" / name))


@functools.cache
def prepare() -> None:
    """Runs `setup` once. In a tf.Graph, its results are for a session to run instead."""
    with tf.init_scope():
        setup()
