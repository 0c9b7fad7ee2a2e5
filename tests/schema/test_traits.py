"""A trait is true of all the ops that it describes."""

import pytest
import tensorflow as tf

from tests.ir.test_rewrite import captured
from tfops import ir
from tfops.ir import Trait
from tfops.runtime import packages
from tfops.runtime.registry import describe
from tfops.schema import traits

INSTALLED = [op for op in map(describe, packages.op_types()) if op.installed]


@pytest.mark.parametrize(
    ("trait", "with_it", "without_it"),
    [
        ("COMMUTATIVE", "Add AddV2 AddN Mul Maximum Equal LogicalAnd RiscAdd", "Sub MatMul Less"),
        ("RANDOM", "RandomUniform RandomShuffle Multinomial FractionalMaxPool StatefulUniform",
         "StatelessRandomUniform ComputeAccidentalHits"),
        ("ELEMENTWISE", "Relu StopGradient AsString TanhGrad RiscExp", "Softmax AddV2"),
        ("CONVOLUTION", "Conv Conv2D Conv3D DepthwiseConv2dNative RiscConv", "MatMul"),
        ("GATHERS", "GatherV2 GatherNd ResourceGatherNd RiscGather", "ScatterNd"),
        ("LOOP", "While StatelessWhile XlaWhile RiscWhile", "If"),
        ("MUTABLE_TABLE", "MutableHashTable AnonymousMutableDenseHashTable", "HashTableV2"),
    ],
)  # fmt: skip
def test_known_members(trait, with_it, without_it):
    found = [op for op in f"{with_it} {without_it}".split() if describe(op).has(Trait[trait])]
    assert found == with_it.split()


def test_every_op_that_takes_a_variable_and_its_dtype_is_marked():
    names = {"resource", "var", "ref"}
    unmarked = [
        op.op_type
        for op in INSTALLED
        if any(arg.dtype is tf.resource and arg.name in names for arg in op.installed.inputs)
        and {"T", "dtype"} & op.installed.attrs.keys()
        and not op.has(Trait.TYPED_LIKE_VARIABLE)
    ]
    assert [name for name in unmarked if not describe(name).has(Trait.RANDOM)] == []


def test_no_trait_is_empty_and_no_name_is_misspelt():
    assert [trait for trait in Trait if not any(op.has(trait) for op in INSTALLED)] == []
    names = {name for listed in traits._STOCK_OPS.values() for name in listed.split()}
    if not tf.__version__.startswith("2.18."):
        assert sorted(n for n in names if "*" not in n and not describe(n).installed) == []


def test_joining_strings_does_not_commute():
    for dtype, commutes in [(tf.float32, True), (tf.string, False)]:
        graph = captured(lambda x: tf.add(x, x, "sum"), dtype)
        assert ir.Editor(graph).has(graph.node("sum"), Trait.COMMUTATIVE) == commutes
