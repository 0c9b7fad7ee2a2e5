"""Finds which of the second model's signatures, inputs and outputs stand for the first's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfops.execution.backend import Backend
from tfops.graphs import tensor_names
from tfops.models import signatures
from tfops.schema.protos import TensorInfo


class Pair(NamedTuple):
    first: str
    second: str | None  # None if the second model lacks the signature
    prefix: str  # of its outputs' keys in the report
    # From the first's keys to the second's, without those that the second lacks.
    inputs: dict[str, str]
    outputs: dict[str, str]


def pairs(first: Backend, second: Backend, only: str | None) -> list[Pair]:
    """Pairs every signature, the default first; or `only` the one of that name.

    A signature that repeats another in both models, as Keras's `serve` does, is left out.
    """
    names = signatures.in_order(first.signatures)
    names = [signatures.choose(first.signatures, only, "the first model")] if only else names
    found: dict[object, Pair] = {}
    seen = set()
    for name in names:
        own, other = first.signatures[name].definition, _counterpart(name, names, first, second)
        form = own.SerializeToString(deterministic=True)
        prefix = f"{name}/" if len(names) > 1 and name != signatures.DEFAULT else ""
        if other is not None:
            theirs = second.signatures[other].definition
            sides = _paired(own.inputs, theirs.inputs), _paired(own.outputs, theirs.outputs)
            both = form, theirs.SerializeToString(deterministic=True)
            found.setdefault(both, Pair(name, other, prefix, *sides))
        elif form not in seen:
            found[name] = Pair(name, None, prefix, {}, {})
        seen.add(form)
    return list(found.values())


def _counterpart(name: str, names: list[str], first: Backend, second: Backend) -> str | None:
    """A bare graph has one signature, which may hold the tensors of several."""
    if name in second.signatures and (second.is_declared or len(names) == 1):
        return name
    if len(second.signatures) > 1:
        return None
    [(only, theirs)] = second.signatures.items()
    if len(names) == 1 or (name == signatures.DEFAULT and only not in names):
        return only
    if second.is_declared:
        return None
    has_outputs = {*first.signatures[name].output_tensors()} <= {*theirs.output_tensors()}
    return only if has_outputs or name == signatures.DEFAULT else None


def _paired(own: Mapping[str, TensorInfo], theirs: Mapping[str, TensorInfo]) -> dict[str, str]:
    """By key; or by tensor name, as a GraphDef has them; or else the one with the other."""
    known = {tensor_names.short(info.name): key for key, info in theirs.items() if info.name}
    by_key = {tensor_names.short(key): key for key in theirs}
    found = {}
    for key, info in sorted(own.items()):
        name = tensor_names.short(info.name)
        only = next(iter(theirs)) if len(own) == len(theirs) == 1 else None
        if match := by_key.get(tensor_names.short(key)) or known.get(name) or only:
            found[key] = match
    return found
