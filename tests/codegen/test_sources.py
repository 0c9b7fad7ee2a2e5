"""`tfops generate` on users' own definitions."""

import ast
import importlib
import inspect
import itertools
import keyword
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format, text_format
from hypothesis import HealthCheck, given, settings, strategies as st
from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session

import tfops
from codegen import command
from codegen.reading import messages
from tfops import ir, ops, testing
from tfops.ir.records import field_map_of
from tfops.runtime import packages
from tfops.runtime.insts.inst import signature_of
from tfops.schema.text import printable

SOURCE = """# Déjà vu
op {
  name: "Mine>Gain"
  summary: "Multiplies, très vite."
  description: "Like so:\\n\\n    y = x * gain"
  input_arg { name: "x" type_attr: "T" description: "The signal." }
  output_arg { name: "y" type_attr: "T" }
  attr { name: "gain" type: "float" default_value { f: 2 } }
  attr { name: "T" type: "type" allowed_values { list { type: [DT_FLOAT, DT_DOUBLE] } } }
}
op { name: "Other" }
"""
OP_LIST = text_format.Parse(SOURCE, OpList())
NUMBERS = itertools.count()


class Generator:
    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys

    def __call__(self, content, *flags, name="ops.pbtxt", out=None):
        """Returns the exit status. Each run has a package name of its own."""
        self.out = out or self.folder / f"made{next(NUMBERS)}"
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = [self.folder / name, "--out", self.out, *flags]
        status = command.main(list(map(str, arguments)), "generate")
        self.said = self._capsys.readouterr().err
        return status

    def files(self):
        found = (path for path in self.out.rglob("*") if path.is_file())
        return {path.relative_to(self.out): path.read_bytes() for path in found}

    def package(self):
        importlib.invalidate_caches()
        return importlib.import_module(self.out.name)


@pytest.fixture
def generate(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    importlib.import_module("tfops.ops")
    before = set(packages._indexes)
    yield Generator(tmp_path, capsys)
    for package in set(packages._indexes) - before:
        del packages._indexes[package]


def test_every_format_and_way_of_saving_gives_the_same(generate):
    assert generate(SOURCE) == 0
    clean = generate.files()
    as_json = json_format.MessageToJson(OP_LIST, ensure_ascii=False)
    for name, content in {
        "mes opérations.TXT": SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        "a.textproto": SOURCE.replace("\n", "\r").replace("  ", "\t", 1).rstrip(),
        "a.Pb": OP_LIST.SerializeToString(),
        "a.json": as_json.replace("\n", "\r\n").encode("utf-8-sig"),
    }.items():
        assert (generate(content, name=name), generate.said) == (0, "")
        assert generate.files() == clean, name
    assert not any(generate.folder.name.encode() in text for text in clean.values())


def test_what_a_newer_tensorflow_adds_is_passed_over(generate):
    generate(SOURCE)
    clean = generate.files()
    as_json = json_format.MessageToJson(OP_LIST).replace('"name"', '"shiny": {"a": 1}, "name"', 1)
    for name, content, words in [
        ("a.pbtxt", SOURCE.replace("summary", "shiny { a: 1 } summary"), 'a.pbtxt:4:3: .*"shiny"'),
        ("a.pbtxt", SOURCE.replace("DT_FLOAT,", "DT_FLOAT, DT_FLOAT2,"), "DT_FLOAT2"),
        ("a.json", as_json, "shiny"),
        ("a.pb", OP_LIST.SerializeToString() + b"\xf8\x01\x01", "passed over"),
    ]:
        assert generate(content, name=name) == 0 and generate.files() == clean
        assert "warning" in generate.said and re.search(words, generate.said)


def test_documentation_comes_from_the_definition_and_from_api_defs(generate):
    generate(SOURCE)
    doc = inspect.getdoc(generate.package().mine_gain)
    assert doc.startswith("Multiplies, très vite.\n\nLike so:\n\n    y = x * gain\n")
    api_def = (
        'op {\n graph_op_name: "Mine>Gain"\n summary: "Scales."\n'
        ' description: <<END\nSay """ \\n é\n# ENDLESS <<END\nEND\n'
        ' attr {\n name: "gain"\n description: <<EOF\nHow much.\nEOF\n }\n}\n'
    )
    (docs := generate.folder / "docs").mkdir()
    (docs / "api_def_Gain.pbtxt").write_bytes(api_def.replace("\n", "\r\n").encode())
    assert generate(SOURCE, "--api-def", docs) == 0
    doc = inspect.getdoc(generate.package().mine_gain)
    assert doc.startswith('Scales.\n\nSay """ \\n é\n# ENDLESS <<END\n')
    assert "x: The signal." in doc and "gain: How much." in doc
    (docs / "api_def_Gain.pbtxt").write_text(api_def + "op { ? }", "utf-8")
    assert generate(SOURCE, "--api-def", docs) == 2 and "Gain.pbtxt:15:" in generate.said


def test_include_and_exclude(generate):
    for flags, names in [
        (["--include", "Mine>*"], ["mine_gain"]),
        (["--exclude", "*n"], ["other"]),
    ]:
        generate(SOURCE, *flags)
        assert [name for name in dir(generate.package()) if name.islower()] == names
    assert generate(SOURCE, "--include", "Typo*") == 2 and "no op is left" in generate.said


def test_all_of_tensorflows_own_definitions(generate):
    everything = OpList.FromString(
        pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    )
    assert (generate(str(everything)), generate.said) == (0, "")
    assert generate.package().add_v2(1, 2).z().numpy() == 3


def op(*fields):
    return 'op { name: "A" ' + " ".join(fields) + " }"


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("a.pbtxt", 'op {\n  name: "A"\n  attr { name: 1 }', r"a\.pbtxt:3:\d+: "),
        ("a.json", '{"op": [\n{"name": }', r"a\.json: .*line 2"),
        ("a.pb", SOURCE, "no binary OpList"),
        ("a.so", SOURCE, r"cannot load .*a\.so"),
        ("a.yaml", SOURCE, r"one of \.pbtxt"),
        ("a.pbtxt", SOURCE.encode("latin-1"), "a.pbtxt:1: this is not UTF-8"),
        ("a.pbtxt", "# nothing", "defines no ops"),
        ("a.pbtxt", "x" * 2001, "over the limit"),
        ("a.pbtxt", op() + op(), "'A' is already defined"),
        ("a.pbtxt", 'op { name: "a\\033[2J" }', r"op 'a\\x1b\[2J': an op's name"),
        ("a.pbtxt", op('input_arg { name: "x" type_attr: "T" }'), "type_attr 'T' is not defined"),
        ("a.pbtxt", op('input_arg { name: "x" }'), "argument 'x': it needs exactly one"),
        ("a.pbtxt", op('input_arg { name: "x" type: DT_FLAOT }'), "(?s)DT_FLAOT.*its dtype"),
        (
            "a.pbtxt",
            op('output_arg { name: "x" type_attr: "T" } attr { name: "T" type: "int" }'),
            "must be of type 'type', not 'int'",
        ),
        ("a.pbtxt", op('attr { name: "k" type: "integer" }'), "its type is 'integer'"),
        ("a.pbtxt", op('attr { name: "k" type: "int" default_value { s: "" } }'), "is no int"),
        ("a.pbtxt", op(*['attr { name: "k" type: "int" }'] * 2), "'k' is used twice"),
        ("a.pbtxt", 'op { name: "AB" } op { name: "Ab" }', "AB and Ab would both be called ab"),
    ],
)
def test_bad_definitions_leave_the_earlier_output_whole(
    generate, monkeypatch, name, content, words
):
    monkeypatch.setattr(messages, "MAX_BYTES", 2000)
    generate(SOURCE)
    before = generate.files()
    assert generate(content, name=name, out=generate.out) == 2
    assert re.search(words, generate.said), generate.said
    assert generate.files() == before


@pytest.mark.parametrize("moves", [0, 1, 4])
def test_an_interrupted_run_leaves_the_earlier_output_whole(generate, monkeypatch, moves):
    generate(SOURCE)
    (generate.out / "ir/notes.py").write_text("mine")
    before, replace, calls = generate.files(), Path.replace, itertools.count()

    def interrupted(path, target):
        if next(calls) == moves:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        generate('op { name: "New>Op" }', out=generate.out)
    assert generate.files() == before
    assert generate('op { name: "New>Op" }', out=generate.out) == 0
    assert {
        path.name for path in generate.files() if "mine" in str(path) or "notes" in str(path)
    } == {"notes.py"}


def test_a_source_never_rewrites_the_committed_bindings(capsys):
    with pytest.raises(SystemExit):
        command.main(["ops.pbtxt"], "generate")
    assert "--out" in capsys.readouterr().err


def test_an_op_is_a_definition_and_one_function(generate, monkeypatch):
    generate(SOURCE)
    mine = generate.package()
    with pytest.raises(tfops.UnavailableOpError, match=r"Mine>Gain: .*no such op.*tfops\.lowers"):
        mine.mine_gain(1.0)
    tfops.lowers("Mine>Gain")(lambda x, *, gain: ops.mul(ops.identity(x), gain) if gain else (x, x))

    data = np.float32([1, 2])
    testing.assert_call_matches(mine.mine_gain, data, attrs={"gain": 3}, reference=lambda x: 3 * x)
    with pytest.raises(tfops.DTypeError, match=r"must return tensors of \['float32'\]"):
        mine.mine_gain(data, gain=0)
    with tf.Graph().as_default() as graph:
        mine.mine_gain(tfops.placeholder(tf.float32, ["n"], name="x"), name="y")
    captured = ir.GraphIr.from_json(ir.GraphIr.from_graph(graph).to_json())
    assert (
        repr(captured.operations[1]) == "MineGainOpIr(x=%0:float32[n], y=%1:float32[n], gain=2.0)"
    )
    assert captured.build({"x": data})["y:0"].numpy().tolist() == [2, 4]
    assert mine.ir.MineGainOpIr.create(
        ir.TensorIr(0, [3], tf.float64), new_id=lambda: 1
    ).y.shape == (3,)


AWKWARD = [
    *keyword.kwlist[:8], *keyword.softkwlist, "op", "name", "self", "cls", "create", "new_id",
    "int", "str", "tuple", "float", "bool", "build", "binding", "tfops", "classmethod", "Self",
    "Any", "inf", "Input", "TensorIr", "Literal", "T_Any", "_view", "__init__", "a/b", "a_b", "1",
    "é", "overload",
]  # fmt: skip
TEXT = st.lists(
    st.sampled_from([*"\"'\\{}#\n\r\0 é,[(", '"""', "{{ x }}", "\u2028", "a" * 60])
).map("".join)
NAMES = st.sampled_from(AWKWARD) | TEXT.filter(bool)
OP_NAMES = st.sampled_from(
    ["Operand", "Build", "Ir", "Int", "Tuple", "None", "A>B", "Tfops", "Any", "X_1"]
)
VALUES = {
    "string": ("s", TEXT.map(str.encode) | st.binary(max_size=3)),
    "int": ("i", st.integers(-(2**63), 2**63 - 1)),
    "float": ("f", st.floats(width=32)),
    "bool": ("b", st.booleans()),
    "type": ("type", st.sampled_from([1, 3, 7])),
    "shape": (
        "shape",
        st.sampled_from([None, [], [None, 2]]).map(lambda s: tf.TensorShape(s).as_proto()),
    ),
    "tensor": ("tensor", st.sampled_from([1.5, [b'"""']]).map(tf.make_tensor_proto)),
    "func": ("func", st.just({"name": "f"})),
}


@st.composite
def op_defs(draw, name):
    names = iter(draw(st.lists(NAMES, min_size=9, max_size=9, unique=True)))
    attrs = [{"name": next(names), "type": kind} for kind in ("type", "int", "list(type)")]
    dtype, count, dtypes = (attr["name"] for attr in attrs)
    for kind in draw(st.lists(st.sampled_from(sorted(VALUES)), max_size=3)):
        field, values = VALUES[kind]
        many, items = draw(st.booleans()), draw(st.lists(values, min_size=1, max_size=2))
        attr = {"name": next(names), "type": f"list({kind})" if many else kind}
        if kind in ("string", "type") and draw(st.booleans()):
            attr["allowed_values"] = {"list": {field: items}}
        if draw(st.booleans()):
            attr["default_value"] = {"list": {field: items}} if many else {field: items[0]}
        attrs.append({**attr, "description": draw(TEXT)})
    forms = [
        {"type": 1},
        {"type_attr": dtype},
        {"type": 3, "number_attr": count},
        {"type_list_attr": dtypes},
    ]
    args = [{"name": next(names), "description": draw(TEXT), **form}
            for form in draw(st.lists(st.sampled_from(forms), max_size=3))]  # fmt: skip
    cut = draw(st.integers(0, len(args)))
    prose = {"summary": draw(TEXT), "description": draw(TEXT)}
    return {"name": name, "attr": attrs, "input_arg": args[:cut], "output_arg": args[cut:], **prose}


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.lists(OP_NAMES, min_size=1, max_size=3, unique=True), st.data())
@pytest.mark.slow
def test_any_valid_definitions_give_a_package_that_imports(generate, op_names, data):
    op_list = OpList(op=[data.draw(op_defs(name)) for name in op_names])
    assert generate(op_list.SerializeToString(), name="a.pb") == 0, generate.said
    package = generate.package()
    for name, (_, function_name, inst_name, _) in packages._indexes[package.__name__].items():
        function, inst = getattr(package, function_name), getattr(package, inst_name)
        signature = signature_of(inst)
        parameters = list(inspect.signature(function).parameters.values())
        passed = list(signature.passed_attrs.values())
        for parameter, attr in zip(parameters[len(signature.inputs) : -1], passed, strict=True):
            if attr.default_proto is not None and attr.kind.name != "tensor":
                assert str(attr.encode(attr.check(parameter.default))) == str(attr.default_proto)
        summary = next(op_def.summary for op_def in op_list.op if op_def.name == name)
        assert "".join(function.__doc__.split()).startswith(printable("".join(summary.split())))
        assert function.__doc__.replace("\n", "").isprintable()  # `help` sends it to the terminal
        assert isinstance(inst, type) and issubclass(inst, tfops.Inst)
        record = getattr(package.ir, inst_name.removesuffix("Inst") + "OpIr")
        assert len(field_map_of(record).attr_fields) == len(passed)
    for path, text in generate.files().items():  # no text has become a statement
        if path.name.endswith("_ops.py"):
            functions = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef)]
            assert all(len(function.body) <= 2 for function in functions)
