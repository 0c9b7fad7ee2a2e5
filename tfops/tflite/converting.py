"""Converts a model for TensorFlow Lite, whose own converter also quantises."""

from __future__ import annotations

import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfops import ir, progress
from tfops.errors import ConversionError, FeedError
from tfops.execution.analysis import Analysis
from tfops.execution.backend import Feeds
from tfops.graphs import lite, tensor_names
from tfops.ir.nodes import index_of
from tfops.ir.records import OpIr
from tfops.models import fixed_inputs, io_nodes, signatures
from tfops.models.data import M, ModelData, without_idle_setup
from tfops.models.writing import saving
from tfops.runtime.tf import execution
from tfops.tflite import flatbuffers

QUANTISATIONS = ("int8", "dynamic", "float16")


class Conversion(NamedTuple):
    quantize: str | None = None  # one of QUANTISATIONS
    samples: Sequence[Feeds] = ()  # on which int8 is calibrated
    takes_select_ops: bool = False


def converted(model: ModelData, conversion: Conversion = Conversion()) -> bytes:  # noqa: B008
    """Returns the model for TensorFlow Lite. Its inputs and outputs keep their dtypes."""
    if names := io_nodes.harmful_nodes(model):  # the converter would run some of them
        raise ConversionError(
            f"TensorFlow Lite cannot convert the model: it has no built-in op for {names[0]}"
        )
    progress.report("Converting for TensorFlow Lite")
    calibration = _calibration(model, conversion.samples) if conversion.quantize == "int8" else []
    with tempfile.TemporaryDirectory(prefix="tfops-") as folder, execution.eagerly_on_cpu():
        saving.save_folder(dataclasses.replace(without_idle_setup(model), tags=("serve",)), folder)
        try:
            converter = tf.lite.TFLiteConverter.from_saved_model(folder)
            converter.optimizations = [tf.lite.Optimize.DEFAULT] * bool(conversion.quantize)
            converter.target_spec.supported_types = [tf.float16] * (
                conversion.quantize == "float16"
            )
            converter.representative_dataset = (lambda: iter(calibration)) if calibration else None
            if conversion.takes_select_ops:
                converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
            content = bytes(converter.convert())
        except Exception as error:  # its own class has no public name
            nodes = ", ".join(lite.culprits(error))
            cause = f"it has no built-in op for {nodes}" if nodes else lite.summary(error)
            if cuts := _cuts_past_text(model.graph, lite.culprits(error)):
                advice = " ".join(f"`cuts={name!r}`" for name in cuts)
                cause += f". The model starts with parsing or text; cut past that with {advice}"
            raise ConversionError(f"TensorFlow Lite cannot convert the model: {cause}") from None
    return flatbuffers.in_signature_order(content)


def _cuts_past_text(graph: ir.GraphIr, culprits: Sequence[str]) -> list[str]:
    """Names the first numbers after which no node reads text or is a culprit."""
    names = {name.rpartition("/")[2] for name in culprits}
    varying = {x for x in graph.inputs.values() if x.dtype == tf.string}
    for node in graph.nodes:
        varying.update(node.outputs * (not varying.isdisjoint(node.inputs)))
    early: set[ir.TensorIr] = set()  # all that those nodes make and need
    for node in reversed(graph.nodes):
        reads_text = any(x.dtype == tf.string for x in node.inputs if x in varying)
        is_culprit = node.name.rpartition("/")[2] in names and not varying.isdisjoint(node.inputs)
        if reads_text or is_culprit or not early.isdisjoint(node.outputs):
            early.update(node.inputs, node.outputs)
    later = (node for node in graph.nodes if early.isdisjoint(node.outputs))
    cuts = dict.fromkeys(x for node in later for x in node.inputs if x in early and x in varying)
    if any(tensor in early for _, tensor in graph.outputs):
        return []
    places = (index_of(graph).producers[x.id] for x in cuts)
    return [tensor_names.reference((node.name, slot)) for node, slot in places]


def _calibration(model: ModelData, samples: Sequence[Feeds]) -> list[tuple[str, Feeds]]:
    found: list[tuple[str, Feeds]] = []
    for (name, signature), feeds in itertools.product(model.signatures.items(), samples):
        given = signatures.by_key(feeds, signature)
        own = {key: given.get(key) for key in signature.inputs}
        if missing := sorted(key for key, value in own.items() if value is None):
            raise FeedError(f"int8 is calibrated on `feeds`, which must give {missing[0]!r}")
        dtypes = {
            key: model.graph.tensor(signature.inputs[key]).dtype.as_numpy_dtype for key in own
        }
        found.append((name, {key: np.asarray(value, dtypes[key]) for key, value in own.items()}))
    return found


def without_defaults(model: M, kept: Iterable[str]) -> tuple[M, list[str]]:
    """Fixes the optional inputs at their defaults, but for those that `kept` names.

    TensorFlow Lite has no optional inputs. It also returns notes.
    """
    graph, analysis = model.graph, Analysis(model.graph)
    optional: dict[str, str] = {}  # from tensors to keys
    required, named, values = set(), set(), {}
    for signature in model.signatures.values():
        named |= {
            signature.inputs[key] for key in signatures.by_key(dict.fromkeys(kept), signature)
        }
        for key, name in signature.inputs.items():
            if key in signature.definition.defaults:
                values[name] = signature.definition.defaults[key]
            lacks_one = signatures.is_required(graph, signature, key) or analysis.reads_data(name)
            if name in graph.inputs and (name in values or not lacks_one):
                optional[name] = tensor_names.short(key)
            else:
                required.add(name)
    optional = {name: key for name, key in optional.items() if name not in required}
    gone = [name for name in optional if name not in named]
    notes = [
        f"The input {key!r} is fixed at its default, since TensorFlow Lite has no optional inputs; "
        "name it in `shapes` to keep it an input."
        if name in gone
        else f"The input {key!r} has no default in TensorFlow Lite; set it."
        for name, key in optional.items()
    ]
    if gone and not required and len(gone) == len(optional):
        raise FeedError(
            f"every input has a default ({', '.join(map(repr, optional.values()))}), and "
            "TensorFlow Lite has no optional inputs; name in `shapes` those that are to stay inputs"
        )
    changes: dict[str, OpIr] = {}
    new_id = graph.new_ids()
    for name in gone:
        node = graph.producer(tensor := graph.tensor(name))
        if name in values:
            changes[node.name] = ir.ConstOpIr.create(
                value=values[name], dtype=tensor.dtype, new_id=new_id
            )
        else:
            changes[node.name] = ir.IdentityOpIr.create(node.inputs[0], new_id=new_id)
    return fixed_inputs.with_replaced_inputs(model, changes) if gone else model, notes
