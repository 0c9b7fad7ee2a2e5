"""The lowered ops in a GraphDef, found by their tags."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from tfops.graphs.graph_defs import Node
from tfops.graphs.tensor_names import Edge
from tfops.runtime.lowering.tags import ATTR, INPUTS, OP, OUTPUTS, SPLIT_ATTRS, scope_of
from tfops.schema.protos import AttrValue


class Tag(NamedTuple):
    """The logical op behind a node of a GraphDef."""

    op_type: str
    inputs: list[Edge]
    output_slots: list[int]
    attrs: dict[str, AttrValue]

    @classmethod
    def of(cls, node: Node) -> Tag | None:
        attrs = node.proto.attr
        if OP not in attrs or attrs[OP].list.s[1:] != [node.proto.op.encode()]:
            return None
        inputs, outputs = (attrs.get(key, AttrValue()).list.i for key in (INPUTS, OUTPUTS))
        if not all(0 <= slot < len(node.inputs) for slot in inputs):
            return None
        own = {key.removeprefix(ATTR): attrs[key] for key in attrs if key.startswith(ATTR)}
        return cls(
            attrs[OP].list.s[0].decode(errors="replace"),
            [node.inputs[slot] for slot in inputs],
            list(outputs),
            {new: own[old] for new, old in SPLIT_ATTRS.items() if old in own} | own,
        )


def lowered_parts(nodes: Mapping[str, Node], tags: Mapping[str, Tag]) -> dict[str, str]:
    """Maps each inner node of these lowered ops to the result node, the outermost if they nest.

    Such a node is in the result's name scope, and computed from the logical inputs alone.
    """
    operands = {name: {source for source, _ in tag.inputs} for name, tag in tags.items()}
    results = {scope_of(name): name for name in tags}
    owners: dict[str, str] = {}
    for name, node in nodes.items() if tags else ():
        scopes = itertools.accumulate(name.split("/"), lambda outer, inner: f"{outer}/{inner}")
        for owner in (results[scope] for scope in scopes if results.get(scope, name) != name):
            sources = {source for source, _ in node.inputs} - operands[owner]
            if name not in operands[owner] and all(owners.get(s) == owner for s in sources):
                owners[name] = owner
                break
    return owners
