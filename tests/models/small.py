"""Small models for tests, in each stored form."""

import hashlib

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
X = np.float32([[-1, 0.5, 2], [2, 3, -4]])


def graph_file(path, build, shape=(None, 3), dtype=tf.float32):
    """Writes a GraphDef from the input `x` to the output `y`."""
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(dtype, shape, "x")), "y")
    tf.io.write_graph(graph, str(path.parent), path.name, as_text=path.suffix == ".pbtxt")
    return path


def module_folder(path, build, spec=None, **attributes):
    """Writes a TensorFlow 2 SavedModel whose signature is `build(module, x)`."""
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    function = tf.function(lambda x: {"y": build(module, x)}, autograph=False)
    spec = spec or tf.TensorSpec([None, 3], name="x")
    tf.saved_model.save(module, str(path), function.get_concrete_function(spec))
    return path


def biased(path, bias=1.0):
    return module_folder(path, lambda m, x: x + m.bias, bias=tf.Variable([bias] * 3, name="bias"))


def session_folder(path, build, **options):
    """Writes a TensorFlow 1 SavedModel. `build` returns its inputs, its outputs and its init op."""
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, outputs, init_op = build()
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=init_op,
            **options,
        )
        builder.save()
    return path


def digest(path):
    """Of each file under a path, by its relative name."""
    files = sorted(each for each in [path, *path.rglob("*")] if each.is_file())
    return {str(f.relative_to(path)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}
