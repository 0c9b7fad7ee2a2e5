"""Mends what TensorFlow 1's freezer leaves of a training graph."""

from __future__ import annotations

import warnings

from tfops.graphs import tensor_names
from tfops.models.reading.files import Stored
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

# For each op that writes a reference, the op that gives the same result from a plain tensor.
_PLAIN = {"Assign": "Identity", "AssignAdd": "Add", "AssignSub": "Sub"}


def mend_frozen_references(stored: Stored, path: object) -> None:
    """That freezer makes constants of variables that are still written, which no runtime loads."""
    nodes, written = {node.name: node for node in stored.graph_def.node}, []
    constants = {name for name, node in nodes.items() if describe(node.op).has(Trait.CONSTANT)}
    pending = [
        node
        for node in nodes.values()
        if node.op in _PLAIN
        or (node.op.startswith("Ref") and describe(node.op).has(Trait.SWITCH, Trait.ENTER))
    ]
    while found := [
        n for n in pending if n.input and tensor_names.source_of(n.input[0]) in constants
    ]:
        constants.update(node.name for node in found)
        pending = [node for node in pending if node.name not in constants]
        for node in found:
            written += [node.name] * (node.op in _PLAIN)
            if describe(node.op).has(Trait.ASSIGNS):
                del node.input[0]
            node.op = _PLAIN.get(node.op) or node.op.removeprefix("Ref")
            for key in ("use_locking", "validate_shape"):
                node.attr.pop(key, None)
    if written:
        warnings.warn(
            f"{path}: {written[0]!r} and any like it assign to variables that were frozen; "
            "they now yield their results and store nothing",
            stacklevel=6,
        )
