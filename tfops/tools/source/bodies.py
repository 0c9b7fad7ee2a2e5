"""Writes the nodes of a graph as statements, one call of `tfops.ops` each."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import tensor_names
from tfops.ir import ConstantIr, FunctionRefIr, GraphIr, NodeIr, TensorIr, attr_values, records
from tfops.ir.records import Record
from tfops.runtime import packages
from tfops.runtime.registry import describe
from tfops.schema.protos import TensorProto
from tfops.schema.signature import Arg, Signature
from tfops.schema.traits import Trait
from tfops.tools.source.text import INDENT, Names, bracketed, literal
from tfops.types import Array

_MOST_INLINE = 8  # elements of a constant
_INLINE_DTYPES = (tf.float32, tf.int32, tf.int64, tf.bool, tf.string)


class Module:
    """What the bodies share: names, weights, and the functions written so far."""

    def __init__(self, label: str) -> None:
        self.label = label  # which keeps its resources apart from those of other models
        self.names = Names()
        self.arrays: dict[str, Array] = {}
        self.definitions: list[list[str]] = []
        self._packages = {name: self.names.identifier(name) for name in packages.imported()}
        self.imports: dict[str, str] = {}  # the statement for each of the users' packages in use
        self._keys = Names()
        self._stored: dict[ConstantIr, str] = {}
        self._functions: dict[bytes, str] = {}

    def package(self, name: str) -> str:
        """Returns the name by which the source calls the ops of a generated package."""
        if name == packages.BUILT_IN:
            return "ops"
        alias, imported = self._packages[name], packages.import_name(name)
        self.imports[imported] = f"import {imported}" + f" as {alias}" * (alias != imported)
        return alias

    def weight(self, hint: str, value: ConstantIr) -> str:
        """NumPy's files hold only its own numbers, so any other tensor is stored as a proto."""
        is_plain = value.dtype != tf.string and np.dtype(value.dtype.as_numpy_dtype).kind in "biufc"
        is_plain &= "float8" not in value.dtype.name
        if value not in self._stored:
            key = self._stored[value] = self._keys.identifier(hint)
            if is_plain:
                self.arrays[key] = value.numpy()
            else:
                value.write(proto := TensorProto())
                self.arrays[key] = np.frombuffer(proto.SerializeToString(), np.uint8)
        return f"{'weight' if is_plain else 'packed_weight'}({literal(self._stored[value])})"

    def function(self, graph: GraphIr, reference: FunctionRefIr) -> str:
        function = graph.function(reference.name)
        if function.data not in self._functions:
            hint = re.sub(r"^__inference_|(_(\d+|frozen|h[0-9a-f]{16}))+$", "", function.name)
            name = self._functions[function.data] = self.names.identifier(hint)
            body = Body(self, function.graph)
            # Tracing puts the function's own scope in front of each.
            inputs = {
                tensor_names.node_of(key): tensor for key, tensor in function.graph.inputs.items()
            }
            scope = hint.lower().rpartition("_")[0]
            parameters = [
                f"{body.name_input(t, body.names.identifier(key.removeprefix(scope)))}: Tensor"
                for key, t in inputs.items()
            ]
            lines = body.statements()
            results = [body.tensor(tensor) for _, tensor in function.graph.outputs]
            self.definitions.append([
                *bracketed(f"def {name}(", parameters, ") -> list[Tensor]:", 0),
                *lines,
                *bracketed("return [", results, "]", 1),
            ])  # fmt: skip
        return self._functions[function.data]


class Body:
    def __init__(self, module: Module, graph: GraphIr) -> None:
        self._module = module
        self._graph = graph
        for node in graph.nodes:  # first, so that no variable takes a function's name
            values = records.attrs_of(node.operation).values() if _has_binding(node) else ()  # type: ignore[arg-type]
            for value in tf.nest.flatten(
                [v for v in values if isinstance(v, tuple | FunctionRefIr)]
            ):
                if isinstance(value, FunctionRefIr):
                    module.function(graph, value)
        self.names = Names(module.names)
        self._operands: dict[int, str] = {}  # a tensor, or an Inst that stands for one
        self._accessors: dict[int, str] = {}  # what then gives the tensor itself
        self._insts: dict[str, str] = {}
        self._optional: dict[str, Callable[[str], list[str]]] = {}
        self._depended_on = {name for node in graph.nodes for name in node.control_inputs}
        self._fetches = {tensor.id for _, tensor in graph.outputs}

    def name_input(self, tensor: TensorIr, text: str = "") -> str:
        name = self._graph.producer(tensor).name
        self._operands[tensor.id] = self._insts[name] = text or self.names.identifier(name)
        return self._operands[tensor.id]

    def name_optional_input(
        self, tensor: TensorIr, text: str, statement: Callable[[str], list[str]]
    ) -> None:
        """`statement` is given the expression for the default, once that has been computed."""
        self._optional[self._graph.producer(tensor).name] = statement
        self.name_input(tensor, text)

    def is_unfed(self, placeholder: TensorIr) -> bool:
        return placeholder.id not in self._operands and not self._graph.producer(placeholder).inputs

    def tensor(self, tensor: TensorIr) -> str:
        return self._operand(tensor) + self._accessors.get(tensor.id, "")

    def inst(self, name: str) -> str:
        return self._insts[name]

    def statements(self, kept: tuple[str, ...] = ()) -> list[str]:
        """The Insts of the `kept` nodes get names, even if nothing reads them."""
        self._depended_on.update(kept)
        lines = []
        for node in self._graph.nodes:
            is_named = node.name in self._insts
            is_literal = self._value(node) is not None and node.name not in self._depended_on
            if node.name in self._optional:
                lines += self._optional[node.name](self.tensor(node.inputs[0]))
            elif not is_named and not (is_literal and not node.control_inputs):
                lines += self._statement(node)
        return lines

    def _value(self, node: NodeIr) -> ConstantIr | None:
        is_constant = describe(node.op_type).has(Trait.CONSTANT) and isinstance(
            node.operation, Record
        )
        return records.attrs_of(node.operation)["value"] if is_constant else None  # type: ignore[arg-type]

    def _statement(self, node: NodeIr) -> list[str]:
        if (value := self._value(node)) is not None:
            head, arguments = "ops.identity(", [self._constant(node, value)]
            signature = packages.signature(packages.BUILT_IN, "Identity")
        else:
            signature = records.field_map_of(type(node.operation)).signature  # type: ignore[arg-type]
            head, arguments = self._call(node, signature)
        is_used = node.name in self._depended_on or any(
            tensor.id in self._fetches or self._graph.consumers(tensor) for tensor in node.outputs
        )
        if is_used:
            name = self._insts[node.name] = self.names.identifier(_hint(node))
            head = f"{name} = {head}"
            self._name_outputs(node, name, signature)
        scopes = [f"tf.device({literal(node.device)})"] * bool(node.device)
        lines = [f"{INDENT}with {scope}:" for scope in scopes]
        if node.control_inputs:
            control_inputs = [self._insts[other] for other in node.control_inputs]
            lines += bracketed("with after(", control_inputs, "):", len(lines) + 1)
        return lines + bracketed(head, arguments, ")", 1 + len(scopes) + bool(node.control_inputs))

    def _name_outputs(self, node: NodeIr, name: str, signature: Signature) -> None:
        attrs = records.attrs_of(node.operation)  # type: ignore[arg-type]
        grouped = signature.outputs.group(node.outputs, attrs.__getitem__)
        for arg, each in zip(signature.outputs, grouped, strict=True):
            accessor = f".{arg.python_name}()"
            if signature.outputs.is_one_tensor:
                self._operands[each.id], self._accessors[each.id] = name, accessor
            elif arg.is_list:
                self._operands.update((t.id, f"{name}{accessor}[{i}]") for i, t in enumerate(each))
            else:
                self._operands[each.id] = name + accessor

    def _call(self, node: NodeIr, signature: Signature) -> tuple[str, list[str]]:
        assert isinstance(node.operation, Record)
        attrs = dict(records.attrs_of(node.operation))
        if "shared_name" in attrs:
            attrs["shared_name"] = f"{self._module.label}/{attrs['shared_name'] or node.name}"
            attrs.update(
                (key, None) for key in ("use_node_name_sharing", "debug_name") if key in attrs
            )
        optional = records.field_map_of(type(node.operation)).optional
        grouped = signature.inputs.group(node.inputs, attrs.__getitem__)
        typed = {
            arg.type_attr
            for arg, each in zip(signature.inputs, grouped, strict=True)
            if not all(self._is_inline(tensor) for tensor in tf.nest.flatten(each))
        }
        arguments = []
        for arg, each in zip(signature.inputs, grouped, strict=True):
            texts = [self._argument(t, arg, signature, typed) for t in tf.nest.flatten(each)]
            if arg.name in optional:
                arguments += [f"{arg.python_name}={text}" for text in texts]
            else:
                arguments.append(f"[{', '.join(texts)}]" if arg.is_list else texts[0])
        for name, attr in signature.passed_attrs.items():
            if not attr_values.is_default(attr, attrs[name]):
                arguments.append(f"{attr.python_name}={self._attr(node, attrs[name])}")
        entry = packages.find(node.op_type)
        assert entry is not None
        return f"{self._module.package(entry.package)}.{entry.function}(", arguments

    def _attr(self, node: NodeIr, value: object) -> str:
        if isinstance(value, FunctionRefIr):
            function = self._module.function(self._graph, value)
            op = describe(node.op_type)
            if op.has(Trait.BRANCH, Trait.LOOP) and op.lowering:  # which takes plain callables
                return function
            inputs = self._graph.function(value.name).graph.inputs.values()
            specs = (f"({literal(t.symbolic.static_shape)}, {literal(t.dtype)})" for t in inputs)
            return f"traced({', '.join([function, *specs])})"
        if isinstance(value, ConstantIr):
            return self._constant(node, value)
        if isinstance(value, tuple):
            return f"[{', '.join(self._attr(node, item) for item in value)}]"
        is_exact = isinstance(value, float) and math.isfinite(value)  # a scale is no float32
        return repr(value).replace("e+", "e") if is_exact else literal(value)

    def _is_inline(self, tensor: TensorIr) -> bool:
        value = self._value(self._graph.producer(tensor))
        return tensor.id not in self._operands and value is not None and is_small(value)

    def _argument(self, tensor: TensorIr, arg: Arg, signature: Signature, typed: set[str]) -> str:
        """A bare literal, where the op would give it the dtype that it has."""
        value = self._value(self._graph.producer(tensor))
        if value is None or not self._is_inline(tensor):
            return self._operand(tensor)
        attr = signature.attrs.get(arg.type_attr)
        usual = attr is not None and (attr.default if attr.has_default else tf.int32)
        is_given = arg.dtype is not None or (arg.type_attr and arg.type_attr in typed)
        is_bare = is_given or (usual == tf.int32 == tensor.dtype)
        return literal(value.numpy().tolist()) if is_bare else self._operand(tensor)

    def _operand(self, tensor: TensorIr) -> str:
        if tensor.id in self._operands:
            return self._operands[tensor.id]
        node = self._graph.producer(tensor)
        value = self._value(node)
        assert value is not None
        return self._constant(node, value)

    def _constant(self, node: NodeIr, value: ConstantIr) -> str:
        if is_small(value):
            return f"tfops.constant({literal(value.numpy().tolist())}, {literal(value.dtype)})"
        return self._module.weight("/".join(node.name.split("/")[-3:]), value)


def require_bindings(graph: GraphIr) -> None:
    for each in (graph, *(function.graph for function in graph.functions)):
        for node in each.nodes:
            op = describe(node.op_type)
            if op.has(Trait.OLD_CONTROL_FLOW):
                raise GraphError(
                    f"{node.name!r} is part of a TensorFlow 1 loop or branch that "
                    "upgrade_control_flow cannot make a function"
                )
            if not _has_binding(node):
                raise GraphError(
                    f"{node.name!r} is a {node.op_type}, which has no binding; see `tfops.load_ops`"
                )
            if op.signature and op.signature.has_ref:
                raise GraphError(
                    f"{node.name!r} is a TensorFlow 1 reference variable that is written, "
                    "which cannot run eagerly"
                )


def _has_binding(node: NodeIr) -> bool:
    return isinstance(node.operation, Record) and packages.find(node.op_type) is not None


def _hint(node: NodeIr) -> str:
    """Its own name, after that of its layer."""
    parts = [part for part in node.name.split("/") if not re.search("PartitionedCall", part)]
    is_telling = sum(map(str.isupper, parts[-1] if parts else "")) > 2
    return "_".join(parts[-1 if is_telling else -2 :]) or node.op_type


def is_small(value: ConstantIr) -> bool:
    count = math.prod(value.shape)
    if (
        value.dtype not in _INLINE_DTYPES
        or count > _MOST_INLINE
        or (not count and value.shape != (0,))
    ):
        return False
    return len(literal(value.numpy().tolist())) <= 5 * _MOST_INLINE
