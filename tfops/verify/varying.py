"""Makes further calls of a user's op from one that it takes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.schema.dtypes import is_continuous
from tfops.schema.signature import Signature
from tfops.types import Array
from tfops.verify.own_cases import Call, choices

_UNEVEN = (2, 5, 4, 6, 7, 8)  # from the last axis on, so that no two can be mixed up unseen
_VALUES_PER_ATTR = 2  # but all of those that the definition lists


class Variations:
    def __init__(
        self, signature: Signature, runs: Callable[[Call], bool], random: np.random.Generator
    ) -> None:
        self._signature, self._runs, self._random = signature, runs, random

    def uneven(self, call: Call) -> Call:
        """Gives each axis another size, as far as the op allows."""
        for axis, size in enumerate(_UNEVEN[: _rank(call)]):
            call = next(filter(self._runs, self._resized(call, ~axis, size)), call)
        return call

    def empty(self, call: Call) -> Iterator[Call]:
        """Yields a call for each axis that the op allows to have no elements."""
        for axis in range(_rank(call)):
            yield from itertools.islice(filter(self._runs, self._resized(call, ~axis, 0)), 1)

    def signed(self, call: Call) -> Call:
        """Spreads floats over (-3, 3), with every other one negative. A scalar stays as it is."""

        def spread(x: Array) -> Array:
            if not (x.ndim and is_continuous(tf.as_dtype(x.dtype))):
                return x
            signs = self._random.permutation(np.resize([3, -3], x.size)).reshape(x.shape)
            return np.asarray((x * signs).astype(x.dtype))

        return call._replace(inputs=tf.nest.map_structure(spread, call.inputs))

    def other_values(self, call: Call, name: str) -> list[Call]:
        """Returns calls in which this attr is another."""
        attr = self._signature.attrs[name]
        others = choices(attr.definition, call.attrs.get(name, attr.default))
        calls = (call._replace(attrs=call.attrs | {name: value}) for value in others)
        most = None if attr.definition.allowed_values.list.s else _VALUES_PER_ATTR
        return list(itertools.islice(filter(self._runs, calls), most))

    def _resized(self, call: Call, axis: int, size: int) -> Iterator[Call]:
        """Axes that may have to be equal change together first; then each changes on its own.

        Those are the axes in one place, counted from the end or from the start, or all of one size.
        """
        flat: list[Array] = tf.nest.flatten(call.inputs)
        axes = {(i, a): n for i, x in enumerate(flat) for a, n in enumerate(x.shape)}
        own = [(i, x.ndim + axis) for i, x in enumerate(flat) if x.ndim + axis >= 0]
        from_start = [[place for place in axes if place[1] == a] for _, a in own]
        alike = [[place for place in axes if axes[place] == axes[first]] for first in own]
        pairs = [[first, other] for first in own for other in axes if other[0] != first[0]]
        for places in dict.fromkeys(
            map(tuple, [own, *from_start, *([p] for p in own), *pairs, *alike])
        ):
            shapes = [
                [size if (i, a) in places else n for a, n in enumerate(x.shape)]
                for i, x in enumerate(flat)
            ]
            arrays = [self._like(x, shape) for x, shape in zip(flat, shapes, strict=True)]
            yield call._replace(inputs=tf.nest.pack_sequence_as(call.inputs, arrays))

    def _like(self, x: Array, shape: list[int]) -> Any:
        """Floats are drawn within their range, since repeating them would make ties."""
        if list(x.shape) == shape or not x.size or x.dtype.kind != "f":
            return np.resize(x, shape)
        return self._random.uniform(x.min(), x.max(), shape).astype(x.dtype)


def _rank(call: Call) -> int:
    return max((x.ndim for x in tf.nest.flatten(call.inputs)), default=0)
