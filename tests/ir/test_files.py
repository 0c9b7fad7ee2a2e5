"""The IR's file format."""

import json
import os

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import tfops
from tests.ir.test_graph_ir import op_types, run
from tests.support import ROOT
from tfops.ir import GraphIr, UnfoldOpIr

SAMPLE = ROOT / "tests/released/ir_v1.json"
TEXT = SAMPLE.read_text("utf-8")


def test_version_1_opens_whole():
    graph = GraphIr.load(SAMPLE)
    assert {"DeformConv2d", "Unfold", "RiscTranspose", "StatelessWhile"} <= set(op_types(graph))
    assert str(graph.tensor("windows:0").symbolic) == "[1, n, 1, w // 2, 2]"
    x = np.float32([[[[1, -2, 3, 4]]]])
    windows, doubled, words = run(graph, {"x:0": x, "offset:0": np.zeros((1, 2, 1, 4), "f")})
    assert windows.tolist() == [[[[[3, 0.5], [7, 9]]]]]
    assert (doubled.ravel().tolist(), words.tolist()) == (
        [8, -16, 24, 32],
        ['é"'.encode(), b"\xff"],
    )


def test_however_it_was_saved(tmp_path):
    text = json.dumps(json.loads(TEXT), indent=3).replace("\n", "\r\n").replace("\\u00e9", "é")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "a copy é.json").write_bytes(text.encode(encoding))
        assert GraphIr.load(tmp_path / "a copy é.json") == GraphIr.from_json(TEXT)


def edited(path, value):
    document = place = json.loads(TEXT)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return json.dumps(document)


def nested(depth):
    return "n" if not depth else ["sum", nested(depth - 1)]


UNFOLD = next(i for i, node in enumerate(json.loads(TEXT)["nodes"]) if node["name"] == "windows")


@pytest.mark.parametrize(
    "text, words",
    [
        (TEXT[:500], r"not valid: .* line \d+ column"),
        ("[]", r"at \$: expected an object"),
        ('{"format": 1, "format": 2}', "'format' twice"),
        ("[" * 100_000, "nested more than 200"),
        (edited(["version"], 3), r"\$.version: this tfops reads versions 1 to 2, not 3"),
        (edited(["min_consumer"], 12), "unknown field 'min_consumer'"),
        (edited(["nodes", 1, "colour"], 1), r"\$.nodes\[1\]: unknown field 'colour'"),
        (edited(["nodes", UNFOLD, "operation", "inputs", "input"], 99), "inputs.input: no tensor"),
        (edited(["tensors", 1, "id"], 0), r"tensors\[1\].id: the id 0 is repeated"),
        (edited(["tensors", 0, "dtype"], "int8"), r"nodes\[0\].operation: .*must be \(float32\)"),
        (edited(["tensors", 0, "shape", 0], nested(300)), r"tensors\[0\].*nested more than 200"),
        (edited(["nodes", 0, "operation", "op"], "os.system"), "no record for 'os.system'"),
        (
            edited(["nodes", UNFOLD, "operation", "attrs", "step"], 0),
            "attr 'step': must be at least",
        ),
        (edited(["nodes", 1, "name"], "x"), "two nodes are called 'x'"),
        (edited(["nodes", 1, "control_inputs"], ["ghost"]), "needs 'ghost'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_says_where(text, words):
    with pytest.raises(tfops.ModelError, match=words):
        GraphIr.from_json(text)


def test_a_graph_is_no_operation():
    with pytest.raises(tfops.ModelError, match="expected 'operation', got 'graph'"):
        UnfoldOpIr.from_json(TEXT)


def paths(value, path=()):
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    return [found for key in keys for found in [(*path, key), *paths(value[key], (*path, key))]]


JUNK = [
    None,
    True,
    -1,
    0,
    3,
    10**30,
    1e300,
    10**400,
    "",
    "\ud800",
    "int8",
    [],
    [[]],
    [-2],
    {},
    ["floor_div", 1, 0],
]


@settings(max_examples=1500)
@given(st.sampled_from(paths(json.loads(TEXT))), st.sampled_from(JUNK))
@pytest.mark.slow
def test_any_damage_is_a_tfops_error_or_a_graph(path, value):
    try:
        graph = GraphIr.from_json(edited(path, value))
    except tfops.ModelError as error:
        assert str(error).startswith("at $")
    else:
        assert GraphIr.from_json(graph.to_json()) == graph


def test_saving_is_atomic(tmp_path, monkeypatch):
    graph, path = GraphIr.load(SAMPLE), tmp_path / "graph.json"
    graph.save(path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*graph\.json"):
        GraphIr(()).save(path)
    assert GraphIr.load(path) == graph and os.listdir(tmp_path) == ["graph.json"]
