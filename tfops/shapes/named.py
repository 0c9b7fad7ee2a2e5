"""The shapes of a graph's tensors with the names that its user gave to sizes, for messages."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from tfops.errors import Error
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.tf import nodes
from tfops.shapes.expr import Size, SymExpr
from tfops.shapes.graph import infer
from tfops.shapes.tensor import SymTensor


def named_shapes(tensors: Sequence[tf.Tensor]) -> list[str]:
    """Returns the shape of each tensor that has a named size, and "" for any other."""
    return [
        f"[{', '.join(str(size if _is_named(size) else None) for size in x.shape)}]"
        if x and x.shape and any(isinstance(s, SymExpr) and _is_named(s) for s in x.shape)
        else ""
        for x in _inferred(tensors)
    ]


def _inferred(tensors: Sequence[tf.Tensor]) -> list[SymTensor | None]:
    """The tensors are of one graph. A function learns of the names from what it captures."""
    unknown: list[SymTensor | None] = [None] * len(tensors)
    if not all(map(tf.is_symbolic_tensor, tensors)):
        return unknown
    if all(x.shape.is_fully_defined() for x in tensors):
        return unknown
    graph = tensors[0].graph
    captures = [pair for pair in getattr(graph, "captures", ()) if tf.is_symbolic_tensor(pair[0])]
    given = {
        inner.name: known
        for outer, inner in captures
        for known in _inferred([outer])
        if known is not None
    }
    if not (given or any(nodes.read_attr(op, DIM_NAMES_ATTR) for op in graph.get_operations())):
        return unknown
    try:
        found = infer(graph, given)
    except Error:
        return unknown
    return [found.get(x.name) for x in tensors]


def _is_named(size: Size) -> bool:
    """False of the symbols that inference makes up, such as `?1` and `x[0]`."""
    symbols = size.symbols if isinstance(size, SymExpr) else ()
    return not any(name.startswith("?") or name.endswith("]") for name in symbols)
