"""The one function behind every binding: checks a call, then runs the op or adds its node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, Error, GraphError, UnavailableOpError
from tfops.runtime import (
    failures,
    guards,
    inference,
    internals,
    lowering,
    nodes,
    operands,
    registry,
)
from tfops.runtime.call import Call
from tfops.runtime.inference import Plan
from tfops.runtime.inst import Inst
from tfops.runtime.internals import EagerTensor, SymbolicTensor, eager_dtype_enum
from tfops.runtime.operands import RESOURCE
from tfops.runtime.signature import Arg, Signature
from tfops.runtime.views import EagerView, View

InstT = TypeVar("InstT", bound=Inst)

_MAX_PLANS = 256


def build(
    cls: type[InstT], inputs: Sequence[Any], attrs: dict[str, Any], name: str | None
) -> InstT:
    """`inputs` follow the definition's order; `attrs` are those that they do not determine."""
    builder = cls._builder
    if builder is None:
        builder = cls._builder = _Builder(cls._signature)
    try:
        return cls(builder.build(inputs, attrs, name))
    except Error as error:
        error.within(cls._op_type)
        raise


class _Builder:
    """Builds one op. It is on the path of every call, so whatever can be is settled beforehand."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._op_type = signature.op_type
        self._args = signature.inputs.all
        self._attrs = signature.attrs
        self._lowering: lowering.Lowering | None = registry.lowering(self._op_type)
        self._guards = guards.for_op(signature)
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._has_refs = any(arg.is_ref for arg in self._args)
        self._has_tensor_attr = any(attr.kind == "tensor" for attr in self._attrs.values())
        self._one_output = len(signature.outputs.all) == 1 and not signature.outputs.has_list

        installed = internals.registered_op_def(self._op_type)
        if installed is None and self._lowering is None:
            raise UnavailableOpError(
                f"{self._op_type}: TensorFlow {tf.__version__} has no such op, and tfops has no "
                "lowering for it"
            )
        # An older TensorFlow may lack attrs; a call that leaves them at their defaults still works.
        known = {attr.name for attr in installed.attr} if installed else self._attrs.keys()
        self._unknown_attrs = self._attrs.keys() - known

    def build(self, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> View:
        items: list[Any] = []
        traits: list[Any] = []
        pending: list[int] = []  # the positions of items that are not eager tensors
        for arg, value in zip(self._args, inputs):  # noqa: B905 (strict costs 5% of an eager call)
            if type(value) is EagerTensor and not arg.is_list:
                trait: Any = eager_dtype_enum(value)
                if trait != RESOURCE:
                    items.append(value)
                    traits.append(trait)
                    continue
            traits.append(_gather(arg, value, items, pending))
        key = tuple(traits)
        plan = self._plans.get(key) or self._plan(key)
        if attrs:
            self._check(attrs)

        context = internals.eager_context()
        if context is not None and not (pending and _symbolic(items, pending)):
            if name is not None:
                nodes.check_name(name, None)
            return self._run(context, plan, items, pending, attrs, name)
        default = internals.default_graph() if context is None else None
        graph = _target_graph(default, items, pending)
        # The trace is what run-time errors show: it ends at the caller of the binding.
        trace = internals.extract_stack(4)
        if graph is default:
            return self._add(graph, plan, items, attrs, name, trace)
        with graph.as_default():
            return self._add(graph, plan, items, attrs, name, trace)

    def _plan(self, key: tuple[Any, ...]) -> Plan:
        plan = inference.plan(self._signature, key)
        self._refuse_unknown(plan.attrs)
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        return plan

    def _check(self, attrs: dict[str, Any]) -> None:
        specs = self._attrs
        for name, value in attrs.items():
            spec = specs[name]
            if value is not spec.default:
                try:
                    attrs[name] = spec.check(value)
                except Error as error:
                    if value is None and self._lowering and spec.is_list and spec.kind == "type":
                        continue  # the lowering derives it
                    raise error.within(f"attr {name!r}") from None
        if self._unknown_attrs:
            self._refuse_unknown(attrs)

    def _refuse_unknown(self, attrs: dict[str, Any]) -> None:
        for name in self._unknown_attrs & attrs.keys():
            if attrs[name] != self._attrs[name].default:
                raise UnavailableOpError(
                    f"attr {name!r}: TensorFlow {tf.__version__} lacks it, so only its default, "
                    f"{self._attrs[name].default!r}, will do"
                )

    def _intercept(self, call: Call) -> View | None:
        for guard in self._guards:
            guard(call)
        return lowering.apply(self._lowering, call) if self._lowering else None

    def _run(
        self,
        context: Any,
        plan: Plan,
        items: list[Any],
        pending: list[int],
        attrs: dict[str, Any],
        name: str | None,
    ) -> View:
        for position in pending:
            value = _realise(plan, position, items[position])
            if type(value) is np.ndarray:
                dtype = plan.dtypes[position].as_datatype_enum
                value = internals.eager_tensor(context, value, dtype)
            items[position] = value
        try:
            if self._guards or self._lowering:
                view = self._intercept(Call(self._signature, plan, items, attrs, pending, None))
                if view is not None:
                    return view
            if self._has_tensor_attr:
                outputs = self._run_as_function(plan, items, attrs)
            else:
                arguments = self._signature.inputs.group(items, plan.attrs.__getitem__)
                if attrs:
                    arguments += self._flat_attrs(attrs)
                outputs = internals.execute(context, self._op_type, name, arguments)
                if outputs is NotImplemented:
                    every = plan.attrs | attrs
                    count = sum(arg.length(every.get) for arg in self._signature.outputs.all)
                    flat = self._flat_attrs(every)
                    outputs = internals.execute_slowly(context, self._op_type, items, flat, count)
                elif self._one_output:
                    outputs = (outputs,)
                else:
                    outputs = () if outputs is None else tf.nest.flatten(outputs)
        except tf.errors.OpError as error:
            if isinstance(error, Error):
                raise
            raise failures.failed_kernel(error, plan.slots, items) from None
        return EagerView(items, outputs, plan.attrs, attrs)

    def _run_as_function(self, plan: Plan, items: list[Any], attrs: dict[str, Any]) -> Any:
        """Eager execution cannot pass a tensor attr."""

        def call() -> Any:
            trace = internals.extract_stack(1)
            return self._add(internals.default_graph(), plan, [*items], attrs, None, trace).outputs

        return tf.function(call, autograph=False)()

    def _add(
        self,
        graph: tf.Graph,
        plan: Plan,
        items: list[Any],
        attrs: dict[str, Any],
        name: str | None,
        trace: object,
    ) -> View:
        if name is not None:
            nodes.check_name(name, graph)
        # Literals are checked before anything is added, so that a refusal leaves nothing behind.
        literal = [at for at, item in enumerate(items) if type(item) is not SymbolicTensor]
        for position in literal:
            items[position] = _realise(plan, position, items[position])
        writer = nodes.NodeWriter(graph, name or self._op_type, trace)
        for position, item in enumerate(items):
            slot = plan.slots[position]
            try:
                if type(item) is np.ndarray:
                    items[position] = writer.constant(item, plan.dtypes[position], slot.node_name)
                else:
                    items[position] = writer.admit(item)
            except Error as error:
                raise error.within(f"argument {slot.label}") from None
        if self._guards or self._lowering:
            view = self._intercept(Call(self._signature, plan, items, attrs, literal, writer.name))
            if view is not None:
                return view

        serialized = self._serialize(attrs) if attrs else attrs
        references = (
            [t for t, slot in zip(items, plan.slots, strict=True) if slot.arg.is_ref]
            if self._has_refs
            else ()
        )
        grouped = self._signature.inputs.group(items, plan.attrs.__getitem__)
        try:
            if writer.is_direct and not references:
                node = writer.add_directly(self._op_type, grouped, serialized)
            else:
                inferred = self._serialize(plan.attrs)
                node = writer.add_publicly(self._op_type, items, serialized | inferred, references)
        except (ValueError, tf.errors.OpError) as error:
            raise failures.refused_node(error, plan.slots, items) from None
        if not internals.no_tape_is_recording() and node.outputs:
            flat = tuple(self._flat_attrs(plan.attrs | attrs))
            internals.record_gradient(self._op_type, node.op.inputs, flat, list(node.outputs))
        return node

    def _serialize(self, attrs: dict[str, Any]) -> dict[str, bytes]:
        """TensorFlow fills in the defaults."""
        serialized = {}
        for name, value in attrs.items():
            spec = self._attrs[name]
            if value is not spec.default and name not in self._unknown_attrs:
                try:
                    serialized[name] = spec.serialize(value)
                except Error as error:
                    raise error.within(f"attr {name!r}") from None
        return serialized

    def _flat_attrs(self, attrs: dict[str, Any]) -> list[Any]:
        """Names and values in turn. Gradient functions get no defaults, so these are included."""
        flat: list[Any] = []
        for name, value in attrs.items():
            spec = self._attrs[name]
            if spec.needs_eager_form:
                try:
                    value = spec.for_eager(value)
                except Error as error:
                    raise error.within(f"attr {name!r}") from None
            if name not in self._unknown_attrs:
                flat += name, value
        return flat


def _gather(arg: Arg, value: Any, items: list[Any], pending: list[int]) -> Any:
    """Appends the argument's operands to `items`, and returns its trait or tuple of traits."""
    if arg.is_list and not isinstance(value, list | tuple):
        hint = " (an Inst's list of outputs comes from its accessor)" * isinstance(value, Inst)
        raise ArgumentTypeError(
            f"argument {arg.name!r}: expected a list of tensors, got {type(value).__name__}{hint}"
        )
    traits: list[Any] = []
    for operand in value if arg.is_list else (value,):
        try:
            item, trait = operands.classify(operand, arg)
        except Error as error:
            label = f"{arg.name}[{len(traits)}]" if arg.is_list else arg.name
            raise error.within(f"argument {label!r}") from None
        if type(item) is not EagerTensor:
            pending.append(len(items))
        items.append(item)
        traits.append(trait)
    return tuple(traits) if arg.is_list else traits[0]


def _realise(plan: Plan, position: int, item: Any) -> Any:
    try:
        return operands.realise(item, plan.dtypes[position])
    except Error as error:
        raise error.within(f"argument {plan.slots[position].label}") from None


def _symbolic(items: list[Any], pending: list[int]) -> bool:
    return any(operands.graphs_of(items[position]) for position in pending)


def _target_graph(default: tf.Graph | None, items: list[Any], pending: list[int]) -> tf.Graph:
    """The function being traced, else the graph of the first symbolic input, else the default."""
    if default is not None and default.building_function:
        return default
    for position in pending:
        for graph in operands.graphs_of(items[position]):
            if graph.building_function:
                raise GraphError(
                    f"an operand belongs to the function {graph.name!r}, whose trace has ended; "
                    "return it from that function to use it outside"
                )
            return graph
    return default
