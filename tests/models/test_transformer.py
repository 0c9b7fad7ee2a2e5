"""The example's transformer, against one in NumPy that has no cache."""

import runpy
import types

import numpy as np
import pytest

import tfops
from tests.support import MODES, ROOT, UNKNOWN_SIZES, python

PATH = ROOT / "examples/transformer.py"
model = types.SimpleNamespace(**runpy.run_path(str(PATH)))
WEIGHTS, PROMPT = model.random_weights(), np.int32([[5, 17, 42], [8, 8, 1]])


def reference_logits(tokens):
    """For one sequence, in float64."""
    w = {name: array.astype(np.float64) for name, array in WEIGHTS.items()}

    def norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return standard * (1 + w[name][0]) + w[name][1]

    def dense(x, name):
        return x @ w[name] + w[f"{name}/bias"]

    x = w["tokens"][tokens] + w["places"][: len(tokens)]
    for layer in range(model.LAYERS):
        parts = np.split(dense(norm(x, f"{layer}/norm1"), f"{layer}/qkv"), 3, -1)
        heads = []
        for q, k, v in zip(*(np.split(part, model.HEADS, -1) for part in parts), strict=True):
            odds = np.tril(np.exp(q @ k.T / np.sqrt(q.shape[-1])))
            heads.append(odds / odds.sum(-1, keepdims=True) @ v)
        x = x + dense(np.hstack(heads), f"{layer}/merge")
        h = dense(norm(x, f"{layer}/norm2"), f"{layer}/up")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + dense(h, f"{layer}/down")
    return norm(x, "norm") @ w["tokens"].T


def reference_text(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(reference_logits(tokens)[-1].argmax())
    return tokens


def weights():
    return {name: tfops.constant(array) for name, array in WEIGHTS.items()}


def test_logits_through_the_cache(mode):
    def in_two_steps(tokens):
        first, cache = model.predict(weights(), tokens[:, :1], model.empty_cache(tokens))
        return [first, model.predict(weights(), tokens[:, 1:], cache)[0]]

    found = np.concatenate(mode(in_two_steps, PROMPT), 1)
    np.testing.assert_allclose(found, [*map(reference_logits, PROMPT)], atol=1e-3)


@pytest.mark.parametrize("run", [*MODES.values(), UNKNOWN_SIZES], ids=[*MODES, "unknown sizes"])
def test_greedy_decoding(run):
    expected = [reference_text(row, 10) for row in PROMPT]
    assert len(np.unique(np.array(expected)[:, 3:])) > 5  # it does not just repeat itself
    assert run(lambda prompt: model.generate(weights(), prompt, 10), PROMPT).tolist() == expected


@pytest.mark.slow
def test_as_a_program():
    assert python(PATH).stdout == f"{np.array([reference_text(row, 10) for row in PROMPT])}\n"
    source = PATH.read_text()
    assert len(source.splitlines()) < 130 and "ignore" not in source and "Any" not in source
    assert "tensorflow" not in source


@pytest.mark.slow
def test_it_serves_without_tfops(tmp_path):
    tfops.Model.from_function(model.serve, prompt=(tfops.int32, ["n", "t"])).save(tmp_path / "m")
    program = f"""import sys, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
print(serve(prompt=tf.constant({PROMPT[:1, :2].tolist()}))["text"].numpy().tolist())
assert "tfops" not in sys.modules"""
    expected = np.array([reference_text(PROMPT[0, :2], 10)]).tolist()
    assert python("-c", program, tmp_path / "m").stdout == f"{expected}\n"
