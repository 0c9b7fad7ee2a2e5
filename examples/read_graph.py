"""Prints the convolutions of a frozen model: the file given, or else a MobileNet made here."""

import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf

import tfops
from tfops import ops
from tfops.shapes import infer


def print_convolutions(path: Path) -> None:
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(tfops.load_graph_def(path), name="")
    shapes = infer(graph)
    for op in graph.get_operations():
        match tfops.wrap(op):
            case ops.Conv2DInst() | ops.DepthwiseConv2dNativeInst() as conv:
                kernel, result = shapes[conv.filter().tensor], shapes[conv.output()]
                strides: tuple[int, ...] = conv.strides()
                print(f"{op.type} {kernel}, strides {strides}, {conv.padding()} -> {result}")


def write_mobilenet(path: Path) -> Path:
    model = keras.applications.MobileNet((None, None, 3), 0.25, include_top=False, weights=None)
    function = tf.function(model).get_concrete_function(tf.TensorSpec([1, None, 64, 3], name="x"))
    path.write_bytes(tfops.freeze(function).SerializeToString())
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_convolutions(
            Path(sys.argv[1]) if sys.argv[1:] else write_mobilenet(Path(folder, "m.pb"))
        )
