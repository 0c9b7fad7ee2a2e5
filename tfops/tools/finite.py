"""Finds the first node that makes a NaN or an infinity."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import tensorflow as tf

from tfops.errors import Error, NotFiniteError
from tfops.execution.options import Arrays
from tfops.graphs import tensor_names
from tfops.graphs.effects import has_effect
from tfops.ir import GraphIr, NodeIr, OutputIr, TensorIr, passes
from tfops.ir.nodes import index_of, op_types
from tfops.models import freezing
from tfops.models.data import ModelData
from tfops.runtime.registry import describe
from tfops.schema.dtypes import is_continuous
from tfops.schema.text import printable
from tfops.schema.traits import Trait
from tfops.tools import recording
from tfops.tools.recording import RunOptions
from tfops.types import Array, Tensors

_WEIGHTS = (Trait.CONSTANT, Trait.ONLY_READS)
_CALLERS = (Trait.CALL, Trait.BRANCH, Trait.LOOP)
_INFINITY, _NAN = 1, 2  # a node is at fault if its outputs rank higher than its inputs


class _Fault(NamedTuple):
    graph: GraphIr
    node: NodeIr
    rank: int
    values: Mapping[TensorIr, Array]
    where: str = ""


def check_finite(model: ModelData, feeds: Arrays | None, **options: Unpack[RunOptions]) -> None:
    """An infinity in a weight, such as a mask, is no fault unless it reaches an output."""
    backend, signature, whole, _, _ = recording.first_run(model, feeds, **options)
    assert backend.analysis is not None
    graph, chosen = backend.analysis.graph, backend.signatures[signature]
    inputs, outputs = chosen.input_tensors(), chosen.output_tensors()
    tensors = backend.analysis.inner_tensors(outputs, inputs)
    tensors |= {name: graph.tensor(name) for name in inputs}
    names = {x: name for name, x in tensors.items() if _is_number(x)}
    found = backend.probe(signature, whole, [*names.values()]) if names else {}
    values = {x: found[name][0] for x, name in names.items()}
    faults = [*_faults(graph, backend.analysis.ancestors(outputs, fed=inputs), values)]
    is_passed_on = any(_rank(values.get(graph.tensor(name))) for name in outputs)
    fault = next(
        (f for f in faults if not _is_mask(f)), faults[0] if faults and is_passed_on else None
    )
    if fault is None:
        return
    if describe(fault.node.op_type).has(*_CALLERS):
        given = {chosen.inputs[key]: value for key, value in whole.items()}
        with contextlib.suppress(Error, tf.errors.OpError):
            fault = _replayed(freezing.frozen(model).graph, fault.node.name, given) or fault
    error = NotFiniteError("\n".join(map(printable, _report(fault))))
    error.node = fault.node.name
    raise error


def _faults(
    graph: GraphIr, nodes: Iterable[NodeIr], values: Mapping[TensorIr, Array]
) -> Iterator[_Fault]:
    ranks = {x: _rank(value) for x, value in values.items()}
    for node in nodes:
        made = max((ranks.get(x, 0) for x in node.outputs), default=0)
        if made > max((ranks.get(x, 0) for x in node.inputs), default=0):
            yield _Fault(graph, _filler(graph, node), made, values)


def _filler(graph: GraphIr, reader: NodeIr) -> NodeIr:
    """A list cannot be looked into, so the loop that filled it stands for its reader."""
    node = reader
    while not describe(node.op_type).has(Trait.OLD_CONTROL_FLOW, *_CALLERS):
        if not (lists := [x for x in node.inputs if x.dtype == tf.variant]):
            return reader
        node = graph.producer(lists[0])
    return node


def _is_mask(fault: _Fault) -> bool:
    return fault.rank == _INFINITY and describe(fault.node.op_type).has(*_WEIGHTS)


def _replayed(whole: GraphIr, name: str, feeds: Mapping[str, object]) -> _Fault | None:
    """Runs a loop, a branch or a call again eagerly, where that can have no side effect."""
    graph = whole.extract(outputs=[tensor_names.of(name)])
    library, harmless = index_of(graph).library, (Trait.ASSERTION, *_CALLERS)
    if any(
        describe(op).has(Trait.OLD_CONTROL_FLOW)
        or (has_effect(op, library) and not describe(op).has(*harmless))
        for op in op_types(graph)
    ):
        return None
    tensors = _run(graph, {key: value for key, value in feeds.items() if key in graph.inputs})
    return _inside(graph, graph.node(name), tensors)


def _inside(graph: GraphIr, node: NodeIr, tensors: Mapping[TensorIr, tf.Tensor]) -> _Fault | None:
    op: Any = node.operation
    arguments = [tensors[x] for x in node.inputs]

    def call(reference: Any, inputs: Tensors, where: str) -> tuple[_Fault | None, Tensors]:
        body = passes.inline(graph.function(reference.name).graph)
        found = _run(body, dict(zip(body.inputs, inputs, strict=True)))
        values = {x: value.numpy() for x, value in found.items() if _is_number(x)}
        computed = (n for n in body.nodes if not describe(n.op_type).has(Trait.PLACEHOLDER))
        fault = next((f for f in _faults(body, computed, values) if not _is_mask(f)), None)
        if fault and describe(fault.node.op_type).has(*_CALLERS):
            fault = _inside(body, fault.node, found) or fault
        results = [found[x] for _, x in body.outputs]
        return fault and fault._replace(where=f"{fault.where}, {where} {node.name!r}"), results

    if describe(node.op_type).has(Trait.CALL):
        return call(op.f, arguments, "in")[0]
    if describe(node.op_type).has(Trait.BRANCH):
        chooser, *rest = arguments
        branches = getattr(op, "branches", None) or (op.else_branch, op.then_branch)
        index = int(chooser) if 0 <= int(chooser) < len(branches) else -1
        return call(branches[index], rest, "in a branch of")[0]
    state: Tensors = arguments
    count = 0
    while call(op.cond, state, "in")[1][0]:
        fault, state = call(op.body, state, f"in iteration {(count := count + 1)} of")
        if fault:
            return fault
    return None


def _run(graph: GraphIr, feeds: Mapping[str, object]) -> dict[TensorIr, tf.Tensor]:
    """Returns all of its tensors."""
    outputs = [
        OutputIr(tensor_names.of(n.name, i), x)
        for n in graph.nodes
        for i, x in enumerate(n.outputs)
    ]
    found = dataclasses.replace(graph, outputs=tuple(outputs)).build(feeds)
    return {x: found[name] for name, x in outputs}


def _is_number(tensor: TensorIr) -> bool:
    return is_continuous(tensor.dtype) or tensor.dtype.is_integer


def _rank(value: Array | None) -> int:
    if value is None:
        return 0
    return _NAN if np.isnan(value).any() else _INFINITY * bool(np.isinf(value).any())


def _report(fault: _Fault) -> list[str]:
    graph, node, rank, values, where = fault
    op, what = describe(node.op_type), "NaN" if rank == _NAN else "infinity"
    verb = "is made inside" if op.has(Trait.OLD_CONTROL_FLOW, *_CALLERS) else "is made by"
    verb = "is in" if op.has(Trait.PLACEHOLDER, *_WEIGHTS) else verb
    lines = [f"The first {what} {verb} {node.name!r} ({node.op_type}){where}."]
    known: Sequence[TensorIr] = [x for x in node.inputs if x in values]
    lines += [f"  input {graph.producer(x).name}: {_range(values[x])}" for x in known]
    return lines + [f"  output: {_range(values[x])}" for x in node.outputs if _rank(values.get(x))]


def _range(value: Array) -> str:
    wide = np.asarray(np.abs(value) if value.dtype.kind == "c" else value.astype(float))
    numbers, nans = wide[~np.isnan(wide)], int(np.isnan(wide).sum())
    parts = [f"{value.dtype}{list(value.shape)}"]
    parts += [f"from {numbers.min():.6g} to {numbers.max():.6g}"] if numbers.size else []
    parts += [f"with {nans} NaN"] if nans else []
    return " ".join(parts)
