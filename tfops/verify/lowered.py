"""Holds the binding of a lowered op to its reference, on one case."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.errors import Error, RunError
from tfops.extensions import reference
from tfops.extensions.reference import NumpyCase, RandomCase
from tfops.runtime.insts.inst import Inst, outputs_of, signature_of
from tfops.runtime.tf import execution
from tfops.schema import kinds
from tfops.schema.dtypes import is_continuous
from tfops.schema.signature import Signature
from tfops.types import Array, Tensors
from tfops.verify import accessors, compare, derivatives, derived, differences, forms, running
from tfops.verify.compare import MismatchError
from tfops.verify.proof import Mode, Proof
from tfops.verify.running import Target, first_line, run_on, run_plainly

_ELEMENTS_TO_DIFFERENCE = 500


def check_random(case: RandomCase, target: Target, binding: Callable[..., Inst]) -> Proof:
    """Raises MismatchError."""
    with tf.Graph().as_default() as graph:
        inst = binding(*case.inputs, **case.attrs)
    [drawn] = outputs_of(inst)
    nodes = running.making([drawn])
    try:
        first, second = (run_on(target, graph, {"x": drawn}, [], {}, nodes)["x"] for _ in range(2))
    except RunError as error:
        raise MismatchError(first_line(error)) from error
    compare.same_results({"a new session": second}, {"a new session": first}, values=True, slack=0)
    levels = np.linspace(0, 1, 11, dtype=first.dtype)
    expected = case.quantiles(levels)
    compare.same_array("the quantiles", np.quantile(first, levels), expected, 0.03)
    low, high = expected[0], expected[-1]
    is_typed = first.dtype == case.dtype.as_numpy_dtype and first.shape == case.shape
    if not (is_typed and low <= first.min() and first.max() < high):
        wanted = f"{case.dtype.name}{list(case.shape)} within [{low:g}, {high:g})"
        raise MismatchError(f"the draw is not {wanted}")
    derived.check_shapes(graph, {}, {"the draw": drawn}, {"the draw": first})
    derived.check_round_trip(inst.op, case.op_type)
    modes = frozenset({Mode.GRAPH, Mode.SHAPES, Mode.IR})
    return Proof("values", modes, frozenset({case.dtype.name}), gradients=False)


def check(
    case: NumpyCase, target: Target, binding: Callable[..., Inst], modes: Container[Mode]
) -> Proof:
    """Raises MismatchError. The call is made in a graph, and in those `modes` that apply."""
    subject = _Check(case, binding)
    checks: dict[Mode, Callable[[], None]] = {
        Mode.GRAPH: partial(subject.in_graph, target),
        **{mode: run for mode, run in subject.others().items() if mode in modes},
    }
    for mode, run in checks.items():
        try:
            run()
        except (MismatchError, Error, tf.errors.OpError, LookupError, TypeError) as error:
            shown = tf.nest.map_structure(lambda x: f"{x.dtype}{list(x.shape)}", list(case.inputs))
            attrs = [
                f"{k}={'<function>' if callable(v) else repr(v)}" for k, v in case.attrs.items()
            ]
            call = f"{binding.__name__}({', '.join([*map(str, shown), *attrs])})"
            where = "" if mode is Mode.GRAPH else f" ({mode})"
            raise MismatchError(f"{call}{where}: {first_line(error)}") from error
    dtypes = {tf.as_dtype(x.dtype).name for x in subject.floats or case.arrays[:1]}
    return Proof("values", frozenset(checks), frozenset(dtypes), subject.has_gradients)


class _Check:
    def __init__(self, case: NumpyCase, binding: Callable[..., Inst]) -> None:
        self._case = case
        self._binding = binding
        self._expected = case.expected()
        self.floats = [x for x in case.arrays if reference.is_continuous(x)]
        self.has_gradients = case.differentiable and bool(self.floats)
        self._direction = derivatives.Direction(case)
        random = np.random.default_rng(0)
        self._weights = [np.asarray(random.integers(1, 5, y.shape) / 2) for y in self._expected]
        # Differences for each element would take too long on large inputs.
        is_small = sum(x.size for x in self.floats) <= _ELEMENTS_TO_DIFFERENCE
        self._numeric = (
            differences.of_case(case, self._weights) if self.has_gradients and is_small else None
        )

    def others(self) -> dict[Mode, Callable[[], None]]:
        """The checks in every mode but the graph's, which must come first."""
        checks: dict[Mode, Callable[[], None]] = {
            Mode.SHAPES: lambda: derived.check_shapes(
                self._op.graph, {}, self._fetches, self._actual
            ),
            Mode.IR: lambda: derived.check_round_trip(self._op, self._case.op_type),
            Mode.EAGER: self._eagerly_twice,
            Mode.NUMPY: partial(self._with_operands, forms.as_numpy),
            Mode.LITERALS: partial(self._with_operands, forms.as_literals),
            Mode.FUNCTION: self._in_function,
        }
        is_double = all(x.dtype in (np.float64, np.complex128) for x in self.floats)
        if self.has_gradients and is_double:
            along = self._direction
            checks[Mode.FORWARD] = partial(self._derivative, along.forward, along.check_forward)
            checks[Mode.SECOND] = partial(self._derivative, along.second, along.check_second)
        return checks

    def in_graph(self, target: Target) -> None:
        with tf.Graph().as_default() as graph:
            inputs = [tf.compat.v1.placeholder(x.dtype, x.shape) for x in self.floats]
            self._fetches = self._program(*inputs)
        self._op, feeds = self._inst.op, dict(zip(inputs, self.floats, strict=True))
        self._actual = run_plainly(graph, self._fetches, [], feeds)
        self._compare(self._actual, self._fetches)
        if target.is_special:
            outputs = outputs_of(self._inst)
            moved = run_on(target, graph, self._fetches, [], feeds, running.making(outputs))
            compare.same_elsewhere(moved, self._actual, str(target))

    def _eagerly_twice(self) -> None:
        with execution.eagerly_on_cpu():
            for _ in range(2):
                found = self._program(*map(tf.constant, self.floats))
                self._compare(running.values_of(found), found)

    def _with_operands(self, form: Callable[[Signature, Sequence[Any]], list[Any]]) -> None:
        with execution.eagerly_on_cpu():
            tensors = self._case.with_arrays([*map(tf.constant, self._case.arrays)])
            inst = self._binding(*form(signature_of(self._inst), tensors), **self._case.attrs)
        accessors.check_inputs(inst, tensors)
        found = {f"output {index}": y for index, y in enumerate(outputs_of(inst))}
        self._compare(running.values_of(found), found)

    def _in_function(self) -> None:
        traced = self._traced(self._program)
        self._compare(traced.results, traced.tensors)
        derived.check_shapes(traced.function, traced.input_shapes, traced.tensors, traced.results)

    def _derivative(
        self,
        take: Callable[[derivatives.Op, Tensors], dict[str, tf.Tensor]],
        judge: Callable[[Iterable[Array]], None],
    ) -> None:
        def op(inputs: Tensors) -> list[tf.Tensor]:
            return [y for y in self._outputs(inputs) if is_continuous(y.dtype)]

        with execution.eagerly_on_cpu():
            judge(running.values_of(take(op, [*map(tf.constant, self.floats)])).values())
        judge(self._traced(lambda *inputs: take(op, inputs)).results.values())

    def _traced(self, program: Callable[..., Mapping[str, tf.Tensor]]) -> running.Traced:
        with execution.eagerly_on_cpu():
            return running.Traced(program, [*map(tf.constant, self.floats)], self._case.static)

    def _outputs(self, floats: Tensors) -> list[tf.Tensor]:
        case, given = self._case, iter(floats)
        flat = [next(given) if reference.is_continuous(x) else tf.constant(x) for x in case.arrays]
        self._inst = inst = self._binding(*case.with_arrays(flat), **case.attrs)
        accessors.check_inputs(inst, case.with_arrays(flat))
        _check_attrs(inst, case.attrs)
        outputs: list[tf.Tensor] = tf.nest.flatten(accessors.outputs(inst))
        if len(outputs) != len(self._expected):
            raise MismatchError(f"gave {len(outputs)} outputs, expected {len(self._expected)}")
        return outputs

    def _program(self, *floats: tf.Tensor) -> dict[str, tf.Tensor]:
        """The outputs, and the gradients of their weighted sum."""
        tape = tf.GradientTape() if tf.executing_eagerly() else None
        with tape or contextlib.nullcontext():
            if tape:
                tape.watch(floats)
            outputs = self._outputs(floats)
        found = {f"output {index}": output for index, output in enumerate(outputs)}
        if self.has_gradients:
            pairs = [
                (y, w)
                for y, w in zip(outputs, self._weights, strict=True)
                if is_continuous(y.dtype)
            ]
            seeds = [tf.constant(weight.astype(y.dtype.as_numpy_dtype)) for y, weight in pairs]
            differentiate = tape.gradient if tape else tf.gradients
            gradients = differentiate(
                [y for y, _ in pairs], list(floats), seeds, unconnected_gradients="zero"
            )
            found |= {f"gradient {i}": tf.convert_to_tensor(g) for i, g in enumerate(gradients)}
        return found

    def _compare(self, actual: Mapping[str, Any], tensors: Mapping[str, tf.Tensor]) -> None:
        coarsest = max((judge.tolerance(x.dtype) for x in self.floats), default=0.0)
        for label, tensor in tensors.items():
            kind, index = label.split()[0], int(label.split()[1])
            allowed = judge.tolerance(tensor.dtype.as_numpy_dtype)
            # Differences are themselves inexact.
            allowed = allowed and max(allowed, coarsest, 1e-6 if kind == "gradient" else 0)
            shape = (self._expected if kind == "output" else self.floats)[index].shape
            if not tensor.shape.is_compatible_with(shape):
                raise MismatchError(f"{label} has static shape {tensor.shape}, but is {shape}")
            if kind == "output":
                compare.same_array(label, actual[label], self._expected[index], allowed)
            elif self._numeric is not None:
                self._numeric[index].check(label, actual[label], allowed)
            else:
                compare.same_array(label, actual[label], self.floats[index], None)
                self._direction.check_gradient(index, actual[label], self._weights, allowed)


def _check_attrs(inst: Inst, passed: Mapping[str, object]) -> None:
    """Also holds the outputs to the dtypes that the definition declares."""
    signature, read = signature_of(inst), accessors.attrs(inst)
    for name, attr in signature.attrs.items():
        if attr.python_name in passed and attr.kind is not kinds.FUNC:
            value = passed[attr.python_name]
            if read[name] != accessors.plain(attr.decode(attr.encode(attr.check(value)))):
                raise MismatchError(f"attr {name!r} is {read[name]!r}, expected {value!r}")
    for arg, value in zip(signature.outputs, accessors.outputs(inst), strict=True):
        declared = arg.dtype or read[arg.type_attr or arg.type_list_attr]
        found = [tensor.dtype for tensor in accessors.listed(value)]
        if found != (declared if arg.type_list_attr else [declared] * len(found)):
            raise MismatchError(f"{arg.name}() has dtype {found}, expected {declared}")
