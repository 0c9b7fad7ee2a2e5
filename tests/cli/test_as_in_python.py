"""Each command gives what its Python form gives, with the same protection."""

import json
import os
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.models.small import X, biased, graph_file, module_folder, v1
from tfops import Model, cli, ir, testing
from tfops.models.reading import checkpoints

WEIGHTS = np.random.default_rng(0).normal(size=(3, 2000)).astype("f")


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        cli.main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


@pytest.fixture(params=["folder", "file"])
def net(request, tmp_path):
    if request.param == "file":
        return graph_file(tmp_path / "net.pb", lambda x: tf.math.erf(x @ WEIGHTS))
    return module_folder(tmp_path / "net", lambda _, x: tf.math.erf(x @ WEIGHTS))


def test_inspect(net, printed):
    summary = Model.load(net).inspect({"x": ["n", 3]})
    assert printed("inspect", net, "--input", "x=n,3") == f"{summary}\n"
    assert (summary.parameters, str(summary.multiply_adds)) == (6000, "6000*n")
    assert [str(shape) for shape in summary.outputs.values()] == ["[n, 2000]"]
    assert Model.load(net).freeze().optimize().inspect({"x": [2, 3]}).multiply_adds == 12_000


def test_compare(net, tmp_path, printed):
    other = graph_file(tmp_path / "other.pb", lambda x: tf.tanh(x @ WEIGHTS))
    report = json.loads(printed("compare", net, other, "--json"))
    for first in (net, str(net), Model.load(net)):
        found = tfops.compare(first, other)
        assert not found.ok and json.loads(found.to_json(repeat=report["repeat"])) == report


def test_to_tflite(net, tmp_path, printed):
    printed(
        "optimize",
        net,
        "--quantize",
        "dynamic",
        "--range",
        "x=-1,1",
        "--out",
        tmp_path / "a.tflite",
    )
    content = Model.load(net).to_tflite(tmp_path / "b", quantize="dynamic", ranges={"x": (-1, 1)})
    assert content == (tmp_path / "b").read_bytes()
    assert len(content) == len((tmp_path / "a.tflite").read_bytes())
    found = tfops.compare(net, tmp_path / "b", ranges={"x": (-1, 1)})
    assert found.ok and found.tolerance == 0.1  # that of a quantised file


def test_to_tflite_writes_nothing_that_differs_or_does_not_convert(tmp_path):
    wrong = ir.Rule(lambda x: tfops.ops.relu6(x), lambda x: tfops.ops.relu(x), name="unbounded")
    with pytest.raises(tfops.DifferenceError, match="first after unbounded"):
        Model.from_function(tf.nn.relu6, x=X).to_tflite(tmp_path / "m.tflite", passes=[wrong])
    with pytest.raises(tfops.ConversionError, match="MatrixDeterminant"):
        Model.from_function(tf.linalg.det, x=X[:, :2]).to_tflite(tmp_path / "m.tflite")
    with pytest.raises(tfops.ArgumentValueError, match="needs `feeds`"):
        Model.from_function(tf.exp, x=X).to_tflite(quantize="int8")
    assert os.listdir(tmp_path) == []


def test_to_source(net, tmp_path, printed):
    printed("source", net, "--out", tmp_path / "a")
    Model.load(net).to_source(tmp_path / "b")
    assert (tmp_path / "a/__init__.py").read_text() == (tmp_path / "b/__init__.py").read_text()
    with pytest.raises(tfops.ModelError, match="not empty"):
        Model.load(net).to_source(tmp_path / "a")


def test_record_and_profile(net, printed):
    model = Model.load(net)
    assert printed("run", net, "--seed", 2) == f"{model.record(seed=2)}\n"
    rows = model.profile({"x": X})
    assert any("MatMul" in row.op_type and row.seconds > 0 for row in rows)
    assert [row.seconds for row in rows] == sorted((row.seconds for row in rows), reverse=True)


def test_check_finite(tmp_path, printed):
    path = graph_file(tmp_path / "m.pb", lambda x: tf.sqrt(x - 9, name="root") + 1)
    np.savez(tmp_path / "in.npz", x=X)
    Model.load(path).check_finite({"x": X + 20})
    with pytest.raises(tfops.NotFiniteError) as caught:
        Model.load(path).check_finite(tmp_path / "in.npz")
    text = printed("run", path, "--feeds", tmp_path / "in.npz", "--check-finite")
    assert caught.value.node == "root" and text.endswith(f"{caught.value}\n")


def test_show(printed):
    assert printed("show", "top_k_v2") == f"{tfops.describe_op('TopKV2')}\n"


@pytest.mark.slow
def test_verify(printed):
    found = testing.verify(["Add", "Sub"], seed=3)
    assert found.ok and printed("verify", "Add", "Sub", "--seed", 3) == f"{found}\n"


@pytest.mark.parametrize("method", ["record", "profile", "check_finite", "optimize"])
def test_no_tool_lets_a_model_write(tmp_path, method):
    def writing(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "written"), "!")]):
            return x + 1

    call = getattr(Model.load(graph_file(tmp_path / "m.pb", writing)), method)
    with pytest.warns(UserWarning, match="`allow_io=True`"):
        call(feeds={"x": X})
    assert not (tmp_path / "written").exists()
    call(feeds={"x": X}, allow_io=True)
    assert (tmp_path / "written").exists()


def test_no_tool_overwrites_what_it_reads(tmp_path):
    model = Model.load(net := biased(tmp_path / "net"))
    np.savez(feeds := tmp_path / "in.npz", x=X)
    before = feeds.read_bytes()
    for call in (
        lambda: model.to_tflite(feeds, feeds=feeds),
        lambda: model.to_tflite(net / "saved_model.pb"),
        lambda: model.to_source(net / "assets"),
        lambda: tfops.ReportFile(feeds, [feeds]),
        lambda: tfops.ReportFile(net / "variables/variables.index"),
    ):
        with pytest.raises(tfops.Error, match=r"overwrite|part of"):
            call()
    assert feeds.read_bytes() == before and tfops.compare(net, model).ok


def test_the_reference_of_a_loaded_model_is_its_file(tmp_path, monkeypatch):
    net, read = biased(tmp_path / "net"), checkpoints.read

    def zeroed(prefix, entries):
        found = read(prefix, entries)
        return {k: ir.ConstantIr.of(v.numpy() * 0) if v.shape else v for k, v in found.items()}

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "read", zeroed)
        misread = Model.load(net)
    assert not tfops.compare(misread, misread).ok
    with pytest.raises(tfops.DifferenceError):
        misread.optimize()
    assert tfops.compare(misread.freeze(), misread).ok  # one that was made from it has no file


def test_a_file_that_has_changed_is_no_reference(tmp_path):
    model = Model.load(net := biased(tmp_path / "net"))
    biased(net, 5.0)
    found = tfops.compare(model, pickle.loads(pickle.dumps(model)))
    assert found.ok and "changed since it was loaded" in found.notes[0]
    assert not tfops.compare(model, net).ok


def test_cutting_and_constants(tmp_path):
    def build(x):
        inner = tf.exp(x, name="inner")
        return tf.tanh(inner * v1.placeholder(tf.float32, [], "gain"), name="early") + 1

    model = Model.load(graph_file(tmp_path / "m.pb", build), outputs=["early"], cuts=["inner"])
    model = model.with_constants({"gain": "0.5"})
    assert list(model.signatures["serving_default"].inputs) == ["inner"]
    np.testing.assert_allclose(model.run({"inner": X})["early"], np.tanh(X / 2), 1e-6)
    served = Model.load(biased(tmp_path / "net"), outputs=["y"])
    for key in ("x", served.signatures["serving_default"].inputs["x"]):
        assert served.run({key: X})["y"].tolist() == (X + 1).tolist()


def test_a_tolerance_for_each_output(tmp_path, command):
    def model(name, shift):
        def build(x):
            ids = tf.range(200) + tf.cast(tf.range(200) < int(shift * 100), tf.int32)
            return {"scores": x * (1 + shift), "ids": ids + tf.cast(x[0], tf.int32), "same": x}

        Model.from_function(build, x=X[0]).save(tmp_path / name)
        return tmp_path / name

    first, second = model("a", 0), model("b", 0.01)

    def wrong(tolerance):
        found = tfops.compare(first, second, tolerance=tolerance)
        return {key for key, each in found.outputs.items() if not each.ok}

    assert wrong(0.05) == wrong({"scores": 0.05}) == wrong({"*": 0.05, "ids": 0.004}) == {"ids"}
    assert wrong({"ids": 0.005, "same": 1}) == {"scores"}
    flags = "--tolerance", "scores=0.05", "--tolerance", "ids=0.01"
    assert (
        wrong({"scores": 0.05, "ids": 0.01}) == set()
        and command("compare", first, second, *flags)[0] == 0
    )
    status, text = command("compare", first, second, "--tolerance", "score=1")
    assert status == 2 and "--tolerance: 'score' is no output" in text


def test_a_report_names_the_excuses_that_it_used():
    root, safe = (Model.from_function(f, x=X) for f in (tf.sqrt, lambda x: tf.sqrt(abs(x))))
    assert tfops.compare(root, root).excuses == {}
    found = tfops.compare(root, safe)
    assert (
        found.ok and list(found.excuses) == ["a free NaN"] and "Excused as a free NaN" in str(found)
    )


def test_a_log_gets_a_line_of_progress_now_and_then(tmp_path, capsys, monkeypatch):
    model = Model.from_function(tf.exp, x=X)
    with tfops.show_progress():
        model.optimize()
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(tfops.progress, "_QUIET_SECONDS", 0)
        model.optimize()
    assert {"Running fold_constants ...", "Comparing: 3 of 40 ..."} < {
        *capsys.readouterr().err.splitlines()
    }
