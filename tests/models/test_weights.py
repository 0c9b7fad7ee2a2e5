"""Large weights are held once, and reach every file and session whole."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.models.small import X, graph_file
from tests.shapes.test_loops import control_flow
from tfops import Model
from tfops.ir import passes

RANDOM = np.random.default_rng(0)
WIDE, TALL = (RANDOM.normal(size=shape).astype("f") / 99 for shape in [(3, 400_000), (400_000, 3)])


def dense(x):
    return tf.tanh(x @ WIDE) @ TALL


def weights_of(model):
    values = (getattr(node.operation, "value", None) for node in model.graph.nodes)
    return [value for value in values if value and np.prod(value.shape) > 1000]


def test_a_model_shares_them_with_those_made_from_it():
    wide, tall = tf.Variable(WIDE), tf.Variable(TALL)
    model = Model.from_function(lambda x: tf.tanh(x @ wide) @ tall, x=X)
    for other in (
        model.freeze(),
        model.optimize(trials=2),
        model.freeze().transform(passes.inline),
    ):
        own = [value.numpy() for value in weights_of(other)]
        assert len(own) == 2
        assert all(any(np.shares_memory(x, y) for y in model.variables.values()) for x in own)


@pytest.mark.parametrize("name", ["out", "out.pb", "out.json"])
def test_they_reach_the_file(tmp_path, name):
    Model.load(graph_file(tmp_path / "m.pb", dense)).save(tmp_path / name)
    found = [value.numpy() for value in weights_of(Model.load(tmp_path / name))]
    assert {x.tobytes() for x in found} == {WIDE.tobytes(), TALL.tobytes()}
    sizes = (node.ByteSize() for node in tfops.load_graph_def(tmp_path / name).node)
    assert name == "out.json" or sum(sizes) > WIDE.nbytes + TALL.nbytes


@pytest.mark.parametrize("place", ["plain", "a loop", "a branch"])
def test_a_check_sees_each_element(tmp_path, place):
    """The sessions take turns to hold them."""

    def model(name, tall):
        def step(x):
            return tf.tanh(x @ WIDE) @ tall

        def build(x):
            with control_flow(True):
                if place == "a loop":
                    return tf.while_loop(lambda i, y: i < 1, lambda i, y: (i + 1, step(y)), [0, x])[
                        1
                    ]
                return (
                    tf.cond(x[0, 0] > -9, lambda: step(x), lambda: x)
                    if place == "a branch"
                    else step(x)
                )

        return graph_file(tmp_path / name, build)

    (changed := TALL.copy())[-1, -1] += 9
    first, second = model("a.pb", TALL), model("b.pb", changed)
    assert (
        tfops.compare(first, first, trials=3).ok and not tfops.compare(first, second, trials=3).ok
    )
