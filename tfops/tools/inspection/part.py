"""The part of a stored model that is shown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfops.graphs import graph_defs
from tfops.graphs.library import Library
from tfops.models import signature_defs, signatures
from tfops.models.data import Selection
from tfops.models.reading import cutting, training
from tfops.models.reading.files import Stored, declared
from tfops.models.reading.serving import serving
from tfops.schema.protos import GraphDef


class Part(NamedTuple):
    graph_def: GraphDef
    signature: str | None
    # From each key to a tensor's name. Empty where the file does not say.
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    is_guessed: bool = False  # whether these are the likely outputs of a training graph


def part(stored: Stored, selection: Selection, is_whole: bool) -> Part:
    """A graph with no signature is shown whole, unless some outputs are asked for.

    Of a training graph only the forward pass is shown, unless `is_whole`.
    """
    offered, outputs, signature = declared(stored), selection.outputs, selection.signature
    selection, is_guessed = (
        selection._replace(cuts=cutting.inner_names(stored, selection.cuts)),
        False,
    )
    if offered:
        signature = signature or signatures.in_order(offered)[0]
    elif not (outputs or stored.fetches or signature):
        nodes = graph_defs.read_nodes(stored.graph_def.node)
        if not is_whole and training.is_training_graph(nodes):
            outputs = training.likely_outputs(nodes, Library.of(stored.graph_def.library))
        is_guessed = bool(outputs)
        if not (is_guessed or selection.cuts or selection.inputs):
            return Part(stored.graph_def, None, {}, {})
    served = serving(stored, selection._replace(outputs=outputs or None, signature=signature))
    [definition] = served.signatures.values()
    inputs, results = (
        {
            key if info.name else f"{key}[{index}]": name
            for key, info in sorted(side.items())
            for index, name in enumerate(signature_defs.names_in(info))
        }
        for side in (definition.inputs, definition.outputs)
    )
    if is_guessed:
        results = {name: results[name] for name in outputs or ()}
    return Part(served.graph_def, signature, inputs, results, is_guessed)
