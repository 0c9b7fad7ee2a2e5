"""Makes calls of a user's op from its definition alone."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.schema.dtypes import is_continuous
from tfops.schema.signature import Signature
from tfops.verify import variants

_RANKS = (2, 1, 0, 3, 4)  # in the order in which they are tried
_MOST_RANKS = 125  # combinations
_UNEVEN = (2, 5, 4, 6)  # sizes, so that a shape function cannot mix up two axes unseen


class Call(NamedTuple):
    dtype: tf.DType  # of the op's data
    inputs: list[Any]  # an array for each argument, or a list of arrays
    attrs: dict[str, Any]  # by their names in the definition

    def values(self, signature: Signature) -> dict[str, Any]:
        """As a recipe would give them."""
        named = zip(signature.inputs, self.inputs, strict=True)
        return {arg.name: value for arg, value in named} | self.attrs


def can_make(signature: Signature) -> bool:
    """Whether the op takes and gives plain tensors, and no functions."""
    args = (*signature.inputs, *signature.outputs)
    has_handle = any(arg.dtype in (tf.resource, tf.variant) for arg in args)
    return not (has_handle or signature.has_ref or signature.function_attrs)


def given(signature: Signature, dtype: tf.DType, values: Mapping[str, Any], seed: int) -> Call:
    """What `values` leave out is made up."""
    shapes = [(3, 3)] * len(signature.inputs)
    made = _call(signature, dtype, shapes, np.random.default_rng(seed), varied=False)
    inputs = [
        own if arg.name not in values else [*values[arg.name]] if arg.is_list else values[arg.name]
        for arg, own in zip(signature.inputs, made.inputs, strict=True)
    ]
    attrs = made.attrs | {key: values[key] for key in signature.passed_attrs if key in values}
    return Call(dtype, inputs, attrs)


def calls(
    signature: Signature, dtypes: Sequence[tf.DType], seed: int, runs: Callable[[Call], bool]
) -> Iterator[Call]:
    """Yields calls with each dtype; then with uneven sizes, both signs, and other attrs.

    The inputs have the first ranks that the op `runs` with.
    """
    random = np.random.default_rng(seed)

    def square(ranks: Sequence[int], dtype: tf.DType, varied: bool = False) -> Call:
        return _call(signature, dtype, [(3,) * rank for rank in ranks], random, varied)

    choices = [*itertools.islice(itertools.product(_RANKS, repeat=len(signature.inputs)), 5**5)]
    choices.sort(key=lambda ranks: sum(map(_RANKS.index, ranks)))
    working = (ranks for ranks in choices[:_MOST_RANKS] if runs(square(ranks, dtypes[0])))
    ranks = next(working, choices[0])
    yield from (square(ranks, dtype) for dtype in dtypes)
    uneven = [_UNEVEN[:rank][::-1] for rank in ranks]  # alike at the end, as for broadcasting
    yield _call(signature, dtypes[0], uneven, random, varied=False)
    for varied in [False, True][: 1 + variants.can_vary(signature.definition)]:
        plain = square(ranks, dtypes[0], varied)
        yield plain._replace(
            inputs=tf.nest.map_structure(lambda x: _signed(x, random), plain.inputs)
        )


def _call(
    signature: Signature,
    dtype: tf.DType,
    shapes: Sequence[Sequence[int]],
    random: np.random.Generator,
    varied: bool,
) -> Call:
    types = variants.type_attrs(signature.definition, dtype, varied)
    inputs = []
    for arg, shape in zip(signature.inputs, shapes, strict=True):
        count = max(signature.attrs[arg.length_attr].minimum or 0, 2) if arg.is_list else 1
        kind = arg.dtype or types.get(arg.type_attr, dtype)
        arrays = [variants.random_array(random, kind, shape) for _ in range(count)]
        if kind.is_integer and kind != dtype:  # perhaps indices
            arrays = [np.asarray(x % 2) for x in arrays]
        inputs.append(arrays if arg.is_list else arrays[0])
    attrs: dict[str, Any] = {}
    for name, attr in signature.passed_attrs.items():
        if name in types and (varied or not attr.has_default):
            attrs[name] = types[name]
        elif not attr.has_default:
            attrs[name] = variants.required(attr.definition, varied)
        elif varied:
            attrs |= variants.away_from_default(attr.definition)
    return Call(dtype, inputs, attrs)


def _signed(x: Any, random: np.random.Generator) -> Any:
    """Spreads floats over (-3, 3), with every other one negative. A scalar stays as it is."""
    if not (x.ndim and is_continuous(tf.as_dtype(x.dtype))):
        return x
    signs = random.permutation(np.resize([3, -3], x.size)).reshape(x.shape)
    return (x * signs).astype(x.dtype)
