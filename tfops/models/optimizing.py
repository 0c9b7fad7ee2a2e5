"""Freezes and simplifies a model, and checks the result against the original."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import tensorflow as tf

from tfops.errors import ArgumentValueError, GraphError
from tfops.ir import GraphIr, Pipeline, PipelineResult, StepReport, passes
from tfops.ir.rewriting.pipelines import Step, run_once
from tfops.models import freezing, narrowing, transforming
from tfops.models.comparing import comparison, lite
from tfops.models.comparing.backends import Backend, SessionBackend, Settings
from tfops.models.comparing.feeds import require_room
from tfops.models.comparing.planning import Options
from tfops.models.comparing.report import Comparison
from tfops.models.contents import Contents
from tfops.models.reading.files import Stored
from tfops.types import DTypeLike


class Target(NamedTuple):
    passes: Sequence[Step] = ()
    constants: Mapping[str, object] = MappingProxyType({})
    dtype: DTypeLike[object] | None = None
    tflite: bool = False  # whether it may use only what TensorFlow Lite has built in
    is_lite_file: bool = False  # whether the converted file is the result, and so is checked


class Optimized(NamedTuple):
    contents: Contents
    lite: bytes  # empty unless the target is TensorFlow Lite
    comparison: Comparison
    steps: PipelineResult
    notes: list[str]
    culprit: str | None  # the first pass after which the model differs


def optimized(
    contents: Contents,
    target: Target,
    options: Options,
    allow_io: bool = False,
    stored: Stored | None = None,
    progress: comparison.Progress | None = None,
) -> Optimized:
    """`options.shapes` also narrow the result. `stored` is the file that `contents` came from."""
    if target.tflite and target.dtype is not None:
        raise ArgumentValueError("TensorFlow Lite's built-in ops compute in float32; give no dtype")
    for key, shape in options.shapes.items():
        require_room(key, shape, tf.int8)
    original = narrowing.with_constants(
        narrowing.with_shapes(contents, options.shapes), target.constants
    )
    start, notes = original, []
    try:
        start = freezing.frozen(original)
    except GraphError as error:
        notes.append(f"The variables stay, since {error}.")
    stages, graph, reports = [("freeze", start.graph)], start.graph, list[StepReport]()
    for step in _steps(target):
        if isinstance(step, Pipeline):
            done = step.run(graph, lambda *stage: stages.append(stage))
            graph, reports = done.graph, [*reports, *done.steps]
        else:
            graph, report = run_once(step, graph, lambda *stage: stages.append(stage))
            reports.append(report)
    result = transforming.with_graph(start, graph)
    content = lite.converted(result) if target.tflite else b""

    plain, options = Settings(allow_io=allow_io), options._replace(shapes={})
    reference = SessionBackend(original, plain, None if target.constants else stored)
    other: Backend = (
        lite.LiteFile(content) if target.is_lite_file else SessionBackend(result, plain)
    )
    found, culprit = comparison.compared(reference, other, options, progress), None
    del other  # and its session
    if not found.ok:
        again = options._replace(feeds=found.feeds or options.feeds, signature=found.signature)
        culprit = _first_wrong(original, start, stages, again, plain)
    elif not target.is_lite_file:
        found = _as_served(found, reference, original, result, options, plain)
    return Optimized(result, content, found, PipelineResult(graph, tuple(reports)), notes, culprit)


def _steps(target: Target) -> list[Step]:
    steps: list[Step] = [passes.simplify, *Pipeline(*target.passes).steps]
    steps += [passes.upgrade_control_flow, passes.for_tflite, passes.simplify] if target.tflite else []
    if target.dtype is not None:
        steps.append(functools.partial(passes.cast_floats, dtype=target.dtype))
    return steps


def _first_wrong(
    original: Contents,
    start: Contents,
    stages: Sequence[tuple[str, GraphIr]],
    options: Options,
    plain: Settings,
) -> str | None:
    """Tries the graph after each pass on the inputs that showed a difference."""
    for name, graph in stages:
        stage = SessionBackend(transforming.with_graph(start, graph), plain)
        if not comparison.compared(SessionBackend(original, plain), stage, options).ok:
            return name
    return None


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
