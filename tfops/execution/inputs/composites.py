"""Sparse and ragged inputs: drawn, made from dense arrays, and stored as their parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.ir import GraphIr
from tfops.models import signature_defs
from tfops.models.signatures import Signature
from tfops.schema.protos import TensorInfo
from tfops.types import Array

_OPEN_SIZE = 5


class Drawer:
    def __init__(self, graph: GraphIr, signature: Signature, key: str) -> None:
        self._info = info = signature.definition.inputs[key]
        if not (signature_defs.is_sparse(info) or signature_defs.is_ragged(info)):
            raise FeedError(f"the input {key!r} is of a composite type; give it a value")
        self._parts = [graph.tensor(name).get_shape() for name in signature.input_parts[key]]

    def draw(
        self, random: np.random.Generator, rows: int, is_even: bool, draw: Callable[[int], Array]
    ) -> object:
        """`draw` gives so many values. If it `is_even`, each row has just one."""
        stated = _dense_shape(self._info)
        if signature_defs.is_sparse(self._info):
            rank = stated.rank or (self._parts[0].rank and self._parts[0][1]) or 2
            sizes = stated.with_rank(rank).as_list()
            shape = [sizes[0] or rows, *(n or (1 if is_even else _OPEN_SIZE) for n in sizes[1:])]
            is_set = random.random(shape) < 0.5
            if is_even:
                is_set = np.zeros(shape, bool)
                is_set.reshape(shape[0], -1)[:, 0] = True
            indices = np.argwhere(is_set)
            return tf.compat.v1.SparseTensorValue(indices, draw(len(indices)), np.array(shape))
        splits, count = [], (stated.rank and stated[0]) or rows
        for _ in self._parts[1:]:
            lengths = np.ones(count, int) if is_even else random.integers(0, _OPEN_SIZE, count)
            splits.append(np.concatenate([[0], np.cumsum(lengths)]))
            count = int(lengths.sum())
        inner = [n or _OPEN_SIZE for n in self._parts[0][1:]] if self._parts[0].rank else []
        values = draw(count * int(np.prod(inner))).reshape([count, *inner])
        return signature_defs.joined(self._info, [values, *splits])


def _dense_shape(info: TensorInfo) -> tf.TensorShape:
    if info.HasField("coo_sparse"):
        return tf.TensorShape(info.tensor_shape) if info.tensor_shape.dim else tf.TensorShape(None)
    state = info.composite_tensor.type_spec.type_state.tuple_value.values
    return tf.TensorShape(state[0].tensor_shape_value)


def gathered(feeds: Mapping[str, Any], signature: Signature) -> dict[str, Any]:
    """Joins the arrays `key[0]`, `key[1]` and so on. For a sparse input, a dense one will do."""
    found = dict(feeds)
    for key, names in signature.input_parts.items():
        info, keys = signature.definition.inputs[key], [f"{key}[{i}]" for i in range(len(names))]
        if all(each in found for each in keys):
            found[key] = signature_defs.joined(info, [found.pop(each) for each in keys])
        elif isinstance(dense := found.get(key), np.ndarray) and signature_defs.is_sparse(info):
            is_set = dense.astype(object).astype(bool)
            found[key] = signature_defs.joined(
                info, [np.argwhere(is_set), dense[is_set], np.array(dense.shape)]
            )
    return found
