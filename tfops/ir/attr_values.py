"""Attr values as records hold them: immutable, and in one form however they were given."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from google.protobuf import text_format

from tfops.errors import ArgumentValueError
from tfops.ir.constants import ConstantIr
from tfops.schema import kinds
from tfops.schema.attrs import Attr
from tfops.schema.protos import AttrValue, NameAttrList
from tfops.shapes.tensor import MAX_VALUES

# Attrs that no definition describes: their names, sorted, each with an AttrValue in text format.
RawAttrs: TypeAlias = tuple[tuple[str, str], ...]

_MESSAGE_KINDS = (kinds.TENSOR, kinds.FUNC)  # a record holds these in classes of its own


@dataclass(frozen=True)
class FunctionRefIr:
    """Names a function of the graph's library."""

    name: str
    attrs: RawAttrs = ()


def raw_attrs(protos: Iterable[tuple[str, AttrValue]]) -> RawAttrs:
    return tuple(sorted((n, text_format.MessageToString(p, as_one_line=True)) for n, p in protos))


def write_raw(raw: RawAttrs, protos: Mapping[str, AttrValue]) -> None:
    """`protos` is a message's map, which makes an entry for each name asked of it."""
    for name, text in raw:
        try:
            text_format.Parse(text, protos[name])
        except (text_format.ParseError, RecursionError, ValueError) as error:
            raise ArgumentValueError(f"attr {name!r}: no AttrValue: {str(error)[:200]}") from None


def checked(attr: Attr, value: object) -> object:
    """Checks a value as a binding would."""
    if attr.kind in _MESSAGE_KINDS:
        if value is None and attr.default_proto is not None:
            return from_proto(attr, attr.default_proto)
        if attr.is_list and not isinstance(value, list | tuple):
            raise kinds.wrong_type(value, "a list")
        return _each(attr, ConstantIr.of if attr.kind is kinds.TENSOR else _function, value)
    value = attr.check(value)
    # Strings become text, and floats what a graph would hold.
    return attr.decode(attr.encode(value)) if attr.kind in (kinds.STRING, kinds.FLOAT) else value


def from_proto(attr: Attr, proto: AttrValue) -> object:
    if attr.kind is kinds.TENSOR:
        return _each(attr, ConstantIr.of, proto.list.tensor if attr.is_list else proto.tensor)
    value = attr.decode(proto)
    return _each(attr, _function, value) if attr.kind is kinds.FUNC else value


def write(attr: Attr, value: Any, proto: AttrValue, large_data: bool = True) -> None:
    """Without `large_data`, a large tensor gets only its dtype and shape."""
    if attr.kind not in _MESSAGE_KINDS:
        proto.MergeFromString(attr.serialize(attr.check(value)))
        return
    if attr.is_list:
        proto.list.SetInParent()
    for item in value if attr.is_list else [value]:
        target = (
            getattr(proto.list, attr.kind.field).add()
            if attr.is_list
            else getattr(proto, attr.kind.field)
        )
        if attr.kind is kinds.TENSOR:
            item.write(target, large_data or math.prod(item.shape) <= MAX_VALUES)
        else:
            target.name = item.name
            write_raw(item.attrs, target.attr)


def comparable(value: object) -> object:
    """Floats are compared by their spelling, so that NaN equals NaN and 0.0 is not -0.0."""
    if type(value) is tuple and value and type(value[0]) is float:
        return tuple(map(repr, value))
    return repr(value) if type(value) is float else value


def _each(attr: Attr, convert: Callable[[Any], object], value: Any) -> object:
    return tuple(map(convert, value)) if attr.is_list else convert(value)


def _function(value: object) -> FunctionRefIr:
    if isinstance(value, FunctionRefIr):
        return value
    if isinstance(value, NameAttrList):
        return FunctionRefIr(value.name, raw_attrs(value.attr.items()))
    if isinstance(value, str):
        return FunctionRefIr(value)
    raise kinds.wrong_type(value, "the name of a function in the graph's library")


def is_default(attr: Attr, value: object) -> bool:
    """Whether a record's value is what a call gets that leaves the attr out."""
    if value is None and attr.kind is not kinds.SHAPE:
        return True
    return attr.has_default and value == from_proto(attr, attr.default_proto)
