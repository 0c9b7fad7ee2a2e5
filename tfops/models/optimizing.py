"""Freezes and simplifies a model, and checks the result against the original."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfops.errors import GraphError
from tfops.ir import GraphIr, passes
from tfops.models import freezing, narrowing, transforming
from tfops.models.comparing import comparison, lite
from tfops.models.comparing.backends import Backend, SessionBackend, Settings
from tfops.models.comparing.feeds import require_room
from tfops.models.comparing.planning import Options
from tfops.models.comparing.report import Comparison
from tfops.models.contents import Contents
from tfops.models.reading.files import Stored


class Target(NamedTuple):
    dtype: tf.DType | None = None
    tflite: bool = False  # whether it may use only what TensorFlow Lite has built in
    is_lite_file: bool = (
        False  # whether the converted file is the result, and so is what is checked
    )


class Optimized(NamedTuple):
    contents: Contents
    lite: bytes  # empty unless the target is TensorFlow Lite
    comparison: Comparison
    notes: list[str]


def optimized(
    contents: Contents,
    target: Target,
    options: Options,
    allow_io: bool = False,
    stored: Stored | None = None,
    progress: comparison.Progress | None = None,
) -> Optimized:
    """`options.shapes` also narrow the result. `stored` is the file that `contents` came from."""
    for key, shape in options.shapes.items():
        require_room(key, shape, tf.int8)
    original = result = narrowing.with_shapes(contents, options.shapes)
    notes = []
    try:
        result = freezing.frozen(original)
    except GraphError as error:
        notes.append(f"The variables stay, since {error}.")
    steps: list[Callable[[GraphIr], GraphIr]] = [passes.simplify]
    steps += [passes.for_tflite, passes.simplify] if target.tflite else []
    steps += [functools.partial(passes.cast_floats, dtype=target.dtype)] if target.dtype else []
    for step in steps:
        result = transforming.with_graph(result, step(result.graph))
    content = lite.converted(result) if target.tflite else b""

    plain, options = Settings(allow_io=allow_io), options._replace(shapes={})
    reference = SessionBackend(original, plain, stored)
    other: Backend = (
        lite.LiteFile(content) if target.is_lite_file else SessionBackend(result, plain)
    )
    found = comparison.compared(reference, other, options, progress)
    if found.ok and not target.is_lite_file:
        del other  # and its session
        found = _as_served(found, reference, original, result, options, plain)
    return Optimized(result, content, found, notes)


def _as_served(
    found: Comparison,
    reference: Backend,
    original: Contents,
    result: Contents,
    options: Options,
    plain: Settings,
) -> Comparison:
    """Runs the result once under TensorFlow's default optimiser, as a server will.

    What that optimiser does to the original too is no fault of the result.
    """

    def served(contents: Contents) -> Comparison:
        backend = SessionBackend(contents, plain._replace(is_optimised=True))
        return comparison.compared(reference, backend, options._replace(trials=1))

    if (wrong := served(result)).ok:
        return found
    if served(original).ok:
        note = "The result differs only under TensorFlow's default optimiser, which a server uses."
        return dataclasses.replace(wrong, notes=(*wrong.notes, note))
    note = "TensorFlow's default optimiser changes the results of both models."
    return dataclasses.replace(found, notes=(*found.notes, note))
