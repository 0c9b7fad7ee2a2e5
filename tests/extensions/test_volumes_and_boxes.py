"""What `grid_sample` on volumes, `upsample_linear` and `roi_align` do beyond their cases."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import MODES, UNKNOWN_SIZES, XLA
from tfops import layers, ops
from tfops.extensions.vision import grid_sample, roi_align, upsample_linear

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
EVERY_MODE = pytest.mark.parametrize(
    "run", [MODES["eager"], UNKNOWN_SIZES, XLA], ids=["eager", "open sizes", "XLA"]
)
pool = functools.partial(ops.roi_align, output_size=2)
doubled = functools.partial(ops.upsample_linear, scale=2)


def draw(*shape):
    return RANDOM.uniform(-1, 1, shape).astype("f")


@EVERY_MODE
@pytest.mark.parametrize(
    ("call", "shapes", "expected"),
    [
        (ops.grid_sample, [(0, 2, 3, 3, 3), (0, 1, 2, 2, 3)], (0, 2, 1, 2, 2)),
        (ops.grid_sample, [(1, 2, 3, 3, 3), (1, 0, 2, 2, 3)], (1, 2, 0, 2, 2)),
        (doubled, [(0, 2, 3, 3)], (0, 2, 6, 6)),
        (doubled, [(2, 0, 3)], (2, 0, 6)),
        (pool, [(1, 2, 3, 3), (0, 5)], (0, 2, 2, 2)),
        (pool, [(0, 2, 3, 3), (0, 5)], (0, 2, 2, 2)),
    ],
)
def test_empty_inputs(run, call, shapes, expected):
    arrays = [draw(*shape) for shape in shapes]
    assert run(call, *arrays).shape == expected
    slopes = run.gradients(call, *arrays)
    assert [slope.shape for slope in slopes] == shapes
    assert not any(slope.any() for slope in slopes)


@EVERY_MODE
def test_boxes_of_any_size_and_an_infinite_pixel_elsewhere(run, monkeypatch):
    monkeypatch.setattr(roi_align, "_TURN", 100)  # so that a box's samples span several turns
    x, boxes = (
        draw(2, 3, 6, 7),
        np.float32([[0, -90, -70, 60, 80], [0, 1, 1, 3, 2], [0, 9, 9, 20, 20]]),
    )
    expected = roi_align.reference(x, boxes, output_size=(2, 2))
    x[1] = np.inf
    np.testing.assert_allclose(run(pool, x, boxes), expected, 1e-4, 1e-7)
    wild = run(pool, x, np.float32([[0, -1e9, -1e9, 1e9, 1e9], [0, 0, np.nan, 2, 2]]))
    assert np.all(abs(wild[0]) < 1e-12)
    assert np.isnan(wild[1]).all()


@pytest.mark.parametrize("index", [2, -1, 0.5, np.nan])
def test_a_wrong_batch_index(index):
    arrays = draw(2, 1, 3, 3), np.float32([[1, 0, 0, 2, 2], [index, 0, 0, 2, 2]])
    with pytest.raises(tfops.Error, match=r"box 1 has the batch index .* but 'x' has 2 images"):
        pool(*arrays)
    with pytest.raises(Exception, match="batch_index_that_is_not_among_the_images"):
        UNKNOWN_SIZES(pool, *arrays)
    assert np.isnan(XLA(pool, *arrays)).all((1, 2, 3)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ops.grid_sample(draw(1, 1, 2), draw(1, 1, 1)), "rank 4 for images, or 5"),
        (
            lambda: ops.grid_sample(draw(1, 1, 2, 2, 2), draw(1, 1, 1, 3)),
            "'grid': must have rank 5",
        ),
        (lambda: ops.grid_sample(draw(1, 1, 2, 2, 2), draw(1, 1, 1, 1, 2)), r"\(x, y, z\)"),
        (lambda: doubled(draw(2, 2)), "rank 3, 4 or 5"),
        (lambda: ops.upsample_linear(draw(1, 1, 2, 2, 2), scale=[2, 2]), "or 3 for the axes"),
        (lambda: ops.upsample_linear(draw(1, 1, 2), [2, 2]), r"'size': must be \[1\]"),
        (lambda: ops.upsample_linear(draw(1, 1, 2), [0]), "'size' must give .* at least 1"),
        (lambda: ops.upsample_linear(draw(1, 1, 2), scale=0.4), "'scale' must give"),
        (lambda: ops.upsample_linear(draw(1, 1, 2)), "got neither"),
        (lambda: pool(draw(1, 1, 2, 2), draw(5)), "'boxes': must have rank 2"),
        (lambda: pool(draw(1, 1, 2, 2), draw(0, 5), output_size=1.5), "must be whole"),
        (lambda: pool(draw(1, 1, 2, 2), draw(0, 5), output_size=0), "at least 1"),
        (
            lambda: layers.UpsampleLinear(size=(2, 2)).compute_output_shape((1, 3, 1)),
            "'size': must be",
        ),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(tfops.Error, match=words):
        call()


def test_one_size_serves_all_axes():
    x = draw(1, 2, 3, 4, 5)
    np.testing.assert_array_equal(ops.upsample_linear(x, 6), ops.upsample_linear(x, [6, 6, 6]))


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_the_layers_compute_and_survive_saving(policy, tmp_path):
    arrays = [draw(2, 3, 4, 5, 2), draw(2, 2, 2, 3, 3), draw(2, 6, 7, 3)]
    arrays.append(np.float32([[1, 0.3, 1, 9, 7], [0, 2, 2, 8, 11]]))
    volume, grid, image, boxes = inputs = [keras.Input(x.shape[1:]) for x in arrays]
    outputs = [
        layers.GridSample(dtype=policy)([volume, grid]),
        layers.UpsampleLinear(scale=1.5, dtype=policy)(volume),
        layers.RoiAlign((2, 3), spatial_scale=0.5, dtype=policy)([image, boxes]),
    ]
    keras.Model(inputs, outputs).save(tmp_path / "m.keras")
    found = keras.models.load_model(tmp_path / "m.keras")(arrays)
    volume, image = (np.moveaxis(x, -1, 1) for x in arrays[::2])
    expected = [
        grid_sample.reference(volume, arrays[1]),
        upsample_linear.reference(volume, scale=(1.5,)),
        roi_align.reference(image, arrays[3], output_size=(2, 3), spatial_scale=0.5),
    ]
    for symbolic, value, wanted in zip(outputs, found, expected, strict=True):
        assert (symbolic.shape[1:], value.dtype) == (value.shape[1:], policy.removeprefix("mixed_"))
        atol = 1e-5 if policy == "float32" else 2e-2
        np.testing.assert_allclose(tf.cast(value, "float32"), np.moveaxis(wanted, 1, -1), atol=atol)
