"""Ops that make a tensor from attrs or from sizes, and ops that tell sizes."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tfops.shapes.context import Op, invalid, moved
from tfops.shapes.expr import Size, ceil_div, maximum, product
from tfops.shapes.rule import RuleResult, rule
from tfops.shapes.rules.elementwise import compute
from tfops.shapes.tensor import MAX_VALUES, SymShape, SymTensor


@rule("Const HostConst")
def constant(op: Op) -> SymTensor:
    value: SymTensor = op["value"]
    return value


@rule("Placeholder PlaceholderWithDefault VariableV2")
def declared(op: Op, default: SymTensor | None = None) -> SymTensor:
    """A default says nothing, since a feed may take its place."""
    return op.declared(op["shape"])


@rule("VarHandleOp")
def variable(op: Op) -> SymTensor:
    return SymTensor((), variable_shape=op["shape"])


@rule("ReadVariableOp")
def read(op: Op, handle: SymTensor) -> SymTensor:
    return op.declared(handle.variable_shape)


@rule("Shape")
def shape(op: Op, x: SymTensor) -> SymTensor:
    if x.shape is None:
        return SymTensor(op.fresh(1))
    for size in x.shape:
        op.gen.note_size(size)
    op.gen.magnitudes.note_count(product(x.shape))
    return SymTensor((len(x.shape),), x.shape if len(x.shape) <= MAX_VALUES else None)


@rule("ShapeN")
def shapes(op: Op, *inputs: SymTensor) -> list[SymTensor]:
    return [shape(op, x) for x in inputs]


@rule("VariableShape")
def variable_shape(op: Op, handle: SymTensor) -> SymTensor:
    return shape(op, read(op, handle))


@rule("Size")
def size(op: Op, x: SymTensor) -> SymTensor:
    if x.shape is None:
        return SymTensor(())
    op.gen.note_size(count := product(x.shape))
    op.gen.magnitudes.note_count(count)
    return SymTensor((), (count,))


@rule("Rank")
def rank(op: Op, x: SymTensor) -> SymTensor:
    return SymTensor((), (x.rank,))


@rule("BroadcastArgs")
def broadcast_args(op: Op, first: SymTensor, second: SymTensor) -> SymTensor:
    return shape(op, SymTensor(op.broadcast(op.sizes(first), op.sizes(second))))


@rule("InvertPermutation")
def invert_permutation(op: Op, x: SymTensor) -> SymTensor:
    if x.values is None or not all(isinstance(value, int) for value in x.values):
        return SymTensor(op.shape(x, 1))
    return dataclasses.replace(x, values=tuple(np.argsort(op.ints(x)).tolist()))


@rule("""
    Empty ParameterizedTruncatedNormal RandomStandardNormal RandomUniform RandomUniformInt
    StatelessParameterizedTruncatedNormal StatelessRandomBinomial
    StatelessRandomGammaV2 StatelessRandomGammaV3 StatelessRandomNormal StatelessRandomNormalV2
    StatelessRandomPoisson StatelessRandomUniform StatelessRandomUniformFullInt
    StatelessRandomUniformFullIntV2 StatelessRandomUniformInt StatelessRandomUniformIntV2
    StatelessRandomUniformV2 StatelessTruncatedNormal StatelessTruncatedNormalV2 TruncatedNormal
    AvgPoolGrad AvgPool3DGrad StridedSliceGrad
""")
def shape_given_first(op: Op, sizes: SymTensor, *others: SymTensor) -> SymShape:
    return op.sizes(sizes)


@rule("RandomGamma RandomPoissonV2")
def draws(op: Op, sizes: SymTensor, parameters: SymTensor) -> SymShape:
    return op.sizes(sizes) + op.shape(parameters)


@rule("Multinomial StatelessMultinomial")
def multinomial(op: Op, logits: SymTensor, count: SymTensor, *seed: SymTensor) -> SymShape:
    return (op.shape(logits, 2)[0], op.size(count))


@rule("Fill")
def fill(op: Op, dims: SymTensor, value: SymTensor) -> SymTensor:
    sizes: Any = op.sizes(dims)
    op.values(value, 1)
    return moved(sizes, lambda array: np.full(sizes, array.item(), object), value)


@rule("LinSpace")
def lin_space(op: Op, start: SymTensor, stop: SymTensor, count: SymTensor) -> SymShape:
    return (op.size(count),)


@rule("Range")
def range_(op: Op, start: SymTensor, limit: SymTensor, delta: SymTensor) -> RuleResult:
    first, end, step = (op.values(x, 1)[0] for x in (start, limit, delta))
    if step == 0:
        raise invalid("the step cannot be 0")
    if first is None or end is None or step is None:
        return op.fresh(1)
    if isinstance(step, int):
        op.gen.at_least(*((end, first) if step > 0 else (first, end)))
    count: Size = ceil_div(end - first, step)
    if not isinstance(count, int) or count > MAX_VALUES:
        return (count,)
    values = (compute(lambda i: first + i * step, index) for index in range(count))
    return SymTensor((maximum(count, 0),), tuple(values))
