"""Ops that reduce, rank or filter."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tfops.shapes.context import Op, replaced
from tfops.shapes.errors import CannotInferError
from tfops.shapes.expr import Size, maximum, minimum
from tfops.shapes.rule import FunctionRule, rule
from tfops.shapes.rules.elementwise import compute
from tfops.shapes.tensor import SymShape, SymTensor


@rule("EuclideanNorm Mean")
def reduce(op: Op, x: SymTensor, axes: SymTensor | None = None) -> SymShape:
    shape, keep = op.shape(x), op.attrs.get("keep_dims", False)
    try:
        chosen = op["axes"] if axes is None else op.ints(axes)
    except CannotInferError:
        if keep:
            return tuple(1 if size == 1 else op.gen.fresh() for size in shape)
        raise
    gone = range(len(shape)) if chosen is None else {op.axis(a, len(shape)) for a in chosen}
    return tuple(1 if i in gone else size for i, size in enumerate(shape) if keep or i not in gone)


def _follow(op_types: str, function: Callable[[Size, Size], Size], empty: int | None) -> None:
    """The value is followed where all of the input is reduced."""

    def infer(op: Op, x: SymTensor, axes: SymTensor) -> SymTensor:
        shape = reduce(op, x, axes)
        if x.values is None or any(size != 1 for size in shape):
            return SymTensor(shape)
        total = functools.reduce(functools.partial(compute, function), x.values or (empty,))
        return op.unless_overflowing(SymTensor(shape, (total,)))

    rule(op_types)(infer)


_follow("Sum", operator.add, 0)
_follow("Prod All", operator.mul, 1)
_follow("Max Any", maximum, None)
_follow("Min", minimum, None)


@rule("ArgMax ArgMin")
def arg_extreme(op: Op, x: SymTensor, axis: SymTensor) -> SymShape:
    shape = op.shape(x, least=1)
    return replaced(shape, op.axis(axis, len(shape)))


@rule("L2Loss")
def scalar(op: Op, x: SymTensor) -> SymShape:
    return ()


@rule("NthElement")
def nth_element(op: Op, x: SymTensor, n: SymTensor) -> SymShape:
    return op.shape(x, least=1)[:-1]


@rule("TopKV2")
def top_k(op: Op, x: SymTensor, k: SymTensor) -> list[SymShape]:
    *batch, length = op.shape(x, least=1)
    op.gen.at_least(length, count := op.size(k))
    return [(*batch, count)] * 2


@rule("InTopK InTopKV2")
def in_top_k(op: Op, scores: SymTensor, targets: SymTensor, k: SymTensor | None = None) -> SymShape:
    return op.same(op.shape(scores, 2)[:1], op.shape(targets, 1))


@rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(op: Op, logits: SymTensor, labels: SymTensor) -> list[SymShape]:
    shape = op.shape(SymTensor(op.broadcast(op.shape(logits), op.shape(labels))), 2)
    return [shape[:1], shape]


@rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(op: Op, logits: SymTensor, labels: SymTensor) -> list[SymShape]:
    batch, classes = op.shape(logits, 2)
    batch = op.gen.equal(batch, op.shape(labels, 1)[0])
    return [(batch,), (batch, classes)]


# The data sets a size of these, for which one fresh symbol serves all outputs.


@rule("Unique UniqueWithCounts")
def unique(op: Op, x: SymTensor) -> list[SymShape]:
    found = op.fresh(1)
    return [found, op.shape(x, 1), found]


@rule("ListDiff")
def list_diff(op: Op, x: SymTensor, y: SymTensor) -> list[SymShape]:
    return [op.fresh(1)] * 2


@rule("Where")
def where(op: Op, x: SymTensor) -> SymShape:
    return (op.gen.fresh(), len(op.shape(x)))


class ReductionOp(FunctionRule):
    """Reduces over the axes in its second input; with none, over `axes`, or else over all."""

    def __init__(self, axes: Sequence[int] | None = None, keep_dims: bool = False) -> None:
        attrs: dict[str, Any] = {"axes": axes, "keep_dims": keep_dims}
        super().__init__(reduce, attrs)
