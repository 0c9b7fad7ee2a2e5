"""All that a model is made of."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tfops.errors import GraphError, ModelError
from tfops.graphs import kernels, outside
from tfops.ir import ConstantIr, GraphIr
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef, OpDef, SignatureDef
from tfops.schema.traits import Trait

Resource: TypeAlias = tuple[str, bytes, bytes]  # its op, its container and its name


class Setup(NamedTuple):
    """What runs once, after the variables have their values: it fills tables and reads assets."""

    graph_def: GraphDef  # it has nodes of its own for the resources that it shares with the graph
    target: str
    assets: Mapping[str, str]  # for each tensor that is fed an asset's path, the asset's name


class Source(NamedTuple):
    """The files that a model was read from."""

    files: tuple[Path, ...] = ()  # absolute, with the graph's first
    stamp: tuple[int, ...] = ()  # of that file, by which a later one at its path is told apart
    links: tuple[tuple[Path, Path], ...] = ()  # assets that are links to files outside the model

    @staticmethod
    def stamp_of(file: Path) -> tuple[int, ...]:
        with contextlib.suppress(OSError):
            return (found := file.stat()).st_ino, found.st_size, found.st_mtime_ns
        return ()

    def present(self) -> tuple[Path, ...]:
        """Its files, unless they have been replaced since."""
        return self.files if self.files and self.stamp_of(self.files[0]) == self.stamp else ()

    def require_own_assets(self) -> None:
        """A link could pull a private file into what is written."""
        for link, target in self.links:
            raise ModelError(
                f"the asset {link} is a link to {target}, outside the model, and is not copied; "
                "if it belongs to the model, put the file itself there"
            )


@dataclass(frozen=True, eq=False)
class Contents:
    graph: GraphIr
    signatures: Mapping[str, SignatureDef]
    weights: Mapping[str, ConstantIr] = field(default_factory=dict)  # by their variables' nodes
    untrained: frozenset[str] = frozenset()  # the weights that are marked as not trainable
    setup: Setup | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # by paths like `assets/words.txt`
    tags: tuple[str, ...] = ("serve",)
    ops: tuple[OpDef, ...] = ()  # as the file defined those that were not known here
    is_declared: bool = True  # whether the signatures are a file's own, and not worked out here
    source: Source = field(default_factory=Source)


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


def require_no_callbacks(graph_def: GraphDef) -> None:
    for name, node in kernels.all_nodes(graph_def):
        if describe(node.op).has(Trait.PYTHON_CALLBACK):
            raise GraphError(
                f"{name!r} is a {node.op}: it calls Python code, which a model cannot hold"
            )


def is_needed(setup: Setup, graph_def: GraphDef) -> bool:
    """Whether the setup does more than fill tables and variables that the graph does not use."""
    used = resources_in(node for _, node in kernels.all_nodes(graph_def))
    return any(
        resource_of(node.name, node) in used or outside.does(node, *outside.HARMFUL)
        for _, node in kernels.all_nodes(setup.graph_def)
    )
