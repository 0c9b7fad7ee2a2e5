"""The Editor, on which rules and passes are written."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, DTypeError, Error, GraphError
from tfops.graphs import graph_defs, kernels, tensor_arrays
from tfops.ir import records
from tfops.ir.constants import ConstantIr, constant_of
from tfops.ir.nodes import NodeIr
from tfops.ir.records import Record
from tfops.ir.rewriting.changes import RecordChanges, create, passing_on, require_fit
from tfops.ir.rewriting.scratch import Scratch
from tfops.ir.tensors import TensorIr
from tfops.runtime.calls import sources
from tfops.runtime.calls.build import build as run_op
from tfops.runtime.insts.inst import outputs_of
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution
from tfops.schema import kinds
from tfops.schema.traits import Trait
from tfops.shapes.expr import SymExpr
from tfops.shapes.inside import Floats
from tfops.types import Array


class Editor(RecordChanges):
    """A mutable view of one graph or function body. A `Pass` is given one for each.

    It keeps control dependencies, the order of side effects, TensorFlow 1 frames, names and
    devices. Dead nodes are removed at once, and shapes are inferred again after a change.

    Attributes:
        changes: How many changes have been made.
        whole: The graph as it was, of which this may be a function's body.
        is_body: Whether it is such a body.
    """

    def replace(self, nodes: NodeIr | Sequence[NodeIr], build: Callable[[], object]) -> bool:
        """Replaces the outputs of one node, or of several, with what `build` makes.

        Args:
            nodes: Each keeps its name, its device and its control dependencies.
            build: It is called at once, and uses `ops.*` on the graph's tensors. It returns one
                tensor, Inst or literal for each output of the nodes, in order; or None, to leave
                them as they are.

        Returns:
            Whether they were replaced. They stay if that could not be done safely: where they
            share memory that is written in place, or where one of several has state, is in
            another TensorFlow 1 loop or branch, or is needed to compute another's replacement.

        Raises:
            DTypeError: A result has another dtype than the output that it replaces.
            ShapeError: Its shape conflicts with that output's.
            GraphError: A node is an input of the graph, or part of TensorFlow 1 control flow; or
                its replacement depends on it.
        """
        listed = [nodes] if isinstance(nodes, NodeIr) else list(nodes)
        if (
            not listed
            or not all(isinstance(node, NodeIr) for node in listed)
            or not callable(build)
        ):
            raise ArgumentTypeError("replace: expected a node or a list of them, and a function")
        place = f"at node {', '.join(repr(node.name) for node in listed)}"
        try:
            return self._replace([self.node(node.name) for node in listed], build) is not None
        except Error as error:
            raise error.within(place) from None
        except Exception as error:
            error.add_note(place)
            raise

    def insert_after(self, tensor: TensorIr, build: Callable[[tf.Tensor], object]) -> bool:
        """Has all that reads a tensor read what `build` makes of it, the graph's outputs included.

        Args:
            tensor: Any, also an input of the graph.
            build: It is called at once with the tensor, and uses `ops.*`. Its result must have the
                same dtype, and may have another shape. It may return None, to insert nothing.

        Returns:
            Whether anything was inserted. Nothing is after a reference, or after a tensor whose
            memory is written in place.

        Raises:
            DTypeError: The result has another dtype.
        """
        if not (isinstance(tensor, TensorIr) and callable(build)):
            raise ArgumentTypeError("insert_after: expected a TensorIr and a function")
        tensor = self._current(tensor)
        source = self.producer(tensor)
        if self._is_reference(tensor) or self.is_pinned(source) or not self.is_used(tensor):
            return False
        try:
            built = self._scratch.build(lambda: build(tf.convert_to_tensor(tensor)), [tensor])
            if built is None or (new := built[1][0]) == tensor:
                return False
            if new.dtype != tensor.dtype:
                raise DTypeError(f"the result must be {tensor.dtype.name}, got {new.dtype.name}")
            read = [x for each in built[0] for x in each.inputs if x.id in self._producers]
            if problem := self._obstacle(
                [source], [x for x in read if x not in source.outputs], None
            ):
                raise GraphError(f"it reads {problem}")
        except Error as error:
            raise error.within(f"insert_after, at node {source.name!r}") from None
        count, passing = self.changes, self.split_off(tensor)
        made = [
            dataclasses.replace(
                each,
                operation=records.rewired(
                    each.operation,
                    [passing.inputs[0] if x == tensor else x for x in each.inputs],
                    each.outputs,
                ),
            )
            for each in built[0]
        ]
        self._splice([passing], made, [new])
        self.changes = count + 1
        return True

    @staticmethod
    def build_like(node: NodeIr, inputs: Sequence[object]) -> list[tf.Tensor]:
        """Applies a node's op, with its attrs, to other tensors; in a replacement or eagerly.

        Raises:
            GraphError: The op is not known here, or calls functions.
        """
        op = describe(node.op_type)
        if (
            not (isinstance(node.operation, Record) and op.inst and op.signature)
            or op.signature.function_attrs
        ):
            raise GraphError(f"{node.name!r} calls functions, or its op is not known here")
        attrs = records.attrs_of(node.operation)
        if op.has(Trait.CONSTANT):
            return [
                sources.constant(attrs["value"].numpy(), attrs["dtype"], name=_last_names(node))
            ]
        grouped = op.signature.inputs.group(list(inputs), attrs.__getitem__)
        passed = {name: attrs[name] for name in op.signature.passed_attrs}
        return list(outputs_of(run_op(op.inst, grouped, passed, _last_names(node))))

    def evaluate(self, node: NodeIr) -> list[ConstantIr] | None:
        """Runs a node whose inputs are all constants, and returns its results.

        It returns None if an input is no constant, if the kernel fails, or if the node is not one
        that `may_change`. So it never runs a node that has state or touches files.
        """
        values = [self.constant_ir(tensor) for tensor in node.inputs]
        if not self.may_change(node) or not isinstance(node.operation, Record) or None in values:
            return None
        signature = records.field_map_of(type(node.operation)).signature
        dtypes = {tensor.dtype for tensor in (*node.inputs, *node.outputs)}
        attrs, cls = records.attrs_of(node.operation), describe(node.op_type).inst
        if cls is None or signature.function_attrs or dtypes & {tf.variant, tf.resource}:
            return None
        try:
            with execution.eagerly_on_cpu():
                flat = [execution.eager_tensor(x.numpy(), x.dtype) for x in values if x is not None]
                passed = {name: attrs[name] for name in signature.passed_attrs}
                inst = run_op(cls, signature.inputs.group(flat, attrs.__getitem__), passed, None)
                return list(map(constant_of, outputs_of(inst)))
        except Error:  # it fails when it is run, if it ever is
            return None

    def retyped(
        self, node: NodeIr, old: tf.DType, new: tf.DType
    ) -> tuple[dict[str, tf.DType], list[tf.DType]] | None:
        """Returns the attrs that put one dtype in another's place, and the inputs' dtypes then.

        It returns None if the op's definition or the CPU's kernels do not allow that.
        """
        if not isinstance(node.operation, Record):
            return None
        signature = records.field_map_of(type(node.operation)).signature
        changed = {
            name: new
            for name, attr in signature.attrs.items()
            if attr.kind is kinds.TYPE and not attr.is_list and self.attr(node, name) == old
            if new in (attr.allowed or [new])
        }
        attrs = {**records.attrs_of(node.operation), **changed}
        enums = {n: [v.as_datatype_enum] for n, v in attrs.items() if isinstance(v, tf.DType)}
        can_run = describe(node.op_type).must_lower or kernels.has_kernel(
            node.op_type, "CPU", enums
        )
        if not changed or not can_run or signature.function_attrs:
            return None
        return changed, signature.inputs.flat_dtypes(attrs.__getitem__)

    def off_flow_arrays(self) -> dict[str, str]:
        """Names the TensorArrays whose writes are not all ordered by their flows.

        Each comes with an op that may see a write through a control dependency, for example.
        """
        nodes = {
            node.name: graph_defs.new_node(
                node.op_type,
                [(n.name, n.outputs.index(x)) for x in node.inputs for n in [self.producer(x)]],
                node.control_inputs,
            )
            for node in self.nodes()
        }
        return tensor_arrays.off_flow(nodes)

    def known_value(self, tensor: TensorIr) -> Array | None:
        """Returns a constant's value, or a few floats that inference has worked out, or None."""
        if (value := self.constant(tensor)) is not None:
            return value
        ratios = tensor.inside.values if isinstance(tensor.inside, Floats) else [None]
        if tensor.provisos or self.is_pinned(self.producer(tensor)):
            return None
        if not all(each and isinstance(each.numerator, int) and not each.peaks for each in ratios):
            return None
        numbers = [ratio.numerator / ratio.denominator for ratio in ratios]  # type: ignore[union-attr, operator]
        return np.array(numbers, tensor.dtype.as_numpy_dtype).reshape(tensor.symbolic.static_shape)

    @cached_property
    def _scratch(self) -> Scratch:
        own = weakref.proxy(self)  # so that an editor, and its graph's weights, are freed at once
        libraries = self._library, self._added_functions
        return Scratch(
            lambda x: own.known_value(x), lambda x: own._current(x), self._new_id, libraries
        )

    def _replace(
        self, nodes: list[NodeIr], build: Callable[[], object], only: TensorIr | None = None
    ) -> list[str] | None:
        """Returns the nodes that it made or changed. It may replace `only` one output of a node."""
        if any(self.has(node, Trait.PLACEHOLDER, Trait.OLD_CONTROL_FLOW) for node in nodes):
            raise GraphError("a graph's inputs and TensorFlow 1 control flow cannot be replaced")
        if len({node.name for node in nodes}) < len(nodes):
            raise GraphError("a node is given twice")
        if not self._may_replace(nodes):
            return None
        olds = [only] if only else [tensor for node in nodes for tensor in node.outputs]
        if (built := self._scratch.build(build, olds)) is None:
            return None
        made, news = built
        require_fit(olds, news)
        own = {tensor.id for helper in made for tensor in helper.outputs}
        read = [
            x for x in (*(x for helper in made for x in helper.inputs), *news) if x.id not in own
        ]
        if problem := self._obstacle(nodes, read, only):
            if len(nodes) > 1:
                return None
            raise GraphError(f"its replacement reads {problem}")
        count = self.changes
        names = self._splice([self.split_off(only)] if only else nodes, made, news)
        self.changes = count + 1
        return names

    def _may_replace(self, nodes: list[NodeIr]) -> bool:
        if len(nodes) > 1:
            frames = self._effects.frames
            places = {(frames.loops(n.name), frames.is_conditional(n.name)) for n in nodes}
            return len(places) == 1 and all(map(self.may_change, nodes))
        [node] = nodes
        return not (
            self.is_pinned(node) or any(map(self._is_reference, node.inputs + node.outputs))
        )

    def _obstacle(self, nodes: list[NodeIr], read: list[TensorIr], only: TensorIr | None) -> str:
        """Describes a tensor that the replacement cannot read. Otherwise it is empty."""
        makers, loops = [self.producer(tensor) for tensor in read], self._effects.frames.loops
        if other := [each for each in makers if loops(each.name) != loops(nodes[0].name)]:
            return f"{other[0].name!r}, which is not in the same TensorFlow 1 loop"
        rank = min(self._ranks[node.name] for node in nodes)

        def earlier(name: str) -> list[str]:
            is_open = self._ranks[name] >= rank and not self.has(self._nodes[name], Trait.BACK_EDGE)
            return self.dependencies(name) if is_open else []

        # Once one output is split off, the node's others may be read.
        starts = (
            s.name
            for s, x in zip(makers, read, strict=True)
            if not (only and s.name == nodes[0].name and x != only)
        )
        needed = graph_defs.reachable(starts, earlier)
        if any(node.name in needed for node in nodes):
            return "a tensor that depends on it"
        self._ranks.update((name, min(rank, self._ranks[name])) for name in needed)
        return ""

    def _splice(self, nodes: list[NodeIr], made: list[NodeIr], news: list[TensorIr]) -> list[str]:
        olds = [(node, tensor) for node in nodes for tensor in node.outputs]
        self._reshaped.update(
            n.name for (n, old), new in zip(olds, news, strict=True) if _differs(old, new)
        )
        if len(nodes) == 1 and made and list(made[-1].outputs) == news:
            *self._pending, last = made
            return [
                *self._set_operation(nodes[0], last.operation, last.control_inputs),
                nodes[0].name,
            ]
        self._pending, self._held, names = made, {tensor.id for tensor in news}, []
        results = {node.name: [news.pop(0) for _ in node.outputs] for node in nodes}
        for name in sorted(results, key=self._ranks.__getitem__):  # the first gets the new nodes
            if name in self:
                op_type, inputs = passing_on(results[name])
                operation = create(op_type, *inputs, new_id=self._new_id)
                names += self._set_operation(self.node(name), operation)
        held, self._held = self._held, set()
        for name in (*names, *(self._producers[id] for id in held)):
            self._drop_if_dead(name)
        own = {tensor.id for helper in made for tensor in helper.outputs}
        for name, tensors in results.items():  # a node that yields new tensors keeps its name
            if name in self and (len(nodes) == 1 or any(x.id not in own for x in tensors)):
                self.bypass(self.node(name))
        return names


def _last_names(node: NodeIr) -> str:
    return "/".join(node.name.split("/")[-2:]).lstrip("_-/>")


def _differs(old: TensorIr, new: TensorIr) -> bool:
    """Whether what was known of the tensor may no longer hold."""
    if old.shape is None or new.shape is None:
        return bool(old.values or old.inside or new.shape is not None)
    is_told = (
        not (isinstance(size, SymExpr) and any(name[0] == "?" for name in size.symbols))
        for size in new.shape
    )
    is_other = any(
        a != b and told for a, b, told in zip(old.shape, new.shape, is_told, strict=True)
    )
    return is_other or (old.values, old.inside) not in ((None, None), (new.values, new.inside))
