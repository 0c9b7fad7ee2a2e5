"""The vision ops against results recorded from torch, in the folder that TFOPS_VECTORS names.

Each `<op>.npz` there has keys `<case>/<array>`: the inputs by argument name, `attrs` (JSON),
`out`, and for floats `out_grad` and `grad_<input>`.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support import MODES, UNKNOWN_SIZES
from tfops import ops

pytestmark = pytest.mark.slow

FOLDER = os.environ.get("TFOPS_VECTORS")
FILES = ["deform_conv2d", "grid_sample", "grid_sample_3d", "roi_align", "unfold"]
FILES += ["upsample_linear", "upsample_nearest2d", "upsample_scaled"]
INPUTS = ["x", "input", "grid", "boxes", "offset", "weight", "mask", "bias"]


def cases():
    if not FOLDER:
        yield pytest.param(None, None, marks=pytest.mark.skip("TFOPS_VECTORS is not set"))
        return
    for file in FILES:
        op = file.replace("scaled", "nearest2d").removesuffix("_3d")
        grouped = {}
        for key, array in np.load(Path(FOLDER, f"{file}.npz")).items():
            case, name = key.split("/")
            grouped.setdefault(case, {})[name] = array
        yield from (
            pytest.param(op, arrays, id=f"{file}-{case}") for case, arrays in grouped.items()
        )


def assert_matches(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = {"float32": 2e-5, "float64": 1e-11}.get(expected.dtype.name)
    if tolerance is None:
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(initial=1))


@pytest.mark.parametrize(("op", "arrays"), list(cases()))
def test_recorded_case(op, arrays):
    names = [name for name in INPUTS if name in arrays]
    attrs = json.loads(arrays["attrs"].item())

    def value_and_gradients(*inputs):
        if "weight" in names:  # the one shape that must be known
            inputs[2].set_shape(arrays["weight"].shape)
        if "out_grad" not in arrays:
            return [getattr(ops, op)(*inputs, **attrs).out()]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            out = getattr(ops, op)(**dict(zip(names, inputs, strict=True)), **attrs).out()
        return [out, *tape.gradient(out, inputs, tf.constant(arrays["out_grad"]))]

    slopes = [arrays.get(f"grad_{n}", np.zeros_like(arrays[n])) for n in names]  # boxes have none
    expected = [arrays["out"], *slopes * ("out_grad" in arrays)]
    # With unknown sizes XLA fuses the nodes; compiling for every case would take minutes.
    for mode in [MODES["eager"], UNKNOWN_SIZES][: 2 if arrays["out"].size % 5 == 0 else 1]:
        results = mode(value_and_gradients, *(arrays[name] for name in names))
        for actual, wanted in zip(results, expected, strict=True):
            assert_matches(actual, wanted)
