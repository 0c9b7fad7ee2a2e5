"""Signatures: which tensors of a graph go in and come out, and under which keys."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TypeVar

import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, FeedError, GraphError, ModelError
from tfops.graphs import graph_defs, tensor_names
from tfops.ir import GraphIr
from tfops.ir.attr_values import write_raw
from tfops.ir.nodes import index_of, needs
from tfops.models import signature_defs
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.registry import describe
from tfops.schema import text
from tfops.schema.protos import NodeDef, SignatureDef
from tfops.schema.traits import Trait
from tfops.shapes import size_text
from tfops.shapes.expr import SymExpr

T = TypeVar("T")
DEFAULT = "serving_default"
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
    definition: SignatureDef = field(default_factory=SignatureDef, compare=False, kw_only=True)

    @classmethod
    def of(cls, definition: SignatureDef) -> Signature:
        """Makes one from a SignatureDef, which becomes its `definition` and must not change."""
        sides = [sorted(side.items()) for side in (definition.inputs, definition.outputs)]
        names = [
            {key: signature_defs.names_in(i)[signature_defs.is_sparse(i)] for key, i in side}
            for side in sides
        ]
        parts = [
            {key: tuple(signature_defs.names_in(i)) for key, i in side if not i.name}
            for side in sides
        ]
        inputs, outputs = map(MappingProxyType, names)
        return cls(inputs, outputs, *map(MappingProxyType, parts), definition=definition)

    def input_key(self, name: str) -> str | None:
        """Returns the key that a name stands for, or None. It is a key, or a tensor's name."""
        if name in self.inputs or not isinstance(name, str):
            return name if name in self.inputs else None
        if (tensor := tensor_names.full(name)) in self.inputs:
            return tensor
        return next((key for key, own in self.inputs.items() if own == tensor), None)

    def input_tensors(self) -> list[str]:
        """Returns the names of all the tensors that it is fed, with each part of a composite."""
        return [x for key, own in self.inputs.items() for x in self.input_parts.get(key, [own])]

    def output_tensors(self, keys: Iterable[str] | None = None) -> list[str]:
        """Returns the same for the outputs with these keys, or for all."""
        listed = self.outputs if keys is None else keys
        return [x for key in listed for x in self.output_parts.get(key, [self.outputs[key]])]

    def __reduce__(self) -> tuple[object, ...]:
        return Signature.of, (self.definition,)

    def __repr__(self) -> str:
        return f"Signature(inputs={dict(self.inputs)}, outputs={dict(self.outputs)})"


def in_order(names: Iterable[str]) -> list[str]:
    """Sorts the names of signatures, with the default one first."""
    return sorted(names, key=lambda name: (name != DEFAULT, name))


def choose(names: Mapping[str, object], name: str | None, owner: object) -> str:
    """By default `serving_default`, or else the only one."""
    if name is None and (DEFAULT in names or len(names) == 1):
        return DEFAULT if DEFAULT in names else next(iter(names))
    if name is None or name not in names:
        known = ", ".join(map(repr, sorted(names))) or "none"
        raise ModelError(f"{owner} has no signature {name or DEFAULT!r}; it has {known}")
    return name


def by_key(values: Mapping[str, T], signature: Signature) -> dict[str, T]:
    """Keeps the values that are for the signature's inputs, under their keys."""
    return {key: x for name, x in values.items() if (key := signature.input_key(name)) is not None}


def inputs_called(name: str, offered: Iterable[Signature]) -> list[tuple[Signature, str]]:
    """Returns each signature that has such an input, with its key; or raises a FeedError."""
    listed = list(offered)
    if found := [(each, key) for each in listed if (key := each.input_key(name)) is not None]:
        return found
    keys = sorted({key for each in listed for key in each.inputs})
    raise FeedError(f"{name!r} is no input; the inputs are {keys}")


def is_required(graph: GraphIr, signature: Signature, key: str) -> bool:
    """Whether an input has no default, not even one that is computed from the other inputs."""
    own = signature.input_parts.get(key, [signature.inputs[key]])
    others = [name for name in signature.input_tensors() if name not in own]
    return key not in signature.definition.defaults and bool(missing_inputs(graph, own, others))


def missing_inputs(graph: GraphIr, tensors: Iterable[str], fed: Iterable[str]) -> list[str]:
    """Names the inputs with no default that these tensors need, beyond those that are fed."""
    cuts = {graph.producer(graph.tensor(name)).name for name in fed}
    found = graph_defs.reachable(
        (graph.producer(graph.tensor(name)).name for name in tensors),
        lambda name: () if name in cuts else needs(graph.node(name), index_of(graph).producers),
    )
    ops = ((name, describe(graph.node(name).op_type)) for name in sorted(found - cuts))
    return [
        tensor_names.of(name)
        for name, op in ops
        if op.has(Trait.PLACEHOLDER) and not op.has(Trait.HAS_DEFAULT)
    ]


def fetchable(graph: GraphIr, names: Iterable[str]) -> dict[str, str]:
    """Returns the full name of each tensor, under the name that was given."""
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"outputs: expected names, got {type(name).__name__}")
        tensor = graph.tensor(name)
        if tensor.dtype in (tf.resource, tf.variant):
            raise GraphError(f"{name!r} is a {tensor.dtype.name} handle, which has no NumPy value")
        if index_of(graph).frames.loops(graph.producer(tensor).name):
            raise GraphError(f"{name!r} is inside a TensorFlow 1 loop, so it has no one value")
    return {name: tensor_names.full(name) for name in listed}


def between(graph: GraphIr, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Signature:
    """Returns the signature of these tensors, if a SavedModel could serve it."""
    if not outputs:
        raise GraphError("there are no outputs")
    for key, name in inputs.items():
        require_input_key(key)
        if name not in graph.inputs:
            raise GraphError(
                f"the input {name!r} is no placeholder; it must be one of {list(graph.inputs)}"
            )
        if [*inputs.values()].count(name) > 1:
            raise GraphError(f"the input {name!r} is given twice")
    for name in missing_inputs(graph, outputs.values(), inputs.values()):
        raise GraphError(f"the outputs need {name!r} among the inputs")
    return described({"": signature_defs.of_names(inputs, outputs)}, graph)[""]


def without_inputs(signature: Signature, keys: Iterable[str]) -> Signature:
    (definition := SignatureDef()).CopyFrom(signature.definition)
    for key in keys:
        del definition.inputs[key]
        definition.defaults.pop(key, None)
    return Signature.of(definition)


def require_input_key(key: str) -> None:
    if not _INPUT_KEY.fullmatch(key) or keyword.iskeyword(key) or key == "self":
        raise ArgumentValueError(
            f"TensorFlow cannot call an input {key!r}; use ASCII letters, digits and _ . / -, "
            "start with a letter or a digit, and avoid 'self' and Python's keywords"
        )


def described(
    definitions: Mapping[str, SignatureDef], graph: GraphIr, before: GraphIr | None = None
) -> dict[str, Signature]:
    """Notes in copies the dtype and the shape of each tensor that is not as it was `before`."""
    named = _named_sizes(graph)
    return {
        name: Signature.of(_described(each, graph, before, named))
        for name, each in definitions.items()
    }


def _described(
    definition: SignatureDef, graph: GraphIr, before: GraphIr | None, named: set[str]
) -> SignatureDef:
    result = SignatureDef()
    result.CopyFrom(definition)
    for info in (*result.inputs.values(), *result.outputs.values()):
        for name in signature_defs.names_in(info):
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


def fetching(signature: Signature, tensors: Mapping[str, str]) -> Signature:
    """Returns one with the same inputs, whose outputs are these tensors, by key."""
    own, other = signature.definition, signature_defs.of_names({}, tensors)
    other.MergeFrom(SignatureDef(inputs=own.inputs, defaults=own.defaults))
    return Signature.of(other)
