"""Users' code for the type checkers: each line marked `# refused` must be an error, no other."""

from typing import Any, Literal, TypeVar, assert_type

import numpy as np
import tensorflow as tf

import tfops
from tfops import Bool, DType, Float16, Float32, Float64, Input, Int32, Int64, Output, String, ops

Real = TypeVar("Real", bound=Float16 | Float32)


def generic(x: Output[Real]) -> Output[Real]:
    return ops.tanh(ops.mul(x, 2)).y()


def dtypes_flow(x: Output[Float32], n: Output[Int64], text: Output[String]) -> None:
    assert_type(tfops.placeholder(tfops.float16, ["batch", None, 3]), Output[Float16])
    assert_type(tfops.constant([1, 2], tfops.int64), Output[Int64])
    assert_type(tfops.constant(1), Output[Any])
    assert_type(ops.risc_transpose(x, n), ops.RiscTransposeInst[Float32, Int64])
    assert_type(ops.risc_transpose(x, [1, 0]).x().tensor, Output[Float32])
    assert_type(ops.risc_cast(x, DstT=n.dtype).y(), Output[Int64])
    assert_type(ops.sub(np.float32(1), ops.exp(x)).y(), Input[Float32])
    assert_type(ops.reshape(x, [ops.size(x), -1]).output(), Output[Float32])
    assert_type(ops.split(0, x, num_split=2).output(), tuple[Output[Float32], ...])
    assert_type(ops.add_n([x, ops.neg(x)]).inputs(), tuple[Input[Float32], ...])
    assert_type(ops.unique(n).idx(), Output[Int32])
    assert_type(ops.unique(n, out_idx=tfops.int64).idx(), Output[Int64])
    assert_type(ops.string_length(text).output(), Output[Int32])
    assert_type(ops.equal(text, "a").z(), Output[Bool])
    assert_type(2 * x[0] - 1, Output[Float32])
    assert_type(x > 0, Output[Bool])


def insts_are_like_their_outputs(x: Output[Float32], n: Output[Int64], y: Output[Real]) -> None:
    assert_type(0.5 * x * (1 + ops.erf(x / 2**0.5)), Output[Float32])
    assert_type(x + ops.relu(x), Output[Float32])
    assert_type(-ops.relu(x) @ ops.exp(x)[0, : ops.size(x)], Output[Float32])
    assert_type(~(ops.relu(x) > x) & ops.less(n, 0), Output[Bool])
    assert_type(1 / abs(ops.neg(x)), Output[Float32])
    assert_type(ops.neg(n) / 2, Output[Float64])
    assert_type(ops.tanh(y) / 2, Output[Real])
    assert_type(ops.mat_mul(x, x).output(), Output[Float32])
    assert_type(ops.unpack(x, num=2)[1], Output[Float32])
    values, indices = ops.top_k_v2(x, 2)
    assert_type(values, Output[Float32])
    assert_type(indices, Output[Int32])
    left, _ = ops.split(1, x, num_split=2)
    assert_type(left, Output[Float32])
    rows, _ = ops.shape(x)
    assert_type(rows, Output[Int32])
    assert_type(ops.unique_with_counts(x).count(), Output[Int32])
    print(np.asarray(ops.relu(x)), float(ops.relu(x)), range(ops.size(x)))
    tfops.run(ops.cast(x, DstT=np.int32), {x: 1.0, ops.top_k_v2(x, 1).values(): 1.0})


def unknown_dtypes_raise_no_alarm(x: Output[Any], half: Output[Float16]) -> Output[Float16]:
    print(half + x / 2, half * abs(x), ops.add_v2(half, 1 / x))
    return x / 2


def attrs_are_typed(x: Output[Float32]) -> None:
    pool = ops.avg_pool(x, ksize=(1, 2, 2, 1), strides=[1, 2, 2, 1], padding="VALID")
    assert_type(pool.padding(), Literal["SAME", "VALID"])
    assert_type(pool.ksize(), tuple[int, ...])
    assert_type(pool.T(), DType[Float32])
    assert_type(ops.ensure_shape(x, shape=x.shape).shape(), tuple[int | None, ...] | None)
    ops.while_([x], cond=lambda y: y < 1, body=ops.square)
    match tfops.wrap(x.op):
        case ops.LeakyReluInst() as inst:
            assert_type(inst.alpha(), float)
        case _:
            pass


def tensorflows_own_values_pass(plain: tf.Tensor, variable: tf.Variable) -> None:
    tf.nn.relu(ops.mat_mul(plain, variable).product())
    ops.assign_variable_op(variable, ops.cast(plain, DstT=tf.float32))


def mistakes(x: Output[Float32], half: Output[Float16], n: Output[Int64]) -> None:
    ops.mul(x, half)  # refused
    ops.mul(ops.neg(x), ops.neg(half))  # refused
    ops.exp(n)  # refused
    ops.logical_not(x)  # refused
    ops.gather_v2(x, half, 0)  # refused
    ops.add_n([x, n])  # refused
    ops.unique(n, out_idx=tfops.float32)  # refused
    ops.risc_add(x, tfops.placeholder(tfops.float64))  # refused
    ops.risc_sort(x, 0, direction="UP")  # refused
    ops.risc_sort(x, 0)  # refused
    ops.mat_mul(x, x, transpose=True)  # refused
    ops.mat_mul(x, x, True)  # refused
    ops.leaky_relu(x, alpha="0.1")  # refused
    ops.unique(x).output()  # refused
    print(ops.neg(x).shape)  # refused
    ops.neg(ops.unique(x))  # refused
    ops.neg(ops.split(0, x, num_split=1))  # refused
    ops.exp(ops.neg(n).x())  # refused
    ops.negate(x)  # refused
    print(tfops.float33)  # refused
    generic(n)  # refused
    print(x * half)  # refused
    print(ops.relu(x) + n)  # refused
    print(x + ops.neg(n))  # refused
    ops.add_v2(x / 8.0, n)  # refused
    _, _, _ = ops.top_k_v2(x, 2)  # refused


def loops(x: Output[Float32]) -> None:
    end = tfops.while_loop(lambda state: state["x"] < 9, lambda state: state, {"x": x})
    assert_type(end, dict[str, Output[Float32]])
    assert_type(ops.neg(ops.sqrt(x).x()).y(), Output[Float32])
