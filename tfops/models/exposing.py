"""Gives a model a further signature."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import graph_defs
from tfops.ir import OutputIr
from tfops.ir.nodes import index_of, needs
from tfops.models import signatures
from tfops.models.contents import Contents
from tfops.models.running import fetchable
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait


def with_signature(
    contents: Contents, name: str, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> Contents:
    if not isinstance(name, str) or not name or name.startswith("__"):
        raise ArgumentTypeError(f"expected a name that does not start with '__', got {name!r}")
    if not outputs:
        raise GraphError("there are no outputs")
    graph, sides = contents.graph, []
    for role, side in (("inputs", inputs), ("outputs", outputs)):
        if not isinstance(side, Mapping) or not all(isinstance(key, str) for key in side):
            raise ArgumentTypeError(f"the {role} must be a dict from keys to names of tensors")
        names = fetchable(graph, side.values())
        sides.append({key: names[tensor] for key, tensor in side.items()})
    fed, fetched = sides
    for key, tensor in fed.items():
        signatures.require_input_key(key)
        if tensor not in graph.inputs or [*fed.values()].count(tensor) > 1:
            raise GraphError(f"{tensor!r} must be given once, and be one of {list(graph.inputs)}")

    def sources(node: str) -> list[str]:
        is_fed = f"{node}:0" in fed.values()
        return [] if is_fed else needs(graph.node(node), index_of(graph).producers)

    roots = (graph.producer(graph.tensor(tensor)).name for tensor in fetched.values())
    for node in sorted(graph_defs.reachable(roots, sources)):
        is_missing = f"{node}:0" in graph.inputs and f"{node}:0" not in fed.values()
        if is_missing and not describe(graph.node(node).op_type).has(Trait.HAS_DEFAULT):
            raise GraphError(f"the outputs need '{node}:0' among the inputs")
    named = dict(graph.outputs) | {tensor: graph.tensor(tensor) for tensor in fetched.values()}
    graph = dataclasses.replace(graph, outputs=tuple(map(OutputIr._make, named.items())))
    added = signatures.described(signatures.of_names(fed, fetched), graph, None)
    offered = {**contents.signatures, name: added}
    return dataclasses.replace(contents, graph=graph, signatures=offered, is_declared=True)
