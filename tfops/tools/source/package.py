"""Writes a model as a Python package."""

from __future__ import annotations

import ast
import dataclasses
import functools
import uuid
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from tfops.errors import GraphError, ModelError
from tfops.execution import porting
from tfops.execution.options import Shapes
from tfops.graphs import tensor_names
from tfops.ir import ConstantIr, GraphIr, passes
from tfops.ir.convert import export
from tfops.ir.convert.capture import capture_whole
from tfops.ir.nodes import index_of
from tfops.ir.passes.simplifying import no_ops
from tfops.models import fixed_inputs, freezing, signatures, transforming
from tfops.models.data import ModelData, is_needed, require_no_callbacks
from tfops.models.signatures import Signature
from tfops.models.writing import folders, places, saving
from tfops.schema import npz
from tfops.tools import reshaping
from tfops.tools.source.bodies import Body, Module, is_small, require_bindings
from tfops.tools.source.text import INDENT, bracketed, literal

# What the package may need, by the name that shows that it does.
_IMPORTS = {
    "functools": "import functools",
    "Callable": "from collections.abc import Callable",
    "AbstractContextManager": "from contextlib import AbstractContextManager",
    "Path": "from pathlib import Path",
    "Any": "from typing import Any",
    "": "",
    "np": "import numpy as np",
    "tf": "import tensorflow as tf  # type: ignore[import-untyped, unused-ignore]",
    "tfops": "import tfops",
    "ops": "from tfops import ops",
}
_HELPERS = {
    "packed_weight": '''
def packed_weight(name: str) -> Tensor:
    """One of a dtype that NumPy's files cannot hold."""
    proto = tf.make_tensor_proto(0)
    proto.ParseFromString(weights()[name].tobytes())
    return tfops.constant(tf.make_ndarray(proto), tf.as_dtype(proto.dtype))
''',
    "with_own_streams": '''
def with_own_streams(inputs: dict[str, tuple[Any, Any]]) -> dict[str, Tensor]:
    """Runs `build` as a graph: eager ops with equal seeds share a random stream."""
    given = {key: typed(*pair) for key, pair in inputs.items() if pair[0] is not None}
    specs = (tf.TensorSpec([None] * len(x.shape), x.dtype) for x in given.values())
    return dict(traced_build(tuple(given), tuple(specs))(*given.values()))


@functools.cache
def traced_build(keys: tuple[str, ...], specs: tuple[Any, ...]) -> Any:
    def call(*values: Any) -> dict[str, Tensor]:
        return build(**dict(zip(keys, values, strict=True)))

    return tf.function(call, autograph=False).get_concrete_function(*specs)
''',
    "weight": """
def weight(name: str) -> Tensor:
    return tfops.constant(weights()[name])
""",
    "weights": """
@functools.cache
def weights() -> dict[str, Any]:
    with np.load(Path(__file__).with_name("weights.npz")) as file:
        return dict(file)
""",
    "typed": """
def typed(value: Operand, dtype: Any) -> Tensor:
    tensor: Tensor = tf.convert_to_tensor(value, dtype)
    return tensor
""",
    "after": '''
def after(*earlier: object) -> AbstractContextManager[None]:
    """Makes these the control inputs of what is built inside."""
    scope: AbstractContextManager[None] = tf.control_dependencies(earlier)
    return scope
''',
    "traced": '''
def traced(function: Callable[..., object], *specs: tuple[Any, Any]) -> Any:
    """For these shapes and dtypes."""
    inputs = [tf.TensorSpec(*spec) for spec in specs]
    return tf.function(function, autograph=False).get_concrete_function(*inputs)
''',
    "asset": """
def asset(name: str) -> Tensor:
    return tfops.constant(str(Path(__file__).parent / "assets" / name))
""",
    "prepare": '''
@functools.cache
def prepare() -> None:
    """Runs `setup` once. In a tf.Graph, its results are for a session to run instead."""
    with tf.init_scope():
        setup()
''',
}


def write(
    model: ModelData,
    folder: Path,
    signature: str | None,
    shapes: Shapes,
    constants: Mapping[str, object],
) -> list[str]:
    """The package's `build(**inputs)` gives the signature's outputs by key. Returns notes."""
    places.require_no_input(folder, model.source.present())
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ModelError(f"{folder} is not empty; choose a new folder, so that no edit is lost")
    model = fixed_inputs.with_constants(reshaping.with_shapes(model, shapes), constants)
    if constants:  # so that what they turn off is not written
        model = transforming.with_graph(model, passes.simplify(model.graph))
    chosen = model.signatures[signatures.choose(model.signatures, signature, "the model")]
    for key in (*chosen.input_parts, *chosen.output_parts):
        raise GraphError(f"{key!r} is sparse or ragged; name the tensors that you want")
    defaults = _defaults(model.graph, chosen)
    model = _only(model, chosen, defaults)
    model, notes = freezing.frozen_if_possible(model)
    if reasons := porting.reasons(model):
        model = porting.for_cpu(model, passes.for_cpu)
        notes.append(f"It is written as for_cpu translates it, since it has {reasons}.")
    if (graph := passes.upgrade_control_flow(model.graph)) is not model.graph:
        model = transforming.with_graph(model, graph)
        notes.append("Its TensorFlow 1 control flow is written as upgrade_control_flow makes it.")
    module = Module(f"tfops_{uuid.uuid4().hex[:8]}")
    has_state = bool(model.weights or model.setup)
    parts = [_build(module, model.graph, chosen, defaults, has_state)]
    parts += [_setup(module, model)] if has_state else []
    text = _joined([*parts, *module.definitions], sorted(module.imports.values()))
    notes += [f"It imports {name}, which must be installed beside it." for name in module.imports]
    written = {"__init__.py": text.encode("ascii"), "py.typed": b""}
    written |= {"weights.npz": npz.to_bytes(module.arrays)} if module.arrays else {}
    if model.setup:
        model.source.require_own_assets()
        written |= model.files
    with saving.reporting_writes(folder), folders.replacing(folder) as draft:
        saving.write_files(written, draft)
    return notes


def _defaults(graph: GraphIr, signature: Signature) -> dict[str, str]:
    """Those that a short literal can give. Any other that the graph computes stays in it."""
    found = {key: ConstantIr.of(value) for key, value in signature.definition.defaults.items()}
    for key, name in signature.inputs.items():
        source = graph.producer(graph.tensor(name))
        if source.inputs and (value := graph.constant(source.inputs[0])) is not None:
            found.setdefault(key, ConstantIr.of(value, source.inputs[0].dtype))
    return {key: literal(value.numpy().tolist()) for key, value in found.items() if is_small(value)}


def _only(model: ModelData, signature: Signature, defaults: dict[str, str]) -> ModelData:
    """What this signature needs. An input is a plain placeholder, unless it needs its default."""
    inputs, outputs = signature.input_tensors(), signature.output_tensors()
    computed = [
        name
        for key, name in signature.inputs.items()
        if key not in defaults and name in model.graph.inputs
        if not signatures.missing_inputs(model.graph, [name], {*inputs} - {name})
    ]
    plain = [name for name in inputs if name not in computed]
    graph = model.graph.extract(dict.fromkeys(plain), dict.fromkeys([*outputs, *computed]))
    alone = dataclasses.replace(model, signatures={signatures.DEFAULT: signature})
    if model.setup and not is_needed(model.setup, export.outline(graph)):
        alone = dataclasses.replace(alone, setup=None)
    return transforming.with_graph(alone, graph)


def _tidy(graph: GraphIr) -> GraphIr:
    """Drops the Identity nodes and control edges that tracing leaves, which bury the rest."""
    graph = no_ops.remove_identities(passes.inline(graph))
    require_no_callbacks(export.outline(graph))
    require_bindings(graph)
    return graph


def _build(
    module: Module,
    graph: GraphIr,
    signature: Signature,
    defaults: dict[str, str],
    has_state: bool,
) -> list[str]:
    graph = _tidy(graph)
    body, keys = Body(module, graph), sorted(signature.inputs)
    is_plain = all(body.names.claim(key) for key in keys)
    lines = [f"{INDENT}if tf.compat.v1.executing_eagerly_outside_functions():"] * has_state
    lines += [f"{INDENT * 2}prepare()"] * has_state
    read = {t for node in graph.nodes for t in node.inputs} | {t for _, t in graph.outputs}
    tensors = {key: graph.tensor(signature.inputs[key]) for key in keys}
    optional = {key for key in keys if key in defaults or graph.producer(tensors[key]).inputs}
    passed = {
        key: key
        if is_plain
        else f"inputs.get({literal(key)})"
        if key in optional
        else f"inputs[{literal(key)}]"
        for key in keys
    }
    if _has_seeds(graph):
        pairs = [f"{literal(k)}: ({passed[k]}, {literal(tensors[k].dtype)})" for k in keys]
        lines += [f"{INDENT}if tf.executing_eagerly():"]
        given = body.names.identifier("given")
        lines += bracketed(f"{given}: dict[str, tuple[Any, Any]] = {{", pairs, "}", 2)
        lines += [f"{INDENT * 2}return with_own_streams({given})"]
    for key, tensor in tensors.items():
        name = key if is_plain else body.names.identifier(key)
        choose = functools.partial(_input_statement, name, key, is_plain, tensor.dtype)
        if key in optional and key not in defaults:
            body.name_optional_input(tensor, name, choose)
        else:
            body.name_input(tensor, name)
            lines += choose(defaults.get(key)) if tensor in read else []
    if left := [name for name, tensor in graph.inputs.items() if body.is_unfed(tensor)]:
        raise GraphError(f"the signature does not feed {left[0]!r}")
    lines += body.statements()
    outputs = sorted(signature.outputs.items())
    results = [f"{literal(key)}: {body.tensor(graph.tensor(name))}" for key, name in outputs]
    named = (
        ["*", *(f"{key}: Operand{' | None = None' * (key in optional)}" for key in keys)]
        if keys
        else []
    )
    parameters = named if is_plain else ["**inputs: Operand"]
    head = bracketed("def build(", parameters, ") -> dict[str, Tensor]:", 0)
    return head + lines + bracketed("return {", results, "}", 1)


def _input_statement(
    name: str, key: str, is_plain: bool, dtype: tf.DType, default: str | None
) -> list[str]:
    if default is None:
        given = key if is_plain else f"inputs[{literal(key)}]"
    elif is_plain:
        given = f"{default} if {key} is None else {key}"
    else:
        given = f"inputs.get({literal(key)}, {default})"
    return bracketed(f"{name} = typed(", [given, literal(dtype)], ")", 1)


def _has_seeds(graph: GraphIr) -> bool:
    nodes = (node for each in (graph, *(f.graph for f in graph.functions)) for node in each.nodes)
    seeds = (getattr(node.operation, key, 0) for node in nodes for key in ("seed", "seed2"))
    return any(isinstance(seed, int) and seed for seed in seeds)  # a stateless op's is a tensor


def _setup(module: Module, model: ModelData) -> list[str]:
    lines, done = [], []
    nodes = {node.name: node for node in model.graph.nodes}
    graph = None
    if model.setup:
        graph = GraphIr(*capture_whole(model.setup.graph_def, [f"^{model.setup.target}"]))
        graph = _tidy(graph)
        nodes = {node.name: node for node in graph.nodes} | nodes
    body = Body(module, graph or GraphIr(()))
    for name, value in model.weights.items():
        shared = getattr(nodes[name].operation, "shared_name", "") or name
        attrs = {
            "shared_name": f"{module.label}/{shared}",
            "dtype": value.dtype,
            "shape": value.shape,
        }
        handle, written = (body.names.identifier(name + end) for end in ("", "_assigned"))
        arguments = [f"{key}={literal(each)}" for key, each in attrs.items()]
        lines += bracketed(f"{handle} = ops.var_handle_op(", arguments, ")", 1)
        arguments = [handle, module.weight(name, value)]
        lines += bracketed(f"{written} = ops.assign_variable_op(", arguments, ")", 1)
        done.append(written)
    if graph and model.setup:
        for tensor, file in model.setup.assets.items():
            if tensor_names.node_of(tensor) in index_of(graph).by_name:
                body.name_input(graph.tensor(tensor), f"asset({literal(file)})")
        lines += body.statements(graph.targets)
        done += map(body.inst, graph.targets)
    head = ["def setup() -> list[object]:", f'{INDENT}"""Fills the variables and the tables."""']
    return head + lines + bracketed("return [", done, "]", 1)


def _joined(parts: list[list[str]], own_imports: list[str]) -> str:
    text = "\n\n\n".join("\n".join(lines) for lines in parts) + "\n"
    used = _names_in(text)
    for word, helper in _HELPERS.items():
        if word in used:
            text, used = f"{text}\n{helper}", used | _names_in(helper)
    text = f"Operand = tfops.Operand[Any]\nTensor = tfops.Output[Any]\n\n\n{text}"
    needed = [line for word, line in _IMPORTS.items() if word in used | {"", "Any", "tfops"}]
    imports = "\n".join([*needed, *own_imports])
    return f'"""A model, as calls of `tfops.ops`."""\n\n{imports}\n\n{text}'


def _names_in(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
