"""Guesses which tensors of a training graph are its predictions."""

from __future__ import annotations

import re

import tensorflow as tf

from tfops.graphs import graph_defs, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

_BOOKKEEPING = (Trait.UPDATES_VARIABLE, Trait.SAVES, Trait.RESTORES, Trait.SUMMARY)
_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")  # as TensorFlow names it


def is_training_graph(nodes: Nodes) -> bool:
    return any(describe(node.proto.op).has(*_BOOKKEEPING) for node in nodes.values())


def likely_outputs(nodes: Nodes, library: Library) -> list[str]:
    """Returns the tensors that are made from data and weights, with the likeliest first.

    Those are the outputs of the forward pass, then the tensors that meet the labels, and then the
    outputs that depend on the labels too, such as losses.
    """
    data: dict[str, frozenset[Edge]] = {}  # the inputs that each node depends on
    weights: dict[str, frozenset[str]] = {}  # and the variables
    meeting: dict[Edge, list[str]] = {}  # the nodes where a tensor meets other data
    left_out, sources, scored = set(), set(), set()

    def data_of(edge: Edge) -> frozenset[Edge]:
        return frozenset([edge]) if edge[0] in sources else data.get(edge[0], frozenset())

    for name, node in nodes.items():
        op, signature = describe(node.proto.op), library.signature(node.proto.op)
        if (
            op.has(*_BOOKKEEPING, Trait.ASSIGNS, Trait.ASSERTION)
            or _GRADIENT_SCOPE.search(name)
            or any(source in left_out for source, _ in node.inputs)
            or (signature and signature.inputs.has_ref and not op.has(Trait.OLD_CONTROL_FLOW))
        ):
            left_out.add(name)
            continue
        if op.has(Trait.READS_SHAPE):
            data[name], weights[name] = frozenset(), frozenset()
            continue
        used = [weights.get(source, frozenset()) for source, _ in node.inputs]
        weights[name] = frozenset([name] * op.has(Trait.VARIABLE)).union(*used)
        data[name] = frozenset().union(*map(data_of, node.inputs))
        if _is_source(name, nodes, library) and not weights[name]:
            sources.add(name)
        for edge, own in zip(node.inputs, used, strict=True):
            if own and own == weights[name] and data_of(edge) and data_of(edge) < data[name]:
                meeting.setdefault(edge, []).append(name)
    forward = {name: node for name, node in nodes.items() if name not in left_out}
    # Where further weights follow, what joined was another input, and no label.
    has_more = graph_defs.reachable(
        (
            source
            for name, node in forward.items()
            for source, _ in node.inputs
            if data.get(source) and weights[source] < weights[name]
            if any(weights.get(other) and not data[other] for other, _ in node.inputs)
            if any(len(weights.get(other, ())) == 1 for other, _ in node.inputs if other != source)
        ),
        lambda name: [source for source, _ in nodes[name].inputs],
    )
    predictions = [e for e, readers in meeting.items() if not has_more.issuperset(readers)]
    for name, node in forward.items():
        if any(edge in predictions and name in meeting[edge] for edge in node.inputs) or any(
            source in scored for source, _ in node.inputs
        ):
            scored.add(name)
    read = {source for node in forward.values() for source, _ in node.inputs}
    fetches = [
        name
        for name, node in forward.items()
        if name not in read and data[name] and weights[name]
        if library.output_dtypes(node.proto)[:1] not in ([], [tf.resource], [tf.variant], [tf.bool])
        if not _follows_switch(name, nodes)
    ]
    ranked = [
        *((name, 0) for name in fetches if name not in scored),
        *(edge for edge in predictions if edge[0] not in scored),
        *((name, 0) for name in fetches if name in scored),
    ]
    return [tensor_names.of(name, index) for name, index in dict.fromkeys(ranked)]


def _is_source(name: str, nodes: Nodes, library: Library) -> bool:
    """Whether it is an input that is no scalar, or reads a queue or a dataset."""
    node = nodes[name]
    if describe(node.proto.op).has(Trait.PLACEHOLDER):
        shape = tf.TensorShape(
            node.proto.attr["shape"].shape if "shape" in node.proto.attr else None
        )
        return bool(shape.rank != 0 and library.output_dtypes(node.proto) != [tf.bool])
    return bool(describe(node.proto.op).has(Trait.YIELDS_DATA))


def _follows_switch(name: str, nodes: Nodes) -> bool:
    """Whether it is something that a TensorFlow 1 branch or loop leaves over."""
    near = [name, *(source for source, _ in nodes[name].inputs)]
    return any(describe(nodes[each].proto.op).has(Trait.SWITCH) for each in near)
