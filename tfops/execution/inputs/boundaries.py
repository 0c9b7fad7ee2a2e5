"""Reads from graphs where their behaviour changes, so that a search can go to either side.

A boundary is a number that a node sets against something that varies. What that something follows
from, as `origins` tells, decides whether it is tried as a value, as a size or as a number of runs.
"""

from __future__ import annotations

import enum
import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfops.execution import seeds, state
from tfops.execution.analysis import Analysis, inputs_named
from tfops.execution.origins import Origin, is_open, origins
from tfops.ir import GraphIr, NodeIr, TensorIr
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.shapes.expr import SymExpr

# The names that op definitions give to the inputs that are positions along an axis.
_POSITIONS = frozenset("begin end k limit num_lower num_upper shift size size_splits".split())  # noqa: SIM905
_TESTED_FOR = {"IsNan": [math.nan], "IsInf": [math.inf, -math.inf]}
_TESTED_FOR["IsFinite"] = [*_TESTED_FOR["IsNan"], *_TESTED_FOR["IsInf"]]
_LARGEST_CONSTANT, _LARGEST_THRESHOLD, _SMALLEST_CONSTANT = 1e4, 1e9, 1e-15
_FEW = 4  # the most elements of a constant that is no weight
_SOME_RUNS = 6  # that any model with state is given
# The nodes that write state, and the origins of tensors, which are the same for each signature.
_OF_WHOLE_GRAPHS = weakref.WeakKeyDictionary[Analysis, tuple[list[NodeIr], dict[int, Origin]]]()


class Kind(enum.Enum):
    VALUE = enum.auto()
    RANGE = enum.auto()  # the last value of a dtype
    SPECIAL = enum.auto()  # NaN or an infinity
    SIZE = enum.auto()
    RUNS = enum.auto()


class Boundary(NamedTuple):
    kind: Kind
    number: float
    node: str
    # Whether it is a threshold, a clamp or an end, and no mere term. For a special value, whether
    # the test is of an input itself.
    is_limit: bool
    is_shared: bool = True  # whether all the graphs have it


def read(sides: Sequence[tuple[Analysis, Sequence[str]]]) -> list[Boundary]:
    """Takes each graph with its outputs. The likeliest places for a fault come first.

    Those are the limits, and among them the ones that only one graph has.
    """
    found: list[dict[object, Boundary]] = []
    for analysis, outputs in sides:
        each = sorted(_of_graph(analysis, outputs), key=lambda boundary: boundary.is_limit)
        found.append({(b.kind, str(b.number)): b for b in each})
    merged = [
        max((each[key] for each in found if key in each), key=lambda b: b.is_limit)._replace(
            is_shared=all(key in each for each in found)
        )
        for key in dict.fromkeys(key for each in found for key in each)
    ]
    # Beyond a dtype's range, and with a NaN deep inside, kernels are free to differ.
    kept = (b for b in merged if not b.is_shared or b.kind is not Kind.RANGE)
    kept = (b for b in kept if not b.is_shared or b.is_limit or b.kind is not Kind.SPECIAL)
    return sorted(kept, key=lambda boundary: (not boundary.is_limit, boundary.is_shared))


def _of_graph(analysis: Analysis, outputs: Sequence[str]) -> Iterator[Boundary]:
    """A node that writes state counts even if no output reads from it."""
    whole = analysis.graph
    if analysis not in _OF_WHOLE_GRAPHS:
        _OF_WHOLE_GRAPHS[analysis] = [*filter(_writes, whole.nodes)], origins(whole.nodes, False)
    writers, outermost = _OF_WHOLE_GRAPHS[analysis]
    known = {id(whole): outermost}
    read = (whole.producer(x).name for node in writers for x in node.inputs)
    nodes = analysis.ancestors([*outputs, *read])
    listed = list(analysis.with_bodies({n.name: n for n in (*nodes, *writers)}.values()))
    blocks = any(describe(node.op_type).has(Trait.MAY_BLOCK) for _, node in listed)
    runs = not blocks and any(_writes(node) for _, node in listed)
    if runs:
        yield Boundary(Kind.RUNS, _SOME_RUNS, "", False)
    for graph, node in listed:
        if id(graph) not in known:
            known[id(graph)] = origins(graph.nodes, True)
        found = _of_node(graph, node, known[id(graph)])
        yield from (boundary for boundary in found if runs or boundary.kind is not Kind.RUNS)


def _writes(node: NodeIr) -> bool:
    return state.changes_state(node.op_type) and not seeds.samples(node.op_type)


def _of_node(graph: GraphIr, node: NodeIr, known: Mapping[int, Origin]) -> Iterator[Boundary]:
    varying = Origin(0)
    for tensor in node.inputs:
        varying |= known[tensor.id]
    for number in _special_values(graph, node):
        is_direct = not varying & Origin.PRODUCTS and _is_input(graph, node.inputs[0])
        yield Boundary(Kind.SPECIAL, number, node.name, is_direct)
    for number, is_limit in _operands(graph, node):
        largest = _LARGEST_THRESHOLD if is_limit else _LARGEST_CONSTANT
        if _SMALLEST_CONSTANT <= abs(number) <= largest:
            yield Boundary(Kind.VALUE, number, node.name, is_limit)
        yield from _counts(node, number, is_limit, varying)
    for number in _range_of_cast(node):
        yield Boundary(Kind.RANGE, number, node.name, True)
        yield from _counts(node, number, False, varying) if number > 0 else ()
    for number in _positions(graph, node, known):
        yield from _counts(node, number, True, Origin.SIZES)
    if isinstance(limit := getattr(node.operation, "limit", None), int):
        yield from _counts(node, limit, True, varying)


def _counts(node: NodeIr, number: float, is_limit: bool, varying: Origin) -> Iterator[Boundary]:
    """A number near the largest int32 stands for no limit at all."""
    for origin, kind in [(Origin.SIZES, Kind.SIZE), (Origin.STATE, Kind.RUNS)]:
        if varying & origin and 1 < abs(number) < _LARGEST_THRESHOLD:
            yield Boundary(kind, math.ceil(abs(number)), node.name, is_limit)


def _operands(graph: GraphIr, node: NodeIr) -> Iterator[tuple[float, bool]]:
    op = describe(node.op_type)
    if op.has(Trait.BROADCASTS, Trait.LOOP, Trait.BRANCH, Trait.OLD_CONTROL_FLOW):
        is_limit = op.has(Trait.CLAMPS) or any(x.dtype == tf.bool for x in node.outputs)
        yield from ((number, is_limit) for x in node.inputs for number in _numbers(graph, x))


def _positions(graph: GraphIr, node: NodeIr, known: Mapping[int, Origin]) -> Iterator[float]:
    """The places at which it cuts an open size; or the length of a table that sizes index."""
    named = list(inputs_named(node, _POSITIONS))
    if not (named or describe(node.op_type).has(Trait.GATHERS)) or not node.outputs:
        return
    source, result = node.inputs[0], node.outputs[0]
    before, after = source.variable_shape or source.shape, result.shape
    if not known[source.id] & (Origin.DATA | Origin.SIZES):
        if any(known[x.id] & Origin.SIZES for x in node.inputs[1:]):
            yield from (n for n in before or () if isinstance(n, int) and n not in (after or ()))
    elif is_open(source):
        symbols = [{n for n in shape or () if isinstance(n, SymExpr)} for shape in (before, after)]
        if before == after or symbols[0] != symbols[1]:
            yield from (number for x in named for number in _numbers(graph, x, 8))


def _range_of_cast(node: NodeIr) -> list[float]:
    """Its ends, for integers; for floats that take integers, the first one that they lack."""
    if getattr(node.operation, "DstT", None) is None or len(node.inputs) != 1:
        return []
    source, target = (tf.as_dtype(x.dtype) for x in (*node.inputs, *node.outputs))
    if target.is_integer and source != tf.bool:
        is_wider = source.is_integer and target.min <= source.min and source.max <= target.max
        ends = [] if is_wider else [float(target.max), float(target.min)]
    elif target.is_floating and source.is_integer:
        ends = [2.0 ** (ml_dtypes.finfo(target.as_numpy_dtype).nmant + 1) + 1]
    else:
        ends = []
    return [end for end in ends if abs(end) < 2**52]


def _special_values(graph: GraphIr, node: NodeIr) -> list[float]:
    """Besides the ops that test for them, `x != x` and a comparison with infinity do."""
    if node.op_type in _TESTED_FOR:  # of a maximum, it is only how a logsumexp guards itself
        is_guard = describe(graph.producer(node.inputs[0]).op_type).has(Trait.REDUCES)
        return [] if is_guard else _TESTED_FOR[node.op_type]
    is_test = describe(node.op_type).has(Trait.BROADCASTS) and node.outputs[0].dtype == tf.bool
    if not (is_test and node.inputs[0].dtype.is_floating):
        return []
    infinities = [n for x in node.inputs for n in _numbers(graph, x) if math.isinf(n)]
    return infinities + [math.nan] * (len(set(node.inputs)) == 1)


def _is_input(graph: GraphIr, tensor: TensorIr) -> bool:
    """Whether its elements are those of an input, each changed on its own at the most."""
    passing = (Trait.ELEMENTWISE, Trait.BROADCASTS, Trait.RESHAPES, Trait.KEEPS_RANGE)
    while describe((node := graph.producer(tensor)).op_type).has(*passing):
        tensor = node.inputs[0]
    return bool(describe(node.op_type).has(Trait.PLACEHOLDER))


def _numbers(graph: GraphIr, tensor: TensorIr, most: int = _FEW) -> list[float]:
    """Returns the elements of a small constant, which may have been cast."""
    count = tensor.get_shape().num_elements()
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer) or not count or count > most:
        return []
    while getattr((node := graph.producer(tensor)).operation, "DstT", None) is not None:
        tensor = node.inputs[0]
    if (value := graph.constant(tensor)) is None:
        return [float(n) for n in tensor.values or () if isinstance(n, int)]
    return list(np.real(value).astype(float).ravel().tolist())
