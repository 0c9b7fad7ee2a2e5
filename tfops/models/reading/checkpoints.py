"""Works out from a graph's restoring nodes what a checkpoint holds, and reads it."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import tensorflow as tf

from tfops.errors import GraphError, ModelError
from tfops.graphs import editing, graph_defs, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.graphs.tensor_names import Edge
from tfops.ir import ConstantIr
from tfops.ir.constants import constant_of
from tfops.models.reading import formats, locating
from tfops.models.resources import Resource, resource_of
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution
from tfops.schema.protos import MetaGraphDef, TrackableObjectGraph, VariableDef
from tfops.schema.traits import Trait

K = TypeVar("K")

_BATCH = 16  # tensors read at once, all of which are in memory twice


class Entry(NamedTuple):
    key: bytes
    part: bytes  # of a partitioned variable, the slice; else empty
    dtype: int


class Restoring(NamedTuple):
    variables: dict[Resource, Entry]
    # What restores anything else, such as a mutable table, and the entries that it reads.
    others: Nodes
    fetches: list[str]
    entries: dict[Edge, Entry]


def analyse(nodes: Nodes, wanted: Container[Resource | None]) -> Restoring:
    """`nodes` are those that restore, with their calls inlined."""
    entries: dict[Edge, Entry] = {}
    variables: dict[Resource, Entry] = {}
    restored: set[str] = set()
    fetches = []
    for name, node in nodes.items():
        op, sources = describe(node.proto.op), [editing.origin(nodes, edge) for edge in node.inputs]
        if op.has(Trait.RESTORES):
            # The oldest of these ops read one tensor, and may not name a slice.
            keys, parts = [*(_strings(nodes, edge, name) for edge in sources[1:]), [b""]][:2]
            dtypes = [dtype.as_datatype_enum for dtype in Library().output_dtypes(node.proto)]
            listed = zip(keys, parts, dtypes, strict=False)
            entries.update(((name, index), Entry(*entry)) for index, entry in enumerate(listed))
        elif restored.isdisjoint(source for source, _ in sources):
            continue
        restored.add(name)
        touched = [r for n, _ in sources if (r := resource_of(n, nodes[n].proto)) and r in wanted]
        if touched and op.has(Trait.ASSIGNS) and sources[1] in entries:
            variables[touched[0]] = entries[sources[1]]
        elif touched:
            fetches.append(name)
    cut = {
        name: node._replace(
            inputs=[editing.origin(nodes, edge) for edge in node.inputs], controls=[]
        )
        for name, node in (nodes if fetches else {}).items()
    }
    needed = graph_defs.reachable(
        fetches, lambda n: [e[0] for e in cut[n].inputs if e not in entries]
    )
    others = {name: node for name, node in cut.items() if name in needed}
    read = {edge: entries[edge] for n in others.values() for edge in n.inputs if edge in entries}
    return Restoring(variables, others, fetches, read)


def with_constants(restoring: Restoring, values: Mapping[Edge, ConstantIr]) -> Nodes:
    """The nodes that restore other state, which now need no checkpoint."""
    names = {edge: editing.free_name("{}/{}".format(*edge), restoring.others) for edge in values}
    nodes: Nodes = {}
    for edge, value in values.items():
        dtype = {"type": value.dtype.as_datatype_enum}
        nodes[names[edge]] = graph_defs.new_node("Const", [], dtype=dtype)
        value.write(nodes[names[edge]].proto.attr["value"].tensor)
    return nodes | {
        name: node._replace(inputs=[(names[e], 0) if e in names else e for e in node.inputs])
        for name, node in restoring.others.items()
    }


def read(prefix: str, entries: Mapping[K, Entry]) -> dict[K, ConstantIr]:
    if not entries:
        return {}
    if not (os.path.isfile(prefix) or os.path.exists(f"{prefix}.index")):
        raise ModelError(f"its variables are missing: there is no {prefix}.index")
    for file in locating.checkpoint_files(prefix):
        formats.refuse_pointer(file)
    listed = list(entries.values())
    values: list[ConstantIr] = []
    with plain_prefix(prefix) as plain, execution.eagerly_on_cpu():
        for start in range(0, len(listed), _BATCH):
            keys, parts, dtypes = map(list, zip(*listed[start : start + _BATCH], strict=True))
            try:
                tensors = tf.raw_ops.RestoreV2(
                    prefix=plain, tensor_names=keys, shape_and_slices=parts, dtypes=dtypes
                )
            except tf.errors.OpError as error:
                cause = error.message.rpartition("}} ")[2].partition(" [Op:")[0]
                raise ModelError(f"its checkpoint {prefix} is damaged: {cause}") from None
            values += map(constant_of, tensors)
    return dict(zip(entries, values, strict=True))


def untrained(about: MetaGraphDef, prefix: str, entries: Mapping[str, Entry]) -> frozenset[str]:
    """The variables, of those given by their nodes, that the file marks as not trainable."""
    if objects := about.object_graph_def.nodes:
        index = Entry(b"_CHECKPOINTABLE_OBJECT_GRAPH", b"", tf.string.as_datatype_enum)
        stored = read(prefix, {0: index} if entries else {})
        saved = TrackableObjectGraph.FromString(stored[0].numpy().item() if stored else b"").nodes
        keys = {
            attribute.checkpoint_key.encode()
            for own, other in zip(objects, saved, strict=False)
            for attribute in other.attributes
            if own.variable.trainable
        }
        return frozenset(name for name, entry in entries.items() if entry.key not in keys)
    listed = about.collection_def.get("trainable_variables")
    definitions = map(VariableDef.FromString, listed.bytes_list.value if listed else ())
    return frozenset(entries) - {tensor_names.node_of(d.variable_name) for d in definitions}


@contextlib.contextmanager
def plain_prefix(prefix: str) -> Iterator[bytes]:
    """Gives the checkpoint another name if TensorFlow would misread this one.

    It takes a path like `run [1]/model` for a pattern, and `run/` for the folder itself.
    """
    if not (glob.has_magic(prefix) or os.path.isdir(prefix or os.curdir)):
        yield os.fsencode(prefix)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for file in locating.checkpoint_files(prefix):
            suffix = file.name.removeprefix(os.path.basename(prefix))
            # Windows lets only some users make a link.
            put = shutil.copyfile if sys.platform == "win32" else os.symlink
            put(file.resolve(), Path(scratch, f"checkpoint{suffix}"))
        yield os.fsencode(Path(scratch, "checkpoint"))


def _strings(nodes: Nodes, edge: Edge, reader: str) -> list[bytes]:
    proto = nodes[edge[0]].proto
    if not describe(proto.op).has(Trait.CONSTANT):
        raise GraphError(f"the keys that {reader!r} restores are no constants")
    return list(ConstantIr.of(proto.attr["value"].tensor).numpy().flat)
