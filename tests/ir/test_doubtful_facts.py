"""No pass relies on what a graph only claims, or on what holds only for some inputs."""

import importlib.util
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.ir.test_rewrite import captured, op_types, run
from tests.shapes.test_loops import control_flow
from tfops import Model, ir, shapes
from tfops.ir import GraphIr, passes

v1, raw = tf.compat.v1, tf.raw_ops


def by_tensorflow(graph_def, x, fetches="y:0"):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.graph_util.import_graph_def(graph_def, name="")
        return session.run(fetches, {"x:0": x})


def mean(h):
    return tf.reduce_sum(h, 0) / tf.cast(raw.Shape(input=h)[0], tf.float32)


def opened(build):
    """It was exported with its shapes at a batch of 1, and its input was opened later."""
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.float32, [1, 4], "x")), "y")
    graph_def = graph.as_graph_def(add_shapes=True)
    graph_def.node[0].attr["shape"].shape.dim[0].size = -1
    del graph_def.node[0].attr["_output_shapes"]
    return graph_def


STALE = {
    "an op with a rule": lambda x: mean(tf.nn.relu(x)),
    "an op with none": lambda x: mean(tf.math.special.dawsn(x)),
    "sizes that values set": lambda x: mean(tf.broadcast_to(1.0, raw.Shape(input=x))),
    "a call": tf.function(lambda x: mean(tf.nn.relu(x)), autograph=False),
    "a branch": lambda x: tf.cond(x[0, 0] > 0, lambda: mean(tf.nn.relu(x)), lambda: x[0]),
    "a loop": lambda x: tf.while_loop(lambda y: y[0, 0] < 2, lambda y: [y + mean(y)], [x])[0],
}


@pytest.mark.parametrize("case", STALE)
def test_a_stale_recorded_shape(case):
    graph_def, rows = opened(STALE[case]), np.ones((3, 4), np.float32)
    after = passes.simplify(GraphIr.from_graph(graph_def, ["y"]))
    np.testing.assert_allclose(run(after, rows), STALE[case](tf.constant(rows)), 1e-6)


@pytest.mark.slow
def test_feeds_of_one_row_do_not_let_a_stale_shape_through(tmp_path, command):
    (path := tmp_path / "m.pb").write_bytes(opened(STALE["a call"]).SerializeToString())
    np.savez(tmp_path / "in.npz", x=np.ones((1, 4), np.float32))
    status, text = command("optimize", path, "--out", path, "--feeds", tmp_path / "in.npz")
    assert status == 0, text
    assert by_tensorflow(tfops.load_graph_def(path), np.ones((3, 4))).tolist() == [1] * 4


def test_a_false_claim_of_set_shape():
    def build(x):
        (h := tf.nn.relu(x)).set_shape([1, 2])
        return mean(h)

    assert run(passes.simplify(captured(build)), np.ones((3, 2))).tolist() == [1, 1]


@pytest.mark.parametrize("declared", [None, [None] * 3])
def test_a_placeholder_whose_shape_is_only_recorded(tmp_path, command, declared):
    with tf.Graph().as_default() as graph:
        (x := v1.placeholder(tf.float32, declared, "x")).set_shape([None, 5, 3])
        tf.tanh(x, "y")
    (path := tmp_path / "m.pb").write_bytes(graph.as_graph_def(add_shapes=True).SerializeToString())
    for arguments in (
        ["optimize", path, "--out", tmp_path / "o.pb"],
        ["compare", path, path],
        ["run", path],
    ):
        status, text = command(*arguments)
        assert status == 0 and "refus" not in text, text


def rows(x):
    return tf.shape(x)[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: (rows(x) * 1000003 + 7) % 1000003,
        lambda x: rows(x) * 1000003 // 1000003,
        lambda x: rows(x) * 2**20 >= 0,
        lambda x: tf.reduce_prod([rows(x), 2**20, 3]) % 3,
        lambda x: tf.cast(tf.cast(rows(x), tf.int64) * 1000003, tf.int32) % 1000003,
        lambda x: tf.maximum(-rows(x) * 2**20, 0),
    ],
)
def test_arithmetic_on_sizes_overflows_as_in_tensorflow(build):
    before, x = captured(build), np.ones((3000, 2), np.float32)
    assert run(passes.simplify(before), x) == by_tensorflow(before.to_graph_def(), x)


def test_arithmetic_that_cannot_overflow_is_still_solved():
    for build in (lambda x: tf.size(x) % 2, lambda x: (rows(x) + 5) - rows(x)):
        assert op_types(passes.simplify(captured(build)))[:2] == ["Placeholder", "Const"]


def test_sizes_that_share_a_name_may_be_fed_apart():
    before = captured(lambda x: rows(x) - tf.shape(x)[1], shape=["n", "n"])
    after = passes.simplify(before)
    assert by_tensorflow(after.to_graph_def(), np.ones((5, 2))) == 3
    assert str(after.tensor("x").symbolic) == "[n, n]"


def forked_writes(x):
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32, element_shape=[2])
    first, second = (
        raw.TensorArrayWriteV3(handle=handle, index=i, value=x[i], flow_in=flow) for i in (0, 1)
    )
    with tf.control_dependencies([second]):
        return raw.TensorArrayGatherV3(handle=handle, indices=[0, 1], flow_in=first, dtype=x.dtype)


def test_a_write_that_only_a_control_dependency_orders(tmp_path, command):
    before, x = captured(forked_writes, is_old=True), np.float32([[1, 2], [3, 4]])
    with pytest.warns(UserWarning, match="the TensorArrays stay"):
        after = passes.upgrade_control_flow(before)
    assert run(passes.simplify(after), x).tolist() == x.tolist()

    before.save(tmp_path / "m.json")
    status, text = command("source", tmp_path / "m.json", "--out", tmp_path / "package")
    assert status == 0, text
    spec = importlib.util.spec_from_file_location("package", tmp_path / "package/__init__.py")
    spec.loader.exec_module(package := importlib.util.module_from_spec(spec))
    eager = lambda x: package.build(**{"x:0": x})  # noqa: E731
    for build in (eager, tf.function(eager)):
        assert np.asarray(*build(tf.constant(x)).values()).tolist() == x.tolist()


def test_an_upgraded_loop_has_the_right_gradient():
    def build(x):
        return tf.while_loop(lambda i, y: i < 1, lambda i, y: (i + 1, y * y), (-1, x))[1]

    after = passes.upgrade_control_flow(captured(build, shape=[], is_old=True))
    with tf.Graph().as_default(), control_flow(False):
        x = v1.placeholder(tf.float32, [])
        assert tfops.run(tf.gradients(after.build({"x": x})["y:0"], x), {x: 2}) == [32]


@pytest.mark.parametrize("op_type", ["FractionalMaxPool", "FractionalAvgPool"])
def test_unseeded_pools_are_not_merged(op_type):
    def build(x):
        op = getattr(raw, op_type)
        return tf.stack([op(value=x, pooling_ratio=[1, 1.4, 1.4, 1])[0] for _ in range(2)])

    after = passes.simplify(captured(build, shape=[1, 9, 9, 1]))
    assert op_types(after).count(op_type) == 2


@pytest.mark.parametrize(
    "build",
    [
        lambda x: 1 / (x + 0),
        lambda x: tf.atan2(tf.transpose(0 + x), -1.0),
        lambda x: tf.cond(rows(x) > 0, lambda: x + 0, lambda: x) ** -1,
    ],
)
def test_adding_zero_stays_where_its_sign_shows(build):
    before, x = captured(build), np.float32([[-0.0, 0.0]])
    found = by_tensorflow(passes.simplify(before).to_graph_def(), x)
    assert (found > 0).all() and found.tolist() == by_tensorflow(before.to_graph_def(), x).tolist()
    assert "AddV2" not in op_types(passes.simplify(captured(lambda x: 1 / tf.exp((x + 0) / 3))))


@pytest.mark.parametrize("is_read", [False, True])
def test_a_side_effect_behind_a_branchs_input(is_read):
    """TensorFlow computes such an input only if a branch reads it."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        count, x = tf.Variable(0.0), v1.placeholder(tf.float32, [], "x")
        flag, step = v1.placeholder(tf.bool, [], "flag"), tf.identity(count.assign_add(1.0))
        sides = [lambda a, b: a * 2, lambda a, b: a + b if is_read else a]
        first, second = (
            tf.function(f, autograph=False).get_concrete_function(*[tf.TensorSpec([])] * 2)
            for f in sides
        )
        [y] = tfops.ops.if_(flag, [x, step], Tout=[x.dtype], then_branch=first, else_branch=second)
        y.op._set_attr("_lower_using_switch_merge", v1.AttrValue(b=True))
        session.run(count.initializer)
        model = Model.from_graph(graph, {"x": x, "flag": flag}, {"y": y}, session)
        assert (session.run(y, {x: 3, flag: True}), session.run(count)) == (6, is_read)
    with warnings.catch_warnings(action="ignore"):  # that the variable stays
        after = model.optimize(constants={"flag": True})
    assert after.run({"x": 3}) == {"y": 6} and "If" not in op_types(after.graph)
    assert ("AssignAddVariableOp" in op_types(after.graph)) == is_read


def test_a_stale_record_is_no_conflict_for_inference():
    assert str(shapes.infer(opened(lambda x: tf.nn.relu(x)))["y:0"]) == "[x[0], 4]"


def test_a_rule_cannot_compare_a_tensor_with_a_number():
    rule = ir.Rule(ir.NegOpIr, lambda neg: tfops.ops.select_v2(neg.x == 0, neg.x, neg.x * -1))
    with pytest.raises(TypeError, match=r"use ops\.equal"):
        captured(tf.negative).rewrite(rule)
