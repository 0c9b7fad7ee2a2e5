"""One attr of an op: its constraints and default, and its values in Python and in protos."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.errors import ArgumentValueError, DTypeError
from tfops.schema import dtypes, kinds, limits, literals
from tfops.schema.protos import AttrValue, OpDef

_NO_DEFAULT = object()
_IMMUTABLE = {bool, int, float, str, bytes, tf.DType}


class Attr:
    def __init__(self, definition: OpDef.AttrDef, python_name: str) -> None:
        kind, self.is_list = kinds.parse(definition.type)
        if kind is None:
            raise ArgumentValueError(f"attr {definition.name!r}: {definition.type!r} is no kind")
        self.definition = definition
        self.name: str = definition.name
        self.python_name = python_name  # of its accessor and its parameter
        self.kind = kind
        self.minimum: int | None = definition.minimum if definition.has_minimum else None
        self.is_length = False  # of a list of outputs
        allowed = definition.allowed_values.list
        self.allowed: tuple[Any, ...] = tuple(
            dict.fromkeys([*allowed.s, *filter(None, map(dtypes.from_enum, allowed.type))])
        )
        self.default_proto: AttrValue | None = None
        self.default: Any = _NO_DEFAULT
        if definition.HasField("default_value"):
            self.default_proto = definition.default_value
            self.default = self._normal_form(self.decode(self.default_proto))
        # The value that `check` last passed, and what it returned. Loops repeat their constants.
        self.last_checked: tuple[object, object] = (_NO_DEFAULT, None)
        # From a checked value to its AttrValue's bytes.
        self.serialize: Callable[[object], bytes] = (
            functools.lru_cache(256)(self._serialize) if kind.cacheable else self._serialize
        )

    @property
    def has_default(self) -> bool:
        return self.default_proto is not None

    def check(self, value: object) -> Any:
        """Returns the value in its normal form. None means the default, except for a shape."""
        last, checked = self.last_checked
        if value is last:
            return checked
        if value is None and self.has_default and self.kind is not kinds.SHAPE:
            return self.default
        checked = self._normal_form(value)
        self._check_constraints(checked)
        if type(value) in _IMMUTABLE:
            self.last_checked = value, checked
        return checked

    def encode(self, value: Any) -> AttrValue:
        """Takes a checked value. A function must be a NameAttrList by now."""
        field, to_proto = self.kind.field, self.kind.to_proto
        if self.kind is kinds.NUMBER and not all(isinstance(item, int) for item in value):
            return AttrValue(list={"s": [repr(item).encode() for item in value]})
        if self.is_list:
            return AttrValue(list={field: [to_proto(item) for item in value]})
        return AttrValue(**{field: to_proto(value)})

    def decode(self, proto: AttrValue) -> Any:
        """The value as accessors give it."""
        field, from_proto = self.kind.field, self.kind.from_proto
        if self.kind is kinds.NUMBER and proto.list.s:
            try:
                return tuple(kinds.check_number(float(item)) for item in proto.list.s)
            except ValueError:
                raise ArgumentValueError(f"attr {self.name!r}: holds no numbers") from None
        if self.is_list:
            return tuple(map(from_proto, getattr(proto.list, field)))
        return from_proto(getattr(proto, field))

    def natural_dtype(self, literal_kind: str) -> tf.DType:
        """For a type attr: the dtype that Python literals take when no tensor sets it."""
        default = self.default if isinstance(self.default, tf.DType) else None
        return literals.natural_dtype(literal_kind, self.allowed, default)

    def not_allowed(self, item: tf.DType | bytes) -> DTypeError | ArgumentValueError:
        if isinstance(item, tf.DType):
            choices = dtypes.names(self.allowed)
            return DTypeError(f"{item.name} is not allowed; use one of {choices}")
        given, *others = (repr(self.kind.from_proto(text)) for text in (item, *self.allowed))
        return ArgumentValueError(f"{given} is not allowed; use one of {', '.join(others)}")

    def _serialize(self, value: object) -> bytes:
        return bytes(self.encode(value).SerializeToString())

    def _normal_form(self, value: object) -> object:
        if self.kind is kinds.NUMBER and isinstance(value, numbers.Real):
            # A lone number stands for both axes of an image, and a lone factor for any axes.
            value = (value, value) if self.definition.type == "list(number)" else (value,)
        if self.is_list:
            items = kinds.check_list(value, f"a list of {self.kind.name} values")
            return tuple(map(self.kind.check, items))
        return self.kind.check(value)

    def _check_constraints(self, value: Any) -> None:
        if self.allowed:
            for item in value if self.is_list else (value,):
                if item not in self.allowed:
                    raise self.not_allowed(item)
        if self.is_length:
            limits.require_list_length(value)
        if self.minimum is not None:
            if self.is_list and len(value) < self.minimum:
                raise ArgumentValueError(f"needs at least {self.minimum} items, got {len(value)}")
            if not self.is_list and value < self.minimum:
                raise ArgumentValueError(f"must be at least {self.minimum}, got {value}")
