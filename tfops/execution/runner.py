"""Runs a model's signatures in a session, which keeps what they write."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, FeedError, UnavailableOpError
from tfops.ir import GraphIr
from tfops.models import signature_defs, signatures
from tfops.models.data import ModelData
from tfops.models.reading.serving import unknown_ops
from tfops.models.signatures import Signature
from tfops.models.writing import assembly, saving
from tfops.schema.protos import GraphDef, TensorInfo
from tfops.sessions import feeds as feeding
from tfops.sessions.session import Session
from tfops.types import Array


class Loaded(NamedTuple):
    """A graph, with the runs that bring a new session to the model's stored state."""

    graph_def: GraphDef  # it only refers to its weights, until `weights` has prepared it
    startup: list[tuple[str, Mapping[str, object]]]  # a node to run, and its feeds
    scratch: object = (
        None  # holds the files and the weights that those need, for as long as it lives
    )


def loaded(model: ModelData) -> Loaded:
    graph_def, about, restored = assembly.assemble(model)
    if unknown := unknown_ops(graph_def):
        raise UnavailableOpError(
            f"this TensorFlow lacks {', '.join(unknown)}; import the package that has it, "
            "or use `tfops.load_ops`"
        )
    startup: list[tuple[str, Mapping[str, object]]] = []
    if restored:
        values = {restored[name]: value.numpy() for name, value in model.weights.items()}
        startup.append((about.saver_def.restore_op_name, values))
    folder = None
    if model.setup:
        paths = {}
        if model.files:
            folder = tempfile.TemporaryDirectory(prefix="tfops-")
            with saving.reporting_writes(folder.name):
                saving.write_files(model.files, folder.name)
            paths = {
                asset.tensor_info.name: f"{folder.name}/assets/{asset.filename}"
                for asset in about.asset_file_def
            }
        startup.append((about.collection_def["saved_model_main_op"].node_list.value[0], paths))
    return Loaded(graph_def, startup, folder)


class Runner:
    def __init__(self, model: Loaded, session: Session, graph: GraphIr | None) -> None:
        """`session` is a new one, of the model's GraphDef. `graph` tells the needed inputs."""
        self._graph = graph
        self._model = model._replace(graph_def=None)  # the session has its own copy
        self._session = session
        session.graph.finalize()

    def start(self) -> None:
        """Restores the variables and fills the tables."""
        for target, feeds in self._model.startup:
            self._session.run(self._session.graph.get_operation_by_name(target), feeds)

    def run(self, signature: Signature, feeds: Mapping[str, object]) -> dict[str, Any]:
        outputs = sorted(signature.definition.outputs.items())
        fetches = [signature_defs.names_in(info) for _, info in outputs]
        results = self._session.run(fetches, self._fed(signature, feeds))
        return {key: _joined(info, r) for (key, info), r in zip(outputs, results, strict=True)}

    def _fed(self, signature: Signature, feeds: Mapping[str, object]) -> dict[tf.Tensor, Array]:
        if not isinstance(feeds, Mapping):
            raise ArgumentTypeError(f"feeds: expected a dict, got {type(feeds).__name__}")
        given = {key: tf.make_ndarray(x) for key, x in signature.definition.defaults.items()}
        for name, value in feeds.items():
            given[signatures.inputs_called(name, [signature])[0][1]] = value
        if self._graph and (left := signature.inputs.keys() - given.keys()):
            self._require_optional(left, signature, self._graph)
        fed = {}
        for key, value in given.items():
            info = signature.definition.inputs[key]
            try:
                names, parts = signature_defs.names_in(info), _parts(info, value)
                for name, part in zip(names, parts, strict=False):
                    tensor, fed[tensor] = feeding.resolve(name, part, self._session.graph)
                    feeding.check_shape(tensor, fed[tensor])
            except FeedError as error:
                raise error.within(f"input {key!r}") from None
        return fed

    @staticmethod
    def _require_optional(keys: set[str], signature: Signature, graph: GraphIr) -> None:
        own = {
            x: key for key in keys for x in signature.input_parts.get(key, [signature.inputs[key]])
        }
        fed = [name for name in signature.input_tensors() if name not in own]
        for name in signatures.missing_inputs(graph, signature.output_tensors(), fed):
            key, known = own.get(name) or min(keys), list(signature.inputs)
            raise FeedError(f"the input {key!r} needs a value; the inputs are {known}")


def _parts(info: TensorInfo, value: Any) -> Sequence[object]:
    """The arrays of a sparse or ragged value, or else the value alone."""
    if info.name:
        return [value]
    if signature_defs.is_sparse(info):
        kind, is_one = "a SparseTensor", hasattr(value, "dense_shape")
        parts = [value.indices, value.values, value.dense_shape] if is_one else []
    elif signature_defs.is_ragged(info):
        rank = len(info.composite_tensor.components) - 1
        kind = f"a RaggedTensor of ragged rank {rank}"
        if isinstance(value, list | tuple):
            try:
                value = tf.compat.v1.ragged.constant_value(value, ragged_rank=rank)
            except ValueError as error:
                raise FeedError(f"expected {kind}: {error}") from None
        is_one = hasattr(value, "nested_row_splits")
        parts = [value.flat_values, *value.nested_row_splits] if is_one else []
    else:
        kind, parts = "a composite tensor", tf.nest.flatten(value, expand_composites=True)
    if len(parts) != len(signature_defs.names_in(info)):
        raise FeedError(f"expected {kind}, got {type(value).__name__}")
    return parts


def _joined(info: TensorInfo, results: Sequence[object]) -> object:
    parts = [np.asarray(part, object if isinstance(part, bytes) else None) for part in results]
    return signature_defs.joined(info, parts)
