"""Builds other forms of an optimised model, checks and times each, and keeps the fastest."""

from __future__ import annotations

import dataclasses
import statistics
import timeit
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple

import tensorflow as tf

from tfops import progress
from tfops.comparison.report import Comparison
from tfops.errors import Error, GraphError
from tfops.ir import GraphIr, OutputIr, Pipeline, passes
from tfops.ir.nodes import op_types
from tfops.ir.rewriting.pipelines import Step, name_of
from tfops.models import transforming
from tfops.models.data import M, ModelData
from tfops.runtime.registry import describe
from tfops.schema.text import printable
from tfops.schema.traits import Trait
from tfops.tools.checking import Check

_ROUNDS, _SECONDS_PER_TURN = 9, 0.03
_LEAST_GAIN = 0.05
_TAKEN_APART = "_lower_using_switch_merge"
_DEFAULT = "the default"
_PLAIN = "any runtime that served the original"


class Candidate(NamedTuple):
    """One row of the table that `tune` gives.

    Attributes:
        name: Of the form.
        seconds: The median time of a run, or None if it was not timed.
        verdict: Whether it was kept, or why not.
        needs: What it needs in order to serve.
    """

    name: str
    seconds: float | None
    verdict: str
    needs: str = _PLAIN


def table(candidates: Sequence[Candidate]) -> list[str]:
    width = max(len(each.name) for each in candidates)
    lines = [f"{'Form':{width}}{'Time':>14}"]
    for name, seconds, verdict, _ in candidates:
        time = "" if seconds is None else f"{seconds * 1000:,.3f} ms"
        lines.append(printable(f"{name:{width}}{time:>14}  {verdict}"))
    return lines


class Tuned(NamedTuple, Generic[M]):
    model: M
    comparison: Comparison
    candidates: list[Candidate]
    note: str


class _Form(NamedTuple):
    name: str
    needs: str
    build: Callable[[], GraphIr]


def tuned(
    default: M,
    found: Comparison,
    early: GraphIr,
    own: Sequence[Step],
    finish: Callable[[GraphIr], GraphIr],
    check: Check,
) -> Tuned[M]:
    """`early` is the graph when it has been simplified. `finish` makes the `default` of that."""
    rows = {_DEFAULT: Candidate(_DEFAULT, None, "")}
    built = {_DEFAULT: (default, found)}
    for name, needs, build in _forms(default, early, own, finish):
        progress.report(f"Trying {name}")
        try:
            if (graph := build()) == default.graph:
                raise GraphError("it changes nothing")
            model = transforming.with_graph(default, graph)
            if not (comparison := check.of_model(model, None)).ok:
                detail = next(each.detail for each in comparison.outputs.values() if not each.ok)
                raise GraphError(f"it differs from the original: {detail[:100]}")
            built[name], verdict = (model, comparison), ""
        except Error as error:
            verdict = str(error).partition("\n")[0]
        rows[name] = Candidate(name, None, verdict, needs)
    progress.report("Timing the forms")
    times = _times({name: check.runner(model, found) for name, (model, _) in built.items()})
    medians = {name: statistics.median(each) for name, each in times.items()}
    winners = [name for name in times if _wins(times[name], times[_DEFAULT])]
    best = min(winners, key=medians.__getitem__, default=_DEFAULT)
    for name, seconds in medians.items():
        verdict = (
            "kept" if name == best else "slower" if seconds > medians[best] else "within the noise"
        )
        rows[name] = rows[name]._replace(seconds=seconds, verdict=verdict)
    assert found.sample
    shapes = ", ".join(
        f"{key} {list(getattr(x, 'shape', ()))}" for key, x in found.sample[1].items()
    )
    note = f"Tuned for {shapes}, it keeps {best}, which needs {rows[best].needs} in order to serve."
    return Tuned(*built[best], list(rows.values()), note)


def _forms(
    default: ModelData, early: GraphIr, own: Sequence[Step], finish: Callable[[GraphIr], GraphIr]
) -> Iterator[_Form]:
    used = [describe(op_type) for op_type in op_types(early)]
    is_old = any(op.has(Trait.LOOP_TEST) for op in used)

    def functional() -> GraphIr:
        return passes.simplify(passes.upgrade_control_flow(early)) if is_old else early

    def fused() -> GraphIr:
        if (graph := passes.fuse_recurrent_layers(plain := functional())) == plain:
            raise GraphError("no loop is a cell that they compute")
        return finish(passes.simplify(graph))

    if is_old:
        yield _Form("functional loops", "TensorFlow 2", lambda: finish(functional()))
    if is_old or any(op.has(Trait.LOOP) for op in used):
        yield _Form("fused recurrent kernels", "TensorFlow's own runtime", fused)
    yield _Form(
        "XLA",
        "a TensorFlow with XLA",
        lambda: _compiled(default, finish(functional()) if is_old else default.graph),
    )
    for index, step in enumerate(own, 1):
        name = f"your pass {index} ({name_of(step)})"
        yield _Form(name, "the ops that it adds", lambda step=step: finish(_once(step, early)))  # type: ignore[misc]


def _once(step: Step, graph: GraphIr) -> GraphIr:
    return step(graph) if callable(step) else Pipeline(step)(graph)


def _compiled(model: ModelData, graph: GraphIr) -> GraphIr:
    """Returns a graph that is one call, which XLA must compile."""
    if not all(tensor.get_shape().is_fully_defined() for tensor in graph.inputs.values()):
        raise GraphError("an input's size is open; fix it with `shapes`")
    if model.weights or model.setup or graph.targets:
        raise GraphError("the model has state")
    sides = {(*sorted(each.input_tensors()),) for each in model.signatures.values()}
    if len(sides) > 1 or any(graph.producer(x).inputs for x in graph.inputs.values()):
        raise GraphError("not every run has all its inputs")
    names = [name for name, _ in graph.outputs]
    # A loop or a branch with this mark would be taken apart before XLA sees it.
    nodes = (
        dataclasses.replace(
            node, extra_attrs=tuple(a for a in node.extra_attrs if a[0] != _TAKEN_APART)
        )
        for node in graph.nodes
    )
    graph = dataclasses.replace(graph, nodes=tuple(nodes))

    def body(*tensors: tf.Tensor) -> list[tf.Tensor]:
        found = graph.build(dict(zip(graph.inputs, tensors, strict=True)), name="")
        return [found[name] for name in names]

    with tf.Graph().as_default() as outer:
        inputs = [
            tf.compat.v1.placeholder(x.dtype, x.get_shape(), graph.producer(x).name)
            for x in graph.inputs.values()
        ]
        with tf.name_scope("compiled"):
            results = tf.function(body, jit_compile=True, autograph=False)(*inputs)
        whole = GraphIr.from_graph(outer, [*results, *inputs])
    outputs = (OutputIr(name, whole.tensor(y.name)) for name, y in zip(names, results, strict=True))
    return dataclasses.replace(whole, outputs=tuple(outputs))


def _times(runs: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
    """They take turns, so that a busy machine slows all alike."""
    counts = {
        name: max(1, int(_SECONDS_PER_TURN / timeit.timeit(run, number=1)))
        for name, run in runs.items()
    }
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_ROUNDS):
        for name, run in runs.items():
            times[name].append(timeit.timeit(run, number=counts[name]) / counts[name])
    return times


def _wins(own: Sequence[float], other: Sequence[float]) -> bool:
    """Whether it is clearly the faster one in three quarters of the rounds."""
    ratios = [a / b for a, b in zip(own, other, strict=True)]
    return statistics.quantiles(ratios)[-1] < 1 - _LEAST_GAIN
