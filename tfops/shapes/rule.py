"""What a shape rule is, and the table of rules by op."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from tfops.errors import ArgumentTypeError
from tfops.shapes.conditions import SymbolGen
from tfops.shapes.context import Op
from tfops.shapes.errors import CannotInferError, ErrorKind, InferShapesError
from tfops.shapes.tensor import SymTensor

F = TypeVar("F", bound=Callable[..., Any])


@runtime_checkable
class InferShapes(Protocol):
    def infer_shapes(self, inputs: Sequence[SymTensor], sym_gen: SymbolGen) -> list[SymTensor]:
        """The outputs of an op with these inputs. Both are flat: a list counts item by item."""


Factory: TypeAlias = Callable[[Mapping[str, Any]], InferShapes]

_factories: dict[str, Factory] = {}


def register_rule(op_type: str, rule: InferShapes | Factory) -> None:
    """Gives an op a rule, or a function from the op's attrs to one, in place of any it had."""
    if isinstance(rule, InferShapes) and not isinstance(rule, type):
        _factories[op_type] = lambda attrs: rule
    elif callable(rule):
        _factories[op_type] = rule
    else:
        raise ArgumentTypeError(f"register_rule: {rule!r} has no infer_shapes, and is no function")


def rule_for(op_type: str, attrs: Mapping[str, Any]) -> InferShapes | None:
    """`attrs` are as accessors give them; but a tensor is a SymTensor, and a function a rule."""
    factory = _factories.get(op_type)
    return factory(attrs) if factory else None


def ops_with_rules() -> frozenset[str]:
    return frozenset(_factories)


def has_rule(op_type: str) -> bool:
    return op_type in _factories


class FunctionRule:
    """A rule written as a function of an `Op` and the inputs.

    It returns a shape (a tuple) or a SymTensor, or for several outputs a list of those. If it
    raises CannotInferError, the rule gives one unknown tensor, however many outputs the op has.
    """

    def __init__(self, function: Callable[..., Any], attrs: Mapping[str, Any]) -> None:
        self._function = function
        self._attrs = attrs

    def infer_shapes(self, inputs: Sequence[SymTensor], sym_gen: SymbolGen) -> list[SymTensor]:
        low, high = _arity(self._function)
        if not low <= len(inputs) <= high:
            wanted = f"{low}" if low == high else f"{low} to {high}".replace("to inf", "or more")
            message = f"takes {wanted} inputs, got {len(inputs)}"
            raise InferShapesError(ErrorKind.INPUT_COUNT, message)
        op = Op(self._attrs, sym_gen)
        try:
            result = self._function(op, *inputs)
        except CannotInferError as reason:
            return [SymTensor.unknown(str(reason))]
        except InferShapesError as error:
            if inputs:
                error.args = (f"{error}; the inputs are {', '.join(map(str, inputs))}",)
            raise
        outputs = [
            SymTensor(output) if type(output) is tuple else output
            for output in (result if type(result) is list else [result])
        ]
        if op.provisos:
            return [dataclasses.replace(t, provisos=t.provisos | op.provisos) for t in outputs]
        return outputs


def rule(op_types: str) -> Callable[[F], F]:
    """Registers the decorated function, as a FunctionRule, for the ops named in the string."""

    def register(function: F) -> F:
        for op_type in op_types.split():
            _factories[op_type] = lambda attrs: FunctionRule(function, attrs)
        return function

    return register


def _arity(function: Callable[..., Any]) -> tuple[int, float]:
    code = function.__code__
    named = code.co_argcount - 1
    open_ended = code.co_flags & inspect.CO_VARARGS
    return named - len(function.__defaults__ or ()), math.inf if open_ended else named
