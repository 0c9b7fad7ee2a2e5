"""Writes a model as a SavedModel, a GraphDef or an IR file."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format

from tfops.errors import ModelError
from tfops.graphs import files
from tfops.ir import constants
from tfops.ir.convert import export
from tfops.models.data import ModelData, is_needed
from tfops.models.resources import resources_in
from tfops.models.writing import assembly, folders, originals, places
from tfops.runtime.calls import failures
from tfops.runtime.tf import execution, fingerprints
from tfops.schema import limits
from tfops.schema.protos import GraphDef, MetaGraphDef, SavedModel


def save(model: ModelData, path: Path) -> Path | None:
    """Returns the copy of the original, if the model was loaded from the files that it replaces."""
    places.require_place(path)
    places.require_no_input(path, model.source.present())
    with originals.keeping(path, model.source.present()) as copy:
        if places.is_single_file(path):
            _save_file(model, path)
        else:
            save_folder(model, path)
    return copy


def save_folder(
    model: ModelData, path: str | os.PathLike[str], keys: Mapping[str, str] | None = None
) -> None:
    """`keys` are those of the variables in the checkpoint, by default their names."""
    model.source.require_own_assets()
    keys = keys or {name: name for name in model.weights}
    graph_def, about, _ = assembly.assemble(model, keys)
    assembly.prepare_for_other_tools(graph_def, about, model)
    head = SavedModel(saved_model_schema_version=1).SerializeToString()
    rest, size = about.SerializeToString(deterministic=True), _size(graph_def)
    inner = rest + _field(MetaGraphDef.GRAPH_DEF_FIELD_NUMBER, size)
    head += _field(SavedModel.META_GRAPHS_FIELD_NUMBER, len(inner) + size) + inner
    with reporting_writes(path), folders.replacing(path) as folder:
        tf.io.gfile.makedirs(f"{folder}/variables")
        write_files(model.files, folder)
        _write_checkpoint(model, keys, f"{folder}/variables/variables")
        with tf.io.gfile.GFile(f"{folder}/saved_model.pb", "wb") as file:
            file.write(head)
            for chunk in _chunks(graph_def):
                file.write(chunk)
        fingerprints.write(folder)


@contextlib.contextmanager
def reporting_writes(path: object) -> Iterator[None]:
    """Makes the errors of TensorFlow's file systems, such as a full disk, ours."""
    try:
        yield
    except tf.errors.OpError as error:
        raise failures.run_error(error, f"cannot write {path}: {error.message}") from None


def write_files(named: Mapping[str, bytes], folder: str) -> None:
    for name, data in named.items():
        tf.io.gfile.makedirs(f"{folder}/{name}".rpartition("/")[0])
        with tf.io.gfile.GFile(f"{folder}/{name}", "wb") as file:
            file.write(data)


def _write_checkpoint(model: ModelData, keys: Mapping[str, str], prefix: str) -> None:
    if keys:
        with execution.eagerly_on_cpu():
            values = (model.weights[name] for name in keys)
            tf.raw_ops.SaveV2(
                prefix=prefix,
                tensor_names=list(keys.values()),
                shape_and_slices=[""] * len(keys),
                tensors=[execution.eager_tensor(value.numpy(), value.dtype) for value in values],
            )


def _save_file(model: ModelData, path: Path) -> None:
    if model.weights:
        name = next(iter(model.weights))
        raise ModelError(
            f"{path} cannot hold the variable {name!r}; freeze the model, or save it as a folder"
        )
    graph_def, setup = assembly.serving_graph(model), model.setup
    kept = model.files.keys() - {
        f"assets/{name}" for name in (setup.assets.values() if setup else ())
    }
    if setup and is_needed(setup, graph_def):
        held = [*model.files, *resources_in(setup.graph_def.node).values(), "its initializer"]
        raise ModelError(f"{path} cannot hold {held[0]!r}; save the model as a folder")
    if kept:
        raise ModelError(f"{path} cannot hold {min(kept)!r}; save the model as a folder")
    export.drop_defaults(graph_def)
    _size(graph_def)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".json":
        model.graph.save(path)
    elif path.suffix.lower() == ".pbtxt":
        text = text_format.MessageToString(constants.put_weights_back(graph_def))
        files.replace(path, [text.encode()])
    else:
        files.replace(path, _chunks(graph_def))
    if len({tuple(s.output_tensors()) for s in model.signatures.values()}) > 1:
        names = ", ".join(map(repr, model.signatures))
        warnings.warn(f"{path} holds the graph, but not the signatures {names}", stacklevel=4)


# Protobuf takes several times a message's size to write it, so a graph is written node by node.


def _chunks(graph_def: GraphDef) -> Iterator[bytes]:
    for node in graph_def.node:
        data = constants.with_weight(node).SerializeToString(deterministic=True)
        yield _field(GraphDef.NODE_FIELD_NUMBER, len(data))
        yield data
    rest = GraphDef(versions=graph_def.versions, library=graph_def.library)
    yield rest.SerializeToString(deterministic=True)


def _size(graph_def: GraphDef) -> int:
    size = sum(map(len, _chunks(graph_def)))
    if size > limits.GRAPH_BYTES:
        raise ModelError(f"the graph takes {size:,} bytes, and TensorFlow reads none of 2 GB")
    return size


def _field(number: int, length: int) -> bytes:
    """What comes before a message in a field of another: a tag, then a length in base 128."""
    digits = [length >> shift & 127 | 128 for shift in range(0, length.bit_length() or 1, 7)]
    return bytes([number << 3 | 2, *digits[:-1], digits[-1] & 127])
