"""The IR's records."""

import copy
import dataclasses
import itertools
import math
import pickle

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import tfops
from tests.shapes.test_expr import TREES, compute
from tests.support import python
from tfops import ir
from tfops.ir import (
    ConstantIr,
    ConstOpIr,
    DeformableConv2dOptionsIr,
    DeformConv2dOpIr,
    LeakyReluOpIr,
    OpIr,
    TensorIr,
    UnfoldOpIr,
)
from tfops.ir.records import field_map_of
from tfops.runtime import registry
from tfops.schema.protos import TensorProto
from tfops.shapes import SymExpr

n = SymExpr("n")
X = TensorIr(id=0, shape=("n", 10), dtype=tfops.float32)


def ids():
    return itertools.count(10).__next__


def floats(id, *shape):
    return TensorIr(id, shape, tfops.float32)


def survives(record):
    copies = [
        OpIr.from_json(record.to_json()),
        copy.deepcopy(record),
        pickle.loads(pickle.dumps(record)),
    ]
    return all(other == record and hash(other) == hash(record) for other in copies)


def test_unfold():
    u = UnfoldOpIr.create(X, dim=1, size=4, step=2, new_id=ids())
    assert [field.name for field in dataclasses.fields(u)] == [
        "input",
        "out",
        "dim",
        "size",
        "step",
    ]
    assert u.out == TensorIr(10, (n, 4, 4), tf.float32)
    assert repr(u) == (
        "UnfoldOpIr(input=%0:float32[n, 10], out=%10:float32[n, 4, 4], dim=1, size=4, step=2)"
    )
    assert survives(u) and u != dataclasses.replace(u, dim=-1)
    match u:
        case UnfoldOpIr(source, _, 1, step=step):
            assert (source, step) == (X, 2)
        case _:
            pytest.fail("no match")
    with pytest.raises(dataclasses.FrozenInstanceError):
        u.dim = 0


def test_deform_conv2d():
    inputs = floats(0, "n", 4, "h", 8), floats(1, "n", 18, None, 4), floats(2, 6, 4, 3, 3)
    options = DeformableConv2dOptionsIr(stride=[1, 2], padding=(1, 1))
    conv = DeformConv2dOpIr.create(*inputs, None, floats(3, 6), options=options, new_id=ids())
    assert conv.__match_args__ == ("x", "offset", "weight", "mask", "bias", "options", "out")
    assert (conv.mask, conv.bias.id, conv.options) == (None, 3, options)
    assert str(conv.out) == "%10:float32[n, 6, h, 4]" and survives(conv)
    with pytest.raises(tfops.ShapeError, match="argument 'mask'"):
        DeformConv2dOpIr.create(*inputs, floats(3, 6), options=options, new_id=ids())


def test_every_op_has_a_record_with_its_insts_names():
    for op_type in set(registry.spellings().values()):
        record, inst = registry.describe(op_type).record, registry.describe(op_type).inst
        assert getattr(ir, record.__name__) is record
        fields = field_map_of(record)
        assert set(record.__match_args__) - set(fields.groups) <= set(vars(inst)), op_type
        assert len(fields.attr_fields) + 5 * len(fields.groups) == len(
            fields.signature.passed_attrs
        )


def test_create_follows_values_lists_and_tensorflows_shapes():
    new_id = ids()
    one = ConstOpIr.create(value=1, dtype=tf.int32, new_id=new_id).output
    halves = ir.SplitOpIr.create(one, X, num_split=2, new_id=new_id).output
    assert [half.shape for half in halves] == [(n, 5)] * 2
    shape = ir.ShapeOpIr.create(halves[0], out_type=tf.int64, new_id=new_id).output
    assert (shape.dtype, shape.values) == (tf.int64, (n, 5))
    assert ir.FillOpIr.create(shape, one, new_id=new_id).output.shape == (n, 5)
    text = TensorIr(1, (), tf.string)
    first, second = (ir.DecodePngOpIr.create(text, channels=3, new_id=new_id).image for _ in "ab")
    assert first.shape[2] == 3 and first.shape[0] != second.shape[0] and first.dtype == tf.uint8


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: UnfoldOpIr.create(X, dim=2, size=1, step=1, new_id=ids()), "attr 'dim'"),
        (lambda: UnfoldOpIr.create(X, dim=0, size=1, step=0, new_id=ids()), "attr 'step'"),
        (lambda: UnfoldOpIr.create([1], dim=0, size=1, step=1, new_id=ids()), "a TensorIr"),
        (lambda: UnfoldOpIr.create(X, dim=0, size=1, step=1, new_id=3), "'new_id'"),
        (lambda: UnfoldOpIr(X, TensorIr(1, None, tf.int8), 0, 1, 1), "output 'out'"),
        (lambda: UnfoldOpIr(X, X), "takes the fields input, out"),
        (lambda: ir.AddV2OpIr.create(X, TensorIr(1, (), tf.int32), new_id=ids()), "argument 'y'"),
        (lambda: ir.AddV2OpIr.create(X, floats(1, 3), new_id=ids()), r"\[n, 10\], \[3\]"),
        (lambda: ConstOpIr.create(value=np.ones(1), dtype=tf.float32, new_id=ids()), "float64"),
        (lambda: TensorIr(0, "nc", tf.float32), "no list of sizes"),
    ],
)
def test_bad_arguments(make, words):
    with pytest.raises(tfops.Error, match=words):
        make()


@given(st.floats(width=32))
def test_float_attrs_compare_by_value(alpha):
    record = LeakyReluOpIr.create(X, alpha=alpha, new_id=ids())
    assert survives(record)
    assert (record == dataclasses.replace(record, alpha=-alpha)) == math.isnan(alpha)


DTYPES = st.sampled_from([bool, "i1", "u8", "f2", "f4", "f8", "c8", tf.bfloat16.as_numpy_dtype])


@given(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3), st.data())
def test_constants_keep_their_bits(dtype, shape, data):
    value = data.draw(
        arrays.arrays(np.float32, shape, elements=st.sampled_from([0, -0.0, 1, np.nan]))
    )
    with np.errstate(invalid="ignore"):
        value = value.astype(dtype)
    record = ConstOpIr.create(value=value, dtype=value.dtype, new_id=ids())
    record.value.write(proto := TensorProto())
    assert survives(record) and ConstantIr.of(proto) == record.value
    assert record.value.numpy().tobytes() == value.tobytes() == tf.make_ndarray(proto).tobytes()
    assert not record.value.numpy().flags.writeable


@given(st.lists(st.binary(max_size=4) | st.text(max_size=4).map(str.encode), max_size=3))
def test_text_and_bytes_survive(items):
    record = ConstOpIr.create(value=np.array(items, object), dtype=tf.string, new_id=ids())
    assert survives(record) and record.value.numpy().tolist() == items
    assert survives(ir.CheckNumericsOpIr.create(X, message=b"".join(items), new_id=ids()))


@given(TREES)
def test_any_size_survives(tree):
    try:
        tensor = TensorIr(0, (), tf.int32, values=(compute(tree),))
    except ArithmeticError:
        tensor = TensorIr(0, (), tf.int32, values=(None,))
    record = ir.IdentityOpIr.create(tensor, new_id=ids())
    assert OpIr.from_json(record.to_json()).output.values == tensor.values


def test_a_repeated_element_is_not_spelled_out():
    constant = ConstantIr.of(tf.make_tensor_proto(1.5, shape=[10**6, 10**3]))
    constant.write(proto := TensorProto())
    assert len(constant.data) == 4 and proto.ByteSize() < 40 and constant.numpy()[5, 5] == 1.5


@pytest.mark.slow
def test_the_ops_do_not_load_the_ir():
    code = (
        "import sys, tfops.ops as o; [getattr(o, name) for name in o.__all__]; o.add_v2(1, 2); "
        "print([name for name in sys.modules if name.startswith(('tfops.ir', 'tfops.ops.ir'))])"
    )
    assert python("-c", code).stdout == "[]\n"
