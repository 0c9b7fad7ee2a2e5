"""Assertions for your own test suite, which run in the calling process; and `verify`."""

from __future__ import annotations

import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import autograph
from tfops.comparison import all_signatures
from tfops.errors import ArgumentValueError
from tfops.execution.gradients import is_gradient
from tfops.execution.options import Options
from tfops.execution.python_function import PythonFunction
from tfops.execution.session_backend import SessionBackend, Settings
from tfops.extensions.reference import NumpyCase
from tfops.models import from_tensorflow
from tfops.models.data import ModelData
from tfops.runtime import packages, registry
from tfops.runtime.insts.inst import Input, Inst, signature_of
from tfops.schema.signature import Signature
from tfops.types import Array
from tfops.verify import lowered, own_cases, stock, verdicts
from tfops.verify.all_ops import Verification, verify
from tfops.verify.compare import MismatchError
from tfops.verify.proof import Mode
from tfops.verify.running import RefusedError, Target
from tfops.verify.trial import Case

__all__ = [
    "MismatchError",
    "Verification",
    "add_case",
    "assert_call_matches",
    "assert_function_matches",
    "assert_op_matches",
    "verify",
]


@autograph.leave_alone
def assert_op_matches(op: str, *, device: str = "cpu", jit: bool = False, seed: int = 0) -> None:
    """Runs verify's cases of one op, which may be of any imported package.

    A user's op gets the checks of its gradient, shapes, kernel and lowering. An op that verify
    would skip counts as a failure.
    """
    spellings = registry.spellings(*packages.imported())
    if op not in spellings:
        raise registry.no_such_op(op)
    added = own_cases.added.get(spellings[op], ())
    verdict = verdicts.check_op(spellings[op], _target(device, jit, op), seed, added=added)
    if verdict.status != "pass":
        prefix = "was not run: " if verdict.status == "skip" else "failed: "
        raise MismatchError(f"{spellings[op]} {prefix}{verdict.reason}")
    for what in verdict.unchecked:
        warnings.warn(f"{spellings[op]}: not checked: {what}", stacklevel=2)


@autograph.leave_alone
def assert_call_matches(
    binding: Callable[..., Inst],
    /,
    *inputs: object,
    attrs: dict[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    gradients: bool = True,
    device: str = "cpu",
    jit: bool = False,
    all_modes: bool = False,
) -> None:
    """Compares `binding(*inputs, **attrs)` with a reference, accessors and gradients included.

    The inputs are numpy values or Python literals. The reference is TensorFlow's own builder for
    the op, or else `reference`: a function of the inputs as numpy arrays that returns the output,
    or a tuple of them. It also gets each attr for which it has a parameter. Its gradients are taken
    numerically, unless `gradients` is False.

    The call is made in a graph; with `all_modes`, also in every other way that verify tries.
    """
    attrs, target = attrs or {}, _target(device, jit, binding.__name__)
    inst, slots, arrays = _built(binding, inputs, attrs)
    signature = signature_of(inst)
    read = {attr.python_name for attr in signature.passed_attrs.values()}
    taken = _attrs_taken(reference, slots, read)
    wanted = {name: attrs.get(name, getattr(inst, name)()) for name in taken}
    try:
        if reference is not None:
            bound = functools.partial(reference, **wanted)
            case = NumpyCase(bound, arrays, attrs, gradients, signature.op_type)
            lowered.check(case, target, binding, {*Mode} if all_modes else ())
            return
        if inst.op.type != signature.op_type:
            raise ArgumentValueError(f"{signature.op_type} is lowered, so it needs a `reference`")
        stock.check(_case(signature, arrays, attrs), target, binding, all_modes)
    except RefusedError as refusal:
        cause = str(refusal).partition(": ")[2]
        raise MismatchError(f"TensorFlow does not run this call: {cause}") from refusal


@autograph.leave_alone
def assert_function_matches(
    function: Callable[..., object],
    /,
    *inputs: object,
    reference: Callable[..., object],
    gradients: bool = True,
    tolerance: float | None = None,
) -> None:
    """Holds a block that is written with `ops.*` to a TensorFlow or NumPy function.

    Args:
        function: It is traced, and run as a graph.
        inputs: An array is used as it is. For a `tf.TensorSpec`, `tfops.compare` searches the
            values and the open sizes for a counterexample.
        reference: It is called eagerly with the same inputs. A NumPy function gets float64.
        gradients: Whether to compare those of the float inputs too. The reference's come from a
            tape, or from differences away from kinks.
        tolerance: In place of the default for the function's dtypes.

    Raises:
        MismatchError: They differ, or no gradient of the reference could be measured.

    >>> reference = lambda x: x.clip(0)
    >>> testing.assert_function_matches(ops.relu, tf.TensorSpec([None]), reference=reference)
    """
    given = {f"input_{index}": value for index, value in enumerate(inputs)}
    model = from_tensorflow.from_function(ModelData, lambda *tensors: function(*tensors), given)
    feeds = {key: x for key, x in given.items() if not isinstance(x, tf.TensorSpec)}
    found = all_signatures.compared(
        PythonFunction(reference, list(given), model.signatures),
        SessionBackend(model, Settings()),
        Options.of(feeds, None, None, tolerance=tolerance, gradients=gradients),
    )
    if not found.ok:
        shown = (
            f"{key} = {np.array2string(x, threshold=40)}" for key, x in (found.feeds or {}).items()
        )
        raise MismatchError(
            "\n".join(["The reference is first, and the function second.", str(found), *shown])
        )
    if unknown := [key for key in found.unproved if is_gradient(key)]:
        raise MismatchError(
            f"the reference's {unknown[0]} cannot be measured at these inputs; pass gradients=False"
        )


@autograph.leave_alone
def add_case(
    binding: Callable[..., Inst], /, *inputs: object, attrs: dict[str, Any] | None = None
) -> None:
    """Has `verify` and `assert_op_matches` check this call too, besides those that they make.

    For the command, call it in a module that is given to `--import`. An op may have any number.

    Args:
        binding: The op's function.
        inputs: NumPy values or Python literals.
        attrs: By their names in the function.
    """
    inst, _, arrays = _built(binding, inputs, attrs or {})
    signature = signature_of(inst)
    if registry.describe(signature.op_type).extension:
        raise ArgumentValueError(f"{signature.op_type} is lowered, so it needs a `reference`")
    own_cases.added[signature.op_type].append(_case(signature, arrays, attrs or {}))


def _built(
    binding: Callable[..., Inst], inputs: Sequence[object], attrs: Mapping[str, Any]
) -> tuple[Inst, list[Any], list[Any]]:
    """Returns the call's Inst in a graph of its own, with its inputs and their arrays."""
    with tf.Graph().as_default():
        inst = binding(*inputs, **attrs)
        slots = [getattr(inst, arg.python_name)() for arg in signature_of(inst).inputs]
        if any(a is None and b is not None for a, b in itertools.pairwise(slots)):
            raise ArgumentValueError("only the last optional inputs may be left out")
        arrays = [
            [_value(slot) for slot in value] if isinstance(value, tuple) else _value(value)
            for value in slots
            if value is not None
        ]
    return inst, slots, arrays


def _case(signature: Signature, arrays: Sequence[Any], attrs: Mapping[str, Any]) -> Case:
    keys = {attr.python_name: attr.name for attr in signature.attrs.values()}
    named = list(zip(signature.inputs, arrays, strict=True))
    values = {arg.name: x for arg, x in named} | {keys[name]: x for name, x in attrs.items()}
    typed = (x for arg, each in named if arg.type_attr for x in tf.nest.flatten(each))
    dtype = next((tf.as_dtype(x.dtype) for x in typed), tf.float32)
    return Case(signature.op_type, dtype, values=values)


def _attrs_taken(
    reference: Callable[..., Any] | None, slots: Sequence[object], attrs: Collection[str]
) -> list[str]:
    """Those that a Python function has parameters for, after the ones that take the inputs."""
    if not inspect.isfunction(reference):
        return []
    parameters = list(inspect.signature(reference).parameters.values())
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    taken = positional[: sum(slot is not None for slot in slots)]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return [name for name in attrs if name not in {p.name for p in taken}]
    return [p.name for p in parameters if p.name in attrs and p not in taken]


def _target(device: str, jit: bool, op: str) -> Target:
    target = Target(device, jit)
    target.require_device(op)
    return target


def _value(slot: Input) -> Array:
    value = tf.get_static_value(slot.tensor)
    if value is None:
        raise ArgumentValueError("the inputs must be numpy values or Python literals")
    return np.array(value, slot.tensor.dtype.as_numpy_dtype)
