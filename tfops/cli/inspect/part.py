"""The part of a stored model that is shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfops.graphs import graph_defs
from tfops.graphs.library import Library
from tfops.models import signatures
from tfops.models.reading import training
from tfops.models.reading.files import Stored
from tfops.models.reading.loading import blaming
from tfops.models.reading.serving import declared, inner_names, serving
from tfops.schema.protos import GraphDef


class Part(NamedTuple):
    graph_def: GraphDef
    signature: str | None
    # From each key to a tensor's name. Empty where the file does not say.
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    is_guessed: bool = False  # whether these are the likely outputs of a training graph


def part(
    stored: Stored,
    signature: str | None,
    outputs: list[str] | None,
    given: Sequence[str] = (),
    is_whole: bool = False,
) -> Part:
    """A graph with no signature is shown whole, unless some outputs are asked for.

    Of a training graph only the forward pass is shown, unless `is_whole`. Those of the `given`
    names that are inner tensors cut the graph.
    """
    offered, cuts, is_guessed = declared(stored), inner_names(stored, given), False
    if signature is not None or offered:
        usual = signatures.DEFAULT if signatures.DEFAULT in offered else min(offered, default=None)
        signature = signatures.choose(offered, signature or usual, stored.path)
    elif not outputs and not stored.fetches:
        with blaming(stored.path):
            nodes = graph_defs.read_nodes(stored.graph_def.node)
        if not is_whole and training.is_training_graph(nodes):
            outputs = training.likely_outputs(nodes, Library.of(stored.graph_def.library))
        is_guessed = bool(outputs)
        if not (is_guessed or cuts):
            return Part(stored.graph_def, None, {}, {})
    keyed = signatures.view(offered[signature]).outputs if signature else {}
    with blaming(stored.path):
        names = [keyed.get(name, name) for name in outputs] if outputs else None
        served = serving(stored, None, names, signature, cuts)
    [definition] = served.signatures.values()
    inputs, results = (
        {
            key if info.name else f"{key}[{index}]": name
            for key, info in sorted(side.items())
            for index, name in enumerate(signatures.names_in(info))
        }
        for side in (definition.inputs, definition.outputs)
    )
    if is_guessed:
        results = {name: results[name] for name in outputs or ()}
    return Part(served.graph_def, signature, inputs, results, is_guessed)
