"""Holds the binding of a stock op to TensorFlow's own builder, on one case."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfops.errors import RunError, UnavailableFeatureError
from tfops.runtime import registry
from tfops.runtime.insts.inst import Inst, node_of
from tfops.runtime.tf import execution, gradients as tf_gradients, lookup, op_registry
from tfops.schema import names
from tfops.schema.dtypes import dtype_and_shape
from tfops.schema.protos import OpDef
from tfops.schema.signature import Signature
from tfops.verify import (
    accessors,
    compare,
    derived,
    forms,
    running,
    tensorflow_builder as reference,
    workers,
)
from tfops.verify.compare import MismatchError
from tfops.verify.proof import Compared, Mode, Proof
from tfops.verify.running import RefusedError, Target, first_line, run_on, run_plainly
from tfops.verify.trial import Builder, Case, GraphTrial, Trial

Results = dict[str, Any]
Form = Callable[[Signature, Sequence[Any]], list[Any]]

_SAME_KERNEL = 0.01  # of the tolerances: threads may add in another order, but that is all


def check(
    case: Case, target: Target, binding: Callable[..., Inst] | None = None, all_modes: bool = True
) -> Proof:
    """Raises MismatchError or RefusedError."""
    require_builder()
    with tempfile.TemporaryDirectory() as scratch:
        subject = _Check(case, binding or registry.binding_of(case.op_type), Path(scratch, "files"))
        return subject.run(target, all_modes)


def require_builder() -> None:
    """Fails up front: a case that TensorFlow cannot build would only be skipped."""
    lookup.require(op_registry.apply_op)


class _Check:
    def __init__(self, case: Case, binding: Callable[..., Inst], folder: Path) -> None:
        self._case = case
        self._binding = binding
        self._folder = folder  # the same for each side, since results may name it
        self._by_value = case.recipe.get("compare") != "shapes"
        self._gradients = tf_gradients.has_gradient(case.op_type)
        self._theirs, self._expected = self._run_reference()

    def run(self, target: Target, all_modes: bool) -> Proof:
        checks: dict[Mode, Callable[[], bool]] = {Mode.GRAPH: partial(self._in_graph, target)}
        if all_modes:
            checks |= {Mode.SHAPES: self._shapes, Mode.IR: self._round_trip}
        if all_modes and not self._theirs.has_ref:  # which exist only in graphs
            checks |= {
                Mode.EAGER: self._eagerly_twice,
                Mode.NUMPY: partial(self._eagerly, self._builder(forms.as_numpy), False),
                Mode.LITERALS: partial(self._eagerly, self._builder(forms.as_literals), False),
                Mode.FUNCTION: partial(self._in_function, self._gradients),
            }
        proved: set[Mode] = set()
        for mode, run in checks.items():
            needs_eager = mode in (Mode.NUMPY, Mode.LITERALS)
            if mode in self._case.recipe.get("not_in", ()) or (
                needs_eager and not (Mode.EAGER in proved and self._theirs.inputs)
            ):
                continue
            try:
                proved |= {mode} if run() else set()
            except (RefusedError, UnavailableFeatureError):
                raise
            except Exception as error:
                where = "" if mode is Mode.GRAPH else f" ({mode})"
                raise MismatchError(f"{_call(self._theirs)}{where}: {first_line(error)}") from error
        compared: Compared = "values" if self._by_value else "shapes"
        return Proof(
            compared if self._expected else "node",
            frozenset(proved),
            _dtypes(self._theirs),
            any(label.startswith("gradient") for label in self._expected),
        )

    # Each of these returns whether TensorFlow can run the case in this mode.

    def _in_graph(self, target: Target) -> bool:
        self._ours = ours = self._graph_trial(self._builder())
        self._check_nodes(ours, self._theirs)
        self._actual = run_plainly(ours.graph, ours.observed, ours.targets, ours.feeds)
        self._compare(self._actual, self._expected, _SAME_KERNEL)
        if target.is_special:
            moved = _run_on_target(target, self._graph_trial(self._builder()))
            portable = self._by_value and self._case.recipe.get("portable", True)
            compare.same_elsewhere(moved, self._actual, str(target), values=portable)
        return True

    def _shapes(self) -> bool:
        derived.check_shapes(self._ours.graph, {}, self._ours.observed, self._actual)
        return bool(self._actual)

    def _round_trip(self) -> bool:
        derived.check_round_trip(self._ours.op, self._case.op_type)
        return True

    def _eagerly_twice(self) -> bool:
        # A call with a name never takes the shortcut, even if the op has run before.
        builders = [self._builder(), self._builder(is_named=False)]
        if not all(self._eagerly(builder, self._gradients) for builder in builders):
            return False
        if self._theirs.has_state and self._by_value:
            self._in_sequence(builders)
        return True

    def _in_sequence(self, builders: list[Builder]) -> None:
        """A kernel keeps its state between calls, so both routes must reach the same kernel.

        `seed2` is left at its default, since the routes may differ in how they pass a default.
        """

        def run(each: list[Builder]) -> list[Results]:
            execution.forget_kernels()
            folder = self._empty_folder()  # once, since a kernel may go on reading in a thread
            trials = (Trial(self._case, _without_seed2(b), folder, False) for b in each)
            return [running.values_of(trial.observed) for trial in trials]

        with execution.eagerly_on_cpu():
            try:
                expected = run([reference.build] * len(builders))
            except reference.NoEagerFormError:
                return
            for index, pair in enumerate(zip(run(builders), expected, strict=True)):
                try:
                    self._compare(*pair, _SAME_KERNEL)
                except MismatchError as error:
                    raise MismatchError(f"in call {index + 1} of a sequence, {error}") from None

    def _eagerly(self, ours: Builder, gradients: bool) -> bool:
        def run(builder: Builder) -> Results:
            if self._theirs.has_state:
                execution.forget_kernels()
            trial = Trial(self._case, builder, self._empty_folder(), gradients)
            return running.values_of(trial.observed)

        return self._agrees(run, ours, gradients, _SAME_KERNEL)

    def _in_function(self, gradients: bool) -> bool:
        traces = []

        def run(builder: Builder) -> Results:
            def program(*inputs: tf.Tensor) -> Mapping[str, tf.Tensor]:
                data = iter(inputs)
                folder = self._empty_folder()
                trial = Trial(self._case, builder, folder, gradients, lambda *_: next(data))
                running.keep(trial.targets)
                return trial.observed

            traces.append(running.Traced(program, [tf.constant(*x) for x in self._theirs.data]))
            return traces[-1].results

        if not self._agrees(run, self._builder(), gradients, 1):
            return gradients and self._in_function(False)  # a gradient may need static shapes
        ours = traces[0]
        derived.check_shapes(ours.function, ours.input_shapes, ours.tensors, ours.results)
        return True

    def _agrees(
        self, run: Callable[[Builder], Results], ours: Builder, gradients: bool, slack: float
    ) -> bool:
        """With the graph's results; or else with TensorFlow's own in this mode, if it has any."""
        expected = {k: v for k, v in self._expected.items() if gradients or "gradient " not in k}
        actual = None
        with execution.eagerly_on_cpu():
            try:
                actual = run(ours)
                self._compare(actual, expected, slack)
            except Exception as fault:
                try:
                    expected = run(reference.build)
                except reference.NoEagerFormError as missing:
                    if str(missing) == self._case.op_type:
                        raise fault from None
                    return False
                except Exception:
                    return False
                if actual is None:
                    raise
                self._compare(actual, expected, _SAME_KERNEL)
        return True

    def _run_reference(self) -> tuple[GraphTrial, Results]:
        try:
            theirs = self._graph_trial(reference.build)
            workers.announce(_call(theirs))
            return theirs, run_plainly(theirs.graph, theirs.observed, theirs.targets, theirs.feeds)
        except Exception as error:
            if not self._gradients:
                raise RefusedError(f"no case yet: {first_line(error)}") from error
        self._gradients = False  # a gradient may lack a kernel that its op has
        return self._run_reference()

    def _graph_trial(self, builder: Builder) -> GraphTrial:
        return GraphTrial(self._case, builder, self._empty_folder(), self._gradients)

    def _empty_folder(self) -> Path:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        return self._folder

    def _compare(self, actual: Results, expected: Results, slack: float) -> None:
        compare.same_results(actual, expected, values=self._by_value, slack=slack)

    def _builder(self, form: Form | None = None, is_named: bool = True) -> Builder:
        """Builds the op with its binding."""

        def build(
            op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str
        ) -> reference.Built:
            signature = registry.describe(op_def.name).signature or reference.signature(op_def)
            passed = {signature.attrs[key].python_name: value for key, value in attrs.items()}
            operands = form(signature, inputs) if form else inputs
            self._inst = self._binding(
                *operands, **passed, name=name if is_named and not form else None
            )
            accessors.check_inputs(self._inst, inputs)
            self._read_attrs = accessors.attrs(self._inst)  # before a gradient adds to a loop
            return node_of(self._inst), accessors.outputs(self._inst)

        return build

    def _check_nodes(self, ours: Trial, theirs: Trial) -> None:
        def shown(outputs: list[Any]) -> str:
            return str(
                tf.nest.map_structure(lambda t: f"{t.value_index}: {dtype_and_shape(t)}", outputs)
            )

        if shown(ours.outputs) != shown(theirs.outputs):
            raise MismatchError(
                f"the outputs are {shown(ours.outputs)}, expected {shown(theirs.outputs)}"
            )
        if ours.node_inputs != theirs.node_inputs:
            raise MismatchError(
                f"the node's inputs are {ours.node_inputs}, expected {theirs.node_inputs}"
            )
        for name, wanted in theirs.node_attrs.items():
            for got in (ours.node_attrs[name], self._read_attrs.get(name, wanted)):
                if got != wanted:
                    raise MismatchError(f"attr {name!r} is {got!r}, expected {wanted!r}")


def _without_seed2(builder: Builder) -> Builder:
    def build(
        op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str
    ) -> reference.Built:
        optional = {attr.name for attr in op_def.attr if attr.HasField("default_value")}
        kept = {key: value for key, value in attrs.items() if key not in optional & {"seed2"}}
        return builder(op_def, inputs, kept, name)

    return build


def _run_on_target(target: Target, trial: GraphTrial) -> Results:
    try:
        return run_on(target, trial.graph, trial.observed, trial.targets, trial.feeds, [trial.op])
    except RunError as error:
        if not target.jit:
            raise
        # TensorFlow's own nodes, which have just run on the CPU: the limit is not the binding's.
        raise RefusedError(f"refused by {target}: {first_line(error)}") from error


def _dtypes(trial: GraphTrial) -> frozenset[str]:
    """The dtype of the case's data; or, if the op takes none such, those that it does take."""
    found = {tensor.dtype.base_dtype for tensor in (*trial.op.inputs, *trial.op.outputs)}
    attrs = tf.nest.flatten(list(trial.node_attrs.values()))
    is_used = trial.dtype in found or any(value is trial.dtype for value in attrs)
    return frozenset(dtype.name for dtype in ([trial.dtype] if is_used else found))


def _call(trial: GraphTrial) -> str:
    """The call that failed, with each tensor as its dtype and shape."""

    def show(value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(show, value))}]"
        if isinstance(value, tf.Tensor):
            return dtype_and_shape(value)
        return "<function>" if callable(value) else repr(value)

    arguments = [*map(show, trial.inputs), *(f"{k}={show(v)}" for k, v in trial.attrs.items())]
    return f"{names.function_name(trial.op.type)}({', '.join(arguments)})"
