"""`==` and `!=` of Insts, which ask about values in arithmetic and about nodes in a container."""

from __future__ import annotations

import dis
from collections.abc import Sequence
from types import FrameType
from typing import Any, NoReturn

import tensorflow as tf

from tfops import autograph
from tfops.errors import ArgumentTypeError, NoValueError
from tfops.runtime import registry
from tfops.runtime.insts.operators import Operators
from tfops.runtime.tf.tensors import SymbolicTensor

_ADVICE = "use ops.equal or ops.not_equal for values, and `a.op is b.op` for nodes"


def elementwise(operands: Sequence[object], is_negated: bool) -> tf.Tensor:
    inst: Any = registry.binding_of("NotEqual" if is_negated else "Equal")(*operands)
    return inst.output()


def is_operator(frame: FrameType | None) -> bool:
    """Whether the frame is at a `==` or `!=` of its own, and not in a search such as `in`."""
    return frame is not None and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "COMPARE_OP"


@autograph.leave_alone
class Equality(Operators[Any]):
    """The result of `==` or `!=` in a graph, or of Insts with several outputs.

    As a tensor it is elementwise, and adds its node when it is first used. Its truth is whether
    the two are one node, so that `in`, `index` and dict keys work.
    """

    __slots__ = ("_is_negated", "_is_same", "_means_values", "_operands", "_tensor")

    is_tensor_like = True  # so that AutoGraph branches on the values

    def __init__(
        self, operands: Sequence[object], is_negated: bool, is_same: bool, means_values: bool
    ) -> None:
        """`operands` is empty where one of the two is no single tensor."""
        self._operands = operands
        self._is_negated = is_negated
        self._is_same = is_same
        self._means_values = means_values
        self._tensor: tf.Tensor | None = None

    def __bool__(self) -> bool:
        if self._means_values and not self._is_same:
            raise NoValueError(f"this comparison is in a graph, so it has no truth yet; {_ADVICE}")
        return self._is_same != self._is_negated

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        if not self._operands:
            raise ArgumentTypeError(f"an Inst with several outputs is no tensor; {_ADVICE}")
        # One that was made inside a branch cannot be read outside it.
        if self._tensor is None or self._tensor.graph is not tf.compat.v1.get_default_graph():
            self._tensor = elementwise(self._operands, self._is_negated)
        return tf.convert_to_tensor(self._tensor, dtype, name=name)

    def _as_graph_element(self) -> tf.Tensor:
        return self.__tf_tensor__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(SymbolicTensor, name):
            raise AttributeError(f"the result of == on Insts has no attribute {name!r}")
        return getattr(self.__tf_tensor__(), name)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Equality | tf.Tensor):
            return elementwise([self, other], False)
        return bool(self) == other

    def __ne__(self, other: object) -> Any:
        if isinstance(other, Equality | tf.Tensor):
            return elementwise([self, other], True)
        return bool(self) != other

    __hash__ = object.__hash__

    def __iter__(self) -> NoReturn:  # which indexing would otherwise give it
        raise NoValueError(f"this comparison has no values to iterate over; {_ADVICE}")

    def __repr__(self) -> str:
        has_truth = self._is_same or not self._means_values
        return str(bool(self)) if has_truth else f"<{'!=' if self._is_negated else '=='} of Insts>"
