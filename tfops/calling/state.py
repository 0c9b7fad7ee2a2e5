"""A model's weights, variables and tables as eager tensors, made once for all its calls."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfops import ir
from tfops.errors import GraphError
from tfops.graphs import editing, graph_defs, importing, references, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir import ConstantIr, GraphIr, constants, passes
from tfops.ir.convert import round_trip
from tfops.ir.nodes import index_of
from tfops.models.borrowing import Loan, lend, with_shared_name
from tfops.models.data import ModelData
from tfops.models.resources import Resource, resource_of
from tfops.models.writing import saving
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution, variables
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import Trait


class Program:
    """Nodes that can be applied to tensors. They only refer to their weights."""

    def __init__(self, graph_def: GraphDef) -> None:
        self._like, self.library = (
            GraphDef(versions=graph_def.versions),
            Library.of(graph_def.library),
        )
        self.original = graph_defs.read_nodes(graph_def.node)
        self.nodes = references.as_resources(self.original, self.library)

    def needed(self, roots: Collection[str], fed: Collection[str] = ()) -> Nodes:
        """Returns what the `roots` need, without the inputs of the nodes that are `fed`."""
        cut = {name: self.nodes[name]._replace(inputs=[]) for name in fed if name in self.nodes}
        return editing.needed(self.nodes | cut, roots)

    def apply(
        self, nodes: Nodes, given: Mapping[str, tf.Tensor], wanted: list[str]
    ) -> list[tf.Tensor]:
        """The `given` tensors take the place of these nodes."""
        graph_def = editing.assembled(nodes, self.library, self._like)
        for node in graph_def.node:
            node.ClearField("device")
            node.attr.pop("_class", None)
            if node.name in given:
                inputs = [f"{node.name}/given", *(x for x in node.input if x[0] == "^")]
                node.CopyFrom(NodeDef(name=node.name, op="Identity", input=inputs))
                node.attr["T"].type = given[node.name].dtype.as_datatype_enum

        def feeds() -> dict[str, tf.Tensor]:
            return {f"{name}/given": tf.identity(x) for name, x in given.items() if name in nodes}

        return importing.apply(constants.put_weights_back(graph_def), feeds, wanted, "")


class State:
    """`tf.saved_model.save` can store what is `trained` or `tracked`."""

    def __init__(
        self, model: ModelData, graph: GraphIr, trained: Collection[str] | None = None
    ) -> None:
        """The `trained` weights become variables, and no others. By default the model's stay so."""
        self._model, self._graph = model, graph  # which keeps the weights that the nodes refer to
        self._setup = Program(model.setup.graph_def) if model.setup else None
        self._label = uuid.uuid4().hex
        self._resources: dict[Resource, Any] = {}
        self._assets: dict[str, Any] = {}
        self._held: dict[str, Any] = {}  # by the nodes' names
        self.trained: list[tf.Variable] = []
        loops = index_of(graph).frames.loops
        with tf.init_scope():
            for node in graph.nodes:
                value = (
                    getattr(node.operation, "value", None)
                    if describe(node.op_type).has(Trait.CONSTANT)
                    else None
                )
                if value is not None and not loops(node.name):
                    self._hold(node.name, value, trained)
            self.program = Program(_for_gradients(graph, self._held))
            self._held |= self._resources_of(self.program)
            self._in_setup = self._resources_of(self._setup) if self._setup else {}
            self._fill()

    @property
    def tracked(self) -> list[Any]:
        return [*self._resources.values(), *self._assets.values()]

    def __contains__(self, name: str) -> bool:
        return name in self._held

    def tensors(self, nodes: Nodes) -> dict[str, tf.Tensor]:
        """Returns what takes the place of those of these nodes that it holds."""
        return {
            name: _handle(held)
            if resource_of(name, nodes[name].proto)
            else tf.convert_to_tensor(held)
            for name, held in self._held.items()
            if name in nodes
        }

    def _hold(self, name: str, value: ConstantIr, trained: Collection[str] | None) -> None:
        if trained is not None and name in trained:
            self._held[name] = tf.Variable(_tensor(value), name=name)
            self.trained.append(self._held[name])
        elif trained is None and name in self._model.weights:
            self._held[name] = tf.Variable(_tensor(value), trainable=False)
            lend(self._held[name].handle, Loan(self._model, name, value))
        elif constants.is_weight(value):
            self._held[name] = lend(_tensor(value), Loan(self._model, name, value))

    def _resources_of(self, program: Program) -> dict[str, Any]:
        found = {}
        for name, node in program.original.items():
            if (resource := resource_of(name, node.proto)) is None:
                continue
            if resource not in self._resources:
                if describe(node.proto.op).has(Trait.VARIABLE):
                    self._resources[resource] = self._variable(name, node.proto, resource)
                elif program.library.output_dtypes(node.proto) == [tf.resource]:
                    self._resources[resource] = self._table(program, name, resource)
                elif (installed := describe(node.proto.op).installed) and installed.outputs.has_ref:
                    raise GraphError(
                        f"{name!r} is a {node.proto.op}, which only a session can hold"
                    )
                else:
                    continue
            found[name] = self._resources[resource]
        return found

    def _variable(self, name: str, proto: NodeDef, resource: Resource) -> tf.Variable:
        """One with no stored value gets its own from the setup."""
        dtype, shape = (
            tf.as_dtype(proto.attr["dtype"].type),
            tf.TensorShape(proto.attr["shape"].shape),
        )
        sizes = [size or 0 for size in shape] if shape.rank else []
        value = self._model.weights.get(name) or constants.constant_of(tf.zeros(sizes, dtype))
        is_fixed = shape.is_compatible_with(value.shape)
        made = tf.Variable(
            _tensor(value), False, name=name, shape=shape if is_fixed else tf.TensorShape(None)
        )
        lend(made.handle, Loan(self._model, name, value, resource))
        return made

    def _table(self, program: Program, name: str, resource: Resource) -> Any:
        nodes = program.needed([name])
        own = nodes | {name: with_shared_name(nodes[name], f"{self._label}/{name}")}
        table = _Table(lambda: program.apply(own, {}, [tensor_names.of(name)])[0])
        lend(table.resource_handle, Loan(self._model, name, None, resource, nodes))
        return table

    def _fill(self) -> None:
        """Runs the setup. A table does that again when a SavedModel that holds it is loaded."""
        setup, program, held = self._model.setup, self._setup, self._in_setup
        if setup is None or program is None:
            return
        if setup.assets:
            self._model.source.require_own_assets()
            self._folder = folder = tempfile.TemporaryDirectory(prefix="tfops-")
            saving.write_files(self._model.files, folder.name)
            for tensor, file in setup.assets.items():
                asset = tf.saved_model.Asset(f"{folder.name}/assets/{file}")
                self._assets[tensor_names.node_of(tensor)] = asset
        assets, nodes = self._assets, program.needed([setup.target], [*held, *self._assets])
        done = editing.free_name("done", program.nodes)
        value = {"tensor": tf.make_tensor_proto(True)}
        nodes[done] = graph_defs.new_node(
            "Const", [], [setup.target], dtype={"type": value["tensor"].dtype}, value=value
        )

        def fill() -> tf.Tensor:
            given = {name: _handle(each) for name, each in held.items()}
            given |= {name: asset.asset_path for name, asset in assets.items()}
            return program.apply(nodes, given, [tensor_names.of(done)])[0]

        tf.function(fill, autograph=False)()
        for table in [each for each in held.values() if isinstance(each, _Table)][:1]:
            table.fill = fill


def _for_gradients(graph: GraphIr, held: Collection[str]) -> GraphDef:
    """TensorFlow 1 loops become functions. What is `held` must not move into those as constants."""
    new_id = graph.new_ids()
    tensors = {name: graph.node(name).outputs[0] for name in held}
    changes = {
        name: ir.PlaceholderOpIr.create(dtype=x.dtype, shape=x.get_shape(), new_id=new_id)
        for name, x in tensors.items()
    }
    if any(describe(node.op_type).has(Trait.OLD_CONTROL_FLOW) for node in graph.nodes):
        graph = passes.upgrade_control_flow(graph.replace(changes))
    return round_trip.with_recorded_shapes(graph)


class _Table(tf.saved_model.experimental.TrackableResource):  # type: ignore[misc]
    def __init__(self, make: Any) -> None:
        super().__init__()
        self._make = make
        self.fill: Any = None

    def _create_resource(self) -> tf.Tensor:
        return self._make()

    def _initialize(self) -> object:
        return self.fill() if self.fill else None

    def _destroy_resource(self) -> None:
        tf.raw_ops.DestroyResourceOp(resource=self.resource_handle)


def _handle(held: Any) -> tf.Tensor:
    if isinstance(held, tf.Variable):
        variables.note_access(held)
        return held.handle
    return held.resource_handle


def _tensor(value: ConstantIr) -> tf.Tensor:
    return execution.eager_tensor(value.numpy(), value.dtype)
