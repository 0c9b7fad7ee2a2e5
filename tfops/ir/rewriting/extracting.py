"""Cuts out the part of a graph between named tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import editing, graph_defs, tensor_names
from tfops.ir import attr_values, records
from tfops.ir.nodes import NodeIr, OutputIr, index_of
from tfops.ir.rewriting import cleanup
from tfops.ir.rewriting.changes import create
from tfops.ir.rewriting.rebuilding import G, rebuild
from tfops.ir.tensors import TensorIr
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.registry import describe
from tfops.schema import text
from tfops.schema.protos import AttrValue
from tfops.schema.traits import Trait
from tfops.shapes.expr import SymExpr


def extract(graph: G, inputs: Iterable[str] | None, outputs: Iterable[str] | None) -> G:
    given = dict(_named(graph, inputs or (), "inputs"))
    fetches = graph.outputs if outputs is None else _named(graph, outputs, "outputs")
    index = index_of(graph)
    for name, tensor in (*given.items(), *fetches):
        if index.frames.loops(graph.producer(tensor).name):
            raise GraphError(f"extract: {name!r} is inside a TensorFlow 1 loop")
    cut = {tensor.id for tensor in given.values()}

    def sources(name: str) -> list[str]:
        return [index.producers[t.id][0].name for t in graph.node(name).inputs if t.id not in cut]

    # A control dependency stays unless it needs an input that the cut has removed.
    roots = [graph.producer(tensor).name for _, tensor in fetches if tensor.id not in cut]
    computed = graph_defs.reachable(roots, sources)
    lost: set[str] = set()
    for node in graph.nodes if given else ():
        is_input = describe(node.op_type).has(Trait.PLACEHOLDER) and node.outputs[0].id not in cut
        if node.name not in computed and (is_input or not lost.isdisjoint(sources(node.name))):
            lost.add(node.name)

    def kept_controls(name: str) -> list[str]:
        return [other for other in graph.node(name).control_inputs if other not in lost]

    kept = graph_defs.reachable(roots, lambda name: sources(name) + kept_controls(name))
    nodes = {
        node.name: dataclasses.replace(node, control_inputs=tuple(kept_controls(node.name)))
        for node in graph.nodes
        if node.name in kept
    }
    moved, new_id = {}, graph.new_ids()
    for key, tensor in given.items():
        name, slot = tensor_names.edge(key)
        is_own = len(graph.producer(tensor).outputs) == 1 or name not in nodes
        name = name if is_own and not slot else editing.free_name(f"{name}_{slot}", nodes)
        nodes[name] = _placeholder(name, graph.producer(tensor), tensor, new_id())
        moved[tensor] = nodes[name].outputs[0]
    part = rebuild(dataclasses.replace(graph, outputs=fetches, targets=()), nodes, moved, set())
    wanted = {tensor.id for tensor in moved.values()}
    return cleanup.without_unused(part, [t for t in part.inputs.values() if t.id in wanted])


def _named(graph: G, names: Iterable[str], role: str) -> tuple[OutputIr, ...]:
    if isinstance(names, str):
        raise ArgumentTypeError(f"extract: {role!r} must be a list of names, got {names!r}")
    return tuple(OutputIr(tensor_names.full(n), graph.tensor(n)) for n in names)


def _placeholder(name: str, source: NodeIr, tensor: TensorIr, id: int) -> NodeIr:
    """Its sizes keep their symbols, but any value may be fed."""
    sizes = tensor.shape and [None if _is_derived(size) else size for size in tensor.shape]
    output = TensorIr(id, sizes, tensor.dtype, variable_shape=tensor.variable_shape)
    shape = output.symbolic.static_shape
    operation = create("Placeholder", dtype=tensor.dtype, shape=shape, new_id=lambda: id)
    labels = [next(iter(size.symbols)) if isinstance(size, SymExpr) else "" for size in sizes or ()]
    noted = [(DIM_NAMES_ATTR, AttrValue(list={"s": map(text.to_bytes, labels)}))] * any(labels)
    operation = records.rewired(operation, [], [output])
    return NodeIr(name, source.device, (), operation, attr_values.raw_attrs(noted))


def _is_derived(size: object) -> bool:
    """From an input that may be cut off."""
    return isinstance(size, SymExpr) and not str(size).isidentifier()
