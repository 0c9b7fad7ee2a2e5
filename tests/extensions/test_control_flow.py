"""If, Case, While, RiscCondition and RiscWhile, on callables and on ConcreteFunctions."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import UNKNOWN_RANK, XLA
from tfops import ops

TWO, THREE = np.float32(2), np.float32(3)


def concrete(function, *dtypes):
    return tf.function(function).get_concrete_function(*(tf.TensorSpec([], d) for d in dtypes))


@pytest.mark.parametrize("build", [ops.if_, ops.stateless_if])
@pytest.mark.parametrize(("flag", "value", "slopes"), [(True, 6, [3, 2]), (False, -2, [-1, 0])])
def test_if_with_callables_that_capture(mode, build, flag, value, slopes):
    def choose(flag, x, scale):
        inst = build(flag, [x], then_branch=lambda x: ops.mul(x, scale), else_branch=ops.neg)
        assert inst.Tout() == (tf.float32,) and inst.then_branch().name
        [only] = inst.input()
        assert only.tensor is x and inst.cond().tensor is flag
        [result] = inst.output()
        return result

    assert mode(choose, np.bool_(flag), TWO, THREE) == value
    assert [g or 0 for g in mode.gradients(choose, np.bool_(flag), TWO, THREE)] == slopes


@pytest.mark.parametrize(
    ("cond", "taken"), [(np.int32(2), 1), (np.float32(0), 0), (np.zeros(2), 1), (np.zeros(0), 0),
                        (np.array([False]), 1), (np.bool_(False), 0), (np.bool_(True), 1)],
)  # fmt: skip
def test_any_tensor_is_a_condition(mode, cond, taken):
    def choose(cond):
        return ops.if_(cond, [], then_branch=lambda: 1, else_branch=lambda: 0).output()[0]

    assert mode(choose, cond) == UNKNOWN_RANK(choose, cond) == taken


def test_concrete_branches_give_the_node_as_asked(graph):
    square, negate = concrete(tf.square, tf.float32), concrete(tf.negative, tf.float32)
    x = tfops.placeholder(tfops.float32, [])
    inst = ops.if_(True, [x], Tout=[tf.float32], then_branch=square, else_branch=negate)
    assert inst.op.type == "If" and inst.then_branch().name == square.name.decode()
    assert tfops.run([inst, tf.gradients(inst.output(), x)], {x: 3}) == [(9,), [6]]
    again = ops.if_(False, [x], then_branch=inst.then_branch(), else_branch=inst.else_branch())
    assert tfops.run(again, {x: 3}) == (-3,)


def test_concrete_function_that_captures(mode):
    def choose(x):
        weight = x + 1
        scale = concrete(lambda y: y * weight, tf.float32)
        return ops.if_(True, [x], Tout=[tf.float32], then_branch=scale, else_branch=scale).output()

    assert mode(choose, TWO) == (6,)
    assert mode.gradients(choose, TWO) == [5]


@pytest.mark.parametrize("build", [ops.case, ops.stateless_case])
@pytest.mark.parametrize(
    ("index", "value", "slope"), [(0, -3, -1), (1, 9, 6), (5, 9, 6), (-1, 9, 6)]
)
def test_case(mode, build, index, value, slope):
    def pick(index, x):
        inst = build(index, [x], Tout=[tf.float32], branches=[ops.neg, lambda y: y * x])
        assert len(inst.branches()) == 2
        return inst.output()[0]

    assert mode(pick, np.int32(index), THREE) == value
    assert mode.gradients(pick, np.int32(index), THREE) == [slope]


@pytest.mark.parametrize("build", [ops.while_, ops.stateless_while, ops.risc_while])
def test_while_with_a_body_that_captures(mode, build):
    def power(x, scale):
        inst = build([x, 10], cond=lambda y, i: i < 13, body=lambda y, i: (y * scale, i + 1))
        result, _ = inst.output()
        assert inst.T() == (tf.float32, tf.int32) and inst.input()[0].tensor is x
        assert inst.body().name and result.shape == ()
        return result

    assert mode(power, TWO, THREE) == XLA(power, TWO, THREE) == 54
    assert mode.gradients(power, TWO, THREE) == [27, 54]


def test_while_of_concrete_functions_has_the_right_gradient(mode):
    # No counter comes first, which TensorFlow's own gradient of this node would assume.
    cond = concrete(lambda i, y: i < 12, tf.int32, tf.float32)
    body = concrete(lambda i, y: (i + 1, y * y), tf.int32, tf.float32)

    def fourth_power(x):
        inst = ops.while_([10, x], cond=cond, body=body)
        assert len(inst.input()) == len(inst.output()) == 2
        return inst.output()[1]

    assert mode(fourth_power, TWO) == 16
    assert mode.gradients(fourth_power, TWO) == [32]


@pytest.mark.parametrize("build", [ops.while_, ops.stateless_while])
@pytest.mark.parametrize(("start", "step"), [(-1, 1), (-3, 2), (0, 0.5), (0, 1)])
def test_the_gradient_of_a_loop_survives_an_export(tmp_path, build, start, step):
    kind = tf.constant(step).dtype
    cond = concrete(lambda i, n, y: i < start + 2 * step, kind, tf.int32, tf.float32)
    body = concrete(lambda i, n, y: (i + step, n, y * y), kind, tf.int32, tf.float32)
    module = tf.Module()
    module.power = tf.function(
        lambda x: build([tf.constant(start, kind), 100, x], cond=cond, body=body).output()[2],
        input_signature=[tf.TensorSpec([])],
    )
    tf.saved_model.save(module, str(tmp_path))
    for power in (module.power, tf.saved_model.load(str(tmp_path)).power):
        with tf.GradientTape() as tape:
            tape.watch(x := tf.constant(2.0))
            y = power(x)
        assert (float(y), float(tape.gradient(y, x))) == (16, 32)


def test_a_loop_that_needs_no_counter_is_the_node_as_asked(graph):
    counting = [tf.int32, tf.int32, tf.float32]
    cond = concrete(lambda i, n, y: i < n, *counting)
    body = concrete(lambda i, n, y: (i + 1, n, y * y), *counting)
    assert len(ops.while_([0, 2, 2.0], cond=cond, body=body).op.inputs) == 3
    cond, body = concrete(lambda i: i < 12, tf.int32), concrete(lambda i: i + 2, tf.int32)
    assert len(ops.while_([10], cond=cond, body=body).op.inputs) == 1


def test_second_derivatives_under_nested_tapes(mode):
    def curvature(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                [y] = ops.if_(x > 0, [x], then_branch=ops.square, else_branch=ops.neg).output()
                y = ops.while_([0, y], cond=lambda i, y: i < 1, body=lambda i, y: (i + 1, y * y))
            slope = inner.gradient(y.output()[1], x)
        return outer.gradient(slope, x)

    assert mode(curvature, TWO) == 48


def test_a_size_may_grow_where_output_shapes_says(mode):
    def grow(x, **shapes):
        double = lambda y: ops.concat_v2([y, y], 0)  # noqa: E731
        return ops.while_([x], cond=lambda y: tf.size(y) < 5, body=double, **shapes).output()[0]

    assert mode(lambda x: grow(x, output_shapes=[[None]]), np.float32([1])).shape == (8,)
    with pytest.raises(tfops.ShapeError, match=r"While: attr 'body'.*output_shapes"):
        mode(grow, np.float32([1]))


@pytest.mark.parametrize("wrapper", [lambda f: f, tf.function], ids=["eager", "function"])
def test_only_the_chosen_branch_has_effects(wrapper):
    calls = tf.Variable([0, 0])

    def counting(step):
        def branch(x):
            ops.assign_add_variable_op(calls, step)
            return x

        return branch

    @wrapper
    def run(flag):
        ops.if_(flag, [], then_branch=lambda: counting([1, 0])(None), else_branch=lambda: None)
        return ops.risc_condition(
            flag, 1.0, 2.0, func_true=counting([1, 0]), func_false=counting([0, 1]), DstT=tf.float32
        ).output()

    assert run(tf.constant(True)) == 1
    assert calls.numpy().tolist() == [2, 0]


def test_traced_ops_are_named_and_wrap_as_themselves(graph):
    x = tfops.constant(1.0)
    branch = ops.if_(x > 0, [x, x], then_branch=ops.add_v2, else_branch=lambda a, b: x, name="pick")
    loop = ops.while_([x], cond=lambda y: y < 5, body=lambda y: y + x, name="loop")
    for inst, name in [(branch, "pick"), (loop, "loop")]:
        wrapped = tfops.wrap(inst.op)
        assert (wrapped, type(wrapped), inst.op.name) == (inst, type(inst), name)
        assert all(inst.op.inputs[slot.index] is x for slot in wrapped.input())
    assert tfops.run([branch, loop]) == [(2,), (5,)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.while_([x], cond=lambda y: y < 3, body=lambda y: (y, y)), "'body'.* 1 .* 2"),
        (lambda x: ops.while_([x], cond=lambda y: (y, y), body=ops.neg), "'cond'.* 1 .* 2"),
        (lambda x: ops.while_([x], cond=lambda y: y < 3, body=ops.rank), "'body'.*float32.*int32"),
        (lambda x: ops.while_([x], cond=1, body=ops.neg), "'cond'.*ConcreteFunction"),
        (
            lambda x: ops.if_(True, [x], Tout=[tf.int32], then_branch=ops.neg, else_branch=ops.neg),
            "If: attr 'then_branch'.*int32.*float32",
        ),
        (
            lambda x: ops.case(0, [x], Tout=[tf.int32], branches=[concrete(abs, tf.int32)]),
            r"Case: attr 'branches\[0\]': takes \(int32\), got \(float32\)",
        ),
        (lambda x: ops.case(0, [x], branches=["nowhere"]), "no function called 'nowhere'"),
    ],
)
def test_bad_functions(mode, call, message):
    with pytest.raises(tfops.Error, match=message):
        mode(call, TWO)


LOOPS = [ops.while_, ops.stateless_while, ops.risc_while]


@pytest.mark.parametrize("loop", LOOPS)
def test_maximum_iterations_stops_a_loop(loop, mode):
    def doubled(x, limit):
        def run(limit):
            options = {"cond": lambda y: y < 10, "body": lambda y: 2 * y}
            return loop([x], **options, maximum_iterations=limit)[0]

        return [run(0), run(2), run(limit), run(ops.neg(-1)), run(100)]

    assert mode(doubled, np.float32(1), np.int32(3)) == [1, 4, 8, 2, 16]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_limited_loop_has_a_gradient_under_xla(loop):
    def cubed(x):
        options = {"cond": lambda i, y: i < 3, "body": lambda i, y: (i + 1, y * x)}
        return loop([0, 1.0], **options, maximum_iterations=5)[1]

    assert XLA.gradients(cubed, np.float32(2)) == [12]


@pytest.mark.parametrize("loop", LOOPS)
def test_the_limit_holds_for_concrete_functions_and_through_the_ir(loop, graph):
    cond, body = (
        tf.function(f).get_concrete_function(tf.TensorSpec([]))
        for f in (lambda y: y < 100, lambda y: 2 * y)
    )
    x = tfops.placeholder(tfops.float32, [], name="x")
    y = ops.identity(loop([x], cond=cond, body=body, maximum_iterations=2)[0], name="y")
    assert tfops.run(y, {x: 1}) == 4
    stored = tfops.ir.GraphIr.from_json(tfops.ir.GraphIr.from_graph(graph, outputs=["y"]).to_json())
    with tf.Graph().as_default():
        assert tfops.run(stored.build({"x": 1.0})["y:0"]) == 4


@pytest.mark.parametrize("limit", [-1, 1.5, [2], "2"])
def test_a_bad_limit_is_named(limit):
    with pytest.raises(tfops.Error, match="While: argument 'maximum_iterations'"):
        ops.while_([1], cond=lambda y: y < 9, body=lambda y: y + 1, maximum_iterations=limit)


def test_a_list_in_the_state_is_one_tensor_on_both_sides(mode):
    def run(k, v):
        def loop(state, body):
            return ops.while_([0, *state], cond=lambda i, *_: i < 1, body=body)[1:]

        swap = {"cond": lambda s: s[0] < s[1], "body": lambda s: [s[1], s[0]]}
        negate = {"then_branch": ops.neg, "else_branch": ops.neg}
        return [
            *loop([[k, v]], lambda i, s: (i + 1, [s[1], s[0]])),
            *loop([[k]], lambda i, s: (i + 1, [v])),
            *ops.while_([[k, v]], **swap),
            # Results that are nested, where the state is not, are still flattened.
            *loop([k, v], lambda i, a, b: (i + 1, (b, a))),
            *loop([k], lambda i, a: (i + 1, ops.if_(True, [a], **negate).output())),
            *loop([k], lambda i, a: (i + 1, ops.if_(True, [a], **negate))),
        ]

    found = mode(run, np.float32(1), np.float32(2))
    assert [x.tolist() for x in found] == [[2, 1], [2], [2, 1], 2, 1, -1, -1]
