"""Models that another process wrote are loaded, run, frozen and saved, and TensorFlow agrees."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.models import zoo as written
from tfops import Model
from tfops.models.reading import files
from tfops.shapes import infer

pytestmark = pytest.mark.slow

DEFAULT = "serving_default"
v1 = tf.compat.v1


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def as_feed(value):
    if not isinstance(value, list):
        return value
    return (v1.SparseTensorValue if len(value) == 3 else v1.ragged.RaggedTensorValue)(*value)


def as_result(value):
    if isinstance(value, v1.ragged.RaggedTensorValue):
        return [value.values, value.row_splits]
    return list(value) if isinstance(value, tuple) else value


def run(model, calls):
    found = (model.run({k: as_feed(v) for k, v in feeds.items()}, name) for name, feeds in calls)
    return [{key: as_result(value) for key, value in each.items()} for each in found]


def assert_same(found, expected, label):
    assert not isinstance(expected, str), f"{label}: {expected}"
    assert not isinstance(found, str), f"{label}: {found}"
    tf.nest.assert_same_structure(found, expected)
    for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        if np.asarray(b).dtype.kind == "f":
            np.testing.assert_allclose(a, b, 1e-5, 1e-6, err_msg=label, strict=True)
        else:
            assert np.asarray(a).tolist() == np.asarray(b).tolist(), label


def about_signatures(path):
    """All that they say but their tensors' names."""
    graphs = files.read(path).about.signature_def
    found = {name: each for name, each in graphs.items() if not name.startswith("__")}
    for each in found.values():
        for info in (*each.inputs.values(), *each.outputs.values()):
            info.ClearField("name")
    return found


def check(cases, folder, tensorflow_alone, written_to=()):
    """A case is a path, the arguments to load it with, and calls."""
    jobs, ours = {}, {}
    for name, (path, options, calls) in cases.items():
        model = Model.load(path, **options)
        if path.is_dir():
            jobs[name] = "session", path, calls
        else:
            outputs = list(model.signatures[DEFAULT].outputs)
            jobs[name] = "bare", path, [(outputs, feeds) for _, feeds in calls]
        forms = {"loaded": model}
        if name in written_to:
            with pytest.raises(tfops.GraphError, match=f"{written_to[name]}' cannot .* written by"):
                model.freeze()
        else:
            forms["frozen"] = model.freeze()
            assert not forms["frozen"].variables
        for form, each in forms.items():
            ours[name, form, "run"] = run(each, calls)
            each.save(copy := folder / name / form)  # after runs, whose writes are not saved
            ours[name, form, "loaded again"] = run(Model.load(copy), calls)
            jobs |= {(name, form, way): (way, copy, calls) for way in ("session", "objects")}
            if path.is_dir():
                assert about_signatures(copy) == about_signatures(path), name
    results = tensorflow_alone(jobs)
    for key, found in (ours | results).items():
        if isinstance(key, tuple):
            assert_same(found, results[key[0]], str(key))
    return results


def test_keras_exports(zoo, tmp_path, tensorflow_alone):
    inputs = {
        "convolutional": [floats(2, 20, 24, 3), floats(1, 32, 17, 3)],
        "attention": [np.int32([[1, 2, 3], [4, 5, 0]]), np.int32([[7]])],
        "fixed_sizes": [np.int32([[1, 2, 3]])],
        "text": [np.array([["a b é z".encode()], [b"b"]], object)],
    }
    cases = {}
    for name in written.KERAS:
        [key] = Model.load(zoo / name).signatures["serve"].inputs
        values = inputs.get(name, [floats(2, 3, 8), floats(2, 5, 8)])
        calls = [(signature, {key: x}) for x in values for signature in ("serve", DEFAULT)]
        cases[name] = zoo / name, {}, calls
    results = check(cases, tmp_path, tensorflow_alone, {"stateful": r"rnn_state\w*"})
    first, second, *_ = (each["output_0"] for each in results["stateful"])
    assert not np.allclose(first, second)


def test_state_control_flow_and_composites(zoo, tmp_path, tensorflow_alone):
    x = {"x": floats(3, 2)}
    sparse = [np.int64([[0, 1], [1, 2]]), floats(2), np.int64([2, 3])]
    calls = {
        "tables": [(DEFAULT, {"x": np.array([b"b", "é".encode(), b"?"], object)})],
        "shared_state": [("add", {"x": np.float32(1)}), ("get", {})] * 2,
        "nested_control": [(DEFAULT, x)],
        "old_control": [(DEFAULT, x)],
        "composites": [(DEFAULT, {"ragged": [floats(3), np.int64([0, 1, 3])], "sparse": sparse})],
        "tag_sets": [(DEFAULT, {"x": floats(2)})],
    }
    cases = {name: (zoo / name, {}, each) for name, each in calls.items()}
    meta = zoo / "checkpoint/model-7.meta"
    cases["checkpoint"] = meta, {"outputs": ["y:0"]}, [(DEFAULT, {"x:0": floats(2)})]
    results = check(cases, tmp_path, tensorflow_alone, {"shared_state": "count"})
    assert results["shared_state"][:2] == [{"before": 1, "between": 3}, {"count": 5}]
    assert results["tables"][0]["filled"].tolist() == [0, 2.5, 0]


def test_models_that_others_wrote(outside, tmp_path, tensorflow_alone):
    features = {key: tf.train.Feature(float_list={"value": [3]}) for key in ("x", "x2")}
    example = {
        "inputs": np.array(
            [tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()],
            object,
        )
    }
    parsing = [(name, example) for name in ("regress_x_to_y", "regress_x_to_y2", "classify_x_to_y")]
    counting = [("incr_counter", {}), ("incr_counter", {}), ("get_counter", {})]
    calls = {
        "half_plus_two": [(DEFAULT, {"x": np.float32([[1]])}), *parsing],
        "half_plus_two_tf2": [(DEFAULT, {"x": np.float32([4])}), *parsing],
        "counter": [*counting, ("incr_counter_by", {"delta": np.float32(3)})],
        "lstm.pb": [(DEFAULT, {"X:0": floats(2, 784), "keep_prob:0": np.float32(1)})],
    }
    cases = {name: (outside / name, {}, each) for name, each in calls.items()}
    meta, feeds = outside / "regression_checkpoint/model.meta", {"X:0": np.float32([1])}
    cases["regression"] = meta, {"outputs": ["pred:0"]}, [(DEFAULT, feeds)]
    results = check(cases, tmp_path, tensorflow_alone, {"counter": "counter"})
    assert (results["half_plus_two"][0]["y"], results["half_plus_two_tf2"][0]["y"]) == (2.5, 4)
    assert results["counter"][2]["output"] == 2
    assert results["regression"][0]["pred:0"] == pytest.approx([1.2634871])
    for name in ("half_plus_two", "half_plus_two_tf2"):
        assert (tmp_path / name / "frozen/assets/foo.txt").exists()


def test_models_from_packages(packaged, tmp_path, tensorflow_alone):
    code = np.array([b"def f(x):\n    return x + 1\n", b"int main() { return 0; }"], object)
    guesses = [(DEFAULT, {"inputs": code}), ("predict", {"content": code})]
    values = [floats(6, 2, 80), np.int32([6, 4]), floats(1, 2, 896), np.float32(1)]
    names = ["inputs", "seq_lengths", "fw_state", "keep_prob"]
    feeds = {f"placeholder/{name}:0": value for name, value in zip(names, values, strict=True)}
    cases = {
        "guesslang": (packaged["guesslang"], {}, guesses),
        "cutkum": (packaged["cutkum"], {"outputs": ["probs:0"]}, [(DEFAULT, feeds)]),
    }
    assert check(cases, tmp_path, tensorflow_alone)["cutkum"][0]["probs:0"].shape == (6, 2, 5)
    sizes = dict(zip(feeds, [["t", "n", 80], ["n"], [1, "n", 896]], strict=False))
    assert str(infer(tfops.load_graph_def(packaged["cutkum"]), sizes)["probs"]) == "[t, n, 5]"


def test_what_converted_to_tensorflow_lite_still_does(zoo, tmp_path, tensorflow_alone):
    inputs = {"convolutional": floats(1, 20, 24, 3), "fixed_sizes": np.int32([[1, 2, 3]])}
    jobs, expected = {}, {}
    for name, x in inputs.items():
        model = Model.load(zoo / name)
        calls = [(DEFAULT, dict.fromkeys(model.signatures[DEFAULT].inputs, x))]
        expected[name], jobs[name, "original"] = run(model, calls), ("lite", zoo / name, calls)
        for form, each in {"loaded": model, "frozen": model.freeze()}.items():
            each.save(tmp_path / name / form)
            jobs[name, form] = "lite", tmp_path / name / form, calls
    for key, found in tensorflow_alone(jobs).items():
        assert_same(found, expected[key[0]], str(key))
