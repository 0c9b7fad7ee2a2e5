"""What each release wrote still opens whole, and what its manual taught still runs."""

import importlib
import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT, python
from tfops import Model, ir, layers, ops
from tfops.shapes import infer

pytestmark = pytest.mark.slow

RELEASED = ROOT / "tests" / "released"
# For `tagged_v1.pb`: a feed, the result that the release gave, and each lowered op by its name.
FEED = {"x": [[[[1, 2], [4, 3]]]]}
RESULT = [[[[[25, 25], [21, 19]], [[25, 15], [17, 11]]]]]
LOWERED = {
    "up": "UpsampleNearest2d", "deform": "DeformConv2d", "windows": "Unfold", "sort": "RiscSort",
    "flip": "RiscTranspose", "loop": "RiscWhile", "choice": "RiscCondition",
}  # fmt: skip


@pytest.fixture
def tagged():
    return tfops.load_graph_def(RELEASED / "tagged_v1.pb")


def test_a_keras_model_loads_and_is_saved_with_the_same_configs():
    model = keras.saving.load_model(RELEASED / "layers_v1.keras")
    recorded = json.loads((RELEASED / "layers_v1.json").read_bytes())
    np.testing.assert_allclose(model(np.float32(recorded["input"])), recorded["output"], atol=1e-5)
    for name in ("DeformConv2d", "Unfold", "UpsampleNearest2d"):
        layer = next(layer for layer in model.layers if type(layer).__name__ == name)
        config = keras.saving.serialize_keras_object(layer)
        assert (config["module"], config["registered_name"]) == ("tfops.layers", f"tfops>{name}")


def test_tags_give_the_insts_of_the_lowered_ops(tagged, graph):
    tf.graph_util.import_graph_def(tagged, name="")
    insts = {name: tfops.wrap(graph.get_operation_by_name(name)) for name in LOWERED}
    assert {n: type(inst) for n, inst in insts.items()} == {
        name: getattr(ops, f"{op_type}Inst") for name, op_type in LOWERED.items()
    }
    assert (insts["up"].scale(), insts["sort"].direction()) == ((1, 2), "DESCENDING")
    assert insts["deform"].mask() is None and insts["deform"].x().tensor is insts["up"].out()
    assert insts["loop"].body().name in {f.signature.name for f in tagged.library.function}
    assert tfops.run(insts["choice"], FEED).tolist() == RESULT


def test_tags_give_symbolic_shapes_and_records(tagged):
    assert str(infer(tagged)["choice:0"]) == "[n, 1, w, 2, 2]"
    graph = ir.GraphIr.from_graph(tagged, ["choice:0"])
    assert {name: graph.node(name).op_type for name in LOWERED} == LOWERED
    with tf.Graph().as_default():
        assert tfops.run(graph.build(FEED))["choice:0"].tolist() == RESULT


def test_a_model_with_grid_sample_and_a_fractional_scale_loads():
    model = keras.saving.load_model(RELEASED / "layers_v3.keras")
    recorded = json.loads((RELEASED / "layers_v3.json").read_bytes())
    assert isinstance(model.layers[2], layers.GridSample) and model.layers[3].scale == (1.5, 1.5)
    found = model(list(map(np.float32, recorded["inputs"])))
    np.testing.assert_allclose(found, recorded["output"], atol=1e-5)


@pytest.mark.parametrize("name", ["tagged_v3.pb", "ir_v3.json"])
def test_vision_ops_in_16_bits_keep_their_dtypes_and_results(name, graph):
    model = Model.load(RELEASED / name, outputs=["deform:0"])
    assert model.graph.node("sample").operation.grid.dtype == tf.float16
    found = model.run({"x": [[[[1, 2], [4, 3]]]]})["deform:0"]
    assert found.dtype == np.float16 and found.tolist() == [[[[5.875, 2.625], [3.625, 1.625]]]]
    tf.graph_util.import_graph_def(tfops.load_graph_def(RELEASED / name), name="")
    assert tfops.wrap(graph.get_operation_by_name("sample")).T() == tf.float16


def test_a_saved_model_and_its_source_run(monkeypatch):
    monkeypatch.syspath_prepend(RELEASED)
    feeds = {"x": [[1.0, 1.0, 1.0]], "word": ["dog", "cow"]}
    model, source = Model.load(RELEASED / "model_v3"), importlib.import_module("source_v3")
    for found in (model.run(feeds), source.build(**feeds)):
        assert np.array_equal(found["y"], [[19, 26, 35]]) and np.array_equal(found["id"], [1, -1])


def test_recorded_results_are_read_and_the_report_keeps_its_fields(command, tmp_path):
    arguments = RELEASED / "model_v3", "--expect", RELEASED / "run_v3.npz"
    assert command("compare", *arguments, "--json", tmp_path / "report.json")[0] == 0
    old, new = (
        json.loads(file.read_bytes())
        for file in (RELEASED / "compare_v3.json", tmp_path / "report.json")
    )
    for key, output in old.pop("outputs").items():
        assert {name: new["outputs"][key][name] for name in output} == pytest.approx(
            output, abs=1e-6
        )
    assert old.items() <= new.items()


def test_a_project_stands_for_its_package():
    process = python("-m", "tfops", "show", "lab*", "--ops", RELEASED / "project_v3")
    assert process.returncode == 0 and "lab_lists" in process.stdout


@pytest.mark.parametrize(("release", "count"), [("v1", 10), ("v3", 16)])
def test_the_programs_of_a_manual_print_what_it_promised(release, count):
    programs = sorted((RELEASED / "manual").glob(f"*_{release}.txt"))
    script = "import runpy, sys; [runpy.run_path(path) for path in sys.argv[1:]]"
    process = python("-c", script, *programs)
    assert process.returncode == 0, process.stderr
    text = "".join(program.read_text("utf-8") for program in programs)
    promised = re.findall(r"^\s*print\(.*\)  # (.*)$", text, re.MULTILINE)
    printed = [line for line in process.stdout.splitlines() if not line.startswith("Wrote ")]
    assert len(programs) == count and printed == promised
