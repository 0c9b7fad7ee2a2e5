"""`compare` goes to the graphs' boundaries, and judges masks, columns and lossy choices."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import Model, compare

ROWS, TEXT = tf.TensorSpec([None, 8]), tf.TensorSpec([None, None, 4])
INTEGERS = tf.TensorSpec([None], tf.int32)
RANDOM = np.random.default_rng(0)
W, TABLE, WIDE = (RANDOM.normal(size=s).astype("f") for s in [(8, 5), (300, 4), (64, 500)])


def models(first, second, spec=ROWS):
    return [Model.from_function(lambda x, f=f: f(x), x=spec) for f in (first, second)]


def through(x, dtype):
    return tf.cast(tf.cast(x, dtype), x.dtype)


def attention(window=None, inclusive=False, stride=1):
    def attend(x):
        x = x[:, ::stride]
        back = (steps := tf.range(tf.shape(x)[1]))[:, None] - steps
        seen = back >= 0
        if window:
            seen &= back <= window if inclusive else back < window
        return tf.nn.softmax(tf.where(seen, tf.matmul(x, x, transpose_b=True), -1e9)) @ x

    return attend


def banded(lower):
    return lambda x: tf.linalg.band_part(tf.matmul(x, x, transpose_b=True), lower, 0)


def detections(x, score=lambda s: s):
    y = tf.sigmoid(x @ tf.cast(W, x.dtype))
    return tf.concat([y[:, :4] * 640, score(y[:, 4:])], 1)


def in_half(function):
    return lambda x: tf.cast(function(tf.cast(x, tf.float16)), tf.float32)


def positions(table):
    return lambda x: x + tf.constant(table)[: tf.shape(x)[1]]


FAULTS = {
    "a mask": (lambda x: x + np.float32([0] * 7 + [-np.inf]), tf.identity),
    "a mask's sign": (lambda x: x - np.inf, lambda x: x + np.inf),
    "a score": (detections, in_half(lambda x: detections(x, lambda s: 1 - s))),
    "a score, a little": (detections, lambda x: detections(x, lambda s: s * 1.002)),
    "signs in float16": (lambda x: tf.nn.relu(x) @ W, in_half(lambda x: x @ W.astype("e"))),
    "signs in bfloat16": (tf.identity, lambda x: abs(x) + through(x, tf.bfloat16) * 0),
    "a window": (attention(32), attention(), TEXT),
    "a window's end": (attention(100), attention(100, True), TEXT),
    "a window behind a stride": (attention(stride=4), attention(48, stride=4), TEXT),
    "a band": (banded(-1), banded(64), TEXT),
    "a slice": (lambda x: tf.reduce_sum(x, 1), lambda x: tf.reduce_sum(x[:, :128], 1), TEXT),
    "a table's end": (positions(TABLE), positions(np.r_[TABLE[:-1], TABLE[:1]]), TEXT),
    "int16": (lambda x: x + 1, lambda x: through(x, tf.int16) + 1, INTEGERS),
    "float32 for integers": (tf.identity, lambda x: through(x, tf.float32), INTEGERS),
    "a last row": (
        lambda x: tf.gather(TABLE, x),
        lambda x: tf.gather(np.r_[TABLE[:-1], TABLE[:1]], x),
        tf.TensorSpec([2, 3], tf.int32),
    ),
    "a negative index": (
        lambda x: tf.gather(TABLE, tf.where(x < 0, x + 300, x)),
        lambda x: tf.gather(TABLE, abs(x)),
        INTEGERS,
    ),
    "NaN": (lambda x: tf.where(tf.math.is_nan(x), 0.0, x), tf.identity),
    "infinity": (lambda x: tf.where(tf.math.is_inf(x), 0.0, x), tf.identity, tf.TensorSpec([])),
    "an empty batch": (lambda x: x * 2, lambda x: x * 2 + 0 * x[0]),
    "a lossy argmax": (
        lambda x: tf.argmax(x @ W, 1),
        lambda x: tf.argmax(through(x, tf.float16) @ (W * [1, 1, 1, 1, 1.3]).astype("f"), 1),
    ),
    "a lossy threshold": (lambda x: x > 0.5, lambda x: through(x, tf.bfloat16) > 0.65),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_at_a_boundary_is_found(name):
    first, second = models(*FAULTS[name])
    found = compare(first, second)
    assert not found.ok, found
    assert compare(first, first).ok and compare(second, second, seed=1).ok


def test_a_boundary_too_large_is_named():
    found = compare(*models(attention(50_000), attention(), TEXT))
    assert found.ok and found.not_tried == ("a size beyond 50,000, for Less",)
    assert "Not tried, since it is too large: a size beyond 50,000" in str(found)


def counter(limit):
    count = tf.Variable(0)
    return Model.from_function(lambda: count.assign(tf.minimum(count + 1, limit)) * 1)


def test_state_is_run_past_its_limits():
    assert ", in run 5" in str(compare(counter(1000), counter(3)))
    assert ", in run 1002" in str(compare(counter(1000), counter(10**6)))
    assert compare(counter(10**6), counter(10**6)).not_tried


def detector(x):
    y = tf.reshape(tf.sigmoid(tf.reshape(x, [-1, 64]) @ (WIDE / 8)), [1, 100, 5])
    boxes = tf.concat([y[..., :2], y[..., :2] + y[..., 2:4] / 4], 2)[0]
    kept = tf.image.non_max_suppression(boxes, y[0, :, 4], 20, 0.5, 0.6)
    return {"boxes": tf.gather(boxes, kept), "scores": tf.gather(y[0, :, 4], kept)}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", [detector, lambda x: tf.argmax(x[0] @ WIDE, 1)])
def test_close_choices_of_a_quantised_model_are_excused(function, tmp_path):
    spec = tf.TensorSpec([1, 64] if function is detector else [1, 30, 64])
    model = Model.from_function(lambda x: function(x), x=spec)
    result = tfops.optimize(model, tmp_path / "m.tflite", quantize="dynamic", timed=False)
    assert result.ok and "a close choice" in result.comparison.excuses, result

    def wrong(x):
        y = function(x)
        return {**y, "boxes": y["boxes"][:, ::-1]} if function is detector else (y + 1) % 500

    assert not compare(Model.from_function(wrong, x=spec), tmp_path / "m.tflite").ok


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_boxes_with_equal_scores_may_come_in_any_order():
    def suppress(boxes, scores):
        corners = tf.concat([boxes[..., :2], boxes[..., :2] + abs(boxes[..., 2:]) + 0.1], 3)
        return tf.image.combined_non_max_suppression(corners, scores, 4, 6, 0.5, 0.1)._asdict()

    specs = {"boxes": tf.TensorSpec([1, 10, 1, 4]), "scores": tf.TensorSpec([1, 10, 3])}
    assert Model.from_function(suppress, **specs).to_tflite()


@pytest.mark.parametrize("seed", range(3))
def test_right_lossy_models_raise_no_alarm(seed):
    assert compare(*models(detections, in_half(detections)), seed=seed).ok
    ranks = models(*(lambda x, f=f: tf.argsort(f(x) @ W) for f in (abs, in_half(abs))))
    assert compare(*ranks, seed=seed).ok


def test_a_twin_for_the_gpu_that_is_never_called_proves_as_much():
    def function(device, body):
        attrs = {"api_implements": "lstm_1", "api_preferred_device": device}
        traced = tf.function(body, experimental_attributes=attrs)
        return traced.get_concrete_function(tf.TensorSpec([2, 1, 1]))

    def cudnn(x):
        return tf.raw_ops.CudnnRNN(input=x, input_h=x[:1], input_c=x[:1], params=tf.ones(16))[0]

    def layer(x):
        function("GPU", cudnn).add_to_graph()
        return function("CPU", lambda x: tf.tanh(x))(x)

    model = Model.from_function(layer, x=tf.TensorSpec([2, 1, 1]))
    assert tfops.optimize(model, strict=True, timed=False).ok


def test_a_feature_that_must_have_one_value():
    def serve(x):
        parsed = tf.io.parse_example(x, {"age": tf.io.VarLenFeature(tf.float32)})["age"]
        column = tf.SparseTensor(parsed.indices, parsed.values, [parsed.dense_shape[0], 1])
        return tf.sparse.to_dense(column) * 2

    model = Model.from_function(serve, x=tf.TensorSpec([None], tf.string))
    assert compare(model, model).passes(strict=True)


@pytest.mark.parametrize(
    "spec", [tf.SparseTensorSpec([None, 8]), tf.RaggedTensorSpec([None, None])]
)
def test_sparse_and_ragged_inputs_are_drawn_and_stored(spec, tmp_path, command):
    for name, function in [("a", tf.nn.relu), ("b", tf.identity)]:
        serve = tf.function(lambda x, f=function: f(x.values), input_signature=[spec])
        tf.saved_model.save(tf.Module(), tmp_path / name, serve)
    paths, saved = (tmp_path / "a", tmp_path / "b"), tmp_path / "x.npz"
    assert command("compare", *paths, "--save-feeds", saved)[0] == 1
    assert command("compare", *paths, "--feeds", saved)[0] == 1
    assert command("compare", paths[0], paths[0], "--strict")[0] == 0


@pytest.mark.parametrize(
    ("convolve", "rank"), [(tf.nn.conv2d, 4), (tf.nn.depthwise_conv2d, 4), (tf.nn.conv3d, 5)]
)
def test_the_shape_that_onednn_gives_an_empty_batch_is_no_difference(convolve, rank):
    kernel = np.full([2] * (rank - 2) + [3, 2], 0.25)

    def layer(x):
        return convolve(x, tf.constant(kernel, x.dtype), [1] * rank, "VALID")

    pair = models(layer, in_half(layer), tf.TensorSpec([None, *[4] * (rank - 2), 3]))
    assert compare(*pair).ok and compare(*pair[::-1]).ok
