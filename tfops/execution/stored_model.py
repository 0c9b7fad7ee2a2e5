"""Loads a file as TensorFlow's session loader does, so that a fault of our own reader shows."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Mapping

from tfops.errors import GraphError
from tfops.execution.runner import Loaded
from tfops.graphs import editing, graph_defs, tensor_names
from tfops.graphs.library import Library
from tfops.models.data import ModelData
from tfops.models.reading import checkpoints, loading, state
from tfops.models.reading.cutting import nodes_named
from tfops.models.reading.files import declared
from tfops.models.signatures import Signature
from tfops.schema.protos import SignatureDef


def as_stored(model: ModelData) -> tuple[Loaded, dict[str, Signature]]:
    """Returns the stored nodes that the signatures of `model` need, and those signatures.

    No call is inlined, and the graph's own nodes read the checkpoint and the assets.

    Raises:
        GraphError: The file alone does not give this model, as where it was cut inside a call.
    """
    if (stored := loading.read_again(model)) is None:
        raise GraphError("its files have changed since it was loaded")
    with warnings.catch_warnings(action="ignore"):  # loading has given them
        loading.mend(stored, "")
    offered = declared(stored)
    own = {
        n: _signature(s.definition, offered.get(n, SignatureDef()))
        for n, s in model.signatures.items()
    }
    startup: list[tuple[str, Mapping[str, object]]] = []
    scratch = contextlib.ExitStack()
    paths = {
        tensor: os.fsencode(stored.path.parent / "assets" / name)
        for tensor, name in state.assets_of(stored).items()
    }
    saver = stored.about.saver_def
    if saver.restore_op_name and (model.weights or model.setup):
        prefix = scratch.enter_context(checkpoints.plain_prefix(stored.checkpoint))
        startup.append(
            (tensor_names.node_of(saver.restore_op_name), {saver.filename_tensor_name: prefix})
        )
    initialisers = state.initialisers(stored)
    if model.setup and not (initialisers or stored.is_saved_model):
        raise GraphError("the file does not say what fills its tables")
    startup += [(name, paths) for name in initialisers]

    nodes = graph_defs.read_nodes(stored.graph_def.node)
    roots = [name for target, feeds in startup for name in (target, *feeds)]
    for signature in own.values():
        roots += signature.input_tensors() + signature.output_tensors()
    needed = editing.needed(nodes, nodes_named(roots, nodes))
    graph_def = editing.assembled(needed, Library.of(stored.graph_def.library), stored.graph_def)
    return Loaded(graph_def, startup, (scratch, stored.weights)), own


def _signature(own: SignatureDef, stored: SignatureDef) -> Signature:
    """A key that the file does not declare is the name of a tensor."""
    result = SignatureDef(defaults=own.defaults)
    for side in ("inputs", "outputs"):
        for key in getattr(own, side):
            if key in getattr(stored, side):
                getattr(result, side)[key].CopyFrom(getattr(stored, side)[key])
            else:
                getattr(result, side)[key].name = tensor_names.full(key)
    return Signature.of(result)
