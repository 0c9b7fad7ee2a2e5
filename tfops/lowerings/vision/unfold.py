"""Unfold. Windows start and end on multiples of gcd(size, step), so whole runs are copied."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentValueError, ShapeError
from tfops.lowerings import fusion
from tfops.lowerings.checks import Size, sizes, static
from tfops.runtime.inst import describe
from tfops.runtime.lowering import Tensors, lowers, with_gradient

_INT32_MAX = 2**31 - 1
# Where at most so many windows overlap, gathering their gradients beats scattering them.
_FEW_OVERLAPS = 8


@lowers("Unfold")
def unfold(input: tf.Tensor, *, dim: int, size: int, step: int, name: str | None) -> Any:
    rank = input.shape.rank
    if rank is None:
        raise ShapeError("argument 'input': its rank must be known; give it one by ensure_shape")
    if not -rank <= dim < rank:
        raise ArgumentValueError(
            f"attr 'dim': must be from {-rank} to {rank - 1} for {describe(input)}, got {dim}"
        )
    if size > _INT32_MAX:
        raise ArgumentValueError(f"attr 'size': must be at most {_INT32_MAX}, got {size}")
    # No axis is so long that a larger step would give other windows.
    options = {"dim": dim % rank, "size": size, "step": min(step, _INT32_MAX)}

    def backward(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor]:
        return [fusion.call(_backward, inputs[0], tf.convert_to_tensor(grads[0]), **options)]

    return with_gradient(partial(fusion.call, _forward, input, **options), [input], backward, name)


class _Layout:
    """The input as [outer, length, inner], and its axis as runs."""

    def __init__(self, x: tf.Tensor, dim: int, size: int, step: int) -> None:
        self.shape = sizes(x)
        self.outer, self.inner = math.prod(self.shape[:dim]), math.prod(self.shape[dim + 1 :])
        self.length = self.shape[dim]
        count = (self.length - size) // step + 1
        self.windows: Size = max(count, 0) if isinstance(count, int) else tf.maximum(count, 0)
        self.run = math.gcd(size, step)
        self.runs = self.length // self.run
        self.size, self.step = size // self.run, step // self.run  # in runs
        self.overlaps = -(-size // step)

    def sources(self) -> tf.Tensor:
        """The runs of each window in turn."""
        starts = ops.mul(ops.range(0, self.windows, 1), self.step).z()
        return ops.reshape(starts[:, None] + ops.range(0, self.size, 1).output(), [-1]).output()

    def copies(self) -> tf.Tensor:
        """[overlap, run]: where a run stands in `sources`, or else the place after the last."""
        runs = ops.range(0, self.runs, 1).output()
        windows = runs // self.step - ops.range(0, self.overlaps, 1).output()[:, None]
        places = runs - windows * self.step
        held = (windows >= 0) & (windows < self.windows) & (places < self.size)
        return tf.where(held, windows * self.size + places, self.windows * self.size)


# Indices and last reshapes stay outside the fused blocks, where XLA would divide for each element.


def _forward(x: tf.Tensor, *, dim: int, size: int, step: int) -> tf.Tensor:
    at = _Layout(x, dim, size, step)
    sources = at.sources()
    covered = ops.reshape(x, [at.outer, at.length, at.inner]).output()[:, : at.runs * at.run]
    with fusion.fused(x):
        runs = ops.reshape(covered, [at.outer, at.runs, at.run * at.inner])
        picked = ops.gather_v2(runs, sources, 1)
    windows: Any = ops.reshape(picked, [at.outer, at.windows, size, at.inner])
    if dim < len(at.shape) - 1:
        windows = ops.transpose(windows, [0, 1, 3, 2])
    shape = [*at.shape[:dim], at.windows, *at.shape[dim + 1 :], size]
    out = ops.reshape(windows, shape).output()
    out.set_shape(static(shape))
    return out


def _backward(x: tf.Tensor, grad: tf.Tensor, *, dim: int, size: int, step: int) -> tf.Tensor:
    at = _Layout(x, dim, size, step)
    windows = ops.transpose(ops.reshape(grad, [at.outer, at.windows, at.inner, size]), [0, 1, 3, 2])
    runs = ops.reshape(windows, [at.outer, at.windows * at.size, at.run * at.inner]).output()
    if at.overlaps <= _FEW_OVERLAPS:
        copies = at.copies()
        with fusion.fused(grad):
            found = ops.gather_v2(ops.pad(runs, [[0, 0], [0, 1], [0, 0]]), copies, 1)
            summed = fusion.sum_in_parts(found, 1, at.overlaps)
    else:
        sources = at.sources()
        with fusion.fused(grad):
            by_run = ops.unsorted_segment_sum(ops.transpose(runs, [1, 0, 2]), sources, at.runs)
            summed = ops.transpose(by_run, [1, 0, 2])
    covered = ops.reshape(summed, [at.outer, at.runs * at.run, at.inner])
    whole = ops.pad(covered, [[0, 0], [0, at.length - at.runs * at.run], [0, 0]])
    return ops.reshape(whole, at.shape).output()
