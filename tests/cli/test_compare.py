"""`tfops compare` and `run`, and the check that `optimize` makes."""

import json
import shlex

import numpy as np
import pytest
import tensorflow as tf

from tests.models.small import X, biased, graph_file, module_folder, v1
from tfops import Model, cli, compare, ir, ops
from tfops.ir import passes
from tfops.models.reading import checkpoints
from tfops.schema import npz


def test_the_printed_command_repeats_a_difference(tmp_path, command):
    first, second = (
        graph_file(tmp_path / f"{f.__name__} x.pb", f) for f in (tf.nn.relu6, tf.nn.relu)
    )
    feeds, report = tmp_path / "feeds.npz", tmp_path / "report.json"
    status, text = command("compare", first, second, "--save-feeds", feeds, "--json", report)
    assert status == 1 and np.load(feeds)["x:0"].max() > 6 and "first diverge at y" in text
    found = json.loads(report.read_text())
    released = {"ok", "outputs", "tolerance", "first_node", "first_op", "random_node"}
    assert found.keys() > released and found["outputs"]["y:0"]["worst"]["first"] == "6.0"
    status, again = command(*shlex.split(found["repeat"])[1:])
    assert found["repeat"] in text and status == 1 and "inputs: as given" in again
    assert command("compare", first, second, "--range", "x=-6,6", "--trials", "5")[0] == 0
    assert command("compare", first, second, "--save-feeds", first)[0] == 2


def test_strict_fails_on_an_unproved_output(tmp_path, command):
    model = graph_file(tmp_path / "m.pb", lambda x: x[:0])
    for arguments in (["compare", model, model], ["optimize", model, "--out", tmp_path / "out"]):
        status, text = command(*arguments, "--strict")
        assert status == 1 and "y:0 is unproved: it was empty" in text
        assert not (tmp_path / "out").exists()
        status, text = command(*arguments)
        assert status == 0 and "y:0 is unproved" in text


def test_a_fault_of_our_reader_shows(tmp_path, command, monkeypatch):
    net, read = biased(tmp_path / "net"), checkpoints.read

    def zeroed(prefix, entries):
        found = read(prefix, entries)
        return {k: ir.ConstantIr.of(v.numpy() * 0) if v.shape else v for k, v in found.items()}

    monkeypatch.setattr(checkpoints, "read", zeroed)
    assert command("compare", net, net)[0] == 1
    assert command("optimize", net, "--out", tmp_path / "out")[0] == 1


@pytest.mark.slow
def test_the_reference_is_tensorflows_own_loading_of_every_model(zoo, command):
    for path in sorted(set(zoo.iterdir()) - {zoo / "composites"}):
        status, text = command("compare", path, path, "--trials", "2")
        assert status == 0 and "as tfops reads it" not in text, (path, text)


def test_a_tflite_file_is_a_second_model(tmp_path, command):
    weights = np.random.default_rng(0).normal(size=(3, 600)).astype("f")
    net, other = (
        module_folder(tmp_path / f.__name__, lambda _, x, f=f: f(x @ weights))
        for f in (tf.nn.relu6, tf.nn.relu)
    )
    converter = tf.lite.TFLiteConverter.from_saved_model(str(net))
    (plain := tmp_path / "plain.tflite").write_bytes(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    (small := tmp_path / "small.tflite").write_bytes(converter.convert())
    assert command("compare", net, plain)[0] == 0 and command("compare", other, plain)[0] == 1
    status, text = command("compare", net, small)
    assert status == 0 and "tolerance of 0.1" in text and "lossy" in text
    assert compare(Model.load(net), plain).ok
    assert command("compare", net, plain, "--gradients")[0] == 2


def test_recorded_results(tmp_path, command):
    net, other = biased(tmp_path / "net"), biased(tmp_path / "other", 1.01)
    feeds, out = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(feeds, x=X)
    status, text = command("run", net, "--feeds", feeds, "--out", out)
    assert status == 0 and "y: float32[2, 3]" in text
    assert list(np.load(out)) == ["y"] and np.array_equal(np.load(out)["y"], X + 1)
    assert command("compare", net, "--feeds", feeds, "--expect", out)[0] == 0
    assert command("compare", other, "--feeds", feeds, "--expect", out)[0] == 1
    status, text = command("compare", net, "--expect", out)
    assert status == 2 and "need the inputs" in text
    assert command("run", net, "--out", out, "--seed", "3")[0] == 0  # it records what it draws
    assert [command("compare", model, "--expect", out)[0] for model in (net, other)] == [0, 1]
    assert compare(Model.load(net), feeds={"x": X}, expect={"logits": X.astype(float) + 1}).ok
    assert command("run", net, "--out", net / "saved_model.pb")[0] == 2


@pytest.mark.parametrize("strings", [[b"a", "é".encode(), b""], [b"RIFF\0\0", b"\0"]])
def test_strings_come_back_from_a_file(tmp_path, command, strings):
    model = graph_file(tmp_path / "m.pb", lambda x: x + x, [None], tf.string)
    feeds, out = tmp_path / "in.npz", tmp_path / "out.npz"
    feeds.write_bytes(npz.to_bytes({"x": np.array(strings, object)}))
    assert command("run", model, "--feeds", feeds, "--out", out)[0] == 0
    assert npz.read(out)["y:0"].tolist() == [each * 2 for each in strings]
    assert command("compare", model, "--feeds", feeds, "--expect", out)[0] == 0


def test_optimize_writes_a_model_that_samples(tmp_path, command):
    model = module_folder(
        tmp_path / "m", lambda _, x: tf.nn.dropout(x, 0.5) + tf.random.normal([3])
    )
    assert command("optimize", model, "--out", tmp_path / "out")[0] == 0
    written = Model.load(tmp_path / "out")
    assert not any(getattr(node.operation, "seed", 0) for node in written.graph.nodes)


def test_optimize_refuses_a_wrong_pass(tmp_path, command, monkeypatch):
    wrong = ir.Rule(lambda x: ops.relu6(x), lambda x: ops.relu(x))
    monkeypatch.setattr(passes, "simplify", lambda graph: graph.rewrite(wrong))
    model = graph_file(tmp_path / "m.pb", tf.nn.relu6)
    status, text = command("optimize", model, "--out", tmp_path / "out")
    assert status == 1 and "Nothing was written" in text and not (tmp_path / "out").exists()


def test_optimize_runs_its_result_as_a_server_will(tmp_path, command, monkeypatch):
    """Grappler drops the epsilon of the result. In the original, the default hides it."""

    def build(x, epsilon):
        return tf.math.log((1 - x) + epsilon)

    model = graph_file(tmp_path / "m.pb", lambda x: build(x, tf.maximum(x * 0, 1e-9)))
    plain = graph_file(tmp_path / "plain.pb", lambda x: build(x, 1e-9))
    monkeypatch.setattr(passes, "simplify", lambda graph: Model.load(plain).graph)
    np.savez(feeds := tmp_path / "in.npz", x=np.ones((1, 3), "f"))
    assert command("compare", model, plain, "--feeds", feeds)[0] == 0
    status, text = command("optimize", model, "--out", tmp_path / "out", "--feeds", feeds)
    assert status == 1 and "only under TensorFlow's default optimiser" in text
    status, text = command("optimize", plain, "--out", tmp_path / "out", "--feeds", feeds)
    assert status == 0 and "changes the results of both" in text


def test_a_default_is_tried_and_so_are_other_values(tmp_path, command):
    def build(default, factor):
        def switched(x):
            return tf.where(v1.placeholder_with_default(default, [], "flag"), x * factor, x)

        return graph_file(tmp_path / f"{default}{factor}.pb", switched)

    first = build(False, 2)
    needy = graph_file(
        tmp_path / "needy.pb", lambda x: tf.where(v1.placeholder(tf.bool, [], "flag"), x * 2, x)
    )
    status, text = command("compare", first, needy)
    assert status == 1 and "'flag:0' needs a value" in text
    assert [command("compare", first, build(*each))[0] for each in [(True, 2), (False, 3)]] == [
        1,
        1,
    ]


def test_a_long_run_shows_progress(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    model = str(graph_file(tmp_path / "m.pb", tf.exp))
    assert cli.main(["compare", model, model]) == 0
    assert "Comparing" in capsys.readouterr().err


@pytest.mark.slow
def test_a_face_detector_differs_from_itself_with_no_weights(outside):
    model = Model.load(next((outside / "mtcnn").glob("*.pb")), outputs=["box", "prob", "landmarks"])

    def zeros(constant):
        value = constant.value.numpy()
        return (
            ops.identity(value * 0)
            if value.ndim > 1 and value.dtype == np.float32 and value.any()
            else None
        )

    blind = model.transform(lambda graph: graph.rewrite(ir.Rule(ir.ConstOpIr, zeros)))
    assert not compare(model, blind).ok
    usual = {"min_size": 40, "factor": 0.709, "thresholds": [0.6, 0.7, 0.7]}
    found = compare(model, model, usual, ranges={"input": (0, 255)}, shapes={"input": [99, 120, 3]})
    assert found.ok and len(found.unproved) == 3
