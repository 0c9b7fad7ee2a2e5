"""Runs a model's signatures in a session, which keeps what they write."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, FeedError, GraphError, UnavailableOpError
from tfops.graphs import graph_defs
from tfops.ir import GraphIr
from tfops.ir.nodes import index_of, needs
from tfops.ir.rewriting.effects import Effects
from tfops.models import signatures
from tfops.models.contents import Contents
from tfops.models.reading.serving import unknown_ops
from tfops.models.writing import assembly, saving
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, SignatureDef, TensorInfo
from tfops.schema.traits import Trait
from tfops.sessions import feeds as feeding
from tfops.sessions.session import Session
from tfops.types import Array


class Loaded(NamedTuple):
    """A graph, with the runs that bring a new session to the model's stored state."""

    graph_def: GraphDef
    startup: list[tuple[str, Mapping[str, object]]]  # a node to run, and its feeds
    scratch: object = None  # holds the files that those read, for as long as it lives


def loaded(contents: Contents) -> Loaded:
    graph_def, about, restored = assembly.assemble(contents)
    if unknown := unknown_ops(graph_def):
        raise UnavailableOpError(
            f"this TensorFlow lacks {', '.join(unknown)}; import the package that has it, "
            "or use tf.load_op_library"
        )
    startup: list[tuple[str, Mapping[str, object]]] = []
    if restored:
        values = {restored[name]: value.numpy() for name, value in contents.weights.items()}
        startup.append((about.saver_def.restore_op_name, values))
    folder = None
    if contents.setup:
        paths = {}
        if contents.files:
            folder = tempfile.TemporaryDirectory(prefix="tfops-")
            with saving.reporting_writes(folder.name):
                saving.write_files(contents.files, folder.name)
            paths = {
                asset.tensor_info.name: f"{folder.name}/assets/{asset.filename}"
                for asset in about.asset_file_def
            }
        startup.append((about.collection_def["saved_model_main_op"].node_list.value[0], paths))
    return Loaded(graph_def, startup, folder)


class Runner:
    def __init__(self, model: Loaded, session: Session) -> None:
        """`session` is a new one, of the model's graph."""
        self._model = model._replace(graph_def=None)  # the session has its own copy
        self._session = session
        session.graph.finalize()
        self.start()

    def start(self) -> None:
        """Restores the variables and fills the tables."""
        for target, feeds in self._model.startup:
            self._session.run(self._session.graph.get_operation_by_name(target), feeds)

    def run(self, signature: SignatureDef, feeds: Mapping[str, object]) -> dict[str, Any]:
        outputs = sorted(signature.outputs.items())
        fetches = [signatures.names_in(info) for _, info in outputs]
        results = self._session.run(fetches, self._fed(signature, feeds))
        return {key: _joined(info, r) for (key, info), r in zip(outputs, results, strict=True)}

    def _fed(self, signature: SignatureDef, feeds: Mapping[str, object]) -> dict[tf.Tensor, Array]:
        if not isinstance(feeds, Mapping):
            raise ArgumentTypeError(f"feeds: expected a dict, got {type(feeds).__name__}")
        keys = sorted(signature.inputs)
        given = {key: tf.make_ndarray(value) for key, value in signature.defaults.items()}
        for key, value in feeds.items():
            if key not in keys and f"{key}:0" not in keys:
                raise FeedError(f"{key!r} is no input; the inputs are {keys}")
            given[key if key in keys else f"{key}:0"] = value
        fed = {}
        for key in keys:
            names = signatures.names_in(signature.inputs[key])
            if key not in given and self._needs_a_feed(names, signature):
                raise FeedError(f"the input {key!r} needs a value; the inputs are {keys}")
            try:
                parts = _parts(signature.inputs[key], given[key]) if key in given else ()
                for name, part in zip(names, parts, strict=False):
                    tensor, fed[tensor] = feeding.resolve(name, part, self._session.graph)
                    feeding.check_shape(tensor, fed[tensor])
            except FeedError as error:
                raise error.within(f"input {key!r}") from None
        return fed

    def _needs_a_feed(self, names: list[str], signature: SignatureDef) -> bool:
        graph = self._session.graph

        def needs(name: str) -> list[str]:
            op = graph.get_operation_by_name(name)
            return [source.name for source in (*(x.op for x in op.inputs), *op.control_inputs)]

        inputs = signatures.names_of(signature.inputs)
        return _lacks_default(names, inputs, needs, lambda n: graph.get_operation_by_name(n).type)


def fetchable(graph: GraphIr, names: Iterable[str]) -> dict[str, str]:
    """Returns the full name of each tensor, under the name that was given."""
    listed = [names] if isinstance(names, str) else list(names)
    has_loop = any(describe(node.op_type).has(Trait.ENTER) for node in graph.nodes)
    effects = Effects(graph) if has_loop else None
    for name in listed:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"outputs: expected names, got {type(name).__name__}")
        tensor = graph.tensor(name)
        if tensor.dtype in (tf.resource, tf.variant):
            raise GraphError(f"{name!r} is a {tensor.dtype.name} handle, which has no NumPy value")
        if effects and effects.loop_depth(graph.producer(tensor).name):
            raise GraphError(f"{name!r} is inside a TensorFlow 1 loop, so it has no one value")
    return {name: "{}:{}".format(*graph_defs.edge(name)) for name in listed}


def needs_a_feed(graph: GraphIr, tensor: str, inputs: Iterable[str]) -> bool:
    """Whether an input has no default, not even one that is computed from the other `inputs`."""
    return _lacks_default(
        [f"{graph.producer(graph.tensor(tensor)).name}:0"],
        inputs,
        lambda name: needs(graph.node(name), index_of(graph).producers),
        lambda name: graph.node(name).op_type,
    )


def _lacks_default(
    tensors: Iterable[str],
    inputs: Iterable[str],
    needs: Callable[[str], Iterable[str]],
    op_type: Callable[[str], str],
) -> bool:
    own = {graph_defs.edge(name)[0] for name in tensors}
    others = {graph_defs.edge(name)[0] for name in inputs} - own
    found = graph_defs.reachable(own, lambda name: () if name in others else needs(name))
    ops = (describe(op_type(name)) for name in found - others)
    return any(op.has(Trait.PLACEHOLDER) and not op.has(Trait.HAS_DEFAULT) for op in ops)


def _parts(info: TensorInfo, value: Any) -> Sequence[object]:
    """The arrays of a sparse or ragged value, or else the value alone."""
    if info.name:
        return [value]
    if signatures.is_sparse(info):
        kind, is_one = "a SparseTensor", hasattr(value, "dense_shape")
        parts = [value.indices, value.values, value.dense_shape] if is_one else []
    elif signatures.is_ragged(info):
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
    if len(parts) != len(signatures.names_in(info)):
        raise FeedError(f"expected {kind}, got {type(value).__name__}")
    return parts


def _joined(info: TensorInfo, results: Sequence[object]) -> object:
    parts = [np.asarray(part, object if isinstance(part, bytes) else None) for part in results]
    if signatures.is_sparse(info):
        return tf.compat.v1.SparseTensorValue(*parts)
    if not (info.name or signatures.is_ragged(info)):
        return tuple(parts)
    value = parts[0]
    for splits in reversed(parts[1:]):
        value = tf.compat.v1.ragged.RaggedTensorValue(value, splits)
    return value
