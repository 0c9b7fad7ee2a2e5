"""Splits feeds that have more rows than their inputs' fixed batch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.execution.backend import Backend
from tfops.execution.options import Options


def split(model: Backend, options: Options) -> list[Mapping[str, object]]:
    """Returns the feeds of each sample. One that fits its input as it is goes to them all."""
    parts_by_key: dict[str, list[object]] = {}
    for key, value in options.feeds.items():
        if isinstance(value, np.ndarray) and (batch := _batch(model, options, key, value.shape)):
            if len(value) % batch:
                raise FeedError(f"{key!r} has {len(value)} rows, which are no batches of {batch}")
            parts_by_key[key] = list(np.split(value, len(value) // batch))
    if len(counts := {len(parts) for parts in parts_by_key.values()}) > 1:
        listed = ", ".join(f"{key!r} has {len(parts)}" for key, parts in parts_by_key.items())
        raise FeedError(f"the feeds differ in their numbers of samples: {listed}")
    return [
        {**options.feeds, **{key: parts[index] for key, parts in parts_by_key.items()}}
        for index in range(counts.pop())
    ] if parts_by_key else [options.feeds]  # fmt: skip


def _batch(model: Backend, options: Options, key: str, shape: tuple[int, ...]) -> int:
    """The fixed batch that a feed of this shape exceeds, or 0 if an input takes it whole."""
    graph, batches = model.analysis and model.analysis.graph, []
    found = ((each, each.input_key(key)) for each in model.signatures.values() if graph)
    for name in {each.inputs[k] for each, k in found if k and k not in each.input_parts}:
        own = tf.TensorShape(graph.tensor(name).symbolic.static_shape)  # type: ignore[union-attr]
        stated = options.shapes.get(key)
        batch = stated[0] if stated and isinstance(stated[0], int) else own.rank and own[0]
        if not (batch and shape and shape[0] > batch and own[1:].is_compatible_with(shape[1:])):
            return 0
        batches.append(batch)
    return min(batches, default=0)
