"""Ways to evaluate one Python function of tensors, and to run code in a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops.extensions.reference import NumpyCase
from tfops.runtime import registry
from tfops.verify import accessors

ROOT = Path(__file__).resolve().parent.parent


def numpy_cases(family, seed=0):
    """Without the large ones, on which differences for each element would take hours."""
    ops = [op for op in registry.extended_ops() if op.family == family]
    cases = [case for op in ops for case in op.extension.cases(seed) if isinstance(case, NumpyCase)]
    return [case for case in cases if sum(x.size for x in case.arrays) < 2000]


RISC_CASES = numpy_cases("risc")
VISION_CASES = numpy_cases("vision")


def first_output(case):
    """A function from a case's flat inputs to the op's first output."""

    def build(*flat):
        inst = registry.binding_of(case.op_type)(*case.with_arrays(flat), **case.attrs)
        return tf.nest.flatten(accessors.outputs(inst))[0]

    return build


def _tensors(result):
    return tf.nest.map_structure(lambda t: t if t is None else tf.convert_to_tensor(t), result)


def _numpy(result):
    return tf.nest.map_structure(lambda t: t if t is None else t.numpy(), result)


def _taped(function):
    def gradients(*inputs):
        floats = [x for x in inputs if x.dtype.is_floating or x.dtype.is_complex]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            result = _tensors(function(*inputs))
        return tape.gradient(result, floats)

    return gradients


class Eager:
    def __call__(self, function, *arrays):
        return _numpy(_tensors(function(*map(tfops.constant, arrays))))

    def gradients(self, function, *arrays):
        """Of the sum of the result, for each floating-point input."""
        return self(_taped(function), *arrays)


class Function(Eager):
    def __init__(self, **options):
        self.options = options

    def __call__(self, function, *arrays):
        traced = tf.function(lambda *xs: _tensors(function(*xs)), autograph=False, **self.options)
        return _numpy(traced(*map(tfops.constant, arrays)))


class Graph:
    def __init__(self, shape=np.shape):
        self.shape = shape

    def __call__(self, function, *arrays):
        dtypes = [tfops.constant(array).dtype for array in arrays]
        with tf.Graph().as_default():
            inputs = [
                tfops.placeholder(d, self.shape(a)) for d, a in zip(dtypes, arrays, strict=True)
            ]
            return tfops.run(_tensors(function(*inputs)), dict(zip(inputs, arrays, strict=True)))

    def gradients(self, function, *arrays):
        def symbolic(*inputs):
            floats = [x for x in inputs if x.dtype.is_floating or x.dtype.is_complex]
            return tf.gradients(_tensors(function(*inputs)), floats)

        return self(symbolic, *arrays)


MODES = {"eager": Eager(), "graph": Graph(), "function": Function()}
UNKNOWN_SIZES = Graph(lambda array: [None] * np.ndim(array))
UNKNOWN_RANK = Graph(lambda array: None)
XLA = Function(jit_compile=True)


def python(*arguments, cwd=ROOT, **variables):
    """Runs this Python on the checkout, to its end. None unsets a variable."""
    merged = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    environment = {name: value for name, value in merged.items() if value is not None}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=900,
    )


def complaints(process):
    """Its standard error, less the banner that TensorFlow prints on import where oneDNN is on."""
    banner = ("oneDNN custom operations are on", "before absl::InitializeLog()")
    banner += ("Unable to register cu",)  # from TensorFlow 2.18
    return [line for line in process.stderr.splitlines() if not any(b in line for b in banner)]


def needs_private_network():
    probe = ["unshare", "--net", "--map-root-user", "true"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("there is no private network here to keep TensorFlow's servers on loopback")


def attrs(**fields):
    """A node's attrs from dicts, which protobuf 5 does not take for the values of a map."""
    return {key: tf.compat.v1.AttrValue(**value) for key, value in fields.items()}


def build_wheel(project):
    """As pip would, but with the setuptools that is installed here."""
    program = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    process = python("-c", program, cwd=project)
    assert process.returncode == 0, process.stderr
    return next((project / "dist").glob("*.whl"))
