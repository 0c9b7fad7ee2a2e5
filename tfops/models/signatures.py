"""Signatures: which tensors of a graph go in and come out, and under which keys."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

import tensorflow as tf

from tfops.errors import ArgumentValueError, ModelError
from tfops.ir import GraphIr
from tfops.ir.attr_values import write_raw
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.schema import text
from tfops.schema.protos import NodeDef, SignatureDef, TensorInfo
from tfops.shapes import size_text
from tfops.shapes.expr import SymExpr

DEFAULT = "serving_default"
PREDICT = "tensorflow/serving/predict"
_INPUT_KEY = re.compile(r"[A-Za-z0-9][\w./-]*", re.ASCII)


@dataclass(frozen=True)
class Signature:
    """Maps the key of each input and output to the name of a tensor in the model's graph.

    For a sparse or ragged tensor that is the name of its values, and the `parts` list them all:
    indices, values and shape; or values, and then row splits from the outermost in.
    """

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    input_parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    output_parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        return f"Signature(inputs={dict(self.inputs)}, outputs={dict(self.outputs)})"


def view(definition: SignatureDef) -> Signature:
    sides = [sorted(side.items()) for side in (definition.inputs, definition.outputs)]
    inputs, outputs = (
        MappingProxyType({key: names_in(info)[is_sparse(info)] for key, info in side})
        for side in sides
    )
    input_parts, output_parts = (
        MappingProxyType({key: tuple(names_in(info)) for key, info in side if not info.name})
        for side in sides
    )
    return Signature(inputs, outputs, input_parts, output_parts)


def choose(names: Mapping[str, object], name: str | None, owner: object) -> str:
    """By default `serving_default`, or else the only one."""
    if name is None and (DEFAULT in names or len(names) == 1):
        return DEFAULT if DEFAULT in names else next(iter(names))
    if name is None or name not in names:
        known = ", ".join(map(repr, sorted(names))) or "none"
        raise ModelError(f"{owner} has no signature {name or DEFAULT!r}; it has {known}")
    return name


def require_input_key(key: str) -> None:
    if not _INPUT_KEY.fullmatch(key) or keyword.iskeyword(key) or key == "self":
        raise ArgumentValueError(
            f"TensorFlow cannot call an input {key!r}; use ASCII letters, digits and _ . / -, "
            "start with a letter or a digit, and avoid 'self' and Python's keywords"
        )


def is_sparse(info: TensorInfo) -> bool:
    spec = info.composite_tensor.type_spec
    return bool(info.HasField("coo_sparse") or spec.type_spec_class == spec.SPARSE_TENSOR_SPEC)


def is_ragged(info: TensorInfo) -> bool:
    spec = info.composite_tensor.type_spec
    return bool(spec.type_spec_class == spec.RAGGED_TENSOR_SPEC)


def places_in(info: TensorInfo) -> Iterator[tuple[object, str]]:
    """The message and the field of each tensor name."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield info.coo_sparse, f"{part}_tensor_name"
    elif info.composite_tensor.components:
        for component in info.composite_tensor.components:
            yield from places_in(component)
    else:
        yield info, "name"


def names_in(info: TensorInfo) -> list[str]:
    return [getattr(*place) for place in places_in(info)]


def names_of(side: Mapping[str, TensorInfo]) -> list[str]:
    return [name for _, info in sorted(side.items()) for name in names_in(info)]


def of_names(inputs: Mapping[str, str], outputs: Mapping[str, str]) -> SignatureDef:
    """It still needs `described`."""
    return SignatureDef(
        inputs={key: TensorInfo(name=name) for key, name in inputs.items()},
        outputs={key: TensorInfo(name=name) for key, name in outputs.items()},
        method_name=PREDICT,
    )


def described(definition: SignatureDef, graph: GraphIr, before: GraphIr | None) -> SignatureDef:
    """Returns a copy with the dtype and the shape of each tensor that is not as it was `before`."""
    return all_described({"": definition}, graph, before)[""]


def all_described(
    definitions: Mapping[str, SignatureDef], graph: GraphIr, before: GraphIr | None
) -> dict[str, SignatureDef]:
    named = _named_sizes(graph)
    return {name: _described(each, graph, before, named) for name, each in definitions.items()}


def _described(
    definition: SignatureDef, graph: GraphIr, before: GraphIr | None, named: set[str]
) -> SignatureDef:
    result = SignatureDef()
    result.CopyFrom(definition)
    for info in (*result.inputs.values(), *result.outputs.values()):
        for name in names_in(info):
            new, old = graph.tensor(name), before and before.tensor(name)
            static = new.symbolic.static_shape
            if old and (old.dtype, old.symbolic.static_shape) == (new.dtype, static):
                continue
            if not info.name:
                if old and old.dtype != new.dtype:
                    raise ModelError(f"{name!r} is part of a composite, whose dtype cannot change")
                continue
            info.dtype = new.dtype.as_datatype_enum
            info.tensor_shape.CopyFrom(tf.TensorShape(static).as_proto())
            for dim, size in zip(info.tensor_shape.dim, new.shape or (), strict=True):
                if isinstance(size, SymExpr) and named.issuperset(size.symbols):
                    dim.name = text.printable(str(size))
    return result


def _named_sizes(graph: GraphIr) -> set[str]:
    """Those that someone gave a placeholder, unlike the names that inference makes up."""
    found: set[str] = set()
    for tensor in graph.inputs.values():
        attrs = NodeDef().attr
        write_raw(graph.producer(tensor).extra_attrs, attrs)
        for name in filter(None, attrs[DIM_NAMES_ATTR].list.s):
            found.update(getattr(size_text.parse(text.to_text(name)), "symbols", ()))
    return found


def fetching(signature: SignatureDef, tensors: Mapping[str, str]) -> SignatureDef:
    """Returns one with the same inputs, whose outputs are these tensors, by key."""
    other = of_names({}, tensors)
    other.MergeFrom(SignatureDef(inputs=signature.inputs, defaults=signature.defaults))
    return other
