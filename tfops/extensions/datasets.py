"""Completes the calls of dataset ops that have functions.

It traces Python callables, passes what functions capture, and works out the output types and
shapes. The node that results is TensorFlow's own, with nothing added.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tfops.errors import ArgumentValueError, DTypeError
from tfops.extensions.control_flow.callables import Function
from tfops.runtime.calls.sources import to_tensor
from tfops.runtime.insts.inst import Inst, attrs_of, signature_of
from tfops.runtime.registry import describe
from tfops.schema.dataset_functions import BY_OP, DatasetFunction
from tfops.schema.dtypes import names
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.signature import Signature
from tfops.schema.traits import Trait

Concrete = tf.types.experimental.ConcreteFunction
Specs: TypeAlias = list[tf.TensorSpec]

_FIXED = {"key": tf.int64, "flag": tf.bool, "window": tf.variant, "dataset": tf.variant}
_TYPES = ("output_types", "Toutput_types")
_ELEMENTS = "_tfops_elements"  # on a Python tensor that is a dataset: the specs of its elements


class UnknownElementsError(ArgumentValueError):
    """A dataset comes from where its types cannot be read."""


class _Traced(NamedTuple):
    function: Any
    results: Specs
    elements: Specs | None  # of the dataset that it returns, if that is known


def complete(signature: Signature, inputs: list[Any], attrs: dict[str, Any]) -> None:
    """Changes `inputs` and `attrs` in place. A call that is complete or malformed stays."""
    functions = BY_OP[signature.op_type]
    given = dict(zip((arg.name for arg in signature.inputs), inputs, strict=True))
    is_open = attrs["output_types"] is None or attrs["output_shapes"] is None
    values = [attrs[each.attr] for each in functions]
    lists = [given[arg.name] for arg in signature.inputs if arg.is_list]
    is_plain = [
        not callable(f) or (isinstance(f, Concrete) and not f.captured_inputs) for f in values
    ]
    if (all(is_plain) and not is_open) or not all(isinstance(x, list | tuple) for x in lists):
        return
    call = _Call(given, attrs)
    for each in functions:
        if callable(attrs[each.attr]):
            inputs[signature.inputs.position(each.arguments)] = call.take(each)
        elif is_open:
            raise ArgumentValueError(
                f"attr {each.attr!r} is no callable, so give 'output_types' and 'output_shapes'"
            )
    if is_open:
        outputs = call.outputs(functions)
        if attrs["output_types"] is None:
            attrs["output_types"] = [spec.dtype for spec in outputs]
        if attrs["output_shapes"] is None:
            attrs["output_shapes"] = [spec.shape for spec in outputs]


class _Call:
    def __init__(self, given: dict[str, Any], attrs: dict[str, Any]) -> None:
        self._given, self._attrs = given, attrs
        self._traced: dict[str, _Traced] = {}
        self._state: Specs | None = None
        self._element: Specs | None = None
        if "initial_state" in given:
            self._state = [*map(_spec, given["initial_state"])]

    def take(self, each: DatasetFunction) -> list[object]:
        """Makes the attr a ConcreteFunction, and returns its arguments with its captures."""
        value, arguments = self._attrs[each.attr], [*self._given[each.arguments]]
        if isinstance(value, Concrete):
            results = tf.nest.flatten(value.structured_outputs, expand_composites=True)
            specs = [_spec(x) for x in value.outputs[: len(results)]]
            traced = _Traced(value, specs, None)
            captures = value.captured_inputs if self._lacks_captures(each, value, arguments) else []
        else:
            traced = self._trace(each, Function(each.attr, value), [*map(_spec, arguments)])
            captures = traced.function.captured_inputs
        if each.gives == "state" and "state" not in each.takes:
            self._state = traced.results
        self._attrs[each.attr], self._traced[each.attr] = traced.function, traced
        return [*arguments, *captures]

    def outputs(self, functions: Sequence[DatasetFunction]) -> Specs:
        for each in functions:
            function, results, elements = self._traced[each.attr]
            if each.gives == "dataset":
                return elements or elements_of(function.outputs[0])
            if each.gives == "batched":
                return [tf.TensorSpec([None] + x.shape, x.dtype) for x in results]  # noqa: RUF005
            if "output" in each.gives:
                return results[len(self._specs("state")) if "state" in each.gives else 0 :]
        return self._specs("element" if functions[0].gives == "flag" else "state")

    def _lacks_captures(self, each: DatasetFunction, value: Any, arguments: list[object]) -> bool:
        """A caller may also pass them itself, as for `tf.raw_ops`."""
        if not (value.captured_inputs and arguments):
            return True
        try:
            taken = sum(len(self._specs(word)) for word in each.takes.split())
        except UnknownElementsError:
            return False
        return taken + len(arguments) < len(value.inputs)

    def _specs(self, word: str) -> Specs:
        if word == "element":
            self._element = self._element or _given_elements(self._given["input_dataset"])
            return self._element
        return self._state or [] if word == "state" else [tf.TensorSpec([], _FIXED[word])]

    def _trace(self, each: DatasetFunction, function: Function, arguments: Specs) -> _Traced:
        """If the state changes its shape, it is traced again for a more general one."""
        returned: list[Specs | None] = [None]

        def body(*tensors: tf.Tensor) -> list[tf.Tensor]:
            if "window" in each.takes:
                setattr(tensors[1], _ELEMENTS, self._specs("element"))
            results = Function(each.attr, plain)(tensors, self._dtypes(each))
            if each.gives == "dataset":
                returned[0] = getattr(results[0], _ELEMENTS, None)
            return results

        def plain(*tensors: tf.Tensor) -> object:
            return tf.nest.map_structure(_without_python_dataset, function.value(*tensors))

        while True:
            specs = [spec for word in each.takes.split() for spec in self._specs(word)]
            traced = tf.function(body, autograph=False).get_concrete_function(*specs, *arguments)
            results = [*map(_spec, traced.outputs)]
            if not ("state" in each.takes and "state" in each.gives):
                return _Traced(traced, results, returned[0])
            state = self._specs("state")
            old, new = ([x.dtype for x in side] for side in (state, results[: len(state)]))
            if old != new:
                raise DTypeError(
                    f"attr {each.attr!r}: must return the state ({names(old)}) first, "
                    f"got ({names(new)})"
                )
            pairs = zip(state, results, strict=False)
            self._state = [a.most_specific_common_supertype([b]) for a, b in pairs]
            if self._state == state:
                return _Traced(traced, results, None)

    def _dtypes(self, each: DatasetFunction) -> Sequence[tf.DType] | None:
        """Those that the function must return, where the op or the call says so."""
        if each.gives in _FIXED:
            return [_FIXED[each.gives]]
        state = [x.dtype for x in self._state or []] * ("state" in each.gives)
        if each.gives in ("state", "") or not isinstance(self._attrs["output_types"], list | tuple):
            return state if each.gives == "state" and state else None
        return [*state, *map(tf.as_dtype, self._attrs["output_types"])]


def _given_elements(dataset: object) -> Specs:
    """An Inst has them as attrs, also if it ran eagerly."""
    if isinstance(dataset, Inst) and "output_shapes" in (attrs := signature_of(dataset).attrs):
        read = attrs_of(dataset)
        for key in filter(attrs.__contains__, _TYPES):
            return [*map(tf.TensorSpec, read("output_shapes"), read(key))]
    return elements_of(to_tensor(dataset, None))


def elements_of(dataset: tf.Tensor) -> Specs:
    """Reads the specs from the node that made the dataset, or else from its serialised form."""
    if known := getattr(dataset, _ELEMENTS, None):
        return known  # type: ignore[no-any-return]
    if dataset.dtype != tf.variant:
        raise DTypeError(f"expected a dataset, got a tensor of {dataset.dtype.name}")
    if not tf.is_symbolic_tensor(dataset):
        return _elements_in(_last_node(dataset))
    if describe(dataset.op.type).has(Trait.IDENTITY):
        return elements_of(dataset.op.inputs[dataset.value_index])
    for outer, inner in getattr(dataset.graph, "captures", ()):
        if inner is dataset:
            return elements_of(outer)
    return _elements_in(dataset.op.node_def)


def _last_node(dataset: tf.Tensor) -> NodeDef:
    try:
        with tf.init_scope():
            data = tf.raw_ops.DatasetToGraphV2(input_dataset=dataset, external_state_policy=1)
    except tf.errors.OpError:
        return NodeDef(op="tensor")
    nodes = {node.name: node for node in GraphDef.FromString(data.numpy()).node}
    return nodes[next(n for n in nodes.values() if n.op == "_Retval").input[0].partition(":")[0]]


def _elements_in(node: NodeDef) -> Specs:
    types = next((key for key in _TYPES if key in node.attr), None)
    if types and "output_shapes" in node.attr:
        pairs = zip(node.attr["output_shapes"].list.shape, node.attr[types].list.type, strict=False)
        return [tf.TensorSpec(tf.TensorShape(shape), dtype) for shape, dtype in pairs]
    if describe(node.op).has(Trait.YIELDS_RECORDS):
        return [tf.TensorSpec([], tf.string)]
    raise UnknownElementsError(
        f"the elements of a dataset from a {node.op} are not known; pass ConcreteFunctions, "
        "'output_types' and 'output_shapes'"
    )


def _without_python_dataset(value: object) -> object:
    if not isinstance(value, tf.data.Dataset):
        return value
    variant = tf.data.experimental.to_variant(value)
    specs = tf.nest.flatten(value.element_spec)
    if all(isinstance(spec, tf.TensorSpec) for spec in specs):
        setattr(variant, _ELEMENTS, specs)
    return variant


def _spec(value: object) -> tf.TensorSpec:
    """A literal is converted in a graph of its own, so that it leaves no node behind."""
    if not (tf.is_tensor(value) or hasattr(value, "__tf_tensor__")):
        with tf.Graph().as_default():
            return _spec(to_tensor(value, None))
    tensor = tf.convert_to_tensor(value)
    return tf.TensorSpec(tensor.shape, tensor.dtype)
