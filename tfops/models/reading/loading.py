"""Reads a file as a model, or as a GraphDef."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator

from tfops import progress
from tfops.errors import ArgumentValueError, DTypeError, GraphError, ModelError
from tfops.graphs import editing, graph_defs, lowering
from tfops.graphs.library import Library
from tfops.ir import GraphIr
from tfops.ir.convert.capture import capture_whole
from tfops.models import collector, signature_defs, signatures
from tfops.models.data import M, ModelData, Selection, Source
from tfops.models.reading import cutting, files, frozen_references, locating, tables
from tfops.models.reading.cutting import nodes_named
from tfops.models.reading.files import Stored, declared
from tfops.models.reading.serving import serving, unknown_ops
from tfops.models.reading.state import state
from tfops.schema.protos import GraphDef


def load(cls: type[M], path: str | os.PathLike[str], selection: Selection) -> M:
    progress.report(f"Loading {path}")
    selection = Selection._make(tuple(x) if isinstance(x, Iterator) else x for x in selection)
    stored = files.read(path, selection.tags)
    own = tuple(file.absolute() for file in locating.files_of(stored.path))
    selection = selection._replace(cuts=cutting.inner_names(stored, selection.cuts))
    source = Source(os.fspath(path), selection, own, tuple(map(Source.stamp_of, own)))
    with collector.seldom():
        model = model_of(cls, stored, path, selection, source)
    object.__setattr__(model, "is_as_loaded", True)
    return model


def read_again(model: ModelData) -> Stored | None:
    """Returns the file of a model that is just as it was loaded, unless that has changed since."""
    if not (model.is_as_loaded and model.source.is_unchanged()):
        return None
    with warnings.catch_warnings(action="ignore"):  # loading has given them
        return files.read(model.source.files[0], model.source.selection.tags)


def mend(stored: Stored, path: object) -> None:
    """Changes, in place, what a session could not run as `tf.saved_model.load` does."""
    tables.name_anonymous_tables(stored)
    frozen_references.mend_frozen_references(stored, path)


def model_of(
    cls: type[M], stored: Stored, path: object, selection: Selection, source: Source | None = None
) -> M:
    """`path` is for messages."""
    with blaming(path):
        mend(stored, path)
        served = serving(stored, selection)
        lowering.lower_undefined_in_functions(served.graph_def, [*served.library.ops.values()])
        fetches = [*served.outputs, *(f"^{name}" for name in served.targets)]
        if stored.ir and (tuple(fetches), served.graph_def) == (stored.fetches, stored.graph_def):
            graph = stored.ir
        else:
            graph = GraphIr(*capture_whole(served.graph_def, fetches))
        offered = signatures.described(served.signatures, graph, graph if served.is_whole else None)
        weights, untrained, setup, assets, links = state(stored, served)
    unknown = {*unknown_ops(served.graph_def), *(unknown_ops(setup.graph_def) if setup else ())}
    if unknown:
        warnings.warn(f"{path}: {about_unknown_ops(unknown)}", stacklevel=4)
    if "__saved_model_train_op" in stored.about.signature_def:
        warnings.warn(f"{path}: its training op is no signature, and is left out", stacklevel=4)
    return cls(
        graph,
        signatures=offered,
        weights=weights,
        untrained=untrained,
        setup=setup,
        files=assets,
        tags=tuple(stored.about.meta_info_def.tags) or ("serve",),
        ops=tuple(op for name, op in served.library.ops.items() if name in unknown),
        is_declared=bool(declared(stored)) and selection.inputs is None,
        source=(source or Source())._replace(links=links),
    )


def about_unknown_ops(names: Iterable[str]) -> str:
    return (
        f"this TensorFlow lacks {', '.join(sorted(names))}. Such nodes are kept as they are, "
        "but run only once their library is loaded; see `tfops.load_ops`"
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
        signature = next(iter(signatures.in_order(declared(choices[0]) or offered)), None)
    stored, chosen = offered[signatures.choose(offered, signature, path)]
    names = signature_defs.names_of(chosen.inputs) + signature_defs.names_of(chosen.outputs)
    with blaming(path):
        nodes = graph_defs.read_nodes(stored.graph_def.node)
        needed = editing.needed(nodes, nodes_named(names, nodes))
    return editing.assembled(needed, Library.of(stored.graph_def.library), stored.graph_def)
