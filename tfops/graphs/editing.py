"""Steps that the work on whole GraphDefs shares."""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
from collections.abc import Container, Iterable, Mapping

from tfops.graphs import graph_defs, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library, called_functions
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue, FunctionDef, GraphDef, NodeDef
from tfops.schema.traits import Trait

_DIGEST = re.compile(r"_h[0-9a-f]{16}$")


def free_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}_{i}" for i in itertools.count(1)))
    return next(candidate for candidate in candidates if candidate not in taken)


def needed(nodes: Nodes, roots: Iterable[str]) -> Nodes:
    kept = graph_defs.reachable(roots, lambda name: nodes[name].needs)
    return {name: node for name, node in nodes.items() if name in kept}


def origin(nodes: Nodes, edge: Edge) -> Edge:
    """Follows a tensor back through Identity nodes."""
    while describe(nodes[edge[0]].proto.op).has(Trait.IDENTITY):
        edge = nodes[edge[0]].inputs[edge[1]]
    return edge


def renamed(nodes: Nodes, names: Mapping[str, str]) -> Nodes:
    """Edges follow their nodes to the new names."""
    return {
        names.get(name, name): node._replace(
            inputs=[(names.get(source, source), index) for source, index in node.inputs],
            controls=[names.get(source, source) for source in node.controls],
        )
        for name, node in nodes.items()
    }


def assembled(nodes: Nodes, library: Library, like: GraphDef) -> GraphDef:
    """These nodes and the functions that they need, with the versions of `like`."""
    result = GraphDef(versions=like.versions)
    for name, node in nodes.items():
        node.write(name, result.node.add(), nodes, tensor_names.reference)
    library.write(library.used_by(called_functions(result.node)), result.library)
    return result


def name_functions_by_content(graph_def: GraphDef) -> None:
    """TensorFlow remembers functions by name, and would run an earlier one of the same name."""
    library = Library.of(graph_def.library)

    @functools.cache
    def digest(name: str) -> bytes:
        return hashlib.sha256(
            library.functions[name].SerializeToString(deterministic=True)
        ).digest()

    def new_name(name: str) -> str:
        whole = b"".join(map(digest, [name, *sorted(library.used_by([name]))]))
        return f"{_DIGEST.sub('', name)}_h{hashlib.sha256(whole).hexdigest()[:16]}"

    names = {name: new_name(name) for name in library.functions}
    functions: Iterable[FunctionDef] = graph_def.library.function
    for node in itertools.chain(graph_def.node, *(f.node_def for f in functions)) if names else ():
        _rename_callees(node, names)
    for function in functions:
        function.signature.name = names[function.signature.name]
    for entry in graph_def.library.gradient:
        entry.function_name = names.get(entry.function_name, entry.function_name)
    for entry in (*graph_def.library.gradient, *graph_def.library.registered_gradients):
        entry.gradient_func = names.get(entry.gradient_func, entry.gradient_func)


def _rename_callees(node: NodeDef, names: Mapping[str, str]) -> None:
    node.op = names.get(node.op, node.op)
    pending: list[AttrValue] = list(node.attr.values())
    while pending:
        value = pending.pop()
        for function in [value.func] if value.HasField("func") else value.list.func:
            function.name = names.get(function.name, function.name)
            pending += function.attr.values()


def add_nodes(graph_def: GraphDef, nodes: Nodes) -> None:
    for name, node in nodes.items():
        node.write(name, graph_def.node.add(), nodes, tensor_names.reference)
