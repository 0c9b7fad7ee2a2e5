"""A model that someone else made is safe to check."""

import re
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tests.models.small import X, biased, graph_file, module_folder, session_folder, v1
from tfops import Model, ir
from tfops.graphs import kernels
from tfops.ir import passes
from tfops.runtime import packages
from tfops.runtime.registry import describe
from tfops.runtime.tf import op_registry
from tfops.schema.traits import OUTSIDE
from tfops.sessions import checking


def after(node, x):
    with tf.control_dependencies([node]):
        return tf.identity(x)


def at_top(path, file):
    return graph_file(
        path.with_suffix(".pb"), lambda x: after(tf.io.write_file(file, "hi", name="logger"), x)
    )


def in_branch(path, file):
    def branch(x):
        printed = tf.raw_ops.PrintV2(input="hi", output_stream=f"file://{file}", name="logger")
        return after(printed, x)

    return module_folder(path, lambda _, x: tf.cond(tf.size(x) > 0, lambda: branch(x), lambda: x))


def in_setup(path, file):
    def build():
        x = v1.placeholder(tf.float32, [None, 3])
        return {"x": x}, {"y": x * 2}, tf.io.write_file(file, "hi", name="logger")

    return session_folder(path, build)


def in_saver(path, file):
    def build(x):
        saved = tf.raw_ops.Save(filename=file, tensor_names=["x"], data=[x], name="logger")
        return after(saved, x)

    return module_folder(path, lambda _, x: build(x))


@pytest.mark.parametrize("make", [at_top, in_branch, in_setup, in_saver])
@pytest.mark.slow
def test_a_node_that_writes_runs_only_when_allowed(tmp_path, command, make):
    file = tmp_path / "written.txt"
    model, out = make(tmp_path / "m", str(file)), tmp_path / "out"
    for arguments in (
        ["optimize", model, "--out", out],
        ["compare", model, out],
        ["compare", out, "--jit"],
    ):
        status, text = command(*arguments)
        assert status == 0 and "logger" in text and "--allow-io" in text, text
    status, text = command("optimize", model, "--out", tmp_path / "m.tflite", "--tflite")
    assert status == 1 and "logger" in text
    assert command("inspect", model)[0] == command("source", model, "--out", out / "p")[0] == 0
    assert not file.exists()
    status, text = command("compare", model, model, "--allow-io")
    assert status == 0 and "logger" not in text and file.exists()
    file.unlink()
    written = Model.load(out)
    written.run(dict.fromkeys(written.signatures["serving_default"].inputs, X))
    assert file.exists()


def test_a_node_that_would_end_the_process_is_left_out(tmp_path, command):
    model = graph_file(tmp_path / "m.pb", lambda x: after(tf.raw_ops.Abort(name="bomb"), x))
    status, text = command("compare", model, model)
    assert status == 0 and "'bomb'" in text


def test_a_result_from_the_network_is_refused_by_name(tmp_path, command):
    def build(x):
        dataset = tf.raw_ops.RangeDataset(
            start=0, stop=1, step=1, output_types=[tf.int64], output_shapes=[[]]
        )
        number = tf.raw_ops.RegisterDataset(
            dataset=dataset, address="", protocol="", external_state_policy=0, name="caller"
        )
        return x + tf.cast(number, tf.float32)

    model = graph_file(tmp_path / "m.pb", build)
    status, text = command("compare", model, model)
    assert status == 2 and "'caller' (RegisterDataset)" in text


def test_reading_outside_the_model_is_named(tmp_path, command):
    (rate := tmp_path / "rate.txt").write_text("2")

    def number_in(path):
        return tf.strings.to_number(tf.io.read_file(path, name="loader"))

    model = graph_file(tmp_path / "m.pb", lambda x: x + number_in(str(rate)))
    status, text = command("optimize", model, "--out", tmp_path / "out.pb")
    assert status == 0 and "outside the model, in 'loader'" in text
    initialiser = tf.lookup.TextFileInitializer(str(rate), tf.string, -2, tf.int64, -1)
    own = module_folder(
        tmp_path / "own",
        lambda m, x: x * number_in(m.rate) + tf.cast(m.table.lookup(tf.constant("2")), tf.float32),
        rate=tf.saved_model.Asset(str(rate)),
        table=tf.lookup.StaticHashTable(initialiser, -1),
    )
    status, text = command("optimize", own, "--out", tmp_path / "out")
    assert status == 0 and "warning" not in text, text


def dumping(folder, value):
    return tf.raw_ops.DebugIdentity(
        input=tf.constant(value), tensor_name="c:0", debug_urls=[f"file://{folder}"]
    )


@pytest.mark.parametrize(
    "change", [passes.fold_constants, passes.fold_batch_norms, passes.simplify]
)
def test_no_pass_runs_a_node_that_touches_files(tmp_path, change):
    (words := tmp_path / "words.txt").write_text("a\nb\n")

    def build(x):
        remapping, _ = tf.raw_ops.GenerateVocabRemapping(
            new_vocab_file=str(words),
            old_vocab_file=str(words),
            new_vocab_offset=0,
            num_new_vocab=2,
        )
        return x * dumping(tmp_path / "dumps", 2.0) + tf.cast(remapping[0], tf.float32)

    graph = change(Model.load(graph_file(tmp_path / "m.pb", build)).graph)
    assert {"DebugIdentity", "GenerateVocabRemapping"} <= {node.op_type for node in graph.nodes}
    assert not (tmp_path / "dumps").exists()


def test_a_dump_that_gives_a_shape_is_not_run_either(tmp_path, command):
    """TensorFlow works out such a tensor by running its nodes, as it imports a graph."""
    model = graph_file(
        tmp_path / "m.pb", lambda x: tf.reshape(x, dumping(tmp_path / "dumps", [-1]))
    )
    shutil.rmtree(tmp_path / "dumps", ignore_errors=True)
    assert command("inspect", model)[0] == 0
    assert command("optimize", model, "--out", tmp_path / "out.pb")[0] == 0
    assert command("source", model, "--out", tmp_path / "package")[0] == 0
    assert not (tmp_path / "dumps").exists()
    kept = kernels.all_nodes(ir.GraphIr.to_graph_def(Model.load(tmp_path / "out.pb").graph))
    assert any(node.attr["debug_urls"].list.s for _, node in kept)


def test_every_op_that_takes_a_path_or_an_address_has_a_trait():
    words = re.compile(r"file|(^|_)(path|prefix|dir|logdir|directory|urls?|uri|address)(_|$)")
    harmless = {"counter_prefix", "is_files"}
    unmarked = [
        (op_type, name)
        for op_type in packages.op_types()
        if (op_def := op_registry.op_def(op_type)) and not describe(op_type).has(*OUTSIDE)
        for name in {arg.name for arg in (*op_def.input_arg, *op_def.attr)} - harmless
        if words.search(name)
    ]
    assert unmarked == []


def test_a_link_to_a_private_file_is_not_copied(tmp_path, command):
    (private := tmp_path / "private.txt").write_text("secret")
    reader = module_folder(
        tmp_path / "reader",
        lambda m, x: x + tf.cast(tf.strings.length(tf.io.read_file(m.words)), tf.float32),
        words=tf.saved_model.Asset(str(private)),
    )
    (reader / "assets/private.txt").unlink()
    (reader / "assets/private.txt").symlink_to(private)
    for name in ("optimize", "source"):
        status, text = command(name, reader, "--out", tmp_path / "copy")
        assert (
            status == 2 and f"is a link to {private}" in text and not (tmp_path / "copy").exists()
        )

    net = biased(tmp_path / "net")
    (net / "assets/vocab.txt").symlink_to(private)
    status, text = command("optimize", net, "--out", tmp_path / "small")
    assert status == 0 and f"is a link to {private}" in text
    assert not (tmp_path / "small/assets/vocab.txt").exists()
    (blobs := tmp_path / "blobs").mkdir()
    for index, file in enumerate([each for each in net.rglob("*") if each.is_file()]):
        shutil.copy(file, blobs / str(index))
        file.unlink()
        file.symlink_to(blobs / str(index))
    assert "warning" not in command("optimize", net, "--out", tmp_path / "small")[1]
    assert "net.orig" in command("optimize", net, "--out", net)[1]
    assert np.array_equal(Model.load(tmp_path / "net.orig").run({"x": X})["y"], X + 1)


@pytest.mark.parametrize(
    "take",
    [
        lambda: tf.queue.FIFOQueue(1, tf.float32, [], name="queue").dequeue(name="taker"),
        lambda: tf.raw_ops.Unstage(dtypes=[tf.float32], name="taker")[0],
    ],
)
def test_a_node_that_blocks_is_a_message(tmp_path, command, monkeypatch, take):
    monkeypatch.setattr(checking, "_IDLE_SECONDS", 0.5)
    model = graph_file(tmp_path / "m.pb", lambda x: x + take())
    status, text = command("optimize", model, "--out", tmp_path / "out.pb")
    assert status == 2 and "'taker'" in text and "blocks" in text


def test_a_queue_that_is_filled_is_checked(tmp_path, command):
    def build(x):
        queue = tf.queue.FIFOQueue(1, tf.float32)
        with tf.control_dependencies([queue.enqueue(x)]):
            return queue.dequeue()

    assert (
        command("optimize", graph_file(tmp_path / "m.pb", build), "--out", tmp_path / "o")[0] == 0
    )
