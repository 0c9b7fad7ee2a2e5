"""One op as work to be timed: in our three ways, and in torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import torch

from benchmarks.timing import Result
from benchmarks.vision.racing import Work, race

WAYS = ("eager", "static", "open")  # the last two in a tf.function; `open` with an unknown batch
_WEIGHT = 2  # the place of the one input that has no batch axis


def ours(
    function: Callable[..., Any], arrays: Sequence[Any], backward: bool, way: str = "eager"
) -> Work:
    inputs = [tf.constant(array) for array in arrays]
    specs = [
        tf.TensorSpec([x.shape[0] if way != "open" or i == _WEIGHT else None, *x.shape[1:]])
        for i, x in enumerate(inputs)
    ]

    def forward(*tensors: tf.Tensor) -> Any:
        return function(*tensors).out()

    def both_ways(seed: tf.Tensor, *tensors: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            out = forward(*tensors)
        # With the result, or a graph would leave the forward pass out.
        return out, tape.gradient(out, tensors, seed)

    compute: Callable[..., Any] = forward
    if backward:
        shape = _traced(forward, specs).output_shapes
        compute, specs = both_ways, [tf.TensorSpec(shape), *specs]
        inputs.insert(0, tf.ones([len(arrays[:_WEIGHT][-1]), *shape[1:]]))
    return partial(compute if way == "eager" else _traced(compute, specs), *inputs)


def _traced(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def _empty_call() -> Work:
    return partial(_traced(lambda x: x, [tf.TensorSpec([1])]), tf.zeros([1]))


def in_torch(function: Callable[..., Any], arrays: Sequence[Any], backward: bool) -> Work:
    inputs = [torch.tensor(array, requires_grad=backward) for array in arrays]
    seed: list[Any] = []

    def work() -> Any:
        out = function(*inputs)
        if not backward:
            return out
        seed[:] = seed or [torch.ones_like(out)]
        return out.detach(), torch.autograd.grad(out, inputs, seed[0])

    return work


def against(
    what: str,
    function: Callable[..., Any],
    arrays: Sequence[Any],
    backward: bool,
    peer: Callable[[], Work],
    limit: float,
    less_empty: bool = False,
) -> Result:
    """The peer's time over that of our slowest way."""
    sides: dict[str, Callable[[], Work]] = {
        way: partial(ours, function, arrays, backward, way) for way in WAYS
    }
    sides["peer"] = peer
    if less_empty:
        sides["empty"] = _empty_call
    found = race(sides)
    for way in WAYS:
        for mine, theirs in zip(found[way].outputs, found["peer"].outputs, strict=True):
            # A position that is whole within rounding may take the slope of either side.
            assert np.mean(abs(mine - theirs) > 1e-3 * abs(theirs).max()) < 1e-3
    empty, theirs = found["empty"].seconds if less_empty else 0, found["peer"].seconds
    listed = ", ".join(f"{way} {found[way].seconds * 1e3:.1f}" for way in WAYS)
    listed += f", less {empty * 1e3:.1f}," * less_empty
    spread = max(finish.spread for finish in found.values())
    detail = f"{listed} against {theirs * 1e3:.1f} ms, spread {spread:.0%}"
    slowest = max(found[way].seconds for way in WAYS) - empty
    return Result(what, theirs / slowest, "x", limit, True, detail)


def against_torch(
    what: str,
    function: Callable[..., Any],
    theirs: Callable[..., Any],
    arrays: Sequence[Any],
    limits: tuple[float, float],
    less_empty: bool = False,
) -> Iterator[Result]:
    """`limits` are for the forward pass alone, and for both ways."""
    forward, both = (partial(in_torch, theirs, arrays, backward) for backward in (False, True))
    yield against(
        f"{what} forward / torch", function, arrays, False, forward, limits[0], less_empty
    )
    yield against(f"{what} both ways / torch", function, arrays, True, both, limits[1])
