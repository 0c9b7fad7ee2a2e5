"""How a tensor is named: `node:1`, and `node:0` or just `node` for a first output."""

from typing import TypeAlias

Edge: TypeAlias = tuple[str, int]  # a node's name, and the index of one of its outputs


def edge(name: str) -> Edge:
    node, _, index = name.rpartition(":")
    return (node, int(index)) if node and index.isdecimal() else (name, 0)


def node_of(name: str) -> str:
    return edge(name)[0]


def of(node: str, index: int = 0) -> str:
    return f"{node}:{index}"


def full(name: str) -> str:
    """Returns the name with its index."""
    return of(*edge(name))


def short(name: str) -> str:
    """Returns the name without an index of 0."""
    return name.removesuffix(":0")


def reference(edge: Edge) -> str:
    """Returns the name by which a node of a graph lists this input."""
    return of(*edge) if edge[1] else edge[0]


def source_of(reference: str) -> str:
    """Returns the node in `^node`, `node:1` or `node:output:0`."""
    return reference.removeprefix("^").partition(":")[0]
