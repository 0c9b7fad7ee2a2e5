"""Freezes and simplifies a model, and checks the result against the original."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import tensorflow as tf

from tfops.errors import ArgumentValueError
from tfops.graphs import devices, lite_files
from tfops.ir import GraphIr, Pipeline, PipelineResult, StepReport, passes
from tfops.ir.convert import round_trip
from tfops.ir.passes.tflite_empty import allow_empty_tensors
from tfops.ir.rewriting.pipelines import Step, run_once
from tfops.models import freezing, narrowing, overflow, porting, transforming
from tfops.models.comparing import comparison, lite, samples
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
    device: str = "cpu"
    keep: Sequence[str] = ()
    quantize: str | None = None
    takes_select_ops: bool = False


class Optimized(NamedTuple):
    contents: Contents
    lite: bytes  # empty unless the target is TensorFlow Lite
    comparison: Comparison
    steps: PipelineResult
    notes: list[str]
    culprit: str | None  # the first pass after which the model differs
    original: Contents  # with its shapes and constants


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
    is_for_cpu = devices.parse_device(target.device).device_type != "GPU"
    if target.tflite and not is_for_cpu:
        raise ArgumentValueError("TensorFlow Lite takes a model that was made for the CPU")
    if target.keep and target.dtype is None:
        raise ArgumentValueError("`keep` names the nodes that a dtype leaves alone; give a dtype")
    for key, shape in options.shapes.items():
        require_room(key, shape, tf.int8)
    original = narrowing.with_constants(
        narrowing.with_shapes(contents, options.shapes), target.constants
    )
    start, notes = original, list[str]()
    if target.tflite:
        named = {*options.shapes, *options.feeds, *options.ranges}
        start, notes = narrowing.without_defaults(original, named)
    start, more = freezing.frozen_if_possible(start)
    notes += more
    start = porting.without_setup_devices(start) if is_for_cpu else start
    graph = round_trip.with_users_ops_lowered(start.graph)
    stages, reports = [("freeze", start.graph), ("the lowerings", graph)], list[StepReport]()
    for step in _steps(target, is_for_cpu):
        if isinstance(step, Pipeline):
            done = step.run(graph, lambda *stage: stages.append(stage))
            graph, reports = done.graph, [*reports, *done.steps]
        else:
            graph, report = run_once(step, graph, lambda *stage: stages.append(stage))
            reports.append(report)
    result = transforming.with_graph(start, graph)
    plain, options = Settings(allow_io=allow_io), options._replace(shapes={})
    reference = SessionBackend(original, plain, None if target.constants else stored)
    listed = samples.of(reference, options)
    conversion = lite.Conversion(target.quantize, listed, target.takes_select_ops)
    content = lite.converted(result, conversion) if target.tflite else b""
    is_lite_checked = target.is_lite_file
    if select_ops := sorted(lite_files.select_ops(content) if content else ()):
        notes.append(f"It needs TensorFlow's own kernels for {', '.join(select_ops)}.")
        if is_lite_checked and not (is_lite_checked := lite.runs_select_ops()):
            notes.append("No interpreter here has those, so the graph was checked, not the file.")
    other: Backend = lite.LiteFile(content) if is_lite_checked else SessionBackend(result, plain)
    found, culprit = comparison.compared(reference, other, options, progress), None
    if target.dtype is not None and (feeds := found.feeds or options.feeds):
        shown = [feeds] if found.feeds else listed
        notes += overflow.notes(
            other, options._replace(signature=found.signature or options.signature), shown
        )
    del other  # and its session
    if target.is_lite_file and not is_lite_checked:
        reason = "no interpreter here can run the file"
        found = dataclasses.replace(found, unproved=dict.fromkeys(found.outputs, reason))
    if not found.ok:
        again = options._replace(feeds=found.feeds or options.feeds, signature=found.signature)
        culprit = _first_wrong(original, start, stages, again, plain)
    elif not target.is_lite_file:
        found = _as_served(
            found, reference, original, result, options._replace(feeds=listed[0]), plain
        )
    steps = PipelineResult(graph, tuple(reports))
    return Optimized(result, content, found, steps, notes, culprit, original)


def _steps(target: Target, is_for_cpu: bool) -> list[Step]:
    steps: list[Step] = [passes.for_cpu] * is_for_cpu
    steps += [passes.simplify, *Pipeline(*target.passes).steps]
    if target.tflite:
        steps += [passes.upgrade_control_flow, passes.for_tflite, passes.simplify]
        steps.append(allow_empty_tensors)  # again, since `simplify` sees through some of its work
    if target.dtype is not None:
        steps.append(functools.partial(passes.cast_floats, dtype=target.dtype, keep=target.keep))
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
