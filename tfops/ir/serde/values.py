"""Sizes, tensors and attr values, to and from JSON data."""

from __future__ import annotations

import functools
import math
import typing
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfops.ir import attr_values
from tfops.ir.attr_values import FunctionRefIr, RawAttrs
from tfops.ir.constants import MESSAGE_FIELDS, ConstantIr
from tfops.ir.serde.document import Place
from tfops.ir.tensors import TensorIr
from tfops.schema import kinds, text
from tfops.schema.attrs import Attr
from tfops.schema.protos import NodeDef
from tfops.shapes import expr
from tfops.shapes.conditions import Condition, Relation
from tfops.shapes.expr import Size, SymExpr
from tfops.shapes.inside import Floats, Items, Ratio
from tfops.shapes.polynomial import Atom, ordered, terms_of
from tfops.shapes.tensor import StaticShape

_OPERATIONS: dict[str, Callable[..., Size]] = {
    "sum": lambda *sizes: expr.total(sizes),
    "product": lambda *sizes: expr.product(sizes),
    **{kind: functools.partial(expr.restore_atom, kind) for kind in expr.OPERATIONS},
}
_BESIDES = ["values", "variable_shape", "provisos", "items", "floats"]
_ITEMS = ["length", "declared", "written"]
_ARITIES = {"floor_div": 2, "positive_part": 1}


def _optional(convert: Callable[[Any], Any], items: Iterable[Any] | None) -> list[Any] | None:
    return None if items is None else [None if item is None else convert(item) for item in items]


def _read_optional(convert: Callable[[Place], Any], place: Place | None) -> tuple[Any, ...] | None:
    if place is None or place.value is None:
        return None
    return tuple(None if item.value is None else convert(item) for item in place.items())


def size_data(size: Size) -> object:
    def gathered(operation: str, parts: list[object]) -> object:
        return parts[0] if len(parts) == 1 else [operation, *parts]

    def atom_data(atom: Atom) -> object:
        return atom.args[0] if atom.kind == "symbol" else [atom.kind, *map(size_data, atom.args)]

    if isinstance(size, int):
        return size
    terms = [
        gathered("product", [factor] * (factor != 1 or not atoms) + [*map(atom_data, atoms)])
        for atoms, factor in ordered(terms_of(size))
    ]
    return gathered("sum", terms)


def read_size(place: Place) -> Size:
    if type(place.value) is int:
        return place.value
    with place.locating_errors():
        if type(place.value) is str:
            return SymExpr(place.value)
        head, *operands = place.items() or [place]
        if head.get(str) not in _OPERATIONS or len(operands) != _ARITIES.get(
            head.value, len(operands)
        ):
            place.fail(f"{head.value!r} of {len(operands)} sizes is no operation")
        return _OPERATIONS[head.value](*[read_size(operand) for operand in operands])


def read_dtype(place: Place) -> tf.DType:
    with place.locating_errors():
        dtype = kinds.check_dtype(place.get(str))
    if dtype.name != place.value:
        place.fail(f"write {dtype.name!r} for {place.value!r}")
    return dtype


def _static_shape(place: Place | None) -> StaticShape:
    return _read_optional(lambda size: size.get(int), place)


def tensor_data(tensor: TensorIr) -> dict[str, Any]:
    provisos = sorted(tensor.provisos, key=str)
    extras = {
        "values": _optional(size_data, tensor.values),
        "variable_shape": tensor.variable_shape,
        "provisos": [[size_data(p.left), p.relation, size_data(p.right)] for p in provisos] or None,
        "items": _items_data(tensor.inside) if isinstance(tensor.inside, Items) else None,
        "floats": _optional(_ratio_data, getattr(tensor.inside, "values", None)),
    }
    data = {
        "id": tensor.id,
        "dtype": tensor.dtype.name,
        "shape": _optional(size_data, tensor.shape),
    }
    return data | {name: value for name, value in extras.items() if value is not None}


def read_tensors(place: Place) -> dict[int, TensorIr]:
    tensors: dict[int, TensorIr] = {}
    provisos: dict[str, Condition] = {}  # each tensor repeats those of the tensors before it

    def proviso(place: Place) -> Condition:
        if (key := repr(place.value)) not in provisos:
            provisos[key] = _read_proviso(place)
        return provisos[key]

    for item in place.items():
        fields = item.fields(["id", "dtype", "shape"], _BESIDES)
        with item.locating_errors():
            tensor = TensorIr(
                fields["id"].get(int),
                _read_optional(read_size, fields["shape"]),
                read_dtype(fields["dtype"]),
                _read_optional(read_size, fields.get("values")),
                _static_shape(fields.get("variable_shape")),
                frozenset(map(proviso, fields["provisos"].items() if "provisos" in fields else ())),
                _read_items(fields["items"])
                if "items" in fields
                else _read_floats(fields.get("floats")),
            )
        if tensors.setdefault(tensor.id, tensor) is not tensor:
            fields["id"].fail(f"the id {tensor.id} is repeated")
    return tensors


def version_for(tensors: Iterable[TensorIr]) -> int:
    return 2 if any(tensor.inside for tensor in tensors) else 1


def _items_data(items: Items) -> dict[str, object]:
    return {
        "length": None if items.length is None else size_data(items.length),
        "declared": "any" if items.has_any_rank else _optional(size_data, items.declared),
        "written": "none" if items.is_blank else _optional(size_data, items.written),
    }


def _read_items(place: Place) -> Items:
    length, declared, written = map(place.fields(_ITEMS).__getitem__, _ITEMS)
    is_open, is_blank = declared.value == "any", written.value == "none"
    return Items(
        None if length.value is None else read_size(length),
        None if is_open else _read_optional(read_size, declared),
        is_open,
        None if is_blank else _read_optional(read_size, written),
        is_blank,
    )


def _ratio_data(ratio: Ratio) -> list[object]:
    return list(map(size_data, [ratio.numerator, ratio.denominator, *sorted(ratio.peaks, key=str)]))


def _read_floats(place: Place | None) -> Floats | None:
    def ratio(item: Place) -> Ratio:
        parts = item.items()
        if len(parts) < 2 or parts[1].get(int) < 1 or parts[1].value.bit_count() > 1:
            item.fail("expected [size, power of two, size...]")
        return Ratio(read_size(parts[0]), parts[1].value, frozenset(map(read_size, parts[2:])))

    return None if (found := _read_optional(ratio, place)) is None else Floats(found)


def _read_proviso(place: Place) -> Condition:
    parts = place.items()
    if len(parts) != 3 or parts[1].value not in typing.get_args(Relation):
        place.fail("expected [size, relation, size]")
    return Condition(read_size(parts[0]), parts[1].value, read_size(parts[2]))


def read_id(place: Place, tensors: dict[int, TensorIr]) -> TensorIr:
    if place.get(int) not in tensors:
        place.fail(f"no tensor has the id {place.value}")
    return tensors[place.value]


def read_raw_attrs(place: Place | None) -> RawAttrs:
    if place is None:
        return ()
    members = place.members().items()
    raw = tuple(sorted((Place(key, place, key).name(), value.name()) for key, value in members))
    with place.locating_errors():
        attr_values.write_raw(raw, NodeDef().attr)
    return raw


def _constant_data(constant: ConstantIr) -> dict[str, Any]:
    data: Any = constant.data
    if constant.dtype == tf.string:
        data = list(map(text.to_text, data))
    return {"dtype": constant.dtype.name, "shape": constant.shape, "data": data}


def _read_constant(place: Place) -> ConstantIr:
    fields = place.fields(["dtype", "shape", "data"])
    dtype, given = read_dtype(fields["dtype"]), fields["data"]
    data: Any
    if dtype == tf.string:
        data = tuple(text.to_bytes(item.get(str)) for item in given.items())
    else:
        data = (
            tuple(item.data() for item in given.items())
            if dtype in MESSAGE_FIELDS
            else given.data()
        )
    return ConstantIr(dtype, tuple(size.get(int) for size in fields["shape"].items()), data)


def _read_float(place: Place) -> float:
    if place.value not in ("nan", "inf", "-inf") and type(place.value) not in (int, float):
        place.fail('expected a number, "nan", "inf" or "-inf"')
    return float(place.value)


def _read_function(place: Place) -> FunctionRefIr:
    fields = place.fields(["name", "attrs"])
    return FunctionRefIr(fields["name"].name(), read_raw_attrs(fields["attrs"]))


# For each kind of attr: how a value is written, and how it is read.
_JSON: dict[kinds.Kind, tuple[Callable[[Any], Any], Callable[[Place], Any]]] = {
    kinds.INT: (int, lambda place: place.get(int)),
    kinds.NUMBER: (kinds.check_number, lambda place: kinds.check_number(place.value)),
    kinds.BOOL: (bool, lambda place: place.get(bool)),
    kinds.STRING: (str, lambda place: place.get(str)),
    kinds.FLOAT: (lambda value: value if math.isfinite(value) else repr(value), _read_float),
    kinds.TYPE: (lambda dtype: dtype.name, read_dtype),
    kinds.SHAPE: (lambda shape: shape, _static_shape),
    kinds.TENSOR: (_constant_data, _read_constant),
    kinds.FUNC: (lambda ref: {"name": ref.name, "attrs": dict(ref.attrs)}, _read_function),
}


def attr_data(attr: Attr, value: Any) -> object:
    write, _ = _JSON[attr.kind]
    return list(map(write, value)) if attr.is_list else write(value)


def read_attr(attr: Attr, place: Place) -> object:
    _, read = _JSON[attr.kind]
    with place.locating_errors():
        return tuple(map(read, place.items())) if attr.is_list else read(place)
