"""The ways to run a model: on a device, under XLA, or in TensorFlow Lite."""

from __future__ import annotations

import dataclasses
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.errors import GraphError, RunError
from tfops.graphs import lite, outside
from tfops.models import safety, signatures
from tfops.models.contents import Contents
from tfops.models.running import Runner, loaded
from tfops.models.writing import saving
from tfops.runtime.tf import execution
from tfops.schema.protos import SignatureDef
from tfops.sessions.checking import CheckingSession


class ConversionError(GraphError):
    """TensorFlow Lite cannot take the model with its built-in ops."""


class Way(NamedTuple):
    device: str | None = None
    jit: bool = False
    tflite: bool = False
    allow_io: bool = True

    def run(
        self, contents: Contents, signature: SignatureDef, feeds: Mapping[str, object]
    ) -> dict[str, Any]:
        """From the stored state, whatever earlier runs wrote."""
        contents = dataclasses.replace(contents, signatures={signatures.DEFAULT: signature})
        if self.tflite:
            return _in_lite(contents, feeds)
        model = loaded(contents)
        graph_def = model.graph_def if self.allow_io else outside.made_harmless(model.graph_def)
        session = CheckingSession(graph_def, self.device, self.jit, is_optimised=True)
        return Runner(model, session).run(signature, feeds)


def converted(contents: Contents) -> bytes:
    """The model for TensorFlow Lite, with built-in ops only."""
    if names := safety.harmful_nodes(contents):  # the converter would run some of them
        raise ConversionError(
            f"TensorFlow Lite cannot convert the model: it has no built-in op for {names[0]}"
        )
    with tempfile.TemporaryDirectory(prefix="tfops-") as folder, execution.eager_mode():
        saving.save_folder(dataclasses.replace(contents, tags=("serve",)), folder)
        try:
            return bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
        except Exception as error:  # its own class has no public name
            nodes = ", ".join(lite.culprits(error))
            cause = f"it has no built-in op for {nodes}" if nodes else lite.summary(error)
            raise ConversionError(f"TensorFlow Lite cannot convert the model: {cause}") from None


def _in_lite(contents: Contents, feeds: Mapping[str, object]) -> dict[str, Any]:
    """The converter takes an unknown rank for a scalar's, so it is told that of the feed."""
    graph, [signature] = contents.graph, contents.signatures.values()
    inputs = {key: signature.inputs[key].name for key in feeds}
    if not all(info.name for info in (*signature.inputs.values(), *signature.outputs.values())):
        raise ConversionError("TensorFlow Lite takes no sparse or ragged inputs or outputs")
    outputs = {key: info.name for key, info in signature.outputs.items()}
    fed = signatures.described(signatures.of_names(inputs, outputs), graph, None)
    arrays = {
        k: np.asarray(v, graph.tensor(inputs[k]).dtype.as_numpy_dtype) for k, v in feeds.items()
    }
    for key, info in fed.inputs.items():
        if info.tensor_shape.unknown_rank:
            info.tensor_shape.CopyFrom(tf.TensorShape([None] * arrays[key].ndim).as_proto())
    content = converted(dataclasses.replace(contents, signatures={signatures.DEFAULT: fed}))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it recommends another package
            interpreter = tf.lite.Interpreter(model_content=content)
        return dict(interpreter.get_signature_runner()(**arrays))
    except (RuntimeError, ValueError) as error:
        raise RunError(f"in TensorFlow Lite: {lite.summary(error)}") from None
