"""`--feeds KEY=FILE`, on the files that users have."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import Model

pytestmark = pytest.mark.filterwarnings("ignore:The pixels")
PIXELS = np.random.default_rng(0).integers(256, size=(6, 4, 3), dtype=np.uint8)


def passing(shape, dtype=tf.float32):
    return Model.from_function(lambda x: tf.identity(x), x=tf.TensorSpec(shape, dtype))


def read(file, shape, dtype=tf.float32, **options):
    return passing(shape, dtype).record({"x": file}, **options).arrays["output_0"]


def written(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.numpy())
    return file


def test_an_image(tmp_path):
    file = written(tmp_path / "a.png", tf.io.encode_png(PIXELS))
    assert np.array_equal(read(file, [None, 6, 4, 3]), PIXELS[None])
    assert np.array_equal(read(file, [6, 4, 3], tf.uint8), PIXELS)
    np.testing.assert_allclose(
        read(file, [6, 4, 3], ranges={"x": (-1, 1)}), PIXELS / 127.5 - 1, 0, 1e-6
    )
    assert read(file, [6, 4]).shape == (6, 4)
    assert read(file, [None], tf.string).tolist() == [file.read_bytes()]
    with_alpha = np.dstack([PIXELS, np.full((6, 4), 255, np.uint8)])
    assert np.array_equal(read(written(file, tf.io.encode_png(with_alpha)), [6, 4, 3]), PIXELS)
    with pytest.raises(
        tfops.FeedError, match=r"a.png: .* \[6, 4, 3\], .* float32\[None, 8, 8, 3\]"
    ):
        read(file, [None, 8, 8, 3])


@pytest.mark.parametrize("shape", [[None], [None, None], [5, 1], [None, 5, 1], [1, 5]])
def test_a_sound(tmp_path, shape):
    audio = np.float32([[0], [0.5], [-0.25], [0.125], [0]])
    found = read(written(tmp_path / "a.wav", tf.audio.encode_wav(audio, 8000)), shape)
    assert found.ravel().tolist() == audio.ravel().tolist()
    assert shape != [None, None] or found.shape == (1, 5)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_records(tmp_path, compression):
    with tf.io.TFRecordWriter(str(file := tmp_path / "data.tfrecord"), compression) as writer:
        for record in (b"a", b"b\0", b"c"):
            writer.write(record)
    assert read(file, [None], tf.string).tolist() == [b"a", b"b\0", b"c"]
    one = passing([], tf.string)
    assert tfops.compare(one, one, {"x": file}).trials == 3
    file.write_bytes(file.read_bytes()[:31])
    with pytest.raises(tfops.FeedError, match="no records that can be read"):
        read(file, [None], tf.string)


def test_a_folder_is_samples_or_one_batch(tmp_path, command):
    for name, pixels in [("cats/1.png", PIXELS // 3), ("dogs/2.PNG", PIXELS)]:
        written(tmp_path / "images" / name, tf.io.encode_png(pixels))
    (tmp_path / "images/.DS_Store").write_text("x")
    (tmp_path / "images/labels.txt").write_text("x")
    spec, feeds = tf.TensorSpec([None, 6, 4, 3]), f"x={tmp_path / 'images'}"
    passing(spec.shape).save(tmp_path / "a")
    Model.from_function(lambda x: tf.minimum(x, 100), x=spec).save(tmp_path / "b")
    status, text = command("run", tmp_path / "a", "--feeds", feeds)
    assert status == 0 and "float32[2, 6, 4, 3]" in text and "labels.txt is of no known" in text
    pair = "compare", tmp_path / "a", tmp_path / "b"
    assert command(*pair, "--feeds", feeds + "/cats")[0] == 0
    assert command(*pair, "--feeds", feeds)[0] == 1
    assert command(*pair, "--feeds", feeds + "/cats", "--feeds", feeds + "/dogs")[0] == 1
    image = tmp_path / "images/cats/1.png"
    status, text = command("run", tmp_path / "a", "--feeds", f"x={image}", "--out", image)
    assert status == 2 and "which is an input" in text


def test_arrays_by_key_beside_a_file_of_them(tmp_path, command):
    Model.from_function(tf.subtract, x=[0.0], y=[0.0]).save(tmp_path / "m")
    np.save(tmp_path / "x.npy", [5.0])
    np.savez(tmp_path / "y.npz", y=[2])
    feeds = "--feeds", f"x={tmp_path / 'x.npy'}", "--feeds", tmp_path / "y.npz"
    assert "[3.]" in command("run", tmp_path / "m", *feeds)[1]
    assert "No such file" in command("run", tmp_path / "m", "--feeds", "x=nothing.npy")[1]


def test_with_trials_feeds_are_tried_in_other_sizes():
    spec, feeds = tf.TensorSpec([None, 2]), {"x": np.float32([[1, 2]])}
    mean, total = (
        Model.from_function(lambda x, f=f: f(x, 0), x=spec) for f in (tf.reduce_mean, tf.reduce_sum)
    )
    assert tfops.compare(mean, total, feeds).ok
    found = tfops.compare(mean, total, feeds, trials=5)
    assert not found.ok and set(found.feeds["x"].flat) <= {1, 2}
