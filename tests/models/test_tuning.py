"""`tune` keeps the fastest form that agrees. The times are given, so that no test is timed."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.ir.test_loops import draw, lstm_cell
from tfops import Model, ir, ops
from tfops.tools import checking, tuning

pytestmark = pytest.mark.slow
as_sigmoid = ir.Rule(ir.TanhOpIr, lambda op: 2 * ops.sigmoid(2 * tf.convert_to_tensor(op.x)) - 1)
as_relu = ir.Rule(ir.TanhOpIr, lambda op: ops.relu(op.x))


@pytest.fixture
def fastest(monkeypatch):
    def choose(word, rounds=(0.5,) * 9):
        def times(runs):
            assert all(run() is not None for run in runs.values())
            return {name: list(rounds) if word in name else [1.0] * 9 for name in runs}

        monkeypatch.setattr(tuning, "_times", times)

    return choose


def tuned(shape, out=None, **options):
    model = Model.from_function(lambda x: lstm_cell(x, None), x=tf.TensorSpec(shape))
    result = tfops.optimize(model, out, tune=True, trials=2, timed=False, **options)
    return model, result, {each.name: each.verdict for each in result.candidates}


@pytest.mark.parametrize(
    ("word", "sign", "needs"),
    [("fused", b"BlockLSTMV2", "own runtime"), ("XLA", b"_XlaMustCompile", "with XLA")],
)
def test_the_fastest_is_saved_and_serves(word, sign, needs, fastest, tmp_path):
    fastest(word)
    model, result, _ = tuned([6, 2, 3], tmp_path / "m")
    assert sign in (tmp_path / "m/saved_model.pb").read_bytes()
    assert needs in str(result)
    x = draw(6, 2, 3)
    found = tf.saved_model.load(tmp_path / "m").signatures["serving_default"](x=tf.constant(x))
    np.testing.assert_allclose(found["output_1"], model.run({"x": x})["output_1"], atol=1e-5)


def test_a_gain_within_the_noise_is_none(fastest):
    fastest("fused", [0.5] * 5 + [1.2] * 4)
    _, _, verdicts = tuned([None, 2, 3])
    assert verdicts["the default"] == "kept"
    assert verdicts["fused recurrent kernels"] == "within the noise"
    assert "size is open" in verdicts["XLA"]


def test_a_users_pass_is_kept_only_if_it_agrees(fastest):
    fastest("your pass")
    _, result, verdicts = tuned([None, 2, 3], passes=[as_relu, as_sigmoid])
    wrong, right = (each.verdict for each in result.candidates[-2:])
    assert "differs from the original" in wrong, verdicts
    assert right == "kept"


def test_it_says_when_the_result_is_slower_or_larger(monkeypatch):
    model = Model.from_function(tf.tanh, x=tf.TensorSpec([9000]))
    assert "The result is" not in str(tfops.optimize(model, trials=2, timed=False))
    monkeypatch.setattr(checking.Check, "seconds", lambda *_: [0.01, 0.02])
    tiny = np.random.default_rng(0).random(9000, "f") * 1e-9
    padded = ir.Rule(ir.TanhOpIr, lambda op: 2 * ops.sigmoid(2 * (tiny + ops.identity(op.x))) - 1)
    text = str(tfops.optimize(model, passes=[padded], trials=2))
    assert "slower: a run takes 2.00 times" in text
    assert "The result is larger" in text


def test_a_busy_moment_of_the_machine_counts_against_neither_model(monkeypatch):
    clock = iter([0.003] * 25 + [0.001] * 1000)
    monkeypatch.setattr(checking, "timeit", SimpleNamespace(timeit=lambda *_, **__: next(clock)))
    monkeypatch.setattr(checking, "_MOST_SECONDS", np.inf)
    model = Model.from_function(tf.tanh, x=tf.TensorSpec([3]))
    assert list(tfops.optimize(model, trials=2).seconds) == [0.001, 0.001]
