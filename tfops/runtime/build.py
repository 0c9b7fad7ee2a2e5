"""The one function behind every binding: checks a call, then runs the op or adds its node."""

from __future__ import annotations

from typing import Any, TypeVar

import tensorflow as tf

from tfops.errors import Error, GraphError
from tfops.runtime import eager, internals, nodes, operands, shortcut
from tfops.runtime.checker import Checker
from tfops.runtime.inst import Inst
from tfops.runtime.internals import SymbolicTensor, eager_state
from tfops.runtime.views import View

InstT = TypeVar("InstT", bound=Inst)

_new = object.__new__


def build(
    cls: type[InstT], inputs: list[Any], attrs: dict[str, Any], name: str | None
) -> InstT:
    """`inputs` follow the definition's order; `attrs` are those that they do not determine."""
    try:
        checker, quick = cls._prepared or _prepare(cls)
        context = eager_state._context or eager_state.context()
        if not context._thread_local_data.is_eager:
            view = _build(checker, None, inputs, attrs, name)
        elif name is not None or not (quick and (view := quick(context, inputs, attrs))):
            view = _build(checker, context, inputs, attrs, name)
    except Error as error:
        error.within(cls._op_type)
        raise
    inst = _new(cls)  # saves the call of __init__, which an eager op would notice
    inst._view = view
    return inst


def _prepare(cls: type[Inst]) -> tuple[Checker, Any]:
    checker = Checker(cls._signature)
    cls._prepared = checker, shortcut.for_op(checker)
    return cls._prepared


def _build(
    checker: Checker, context: Any, inputs: list[Any], attrs: dict[str, Any], name: str | None
) -> View:
    """`context` is TensorFlow's eager context, or None where a graph is active."""
    call = checker.check(inputs, attrs)
    default = internals.default_graph() if context is None else None
    graph = default if default and default.building_function else _graph_of(call.inputs) or default
    if name is not None:
        nodes.check_name(name, graph)
    if graph is None:
        return eager.run(checker, call, context, name)
    # The trace is what run-time errors show: it ends at the caller of the binding.
    trace = internals.extract_stack(4)
    if graph is default:
        return nodes.add(checker, call, graph, name, trace)
    if graph.building_function:
        raise GraphError(
            f"an operand belongs to the function {graph.name!r}, whose trace has ended; "
            "return it from that function to use it outside"
        )
    with graph.as_default():
        return nodes.add(checker, call, graph, name, trace)


def _graph_of(items: list[Any]) -> tf.Graph | None:
    for item in items:
        if type(item) is SymbolicTensor:
            return item.graph
        if type(item) is operands.Deferred and item.graphs:
            return item.graphs[0]
    return None
