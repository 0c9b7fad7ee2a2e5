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
from tfops.verify import (
    compare,
    derived,
    differences,
    finding,
    lowered,
    own_cases,
    running,
    stock,
    variants,
    workers,
)
from tfops.verify.compare import MismatchError
from tfops.verify.own_cases import Call, Plan
from tfops.verify.proof import Mode, Proof
from tfops.verify.running import RefusedError, Target, first_line
from tfops.verify.trial import Case
from tfops.verify.varying import Variations

_REPEATS = 4
_GRADIENT_TOLERANCES = {"float32": 2e-3, "complex64": 2e-3, "float64": 1e-6, "complex128": 1e-6}


class Checks:
    """Yields a check for each call of the op, and keeps a list of what those leave out."""

    def __init__(self, op: OpDescription, target: Target, seed: int) -> None:
        assert op.signature
        self._op, self._signature, self._target, self._seed = op, op.signature, target, seed
        self._random = np.random.default_rng(seed)
        self._vary = Variations(op.signature, lambda call: not self._refusal(call), self._random)
        self.unchecked: dict[str, None] = {}

    def of_case(self, case: Case) -> Iterator[Callable[[], Proof]]:
        """That case alone, with what it leaves out made up."""
        yield partial(self._check, self._given(case), True)

    def all(self, count: int | None, added: Sequence[Case]) -> Iterator[Callable[[], Proof]]:
        """The `added` cases, a call in each of the first `count` dtypes, and variations."""
        given = [*map(self._given, added)]
        yield from (partial(self._check_added, call) for call in given)
        try:
            made = self._made(count)
        except RefusedError as error:
            if not given:
                raise
            self.unchecked[f"any case but the added ones, since {error}"] = None
            made = []
        yield from (partial(self._check, call, False) for call in made)
        start = (made or given)[0]
        uneven, signed = self._vary.uneven(start), self._vary.signed(start)
        others = [uneven] * (uneven is not start) + [signed] * bool(made)
        for name in self._signature.passed_attrs:
            found = self._vary.other_values(uneven, name) or self._vary.other_values(start, name)
            self.unchecked |= {} if found else {f"another value of the attr {name!r}": None}
            others += found
        yield from (partial(self._check, call, not made) for call in others)
        yield partial(self._check_empty, start)

    def _given(self, case: Case) -> Call:
        return own_cases.given(self._signature, case.dtype, case.recipe, self._seed)

    def _made(self, count: int | None) -> list[Call]:
        signature, must_lower = self._signature, self._op.must_lower
        dtypes = variants.data_dtypes(signature.definition, needs_kernel=not must_lower)
        if not dtypes:
            raise RefusedError("no case yet: no dtype to try")

        def call(plan: Plan, dtype: tf.DType = dtypes[0]) -> Call:
            return plan.call(signature, dtype, np.random.default_rng(self._seed))

        def takes_rank(plan: Plan, index: int) -> bool:
            with self._route():
                return _Subject(self._op, call(plan)).takes_rank(index)

        found = finding.plan(signature, takes_rank, lambda plan: self._refusal(call(plan)))
        if left := dtypes[count:] if count else []:
            listed = ", ".join(dtype.name for dtype in left)
            self.unchecked[f"{listed}, which `thorough` adds"] = None
        return [call(found, dtype) for dtype in dtypes[:count]]

    def _route(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._op.must_lower else by_kernel(self._op.op_type)

    def _refusal(self, call: Call) -> str | None:
        with self._route():
            try:
                _Subject(self._op, call).try_it()
            except RefusedError as error:
                return str(error).removeprefix("no case yet: ")
        return None

    def _check(self, call: Call, is_given: bool) -> Proof:
        subject = _Subject(self._op, call)
        try:
            return _check(self._op, subject, call, self._target, is_given)
        finally:
            self.unchecked |= dict.fromkeys(subject.unchecked)

    def _check_added(self, call: Call) -> Proof:
        if refusal := self._refusal(call):
            raise MismatchError(f"the added case {call.shown(self._signature)} fails: {refusal}")
        return self._check(call, True)

    def _check_empty(self, start: Call) -> Proof:
        """An op may refuse an empty input. It must not crash, or break its shape function."""
        with self._route():
            for call in self._vary.empty(start):
                _Subject(self._op, call).check_shapes()
        raise RefusedError("no case yet: an empty input proves no values")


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


def _check(
    op: OpDescription, subject: _Subject, call: Call, target: Target, is_given: bool
) -> Proof:
    assert op.signature
    proofs, has_gradients = [], False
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
        self.unchecked: list[str] = []

    def takes_rank(self, index: int) -> bool:
        """Whether the shape function allows one argument's rank, if it knows nothing else."""
        workers.announce(
            f"the shape function of {self._call.shown(self._signature)}, with no sizes"
        )
        with tf.Graph().as_default():
            inputs = [
                tf.compat.v1.placeholder(x.dtype, [None] * x.ndim if place == index else None)
                for place, arrays in enumerate(self._call.inputs)
                for x in tf.nest.flatten(arrays)
            ]
            try:
                self._outputs(inputs)
            except (Error, tf.errors.OpError, TypeError, ValueError):
                return False
        return True

    def try_it(self) -> None:
        """Raises RefusedError if the op does not take these inputs."""
        if missing := [key for key, value in self.attrs.items() if value is NotImplemented]:
            raise RefusedError(f"no case yet: no value for the attr {missing[0]!r}")
        workers.announce(self._call.shown(self._signature))
        try:
            self._in_graph()  # first, since a kernel may rely on its shape function's checks
            self.run(self.arrays)
        except (Error, tf.errors.OpError) as error:
            raise RefusedError(f"no case yet: {first_line(error)}") from error

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with execution.eagerly_on_cpu():
            return [_array(y) for y in self._outputs([*map(_tensor, arrays)])]

    def check(self, route: str, is_given: bool) -> bool:
        """Raises MismatchError. Returns whether a gradient was checked."""
        with self._blaming(route):
            results = self._check_inputs_stay()
            self._check_repeats(results)
            self._check_finite(results, is_given)
            self._check_shapes(results)
            return self._check_gradients(results)

    def check_shapes(self) -> None:
        with self._blaming("with an empty input"):
            self._check_shapes(self.run(self.arrays))

    def check_against(self, expected: Sequence[Array]) -> None:
        with self._blaming("its lowering disagrees with its kernel"):
            found = _labelled(self.run(self.arrays))
            compare.same_results(found, _labelled(expected), values=self.is_repeatable, slack=1)

    @contextlib.contextmanager
    def _blaming(self, route: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's gradient or lowering may raise anything
            kind = "" if isinstance(error, MismatchError | Error) else f"{type(error).__name__}: "
            call = self._call.shown(self._signature)
            raise MismatchError(f"{call}, {route}: {kind}{first_line(error)}") from error

    def _outputs(self, flat: Tensors) -> Tensors:
        inputs = tf.nest.pack_sequence_as(self._call.inputs, list(flat))
        return outputs_of(self.binding(*inputs, **self.attrs))

    def _in_graph(self, has_sizes: bool = True) -> tuple[list[tf.Tensor], Tensors]:
        with tf.Graph().as_default():
            inputs = [
                tf.compat.v1.placeholder(x.dtype, x.shape if has_sizes else [None] * x.ndim)
                if is_continuous(x)
                else tf.constant(x)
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
        for has_sizes in (False, True):
            with _noting(has_sizes):
                _, outputs = self._in_graph(has_sizes)
                for index, (tensor, y) in enumerate(zip(outputs, results, strict=True)):
                    if not tensor.shape.is_compatible_with(y.shape):
                        raise MismatchError(
                            f"the shape function gives output {index} the shape {tensor.shape}, "
                            f"but it is {y.shape}"
                        )
        if outputs:
            derived.check_shapes(outputs[0].graph, {}, _labelled(outputs), _labelled(results))

    def _check_gradients(self, results: Sequence[Array]) -> bool:
        """Under a tape, and in a graph with and without sizes."""
        floats = [i for i, x in enumerate(self.arrays) if is_continuous(x)]
        kept = [i for i, y in enumerate(results) if is_continuous(y)]
        dtypes = {self.arrays[i].dtype.name for i in floats} | {results[i].dtype.name for i in kept}
        can_differentiate = self._op.lowering or gradients.has_gradient(self._op.op_type)
        if not (floats and kept):
            return False
        if not (can_differentiate and self.is_repeatable):
            why = "it is stateful" if can_differentiate else "none is registered"
            self.unchecked.append(f"its gradient, since {why}")
            return False
        if not dtypes <= _GRADIENT_TOLERANCES.keys():  # 16 bits are too few for differences
            self.unchecked.append("its gradient in 16 bits, which are too few for differences")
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
        lacking = dict.fromkeys(self._names[i] for i in floats if i not in found)
        self.unchecked += [f"the gradient of {name!r}, which is None" for name in lacking]
        allowed = max(_GRADIENT_TOLERANCES[name] for name in dtypes)
        slopes = {i: differences.slopes(self.run, self.arrays, i, weights) for i in found}
        labels = {i: f"the gradient of {self._names[i]!r}" for i in found}
        for position, gradient in found.items():
            slopes[position].check(labels[position], gradient, allowed)
        for has_sizes in (True, False) if found else ():
            with _noting(has_sizes):
                inputs, outputs = self._in_graph(has_sizes)
                with outputs[0].graph.as_default():
                    ys = [outputs[i] for i in kept]
                    # The incoming gradients have no more static sizes than the outputs.
                    given = [
                        *map(tf.compat.v1.placeholder_with_default, seeds, (y.shape for y in ys))
                    ]
                    built = tf.gradients(ys, [inputs[i] for i in found], given)
                    fetches = {
                        str(i): tf.convert_to_tensor(g) for i, g in zip(found, built, strict=True)
                    }
                feeds = {inputs[i]: self.arrays[i].copy() for i in floats}
                in_graph = running.run_plainly(outputs[0].graph, fetches, [], feeds)
                for i in found:
                    slopes[i].check(f"in a graph, {labels[i]}", in_graph[str(i)], allowed)
        return bool(found)


@contextlib.contextmanager
def _noting(has_sizes: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if has_sizes:
            raise
        raise MismatchError(f"with unknown sizes, {first_line(error)}") from error


def _labelled(outputs: Sequence[Any]) -> dict[str, Any]:
    return {f"output {index}": y for index, y in enumerate(outputs)}


def _tensor(x: Array) -> tf.Tensor:
    """An empty one has no memory at all, as in a real run, so that a kernel which reads it dies."""
    tensor = tf.constant(x.copy())
    return tensor if x.size else tf.fill(x.shape, tf.zeros([], tensor.dtype))


def _array(tensor: object) -> Array:
    """A copy. An eager tensor keeps the array that it first gave, so it is read through an op."""
    dense = tf.convert_to_tensor(tensor)
    return np.array(tf.identity(dense), object if dense.dtype == tf.string else None)
