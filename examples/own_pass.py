"""Joins two products of one input into a single wider one, in a Keras GRU's loop body."""

import sys

import keras
import tensorflow as tf

import tfops
from tfops import ir, ops


def is_plain_product(node: ir.NodeIr) -> bool:
    product = node.operation
    return isinstance(product, ir.MatMulOpIr) and not (product.transpose_a or product.transpose_b)


def join(editor: ir.Editor, first: ir.NodeIr, second: ir.NodeIr) -> bool:
    (x, left), (_, right) = first.inputs, second.inputs

    def build() -> object:
        both = ops.mat_mul(x, ops.concat_v2([left, right], 1))
        widths = ops.pack([ops.shape(left)[1], ops.shape(right)[1]])
        return ops.split_v(both, widths, 1, num_split=2)

    return editor.replace([first, second], build)


@ir.Pass
def join_products(editor: ir.Editor) -> None:
    """Computes `x @ a` and `x @ b` as `x @ [a, b]`."""
    for node in filter(is_plain_product, editor.nodes()):
        x = node.inputs[0]
        for other in filter(is_plain_product, editor.consumers(x)):
            if other.name != node.name and other.inputs[0] == x and join(editor, node, other):
                break


def products(graph: ir.GraphIr) -> int:
    bodies = [graph, *(function.graph for function in graph.functions)]
    return sum(is_plain_product(node) for body in bodies for node in body.nodes)


def main() -> int:
    # With this setting, Keras multiplies the input with each gate's weights in turn.
    gru = keras.layers.RNN(keras.layers.GRUCell(4, implementation=1, reset_after=False))
    gru.build((None, None, 8))
    model = tfops.Model.from_function(gru, x=tf.TensorSpec([None, None, 8]))
    before = model.optimize()
    after = model.optimize(passes=[ir.Pipeline(join_products)])  # which checks the result
    print(f"{products(before.graph)} products before, {products(after.graph)} after")
    return 0 if products(after.graph) < products(before.graph) else 1


if __name__ == "__main__":
    sys.exit(main())
