"""What a shape rule is, and the table of rules by op."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from tfops import autograph
from tfops.errors import ArgumentTypeError, ArgumentValueError
from tfops.shapes.conditions import SymbolGen
from tfops.shapes.context import Op, invalid
from tfops.shapes.errors import CannotInferError, ErrorKind, InferShapesError
from tfops.shapes.tensor import SymShape, SymTensor


@runtime_checkable
class InferShapes(Protocol):
    """A shape rule: it works out the shapes of an op's outputs from those of its inputs."""

    def infer_shapes(self, inputs: Sequence[SymTensor], sym_gen: SymbolGen) -> list[SymTensor]:
        """Returns the outputs of an op with these inputs. A list counts item by item in both."""


Factory: TypeAlias = Callable[[Mapping[str, Any]], InferShapes]

# A shape (a tuple) or a SymTensor; for several outputs, a list of those.
RuleResult: TypeAlias = SymShape | SymTensor | Sequence[SymShape | SymTensor]
RuleFunction: TypeAlias = Callable[..., RuleResult]  # takes an `Op`, then the inputs
F = TypeVar("F", bound=RuleFunction)

_stock: dict[str, RuleFunction] = {}
_seeing: set[str] = set()
_registered: dict[str, Factory] = {}  # by users


def register_rule(op_type: str, rule: InferShapes | Factory) -> None:
    """Gives an op a rule, or a function from the op's attrs to one, in place of any it had."""
    if isinstance(rule, InferShapes) and not isinstance(rule, type):
        _registered[op_type] = lambda attrs: rule
    elif callable(rule):
        _registered[op_type] = rule
    else:
        raise ArgumentTypeError(f"register_rule: {rule!r} has no infer_shapes, and is no function")


def rule_for(op_type: str, attrs: Mapping[str, Any]) -> InferShapes | None:
    """Returns the rule of an op with these attrs, or None if it has none.

    `attrs` are as accessors give them; but a tensor is a SymTensor, and a function a rule.
    """
    factory = factory_for(op_type)
    return factory(attrs) if factory else None


def factory_for(op_type: str) -> Factory | None:
    """A user's rule comes first, then a stock op's, then that of an op that tfops adds."""
    if op_type in _registered:
        return _registered[op_type]
    function = _stock.get(op_type)
    if function is None:
        from tfops.runtime.registry import describe  # late, since it loads TensorFlow

        extension = describe(op_type).extension
        function = extension.shape_rule if extension else None
    return functools.partial(FunctionRule, function) if function else None


def ops_with_rules() -> frozenset[str]:
    """Returns the names of the ops that have a shape rule."""
    from tfops.runtime.registry import extended_ops

    return frozenset(
        [*_stock, *_registered, *(op.op_type for op in extended_ops() if op.shape_rule)]
    )


def stock_rule(op_type: str) -> RuleFunction:
    """For an added op whose shapes are those of a stock op."""
    return _stock[op_type]


@autograph.leave_alone
class FunctionRule:
    """A rule written as a function of an `Op` and the inputs.

    If that raises CannotInferError, the rule gives one unknown tensor, however many the op has.
    """

    def __init__(self, function: RuleFunction, attrs: Mapping[str, Any]) -> None:
        self._function = function
        self._attrs = attrs

    def infer_shapes(self, inputs: Sequence[SymTensor], sym_gen: SymbolGen) -> list[SymTensor]:
        """Returns the outputs of an op with these inputs."""
        low, high = _arity(self._function)
        if not low <= len(inputs) <= high:
            wanted = f"{low}" if low == high else f"{low} to {high}".replace("to inf", "or more")
            message = f"takes {wanted} inputs, got {len(inputs)}"
            raise InferShapesError(ErrorKind.INPUT_COUNT, message)
        op, stated = Op(self._attrs, sym_gen), len(sym_gen.conditions)
        try:
            result: Any = self._function(op, *inputs)
        except CannotInferError as reason:
            return [SymTensor.unknown(str(reason))]
        except ArgumentValueError as error:  # a check that is shared with a binding raises this
            failure = error if isinstance(error, InferShapesError) else invalid(str(error))
            if inputs:
                failure.args = (f"{error}; the inputs are {', '.join(map(str, inputs))}",)
            raise failure from None
        outputs = [
            SymTensor(output) if type(output) is tuple else output
            for output in (result if type(result) is list else [result])
        ]
        if op.provisos:
            sym_gen.qualify(stated, op.provisos)
            return [dataclasses.replace(t, provisos=t.provisos | op.provisos) for t in outputs]
        return outputs


def is_stock(op_type: str) -> bool:
    """Whether our rule for a stock op is the one in use."""
    return op_type in _stock and op_type not in _registered


def sees_inside(op_type: str) -> bool:
    return op_type in _seeing and is_stock(op_type)


def rule(op_types: str, inside: bool = False) -> Callable[[F], F]:
    """Registers the decorated function, as the rule of the stock ops named in the string.

    With `inside`, it gets what is known inside lists and floats, and must keep that true.
    """
    _seeing.update(op_types.split() if inside else ())

    def register(function: F) -> F:
        for op_type in op_types.split():
            _stock[op_type] = function
        return function

    return register


def _arity(function: RuleFunction) -> tuple[int, float]:
    code = function.__code__
    named = code.co_argcount - 1
    open_ended = code.co_flags & inspect.CO_VARARGS
    return named - len(function.__defaults__ or ()), math.inf if open_ended else named
