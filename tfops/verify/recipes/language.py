"""The language of recipes.

A recipe gives values for inputs and attrs by name, for all ops that its patterns match. An op
takes those names that it has, and a later recipe overrides an earlier one. A value is

- a Python literal, which takes the argument's dtype; a numpy array, which keeps its own;
- a function of the `Trial`, such as `rand(2, 3)`, `variable(3)` or `made("FIFOQueueV2")`;
- for a list argument, a list of those, or one function for each of two tensors.

These names are not arguments:

    before     ops to run first, each on its own recipe
    then       ops, or functions of the trial and the outputs, whose results show the op's
               effect; the `before` of such an op is left out
    tries      the dtypes to try
    never      names of dtypes for which the kernel ends the process, or returns garbage
    not_in     the modes in which TensorFlow's own op cannot run, where trying would not show it
    fixed      attrs that must stay at their defaults
    compare    "shapes" for values that are left to chance, "nothing" for an output not to be read
    portable   False if other devices may rightly give other values, as for random numbers
    unset      outputs that the kernel may leave uninitialised, or that are each device's own
    rewritten  True for an op with no kernel, which TensorFlow replaces before it runs
    why_not    the reason why the op is not to be run: its kind, a colon, and the details
"""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.runtime import registry

Value = Callable[[Any], Any]

_recipes: list[tuple[list[str], dict[str, Any]]] = []


def given(patterns: str, /, **values: Any) -> None:
    """`patterns` are globs of op names, or `@family`, separated by spaces."""
    _recipes.append((patterns.split(), values))


@functools.cache
def recipe_for(op_type: str) -> dict[str, Any]:
    family = "@" + registry.describe(op_type).family
    merged: dict[str, Any] = {}
    for patterns, values in _recipes:
        if any(p == family or fnmatch.fnmatchcase(op_type, p) for p in patterns):
            merged |= values
    return merged


def rand(*shape: int, low: float = 0.1, high: float = 0.9) -> Value:
    """Seeded random values of the argument's dtype. Integers are 1 to 9."""
    return lambda trial: trial.random(shape, low, high)


def variable(*shape: int) -> Value:
    """A random variable, as a ref or a handle, which is read again at the end."""
    return lambda trial: trial.variable(trial.random(shape))


def made(op_type: str, output: int = 0, /, **values: Any) -> Value:
    """An output of the latest op of this type; with none yet, or with `values`, of a new one."""
    return lambda trial: trial.made(op_type, values)[output]


def input_of(op_type: str, argument: str) -> Value:
    """An input of the latest op of this type; with none yet, of a new one."""
    return lambda trial: trial.input_of(op_type, argument)


def on_output(op_type: str, argument: str, /, **values: Any) -> Callable[..., Any]:
    """For `then`: another op, with the first output of the op under test as this argument."""
    return lambda trial, output, *_: trial.step(op_type, before=[], **{argument: output}, **values)


def on_input(op_type: str, argument: str) -> Callable[..., Any]:
    """For `then`: another op, with the first input of the op under test as this argument."""
    return lambda trial, *_: trial.step(op_type, before=[], **{argument: trial.inputs[0]})


def then(op_type: str, /, **values: Any) -> Callable[..., Any]:
    """For `then`: another op, with these values and without its `before`."""
    return lambda trial, *_: trial.step(op_type, before=[], **values)


def function(python: Callable[..., Any], *specs: Any) -> Value:
    """A ConcreteFunction. A spec is a dtype, for a scalar, or a TensorSpec."""
    signature = [
        spec if isinstance(spec, tf.TypeSpec) else tf.TensorSpec([], spec) for spec in specs
    ]
    return lambda _: tf.function(python, autograph=False).get_concrete_function(*signature)


def path(name: str, content: bytes | None = None) -> Value:
    """A path in the trial's scratch folder, of a file with `content` if that is given."""
    return lambda trial: trial.path(name, content)


def main_dtype(trial: Any) -> tf.DType:
    return trial.dtype


def main_dtypes(trial: Any) -> list[tf.DType]:
    return [trial.dtype]
