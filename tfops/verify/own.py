"""Checks a user's op, for which there is no reference but its own kernel and lowering."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import Error
from tfops.extensions.reference import NumpyCase, is_continuous
from tfops.runtime import registry
from tfops.runtime.calls import prepared
from tfops.runtime.insts.inst import outputs_of
from tfops.runtime.registry import OpDescription
from tfops.runtime.tf import execution, gradients
from tfops.types import Array, Tensors
from tfops.verify import compare, derived, differences, lowered, own_cases, running, stock, variants
from tfops.verify.compare import MismatchError
from tfops.verify.own_cases import Call
from tfops.verify.proof import Mode, Proof
from tfops.verify.running import RefusedError, Target, first_line
from tfops.verify.trial import Case

_REPEATS = 4
_GRADIENT_TOLERANCES = {"float32": 2e-3, "complex64": 2e-3, "float64": 1e-6, "complex128": 1e-6}


def checks(
    op: OpDescription, target: Target, seed: int, count: int | None, given: Case | None
) -> Iterator[Callable[[], Proof]]:
    """Yields a check for each call: the `given` one, or those for the op's first `count` dtypes."""
    assert op.signature
    if given:
        calls = iter([own_cases.given(op.signature, given.dtype, given.recipe, seed)])
    else:
        dtypes = variants.data_dtypes(op.signature.definition, needs_kernel=not op.must_lower)
        calls = own_cases.calls(op.signature, dtypes[:count], seed, partial(_runs, op))
    return (partial(_check, op, call, target, given is not None) for call in calls)


@contextlib.contextmanager
def by_kernel(op_type: str) -> Iterator[None]:
    """A block in which the user's lowering of the op is set aside."""
    lowering = registry.user_lowerings.pop(op_type, None)
    try:
        if lowering:
            prepared.forget(op_type)
        yield
    finally:
        if lowering:
            registry.user_lowerings[op_type] = lowering
            prepared.forget(op_type)


def _runs(op: OpDescription, call: Call) -> bool:
    with contextlib.nullcontext() if op.must_lower else by_kernel(op.op_type):
        try:
            _Subject(op, call).try_it()
        except RefusedError:
            return False
    return True


def _check(op: OpDescription, call: Call, target: Target, is_given: bool) -> Proof:
    assert op.signature
    subject, proofs, has_gradients = _Subject(op, call), [], False
    if not op.must_lower:
        with by_kernel(op.op_type):
            subject.try_it()
            has_gradients = subject.check("its kernel", is_given)
            case = Case(op.op_type, call.dtype, values=call.values(op.signature))
            proofs.append(stock.check(case, target))
            expected = subject.run(subject.arrays)
    if op.lowering:
        if op.must_lower:
            subject.try_it()
            expected = subject.run(subject.arrays)
        else:
            subject.check_against(expected)
        has_gradients |= subject.check("its lowering", is_given)
        if subject.is_repeatable:
            same = NumpyCase(lambda *_: tuple(expected), call.inputs, subject.attrs, False)
            same = dataclasses.replace(same, op_type=op.op_type)
            # The IR holds an op that has a kernel as the nodes of its lowering.
            modes = {*Mode} if op.must_lower else {*Mode} - {Mode.IR}
            proofs.append(lowered.check(same, target, subject.binding, modes))
    first = proofs[0] if proofs else Proof("shapes", frozenset(), frozenset(), False)
    proved = first.modes.union(*(proof.modes for proof in proofs))
    return dataclasses.replace(first, modes=proved, gradients=has_gradients)


class _Subject:
    """One call of the op, by whichever route its binding takes at the time."""

    def __init__(self, op: OpDescription, call: Call) -> None:
        assert op.signature
        self._op, self._signature, self._call = op, op.signature, call
        self.binding = registry.binding_of(op.op_type)
        self.arrays: list[Array] = tf.nest.flatten(call.inputs)
        self.attrs = {op.signature.attrs[key].python_name: x for key, x in call.attrs.items()}
        named = zip(op.signature.inputs, call.inputs, strict=True)
        self._names = [arg.name for arg, value in named for _ in tf.nest.flatten(value)]
        self.is_repeatable = not op.signature.is_stateful

    def try_it(self) -> None:
        """Raises RefusedError if the op does not take these inputs."""
        if missing := [key for key, value in self.attrs.items() if value is NotImplemented]:
            raise RefusedError(f"no case yet: no value for the attr {missing[0]!r}")
        try:
            self._in_graph()  # first, since a kernel may rely on its shape function's checks
            self.run(self.arrays)
        except (Error, tf.errors.OpError) as error:
            raise RefusedError(f"no case yet: {first_line(error)}") from error

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with execution.eagerly_on_cpu():
            return [_array(y) for y in self._outputs([tf.constant(x.copy()) for x in arrays])]

    def check(self, route: str, is_given: bool) -> bool:
        """Raises MismatchError. Returns whether a gradient was checked."""
        with self._blaming(route):
            results = self._check_inputs_stay()
            self._check_repeats(results)
            self._check_finite(results, is_given)
            self._check_shapes(results)
            return self._check_gradients(results)

    def check_against(self, expected: Sequence[Array]) -> None:
        with self._blaming("its lowering disagrees with its kernel"):
            found = _labelled(self.run(self.arrays))
            compare.same_results(found, _labelled(expected), values=self.is_repeatable, slack=1)

    @contextlib.contextmanager
    def _blaming(self, route: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's gradient or lowering may raise anything
            shown = tf.nest.map_structure(lambda x: f"{x.dtype}{list(x.shape)}", self._call.inputs)
            arguments = [*map(str, shown), *(f"{k}={v!r}" for k, v in self.attrs.items())]
            kind = "" if isinstance(error, MismatchError | Error) else f"{type(error).__name__}: "
            call = f"{self.binding.__name__}({', '.join(arguments)})"
            raise MismatchError(f"{call}, {route}: {kind}{first_line(error)}") from error

    def _outputs(self, flat: Tensors) -> Tensors:
        inputs = tf.nest.pack_sequence_as(self._call.inputs, list(flat))
        return outputs_of(self.binding(*inputs, **self.attrs))

    def _in_graph(self) -> tuple[list[tf.Tensor], Tensors]:
        with tf.Graph().as_default():
            inputs = [
                tf.compat.v1.placeholder(x.dtype, x.shape) if is_continuous(x) else tf.constant(x)
                for x in self.arrays
            ]
            return inputs, self._outputs(inputs)

    def _check_inputs_stay(self) -> list[Array]:
        with execution.eagerly_on_cpu():
            tensors = [tf.constant(x.copy()) for x in self.arrays]
            before = [*map(_array, tensors)]
            results = [*map(_array, self._outputs(tensors))]
            for name, tensor, x in zip(self._names, tensors, before, strict=True):
                compare.same_array(f"it changes its input {name!r}, which", _array(tensor), x, 0)
        return results

    def _check_repeats(self, results: Sequence[Array]) -> None:
        for _ in range(_REPEATS * self.is_repeatable):
            # Memory that the kernel leaves unset would else hold its own last result.
            with execution.eagerly_on_cpu():
                _ = [tf.fill(y.shape, tf.cast(77, y.dtype)) for y in results if is_continuous(y)]
            try:
                again = _labelled(self.run(self.arrays))
                compare.same_results(again, _labelled(results), values=True, slack=0.1)
            except MismatchError as error:
                raise MismatchError(
                    f"it gives two answers for one input, and is not marked stateful: {error}"
                ) from None

    def _check_finite(self, results: Sequence[Array], is_given: bool) -> None:
        if not all(np.isfinite(x).all() for x in self.arrays if is_continuous(x)):
            return
        for label, y in _labelled(results).items():
            if is_continuous(y) and np.isnan(y).any():
                hint = "" if is_given else "; if it takes only some values, give those as `feeds`"
                at = np.argwhere(np.isnan(y))[0].tolist()
                raise MismatchError(f"{label} is NaN at {at}, though all inputs are finite{hint}")

    def _check_shapes(self, results: Sequence[Array]) -> None:
        _, outputs = self._in_graph()
        for index, (tensor, y) in enumerate(zip(outputs, results, strict=True)):
            if not tensor.shape.is_compatible_with(y.shape):
                raise MismatchError(
                    f"the shape function gives output {index} the shape {tensor.shape}, "
                    f"but it is {y.shape}"
                )
        if outputs:
            derived.check_shapes(outputs[0].graph, {}, _labelled(outputs), _labelled(results))

    def _check_gradients(self, results: Sequence[Array]) -> bool:
        """Under a tape and in a graph. An input for which the gradient is None is passed over."""
        floats = [i for i, x in enumerate(self.arrays) if is_continuous(x)]
        kept = [i for i, y in enumerate(results) if is_continuous(y)]
        dtypes = {self.arrays[i].dtype.name for i in floats} | {results[i].dtype.name for i in kept}
        can_differentiate = self._op.lowering or gradients.has_gradient(self._op.op_type)
        if not (floats and kept and can_differentiate and self.is_repeatable):
            return False
        if not dtypes <= _GRADIENT_TOLERANCES.keys():  # 16 bits are too few for differences
            return False
        random = np.random.default_rng(0)
        weights = [np.asarray(random.integers(1, 5, y.shape) / 2) for y in results]
        seeds = [weights[i].astype(results[i].dtype) for i in kept]
        with execution.eagerly_on_cpu():
            inputs = [*map(tf.constant, self.arrays)]
            xs = [inputs[i] for i in floats]
            with tf.GradientTape() as tape:
                tape.watch(xs)
                outputs = self._outputs(inputs)
            taped = tape.gradient([outputs[i] for i in kept], xs, [*map(tf.constant, seeds)])
            found = {i: _array(g) for i, g in zip(floats, taped, strict=True) if g is not None}
        inputs, outputs = self._in_graph()
        with outputs[0].graph.as_default():
            built = tf.gradients([outputs[i] for i in kept], [inputs[i] for i in found], seeds)
            fetches = {str(i): tf.convert_to_tensor(g) for i, g in zip(found, built, strict=True)}
        feeds = {inputs[i]: self.arrays[i].copy() for i in floats}
        in_graph = running.run_plainly(outputs[0].graph, fetches, [], feeds)
        allowed = max(_GRADIENT_TOLERANCES[name] for name in dtypes)
        for position, gradient in found.items():
            slopes = differences.slopes(self.run, self.arrays, position, weights)
            label = f"the gradient of {self._names[position]!r}"
            slopes.check(label, gradient, allowed)
            slopes.check(f"in a graph, {label}", in_graph[str(position)], allowed)
        return bool(found)


def _labelled(outputs: Sequence[Any]) -> dict[str, Any]:
    return {f"output {index}": y for index, y in enumerate(outputs)}


def _array(tensor: object) -> Array:
    """A copy. An eager tensor keeps the array that it first gave, so it is read through an op."""
    dense = tf.convert_to_tensor(tensor)
    return np.array(tf.identity(dense), object if dense.dtype == tf.string else None)
