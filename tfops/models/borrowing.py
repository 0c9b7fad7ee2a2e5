"""Lets a traced function take in the weights, tables and assets of the models that it calls.

A call hands the function eager tensors, which that captures. Each bears a note of its source.
"""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from tfops.graphs import editing, graph_defs, tensor_names
from tfops.graphs.graph_defs import Node, Nodes
from tfops.graphs.library import Library
from tfops.ir import ConstantIr
from tfops.models.data import M, ModelData, Setup
from tfops.models.resources import Resource, resource_of
from tfops.schema.protos import NodeDef

_NOTE = "_tfops_source"


class Loan(NamedTuple):
    """A weight, a variable or a table of a model."""

    owner: ModelData
    name: str
    value: ConstantIr | None = None  # as it is stored; None for a table
    resource: Resource | None = None  # if the owner's setup may use it
    nodes: Nodes | None = None  # that make a table, which is the last


def lend(tensor: tf.Tensor, loan: Loan) -> tf.Tensor:
    setattr(tensor, _NOTE, loan)
    return tensor


def loan_of(tensor: tf.Tensor) -> Loan | None:
    return getattr(tensor, _NOTE, None)


def with_shared_name(node: Node, name: str) -> Node:
    proto = NodeDef()
    proto.CopyFrom(node.proto)
    proto.attr["shared_name"].s = name.encode()
    for key in ("container", "use_node_name_sharing"):
        proto.attr.pop(key, None)
    return node._replace(proto=proto)


def with_setups(model: M, loans: Mapping[str, Loan]) -> M:
    """Joins the owners' setups. `loans` go by their nodes' names, which are shared names too."""
    owners = {id(loan.owner): loan.owner for loan in loans.values() if loan.resource}
    nodes: Nodes = {}
    library, files, assets, targets = Library(), dict[str, bytes](), dict[str, str](), []
    weights, like = dict(model.weights), None
    taken = {node.name.partition("/")[0] for node in model.graph.nodes}
    for owner in owners.values():
        if (setup := owner.setup) is None:
            continue
        owner.source.require_own_assets()
        taken.add(scope := editing.free_name("called", taken))
        shared = {loan.resource: name for name, loan in loans.items() if loan.owner is owner}
        own = graph_defs.read_nodes(setup.graph_def.node)
        for name, node in own.items():
            if resource := resource_of(name, node.proto):
                own[name] = with_shared_name(node, shared.get(resource, f"{scope}/{name}"))
                if name in owner.weights and resource not in shared:
                    weights[f"{scope}/{name}"] = owner.weights[name]
        nodes |= editing.renamed(own, {name: f"{scope}/{name}" for name in own})
        library.functions |= Library.of(setup.graph_def.library).functions
        targets.append(f"{scope}/{setup.target}")
        for tensor, file in setup.assets.items():
            assets[f"{scope}/{tensor_names.full(tensor)}"] = _added(files, file, owner)
        like = setup.graph_def
    if like is None:
        return model
    nodes["setup"] = graph_defs.new_node("NoOp", [], targets)
    setup = Setup(editing.assembled(nodes, library, like), "setup", assets)
    return dataclasses.replace(model, setup=setup, files=files, weights=weights)


def _added(files: dict[str, bytes], name: str, owner: ModelData) -> str:
    """Returns the asset's name, which changes if another with other content has it."""
    data, (stem, suffix), count = owner.files[f"assets/{name}"], posixpath.splitext(name), 0
    while files.setdefault(f"assets/{name}", data) != data:
        count += 1
        name = f"{stem}_{count}{suffix}"
    return name
