"""The parts of one record, to and from JSON data. `records` takes them apart and joins them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfops.ir import attr_values
from tfops.ir.attr_values import RawAttrs
from tfops.ir.fields import FieldMap
from tfops.ir.serde import document, values
from tfops.ir.serde.document import Place
from tfops.ir.tensors import TensorIr
from tfops.schema.signature import Arg


def to_json(tensors: Iterable[TensorIr], operation: Mapping[str, object]) -> str:
    distinct = {tensor.id: tensor for tensor in tensors}.values()
    content = {"tensors": list(map(values.tensor_data, distinct)), "operation": operation}
    return document.dump("operation", content, values.version_for(distinct))


def from_json(text: str | bytes) -> tuple[Place, dict[int, TensorIr]]:
    """Returns the operation's place in the document, and the tensors by their ids."""
    fields = document.load(text, "operation", ["tensors", "operation"])
    return fields["operation"], values.read_tensors(fields["tensors"])


def opaque_data(
    op_type: str, inputs: Sequence[TensorIr], outputs: Sequence[TensorIr], attrs: RawAttrs
) -> dict[str, object]:
    return {
        "op": op_type,
        "inputs": [tensor.id for tensor in inputs],
        "outputs": [tensor.id for tensor in outputs],
        "attrs": dict(attrs),
    }


def record_data(record: object, field_map: FieldMap, attrs: Mapping[str, Any]) -> dict[str, object]:
    """Its tensors go by their arguments' names."""

    def ids(side: Sequence[tuple[str, Arg]]) -> dict[str, int | list[int]]:
        found = ((arg, field_map.tensors(f, arg, getattr(record, f))) for f, arg in side)
        return {arg.name: [t.id for t in ts] if arg.is_list else ts[0].id for arg, ts in found}

    passed = field_map.signature.passed_attrs
    return {
        "op": field_map.signature.op_type,
        "inputs": ids(field_map.inputs),
        "outputs": ids(field_map.outputs),
        "attrs": {name: values.attr_data(attr, attrs[name]) for name, attr in passed.items()},
    }


def read_ids(ids: Place, tensors: dict[int, TensorIr]) -> tuple[TensorIr, ...]:
    return tuple(values.read_id(item, tensors) for item in ids.items())


def read_members(
    fields: Mapping[str, Place], field_map: FieldMap, tensors: dict[int, TensorIr]
) -> dict[str, Any]:
    """Returns the arguments for the record's class."""
    passed = field_map.signature.passed_attrs
    given = fields["attrs"].fields([n for n in passed if not passed[n].has_default], list(passed))
    members = field_map.fields_from_attrs(
        {
            name: values.read_attr(attr, given[name])
            if name in given
            else attr_values.from_proto(attr, attr.default_proto)
            for name, attr in passed.items()
        }
    )
    for key, side in [("inputs", field_map.inputs), ("outputs", field_map.outputs)]:
        ids = fields[key].fields([arg.name for _, arg in side])
        for field, arg in side:
            at = ids[arg.name]
            found = read_ids(at, tensors) if arg.is_list else [values.read_id(at, tensors)]
            members[field] = field_map.field_value(arg, found)
    return members
