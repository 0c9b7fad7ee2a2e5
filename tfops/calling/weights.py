"""Tells a graph's weights from its other constants, by what each is used for."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tfops.errors import ArgumentValueError
from tfops.graphs import tensor_names
from tfops.ir import GraphIr, NodeIr, TensorIr
from tfops.ir.nodes import origin
from tfops.models.data import ModelData
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

_MASK_SIZE = 5e3
_TERMS = ("Add", "AddV2", "Mul")
_ROOTS = ("Rsqrt", "Sqrt")
_FIRST_STATISTIC = 3  # among the inputs of a fused batch norm


def chosen(model: ModelData, graph: GraphIr, patterns: str | Sequence[str]) -> list[str]:
    """Names the weights that match these globs. An exact name also chooses any other float."""
    uses = _Uses(graph, set(), set())
    floats = {
        node.name: node.outputs[0]
        for node in graph.nodes
        if describe(node.op_type).has(Trait.CONSTANT) and node.outputs[0].dtype.is_floating
    }
    weights = [name for name, x in floats.items() if _is_weight(model, name, x, uses)]
    found = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        exact = {tensor_names.short(pattern)} & floats.keys()
        if not (matches := exact or {n for n in weights if fnmatch.fnmatchcase(n, pattern)}):
            shown = ", ".join(weights[:20]) + ", and others" * (len(weights) > 20)
            raise ArgumentValueError(
                f"'trainable': {pattern!r} matches no weight; they are: {shown or 'none'}"
            )
        found |= matches
    return [name for name in floats if name in found]


def _is_weight(model: ModelData, name: str, tensor: TensorIr, uses: _Uses) -> bool:
    """A variable is one unless it is a statistic. A constant must be used as weights are."""
    roles = set(uses.of(tensor))
    if name in model.weights:
        return name not in model.untrained and ("weight" in roles or "statistic" not in roles)
    value = uses.graph.constant(tensor)
    assert value is not None
    return "weight" in roles and bool(value.ndim and np.all(abs(value) < _MASK_SIZE))


class _Uses:
    def __init__(self, graph: GraphIr, constant: Collection[int], learnt: Collection[int]) -> None:
        """For a function's body, it takes the ids of the arguments that are each of these."""
        self.graph = graph
        self._varying: set[int] = set()  # what follows from the values of an input
        self._learnt = set(learnt)  # and what of that has passed a layer
        for node in graph.nodes:
            op, ids = describe(node.op_type), {x.id for x in node.inputs}
            own = {x.id for x in node.outputs}
            is_input = op.has(Trait.PLACEHOLDER, Trait.MERGE) and own.isdisjoint(constant)
            if is_input or (ids & self._varying and not op.has(Trait.READS_SHAPE)):
                self._varying |= own
                if ids & self._learnt or op.has(
                    Trait.PRODUCT, Trait.GATHERS, Trait.LOOP, Trait.MERGE
                ):
                    self._learnt |= own

    def of(self, tensor: TensorIr) -> Iterator[str]:
        """Yields "weight" or "statistic" for its uses, behind any arithmetic among constants."""
        pending, seen = [tensor], {tensor.id}
        while pending:
            tensor = pending.pop()
            for node in self.graph.consumers(tensor):
                slots = [slot for slot, x in enumerate(node.inputs) if x == tensor]
                op = describe(node.op_type)
                if node.op_type in _ROOTS or (node.op_type == "Sub" and slots == [1]):
                    yield "statistic"
                elif op.has(Trait.LOOP, Trait.BRANCH, Trait.CALL):
                    yield from self._inside(node, slots)
                elif not self._varying.isdisjoint(x.id for x in node.inputs):
                    yield self._role(node, slots[0])
                elif not op.has(Trait.READS_SHAPE):
                    pending += (new := [x for x in node.outputs if x.id not in seen])
                    seen.update(x.id for x in new)

    def _role(self, node: NodeIr, slot: int) -> str:
        op = describe(node.op_type)
        if op.has(Trait.BATCH_NORM):
            return "statistic" if slot >= _FIRST_STATISTIC else "weight"
        is_term = node.op_type in _TERMS and any(x.id in self._learnt for x in node.inputs)
        is_layer = (
            op.has(Trait.PRODUCT, Trait.GATHERS) or op.family == "rnn" or "Bias" in op.op_type
        )
        return "weight" if is_term or is_layer else "other"

    def _inside(self, node: NodeIr, slots: Sequence[int]) -> Iterator[str]:
        """The first value of a loop's state is no weight."""
        op, record = describe(node.op_type), node.operation
        skipped = int(op.has(Trait.BRANCH))
        named = [getattr(record, key, None) for key in ("body", "f", "then_branch", "else_branch")]
        for reference in filter(None, [*named, *getattr(record, "branches", ())]):
            body = self.graph.function(reference.name).graph
            arguments = list(body.inputs.values())
            is_fixed = [
                outer.id not in self._varying
                and (not op.has(Trait.LOOP) or origin(body.outputs[i].tensor, body.producer) == x)
                for i, (outer, x) in enumerate(zip(node.inputs[skipped:], arguments, strict=True))
            ]
            fixed = {x.id for x, is_so in zip(arguments, is_fixed, strict=True) if is_so}
            inner = _Uses(body, fixed, {x.id for x in arguments} - fixed)
            for slot in (slot - skipped for slot in slots):
                yield from inner.of(arguments[slot]) if slot >= 0 and is_fixed[slot] else ()
