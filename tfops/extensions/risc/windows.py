"""RiscConv and RiscPool. Both pad VALID, and work as NHWC, which is all that the CPU runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from tfops import ops
from tfops.errors import ArgumentValueError
from tfops.extensions.checks import Checks, Value
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks, sizes
from tfops.runtime.calls.operands import Operand
from tfops.runtime.insts.inst import OperandInst
from tfops.schema.traits import Trait
from tfops.shapes.context import Op
from tfops.shapes.rule import RuleResult, stock_rule
from tfops.shapes.tensor import SymTensor
from tfops.types import Array, Output

Attrs = Mapping[str, Any]


def _check_conv(checks: Checks, x: Value, filter: Value, attrs: Attrs) -> list[list[int]]:
    """Returns the strides and dilations, as NHWC."""
    checks.require_image("input", x)
    checks.require_image("filter", filter)
    return [_as_nhwc(name, attrs) for name in ("strides", "dilations")]


def _check_pool(checks: Checks, x: Value, attrs: Attrs) -> list[list[int]]:
    """Returns the window and the strides, as NHWC."""
    checks.require_image("value", x)
    return [_as_nhwc(name, attrs) for name in ("ksize", "strides")]


def _as_nhwc(attr: str, attrs: Attrs) -> list[int]:
    values, data_format = attrs.get(attr, (1, 1, 1, 1)), attrs.get("data_format", "NHWC")
    by_axis = dict(zip(data_format, values, strict=False))
    if len(values) != 4 or min(values) < 1 or (by_axis["N"], by_axis["C"]) != (1, 1):
        raise ArgumentValueError(
            f"attr {attr!r}: must be 4 positive ints in {data_format} order, with 1 for N and C; "
            f"got {list(values)}"
        )
    return [by_axis[axis] for axis in "NHWC"]


def _conv_rule(op: Op, x: SymTensor, filter: SymTensor) -> RuleResult:
    _check_conv(SymbolicChecks(op), x, filter, op.attrs)
    return stock_rule("Conv2D")(op, x, filter)


def _pool_rule(op: Op, x: SymTensor) -> RuleResult:
    _check_pool(SymbolicChecks(op), x, op.attrs)
    return stock_rule("MaxPool")(op, x)


def _conv(input: tf.Tensor, filter: tf.Tensor, *, name: str | None, **attrs: object) -> Operand:
    steps, rates = _check_conv(TensorChecks(), input, filter, attrs)

    def convolve(x: Operand, name: str | None) -> Operand:
        if max(rates) > 1:
            return _dilated(tf.convert_to_tensor(x), filter, steps, rates[1:3])
        return _valid_conv(tf.convert_to_tensor(x), filter, steps, name)

    return _in_nhwc(convolve, input, attrs["data_format"], name)


def _valid_conv(x: tf.Tensor, filter: tf.Tensor, steps: list[int], name: str | None) -> Operand:
    if x.shape.with_rank(4).as_list()[0]:
        return ops.conv2d(x, filter, strides=steps, padding="VALID", name=name)
    # oneDNN gives the convolution of an empty batch the shape of its input.
    (batch, *image, _), (*kernel, _, outputs) = sizes(x, 4), sizes(filter, 4)
    size = [(n - k) // step + 1 for n, k, step in zip(image, kernel, steps[1:3], strict=True)]
    size = [max(n, 0) if isinstance(n, int) else tf.maximum(n, 0) for n in size]
    convolved = ops.conv2d(x, filter, strides=steps, padding="VALID")
    return ops.reshape(convolved, [batch, *size, outputs])


def _dilated(x: tf.Tensor, filter: tf.Tensor, steps: list[int], rates: list[int]) -> Output:
    """Convolves each phase of the image on its own: the CPU has no dilated gradient."""
    known = x.shape[1:3]
    size = known.as_list() if known.is_fully_defined() else tf.shape(x)[1:3]
    paddings, crops = tf.required_space_to_batch_paddings(size, rates)
    phases = ops.space_to_batch_nd(x, rates, paddings)
    convolved = _valid_conv(phases.output(), filter, [1, 1, 1, 1], None)
    return ops.batch_to_space_nd(convolved, rates, crops).output()[:, :: steps[1], :: steps[2]]


def _pool(value: tf.Tensor, *, name: str | None, **attrs: object) -> Operand:
    window, steps = _check_pool(TensorChecks(), value, attrs)
    is_max = attrs["pooling_type"] == "MAX"
    stock: Callable[..., OperandInst] = ops.max_pool if is_max else ops.avg_pool

    def reduce(x: Operand, name: str | None) -> Operand:
        return stock(x, ksize=window, strides=steps, padding="VALID", name=name)

    return _in_nhwc(reduce, value, attrs["data_format"], name)


def _in_nhwc(
    apply: Callable[[Operand, str | None], Operand],
    x: tf.Tensor,
    data_format: object,
    name: str | None,
) -> Operand:
    if data_format == "NHWC":
        return apply(x, name)
    return ops.transpose(apply(ops.transpose(x, [0, 2, 3, 1]), None), [0, 3, 1, 2])


# The references.


def _conv_cases(sample: Sampler) -> Iterator[NumpyCase]:
    for data_format in ("NHWC", "NCHW"):
        for strides, dilations in [((2, 1), (1, 1)), ((1, 1), (2, 1)), ((2, 2), (2, 2))]:
            yield _conv_case(sample, data_format, strides, dilations)
    yield _conv_case(sample, "NHWC", (1, 1), (1, 1), batch=0)


def _pool_cases(sample: Sampler) -> Iterator[NumpyCase]:
    for data_format in ("NHWC", "NCHW"):
        yield _pool_case(sample, data_format, "MAX", np.max)
        yield _pool_case(sample, data_format, "AVG", np.mean)


def _conv_case(
    sample: Sampler,
    data_format: str,
    strides: Sequence[int],
    dilations: Sequence[int],
    batch: int = 1,
) -> NumpyCase:
    def convolve(x: Array, kernel: Array) -> Array:
        windows = _windows(_to(x, data_format, "NHWC"), (2, 2), strides, dilations)
        return _to(np.einsum("nhwcij,ijco->nhwo", windows, kernel), "NHWC", data_format)

    attrs = {
        "strides": _spatial(data_format, *strides),
        "dilations": _spatial(data_format, *dilations),
    }
    inputs = [
        _to(sample.distinct(batch, 5, 4, 2), "NHWC", data_format),
        sample.distinct(2, 2, 2, 3),
    ]
    return NumpyCase(convolve, inputs, {**attrs, "data_format": data_format})


def _pool_case(
    sample: Sampler, data_format: str, kind: str, reduce: Callable[..., Array]
) -> NumpyCase:
    def pool(x: Array) -> Array:
        windows = _windows(_to(x, data_format, "NHWC"), (3, 2), (2, 1), (1, 1))
        return _to(reduce(windows, (4, 5)), "NHWC", data_format)

    attrs = {"ksize": _spatial(data_format, 3, 2), "strides": _spatial(data_format, 2, 1)}
    image = _to(sample.distinct(2, 5, 3, 3), "NHWC", data_format)
    return NumpyCase(pool, [image], {**attrs, "pooling_type": kind, "data_format": data_format})


def _windows(
    x: Array, size: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Array:
    spans = tuple((taps - 1) * gap + 1 for taps, gap in zip(size, dilations, strict=True))
    view = sliding_window_view(x, spans, axis=(1, 2))
    return view[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def _to(x: Array, source: str, target: str) -> Array:
    return x.transpose([source.index(axis) for axis in target])


def _spatial(data_format: str, height: int, width: int) -> list[int]:
    return [{"H": height, "W": width}.get(axis, 1) for axis in data_format]


extend("RiscConv", _conv, _conv_rule, _conv_cases, traits=[Trait.PRODUCT, Trait.CONVOLUTION])
extend("RiscPool", _pool, _pool_rule, _pool_cases)
