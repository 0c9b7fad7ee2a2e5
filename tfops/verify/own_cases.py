"""Calls of a user's op: those that the user adds, and those made from its definition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.schema import names
from tfops.schema.protos import OpDef
from tfops.schema.signature import Arg, Signature
from tfops.types import Array
from tfops.verify import variants
from tfops.verify.trial import Case

added: dict[str, list[Case]] = defaultdict(list)  # by `testing.add_case`

FILLS = (None, 1, 2, 0, "ascending")  # None draws the values


class Call(NamedTuple):
    dtype: tf.DType  # of the op's data
    inputs: list[Any]  # an array for each argument, or a list of arrays
    attrs: dict[str, Any]  # by their names in the definition

    def values(self, signature: Signature) -> dict[str, Any]:
        """As a recipe would give them."""
        named = zip(signature.inputs, self.inputs, strict=True)
        return {arg.name: value for arg, value in named} | self.attrs

    def shown(self, signature: Signature) -> str:
        """Each array stands as its dtype and shape, and a small one of integers as its values."""

        def short(x: Array) -> str:
            is_small = x.dtype.kind in "iu" and 0 < x.size <= 4
            return f"{tf.as_dtype(x.dtype).name}{list(x.shape)}" + f" = {x.tolist()}" * is_small

        inputs = [
            f"[{', '.join(map(short, x))}]" if isinstance(x, list) else short(x)
            for x in self.inputs
        ]
        attrs = [f"{signature.attrs[key].python_name}={x!r}" for key, x in self.attrs.items()]
        return f"{names.function_name(signature.op_type)}({', '.join([*inputs, *attrs])})"


class Plan(NamedTuple):
    """A call in any dtype: a shape and one of FILLS for each argument, and some attrs."""

    shapes: tuple[tuple[int, ...], ...]
    fills: tuple[int | str | None, ...]
    attrs: Mapping[str, Any]

    def call(self, signature: Signature, dtype: tf.DType, random: np.random.Generator) -> Call:
        types = variants.type_attrs(signature.definition, dtype, False) | dict(self.attrs)
        inputs = []
        for arg, shape, fill in zip(signature.inputs, self.shapes, self.fills, strict=True):
            count = max(signature.attrs[arg.length_attr].minimum or 0, 2) if arg.is_list else 1
            kind = arg.dtype or types.get(arg.type_attr, dtype)
            arrays = [_filled(random, kind, shape, fill, kind != dtype) for _ in range(count)]
            inputs.append(arrays if arg.is_list else arrays[0])
        attrs = {
            name: types[name] if name in types else next(choices(attr.definition), NotImplemented)
            for name, attr in signature.passed_attrs.items()
            if name in self.attrs or not attr.has_default
        }
        return Call(dtype, inputs, attrs)


def can_make(signature: Signature) -> bool:
    """Whether the op takes and gives plain tensors, and no functions."""
    args = (*signature.inputs, *signature.outputs)
    has_handle = any(arg.dtype in (tf.resource, tf.variant) for arg in args)
    return not (has_handle or signature.has_ref or signature.function_attrs)


def given(signature: Signature, dtype: tf.DType, values: Mapping[str, Any], seed: int) -> Call:
    """What `values` leave out is made up."""
    count = len(signature.inputs)
    plan = Plan(((3, 3),) * count, (None,) * count, {})
    made = plan.call(signature, dtype, np.random.default_rng(seed))

    def chosen(arg: Arg, own: Any) -> Any:
        if arg.name not in values:
            return own
        return [*values[arg.name]] if arg.is_list else values[arg.name]

    attrs = made.attrs | {key: values[key] for key in signature.passed_attrs if key in values}
    return Call(dtype, [*map(chosen, signature.inputs, made.inputs)], attrs)


def choices(attr: OpDef.AttrDef, usual: Any = None) -> Iterator[Any]:
    """Yields values that an attr might take, other than the `usual` one."""
    found: Sequence[Any] = []
    if allowed := attr.allowed_values.list.s or attr.allowed_values.list.type:
        found = [x.decode() if isinstance(x, bytes) else tf.as_dtype(x) for x in allowed]
        found = found if attr.type in ("string", "type") else [[x] for x in found]
    elif attr.type == "bool":
        found = [False, True]
    elif attr.type == "float":
        is_plain = usual and np.isfinite(usual)
        found = [usual * 0.75, usual * 1.5] if is_plain else [0.25, 2.0]
    elif attr.type == "int":
        near = [2, 1, 3, 4, 0] if usual is None else [usual + 1, usual + 2, usual - 1, 2 * usual]
        found = [max(n, attr.minimum) if attr.has_minimum else n for n in near]
    elif attr.type in ("list(int)", "list(float)", "shape"):
        one = 1.0 if "float" in attr.type else 1
        lengths = sorted(range(1, 6), key=lambda n: (n < attr.minimum, n != 2))
        is_known = usual and None not in usual
        found = [[n * one] * length for n in (1, 2) for length in lengths]
        if is_known:  # the first and the last of an image's four often have to stay
            inner = [usual[0], *(n + one for n in usual[1:-1]), usual[-1]][: len(usual)]
            found = [[n + one for n in usual], inner]
    elif attr.type == "string" and usual is None:
        found = ["a"]
    usual = list(usual) if isinstance(usual, tuple) else usual
    yield from (x for index, x in enumerate(found) if x != usual and x not in found[:index])


def _filled(
    random: np.random.Generator,
    dtype: tf.DType,
    shape: Sequence[int],
    fill: int | str | None,
    may_index: bool,
) -> Array:
    drawn = variants.random_array(random, dtype, shape)
    if fill is None or dtype in (tf.string, tf.bool) or dtype.is_quantized:
        return np.asarray(drawn % 2) if dtype.is_integer and may_index else drawn
    values = np.arange(drawn.size).reshape(shape) if fill == "ascending" else np.full(shape, fill)
    return values.astype(drawn.dtype)
