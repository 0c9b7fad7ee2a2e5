"""Tells for each tensor of a graph what its values follow from."""

from __future__ import annotations

import enum
import functools
import operator
from collections import defaultdict
from collections.abc import Iterable

import tensorflow as tf

from tfops.ir import NodeIr, TensorIr
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

_MOST_COUNTERS = 8  # a variable with more elements is taken for weights


class Origin(enum.Flag):
    DATA = enum.auto()  # the values of an input
    SIZES = enum.auto()  # open sizes, and the positions and turns that they give
    STATE = enum.auto()  # a small variable, such as a counter
    PRODUCTS = enum.auto()  # sums of products, which each kernel rounds in its own way


NOTHING = Origin(0)


def origins(nodes: Iterable[NodeIr], is_body: bool) -> dict[int, Origin]:
    """Returns them by the tensors' ids. The arguments of a function's body may be anything."""
    found: dict[int, Origin] = defaultdict(lambda: NOTHING)
    for node in nodes:
        op = describe(node.op_type)
        taken = functools.reduce(operator.or_, (found[x.id] for x in node.inputs), NOTHING)
        if op.has(Trait.READS_SHAPE):
            taken = Origin.SIZES if any(map(is_open, node.inputs)) else NOTHING
        elif op.has(Trait.PRODUCT):
            taken = taken & Origin.DATA | Origin.PRODUCTS
        for tensor in node.outputs:
            own = taken | _own(node, tensor, is_body)
            found[tensor.id] = own & ~Origin.SIZES if tensor.dtype == tf.bool else own
    return found


def is_open(tensor: TensorIr) -> bool:
    return not tensor.get_shape().is_fully_defined()


def _own(node: NodeIr, tensor: TensorIr, is_body: bool) -> Origin:
    op = describe(node.op_type)
    if op.has(Trait.VARIABLE) or (tensor.dtype == tf.resource and op.has(Trait.PLACEHOLDER)):
        shape = tensor.variable_shape if tensor.dtype == tf.resource else tensor.get_shape()
        is_small = (tf.TensorShape(shape).num_elements() or 0) <= _MOST_COUNTERS
        return Origin.STATE if is_small else NOTHING
    is_argument = op.has(Trait.PLACEHOLDER) and is_body
    if is_argument or op.has(Trait.MERGE, Trait.LOOP):
        return Origin.DATA | (Origin.SIZES if tensor.dtype.is_integer else Origin.PRODUCTS)
    return Origin.DATA if op.has(Trait.PLACEHOLDER) else NOTHING
