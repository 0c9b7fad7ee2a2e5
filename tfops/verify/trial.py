"""One short program around one op: built in a graph, traced in a function, or run eagerly."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.runtime.tf import op_registry
from tfops.schema.dtypes import is_continuous
from tfops.schema.protos import OpDef
from tfops.types import Array
from tfops.verify import tensorflow_builder as reference, variants
from tfops.verify.accessors import listed, plain
from tfops.verify.recipes import recipe_for
from tfops.verify.recipes.language import rand, variable

# Takes what `reference.build` takes, and returns what it returns.
Builder = Callable[[OpDef, Sequence[Any], Mapping[str, Any], str], reference.Built]
_RESOURCE_NAMES = ("shared_name", "stack_name", "tensor_array_name")


class NoValueError(Exception):
    """No recipe gives a value that the op needs."""


@dataclass(frozen=True)
class Case:
    op_type: str
    dtype: tf.DType = tf.float32  # of the op's data
    varied: bool = False  # whether attrs leave their defaults
    seed: int = 0
    values: Mapping[str, Any] | None = None  # in place of the op's recipe

    @property
    def recipe(self) -> Mapping[str, Any]:
        return recipe_for(self.op_type) if self.values is None else self.values


class Trial:
    """Only the op under test comes from `builder`; those around it are TensorFlow's.

    The program goes where ops go when the trial is made. Each op waits for the one before it, so
    that one run performs it in order.
    """

    def __init__(
        self,
        case: Case,
        builder: Builder,
        folder: Path,
        gradients: bool,
        feed: Callable[[Array, tf.DType], tf.Tensor] = tf.constant,
    ) -> None:
        """`feed` makes the tensors for the arrays of data, in the same order each time."""
        self.dtype = case.dtype
        self.observed: dict[str, tf.Tensor] = {}
        self.has_ref = self.has_state = False
        self._case = case
        self._folder = folder
        self._feed = feed
        self._numbers = itertools.count()
        self._random = np.random.default_rng(case.seed)
        self._last: list[tf.Operation] = []
        self._made: dict[str, list[Any]] = {}
        self._given: dict[str, dict[str, Any]] = {}
        self._variables: list[tuple[tf.Tensor, tf.DType]] = []
        self._arg: tuple[Any, tf.DType] = (None, case.dtype)  # the input being resolved
        # Outside a session, a named resource lasts as long as the process.
        self._suffix = uuid.uuid4().hex * tf.compat.v1.executing_eagerly_outside_functions()
        self._build(builder, gradients)

    def _build(self, builder: Builder, gradients: bool) -> None:
        recipe, op_def = self._case.recipe, _op_def(self._case.op_type)
        self.inputs, self.attrs = self._arguments(op_def, recipe)
        named = zip(op_def.input_arg, self.inputs, strict=True)
        xs = [
            (arg.name, x) for arg, value in named for x in listed(value) if is_continuous(x.dtype)
        ]
        tape = tf.GradientTape() if gradients and tf.executing_eagerly() else None
        with tape or contextlib.nullcontext():
            if tape:
                tape.watch([x for _, x in xs])
            self.op, self.outputs = self._add(op_def, self.inputs, self.attrs, builder)
        if self.op is not None:  # read now, since `tf.gradients` adds to a loop's node
            self.node_inputs = [tensor.name for tensor in self.op.inputs]
            self.node_attrs = {a.name: plain(self.op.get_attr(a.name)) for a in op_def.attr}
        if recipe.get("compare") != "nothing":
            self._observe("", op_def, self.outputs)
        for index, step in enumerate(recipe.get("then", ())):
            if isinstance(step, str):
                self._observe(f"{step}[{index}].", _op_def(step), self.step(step, before=[]))
            else:
                with tf.control_dependencies(self._last):
                    results = tf.nest.flatten(step(self, *self.outputs))
                self.observed |= {f"effect {index}.{i}": t for i, t in enumerate(results)}
        with tf.control_dependencies(self._last):
            for index, (handle, dtype) in enumerate(self._variables):
                self.observed[f"variable {index}"] = _read(handle, dtype)
        for name in recipe.get("unset", ()):
            self.observed.pop(name, None)
        if gradients:
            self._differentiate(xs, tape)
        self.targets = [] if self.op is None else [self.op, *self._last]

    # For recipes.

    def step(self, op_type: str, /, **values: object) -> list[Any]:
        """Adds an op on its own recipe, and returns its outputs."""
        op_def = _op_def(op_type)
        inputs, attrs = self._arguments(op_def, recipe_for(op_type) | values, helper=True)
        return self._add(op_def, inputs, attrs, reference.build)[1]

    def made(self, op_type: str, values: Mapping[str, Any]) -> list[Any]:
        known = None if values else self._made.get(op_type)
        return known or self.step(op_type, **values)

    def input_of(self, op_type: str, argument: str) -> Any:
        self.made(op_type, {})
        return self._given[op_type][argument]

    def random(self, shape: Sequence[int], low: float = 0.1, high: float = 0.9) -> Array:
        dtype = self.dtype if self._arg[1] in (tf.resource, tf.variant) else self._arg[1]
        return variants.random_array(self._random, dtype, shape, low, high)

    def variable(self, value: object) -> tf.Tensor:
        initial = self._tensor(value)
        if self._arg[0].is_ref:
            handle = tf.raw_ops.VariableV2(shape=initial.shape, dtype=initial.dtype)
            self._last = [*self._last, tf.raw_ops.Assign(ref=handle, value=initial).op]
        else:
            name = f"variable{next(self._numbers)}{self._suffix}"
            handle = tf.raw_ops.VarHandleOp(
                dtype=initial.dtype, shape=initial.shape, shared_name=name
            )
            self._last += listed(tf.raw_ops.AssignVariableOp(resource=handle, value=initial))
        if self._case.recipe.get("compare") != "nothing":
            self._variables.append((handle, initial.dtype))
        return handle

    def path(self, name: str, content: bytes | None = None) -> str:
        file = self._folder / name
        if content is not None and not (file.exists() and file.read_bytes() == content):
            file.write_bytes(content)
        return str(file)

    # Building.

    def _add(
        self, op_def: OpDef, inputs: list[Any], attrs: dict[str, Any], builder: Builder
    ) -> reference.Built:
        with tf.control_dependencies(self._last):
            op, outputs = builder(op_def, inputs, attrs, op_def.name.replace(">", ""))
        self._last = listed(op)
        self.has_ref |= reference.signature(op_def).has_ref
        self.has_state |= op_def.is_stateful
        self._made[op_def.name] = outputs
        self._given[op_def.name] = {
            a.name: x for a, x in zip(op_def.input_arg, inputs, strict=True)
        }
        return op, outputs

    def _arguments(
        self, op_def: OpDef, recipe: Mapping[str, Any], helper: bool = False
    ) -> tuple[list[Any], dict[str, Any]]:
        outer = self._arg
        for earlier in recipe.get("before", ()):
            self.step(earlier)
        varied = self._case.varied and not helper
        types = variants.type_attrs(op_def, self.dtype, varied)
        types |= {name: self._call(recipe[name]) for name in types if name in recipe}
        inputs = [self._input(arg, recipe, types) for arg in op_def.input_arg]
        attrs = {}
        for attr in op_def.attr:
            if attr.name in reference.signature(op_def).inferred_attrs:
                continue
            if attr.name in recipe:
                attrs[attr.name] = tf.nest.map_structure(self._call, recipe[attr.name])
            elif attr.name in types and (varied or not attr.HasField("default_value")):
                attrs[attr.name] = types[attr.name]
            elif not attr.HasField("default_value"):
                attrs[attr.name] = variants.required(attr, varied)
            elif varied and attr.name not in recipe.get("fixed", ()):
                attrs |= variants.away_from_default(attr)
        if missing := [name for name, value in attrs.items() if value is NotImplemented]:
            raise NoValueError(f"no value for the attr {missing[0]!r}")
        for name in _RESOURCE_NAMES:
            if attrs.get(name):
                attrs[name] += self._suffix
        self._arg = outer
        return inputs, attrs

    def _input(
        self, arg: OpDef.ArgDef, recipe: Mapping[str, Any], types: Mapping[str, tf.DType]
    ) -> tf.Tensor | list[tf.Tensor]:
        dtype = tf.as_dtype(arg.type) if arg.type else types.get(arg.type_attr, self.dtype)
        is_list = arg.number_attr or arg.type_list_attr
        if arg.name in recipe:
            value = recipe[arg.name]
        elif dtype in (tf.resource, tf.variant) or (arg.is_ref and dtype == tf.string):
            raise NoValueError(f"no value for the input {arg.name!r}")
        else:
            value = variable(3, 3) if arg.is_ref else rand(3, 3)

        def resolve(item: object) -> tf.Tensor:
            self._arg = arg, dtype
            return self._tensor(self._call(item), dtype)

        if is_list and callable(value):  # one recipe for each of two tensors
            value = [value, value]
        return [resolve(item) for item in value] if is_list else resolve(value)

    def _call(self, value: object) -> object:
        """A callable in a recipe is a function of the trial, unless it is a `tf.function`."""
        if callable(value) and not isinstance(value, tf.types.experimental.Callable):
            return value(self)
        return value

    def _tensor(self, value: object, dtype: tf.DType | None = None) -> tf.Tensor:
        if isinstance(value, tf.Tensor):
            return value
        is_data = isinstance(value, np.ndarray | np.generic)
        array = np.asarray(value) if is_data else variants.literal_array(value, dtype)
        kind = tf.as_dtype(array.dtype)
        if array.ndim and (is_data or is_continuous(kind)):
            return self._feed(array, kind)
        return tf.constant(array, kind)

    def _observe(self, prefix: str, op_def: OpDef, outputs: list[Any]) -> None:
        for arg, value in zip(op_def.output_arg, outputs, strict=True):
            for index, tensor in enumerate(listed(value)):
                dtype = tensor.dtype.base_dtype
                if dtype in (tf.resource, tf.variant) or (arg.is_ref and dtype == tf.string):
                    continue  # handles, which only later ops can show to be right
                label = f"{prefix}{arg.name}" + (f"[{index}]" if isinstance(value, list) else "")
                self.observed[label] = tensor

    def _differentiate(self, xs: list[tuple[str, tf.Tensor]], tape: tf.GradientTape | None) -> None:
        ys = [y for y in tf.nest.flatten(self.outputs) if is_continuous(y.dtype)]
        if not (xs and ys):
            return
        differentiate = tape.gradient if tape else tf.gradients
        found = differentiate(ys, [x for _, x in xs], [variants.weights_for(y) for y in ys])
        for index, ((name, _), gradient) in enumerate(zip(xs, found, strict=True)):
            if gradient is not None:
                self.observed[f"gradient {index} ({name})"] = tf.convert_to_tensor(gradient)


class GraphTrial(Trial):
    """In a graph of its own, with static shapes."""

    op: tf.Operation

    def __init__(self, case: Case, builder: Builder, folder: Path, gradients: bool) -> None:
        self.graph = tf.Graph()
        self.feeds: dict[tf.Tensor, Array] = {}
        self.data: list[tuple[Array, tf.DType]] = []
        with self.graph.as_default():
            super().__init__(case, builder, folder, gradients, self._placeholder)

    def _placeholder(self, array: Array, dtype: tf.DType) -> tf.Tensor:
        self.data.append((array.copy(), dtype))  # the op may write to its feed
        if not is_continuous(dtype):
            return tf.constant(array, dtype)
        # Floats are fed, so that no optimiser computes the op ahead, on another device.
        tensor = tf.compat.v1.placeholder(dtype, array.shape)
        self.feeds[tensor] = array
        return tensor


def _op_def(op_type: str) -> OpDef:
    op_def = op_registry.op_def(op_type)
    if op_def is None:
        raise NoValueError(f"this TensorFlow has no {op_type}")
    return op_def


def _read(handle: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if handle.dtype == tf.resource:
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
    return tf.raw_ops.Identity(input=handle)
