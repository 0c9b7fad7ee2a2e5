"""A whole graph as JSON, and as a file."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import DecodeError

from tfops.errors import Error, ModelError
from tfops.graphs import files
from tfops.ir.nodes import FunctionData, GraphData, NodeIr, OutputIr
from tfops.ir.records import operation_data, read_operation
from tfops.ir.serde import document, values
from tfops.ir.serde.document import Place
from tfops.ir.tensors import TensorIr

G = TypeVar("G", bound=GraphData)

_FIELDS = ["graph_def_version", "outputs", "targets", "tensors", "nodes", "functions"]
_SINCE_2 = ["min_consumer", "bad_consumers", "custom_gradients"]


def to_json(graph: GraphData) -> str:
    content = [
        graph.version,
        {name: tensor.id for name, tensor in graph.outputs},
        graph.targets,
        [values.tensor_data(tensor) for node in graph.nodes for tensor in node.outputs],
        list(map(_node_data, graph.nodes)),
        [{"name": f.name, "gradient": f.gradient, "data": f.data} for f in graph.functions],
    ]
    gradients = {name: f.name for f in graph.functions for name in f.gradient_of}
    newer = zip(_SINCE_2, [graph.min_consumer, graph.bad_consumers, gradients], strict=True)
    present = {key: value for key, value in newer if value}
    fields = dict(zip(_FIELDS, content, strict=True)) | present
    tensors = (tensor for node in graph.nodes for tensor in node.outputs)
    return document.dump("graph", fields, 2 if present else values.version_for(tensors))


def from_json(cls: type[G], text: str | bytes) -> G:
    fields = document.load(text, "graph", _FIELDS, _SINCE_2)
    tensors = values.read_tensors(fields["tensors"])
    outputs = fields["outputs"]
    refused = fields["bad_consumers"].items() if "bad_consumers" in fields else []
    with fields["nodes"].locating_errors():
        return cls(
            tuple(_read_node(place, tensors) for place in fields["nodes"].items()),
            tuple(
                OutputIr(Place(name, outputs, name).name(), values.read_id(place, tensors))
                for name, place in outputs.members().items()
            ),
            tuple(place.name() for place in fields["targets"].items()),
            _read_functions(fields["functions"], fields.get("custom_gradients")),
            _read_version(fields["graph_def_version"]),
            _read_version(fields.get("min_consumer", Place(0))),
            tuple(map(_read_version, refused)),
        )


def save(graph: GraphData, path: str | os.PathLike[str]) -> None:
    files.replace(path, [to_json(graph).encode("ascii")])


def load(cls: type[G], path: str | os.PathLike[str]) -> G:
    try:
        return from_json(cls, Path(path).read_bytes())
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except Error as error:
        raise error.within(str(path)) from None


def _node_data(node: NodeIr) -> dict[str, Any]:
    rare = {
        "device": node.device,
        "control_inputs": node.control_inputs,
        "extra_attrs": dict(node.extra_attrs),
    }
    present = {key: value for key, value in rare.items() if value}
    return {"name": node.name, **present, "operation": operation_data(node.operation)}


def _read_node(place: Place, tensors: dict[int, TensorIr]) -> NodeIr:
    fields = place.fields(["name", "operation"], ["device", "control_inputs", "extra_attrs"])
    control_inputs = fields["control_inputs"].items() if "control_inputs" in fields else []
    return NodeIr(
        fields["name"].name(),
        fields["device"].name() if "device" in fields else "",
        tuple(name.name() for name in control_inputs),
        read_operation(fields["operation"], tensors),
        values.read_raw_attrs(fields.get("extra_attrs")),
    )


def _read_version(place: Place) -> int:
    if not 0 <= place.get(int) < 2**31:
        place.fail("this is no GraphDef version")
    return place.get(int)


def _read_functions(place: Place, gradients: Place | None) -> tuple[FunctionData, ...]:
    functions = list(map(_read_function, place.items()))
    computed: dict[str, list[str]] = {function.name: [] for function in functions}
    for name, function in gradients.members().items() if gradients else ():
        if function.name() not in computed:
            function.fail(f"there is no function {function.value!r}")
        computed[function.value].append(Place(name, gradients, name).name())
    return tuple(dataclasses.replace(f, gradient_of=tuple(computed[f.name])) for f in functions)


def _read_function(place: Place) -> FunctionData:
    fields = place.fields(["name", "gradient", "data"])
    function = FunctionData(fields["name"].name(), fields["data"].data(), fields["gradient"].name())
    try:
        if function.definition().signature.name != function.name:
            fields["data"].fail(f"it does not define {function.name!r}")
    except DecodeError:
        fields["data"].fail("it is no FunctionDef")
    return function
