"""A small decoder-only transformer, as GPT-2 is built, and greedy decoding with a growing cache."""

import tempfile
from typing import NamedTuple

import numpy as np

import tfops
from tfops import Float32, Int32, Model, Output, ops
from tfops.types import Array

Tensor = Output[Float32]
Ints = Output[Int32]
Weights = dict[str, Tensor]
VOCABULARY, POSITIONS, WIDTH, HEADS, LAYERS = 100, 64, 32, 4, 2
DEPTH = WIDTH // HEADS


def random_weights(seed: int = 0) -> dict[str, Array]:
    shapes: dict[str, tuple[int, ...]] = {
        "tokens": (VOCABULARY, WIDTH),
        "places": (POSITIONS, WIDTH),
    }
    kernels = {"qkv": (1, 3), "merge": (1, 1), "up": (1, 4), "down": (4, 1)}  # in widths
    for layer in range(LAYERS):
        for name, (rows, columns) in kernels.items():
            shapes[f"{layer}/{name}"] = (rows * WIDTH, columns * WIDTH)
            shapes[f"{layer}/{name}/bias"] = (columns * WIDTH,)
        shapes[f"{layer}/norm1"] = shapes[f"{layer}/norm2"] = (2, WIDTH)  # a gain and a shift
    shapes["norm"] = (2, WIDTH)
    random = np.random.default_rng(seed)
    return {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def normalise(w: Weights, name: str, x: Tensor) -> Tensor:
    centred = x - ops.mean(x, -1, keep_dims=True)
    variance = ops.mean(centred**2, -1, keep_dims=True)
    return centred * ops.rsqrt(variance + 1e-5) * (1 + w[name][0]) + w[name][1]


def dense(w: Weights, name: str, x: Tensor) -> Tensor:
    return x @ w[name] + w[f"{name}/bias"]


def gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + ops.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def attend(w: Weights, layer: int, x: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
    """`past` has the keys and values so far: [2, batch, head, place, depth]. So has the result."""
    batch, length, _ = ops.shape(x)
    heads = ops.reshape(dense(w, f"{layer}/qkv", x), [batch, length, 3, HEADS, DEPTH])
    qkv = ops.transpose(heads, [2, 0, 3, 1, 4])
    present = ops.concat_v2([past, qkv[1:]], 3)
    keys, values = present
    scores = ops.batch_mat_mul_v2(qkv[0], keys, adj_y=True) / DEPTH**0.5
    places = ops.range(0, ops.shape(keys)[2], 1)
    is_visible = places <= places[-length:, None]
    attention = ops.softmax(ops.select_v2(is_visible, scores, -1e9))
    mixed = ops.reshape(ops.transpose(attention @ values, [0, 2, 1, 3]), [batch, length, WIDTH])
    return dense(w, f"{layer}/merge", mixed.output()), present.output()


def predict(w: Weights, tokens: Ints, cache: Tensor) -> tuple[Tensor, Tensor]:
    """The logits after each of `tokens`, which follow those in the cache; and the longer cache."""
    places = ops.shape(cache)[4] + ops.range(0, ops.shape(tokens)[1], 1)
    x = ops.gather_v2(w["tokens"], tokens, 0) + ops.gather_v2(w["places"], places, 0)
    presents = []
    for layer in range(LAYERS):
        update, present = attend(w, layer, normalise(w, f"{layer}/norm1", x), cache[layer])
        x += update
        hidden = gelu(dense(w, f"{layer}/up", normalise(w, f"{layer}/norm2", x)))
        x += dense(w, f"{layer}/down", hidden)
        presents.append(present)
    logits = ops.batch_mat_mul_v2(normalise(w, "norm", x), w["tokens"], adj_y=True)
    return logits.output(), ops.pack(presents).output()


def empty_cache(tokens: Ints) -> Tensor:
    zero = tfops.constant(0, tfops.float32)
    return ops.fill([LAYERS, 2, ops.shape(tokens)[0], HEADS, 0, DEPTH], zero).output()


class Decoding(NamedTuple):
    text: Ints
    cache: Tensor


def generate(w: Weights, prompt: Ints, count: int) -> Ints:
    """The prompt, [batch, length], and after it `count` tokens, each the likeliest in its turn."""

    def step(state: Decoding) -> Decoding:
        unseen = state.text[:, ops.shape(state.cache)[4] :]
        logits, cache = predict(w, unseen, state.cache)
        best = ops.arg_max(logits[:, -1:], -1, output_type=tfops.int32)
        return Decoding(ops.concat_v2([state.text, best], 1).output(), cache)

    end, first = ops.shape(prompt)[1] + count, Decoding(prompt, empty_cache(prompt))
    return tfops.while_loop(lambda state: ops.shape(state.text)[1] < end, step, first).text


def serve(prompt: Ints) -> dict[str, Ints]:
    weights = {name: tfops.constant(x, tfops.float32) for name, x in random_weights().items()}
    return {"text": generate(weights, prompt, 10)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Model.from_function(serve, prompt=(tfops.int32, ["batch", "length"])).save(folder)
        print(Model.load(folder).run({"prompt": [[5, 17, 42], [8, 8, 1]]})["text"])
