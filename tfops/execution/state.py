"""Finds out whether runs change a model, and reads what they leave in it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfops.errors import Error
from tfops.execution.seeds import samples
from tfops.graphs import editing, graph_defs, tensor_names
from tfops.graphs.library import Library
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait
from tfops.sessions.session import Session
from tfops.types import Array

State = dict[str, list[Array]]  # a variable's value, or a table's keys and values


def changes_state(op_type: str) -> bool:
    """Whether a node of this op may make the next run differ from this one."""
    op = describe(op_type)
    if samples(op_type) or op.has(Trait.MAY_BLOCK):
        return True
    if not op.installed or op.has(Trait.ONLY_READS, Trait.PER_RUN_STATE, Trait.OLD_CONTROL_FLOW):
        return False
    return any(arg.is_ref or arg.dtype == tf.resource for arg in op.installed.inputs)


def add_readers(graph_def: GraphDef, names: set[str]) -> dict[str, list[str]]:
    """Adds nodes that read those of these nodes that are variables or mutable tables."""
    taken, readers = {node.name for node in graph_def.node}, {}
    for node in [each for each in graph_def.node if each.name in names]:
        op, source = describe(node.op), [(node.name, 0)]
        is_resource = Library().output_dtypes(node)[:1] == [tf.resource]
        if op.has(Trait.ANONYMOUS_RESOURCE):
            continue
        if op.has(Trait.MUTABLE_TABLE):
            export = "LookupTableExportV2" if is_resource else "LookupTableExport"
            dtypes = {"Tkeys": node.attr["key_dtype"], "Tvalues": node.attr["value_dtype"]}
            reader = graph_defs.new_node(export, source, [], **dtypes)
        elif not op.has(Trait.VARIABLE):
            continue
        elif is_resource:
            reader = graph_defs.new_node("ReadVariableOp", source, dtype=node.attr["dtype"])
        else:
            reader = graph_defs.passing_on(source, [node.attr["dtype"].type])
        name = editing.free_name(f"{node.name}/state", taken)
        reader.write(name, graph_def.node.add(), taken, tensor_names.reference)
        readers[node.name] = [
            tensor_names.of(name, i) for i in range(1 + op.has(Trait.MUTABLE_TABLE))
        ]
    return readers


def read(session: Session, readers: Mapping[str, list[str]]) -> State:
    """A table's entries come in the order of their keys. A variable with no value is left out."""
    try:
        found = session.run(dict(readers))
    except Error:
        if len(readers) == 1:
            return {}
        return {k: v for name in readers for k, v in read(session, {name: readers[name]}).items()}
    state = {}
    for name, values in found.items():
        parts = [np.array(part, object if isinstance(part, bytes) else None) for part in values]
        if len(parts) == 2 and len(parts[0]):
            order = np.argsort(parts[0].reshape(len(parts[0]), -1)[:, 0], kind="stable")
            parts = [part[order] for part in parts]
        state[name] = parts
    return state


def paired(first: tuple[State, State], second: tuple[State, State]) -> dict[str, str]:
    """Pairs the state that a run changed, given each model's before and after it.

    It goes by name. If one remains in each model, they are a pair if their shapes fit.
    """

    def changed(before: State, after: State) -> list[str]:
        def is_same(name: str) -> bool:
            return name in before and all(map(np.array_equal, before[name], after[name]))

        return [name for name in after if not is_same(name)]

    own, others = changed(*first), changed(*second)
    pairs = {name: name for name in (*own, *others) if name in first[1] and name in second[1]}
    own, others = ([name for name in names if name not in pairs] for names in (own, others))
    if len(own) == len(others) == 1 and first[1][own[0]][0].shape == second[1][others[0]][0].shape:
        pairs[own[0]] = others[0]
    return pairs
