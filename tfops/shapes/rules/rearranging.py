"""Ops that rearrange, join, repeat or pad."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tfops.shapes.context import Op, invalid, moved, replaced
from tfops.shapes.errors import CannotInferError
from tfops.shapes.expr import Size, least, minimum, most, never_equal, product, total
from tfops.shapes.rule import RuleResult, rule
from tfops.shapes.tensor import SymShape, SymTensor


@rule("Reshape")
def reshape(op: Op, x: SymTensor, target: SymTensor) -> SymTensor:
    wanted = op.values(target)
    given = [size for size in wanted if size is not None and size != -1]
    if wanted.count(-1) > 1 or any(most(size) < -1 for size in given):
        raise invalid(f"a shape holds sizes and at most one -1, got {list(wanted)}")
    for size in given:
        if not never_equal(size, -1):
            op.provided(size, 0)
    rest: Size | None = None
    if x.shape is not None and len(given) == len(wanted):
        if not op.provisos:
            op.gen.equal(product(x.shape), product(given))
    elif x.shape is not None and len(given) == len(wanted) - 1:
        if -1 in wanted:
            rest = _remaining(op, list(x.shape), given)
        elif all(least(size) > 0 for size in given):
            rest = op.gen.divide(product(x.shape), product(given))
    shape = tuple(
        size if size is not None and size != -1 else op.gen.fresh() if rest is None else rest
        for size in wanted
    )
    return SymTensor(shape, x.values if x.values and len(x.values) == product(shape) else None)


def _remaining(op: Op, sizes: list[Size], given: list[Size]) -> Size:
    """What -1 stands for. If a given size is 0, TensorFlow leaves out the zeros of both shapes."""
    shared, others = [], []
    for size in given:
        if size in sizes:
            sizes.remove(size)
            shared.append(size)
        else:
            others.append(size)
    if 0 in given:
        sizes, others = ([size for size in side if size != 0] for side in (sizes, others))
    count, divisor = product(sizes), product(others)
    op.provided(divisor, 1)
    if least(product(shared)) < 1 or 0 in given:
        op.provided(product(shared) * (0 not in given) + count, 1)
        if op.provisos or count % divisor != 0:  # where a zero is left out, nothing is checked
            return count // divisor
    return count // divisor if op.provisos else op.gen.divide(count, divisor)


@rule("ExpandDims")
def expand_dims(op: Op, x: SymTensor, axis: SymTensor) -> SymTensor:
    shape = op.shape(x)
    at = op.axis(axis, len(shape) + 1)
    return SymTensor((*shape[:at], 1, *shape[at:]), x.values)


@rule("Squeeze")
def squeeze(op: Op, x: SymTensor) -> SymTensor:
    shape = op.shape(x)
    gone = {op.axis(axis, len(shape)) for axis in op["squeeze_dims"]}
    for axis in sorted(gone):
        op.gen.equal(shape[axis], 1)
    if not gone:
        if not all(size == 1 or never_equal(size, 1) for size in shape):
            raise CannotInferError(f"the rank depends on which sizes of {x} are 1")
        gone = {axis for axis, size in enumerate(shape) if size == 1}
    return SymTensor(tuple(size for axis, size in enumerate(shape) if axis not in gone), x.values)


@rule("Transpose ConjugateTranspose")
def transpose(op: Op, x: SymTensor, perm: SymTensor) -> RuleResult:
    rank = len(op.values(perm, x.rank))
    shape = op.shape(x, rank)
    try:
        axes = [op.axis(axis, rank) for axis in op.ints(perm, rank)]
    except CannotInferError:
        return op.fresh(rank)
    if len(set(axes)) < rank:
        raise invalid(f"{axes} is no permutation")
    return moved([shape[axis] for axis in axes], lambda array: array.transpose(axes), x)


@rule("ReverseV2")
def reverse(op: Op, x: SymTensor, axes: SymTensor) -> SymTensor:
    if x.values is None or x.rank != 1 or axes.values not in ((0,), (-1,)):
        return SymTensor(x.shape, reason=x.reason)
    return SymTensor(x.shape, x.values[::-1])


@rule("ConcatV2")
def concat(op: Op, first: SymTensor, second: SymTensor, *more: SymTensor) -> SymTensor:
    parts = [first, second, *more]
    axis = parts.pop()
    rank = len(op.shape(next((x for x in parts if x.rank is not None), first), least=1))
    at, shapes = op.axis(axis, rank), [op.shape(x, rank) for x in parts]
    common = functools.reduce(op.same, [replaced(shape, at, 1) for shape in shapes])
    length = total(shape[at] for shape in shapes)
    return moved(replaced(common, at, length), lambda *arrays: np.concatenate(arrays, at), *parts)


@rule("Concat")
def concat_with_axis_first(
    op: Op, axis: SymTensor, first: SymTensor, *more: SymTensor
) -> RuleResult:
    return concat(op, first, *more, axis)


@rule("Pack")
def pack(op: Op, first: SymTensor, *more: SymTensor) -> SymTensor:
    parts = first, *more
    shape = functools.reduce(
        op.same, [x.shape for x in parts if x.shape is not None] or [op.shape(first)]
    )
    at = op.axis(op["axis"], len(shape) + 1)
    stacked = (*shape[:at], len(parts), *shape[at:])
    return moved(stacked, lambda *arrays: np.stack(arrays, at), *parts)


@rule("Tile")
def tile(op: Op, x: SymTensor, multiples: SymTensor) -> SymTensor:
    counts: Any = op.sizes(multiples, x.rank)
    shape = [size * count for size, count in zip(op.shape(x, len(counts)), counts, strict=True)]
    if not all(isinstance(count, int) for count in counts):
        return SymTensor(tuple(shape))
    return moved(shape, lambda array: np.tile(array, counts), x)


@rule("BroadcastTo")
def broadcast_to(op: Op, x: SymTensor, target: SymTensor) -> SymTensor:
    shape: Any = op.sizes(target)
    if x.shape is not None:
        op.shape(SymTensor(shape), least=len(x.shape))
        op.same(op.broadcast(x.shape, shape), shape)
    return moved(shape, lambda array: np.broadcast_to(array, shape), x)


def margins(op: Op, pairs: SymTensor, rank: int | None) -> list[Size]:
    """From (before, after) for each axis to their sums."""
    op.gen.equal(op.shape(pairs, 2)[1], 2)
    flat = op.sizes(pairs, None if rank is None else 2 * rank)
    return [before + after for before, after in zip(flat[::2], flat[1::2], strict=True)]


@rule("Pad PadV2 MirrorPad")
def pad(op: Op, x: SymTensor, paddings: SymTensor, value: SymTensor | None = None) -> RuleResult:
    added = margins(op, paddings, x.rank)
    shape = tuple(a + b for a, b in zip(op.shape(x, len(added)), added, strict=True))
    widths: Any = paddings.values
    room = SymTensor(shape).array()
    if not (x.values and added and widths) or room is None or {*map(type, widths)} != {int}:
        return shape
    pairs = np.reshape(widths, (-1, 2))
    # Positions are padded in place of the values. The one past the end is that of the filler.
    places: Any = np.arange(len(x.values)).reshape([n or 0 for n in x.static_shape or ()])
    if "mode" in op.attrs:
        places = np.pad(places, pairs, op["mode"].lower())
    else:
        places = np.pad(places, pairs, constant_values=len(x.values))
    filler = 0 if value is None else (value.values or (None,))[0]
    return SymTensor(shape, tuple((*x.values, filler)[place] for place in places.flat))


@rule("MirrorPadGrad")
def unpad(op: Op, x: SymTensor, paddings: SymTensor) -> SymShape:
    added = margins(op, paddings, x.rank)
    pairs = list(zip(op.shape(x, len(added)), added, strict=True))
    for size, margin in pairs:
        op.gen.at_least(size, margin)
    return tuple(size - margin for size, margin in pairs)


@rule("OneHot")
def one_hot(
    op: Op, indices: SymTensor, depth: SymTensor, on: SymTensor, off: SymTensor
) -> RuleResult:
    shape = op.shape(indices)
    at = op.axis(op["axis"], len(shape) + 1)
    return (*shape[:at], op.size(depth), *shape[at:])


@rule("Diag")
def diag(op: Op, x: SymTensor) -> SymShape:
    return op.shape(x, least=1) * 2


@rule("DiagPart")
def diag_part(op: Op, x: SymTensor) -> SymShape:
    shape = op.shape(x)
    return op.same(shape[: len(shape) // 2], shape[len(shape) // 2 :])


@rule("MatrixDiag")
def matrix_diag(op: Op, x: SymTensor) -> SymShape:
    shape = op.shape(x, least=1)
    return (*shape, shape[-1])


@rule("MatrixDiagPart")
def matrix_diag_part(op: Op, x: SymTensor) -> SymShape:
    *batch, rows, columns = op.shape(x, least=2)
    return (*batch, minimum(rows, columns))


@rule("MatrixDiagPartV2 MatrixDiagPartV3")
def matrix_diagonals(op: Op, x: SymTensor, k: SymTensor, padding: SymTensor) -> SymShape:
    *batch, rows, columns = op.shape(x, least=2)
    if len(band := op.ints(k)) not in (1, 2):
        raise invalid(f"'k' must be one or two ints, got {list(band)}")
    low, high = band[0], band[-1]
    for size, bound in [(high, low), (rows, -high), (columns, low)]:
        op.gen.at_least(size, bound)
    length = minimum(rows + min(high, 0), columns - max(low, 0))
    return (*batch, length) if low == high else (*batch, high - low + 1, length)
