"""Applies a step to a graph and to the bodies of its functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextvars import ContextVar

from tfops.errors import Error, GraphError
from tfops.ir.convert import bodies, round_trip
from tfops.ir.nodes import GraphData
from tfops.ir.rewriting import cleanup, effects
from tfops.ir.rewriting.editor import Editor
from tfops.ir.rewriting.rebuilding import G
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

# While a pipeline runs: the editors that changed nothing, which the next step can use again.
idle_editors: ContextVar[dict[str | None, Editor]] = ContextVar("idle_editors")


def edit(graph: G, step: Callable[[Editor], object]) -> tuple[G, int]:
    """Returns the changed graph, and the number of changes."""
    changes = 0

    idle = idle_editors.get({})

    def edited(each: GraphData, function: str | None) -> GraphData:
        nonlocal changes
        editor, whole = idle.pop(function, None), None if function is None else graph
        if editor is None or editor._graph is not each:
            editor = Editor(each, whole)
        editor.whole, editor._pending = whole or each, []
        step(editor)
        changes += editor.changes
        if (result := editor.finish()) is each:
            idle[function] = editor
        return result  # type: ignore[no-any-return]

    return round_trip.with_separate_sizes(graph, lambda each: apply(each, edited)), changes


def apply(graph: G, change: Callable[[GraphData, str | None], GraphData]) -> G:
    """`change` also gets a body's name. It must keep the dtypes and shapes of the outputs.

    Bodies are left alone where an in-place op might write to what they take or return.
    """
    graph = cleanup.without_unused(graph)
    in_place = any(describe(node.op_type).has(Trait.IN_PLACE) for node in graph.nodes)
    changed = {}
    for function in () if in_place or effects.writing_functions(graph) else graph.functions:
        try:
            body = function.graph
        except GraphError:  # it has an op that is not known here
            continue
        try:
            if (new := change(body, function.name)) is not body:
                changed[function.name] = new
        except Error as error:
            raise error.within(f"function {function.name!r}") from None
    if changed:
        graph = dataclasses.replace(graph, functions=bodies.with_bodies(graph, changed))
    return cleanup.without_unused(change(graph, None))  # type: ignore[return-value]
