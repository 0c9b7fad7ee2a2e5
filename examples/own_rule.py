"""Gives a Keras model a cheaper GELU by a rule, and measures what that costs in accuracy."""

import math
import sys
import tempfile

import keras

import tfops
from tfops import ops
from tfops.ir import Rule, passes

# The exact one, as TensorFlow writes it now, and as 2.18 does.
FAST_GELU = [
    Rule(exact, lambda x: x * ops.sigmoid(1.702 * x))
    for exact in (
        lambda x: 0.5 * x * ops.erfc(-x * math.sqrt(0.5)),
        lambda x: 0.5 * x * (1 + ops.erf(x / math.sqrt(2))),
    )
]


def main(folder: str) -> int:
    keras.utils.set_random_seed(0)
    dense = [keras.layers.Dense(32, "gelu") for _ in range(3)]
    keras.Sequential([keras.Input([16]), *dense]).export(folder, verbose=False)

    before = tfops.Model.load(folder).freeze().transform(passes.simplify)
    after = before.transform(lambda graph: graph.rewrite(*FAST_GELU))
    print(f"{len(before.graph.nodes)} nodes before, {len(after.graph.nodes)} after")
    print(found := tfops.compare(before, after, tolerance=0.05))
    return 0 if found and after.graph != before.graph else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
