"""Reads a file as a model's contents, or as a GraphDef."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence

from tfops.errors import ArgumentValueError, DTypeError, GraphError, ModelError
from tfops.graphs import editing, graph_defs, lowering
from tfops.graphs.library import Library
from tfops.ir import GraphIr
from tfops.ir.convert.capture import capture_whole
from tfops.models import signatures
from tfops.models.contents import Contents, Source
from tfops.models.reading import files, locating, references, tables
from tfops.models.reading.serving import Names, declared, nodes_named, serving, unknown_ops
from tfops.models.reading.state import state
from tfops.schema.protos import GraphDef


def load(
    path: str | os.PathLike[str], tags: str | Iterable[str] | None, inputs: Names, outputs: Names
) -> Contents:
    return contents_of_file(files.read(path, tags), path, inputs, outputs)


def contents_of_file(
    stored: files.Stored,
    path: object,
    inputs: Names = None,
    outputs: Names = None,
    signature: str | None = None,
    cuts: Sequence[str] = (),
) -> Contents:
    """`path` is for messages. See `serving` for the other arguments."""
    with blaming(path):
        tables.name_anonymous_tables(stored)
        references.mend_frozen_references(stored, path)
        served = serving(stored, inputs, outputs, signature, cuts)
        lowering.lower_undefined_in_functions(served.graph_def, [*served.library.ops.values()])
        fetches = [*served.outputs, *(f"^{name}" for name in served.targets)]
        if stored.ir and (tuple(fetches), served.graph_def) == (stored.fetches, stored.graph_def):
            graph = stored.ir
        else:
            graph = GraphIr(*capture_whole(served.graph_def, fetches))
        before = graph if served.is_declared else None
        offered = signatures.all_described(served.signatures, graph, before)
        weights, untrained, setup, assets, links = state(stored, served)
    unknown = {*unknown_ops(served.graph_def), *(unknown_ops(setup.graph_def) if setup else ())}
    if unknown:
        warnings.warn(f"{path}: {about_unknown_ops(unknown)}", stacklevel=4)
    ops = tuple(op for name, op in served.library.ops.items() if name in unknown)
    tags = tuple(stored.about.meta_info_def.tags) or ("serve",)
    if "__saved_model_train_op" in stored.about.signature_def:
        warnings.warn(f"{path}: its training op is no signature, and is left out", stacklevel=4)
    has_keys = bool(declared(stored)) and inputs is None and outputs is None
    own = [file.absolute() for file in locating.files_of(stored.path)] if stored.path.name else []
    source = Source(tuple(own), Source.stamp_of(stored.path), links)
    return Contents(graph, offered, weights, untrained, setup, assets, tags, ops, has_keys, source)


def about_unknown_ops(names: Iterable[str]) -> str:
    return (
        f"this TensorFlow lacks {', '.join(sorted(names))}. Such nodes are kept as they are, "
        "but run only once their library is loaded"
    )


@contextlib.contextmanager
def blaming(path: object) -> Iterator[None]:
    """Reports a graph that does not hold together as the fault of its file."""
    try:
        yield
    except (ArgumentValueError, DTypeError, GraphError, ModelError) as error:
        raise ModelError(f"{path}: {error}") from None


def load_graph_def(path: str | os.PathLike[str], signature: str | None = None) -> GraphDef:
    """Reads a GraphDef, binary or text; or from a SavedModel, the graph of one signature.

    That graph is as it was saved, with its calls and without its weights. `Model` has those.

    Raises:
        ModelError: The path holds no model, or the model has no such signature.
    """
    choices = files.read_all(path)
    if not choices[0].is_saved_model:
        if signature is not None:
            raise ModelError(f"{path} is no SavedModel, so it has no signature {signature!r}")
        return choices[0].graph_def
    offered = {n: (c, found) for c in reversed(choices) for n, found in declared(c).items()}
    if signature is None:
        own = declared(choices[0]) or offered
        signature = signatures.DEFAULT if signatures.DEFAULT in own else min(own, default=None)
    stored, chosen = offered[signatures.choose(offered, signature, path)]
    names = signatures.names_of(chosen.inputs) + signatures.names_of(chosen.outputs)
    with blaming(path):
        nodes = graph_defs.read_nodes(stored.graph_def.node)
        needed = editing.needed(nodes, nodes_named(names, nodes))
    return editing.assembled(needed, Library.of(stored.graph_def.library), stored.graph_def)
