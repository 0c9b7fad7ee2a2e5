"""Removes nodes that nothing needs, and nodes that repeat another."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from tfops.graphs import graph_defs
from tfops.graphs.effects import has_state
from tfops.graphs.library import Library, called_functions
from tfops.ir import attr_values, records
from tfops.ir.nodes import NodeIr, index_of, needs
from tfops.ir.records import Record
from tfops.ir.rewriting import effects
from tfops.ir.rewriting.rebuilding import G, light_node_def, rebuild
from tfops.ir.tensors import TensorIr
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait


def prune(graph: G) -> G:
    # A control edge from a constant has no effect. Freezing leaves many, where variables were read.
    inert: set[str] = set()
    nodes = {}
    for node in graph.nodes:
        if not inert.isdisjoint(node.control_inputs):
            control_inputs = tuple(name for name in node.control_inputs if name not in inert)
            node = dataclasses.replace(node, control_inputs=control_inputs)
        nodes[node.name] = node
        if describe(node.op_type).has(Trait.INERT) and inert.issuperset(
            needs(node, index_of(graph).producers)
        ):
            inert.add(node.name)
    return without_unused(
        dataclasses.replace(graph, nodes=tuple(nodes.values())) if inert else graph
    )


def without_unused(graph: G, inputs: Iterable[TensorIr] | None = None) -> G:
    """Keeps these `inputs`, by default all, and what outputs and targets need."""
    if inputs is None and index_of(graph).is_pruned:
        return graph
    fetches = [
        *(graph.inputs.values() if inputs is None else inputs),
        *(t for _, t in graph.outputs),
    ]
    kept = graph_defs.reachable(
        [*(graph.producer(tensor).name for tensor in fetches), *graph.targets],
        lambda name: needs(graph.node(name), index_of(graph).producers),
    )
    remaining = tuple(node for node in graph.nodes if node.name in kept)
    called = index_of(graph).library.used_by(
        called_functions(map(light_node_def, remaining)) if graph.functions else ()
    )
    functions = tuple(function for function in graph.functions if function.name in called)
    if (len(remaining), len(functions)) == (len(graph.nodes), len(graph.functions)):
        index_of(graph).is_pruned = True
        return graph
    return dataclasses.replace(graph, nodes=remaining, functions=functions)


def merge_equal(graph: G) -> G:
    first: dict[object, NodeIr] = {}
    twins: dict[str, str] = {}
    moved: dict[TensorIr, TensorIr] = {}
    written, library = effects.pinned(graph), index_of(graph).library
    for node in graph.nodes:
        operation = node.operation
        if (
            not (isinstance(operation, Record) and _may_merge(operation, library))
            or node.name in written
        ):
            continue
        key = (
            node.op_type,
            tuple(moved.get(tensor, tensor).id for tensor in node.inputs),
            tuple(map(attr_values.comparable, records.attrs_of(operation).values())),
            frozenset(twins.get(name, name) for name in node.control_inputs),
            node.device,
            node.extra_attrs,
        )
        if (twin := first.setdefault(key, node)) is not node:
            twins[node.name] = twin.name
            moved.update(zip(node.outputs, twin.outputs, strict=True))

    if not twins:
        return graph

    def renamed(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(twins.get(name, name) for name in names))

    nodes = {
        n.name: dataclasses.replace(n, control_inputs=renamed(n.control_inputs))
        if n.control_inputs
        else n
        for n in graph.nodes
        if n.name not in twins
    }
    return rebuild(graph, nodes, moved, set(), targets=renamed(graph.targets))


def _may_merge(record: Record, library: Library) -> bool:
    signature = records.field_map_of(type(record)).signature
    return not (
        has_state(signature.op_type, library)
        or signature.function_attrs
        or describe(signature.op_type).has(Trait.PLACEHOLDER, Trait.OLD_CONTROL_FLOW)
    )
