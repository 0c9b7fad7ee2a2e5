"""Runs a model in TensorFlow Lite's interpreter."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.errors import ConversionError, FeedError, ModelError, RunError
from tfops.execution import porting
from tfops.execution.analysis import Analysis
from tfops.execution.backend import Backend, Feeds, Outcome, Results
from tfops.graphs import lite
from tfops.ir import passes
from tfops.ir.passes.cpu.translating import translate
from tfops.models import signature_defs, signatures, transforming
from tfops.models.data import ModelData
from tfops.models.signatures import Signature
from tfops.tflite import flatbuffers
from tfops.tflite.converting import converted
from tfops.types import Array

Details = Mapping[str, Any]  # of a tensor, as the interpreter gives them


@functools.cache
def runs_select_ops() -> bool:
    """Only some builds of TensorFlow give their interpreter TensorFlow's own kernels."""
    function = tf.function(tf.linalg.det, autograph=False).get_concrete_function(
        tf.TensorSpec([2, 2])
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
    try:
        with warnings.catch_warnings(action="ignore"):
            tf.lite.Interpreter(model_content=converter.convert()).allocate_tensors()
    except RuntimeError:
        return False
    return True


class LiteFile(Backend):
    """A converted model. One from before signatures has its tensors' names for keys."""

    takes_defaults = takes_empty_batches = False
    place = "in TensorFlow Lite"

    def __init__(self, content: bytes) -> None:
        self._content, self._has_select_ops = content, bool(flatbuffers.select_ops(content))
        self._interpreter = interpreter = self._opened()
        self._sides: dict[str, tuple[dict[str, Details], dict[str, Details]]] = {}
        for name in (offered := interpreter.get_signature_list()):
            runner = interpreter.get_signature_runner(name)
            self._sides[name] = runner.get_input_details(), runner.get_output_details()
        if not offered:
            sides = interpreter.get_input_details(), interpreter.get_output_details()
            inputs, outputs = ({each["name"]: each for each in side} for side in sides)
            self._sides[signatures.DEFAULT] = inputs, outputs
        self.is_declared = bool(offered)
        self.signatures = {name: _signature(*sides) for name, sides in self._sides.items()}
        tensors = interpreter.get_tensor_details()
        if any(each["quantization_parameters"]["scales"].size for each in tensors):
            self.tolerance = judge.TOLERANCES["quantised"]
            self.is_calibrated = flatbuffers.has_quantised_results(content)
        elif any(each["dtype"] == np.float16 for each in tensors):
            self.tolerance = judge.TOLERANCES["float16"]

    def run(self, signature: str, feeds: Feeds, runs: int = 1) -> Outcome:
        try:
            self._interpreter = self._opened()  # which also resets its variables
            results = self._results(signature, feeds)
            later = [self._results(signature, feeds) for _ in range(runs - 1)]
            return Outcome(results, later[-1] if later else None)
        except FeedError:
            raise
        except (RuntimeError, ValueError) as error:
            raise RunError(f"in TensorFlow Lite: {lite.summary(error)}") from None

    def repeater(self, signature: str, feeds: Feeds) -> Callable[[], object]:
        self.run(signature, feeds)
        return functools.partial(self._results, signature, feeds)

    def _opened(self) -> Any:
        """LiteRT succeeds TensorFlow's interpreter, but has none of TensorFlow's kernels."""
        has_successor = importlib.util.find_spec("ai_edge_litert") and not self._has_select_ops
        module = importlib.import_module("ai_edge_litert.interpreter") if has_successor else tf.lite
        try:
            with warnings.catch_warnings(action="ignore"):  # TensorFlow's recommends the other
                return module.Interpreter(model_content=self._content)
        except (RuntimeError, ValueError) as error:
            raise ModelError(f"TensorFlow Lite cannot read it: {lite.summary(error)}") from None

    def _results(self, signature: str, feeds: Feeds) -> Results:
        inputs, outputs = self._sides[signature]
        if missing := sorted(inputs.keys() - feeds.keys()):
            raise FeedError(f"the input {missing[0]!r} of the TensorFlow Lite model needs a value")
        arrays = {key: _quantised(feeds[key], details) for key, details in inputs.items()}
        if self.is_declared:
            found = self._interpreter.get_signature_runner(signature)(**arrays)
        else:
            for key, array in arrays.items():
                self._interpreter.resize_tensor_input(inputs[key]["index"], array.shape)
            self._interpreter.allocate_tensors()
            for key, array in arrays.items():
                self._interpreter.set_tensor(inputs[key]["index"], array)
            self._interpreter.invoke()
            found = {key: self._interpreter.get_tensor(d["index"]) for key, d in outputs.items()}
        return {key: [_dequantised(found[key], details)] for key, details in outputs.items()}


class LiteBackend(Backend):
    """A model that is converted when it first runs, for the inputs that it is then given."""

    varies_defaults = takes_empty_batches = False
    place = "in TensorFlow Lite"

    def __init__(self, model: ModelData) -> None:
        notes = []
        if reasons := porting.reasons(model):
            model = porting.for_cpu(model, translate)
            notes.append(f"It was converted as for_cpu translates it, since it has {reasons}.")
        if (graph := passes.upgrade_control_flow(model.graph)) is not model.graph:
            model = transforming.with_graph(model, graph)
            notes.append("It was converted with its TensorFlow 1 control flow upgraded.")
        self.notes = notes
        self.signatures = model.signatures
        self.is_declared = model.is_declared
        self.analysis = Analysis(model.graph)
        self._model = model
        self._files: dict[bytes, LiteFile] = {}

    def run(self, signature: str, feeds: Feeds, runs: int = 1) -> Outcome:
        own = self.signatures[signature]
        if own.input_parts or own.output_parts:
            raise ConversionError("TensorFlow Lite takes no sparse or ragged inputs or outputs")
        file = self._file(own, feeds, own.outputs)
        return file.run(signatures.DEFAULT, feeds, runs)

    def probe(self, signature: str, feeds: Feeds, tensors: Sequence[str]) -> Results:
        outputs = {f"t{index}": name for index, name in enumerate(tensors)}
        file = self._file(self.signatures[signature], feeds, outputs)
        return {outputs[k]: v for k, v in file.run(signatures.DEFAULT, feeds).results.items()}

    def _file(self, signature: Signature, feeds: Feeds, outputs: Mapping[str, str]) -> LiteFile:
        """The converter takes an unknown rank for a scalar's, so it is told that of the feed."""
        inputs = {key: signature.inputs[key] for key in feeds}
        named = {"": signature_defs.of_names(inputs, outputs)}
        fed = signatures.described(named, self._model.graph)[""].definition
        for key, info in fed.inputs.items():
            if info.tensor_shape.unknown_rank:
                info.tensor_shape.CopyFrom(tf.TensorShape([None] * np.ndim(feeds[key])).as_proto())
        if (form := fed.SerializeToString(deterministic=True)) not in self._files:
            alone = dataclasses.replace(
                self._model, signatures={signatures.DEFAULT: Signature.of(fed)}
            )
            self._files[form] = LiteFile(converted(alone))
        return self._files[form]


def _signature(inputs: Mapping[str, Details], outputs: Mapping[str, Details]) -> Signature:
    result = signature_defs.of_names(
        *({k: d["name"] for k, d in s.items()} for s in (inputs, outputs))
    )
    for key, details in inputs.items():
        sizes = [None if size < 0 else int(size) for size in details["shape_signature"]]
        result.inputs[key].tensor_shape.CopyFrom(tf.TensorShape(sizes or None).as_proto())
    return Signature.of(result)


def _quantised(value: object, details: Details) -> Array:
    (scale, zero), dtype, array = details["quantization"], details["dtype"], np.asarray(value)
    if scale and array.dtype.kind == "f":
        array = np.clip(np.round(array / scale + zero), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(array, dtype)


def _dequantised(value: Any, details: Details) -> Array:
    (scale, zero), array = details["quantization"], np.asarray(value)
    if array.dtype.kind == "S":
        return array.astype(object)
    return np.asarray((array.astype(np.float32) - zero) * np.float32(scale)) if scale else array
