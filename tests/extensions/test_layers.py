"""The Keras layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import layers, ops
from tfops.extensions.vision import deform, grid_sample, unfold, upsample

RANDOM = np.random.default_rng(0)


def model_of(data_format, **options):
    def image(channels):
        last = data_format == "channels_last"
        return keras.Input((None, None, channels) if last else (channels, None, None))

    inputs = [image(4), image(16), image(8)]
    out = layers.DeformConv2d(
        6, 2, stride=(2, 1), padding=1, weight_groups=2, offset_groups=2, name="deform",
        bias_initializer="ones", data_format=data_format, **options,
    )(inputs)  # fmt: skip
    out = layers.UpsampleNearest2d(scale=2, data_format=data_format, **options)(out)
    out = layers.UpsampleNearest2d(size=(5, 7), data_format=data_format, **options)(out)
    return keras.Model(inputs, layers.Unfold(2, 3, 2, **options)(out))


def data(order):
    shapes = [(2, 4, 4, 3), (2, 16, 3, 4), (2, 8, 3, 4)]
    arrays = [RANDOM.normal(size=shape).astype(np.float32) for shape in shapes]
    return arrays, [array.transpose(order) for array in arrays]


@pytest.mark.parametrize(
    ("data_format", "order", "shape"),
    [("channels_first", (0, 1, 2, 3), (None, 6, 2, 7, 3)),
     ("channels_last", (0, 2, 3, 1), (None, 5, 3, 6, 3))],
)  # fmt: skip
def test_layers_compute_train_and_survive_saving(tmp_path, data_format, order, shape):
    model = model_of(data_format)
    (x, offset, mask), inputs = data(order)
    kernel, bias = model.get_layer("deform").get_weights()
    expected = deform.reference(
        x, offset, kernel.transpose(3, 2, 0, 1), mask, bias,
        stride=(2, 1), padding=(1, 1), weight_groups=2, offset_groups=2,
    )  # fmt: skip
    expected = upsample.reference(upsample.reference(expected, scale=(2, 2)), (5, 7))
    expected = unfold.reference(expected.transpose(order), dim=2, size=3, step=2)
    assert model.output_shape == shape
    np.testing.assert_allclose(model(inputs), expected, atol=1e-5)

    model.compile(keras.optimizers.SGD(0.1), "mse")
    first, second = (model.train_on_batch(inputs, np.zeros_like(expected)) for _ in range(2))
    assert second < first
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras")(inputs), model(inputs)
    )


def test_mixed_precision():
    model = model_of("channels_first", dtype="mixed_float16")
    assert model(data((0, 1, 2, 3))[1]).dtype == "float16"
    assert model.weights[0].dtype == "float32"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: layers.DeformConv2d(4, 0), "'kernel_size'"),
        (lambda: layers.DeformConv2d(4, 1, weight_groups=3), "'weight_groups'"),
        (lambda: layers.DeformConv2d(4, 1, data_format="NCHW"), "'data_format'"),
        (lambda: layers.DeformConv2d(4, 1)(keras.Input((4, 4, 2))), r"\[x, offset\]"),
        (layers.UpsampleNearest2d, "'size' and 'scale'"),
    ],
)
def test_bad_layers(call, words):
    with pytest.raises(tfops.Error, match=words):
        call()


@pytest.mark.parametrize(
    "layer",
    [
        layers.Unfold(1, 2, 1),
        layers.UpsampleNearest2d(scale=(2, 3)),
        layers.UpsampleNearest2d(size=(5, 2), data_format="channels_first"),
    ],
)
def test_in_time_distributed(layer):
    x = np.random.default_rng(0).random((2, 3, 4, 4, 2), np.float32)
    model = keras.Sequential([keras.Input((3, 4, 4, 2)), keras.layers.TimeDistributed(layer)])
    expected = np.stack([layer(x[:, step]) for step in range(3)], 1)
    assert model.output_shape == (None, *expected.shape[1:])
    np.testing.assert_array_equal(model(x), expected)


def test_another_back_end_is_named(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(tfops.Error, match=r"Unfold: .* Keras runs on jax; set KERAS_BACKEND"):
        layers.Unfold(1, 2, 1)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["first", "last"])
def test_grid_sample_and_a_fractional_scale_survive_saving(tmp_path, order):
    data_format = "channels_first" if order[1] == 1 else "channels_last"
    x, grid = (
        np.float32(RANDOM.normal(size=(2, 3, 10, 4))),
        np.float32(RANDOM.normal(size=(2, 5, 6, 2))),
    )
    inputs = [keras.Input(x.transpose(order).shape[1:]), keras.Input(grid.shape[1:])]
    larger = layers.UpsampleNearest2d(scale=(0.7, 2.5), exact=True, data_format=data_format)(
        inputs[0]
    )
    out = layers.GridSample(padding_mode="border", data_format=data_format)([larger, inputs[1]])
    keras.Model(inputs, [larger, out]).save(tmp_path / "m.keras")
    expected = [upsample.reference(x, scale=(0.7, 2.5), exact=True)]
    expected.append(grid_sample.reference(expected[0], grid, padding_mode="border"))
    found = keras.saving.load_model(tmp_path / "m.keras")([x.transpose(order), grid])
    for symbolic, a, b in zip([larger, out], found, expected, strict=True):
        assert symbolic.shape[1:] == a.shape[1:]
        np.testing.assert_allclose(a, b.transpose(order), atol=1e-5)
    with pytest.raises(tfops.Error, match="GridSample: argument 'grid'"):
        layers.GridSample(data_format=data_format)([inputs[0], keras.Input((5, 6, 3))])


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float16"])
def test_positions_stay_float32_under_16_bits(policy):
    width = 2000
    stripes = np.float32(np.arange(width) % 2).reshape(1, 1, width, 1)
    grid = np.zeros((1, 1, width, 2), np.float32)
    grid[..., 0] = (2 * np.arange(width) + 1) / width - 1
    sampled = layers.GridSample(dtype=policy)([stripes, grid])
    assert sampled.dtype == policy.removeprefix("mixed_")
    np.testing.assert_allclose(tf.cast(sampled, tf.float32), stripes, atol=1e-3)

    offset = np.zeros((1, 1, width, 2), np.float32)
    offset[..., 1] = 1001.25 - np.arange(width)  # every pixel looks a quarter past a 1
    layer = layers.DeformConv2d(1, 1, kernel_initializer="ones", dtype=policy)
    np.testing.assert_array_equal(tf.cast(layer([stripes, offset]), tf.float32), 0.75)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_the_ops_take_16_bit_images_with_float32_positions(mode, dtype):
    def sampled(x, grid):
        return ops.grid_sample(tf.cast(x, dtype), grid, align_corners=True).out()

    x, grid = np.float32([[[[0, 8]]]]), np.float32([[[[0.5, 0]]]])
    assert mode(sampled, x, grid).item() == 6
    assert mode.gradients(sampled, x, grid)[1].ravel()[0] == 4
    with pytest.raises(tfops.DTypeError, match="'grid': must be float32, for 'x'"):
        ops.grid_sample(x, tf.cast(grid, dtype))
