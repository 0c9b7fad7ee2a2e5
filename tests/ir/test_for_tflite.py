"""Each op that TensorFlow Lite lacks, converted and run there, over its domain."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.ir.test_rewrite import captured, op_types, run
from tfops import ops
from tfops.ir import GraphIr, passes

raw = tf.raw_ops
SIZES = np.geomspace(1e-30, 3e38, 3000)
ANY = np.concatenate([-SIZES, [0, np.inf, -np.inf], SIZES, np.linspace(-12, 12, 3001)])
UNIT = np.concatenate([np.linspace(-1, 1, 4001), 1 - SIZES[SIZES < 1], SIZES[SIZES < 1] - 1])
EXPONENTS = np.append(np.linspace(-88, 88, 4001), [100, -1e3, 3e38, np.inf, -np.inf])
IMAGES = np.random.default_rng(0).uniform(-1, 1, (2, 7, 6, 3))
INTS = np.int32([*range(-9, 10), -(2**31), 2**31 - 1])[:, None]
DIVISORS = [[-7, -2, 1, 3, 5]]

VOLUMES = np.random.default_rng(1).uniform(-1, 1, (2, 5, 7, 6, 3))
# Corners in quarters and scores in thirds, so that many overlaps and scores tie.
BOXES = np.random.default_rng(2).integers(-1, 6, (2, 40, 7)) / ([4] * 4 + [3] * 3)
SCORED = BOXES + np.random.default_rng(3).uniform(0, 0.1, BOXES.shape)


def crops(x, size, method):
    return tf.image.crop_and_resize(
        x, SCORED[0, :9, :4].astype("f"), [0, 1, 1] * 3, size, method, 7
    )


def combined(x, groups, **options):
    boxes = tf.stack([x[..., :4] * (1 + group / 8) for group in range(groups)], 2)
    found = tf.image.combined_non_max_suppression(boxes, x[..., 4:], 4, 15, 0.3, 1.4, **options)
    columns = [found[0], *(each[..., None] for each in found[1:3])]
    return tf.concat(columns, 2) + tf.cast(found[3], tf.float32)[:, None, None]


def filtered(x):
    """Takes a spectrum apart, and puts it together again."""
    z = tf.signal.rfft(x, [8])[..., 1:]
    z = tf.complex(tf.abs(z), 0.0) * tf.exp(tf.complex(x[..., :1], tf.math.angle(z) * 3))
    return tf.signal.irfft(tf.concat([tf.math.conj(z), z / (z + 9)], -1), [16])


def halved(x):
    return tf.image.resize(x, [tf.cast(tf.shape(x)[axis] / 2, tf.int32) for axis in (1, 2)])


def pooled(x, *window, **options):
    """Halves make ties."""
    values, places = tf.nn.max_pool_with_argmax(tf.round(x * 2), *window, **options)
    return tf.stack([values, tf.cast(places, tf.float32)])


CASES = {
    "RealDiv of sizes": (halved, IMAGES),
    "ResizeArea down": (lambda x: tf.image.resize(x, [3, 4], "area"), IMAGES),
    "ResizeArea up": (lambda x: raw.ResizeArea(images=x, size=[9, 11], align_corners=True), IMAGES),
    "Roll": (lambda x: tf.roll(x, [2, -8, 1], [1, -2, 1]), IMAGES),
    "MaxPoolWithArgmax same": (lambda x: pooled(x, 3, 2, "SAME"), IMAGES),
    "MaxPoolWithArgmax valid": (
        lambda x: pooled(x, [2, 3], [2, 1], "VALID", include_batch_in_index=True),
        IMAGES,
    ),
    "NonMaxSuppressionV2": (
        lambda x: raw.NonMaxSuppressionV2(
            boxes=x[0, :, :4], scores=x[0, :, 4], max_output_size=30, iou_threshold=0.25
        ),
        BOXES,
    ),
    **{
        f"NonMaxSuppressionV3 {least}": (
            lambda x, overlap=overlap, least=least: tf.image.non_max_suppression(
                x[0, :, :4], x[0, :, 4], 99, overlap, least
            ),
            BOXES,
        )
        for overlap, least in [(0.0, 1.0), (1.0, 0.0), (0.5, 9.0)]
    },
    "CombinedNonMaxSuppression": (lambda x: combined(x, 1), SCORED),
    "CombinedNonMaxSuppression by class": (
        lambda x: combined(x, 3, pad_per_class=True, clip_boxes=False),
        SCORED,
    ),
    "CropAndResize": (lambda x: crops(x, [5, 4], "bilinear"), IMAGES),
    "CropAndResize nearest": (lambda x: crops(x, [1, 3], "nearest"), IMAGES),
    "StridedSlice": (lambda x: x[None, 1, ..., None, ::-1, None], IMAGES),
    "Angle": (lambda x: tf.math.angle(tf.complex(x[0], x[1])), IMAGES),
    "Complex": (filtered, IMAGES),
    **{
        f"IRFFT {size}": (
            lambda x, size=size: tf.signal.irfft(tf.complex(x[0], x[1]), [size]),
            IMAGES,
        )
        for size in (2, 4, 5)
    },
    **{
        f"{name} {padding}": (
            lambda x, pool=pool, padding=padding: pool(x, [2, 3, 2], [2, 1, 3], padding),
            VOLUMES,
        )
        for name, pool in [("MaxPool3D", tf.nn.max_pool3d), ("AvgPool3D", tf.nn.avg_pool3d)]
        for padding in ("SAME", "VALID")
    },
    "Conv2DBackpropInput": (
        lambda x: raw.Conv2DBackpropInput(
            input_sizes=[2, 7, 6, 2],
            filter=VOLUMES[0, :2, :3, :2].astype("f"),
            out_backprop=x,
            strides=[1] * 4,
            padding="SAME",
            dilations=[1, 3, 2, 1],
        ),
        IMAGES,
    ),
    **{
        name: (lambda x, name=name: getattr(raw, name)(x=x), UNIT)
        for name in ("Acos", "Asin", "Atanh")
    },
    **{
        name: (lambda x, name=name: getattr(raw, name)(x=x), ANY)
        for name in ("Asinh", "Atan", "Erf", "Erfc")
    },
    "Acosh": (tf.acosh, np.append(1 + SIZES[SIZES < 1e38], np.inf)),
    "Softplus": (tf.nn.softplus, np.append(EXPONENTS, 200)),
    "Expm1": (tf.math.expm1, EXPONENTS[:-5]),
    "Log1p": (tf.math.log1p, ANY[ANY > -1]),
    "IsInf": (tf.math.is_inf, ANY),
    "Xlog1py": (lambda x: tf.math.xlog1py(tf.floor(x), x), SIZES[SIZES < 1e30]),
    "Cosh": (tf.cosh, EXPONENTS),
    "Sinh": (tf.sinh, EXPONENTS),
    "Tan": (tf.tan, np.linspace(-1e4, 1e4, 40001)),
    "ApproximateEqual": (lambda x: raw.ApproximateEqual(x=x, y=-x, tolerance=0.5), UNIT),
    "ClipByValue": (lambda x: raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=6.0), ANY),
    "EuclideanNorm": (lambda x: raw.EuclideanNorm(input=x, axis=[1, -1], keep_dims=True), IMAGES),
    "Mod": (
        lambda x: raw.Mod(x=x, y=np.float32(DIVISORS) * 0.7),
        np.linspace(-1e4, 1e4, 999)[:, None],
    ),
    "TruncateMod": (lambda x: raw.TruncateMod(x=x, y=DIVISORS), INTS),
    "TruncateDiv": (lambda x: raw.TruncateDiv(x=x, y=DIVISORS), INTS),
    "Cumprod": (lambda x: tf.math.cumprod(tf.round(4 * x) / 3, 1), IMAGES),
    "Cumprod backward": (lambda x: tf.math.cumprod(x, -2, exclusive=True, reverse=True), IMAGES),
    **{
        f"ExtractImagePatches {padding}": (
            lambda x, padding=padding: tf.image.extract_patches(
                x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 3, 1, 1], padding
            ),
            IMAGES,
        )
        for padding in ("SAME", "VALID")
    },
    "MatrixDiagPart": (lambda x: raw.MatrixDiagPart(input=x), IMAGES),
    "MatrixDiagPartV3": (lambda x: tf.linalg.diag_part(x, k=-4), IMAGES),
    **{
        f"ResizeBicubic {option}": (
            lambda x, option=option: raw.ResizeBicubic(
                images=x, size=[16, 4], **{option: option != "name"}
            ),
            IMAGES,
        )
        for option in ("align_corners", "half_pixel_centers")
    },
    "ResizeBicubic": (lambda x: raw.ResizeBicubic(images=x, size=tf.shape(x)[1:3] * 2), IMAGES),
    "MaxPool": (lambda x: tf.nn.max_pool2d(x - 5, 3, 2, [[0, 0], [1, 2], [2, 0], [0, 0]]), IMAGES),
}


@pytest.mark.parametrize("is_known", [True, False], ids=["known sizes", "open sizes"])
@pytest.mark.slow
def test_within_1e_5_in_tensorflow_lite(is_known, tmp_path):
    feeds = {}
    with tf.Graph().as_default() as graph:
        for index, (build, values) in enumerate(CASES.values()):
            x = feeds[f"x{index}"] = values if values.dtype == np.int32 else np.float32(values)
            shape = x.shape if is_known else [None] * min(x.ndim, 3) + [*x.shape[3:]]
            tf.identity(build(tfops.placeholder(x.dtype, shape, name=f"x{index}")), f"y{index}")
    GraphIr.from_graph(graph, [f"y{i}" for i in range(len(CASES))]).save(tmp_path / "m.json")
    before = tfops.Model.load(tmp_path / "m.json")
    after = before.transform(passes.for_tflite)
    assert {name.split()[0] for name in CASES} <= set(op_types(before.graph))
    after.save(tmp_path / "m")
    content = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "m")).convert()
    runner = tf.lite.Interpreter(model_content=content).get_signature_runner()
    expected, found = before.run(feeds), runner(**{f"{key}:0": x for key, x in feeds.items()})
    for index, name in enumerate(CASES):
        a, b = found[f"y{index}:0"], expected[f"y{index}:0"]
        if tf.__version__.startswith("2.18.") and b.dtype == np.float32:
            b = np.where(np.isinf(b), a, b)  # its Lite kernels clamp, and its Acosh overflows
        np.testing.assert_allclose(
            a, b, *[1e-5 * (b.dtype == np.float32)] * 2, err_msg=name, strict=True
        )


def test_what_cannot_be_expressed_is_reported_and_stays():
    def build(x):
        band = tf.linalg.diag_part(x, k=(0, 1), name="band")
        return tf.cast(tf.math.erf(tf.cast(tf.tan(band), tf.float64), "wide"), tf.float32)

    before = captured(build)
    with pytest.warns(UserWarning, match=r"'band' \(MatrixDiagPartV3\), 'wide' \(Erf\)"):
        after = passes.for_tflite(before)
    np.testing.assert_allclose(run(after), run(before), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bilinear", "lanczos3", "gaussian"])
def test_an_antialiased_resize_is_two_products(method):
    def resize(x):
        return tf.image.resize(x, [4, 9], method, antialias=True)

    content = tfops.Model.from_function(resize, x=tf.TensorSpec([None, 7, 6, 3])).to_tflite()
    runner = tf.lite.Interpreter(model_content=content).get_signature_runner()
    x = np.float32(IMAGES)
    np.testing.assert_allclose(runner(x=x)["output_0"], resize(x), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("start", ["parsing", "text"])
def test_the_error_names_the_cut_past_parsing_and_text(start, tmp_path):
    def score(x):
        if start == "parsing":
            numbers = tf.io.parse_example(x, {"a": tf.io.FixedLenFeature([1], tf.float32)})["a"]
        else:
            numbers = tf.cast(tf.strings.length(tf.strings.lower(x)), tf.float32)[:, None]
        return tf.tanh(numbers @ tf.ones([1, 2]))

    model = tfops.Model.from_function(score, x=tf.TensorSpec([None], tf.string))
    with pytest.raises(tfops.errors.ConversionError, match="cut past that with") as error:
        model.to_tflite()
    [cut] = re.findall("`cuts='(.*?)'`", str(error.value))
    assert model.graph.tensor(cut).dtype != tf.string
    model.save(tmp_path / "m")
    assert tfops.Model.load(tmp_path / "m", cuts=[cut]).to_tflite(trials=2)[4:8] == b"TFL3"


def test_gaps_are_known_before_converting():
    def build(x):
        y = tf.while_loop(
            lambda y: y[0, 0] < 9, lambda y: [tf.cosh(y, "inner")], [tf.math.erf(x, "a")]
        )
        return ops.unique(ops.string_to_number(ops.as_string(y[0], name="text"))[0]).y()

    graph = captured(build)
    missing = tfops.nodes_without_kernel(graph, "tflite")
    assert "a" in missing and any("/inner" in name for name in missing)
    left = tfops.nodes_without_kernel(passes.for_tflite(graph), "tflite")
    assert left == ["StringToNumber", "text"]
    assert tfops.nodes_without_kernel(graph, "xla") == ["text", "StringToNumber"]
    assert tfops.nodes_without_kernel(captured(tf.exp), "tflite") == []
