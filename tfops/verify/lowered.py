"""Holds the binding of a lowered op to a NumPy implementation, on one case."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import Error
from tfops.verify import accessors, compare
from tfops.verify.compare import MismatchError
from tfops.verify.running import Target, first_line, run_on, run_plainly

_STEP = 1e-4  # of the central differences


@dataclass(frozen=True)
class NumpyCase:
    """`reference` takes the inputs, in double precision, and returns the output or a tuple."""

    op_type: str
    reference: Callable[..., Any]
    inputs: Sequence[Any]  # an array for each argument, or a list of arrays
    attrs: Mapping[str, Any] = field(default_factory=dict)
    differentiable: bool = True

    def __str__(self) -> str:
        return "-".join([self.op_type, *(str(v) for v in self.attrs.values() if not callable(v))])

    @property
    def arrays(self) -> list[Any]:
        return tf.nest.flatten(self.inputs)  # type: ignore[no-any-return]

    def with_arrays(self, flat: Sequence[Any]) -> list[Any]:
        """Groups replacements for `arrays` as `inputs` are grouped."""
        return list(tf.nest.pack_sequence_as(self.inputs, flat))

    def in_dtype(self, dtype: tf.DType) -> NumpyCase:
        """The same case with its real and complex inputs in this precision."""
        kinds = {"f": dtype, "c": tf.complex128 if dtype == tf.float64 else tf.complex64}
        flat = [x.astype(kinds[x.dtype.kind].as_numpy_dtype) if x.dtype.kind in kinds else x
                for x in self.arrays]  # fmt: skip
        return replace(self, inputs=self.with_arrays(flat))

    def expected(self, flat: Sequence[Any] | None = None) -> list[Any]:
        result = self.reference(*self.with_arrays([_widen(x) for x in flat or self.arrays]))
        return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]

    def numeric_gradients(self, weights: Sequence[Any]) -> Iterator[Any]:
        """Of the weighted sum of the outputs. For a complex input it is d/dre + i d/dim."""

        def loss(position: int, index: tuple[int, ...], step: complex) -> float:
            flat = [_widen(x) for x in self.arrays]
            flat[position][index] += step
            terms = zip(self.expected(flat), weights, strict=True)
            return float(sum(np.sum(np.real(output * weight)) for output, weight in terms))

        for position, x in enumerate(map(_widen, self.arrays)):
            if x.dtype.kind in "fc":
                gradient = np.zeros_like(x)
                units = [1, 1j] if x.dtype.kind == "c" else [1]
                for index, unit in itertools.product(np.ndindex(x.shape), units):
                    rise = loss(position, index, _STEP * unit) - loss(
                        position, index, -_STEP * unit
                    )
                    gradient[index] += unit * rise / (2 * _STEP)
                yield gradient


def check(case: NumpyCase, target: Target, binding: Callable[..., Any]) -> bool:
    """Returns whether gradients were compared too. Raises MismatchError."""
    try:
        return _check(case, target, binding)
    except (MismatchError, Error, tf.errors.OpError, LookupError) as error:
        shown = tf.nest.map_structure(lambda x: f"{x.dtype}{list(x.shape)}", list(case.inputs))
        attrs = [f"{k}={'<function>' if callable(v) else repr(v)}" for k, v in case.attrs.items()]
        call = f"{binding.__name__}({', '.join([*map(str, shown), *attrs])})"
        raise MismatchError(f"{call}: {first_line(error)}") from error


def _check(case: NumpyCase, target: Target, binding: Callable[..., Any]) -> bool:
    expected = case.expected()
    random = np.random.default_rng(0)
    weights = [random.integers(1, 5, output.shape) / 2 for output in expected]
    with tf.Graph().as_default() as graph:
        tensors = [_tensor(x) for x in case.arrays]
        feeds = {t: x for t, x in zip(tensors, case.arrays, strict=True) if _is_continuous(t)}
        inst = binding(*case.with_arrays(tensors), **case.attrs)
        accessors.check_inputs(inst, case.with_arrays(tensors))
        _check_attrs(inst, case.attrs)
        outputs = tf.nest.flatten(accessors.outputs(inst))
        fetches = {f"output {index}": output for index, output in enumerate(outputs)}
        if len(outputs) != len(expected):
            raise MismatchError(f"gave {len(outputs)} outputs, expected {len(expected)}")
        if case.differentiable and feeds:
            fetches |= _gradients(outputs, weights, list(feeds))
            expected += case.numeric_gradients(weights)
    actual = run_plainly(graph, fetches, [], feeds)
    coarsest = max((compare.tolerance(x.dtype) for x in feeds.values()), default=0.0)
    for (label, tensor), wanted in zip(fetches.items(), expected, strict=True):
        if not tensor.shape.is_compatible_with(wanted.shape):
            raise MismatchError(f"{label} has static shape {tensor.shape}, but is {wanted.shape}")
        allowed = compare.tolerance(tensor.dtype.as_numpy_dtype)
        # Differences are themselves inexact.
        floor = max(coarsest, 1e-6 if label.startswith("gradient") else 0)
        compare.same_array(label, actual[label], wanted, allowed and max(allowed, floor))
    if target.is_special:
        compare.same_elsewhere(run_on(target, graph, fetches, [], feeds), actual, str(target))
    return len(fetches) > len(outputs)


def _check_attrs(inst: Any, attrs: Mapping[str, Any]) -> None:
    """Also holds the outputs to the dtypes that the definition declares."""
    keys = {name: key for key, name in accessors.attr_accessors(inst._signature).items()}
    for name, value in attrs.items():
        got = accessors.plain(getattr(inst, name)())
        spec = inst._signature.attrs[keys[name]]
        if spec.kind != "func" and got != accessors.plain(
            spec.decode(spec.encode(spec.check(value)))
        ):
            raise MismatchError(f"attr {name!r} is {got!r}, expected {value!r}")
    read = accessors.attrs(inst)
    for arg, value in zip(inst._signature.outputs.all, accessors.outputs(inst), strict=True):
        declared = arg.dtype or read[arg.type_attr or arg.type_list_attr]
        found = [tensor.dtype for tensor in accessors.listed(value)]
        if found != (declared if arg.type_list_attr else [declared] * len(found)):
            raise MismatchError(f"{arg.name}() has dtype {found}, expected {declared}")


def _gradients(
    outputs: Sequence[tf.Tensor], weights: Sequence[Any], inputs: list[tf.Tensor]
) -> dict[str, tf.Tensor]:
    pairs = [(y, w) for y, w in zip(outputs, weights, strict=True) if _is_continuous(y)]
    seeds = [tf.constant(weight.astype(y.dtype.as_numpy_dtype)) for y, weight in pairs]
    found = tf.gradients([y for y, _ in pairs], inputs, seeds, unconnected_gradients="zero")
    return {f"gradient {index}": tf.convert_to_tensor(g) for index, g in enumerate(found)}


def _tensor(x: Any) -> tf.Tensor:
    continuous = _widen(x).dtype.kind in "fc"
    return tf.compat.v1.placeholder(x.dtype, x.shape) if continuous else tf.constant(x)


def _is_continuous(tensor: tf.Tensor) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def _widen(x: Any) -> Any:
    """A copy, with floats in double precision."""
    wide = compare.tolerance(x.dtype) and (complex if x.dtype.kind == "c" else float)
    return np.array(x, wide or x.dtype)
