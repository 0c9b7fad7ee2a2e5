"""The Editor, passes and pipelines, as a user writes them; and `Model.optimize`."""

import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfops
from examples.own_pass import join_products, products
from tests.ir.test_rewrite import X, captured, checked, op_types, run
from tfops import Model, ir, ops
from tfops.ir import passes

A, B = np.float32([[1, 2], [3, 4]]) / 5, np.float32([[1, -1], [2, 0]]) / 3


@ir.Pass
def tanh_as_sigmoid(editor):
    for node in editor.nodes(ir.TanhOpIr):
        editor.replace(node, lambda: 2 * ops.sigmoid(ops.mul(node.operation.x, 2)) - 1)  # noqa: B023


def same(before, after):
    found = tfops.compare(*map(Model.from_graph, (before, after)), trials=6)
    assert found.ok and not found.unproved, found
    return after


def looped(step):
    return lambda x: tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, step(y)), [0, x])[1]


def branched(step):
    return lambda x: tf.cond(x[0, 0] > 0, lambda: step(x), lambda: -x)


def two_products(y):
    return tf.tanh(y @ A) * tf.sigmoid(y @ B)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("place", [lambda f: f, looped, branched, lambda f: looped(branched(f))])
def test_a_pass_works_unchanged_in_loops_and_branches(place, is_old):
    before = captured(place(two_products), is_old=is_old)
    assert products(before) == 2 and products(same(before, join_products(before))) == 1
    assert "Tanh" not in op_types(same(before, tanh_as_sigmoid(before)))


def test_nodes_stay_where_joining_them_would_make_a_cycle():
    before = captured(lambda x: x @ (x @ A), shape=[2, 2])
    assert join_products(before) == before


def test_replaced_nodes_keep_their_names_devices_and_control_dependencies():
    def build(x):
        weights = tf.constant(A)
        with tf.control_dependencies([checked(x).op]), tf.device("/cpu:1"):
            first = tf.matmul(x, weights, name="first")
        return first + x @ B

    after = join_products(captured(build))
    assert after.node("first").device == "/device:CPU:1" and after.node("first").control_inputs
    with pytest.raises(tfops.RunError, match="assertion"):
        run(after, X * 1e6)


def test_the_editor_answers_for_the_graph_as_it_is_now():
    @ir.Pass
    def look(editor):
        [exp], [neg] = editor.nodes(ir.ExpOpIr), editor.nodes(ir.NegOpIr)
        [mul] = editor.consumers(neg.outputs[0])
        assert editor.constant(mul.inputs[1]) == 3 and editor.constant(mul.inputs[0]) is None
        assert editor.replace(neg, lambda: exp.inputs[0]) and not editor.replace(mul, lambda: None)
        assert exp.name not in editor and editor.changes == 1
        assert editor.producer(mul.inputs[0]).name == "x"
        assert editor.replace(mul, lambda: ops.sub(*mul.inputs))

    assert np.array_equal(run(look(captured(lambda x: -tf.exp(x) * tf.identity(3.0)))), X - 3)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda node: ops.cast(node.inputs[0], DstT=tf.int32), tfops.DTypeError, "int32"),
        (lambda node: ops.sum(node.inputs[0], 0), tfops.ShapeError, "must be"),
        (lambda node: [node.inputs[0]] * 2, tfops.Error, "must be|tensors"),
        (lambda node: ops.neg(node.outputs[0]), tfops.GraphError, "depends on it"),
    ],
)
def test_a_wrong_replacement_names_the_pass_and_the_node(build, error, words):
    @ir.Pass
    def wrong(editor):
        for node in editor.nodes(ir.TanhOpIr):
            editor.replace(node, lambda: build(node))  # noqa: B023

    with pytest.raises(error, match=f"pass wrong: at node 'Tanh': .*({words})"):
        wrong(captured(tf.tanh))


def test_a_record_of_another_shape_or_dtype_is_refused():
    editor = ir.Editor(captured(tf.tanh))
    node = editor.node("Tanh")
    with pytest.raises(tfops.ShapeError, match="node 'Tanh'"):
        editor.set_op(node, "Sum", node.inputs[0], editor.add_constant(0, tf.int32))
    with pytest.raises(tfops.DTypeError, match="node 'Tanh'"):
        editor.set_op(node, "IsNan", node.inputs[0])
    assert op_types(editor.finish()) == ["Placeholder", "Tanh", "Identity"]


def test_shapes_are_inferred_again_after_a_change():
    @ir.Pass
    def fixed(editor):
        for node in editor.nodes(ir.TanhOpIr):
            editor.replace(node, lambda: X)

    assert fixed(captured(lambda x: tf.tanh(x) + 1)).tensor("y").shape == (2, 2)


def test_a_tensor_from_outside_a_tensorflow_1_loop_is_refused():
    @ir.Pass
    def leaky(editor):
        for node in editor.nodes(ir.TanhOpIr):
            editor.replace(node, lambda: ops.neg(editor.node("x").outputs[0]))

    with pytest.raises(tfops.GraphError, match="'x', which is not in the same TensorFlow 1 loop"):
        leaky(captured(looped(tf.tanh), is_old=True))


def test_a_pipeline_repeats_its_steps_and_reports_them():
    swap = ir.Rule(lambda x: ops.softsign(x), lambda x: ops.tanh(x), name="swap")
    pipeline = ir.Pipeline(tanh_as_sigmoid, swap, passes.fold_constants, ir.GraphIr.prune)
    before = captured(lambda x: tf.nn.softsign(x) + tf.tanh(x))
    result = pipeline.run(before)
    assert [(s.name, s.changes) for s in result.steps] == [
        ("tanh_as_sigmoid", 2),
        ("swap", 1),
        ("fold_constants", 0),
        ("prune", 0),
    ]
    assert sum(s.nodes_after - s.nodes_before for s in result.steps) == len(result.graph.nodes) - 5
    assert str(result).splitlines()[1].split()[:3] == ["tanh_as_sigmoid", "2", "5"]
    assert ir.Pipeline(pipeline)(before) == result.graph == pipeline(result.graph)
    back = ir.Rule(lambda x: ops.tanh(x), lambda x: ops.softsign(x), name="back")
    with pytest.raises(tfops.GraphError, match="never finishes: swap, back"):
        ir.Pipeline(swap, back)(before)
    with pytest.raises(tfops.ArgumentTypeError, match="the result of <lambda>"):
        ir.Pipeline(lambda graph: None)(before)


def test_the_released_passes_still_pickle():
    graph = captured(lambda x: x * 1 + tf.exp(0.0))
    for each in (passes.simplify, passes.fold_constants, passes.fold_batch_norms):
        assert pickle.loads(pickle.dumps(each))(graph=graph) == each(graph)


def test_a_second_simplify_changes_nothing():
    def build(x):
        product = x @ A
        return tf.tanh(product * [2.0, 3.0]) + tf.nn.relu(product * [2.0, 3.0])

    once = passes.simplify(captured(build))
    assert "Mul" not in op_types(once) and passes.simplify(once) == once


def asserted(count, condition):
    def build(x):
        for _ in range(count):
            with tf.control_dependencies([tf.raw_ops.Assert(condition=condition(x), data=[0])]):
                x = tf.identity(x)
        return x

    return passes.simplify.run(captured(build))


def test_chains_of_asserts_cost_in_proportion():
    def work(result):
        return sum(step.changes for step in result.steps)

    def static(x):
        return tf.equal(tf.raw_ops.Shape(input=x)[1], 2)

    small, large = asserted(25, static), asserted(100, static)
    assert len(large.graph.nodes) == 2 and work(large) < 4.5 * work(small)
    kept = asserted(100, lambda x: tf.reduce_all(x < 9)).graph
    assert sum(len(node.control_inputs) for node in kept.nodes) <= 150


def test_a_pattern_of_an_op_that_is_missing_says_so():
    def missing(x):
        raise tfops.UnavailableOpError("this TensorFlow lacks LabNeg")

    with pytest.raises(tfops.UnavailableOpError, match=r"lacks LabNeg.*load_ops"):
        captured(tf.exp).rewrite(ir.Rule(missing, lambda x: x))


def test_optimize_names_the_first_pass_after_which_the_model_differs():
    model = Model.from_function(lambda x: tf.nn.relu6(tf.tanh(x) * x), x=tf.TensorSpec([None, 2]))
    wrong = ir.Rule(lambda x: ops.relu6(x), lambda x: ops.relu(x), name="unbounded")
    assert "Tanh" not in op_types(model.optimize([tanh_as_sigmoid]).graph)
    with pytest.raises(tfops.DifferenceError, match="first after unbounded") as caught:
        model.optimize([tanh_as_sigmoid, wrong, passes.fold_constants])
    assert (
        caught.value.comparison.feeds["x"].max() > 6
        or caught.value.comparison.feeds["x"].min() < -6
    )
    assert "Relu" in op_types(model.optimize([wrong], ranges={"x": (-5, 5)}).graph)


def test_optimize_with_constants_shapes_and_a_dtype():
    def build(x, training):
        return tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x) @ A

    model = Model.from_function(build, x=tf.TensorSpec([None, 2]), training=False)
    result = model.optimize(constants={"training": False}, shapes={"x": [2, 2]}, dtype=tf.float16)
    assert list(result.signatures["serving_default"].inputs) == ["x"]
    assert not result.graph.functions and result.graph.tensor("x").shape == (2, 2)
    assert result.run({"x": X})["output_0"] == pytest.approx(X @ A, abs=1e-2)
    with pytest.raises(tfops.FeedError, match="'train' is no input"):
        model.optimize(constants={"train": False})
    empty = Model.from_function(lambda x: x[:0], x=X)
    with pytest.warns(UserWarning, match="unproved"):
        empty.optimize()
    with pytest.raises(tfops.DifferenceError, match="not proved"):
        empty.optimize(strict=True)


def test_optimize_prints_its_passes_and_converts_once(tmp_path, command, monkeypatch):
    converted, convert = [], tf.lite.TFLiteConverter.from_saved_model
    monkeypatch.setattr(
        tf.lite.TFLiteConverter,
        "from_saved_model",
        lambda path: converted.append(path) or convert(path),
    )
    captured(lambda x: tf.math.erf(x) * tf.exp(1.0)).save(model := tmp_path / "m.json")
    status, text = command("optimize", model, "--out", tmp_path / "m.tflite", "--tflite")
    assert status == 0 and len(converted) == 1
    assert "fold_constants 1 " in text and "for_tflite 1 " in text


def test_a_tensor_from_an_earlier_replacement_is_still_that_tensor():
    first = []

    @ir.Pass
    def reusing(editor):
        for node in editor.nodes(ir.NegOpIr):
            editor.replace(node, lambda node=node: remembered(node) + node.inputs[0])

    def remembered(node):
        first.append(tf.convert_to_tensor(node.inputs[0]))
        return first[0]

    after = reusing(captured(lambda x: -(-x * 10)))
    assert run(after, np.ones((1, 2))).tolist() == [[21, 21]]


def test_an_exclusive_rule_leaves_an_inner_result_that_others_read():
    rule = ir.Rule(lambda x: ops.log(ops.exp(x)), lambda x: x, exclusive=True)
    shared = captured(lambda x: tf.math.log(inner := tf.exp(x)) + inner)
    assert "has other readers" in rule.explain(shared, "Log") and shared.rewrite(rule) == shared
    assert "Exp" not in op_types(captured(lambda x: tf.math.log(tf.exp(x))).rewrite(rule))


def test_when_is_asked_about_both_orders_of_the_operands():
    rule = ir.Rule(lambda x, c: x * c, lambda x, c: x + x, when=lambda x, c: ir.value_of(c) == 2)
    for build in (lambda x: x * 2, lambda x: 2 * x):
        assert "Mul" not in op_types(captured(build).rewrite(rule))
