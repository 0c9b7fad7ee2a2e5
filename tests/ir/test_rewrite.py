"""Rules, `extract`, and the edits that must keep waits and ties."""

import dataclasses
import math

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.shapes.test_loops import control_flow
from tfops import ir, ops
from tfops.ir import GraphIr, Rule

LOGISTIC = Rule(lambda x: 1 / (1 + ops.exp(-x)), lambda x: ops.sigmoid(x), name="logistic")
X = np.float32([[-1, 0.5], [2, 3]])


def captured(build, dtype=tf.float32, shape=("n", 2), is_old=False):
    with tf.Graph().as_default() as graph, control_flow(is_old):
        y = tf.identity(build(tfops.placeholder(dtype, shape, name="x")), "y")
    return GraphIr.from_graph(graph, [y])


def op_types(graph):
    inner = (node for function in graph.functions for node in function.graph.nodes)
    return [node.op_type for node in (*graph.nodes, *inner)]


def run(graph, x=X):
    with tfops.Session(graph) as session:
        return session.run("y", {"x": x})


def logistic(x):
    return 1 / (tf.identity(tf.exp(-x)) + 1)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.float64, tf.complex64])
def test_a_pattern_matches_in_any_dtype_and_order_and_through_identities(dtype):
    before = captured(logistic, dtype)
    after = before.rewrite(LOGISTIC)
    assert op_types(after) == ["Placeholder", "Sigmoid", "Identity"]
    assert after.tensor("y").shape == before.tensor("y").shape
    np.testing.assert_allclose(run(after), run(before), 2e-3)


def test_gelu_is_one_rule_whose_literals_match_within_rounding():
    exact = lambda x: 0.5 * x * (1 + ops.erf(x / math.sqrt(2)))  # noqa: E731
    rule = Rule(exact, lambda x: x * ops.sigmoid(1.702 * x))
    for root, matches in [(1.4142135, True), (np.full(2, 1.4142137, "f"), True), (1.41, False)]:
        graph = captured(lambda x, root=root: (tf.math.erf(x / root) + 1) * (x * 0.5))
        assert ("Erf" not in op_types(graph.rewrite(rule))) == matches
    wider = captured(lambda x: 1 / (np.ones((3, 1, 2), "f") + tf.exp(-x)))
    assert wider.rewrite(LOGISTIC) == wider


def test_an_inner_result_that_is_read_stays_and_parameters_bind_once():
    def build(x):
        inner = tf.exp(-x)
        return 1 / (1 + inner) + inner

    assert {"Exp", "Sigmoid"} <= set(op_types(captured(build).rewrite(LOGISTIC)))
    square = Rule(lambda x: x * x, ops.square)
    assert op_types(captured(lambda x: (x * tf.identity(x)) * x).rewrite(square)).count("Mul") == 1


def test_parameters_of_several_dtypes_and_one_output_of_several():
    choice = Rule(lambda c, a, b: ops.select_v2(~c, a, b), lambda c, a, b: ops.select_v2(c, b, a))
    best = Rule(lambda x: ops.top_k_v2(x, 1).values(), lambda x: ops.max(x, -1, keep_dims=True))
    product = Rule(lambda a, b: -a @ b, lambda a, b: -(a @ b))

    def build(x):
        values, places = tf.math.top_k(-tf.where(~(x > 0), x, 2 * x) @ x, 1)
        return values + tf.cast(places, x.dtype)

    before = captured(build)
    after = before.rewrite(choice, best, product)
    assert "LogicalNot" not in op_types(after) and {"Max", "TopKV2"} <= set(op_types(after))
    assert op_types(after).index("MatMul") < op_types(after).index("Neg")
    np.testing.assert_array_equal(run(after), run(before))


def test_a_record_pattern_reads_attrs_and_constants():
    def with_max(relu):
        return ops.maximum(relu.features * relu.alpha, relu.features)

    rule = Rule(ir.LeakyReluOpIr, with_max, when=lambda relu: relu.alpha < 1)
    halve = Rule(
        ir.RealDivOpIr, lambda d: None if (c := ir.value_of(d.y)) is None else d.x * (1 / c)
    )
    before = captured(lambda x: tf.nn.leaky_relu(tf.nn.leaky_relu(x, 0.25), 2) / 4 / x)
    after = before.rewrite(rule, halve)
    assert [op_types(after).count(op) for op in ("LeakyRelu", "Maximum", "RealDiv")] == [1, 1, 1]
    np.testing.assert_array_equal(run(after), run(before))
    with pytest.raises(tfops.Error, match="only in a Rule"):
        ops.neg(before.tensor("x"))


@pytest.mark.parametrize("is_old", [True, False])
def test_rules_reach_into_loops_and_branches(is_old):
    def build(x):
        def body(i, y):
            return i + 1, tf.cond(i < 1, lambda: tf.sign(logistic(y)), lambda: logistic(y) + x)

        return tf.while_loop(lambda i, y: i < 3, body, [0, x])[1]

    before = captured(build, shape=[2, 2], is_old=is_old)
    positive = Rule(lambda x: ops.sign(ops.sigmoid(x)), lambda x: np.ones(x.shape, "f"))
    tanh = Rule(lambda x: ops.sigmoid(x), lambda x: 0.5 * ops.tanh(x * 0.5) + 0.5)
    after = before.rewrite(LOGISTIC, positive).rewrite(tanh)
    assert not {"Exp", "Sign", "Sigmoid"} & set(op_types(after))
    np.testing.assert_allclose(run(after), run(before), 1e-6)


def checked(x):
    with tf.control_dependencies([tf.debugging.Assert(x[0, 0] > 0, ["negative"])]):
        return tf.identity(x, "checked")


def test_waits_devices_and_effects_are_kept():
    def build(x):
        with tf.device("/cpu:1"):
            return tf.negative(tf.identity(-checked(x)), "outer") + tf.zeros_like(checked(x))

    twice, zero = Rule(lambda x: -ops.neg(x), abs), Rule(lambda x: ops.zeros_like(x), lambda x: x)
    after = captured(build).rewrite(twice, zero)
    assert after.node("outer").device == "/device:CPU:1" and op_types(after).count("Assert") == 2
    dropped = captured(lambda x: checked(x) * 0, shape=[2, 2]).rewrite(
        Rule(lambda x: x * 0, lambda x: np.zeros(x.shape, "f"))
    )
    assert "Mul" not in op_types(dropped)
    with pytest.raises(tfops.RunError, match="negative"):
        run(dropped)
    random = captured(lambda x: tf.random.shuffle(x))
    assert random.rewrite(Rule(ir.RandomShuffleOpIr, lambda record: record.value)) == random


def test_a_wrong_replacement_names_the_rule_and_the_node():
    graph = captured(lambda x: tf.exp(x, "inner"))
    for replacement, error, words in [
        (lambda x: x > 0, tfops.DTypeError, "is bool, but must be float32"),
        (lambda x: x[:, :1], tfops.ShapeError, r"is \[n, 1\], but must be \[n, 2\]"),
        (lambda x: ops.top_k_v2(x, 1), tfops.GraphError, "2 tensors for 1"),
    ]:
        with pytest.raises(error, match=f"rule mine, at node 'inner': .*{words}"):
            graph.rewrite(Rule(lambda x: ops.exp(x), replacement, name="mine"))
    for pattern, words in [(lambda x: x, "has no op"), (lambda x, y: -x, "parameter 'y'")]:
        with pytest.raises(tfops.Error, match=words):
            graph.rewrite(Rule(pattern, abs))


def test_rules_that_undo_each_other_stop():
    back = Rule(lambda x: ops.sigmoid(x), lambda x: 1 / (1 + ops.exp(-x)), name="back")
    with pytest.raises(tfops.GraphError, match=r"never finish .* (back, logistic|logistic, back)"):
        captured(logistic).rewrite(LOGISTIC, back)


def test_a_rule_says_why_it_does_not_match():
    for build, words in [
        (lambda x: tf.divide(1.0, 1 + tf.exp(-x), "r"), "logistic matches at"),
        (lambda x: tf.divide(1.0, 1 + tf.exp(x), "r"), "'x' is Placeholder, not Neg"),
        (lambda x: tf.divide(1.0, 2 + tf.exp(-x), "r"), "is 2., where the pattern has 1.0"),
    ]:
        graph = captured(build)
        assert words in LOGISTIC.explain(graph, graph.producer(graph.node("y").inputs[0]).name)
    graph = captured(lambda x: tf.nn.leaky_relu(x, 0.5, "r"))
    assert "alpha=0.5, not 0.25" in Rule(lambda x: ops.leaky_relu(x, alpha=0.25), abs).explain(
        graph, "r"
    )
    assert "`when` is false" in Rule(ir.LeakyReluOpIr, abs, when=lambda _: 0).explain(graph, "r")


def test_extract_drops_what_is_cut_off():
    def build(x):
        inner = tf.multiply(checked(x), 2, "inner")
        with tf.control_dependencies([checked(x)]):
            return tf.negative(tf.exp(tf.split(inner, 2, 1, name="parts")[1], "middle"))

    graph = captured(build)
    part = graph.extract(inputs=["inner"], outputs=["middle"])
    assert list(part.inputs) == ["inner:0"] and str(part.tensor("middle").symbolic) == "[n, 1]"
    assert part.build({"inner": X})["middle:0"].numpy() == pytest.approx(np.exp(X[:, 1:]))
    assert op_types(graph.extract(inputs=["parts:1"])) == ["Placeholder", "Exp", "Neg", "Identity"]
    assert op_types(graph.extract(outputs=["inner"])).count("Assert") == 1
    with pytest.raises(tfops.GraphError, match="no node 'nothing'"):
        graph.extract(inputs=["nothing"])


def test_a_constant_is_tied_to_its_old_branch_or_loop():
    def build(x):
        chosen = tf.cond(x[0, 0] > 0, lambda: ops.zeros_like(x, name="z").y(), lambda: x + 1)
        return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, -y), [0, chosen])[1]

    graph = captured(build, shape=[2, 2], is_old=True)
    new_id = graph.new_ids()
    zeros, two, three = (
        ir.ConstOpIr.create(value=v, dtype=tf.float32, new_id=new_id) for v in (X * 0, 2.0, 3.0)
    )
    y = graph.node("while/Neg").inputs[0]
    doubled = ir.MulOpIr.create(y, two.output, new_id=new_id)
    first = graph.replace({"cond/z": zeros, "while/Neg": [two, doubled]})
    assert run(first).tolist() == ((X + 1) * 4).tolist() and not run(first, -X).any()
    added = graph.add([ir.NodeIr("three", "", (), three)])
    tripled = added.replace({"while/Neg": ir.MulOpIr.create(y, three.output, new_id=new_id)})
    assert run(tripled).tolist() == ((X + 1) * 9).tolist()


def test_redirecting_past_a_wait_keeps_it():
    graph = captured(lambda x: -checked(x))
    with pytest.raises(tfops.RunError, match="negative"):
        run(graph.redirect({graph.tensor("checked"): graph.tensor("x")}).prune())


def test_a_changed_placeholder_or_constant_changes_later_shapes():
    graph = captured(lambda x: tf.tile(x, tf.constant([2, 1], name="k")), shape=[1, 4])
    wider = dataclasses.replace(graph.node("x").operation, shape=[5, 4])
    more = dataclasses.replace(graph.node("k").operation, value=np.int32([3, 2]))
    assert graph.replace({"x": wider, "k": more}).tensor("y").shape == (15, 8)


def test_a_product_of_matrices_matches_no_batch_of_them():
    def swapped(a, b):
        return ops.transpose(ops.mat_mul(b, a, transpose_a=True, transpose_b=True), [1, 0])

    of_matrices = Rule(lambda a, b: ops.mat_mul(a, b), swapped)
    of_any = Rule(
        lambda a, b: a @ b, lambda a, b: ops.einsum([a, b], equation="...ij,...jk->...ik")
    )
    batch, plain = (captured(lambda x: x @ x, shape=[4] * rank) for rank in (3, 2))
    assert batch.rewrite(of_matrices) == batch
    assert "Transpose" in op_types(plain.rewrite(of_matrices))
    assert all("Einsum" in op_types(graph.rewrite(of_any)) for graph in (batch, plain))


@pytest.mark.parametrize(
    ("pattern", "build", "shape", "matches"),
    [
        (lambda x: ops.roll(x, 2, 0), lambda x: tf.roll(x, [2, 2], [0, 0]), [5], False),
        (
            lambda x: ops.sum(x, 1, keep_dims=True),
            lambda x: tf.reduce_sum(x, tf.zeros([0], tf.int32), keepdims=True),
            [None, None],
            False,
        ),
        (lambda x: ops.gather_v2(x, 0, 0), lambda x: tf.gather(x, [0, 0, 0]), [3], False),
        (lambda x: x * 3, lambda x: x * [3.0, 3.0], ["n", 2], True),
    ],
)
def test_a_scalar_stands_for_an_array_only_where_it_broadcasts(pattern, build, shape, matches):
    graph = captured(build, shape=shape).rewrite(Rule(pattern, lambda x: ops.softsign(x)))
    assert ("Softsign" in op_types(graph)) == matches
