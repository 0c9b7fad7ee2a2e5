"""The pass `cast_floats`."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Callable, Iterable
from typing import cast

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, Error
from tfops.ir import ConstantIr, Editor, GraphIr, NodeIr, Pass, TensorIr, Trait
from tfops.ir.passes import shared_weights
from tfops.types import DTypeLike

_SMALL = 128  # elements of a constant that is not worth storing in 16 bits for its own sake


def cast_floats(graph: GraphIr, dtype: DTypeLike[object], keep: Iterable[str] = ()) -> GraphIr:
    """Computes products and convolutions in 16 bits, and stores their weights and embeddings so.

    A node that follows one is 16-bit too if it cannot leave the range, as Relu or Reshape, and if
    no sum, softmax, comparison or index depends on it before the next product. All else stays
    float32, and so does a node whose weights the dtype cannot hold.

    Args:
        graph: Its inputs, outputs and state keep their dtypes.
        dtype: float16 or bfloat16.
        keep: Names or globs of nodes, and op types, that stay float32.

    Raises:
        ArgumentValueError: `dtype` is neither of those two.
    """
    try:
        narrow = TensorIr(0, (), dtype).dtype
    except Error as error:
        raise error.within("cast_floats") from None
    if narrow not in (tf.float16, tf.bfloat16):
        raise ArgumentValueError(f"cast_floats: takes float16 or bfloat16, got {narrow.name}")
    patterns = [keep] if isinstance(keep, str) else list(keep)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ArgumentTypeError("cast_floats: `keep` takes names, globs and op types")

    def is_kept(node: NodeIr) -> bool:
        labels = node.name, node.op_type
        return any(x == p or fnmatch.fnmatchcase(x, p) for x in labels for p in patterns)

    return Pass(lambda editor: _cast(editor, narrow, is_kept), "cast_floats")(graph)


def _cast(editor: Editor, dtype: tf.DType, is_kept: Callable[[NodeIr], bool]) -> None:
    exact = _before(editor, lambda node: _makes_integers(editor, node))
    wide = _before(editor, lambda node: editor.has(node, Trait.NEEDS_FLOAT32) or is_kept(node))
    twins: dict[TensorIr, TensorIr] = {}  # the 16-bit form of each float32 tensor that has one
    copied: list[TensorIr] = []  # the weights among those
    results: set[TensorIr] = set()  # those that are computed in 16 bits

    def twin_of(tensor: TensorIr) -> TensorIr:
        value = editor.constant_ir(tensor)
        is_free = value is not None and not editor.is_ordering(editor.producer(tensor).name)
        tensor = editor.origin(tensor) if is_free and tensor not in twins else tensor
        if tensor not in twins:
            if value is not None and is_free:
                twins[tensor] = editor.add("Const", value=_narrowed(value, dtype), dtype=dtype)
                copied.extend(
                    [tensor] * (shared_weights.stored_size(value) > shared_weights.SMALL_BYTES)
                )
            else:
                twins[tensor] = editor.add("Cast", tensor, DstT=dtype)
        return twins[tensor]

    def is_short(node: NodeIr) -> bool:
        floats = [tensor for tensor in node.inputs if tensor.dtype == tf.float32]
        constants = {x: value for x in floats if (value := editor.constant_ir(x)) is not None}
        if not floats or any(is_kept(editor.producer(editor.origin(x))) for x in constants):
            return False
        if editor.has(node, Trait.PRODUCT):
            is_wanted = True
        elif editor.has(node, Trait.GATHERS) and constants:
            is_wanted = node.name not in exact and math.prod(constants[floats[0]].shape) > _SMALL
        else:
            computed = {*floats} - constants.keys()
            is_wanted = (
                editor.has(node, Trait.KEEPS_RANGE) and bool(computed) and computed <= results
            )
            is_wanted &= not (node.name in exact or node.name in wide or editor.is_output(node))
        return is_wanted and all(_fits(value, dtype) for value in constants.values())

    for node in editor.nodes():
        if is_kept(node) or not editor.may_change(node):
            continue
        if editor.has(node, Trait.CONSTANT):
            value = editor.attr(node, "value")
            is_large = value.dtype == tf.float32 and math.prod(value.shape) > _SMALL
            # A weight that a loop or a branch reads is stored short, and widened for the way there.
            if (
                is_large
                and _is_weight(editor, node.outputs[0], dtype, is_kept)
                and _fits(value, dtype)
            ):
                editor.set_dtypes(node, [], value=_narrowed(value, dtype), dtype=dtype)
                twins[node.outputs[0]] = editor.node(node.name).outputs[0]
        elif is_short(node) and (found := editor.retyped(node, tf.float32, dtype)):
            attrs, dtypes = found
            pairs = zip(node.inputs, dtypes, strict=True)
            editor.set_dtypes(node, [x if x.dtype == d else twin_of(x) for x, d in pairs], **attrs)
            pairs = zip(node.outputs, editor.node(node.name).outputs, strict=True)
            twins.update(changed := {old: new for old, new in pairs if old.dtype != new.dtype})
            results.update(changed)
    for weight in filter(editor.is_used, copied):  # one that stays float32 is not stored twice
        editor.set_op(editor.producer(twins[weight]), "Cast", weight, DstT=dtype)


def _makes_integers(editor: Editor, node: NodeIr) -> bool:
    """Whether it makes an index, a size or a comparison from the values of floats."""
    is_discrete = any(x.dtype.is_integer or x.dtype == tf.bool for x in node.outputs)
    is_passive = editor.has(node, Trait.READS_SHAPE, Trait.IDENTITY, Trait.OLD_CONTROL_FLOW)
    return is_discrete and not is_passive


def _before(editor: Editor, is_end: Callable[[NodeIr], bool]) -> set[str]:
    """Names these nodes, and those that compute their floats after the last products."""
    found: set[str] = set()
    for node in reversed(list(editor.nodes())):
        if (node.name in found or is_end(node)) and not editor.has(node, Trait.PRODUCT):
            found.add(node.name)
            found.update(editor.producer(x).name for x in node.inputs if x.dtype == tf.float32)
    return found


def _is_weight(
    editor: Editor, tensor: TensorIr, dtype: tf.DType, is_kept: Callable[[NodeIr], bool]
) -> bool:
    """Whether only products read it, here or in the loops and branches that it is passed to."""
    uses: list[bool] = []
    pending: list[tuple[Editor | GraphIr, TensorIr]] = [(editor, tensor)]
    seen = set(pending)
    while pending:
        graph, tensor = pending.pop()
        for node in graph.consumers(tensor):
            onward: list[tuple[Editor | GraphIr, TensorIr]] = []
            if editor.has(node, Trait.IDENTITY, Trait.ENTER, Trait.SWITCH):
                onward = [(graph, each) for each in node.outputs]
            elif editor.has(node, Trait.LOOP, Trait.BRANCH) and editor.may_change(node):
                place = node.inputs.index(tensor) - editor.has(node, Trait.BRANCH)
                called = (
                    editor.attr(node, key) for key in ("body", "cond", "then_branch", "else_branch")
                )
                bodies = [
                    cast(GraphIr, editor.whole).function(each.name).graph for each in called if each
                ]
                onward = [(body, [*body.inputs.values()][place]) for body in bodies]
                uses += [False] * (not bodies)
            else:
                # A function that has had its turn holds a Cast before its product.
                is_narrowed = node.op_type == "Cast" and node.outputs[0].dtype == dtype
                uses.append(is_narrowed or (editor.has(node, Trait.PRODUCT) and not is_kept(node)))
            pending += [each for each in onward if each not in seen]
            seen.update(onward)
        uses += [False] * (graph is editor and editor.is_output(tensor))
    return bool(uses) and all(uses)


def _fits(value: ConstantIr, dtype: tf.DType) -> bool:
    """Whether its largest finite magnitude is a normal number of the dtype, or zero."""
    limits, array = ml_dtypes.finfo(dtype.as_numpy_dtype), _stored(value)
    largest = np.abs(array).max(initial=0, where=np.isfinite(array))
    return not largest or float(limits.smallest_normal) <= largest <= float(limits.max)


def _narrowed(value: ConstantIr, dtype: tf.DType) -> ConstantIr:
    return ConstantIr(dtype, value.shape, _stored(value).astype(dtype.as_numpy_dtype).tobytes())


def _stored(value: ConstantIr) -> np.ndarray:
    """Its elements, or just one if all are equal."""
    return value.numpy() if len(value.data) > value.dtype.size else value.numpy().flat[:1]
