"""Feeds as samples: those of several files, or of more rows than an input's fixed batch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.execution.backend import Backend
from tfops.execution.inputs import files
from tfops.execution.inputs.files import Samples
from tfops.execution.options import Options


def split(model: Backend, options: Options) -> list[Mapping[str, object]]:
    """Returns the feeds of each sample. One that fits its input as it is goes to them all."""
    parts_by_key: dict[str, list[object]] = {}
    feeds = files.read_all(model, options)
    for key, value in feeds.items():
        listed = value if isinstance(value, Samples) else [value]
        parts = [part for each in listed for part in _parts(model, options, key, each)]
        if len(parts) > 1:
            parts_by_key[key] = parts
        else:
            feeds[key] = parts[0]
    if len(counts := {len(parts) for parts in parts_by_key.values()}) > 1:
        shown = ", ".join(f"{key!r} has {len(parts)}" for key, parts in parts_by_key.items())
        raise FeedError(f"the feeds differ in their numbers of samples: {shown}")
    return [
        {**feeds, **{key: parts[index] for key, parts in parts_by_key.items()}}
        for index in range(counts.pop())
    ] if parts_by_key else [feeds]  # fmt: skip


def joined(model: Backend, options: Options) -> Mapping[str, object]:
    """Returns the feeds for one run, in which the samples of an input are one batch."""
    feeds = files.read_all(model, options)
    for key, value in feeds.items():
        if isinstance(value, Samples):
            shapes = [_shape(model, name) for name in _tensors(model, key)]
            is_alike = value[0].ndim and len({each.shape[1:] for each in value}) == 1
            if not (is_alike and any(own.rank is None or own[0] is None for own in shapes)):
                raise FeedError(
                    f"the {len(value)} samples of {key!r} make no batch; give one file for a run"
                )
            feeds[key] = np.concatenate(value)
    return feeds


def opened(model: Backend, options: Options) -> Options | None:
    """Returns options that draw, from their own elements, the feeds whose sizes are open."""
    like = {
        key: value
        for key, value in options.feeds.items()
        if isinstance(value, np.ndarray) and value.size and value.ndim
        for shape in (_shape(model, name) for name in _tensors(model, key))
        if shape.rank and not shape.is_fully_defined()
    }
    kept = {key: value for key, value in options.feeds.items() if key not in like}
    return options._replace(feeds=kept, like=like) if like else None


def _tensors(model: Backend, name: str) -> set[str]:
    """The dense inputs that a key or a tensor's name stands for."""
    found = ((each, each.input_key(name)) for each in model.signatures.values() if model.analysis)
    return {each.inputs[key] for each, key in found if key and key not in each.input_parts}


def _shape(model: Backend, tensor: str) -> tf.TensorShape:
    assert model.analysis is not None
    return model.analysis.graph.tensor(tensor).get_shape()


def _parts(model: Backend, options: Options, key: str, value: object) -> list[object]:
    """Records for an input of one string are samples too."""
    if not isinstance(value, np.ndarray):
        return [value]
    ranks = {_shape(model, name).rank for name in _tensors(model, key)}
    if ranks == {0} and value.ndim == 1 and value.dtype == object and len(value):
        return [np.array(each, object) for each in value]
    if not (batch := _batch(model, options, key, value.shape)):
        return [value]
    if len(value) % batch:
        raise FeedError(f"{key!r} has {len(value)} rows, which are no batches of {batch}")
    return list(np.split(value, len(value) // batch))


def _batch(model: Backend, options: Options, key: str, shape: tuple[int, ...]) -> int:
    """The fixed batch that a feed of this shape exceeds, or 0 if an input takes it whole."""
    batches = []
    for own in (_shape(model, name) for name in _tensors(model, key)):
        stated = options.shapes.get(key)
        batch = stated[0] if stated and isinstance(stated[0], int) else own.rank and own[0]
        if not (batch and shape and shape[0] > batch and own[1:].is_compatible_with(shape[1:])):
            return 0
        batches.append(batch)
    return min(batches, default=0)
