"""An ordinary file is read, or the message says what it is and what to do."""

import io
import shutil
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.models.small import X, biased, graph_file, module_folder, v1
from tfops import Model, ModelError, cli

POINTER = "version https://git-lfs.example/spec/v1\noid sha256:" + "0" * 64 + "\nsize 123\n"


def archive(path, data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        file.writestr("x.npy", data)
    return path


def test_damaged_feeds(tmp_path, command):
    np.save(buffer := io.BytesIO(), X)
    good = buffer.getvalue()
    packed = bytearray(archive(tmp_path / "a.npz", good, zipfile.ZIP_DEFLATED).read_bytes())
    packed[30 + len("x.npy")] = 0xFF
    (tmp_path / "a.npz").write_bytes(packed)
    huge = good.replace(b"(2, 3), }" + b" " * 16, b"(10000000000000000, 3), }")
    model = graph_file(tmp_path / "m.pb", tf.exp)
    for path in [
        tmp_path / "a.npz",
        archive(tmp_path / "b.npz", good.replace(b"3), }", b"3    ")),
        archive(tmp_path / "c.npz", huge),
        archive(tmp_path / "d.npz", good[:-4]),
    ]:
        for arguments in (["compare", model, model], ["verify", "Exp"]):
            status, text = command(*arguments, "--feeds", path)
            assert status == 2 and f"{path} is no .npz file" in text
    assert "the limit is 2 GB" in command("compare", model, model, "--feeds", tmp_path / "c.npz")[1]


@pytest.mark.parametrize("size", [10**16, 10**20])
def test_huge_sizes_are_refused(tmp_path, command, size):
    model = graph_file(tmp_path / "m.pb", tf.exp)
    for arguments in (["compare", model, model], ["optimize", model, "--out", tmp_path / "out"]):
        status, text = command(*arguments, "--input", f"x={size},3")
        assert status == 2 and "the input 'x" in text, text


def test_a_misspelt_field_is_named(tmp_path, command):
    path = graph_file(tmp_path / "m.pbtxt", lambda x: tf.nn.leaky_relu(x, 0.5))
    path.write_text(path.read_text().replace('attr {\n    key: "alpha"', 'atr {\n    key: "alpha"'))
    with pytest.warns(UserWarning, match='no field named "atr"'):
        Model.load(path)
    assert '"atr"' in command("inspect", path)[1]


@pytest.mark.parametrize(
    "name",
    [
        "saved_model.pb",
        "variables/variables.data-00000-of-00001",
        "variables/variables.index",
        "assets/a",
    ],
)
def test_git_lfs_pointers(tmp_path, name):
    (biased(tmp_path) / name).write_text(POINTER)
    with pytest.raises(ModelError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        Model.load(tmp_path)


def test_the_highest_version_is_loaded(tmp_path):
    for version in (3, 12):
        biased(tmp_path / str(version), float(version))
    (tmp_path / "20").mkdir()
    assert Model.load(tmp_path).run({"x": X * 0})["y"][0, 0] == 12


def checkpoint(prefix):
    with tf.Graph().as_default(), v1.Session() as session:
        x, labels = (v1.placeholder(tf.float32, [None, 3], name) for name in ("x", "labels"))
        for index in range(30):
            x = tf.tanh(x @ tf.Variable(np.eye(3, dtype="f")), f"layer{index}")
            v1.summary.histogram(f"layer{index}", x)
        loss = tf.reduce_mean(tf.square(x - labels), name="loss")
        v1.train.AdamOptimizer().minimize(loss)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, prefix)


@pytest.mark.parametrize("name", ["", "model.v1.2", "model [1]", ".hidden"])
def test_checkpoints_with_odd_names(tmp_path, name):
    checkpoint(f"{tmp_path}/run/model")
    for file in (tmp_path / "run").glob("model.*"):
        file.rename(file.with_name(name + file.name.removeprefix("model")))
    for path in ("run", f"run/{name}", f"run/{name}.meta", f"run/{name}.index"):
        model = Model.load(tmp_path / path, outputs=["layer0"])
        assert model.run({"x": X})["layer0"] == pytest.approx(np.tanh(X))


def test_other_formats_are_named(tmp_path, command):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.save(tmp_path / "m.keras")
    model.save(tmp_path / "m.h5")
    net = biased(tmp_path / "net")
    (tmp_path / "m.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_saved_model(str(net)).convert()
    )
    (tmp_path / "m.onnx").write_bytes(b"\x08\x09\x12\x07pytorch\x1a\x032.1\x3a\x02\x12\x00")
    (tmp_path / "page.pb").write_text("\n<!DOCTYPE html><html></html>")
    shutil.make_archive(tmp_path / "m", "zip", net)
    shutil.make_archive(tmp_path / "m", "gztar", net)
    tf.train.Checkpoint(v=tf.Variable(1.0)).write(str(tmp_path / "weights/ckpt"))
    for name, words in {
        "m.keras": "a .keras model: load it with keras",
        "m.h5": "model.export",
        "m.tflite": "a TensorFlow Lite model",
        "m.onnx": "an ONNX model",
        "m.zip": "unzip it",
        "m.tar.gz": "unpack it",
        "page.pb": "a web page",
        "weights": "holds weights and no graph",
        "weights/ckpt": "holds weights and no graph",
        "": "choose one of net, page.pb",
    }.items():
        status, text = command("inspect", tmp_path / name)
        assert status == 2 and words in text, text


def test_a_failure_at_run_time_has_real_lines(tmp_path, capsys):
    model = module_folder(tmp_path / "m", lambda _, x: tf.gather(x, [[7]], axis=1, name="far"))
    for arguments in (["compare", model, model], ["optimize", model, "--out", tmp_path / "out"]):
        assert cli.main(list(map(str, arguments))) == 2
        text = capsys.readouterr().err
        assert "is not in [0, 3)" in text and "far" in text
        assert "\\n" not in text and "\\t" not in text


def test_a_training_graph_fits_a_screen(tmp_path, capsys):
    checkpoint(f"{tmp_path}/model")
    assert cli.main(["inspect", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and [line.split()[0] for line in lines[1:3]] == ["layer29:0", "loss:0"]
    assert "Adam" not in "".join(lines)
    assert cli.main(["inspect", str(tmp_path), "--all"]) == 0
    assert "ApplyAdam" in capsys.readouterr().out


@pytest.mark.parametrize(
    "decode",
    [
        lambda x: tf.audio.decode_wav(x, 1, 16000).audio,
        lambda x: tf.io.decode_jpeg(x, 3),
        lambda x: tf.io.decode_png(x, 1),
        tf.io.decode_bmp,
        lambda x: tf.io.decode_image(tf.io.decode_base64(x)),
        lambda x: tf.io.decode_jpeg(
            tf.io.parse_single_example(x, {"image": tf.io.FixedLenFeature([], tf.string)})["image"]
        ),
        tf.strings.to_number,
    ],
)
def test_an_encoded_input_gets_a_valid_file(tmp_path, command, decode):
    model = graph_file(tmp_path / "m.pb", lambda x: tf.cast(decode(x), tf.float32), [], tf.string)
    status, text = command("optimize", model, "--out", tmp_path / "out.pb")
    assert status == 0, text


def test_an_inner_tensor_as_input_cuts_the_model(tmp_path, command):
    def build(x):
        hidden = tf.tanh(x @ np.ones((3, 8), "f"), "hidden")
        return hidden * v1.placeholder(tf.float32, [], "gain")

    model, cut = graph_file(tmp_path / "m.pb", build), ["--input", "hidden=n,8"]
    assert command("optimize", model, "--out", tmp_path / "out", *cut)[0] == 0
    found = Model.load(tmp_path / "out").run({"hidden": np.ones((2, 8)), "gain": 3})
    assert found["y:0"].tolist() == [[3] * 8] * 2
    assert command("compare", model, tmp_path / "out", *cut)[0] == 0
    assert command("source", model, "--out", tmp_path / "package", *cut)[0] == 0
    assert "tanh" not in (tmp_path / "package/__init__.py").read_text()
    status, text = command("inspect", model, *cut)
    assert status == 0 and "hidden float32[n, 8]" in text and "MatMul" not in text
    status, text = command("optimize", model, "--out", tmp_path / "out", "--input", "hiden=n,8")
    assert status == 2 and "'hiden' is no input" in text


def test_a_cut_keeps_the_keys_of_a_signature(tmp_path, command):
    net = module_folder(tmp_path / "net", lambda _, x: tf.tanh(x, "hidden") * 2)
    [name] = [n.name for n in Model.load(net).graph.nodes if n.op_type == "Tanh"]
    assert command("optimize", net, "--out", tmp_path / "out", "--input", f"{name}=n,3")[0] == 0
    assert np.array_equal(Model.load(tmp_path / "out").run({name: X})["y"], X * 2)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_is_named(tmp_path, command, encoding):
    path = graph_file(tmp_path / "m.pbtxt", tf.exp)
    path.write_text(path.read_text(), encoding)
    for arguments in (["inspect", path], ["generate", path, "--out", tmp_path / "out"]):
        status, text = command(*arguments)
        assert status == 2 and "UTF-16 or UTF-32; save it as UTF-8" in text


def test_an_npy_file_is_named(tmp_path, command):
    np.save(tmp_path / "x.npy", np.ones((1, 3)))
    model = graph_file(tmp_path / "m.pb", tf.exp)
    status, text = command("run", model, "--feeds", tmp_path / "x.npy")
    assert status == 2 and "is an .npy file" in text and "np.savez" in text
