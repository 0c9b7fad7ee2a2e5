"""The variables, tables and queues that a graph's nodes make."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from tfops.ir import GraphIr
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.runtime.registry import describe
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait

Resource: TypeAlias = tuple[str, bytes, bytes]  # its op, its container and its name


def resource_of(name: str, node: NodeDef) -> Resource | None:
    """What a node's variable, table or queue is known by. None for a node that makes none."""
    signature = describe(node.op).installed
    if "shared_name" not in (signature.attrs if signature else node.attr):
        return None
    container, shared = (
        node.attr[key].s if key in node.attr else b"" for key in ("container", "shared_name")
    )
    return node.op, container, shared or name.encode()


def variables_in(graph: GraphIr) -> dict[str, Resource | None]:
    found = (node for node in graph.nodes if describe(node.op_type).has(Trait.VARIABLE))
    return {node.name: resource_of(node.name, light_node_def(node)) for node in found}


def resources_in(nodes: Iterable[NodeDef]) -> dict[Resource, str]:
    return {found: node.name for node in nodes if (found := resource_of(node.name, node))}
