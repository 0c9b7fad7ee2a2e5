"""`tfops inspect`."""

import re
import shutil
import subprocess

import pytest
import tensorflow as tf

import tfops
from tests import keras_models as models
from tfops import cli, ops


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        status = cli.main(["inspect", *map(str, arguments)])
        out, err = capsys.readouterr()
        return status, " ".join((out + err).split())

    return run


@pytest.fixture
def graph_def():
    with tf.Graph().as_default() as graph:
        x = tfops.placeholder(tf.float32, [None, None], name="x")
        dense = ops.mat_mul(ops.risc_add(x, x, name="sum"), [[1.0, 1.0]] * 768, name="dense")
        ops.mod(dense, 2.0, name="rest")
    return graph.as_graph_def()


def test_a_graph_def_however_it_was_saved(graph_def, tmp_path, inspect):
    text = f"# modèle\n{graph_def}"
    files = {
        "binary.pb": graph_def.SerializeToString(),
        "plain.pbtxt": text.encode(),
        "text called.PB": text.replace("\n", "\r\n").encode("utf-8-sig"),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        assert inspect(tmp_path / name, "--input", "x=n, k") == (
            0,
            "Shapes: x Placeholder float32[n, k] sum RiscAdd float32[n, k] dense MatMul "
            "float32[n, 2] rest Mod float32[n, 2] Parameters: 1,536 in 1 constant "
            "6,144 bytes Multiply-adds: 1536*n Inputs: x float32[n, k] Outputs: rest "
            "float32[n, 2] Conditions: k must equal 768 for dense Nodes with no GPU kernel: rest",
        )


def test_a_saved_model(tmp_path, inspect):
    model = models.residual()
    model.export(tmp_path, verbose=False)
    count = model.count_params()
    [key] = tf.saved_model.load(tmp_path).signatures["serve"].structured_input_signature[1]
    status, text = inspect(tmp_path, "--input", f"{key}=n,h,w,3")
    assert status == 0
    assert f"Inputs: {key} float32[n, h, w, 3] Outputs: output_0 float32[n, 5]" in text
    assert text.endswith("Nodes with no GPU kernel: none")
    assert " Conv2D float32[n, " in text and "StatefulPartitionedCall float32" not in text
    assert f"serve ({key}) -> (output_0) serving_default ({key}) -> (output_0) shown here" in text
    assert f"Parameters: {count:,} in 32 variables {4 * count:,} bytes" in text
    [inner] = re.findall(r"(\S+) Mean ", text)
    assert (
        f"Outputs: {inner} float32[" in inspect(tmp_path, "--output", inner, "--tags", "serve")[1]
    )
    assert "no MetaGraph with the tags ['gpu']" in inspect(tmp_path, "--tags", "gpu")[1]
    assert "it has 'serve', 'serving_default'" in inspect(tmp_path, "--signature", "other")[1]


def test_names_stay_text(graph_def, tmp_path, inspect):
    graph_def.node[-1].name = '[red]"\\N&amp;\x1b[2J\né'
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    _, text = inspect(tmp_path / "m.pb", "--dot", tmp_path / "m.dot")
    assert r'Outputs: [red]"\N&amp;\x1b[2J\né float32' in text
    picture = (tmp_path / "m.dot").read_text("utf-8")
    assert r'[label="[red]\"\\N&amp;amp;\\x1b[2J\\né\nMod"]' in picture
    assert 'n2 -> n3 [label="float32[x[0], 2]"]' in picture
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tsvg", tmp_path / "m.dot"], check=True, capture_output=True)


def test_bad_input(graph_def, tmp_path, inspect):
    good = graph_def.SerializeToString()
    for data in [b"", b"hello", b"\x89PNG\r\n\xff", good[:-40], b"node { name: 'a' }"]:
        (tmp_path / "bad").write_bytes(data)
        status, text = inspect(tmp_path / "bad")
        assert (status, "GraphDef" in text) == (2, True)
    (tmp_path / "m.pb").write_bytes(good)
    for arguments, expected, words in [
        ([tmp_path], 2, "no saved_model.pb"),
        ([tmp_path / "none"], 2, "No such file"),
        ([tmp_path / "m.pb", "--input", "y=1"], 2, "its inputs are 'x'"),
        ([tmp_path / "m.pb", "--input", "x=1"], 2, "not [1]"),
        ([tmp_path / "m.pb", "--input", "x=1,5"], 1, "'dense' (MatMul)"),
    ]:
        status, text = inspect(*arguments)
        assert (status, words in text) == (expected, True)


@pytest.mark.skipif(not tf.test.is_built_with_gpu_support(), reason="it has no GPU kernels")
def test_large_work_in_host_memory_is_named(tmp_path, graph, capsys):
    for name, dtype, shape in [
        ("big", tf.int32, [9999]),
        ("sizes", tf.int32, [4]),
        ("real", tf.int64, [9999]),
    ]:
        x = tfops.placeholder(dtype, shape)
        ops.add_v2(x, x, name=name)
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert cli.main(["inspect", str(tmp_path / "model.pb")]) == 0
    assert "in host memory, on the CPU:\n  big\n\n" in capsys.readouterr().out
