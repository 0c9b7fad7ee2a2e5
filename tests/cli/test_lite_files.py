"""A `.tflite` file is right on the inputs that its check did not try, too."""

import numpy as np
import pytest
import tensorflow as tf

from tests.models.small import X, graph_file, v1
from tfops import Model

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*Interpreter is deprecated")]


@pytest.fixture
def converted(tmp_path, command):
    def convert(model, *flags):
        out = tmp_path / "out.tflite"
        status, text = command("optimize", model, "--tflite", "--out", out, "--trials", 3, *flags)
        assert status == 0, text
        return tf.lite.Interpreter(str(out)), text

    return convert


def result(interpreter, **feeds):
    [y] = interpreter.get_signature_runner()(**{f"{k}:0": x for k, x in feeds.items()}).values()
    return y


def test_ensure_shape_still_refuses_another_layout(tmp_path, converted):
    model = graph_file(tmp_path / "m.pb", lambda x: tf.ensure_shape(x, [2, 3]) * 2, [None, None])
    interpreter, _ = converted(model)
    assert result(interpreter, x=X).tolist() == (X * 2).tolist()
    with pytest.raises(RuntimeError):
        result(interpreter, x=X.reshape(3, 2))


def test_an_input_with_a_default_becomes_a_constant_unless_it_is_named(tmp_path, converted):
    model = graph_file(
        tmp_path / "m.pb", lambda x: x / v1.placeholder_with_default(4.0, [], name="scale")
    )
    interpreter, text = converted(model)
    assert "'scale' is fixed at its default" in text and len(interpreter.get_input_details()) == 1
    assert result(interpreter, x=X).tolist() == (X / 4).tolist()
    interpreter, text = converted(model, "--input", "scale=")
    assert "'scale' has no default in TensorFlow Lite" in text
    assert result(interpreter, x=X, scale=np.array(2, "f")).tolist() == (X / 2).tolist()


def test_softplus_far_outside_the_range_that_was_checked(tmp_path, converted):
    interpreter, _ = converted(graph_file(tmp_path / "m.pb", tf.nn.softplus), "--range", "x=-5,5")
    found = result(interpreter, x=np.float32([[200, 1e30, -20]]))
    np.testing.assert_allclose(found, [[200, 1e30, np.exp(-20)]], 1e-5)


def test_inputs_and_outputs_are_in_the_order_of_their_keys(tmp_path, converted):
    def scaled(**inputs):
        return {f"y{i}": x * (i + 1) for i, (_, x) in enumerate(sorted(inputs.items()))}

    Model.from_function(scaled, **dict.fromkeys("abcde", np.float32([1]))).save(tmp_path / "m")
    interpreter, _ = converted(tmp_path / "m")
    interpreter.allocate_tensors()
    for index, details in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(details["index"], np.float32([10**index]))
    interpreter.invoke()
    found = [interpreter.get_tensor(each["index"])[0] for each in interpreter.get_output_details()]
    assert found == [1, 20, 300, 4000, 50000]


def test_a_nodes_name_does_not_pass_for_a_select_op(tmp_path, converted):
    weights = np.random.default_rng(0).normal(size=(3, 600)).astype("f")
    model = graph_file(tmp_path / "m.pb", lambda x: tf.tanh(tf.matmul(x, weights, name="FlexHead")))
    _, text = converted(model, "--quantize", "dynamic")
    assert "own kernels" not in text and "tolerance of 0.1" in text


def test_an_input_of_unknown_rank(tmp_path, converted):
    """The converter takes it for a scalar."""
    interpreter, _ = converted(graph_file(tmp_path / "m.pb", tf.tanh, None))
    np.testing.assert_allclose(result(interpreter, x=X), np.tanh(X), 1e-5)
    model = graph_file(tmp_path / "m.pb", lambda x: x * tf.cast(tf.rank(x), tf.float32), None)
    assert result(converted(model)[0], x=X).tolist() == (X * 2).tolist()


def test_mtcnn_at_a_fixed_size(outside, converted):
    interpreter, _ = converted(outside / "mtcnn/mtcnn.pb", "--input", "input=64,80,3")
    assert [64, 80, 3] in [each["shape"].tolist() for each in interpreter.get_input_details()]


def test_a_cut_behind_the_parser_needs_no_sizes(outside, converted, command):
    cut = ["--signature", "regress_x_to_y", "--input", "ParseExample/ParseExample"]
    interpreter, _ = converted(outside / "half_plus_two", *cut)
    run = interpreter.get_signature_runner()
    [key] = run.get_input_details()
    [y] = run(**{key: np.float32([[4.0], [10.0]])}).values()
    np.testing.assert_array_equal(y, [[4.0], [7.0]])

    status, text = command("inspect", outside / "half_plus_two", *cut)
    assert status == 0 and "ParseExample/ParseExample" in text and "tf_example" not in text
