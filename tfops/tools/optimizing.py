"""Freezes and simplifies a model, checks the result against the original, and writes it."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfops import progress
from tfops.errors import ArgumentTypeError, ArgumentValueError
from tfops.execution import porting
from tfops.execution.inputs.generator import require_room
from tfops.execution.options import Arrays, Options, Ranges, Shapes, Tolerance, paths_in
from tfops.graphs import devices, files, tensor_names
from tfops.ir import GraphIr, Pipeline, PipelineResult, StepReport, passes as stock
from tfops.ir.convert import export, round_trip
from tfops.ir.passes.simplifying.pipeline import simplify_in_layouts
from tfops.ir.passes.tflite.empty_tensors import allow_empty_tensors
from tfops.ir.rewriting.pipelines import Observer, Step, count_nodes, run_once
from tfops.models import collector, fixed_inputs, freezing, io_nodes, transforming
from tfops.models.data import M, ModelData, weight_bytes
from tfops.models.writing import originals, places, saving
from tfops.tflite import converting, flatbuffers
from tfops.tflite.converting import QUANTISATIONS, Conversion
from tfops.tools import reshaping, tuning
from tfops.tools.checking import Check
from tfops.tools.optimization import Optimization
from tfops.tools.tuning import Candidate
from tfops.types import DTypeLike


@collector.seldom()
def optimize(
    model: M,
    out: str | os.PathLike[str] | None = None,
    *,
    passes: Sequence[Step] = (),
    constants: Mapping[str, object] | None = None,
    shapes: Shapes | None = None,
    dtype: DTypeLike[object] | None = None,
    keep: Sequence[str] = (),
    device: str = "cpu",
    tflite: bool = False,
    tflite_file: bool = False,
    quantize: str | None = None,
    select_ops: bool = False,
    feeds: Arrays | None = None,
    ranges: Ranges | None = None,
    tolerance: Tolerance | None = None,
    trials: int | None = None,
    seed: int = 0,
    strict: bool = False,
    allow_io: bool = False,
    rename: Mapping[str, str] | None = None,
    tune: bool = False,
    timed: bool = True,
) -> Optimization[M]:
    """Does all that `tfops optimize` does, and returns its report, whether or not the check passed.

    `Model.optimize` and `Model.to_tflite` describe the other arguments. They raise an error where
    the check fails, and return just the result.

    Args:
        model: A Model.
        out: Where to write the result if the check passes, as for `Model.save`; or a `.tflite`.
        tflite_file: Whether the result is a file for TensorFlow Lite, whatever `out` is called.
        timed: Whether to time a run of each model.

    >>> result = tfops.optimize(Model.from_function(lambda x: tf.exp(x * 1), x=[1.0]), timed=False)
    >>> result.ok, result.nodes
    (True, (5, 3))
    """
    if not isinstance(model, ModelData):
        raise ArgumentTypeError(f"optimize: expected a Model, got {type(model).__name__}")
    place = None if out is None else Path(out)
    tflite = tflite or tflite_file or select_ops or bool(quantize)
    is_file = tflite_file or (place is not None and place.suffix.lower() == ".tflite")
    is_for_cpu = devices.parse_device(device).device_type != "GPU"
    for is_wrong, problem in [
        (is_file and not tflite, "a .tflite file needs `tflite`"),
        (quantize not in (None, *QUANTISATIONS), f"`quantize` must be one of {QUANTISATIONS}"),
        (quantize and not is_file, "`quantize` writes a .tflite file"),
        (
            quantize == "int8" and not feeds,
            "`quantize='int8'` needs `feeds`, with real inputs to calibrate on",
        ),
        (keep and dtype is None, "`keep` needs `dtype`: it names the nodes that stay float32"),
        (
            tflite and dtype is not None,
            "TensorFlow Lite's built-in ops compute in float32; leave out `dtype`",
        ),
        (
            rename and place is not None and not is_file and places.is_single_file(place),
            "a single file has no keys to `rename`; write a SavedModel folder",
        ),
        (tune and tflite, "`tune` builds forms that only TensorFlow runs; leave out `tflite`"),
        (tflite and not is_for_cpu, "TensorFlow Lite takes a model that was made for the CPU"),
    ]:
        if is_wrong:
            raise ArgumentValueError(problem)
    if place is not None:
        _require_place(place, is_file, model, feeds)
    options = Options.of(feeds, shapes, ranges, tolerance=tolerance, seed=seed, trials=trials)
    for key, shape in options.shapes.items():
        require_room(key, shape, tf.int8)
    reshaped = reshaping.with_shapes(model, options.shapes, options)
    original = fixed_inputs.with_constants(reshaped, constants or {})
    if rename:
        original, options = _renamed(original, options, rename)
    io_nodes.warn_of_io(original, allow_io)

    start, notes = _frozen(original, options, tflite, is_for_cpu)
    first = [stock.for_cpu, stock.simplify] if is_for_cpu else [simplify_in_layouts]
    own, last = Pipeline(*passes).steps, _last_steps(tflite, dtype, keep)
    steps: list[Step] = [*first, *(() if tune else own), *last]
    early = _run(steps[: -len(last)], start.graph)
    done = _run(last, early.graph)
    done = PipelineResult(done.graph, early.steps + done.steps)
    early_graph = early.graph if tune else None
    del early  # and any weights that the last steps have replaced
    result = transforming.with_graph(start, done.graph)

    if not (is_for_cpu or tf.config.get_visible_devices("GPU")):
        notes.append("There is no GPU here, so the result was checked on the CPU alone.")
        device = "cpu"
    loaded = None if constants or rename or not _narrows(model, reshaped) else model
    check = Check(original, loaded, options._replace(shapes={}), allow_io, device)
    content = (
        converting.converted(result, Conversion(quantize, check.samples, select_ops))
        if tflite
        else b""
    )
    if needed := sorted(flatbuffers.select_ops(content) if content else ()):
        notes.append(f"It needs TensorFlow's own kernels for {', '.join(needed)}.")
    found = (
        check.of_file(content, result, notes)
        if is_file
        else check.of_model(result, notes if dtype else None)
    )
    culprit = (
        None
        if found.ok
        else check.first_wrong(start, functools.partial(_run, steps, start.graph), found)
    )
    if not (found.ok or culprit or devices.kind_of(device) == "CPU"):
        notes.append("On the CPU they agree, so the difference comes from the GPU's kernels.")
    is_ok = found.passes(strict)
    candidates: list[Candidate] = []
    if is_ok and early_graph is not None:
        result, found, candidates, note = tuning.tuned(
            result, found, early_graph, passes, lambda graph: _run(last, graph).graph, check
        )
        notes.append(note)
        check.use(result)
    seconds = check.seconds(found) if is_ok and timed else []
    del check  # and its sessions, before the result is written
    kept = _write(result, content if is_file else None, place) if is_ok and place else None
    nodes = count_nodes(model.graph), count_nodes(result.graph)
    sizes = _size(model), len(content) if is_file else _size(result)
    notes += _losses(seconds, sizes) if is_ok else []
    return Optimization(
        result, content, found, done, is_ok, notes, culprit, nodes, sizes, seconds, kept, candidates
    )


def _require_place(out: Path, is_file: bool, model: ModelData, feeds: Arrays | None) -> None:
    if not is_file:
        places.require_place(out)
    elif out.is_dir():
        raise ArgumentValueError(f"{out} is a folder; give the path of a .tflite file")
    places.require_no_input(out, model.source.present(), paths_in(feeds))


def _renamed(model: M, options: Options, names: Mapping[str, str]) -> tuple[M, Options]:
    def moved(values: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(k, names.get(tensor_names.short(k), k)): x for k, x in values.items()}

    changes = {role: moved(getattr(options, role)) for role in ("feeds", "shapes", "ranges")}
    options = options._replace(tolerance=moved(options.tolerances()), **changes)  # type: ignore[arg-type]
    return transforming.with_keys(model, names), options


def _narrows(model: ModelData, other: ModelData) -> bool:
    """Whether the model, and so its file, takes all that the other does."""
    own, others = (each.graph.inputs for each in (model, other))
    return all(
        x.get_shape().is_subtype_of(own[name].get_shape()) for name, x in others.items()
    ) and not fixed_inputs.pinned(model.graph, {str(x.shape[0]) for x in own.values() if x.shape})


def _frozen(model: M, options: Options, tflite: bool, is_for_cpu: bool) -> tuple[M, list[str]]:
    progress.report("Freezing")
    notes: list[str] = []
    if tflite:
        model, notes = converting.without_defaults(
            model, [*options.shapes, *options.feeds, *options.ranges]
        )
    model, more = freezing.frozen_if_possible(model)
    return porting.without_setup_devices(model) if is_for_cpu else model, notes + more


def _last_steps(tflite: bool, dtype: DTypeLike[object] | None, keep: Sequence[str]) -> list[Step]:
    steps: list[Step] = [stock.speed_up_loops]
    if tflite:  # the last again, since `simplify` sees through some of its work
        steps = [
            stock.upgrade_control_flow,
            *steps,
            stock.for_tflite,
            stock.simplify,
            allow_empty_tensors,
        ]
    if dtype is not None:
        steps.append(functools.partial(stock.cast_floats, dtype=dtype, keep=keep))
    return steps


def _losses(seconds: Sequence[float], sizes: tuple[int, int]) -> list[str]:
    """Small differences are noise, or a file's own overhead."""
    notes = []
    if seconds and seconds[1] > 1.1 * seconds[0] + 5e-5:
        notes.append(
            f"The result is slower: a run takes {seconds[1] / seconds[0]:.2f} times as long."
        )
    if sizes[1] > 1.05 * sizes[0] + 4096:
        notes.append(f"The result is larger: it takes {sizes[1] / sizes[0]:.2f} times the bytes.")
    return notes


def _run(steps: Sequence[Step], graph: GraphIr, observer: Observer | None = None) -> PipelineResult:
    """Runs each step once. The steps of a Pipeline are reported one by one."""
    reports: list[StepReport] = []
    if (lowered := round_trip.with_users_ops_lowered(graph)) is not graph and observer:
        observer("the lowerings", lowered)
    graph = lowered
    for step in steps:
        if isinstance(step, Pipeline):
            done = step.run(graph, observer)
            graph, reports = done.graph, [*reports, *done.steps]
        else:
            graph, report = run_once(step, graph, observer)
            reports.append(report)
    return PipelineResult(graph, tuple(reports))


def _write(model: ModelData, content: bytes | None, out: Path) -> Path | None:
    progress.report(f"Writing {out}")
    if content is None:
        return saving.save(model, out)
    with originals.keeping(out, model.source.present()) as copy:
        out.parent.mkdir(parents=True, exist_ok=True)
        files.replace(out, [content])
    return copy


def _size(model: ModelData) -> int:
    """The bytes of its graph and its variables."""
    return int(export.outline(model.graph).ByteSize()) + weight_bytes(model)
