"""Says which of a model's nodes reach outside the process."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import tensorflow as tf

from tfops.graphs import editing, graph_defs, io_ops, kernels, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir.convert import export
from tfops.ir.nodes import op_types
from tfops.models.data import ModelData
from tfops.models.resources import Resource, resource_of
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import OUTSIDE, Trait


def harmful_nodes(model: ModelData) -> list[str]:
    """Names the nodes that write files, open sockets or end the process, in the setup too."""
    return [name for graph_def in _graph_defs(model) for name in io_ops.harmful_nodes(graph_def)]


def outside_readers(model: ModelData) -> list[str]:
    """Names the nodes that read files, but for those that read only the model's own assets."""
    setup = model.setup
    assets = {tensor_names.node_of(name) for name in setup.assets} if setup else set()
    holders = _holders(graph_defs.read_nodes(setup.graph_def.node), assets) if setup else set()
    found = []
    for graph_def in _graph_defs(model):
        nodes, library = graph_defs.read_nodes(graph_def.node), Library.of(graph_def.library)
        own = assets if setup and graph_def is setup.graph_def else set()
        own = own | {n for n, node in nodes.items() if resource_of(n, node.proto) in holders}
        found += [
            name
            for name, node in kernels.all_nodes(graph_def)
            if io_ops.uses_io(node, Trait.READS_FILES)
            if name not in nodes or not _reads_only(name, own, nodes, library)
        ]
    return found


def _graph_defs(model: ModelData) -> Iterator[GraphDef]:
    if any(describe(op_type).has(*OUTSIDE) for op_type in op_types(model.graph)):
        yield export.outline(model.graph)
    if model.setup:
        yield model.setup.graph_def


def _holders(nodes: Nodes, assets: set[str]) -> set[Resource | None]:
    """The variables that the setup gives the path of an asset."""
    sources = (
        [editing.origin(nodes, edge)[0] for edge in node.inputs]
        for node in nodes.values()
        if describe(node.proto.op).has(Trait.ASSIGNS)
    )
    return {resource_of(n, nodes[n].proto) for n, value in sources if value in assets} - {None}


def _reads_only(reader: str, own: set[str], nodes: Nodes, library: Library) -> bool:
    """Whether its first string input is the path of an asset, as it is or from a variable."""
    for name, index in nodes[reader].inputs:
        if library.output_dtypes(nodes[name].proto)[index:][:1] != [tf.string]:
            continue
        if resource_of(name, nodes[name].proto) and name not in own:
            continue  # the oldest tables have strings for handles
        while name not in own and describe(nodes[name].proto.op).has(
            Trait.IDENTITY, Trait.ONLY_READS
        ):
            if not nodes[name].inputs:
                return False
            name, index = nodes[name].inputs[index]
        return name in own
    return False


def warn_of_io(model: ModelData, allow_io: bool, role: str = "the model") -> None:
    """Says which nodes reach outside the process, before any of them could run."""

    def listed(names: list[str]) -> str:
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        return ", ".join(map(repr, names[:10])) + more

    owner = model.source.path or role
    if not allow_io and (names := harmful_nodes(model)):
        warnings.warn(
            f"{owner} is run without {listed(names)}, which would write files, open sockets or "
            f"end the process; pass {io_ops.ALLOW_IO} if you trust the model",
            stacklevel=3,
        )
    if names := outside_readers(model):
        warnings.warn(f"{owner} may read files outside the model, in {listed(names)}", stacklevel=3)
