"""`tfops.while_loop`, and an Input as an operand."""

import collections
import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import MODES, UNKNOWN_SIZES, XLA
from tfops import ops

Pair = collections.namedtuple("Pair", "count parts")
X = np.float32([1.5, 2])


@dataclasses.dataclass(frozen=True)
class Box:
    value: object
    nothing: None = None


def test_the_same_nest_comes_back(mode):
    def run(x):
        def step(state):  # with the keys in another order
            parts = {"b": [state.parts["a"].value], "a": Box(ops.mul(state.parts["a"].value, x))}
            return Pair(state.count + 1, parts)

        end = tfops.while_loop(lambda s: s.count < 3, step, Pair(0, {"a": Box(x), "b": [x]}))
        assert (type(end), type(end.parts["b"]), end.parts["a"].nothing) == (Pair, list, None)
        assert end.parts["a"].value.shape == [2]
        return [end.count, end.parts["a"].value, end.parts["b"][0]]

    np.testing.assert_equal(mode(run, X), [3, X**4, X**3])


def powers(x):
    """The second size shows that it grows only once the first one is open."""

    def step(i, last, older):
        return i + 1, ops.concat_v2([last, last[-2:] * x], 0), last

    _, last, older = tfops.while_loop(lambda i, *_: i < 3, step, (0, x, x))
    return ops.sum(last, 0) + ops.sum(older, 0)


@pytest.mark.parametrize("run", [*MODES.values(), UNKNOWN_SIZES], ids=[*MODES, "unknown sizes"])
def test_growing_sizes_and_their_gradient(run):
    np.testing.assert_allclose(run(powers, X), sum(2 * (X + X**2 + X**3) + X**4))
    np.testing.assert_allclose(run.gradients(powers, X)[0], 2 * (1 + 2 * X + 3 * X**2) + 4 * X**3)


@pytest.mark.parametrize("is_nest", [True, False])
def test_the_gradient_of_a_value_that_only_moves(mode, is_nest):
    def fibonacci(x):
        cond, body = lambda i, *_: i < 3, lambda i, a, b: (i + 1, b, a * b)
        if is_nest:
            return tfops.while_loop(cond, body, (0, x, x))[2]
        return ops.while_([0, x, x], cond=cond, body=body).output()[2]

    np.testing.assert_allclose(mode.gradients(fibonacci, X)[0], 5 * X**4)


@pytest.mark.slow
def test_it_exports_with_its_gradient(tmp_path):
    tfops.Model.from_function(powers, x=(tf.float32, [2])).save(tmp_path / "m")
    served, x = tf.saved_model.load(tmp_path / "m").signatures["serving_default"], tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = served(x=x)["output_0"]
    np.testing.assert_allclose(tape.gradient(y, x), 2 * (1 + 2 * X + 3 * X**2) + 4 * X**3)


@pytest.mark.parametrize("run", [*MODES.values(), XLA], ids=[*MODES, "XLA"])
def test_a_limit_and_a_tensor_array(run):
    def collect(x):
        def step(i, y, seen):
            return i + 1, y * x, seen.write(i, y)

        first = 0, x, tf.TensorArray(tf.float32, 2, element_shape=[2])
        return tfops.while_loop(lambda *_: True, step, first, maximum_iterations=2)[2].stack()

    np.testing.assert_allclose(run(collect, X), [X, X**2])
    np.testing.assert_allclose(run.gradients(collect, X)[0], 1 + 2 * X)


@pytest.mark.parametrize(
    ("cond", "body", "words"),
    [
        (lambda s: True, lambda s: {"b": s["a"]}, r"state has the keys \['a'\], and gets .*'b'"),
        (lambda s: True, lambda s: {"a": [s["a"]]}, r"state\['a'\] has one tensor"),
        (lambda s: True, lambda s: {"a": s["a"] > 0}, r"state\['a'\].*bool"),
        (lambda s: s["a"] > 0, lambda s: s, "'cond' must return a scalar"),
        (lambda s: s["a"][0], lambda s: s, "the result of 'cond'"),
    ],
)
def test_bad_loops(mode, cond, body, words):
    with pytest.raises(tfops.Error, match=f"while_loop: .*{words}"):
        mode(lambda x: tfops.while_loop(cond, body, {"a": x}, 2)["a"], X)


def test_an_input_is_an_operand(mode):
    def again(x):
        node = ops.sub(x * 3, x)
        return [ops.add_v2(node.x(), node.y()), node.x() * 2, 1 - node.y(), ops.pack([node.y()])[0]]

    np.testing.assert_equal(mode(again, X), [4 * X, 6 * X, 1 - X, X])


def test_an_input_is_fetched_but_not_compared_with_values(graph):
    slot = ops.neg(X).x()
    np.testing.assert_equal(tfops.run(slot), X)
    with pytest.raises(tfops.ArgumentTypeError, match=r"use \.tensor"):
        assert slot == 1.5
