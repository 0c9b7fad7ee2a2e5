"""No command destroys its input, and no save leaves half a model."""

import json
import os
import shutil
import threading

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.models.small import X, biased, digest, graph_file
from tests.support import complaints, python
from tfops import Model
from tfops.models.writing import folders


@pytest.fixture
def net(tmp_path):
    return biased(tmp_path / "net")


@pytest.mark.parametrize(
    ("model", "out"), [("net", "net"), ("net/saved_model.pb", "net/"), ("net", "current")]
)
def test_optimising_in_place_keeps_the_original(net, tmp_path, command, model, out):
    (tmp_path / "current").symlink_to(net)
    before = digest(net)
    status, text = command("optimize", tmp_path / model, "--out", tmp_path / out)
    assert status == 0 and f"kept as {tmp_path / 'net.orig'}" in text
    assert digest(tmp_path / "net.orig") == before and not Model.load(net).variables
    assert "net.orig2" in command("optimize", net, "--out", net)[1]
    assert digest(tmp_path / "net.orig") == before


def test_a_single_file_or_a_version_is_kept_too(tmp_path, command):
    path = graph_file(tmp_path / "net.pb", lambda x: x + tf.constant(1.0) * 2)
    before = path.read_bytes()
    assert "net.orig.pb" in command("optimize", path, "--out", path)[1]
    assert (tmp_path / "net.orig.pb").read_bytes() == before != path.read_bytes()
    version = biased(tmp_path / "served/3")
    assert command("optimize", version.parent, "--out", version)[0] == 0
    assert Model.load(tmp_path / "served/3.orig").variables


def test_a_source_inside_the_output_is_kept(net, tmp_path, command):
    before = (head := graph_file(net / "assets/head.pb", tf.exp)).read_bytes()
    assert command("optimize", head, "--out", net)[0] == 0
    assert (tmp_path / "net.orig/assets/head.pb").read_bytes() == before
    beside = graph_file(net / "other.pb", tf.exp)
    assert "kept" not in command("optimize", beside, "--out", net)[1] and beside.exists()


def test_a_write_that_fails_leaves_no_copy(net, tmp_path, command, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    before = digest(net)
    monkeypatch.setattr(folders, "_swap", fail)
    assert command("optimize", net, "--out", net)[0] == 2
    assert digest(net) == before and os.listdir(tmp_path) == ["net"]


def test_nothing_is_written_onto_a_model(net, tmp_path, command):
    old, new = (graph_file(tmp_path / name, tf.exp) for name in ("old.pb", "new.pb"))
    other = biased(tmp_path / "other")
    Model.load(old).save(ir_file := tmp_path / "ir.json")
    shutil.copy(old, unnamed := tmp_path / "blob")
    (link := tmp_path / "link").symlink_to(other / "variables/variables.index")
    before = digest(tmp_path)
    for arguments in [
        *(["compare", old, "--jit", "--json", path] for path in (old, new, ir_file, unnamed, link)),
        ["compare", net, other, "--json", net / "variables/variables.index"],
        ["compare", old, new, "--json", other / "saved_model.pbtxt"],
        ["inspect", net, "--dot", net / "saved_model.pb"],
        ["inspect", net, "--dot", new],
        ["verify", "Relu", "--json", new],
        ["optimize", old, "--out", other / "assets/small.pb"],
        ["source", old, "--out", other / "assets"],
    ]:
        status, text = command(*arguments)
        assert status == 2 and ("would overwrite" in text or "is part of" in text), text
    assert digest(tmp_path) == before
    for _ in range(2):  # an earlier report is replaced, and one may lie beside a model's files
        assert command("compare", old, new, "--json", net / "report.json")[0] == 0
        assert command("inspect", net, "--dot", net / "net.dot")[0] == 0
    assert json.loads((net / "report.json").read_text())["ok"]


@pytest.mark.slow
def test_a_tilde_is_the_home_folder(net, tmp_path, command, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    np.savez(tmp_path / "in.npz", x=X)
    assert command("optimize", "~/net", "--out=~/result", "--feeds=~/in.npz")[0] == 0
    assert command("compare", "~/net", "~/result", "--json=~/report.json")[0] == 0
    assert command("inspect", "~/net", "--dot=~/net.dot")[0] == 0
    assert command("source", "~/net", "--out=~/package")[0] == 0
    assert command("generate", "--include", "Relu", "--out=~/bound")[0] == 0
    assert {"result", "report.json", "net.dot", "package", "bound"} < {*os.listdir()}
    assert not (tmp_path / "~").exists()


def test_no_folder_passes_for_another_format(net, tmp_path, command):
    for name in ("result.onnx", "result.keras", "result.H5"):
        status, text = command("optimize", net, "--out", tmp_path / name)
        assert status == 2 and "SavedModel folder, a .pb" in text
    assert os.listdir(tmp_path) == ["net"]
    assert command("optimize", net, "--out", tmp_path / "result-v2.1")[0] == 0


def test_source_fills_the_working_folder_itself(net, tmp_path, command, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert command("source", net, "--out", ".")[0] == 0
    assert sorted(os.listdir()) == ["__init__.py", "py.typed"]


@pytest.mark.parametrize("start", ["new", "empty", "model"])
def test_racing_saves_leave_one_whole_model(tmp_path, start):
    models = [Model.load(biased(tmp_path / str(bias), bias)) for bias in (1.0, 2.0, 3.0)]
    (parent := tmp_path / "saves").mkdir()
    barrier, failures = threading.Barrier(len(models)), []

    def save(model, path):
        barrier.wait()
        try:
            model.save(path)
        except Exception as error:
            failures.append(error)

    for index in range(8):
        path = parent / str(index)
        if start != "new":
            path.mkdir() if start == "empty" else models[0].save(path)
        threads = [threading.Thread(target=save, args=(model, path)) for model in models]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert Model.load(path).run({"x": X * 0})["y"][0, 0] in (1, 2, 3)
    assert all(isinstance(error, tfops.Error) for error in failures), failures
    assert not list(parent.rglob(".tfops-*"))


@pytest.mark.parametrize("is_inside", [False, True])
def test_old_warmup_requests_go_with_the_old_model(net, tmp_path, monkeypatch, is_inside):
    (net / "assets.extra").mkdir()
    (requests := net / "assets.extra/tf_serving_warmup_requests").write_bytes(b"old")
    (net / "README").write_text("mine")
    monkeypatch.chdir(net if is_inside else tmp_path)
    Model.load(net).save(net)
    assert requests.read_bytes() == b"old"
    Model.load(graph_file(tmp_path / "other.pb", tf.exp)).save(net)
    assert not requests.exists() and (net / "README").read_text() == "mine"


@pytest.mark.parametrize(
    "arguments", [["source", "--out"], ["optimize", "--out"], ["inspect", "--dot"]]
)
@pytest.mark.slow
def test_a_full_disk_is_one_message(tmp_path, arguments):
    """A limit on the size of files stands for it."""
    model = graph_file(tmp_path / "m.pb", lambda x: x @ np.arange(3000, dtype="f").reshape(3, -1))
    program = (
        "import resource, signal, sys; from tfops import cli;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); sys.exit(cli.main(sys.argv[1:]))"
    )
    name, flag = arguments
    process = python("-B", "-c", program, name, model, flag, tmp_path / "out")
    [message] = complaints(process)
    assert process.returncode == 2 and "File too large" in message
    assert [each.name for each in tmp_path.iterdir()] == ["m.pb"]
