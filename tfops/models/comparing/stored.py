"""Loads a file as TensorFlow's session loader does, so that a fault of our own reader shows."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

from tfops.errors import GraphError
from tfops.graphs import editing, graph_defs
from tfops.graphs.library import Library
from tfops.models import signatures
from tfops.models.contents import Contents
from tfops.models.reading import checkpoints, state
from tfops.models.reading.files import Stored
from tfops.models.reading.serving import declared, nodes_named
from tfops.models.running import Loaded
from tfops.schema.protos import SignatureDef


def as_stored(stored: Stored, contents: Contents) -> tuple[Loaded, dict[str, SignatureDef]]:
    """Returns the stored nodes that the signatures of `contents` need, and those signatures.

    No call is inlined, and the graph's own nodes read the checkpoint and the assets.

    Raises:
        GraphError: The file alone does not give this model, as where it was cut inside a call.
    """
    offered = declared(stored)
    own = {n: _signature(s, offered.get(n, SignatureDef())) for n, s in contents.signatures.items()}
    startup: list[tuple[str, Mapping[str, object]]] = []
    scratch = contextlib.ExitStack()
    paths = {
        tensor: os.fsencode(stored.path.parent / "assets" / name)
        for tensor, name in state.assets_of(stored).items()
    }
    saver = stored.about.saver_def
    if saver.restore_op_name and (contents.weights or contents.setup):
        prefix = scratch.enter_context(checkpoints.plain_prefix(stored.checkpoint))
        startup.append(
            (graph_defs.edge(saver.restore_op_name)[0], {saver.filename_tensor_name: prefix})
        )
    initialisers = state.initialisers(stored)
    if contents.setup and not (initialisers or stored.is_saved_model):
        raise GraphError("the file does not say what fills its tables")
    startup += [(name, paths) for name in initialisers]

    nodes = graph_defs.read_nodes(stored.graph_def.node)
    roots = [name for target, feeds in startup for name in (target, *feeds)]
    for signature in own.values():
        roots += signatures.names_of(signature.inputs) + signatures.names_of(signature.outputs)
    needed = editing.needed(nodes, nodes_named(roots, nodes))
    graph_def = editing.assembled(needed, Library.of(stored.graph_def.library), stored.graph_def)
    return Loaded(graph_def, startup, scratch), own


def _signature(own: SignatureDef, stored: SignatureDef) -> SignatureDef:
    """A key that the file does not declare is the name of a tensor."""
    result = SignatureDef(defaults=own.defaults)
    for side in ("inputs", "outputs"):
        for key in getattr(own, side):
            if key in getattr(stored, side):
                getattr(result, side)[key].CopyFrom(getattr(stored, side)[key])
            else:
                getattr(result, side)[key].name = "{}:{}".format(*graph_defs.edge(key))
    return result
