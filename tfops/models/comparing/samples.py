"""Splits feeds that have more rows than their inputs' fixed batch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.models.comparing.backends import Backend
from tfops.models.comparing.planning import Options


def of(model: Backend, options: Options) -> list[Mapping[str, object]]:
    """Returns the feeds of each sample. One that fits its input as it is goes to them all."""
    split: dict[str, list[object]] = {}
    for key, value in options.feeds.items() if isinstance(options.feeds, Mapping) else ():
        if isinstance(value, np.ndarray) and (batch := _batch(model, options, key, value.shape)):
            if len(value) % batch:
                raise FeedError(f"{key!r} has {len(value)} rows, which are no batches of {batch}")
            split[key] = list(np.split(value, len(value) // batch))
    if len(counts := {len(parts) for parts in split.values()}) > 1:
        listed = ", ".join(f"{key!r} has {len(parts)}" for key, parts in split.items())
        raise FeedError(f"the feeds differ in their numbers of samples: {listed}")
    return [
        {**options.feeds, **{key: parts[index] for key, parts in split.items()}}
        for index in range(counts.pop())
    ] if split else [options.feeds]  # fmt: skip


def _batch(model: Backend, options: Options, key: str, shape: tuple[int, ...]) -> int:
    """The fixed batch that a feed of this shape exceeds, or 0 if an input takes it whole."""
    graph, batches = model.analysis and model.analysis.graph, []
    offered = (s.inputs.get(k) for s in model.signatures.values() for k in (key, f"{key}:0"))
    for name in {info.name for info in offered if info and info.name} if graph else ():
        own = tf.TensorShape(graph.tensor(name).symbolic.static_shape)  # type: ignore[union-attr]
        stated = options.shapes.get(key) if isinstance(options.shapes, Mapping) else None
        batch = stated[0] if stated and isinstance(stated[0], int) else own.rank and own[0]
        if not (batch and shape and shape[0] > batch and own[1:].is_compatible_with(shape[1:])):
            return 0
        batches.append(batch)
    return min(batches, default=0)
