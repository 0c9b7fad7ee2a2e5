"""Puts checked attr values in the forms that TensorFlow takes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from tfops.runtime.tf import functions
from tfops.schema import kinds
from tfops.schema.attrs import Attr
from tfops.schema.protos import NameAttrList

_REMEMBERED = 64  # values of one attr
_IMMUTABLE = {bool, int, float, str, bytes, type(None), tf.DType, tf.TensorShape}
_LISTS = (list, tuple)

Forms: TypeAlias = tuple[object, object]  # a checked value, and what `for_eager` makes of it


def function_reference(value: object) -> NameAttrList:
    """Adds a ConcreteFunction to the default graph, or to the eager context, and names it."""
    return value if isinstance(value, NameAttrList) else functions.reference(_added(value))


def for_node(attr: Attr, value: Any) -> bytes:
    """A serialised AttrValue."""
    if attr.kind is kinds.FUNC:
        value = [*map(function_reference, value)] if attr.is_list else function_reference(value)
    return attr.serialize(value)


def is_plain(attr: Attr) -> bool:
    """Whether `for_eager` would change nothing that matters."""
    return not attr.is_list and attr.kind not in (kinds.FUNC, kinds.SHAPE, kinds.TYPE)


def for_eager(attr: Attr, value: Any) -> object:
    """As eager execution and gradient functions take it."""
    convert = _EAGER_FORMS.get(attr.kind)
    if attr.is_list:
        return list(map(convert, value) if convert else value)
    return convert(value) if convert else value


def converter(attr: Attr) -> Callable[[Any], Forms]:
    """It knows a list again by the identity of its items, which takes less time than a check."""
    if attr.kind is kinds.FUNC:
        return _function_converter(attr)
    known: dict[object, tuple[Forms, list[object]]] = {}
    is_nested = attr.is_list and attr.kind is kinds.SHAPE

    def convert(value: Any) -> Forms:
        key: object
        if type(value) is not list and type(value) is not tuple:
            key = id(value)
        elif is_nested:
            key = (*[(*map(id, item),) if type(item) in _LISTS else id(item) for item in value],)
        else:
            key = (*map(id, value),)
        if (found := known.get(key)) is not None:
            return found[0]
        forms = (checked := attr.check(value)), for_eager(attr, checked)
        items = [value] if type(value) not in _LISTS else value
        leaves = [x for item in items for x in (item if type(item) in _LISTS else [item])]
        if _IMMUTABLE.issuperset(map(type, leaves)):
            if len(known) >= _REMEMBERED:
                known.clear()
            known[key] = forms, leaves  # kept alive, so that no other object gets their ids
        return forms

    return convert


def _function_converter(attr: Attr) -> Callable[[Any], Forms]:
    """It knows a function again for as long as that lives, and so stays in the eager context."""
    names: dict[int, tuple[str, object]] = {}  # each with the weak reference that removes it

    def name_of(function: Any) -> str:
        if (found := names.get(key := id(function))) is not None:
            return found[0]
        name = _function_name(function)
        if isinstance(function, tf.types.experimental.ConcreteFunction):
            names[key] = name, weakref.ref(function, lambda _: names.pop(key, None))
        return name

    def convert(value: Any) -> Forms:
        if attr.is_list:
            return (checked := attr.check(value)), [*map(name_of, checked)]
        found = names.get(id(value))
        return (value, found[0]) if found else (checked := attr.check(value), name_of(checked))

    return convert


def _added(value: object) -> tf.types.experimental.ConcreteFunction:
    if not isinstance(value, tf.types.experimental.ConcreteFunction):
        raise kinds.wrong_type(
            value, "a ConcreteFunction, as from tf.function(f).get_concrete_function()"
        )
    value.add_to_graph()
    return value


def _function_name(value: object) -> str:
    return str(value.name if isinstance(value, NameAttrList) else _added(value).name.decode())


_EAGER_FORMS: dict[kinds.Kind, Callable[[Any], object]] = {
    kinds.TYPE: kinds.TYPE.to_proto,
    kinds.SHAPE: lambda shape: None if shape is None else list(shape),
    kinds.FUNC: _function_name,
}
