"""Printing Insts and graphs, fetching inner tensors, `--check-finite` and `--profile`."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import Model, ir, ops, shapes
from tfops.schema.protos import SavedModel


def test_an_eager_inst_shows_its_values():
    relu = ops.relu([[-1.0, 2.0], [3.0, 4.0]])
    assert str(relu) == "<ReluInst eager activations=float32[2,2] [[0. 2.] [3. 4.]]>"
    assert relu.numpy().tolist() == [[0, 2], [3, 4]]
    assert len(repr(ops.fill([9] * 6, "a long text " * 50))) < 500
    assert "resource[]>" in repr(ops.var_handle_op(dtype=tf.float32, shape=[]))
    with pytest.raises(AttributeError, match=r"use \.output\(\)\.shape"):
        _ = relu.shape
    with tf.Graph().as_default(), pytest.raises(tfops.GraphError, match="no value"):
        ops.relu(1.0).numpy()


def test_values_while_building(graph):
    x = tfops.placeholder(tfops.float32, ["n", 3])
    assert ir.value_of(tfops.constant(1)) == 1
    assert ir.value_of(ops.size(x[0]) * 2 + 1) == 7
    assert ir.value_of(ops.size(x)) is None and ir.value_of(x) is None
    padded = tf.pad(tf.shape(x), [[0, 1]])
    mirrored = tf.pad(tf.shape(x), [[1, 0]], "REFLECT")
    filled = tf.pad(tf.shape(x), [[1, 0]], constant_values=tf.size(x))
    found = shapes.infer(graph)
    shown = [[*map(str, found[each].values)] for each in (padded, mirrored, filled)]
    assert shown == [["n", "3", "0"], ["3", "n", "3"], ["3*n", "n", "3"]]


def test_a_graph_prints_as_a_listing(graph):
    x = tfops.placeholder(tfops.float32, ["n", 2], name="x")
    with tf.control_dependencies([ops.no_op(name="first")]):
        product = ops.mat_mul(x, x, transpose_b=True, name="m")
    y = ops.as_string(product, fill="<\x1b", name="y")
    captured = ir.GraphIr.from_graph(graph, [y])
    assert str(captured).splitlines()[2:] == [
        "m: float32[n, n] = MatMul(x, x, ^first, transpose_b=True)",
        "y: string[n, n] = AsString(m, fill='<\\x1b')",
        "return y",
    ]
    assert "&lt;" in captured._repr_html_() and 'label="float32[n, n]"' in captured.to_dot()
    for _ in range(100):
        x = -x
    long = ir.GraphIr.from_graph(graph, [x])
    assert (str(long).count("\n"), long.listing().count("\n")) == (61, 101)
    assert "41 more nodes" in str(long)


@pytest.fixture
def saved(tmp_path):
    def save(function, x):
        Model.from_function(function, x=tf.TensorSpec(np.shape(x))).save(tmp_path / "m")
        np.savez(tmp_path / "in.npz", x=np.float32(x))
        return [tmp_path / "m", "--feeds", tmp_path / "in.npz"]

    return save


def test_inner_tensors_are_fetched_by_name(saved):
    model = Model.load(saved(lambda x: tf.exp(tf.square(x, "inner")), [0.0])[0])
    [name] = [node.name for node in model.graph.nodes if node.op_type == "Square"]
    found = model.run({"x": [3]}, outputs=[name, f"{name}:0"])
    assert {key: x.tolist() for key, x in found.items()} == {name: [9], f"{name}:0": [9]}
    with pytest.raises(tfops.GraphError, match="has no node 'nothing'"):
        model.run({"x": [3]}, outputs=["nothing"])


MASK = np.float32([0, -np.inf])


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: tf.math.log(x - 2) * 2, [1, 5], r"NaN is made by \S+ \(Log\).*from -1 to 3"),
        (lambda x: tf.tanh(tf.exp(x)), [1, 500], r"infinity is made by \S+ \(Exp\).*1 to 500"),
        (lambda x: x * MASK, [1, 0], r"NaN is made by \S+ \(Mul\)"),
        (lambda x: x + MASK, [1, 0], r"infinity is in \S+ \(Const\)"),
        (lambda x: -x, [1, np.nan], r"NaN is in \S+ \(Placeholder\)"),
        (lambda x: tf.map_fn(tf.sqrt, x), [1, -1], r"NaN is made by \S+ \(Sqrt\).*-1 to -1"),
        (lambda x: tf.nn.softmax(x + MASK), [1, 0], None),
    ],
)
def test_check_finite(saved, command, function, x, expected):
    status, text = command("run", *saved(function, x), "--check-finite")
    assert status == bool(expected)
    assert re.search(expected or "No node makes", text, re.DOTALL), text


def test_profile(saved, command):
    function = lambda x: tf.map_fn(lambda m: tf.linalg.det(m @ m), x)  # noqa: E731
    status, text = command("run", *saved(function, np.ones((3, 8, 8))), "--profile")
    by_op, by_node = text.partition("By op type:")[2].split("The slowest nodes:")
    assert status == 0 and "MatrixDeterminant (1)" in by_op and "(MatrixDeterminant)" in by_node
    assert 0 < sum(map(float, re.findall(r"([\d.]+)%", by_op))) < 101


def test_check_finite_where_a_signature_feeds_an_inner_tensor(tmp_path, command, graph):
    x = tf.identity(tf.strings.to_number(tfops.placeholder(tf.string, [2], name="text")) * 2, "x")
    y = tf.math.log(-x, "y")
    with tf.compat.v1.Session() as session:
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": y})
    other = tf.compat.v1.saved_model.predict_signature_def(
        {"text": graph.as_graph_element("text:0")}, {"y": y}
    )
    saved = SavedModel.FromString((tmp_path / "m/saved_model.pb").read_bytes())
    saved.meta_graphs[0].signature_def["of_text"].CopyFrom(other)
    (tmp_path / "m/saved_model.pb").write_bytes(saved.SerializeToString())
    status, text = command("run", tmp_path / "m", "--check-finite")
    assert status == 1 and "made by 'y' (Log)" in text, text
