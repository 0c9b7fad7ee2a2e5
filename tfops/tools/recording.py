"""Runs a model once, with the care that suits a stranger's, and on inputs that may be drawn."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import tensorflow as tf

from tfops.execution import recorded
from tfops.execution.backend import Feeds, Results
from tfops.execution.inputs import batches
from tfops.execution.inputs.planning import run_once
from tfops.execution.options import Arrays, Options, Ranges, Shapes
from tfops.execution.session_backend import SessionBackend, Settings
from tfops.execution.usage import about_fallbacks
from tfops.models import io_nodes, signatures
from tfops.models.data import ModelData
from tfops.schema import npz
from tfops.schema.text import printable
from tfops.types import Array


class RunOptions(TypedDict, total=False):
    """What `record`, `profile` and `check_finite` take besides their feeds."""

    signature: str | None
    shapes: Shapes | None
    ranges: Ranges | None
    seed: int
    device: str | None
    jit: bool
    allow_io: bool


@dataclass(frozen=True)
class Recording:
    """The result of `Model.record`. It prints as `tfops run` does.

    Attributes:
        feeds: All the inputs of the run, by key.
        drawn: The keys of those that were drawn at random.
        arrays: The outputs by key, and each drawn input as `input/KEY`. `compare` takes this as
            `expect`.
        place: Where it ran, such as "on the CPU" or "on GPU:0".
        fell_back: The nodes that ran on the CPU, although there is a GPU for the model.
    """

    feeds: Mapping[str, Any] = field(repr=False)
    drawn: Sequence[str]
    arrays: Mapping[str, Array] = field(repr=False)
    place: str = "on the CPU"
    fell_back: Sequence[str] = ()

    def __str__(self) -> str:
        lines, drawn = [], npz.flattened({key: self.feeds[key] for key in self.drawn})
        for key, array in list(self.arrays.items())[: len(self.arrays) - len(drawn)]:
            shown = " ".join(np.array2string(array.ravel(), precision=5, threshold=8).split())
            lines.append(f"{key}: {tf.as_dtype(array.dtype).name}{list(array.shape)} {shown[:200]}")
        if self.drawn:
            lines.append(f"These inputs were drawn at random: {', '.join(self.drawn)}")
        lines += [f"It ran {self.place}.", *about_fallbacks(self.fell_back)]
        return "\n".join(map(printable, lines))


class FirstRun(NamedTuple):
    backend: SessionBackend
    signature: str
    feeds: Feeds
    results: Results
    drawn: list[str]


def record(model: ModelData, feeds: Arrays | None, **options: Unpack[RunOptions]) -> Recording:
    backend, _, whole, results, drawn = first_run(model, feeds, **options)
    arrays = recorded.as_arrays(results, {key: whole[key] for key in drawn})
    return Recording(whole, drawn, arrays, backend.place, backend.fell_back)


def first_run(
    model: ModelData,
    feeds: Arrays | None,
    is_served: bool = False,
    /,
    *,
    signature: str | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
    seed: int = 0,
    device: str | None = None,
    jit: bool = False,
    allow_io: bool = False,
) -> FirstRun:
    options = Options.of(feeds, shapes, ranges, signature=signature, seed=seed)
    io_nodes.warn_of_io(model, allow_io)
    settings = Settings(device, jit, allow_io, is_optimised=is_served, copies_weights=is_served)
    backend = SessionBackend(model, settings)
    options = options._replace(feeds=batches.joined(backend, options))
    name, whole, results = run_once(backend, options)
    for note in backend.notes:
        warnings.warn(note, stacklevel=4)
    given = signatures.by_key(options.feeds, model.signatures[name])
    return FirstRun(backend, name, whole, results, [key for key in whole if key not in given])
