"""GraphIr: a graph as data, with all that can be done with one."""

from __future__ import annotations

import dataclasses
import html
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from tfops.graphs.graph_defs import GraphSource
from tfops.ir import listing
from tfops.ir.convert import bodies, building, capture, export, round_trip
from tfops.ir.nodes import FunctionData, GraphData, NodeIr, index_of
from tfops.ir.records import OpIr
from tfops.ir.rewriting import cleanup, edits, extracting, function_bodies
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.ir.rewriting.rules import Rule, rewrite
from tfops.ir.serde import graphs as serde
from tfops.ir.tensors import TensorIr
from tfops.schema.protos import GraphDef
from tfops.types import Output


class FunctionIr(FunctionData):
    """A function of a graph's library: a loop's body, a branch, or one that is called."""

    @cached_property
    def graph(self) -> GraphIr:
        """Its body, whose inputs are its arguments and whose outputs are its results, in order."""
        return bodies.as_graph(GraphIr, self.name, *self._context())


class GraphIr(GraphData):
    """A graph as immutable data: hashable, equal by value, and storable as JSON.

    Each method that changes it returns a new graph.

    Attributes:
        nodes: Its nodes, in dependency order.
        outputs: Its output tensors, each with the name under which it is exported.
        targets: The names of the nodes that are run for their effect.
        functions: Its loop bodies, branches and called functions.

    >>> function = tf.function(tf.exp).get_concrete_function(tf.TensorSpec([None], name="x"))
    >>> [node.op_type for node in ir.GraphIr.from_graph(function).nodes]
    ['Placeholder', 'Exp', 'Identity']
    """

    functions: tuple[FunctionIr, ...]
    _function_class = FunctionIr

    if TYPE_CHECKING:

        def function(self, name: str) -> FunctionIr: ...

    @classmethod
    def from_graph(cls, graph: GraphSource, outputs: Iterable[Any] | None = None) -> Self:
        """Captures a graph of TensorFlow's.

        Args:
            graph: A `tf.Graph`, a GraphDef or a ConcreteFunction.
            outputs: Tensors, Insts, nodes or their names. Only what they need is taken. By default
                they are a function's results, or whatever nothing else in a graph uses.

        Raises:
            GraphError: An output is not in the graph, or the graph does not hold together.
        """
        return cls(*capture.capture(graph, outputs))

    def to_graph_def(self, *, strip_default_attrs: bool = False) -> GraphDef:
        """Returns a GraphDef of stock nodes, in which inputs and outputs have their names.

        Args:
            strip_default_attrs: Whether to leave out attrs that have their default values, so
                that the graph also loads in older runtimes.
        """
        return export.to_graph_def(self, strip_default_attrs)

    def build(self, inputs: Mapping[str, Any], *, name: str = "import") -> dict[str, Output[Any]]:
        """Adds the nodes to the current graph, or runs them eagerly, and returns the outputs.

        Args:
            inputs: A tensor or a value for each input, by name.
            name: The name scope of the new nodes.

        Raises:
            Error: An input is missing or unknown, or has another dtype or shape.
        """
        return building.build(self, inputs, name)

    def listing(self) -> str:
        """Returns a line for each node, with its dtype and symbolic shape.

        `print(graph)` shows the same, without the middle of a long graph.

        >>> function = tf.function(tf.exp).get_concrete_function(tf.TensorSpec([2], name="x"))
        >>> print(ir.GraphIr.from_graph(function))
        x: float32[2] = Placeholder()
        Exp: float32[2] = Exp(x)
        Identity: float32[2] = Identity(Exp)
        return Identity
        """
        return listing.listing(self, is_whole=True)

    def to_dot(self) -> str:
        """Returns a Graphviz picture of the nodes but the constants, with shapes on the edges."""
        return listing.picture(self)

    def __str__(self) -> str:
        return listing.listing(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def to_json(self) -> str:
        """Returns the graph as a JSON document, with its weights and functions."""
        return serde.to_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads what `to_json` wrote. Raises a ModelError that says where the text is wrong."""
        return serde.from_json(cls, text)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON to `path`. If that fails, a file that was there is left as it was."""
        serde.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads what `save` wrote. Raises a ModelError that says where the file is wrong."""
        return serde.load(cls, path)

    def add(self, nodes: Iterable[NodeIr]) -> Self:
        """Returns a copy with these nodes too. Raises a GraphError if a name or an id is taken."""
        return dataclasses.replace(self, nodes=(*self.nodes, *nodes))

    def replace(self, changes: Mapping[str, OpIr | Sequence[OpIr]]) -> Self:
        """Returns a copy in which nodes have other records, whose outputs replace the old in order.

        Args:
            changes: A record for each node, by name. Of a list, the last record goes into the
                node, and the others become new nodes before it.

        Raises:
            DTypeError: A new output has another dtype than the one that it replaces.
            ShapeError: A later node cannot take its shape.
        """
        return edits.replace(self, changes)

    def replace_functions(self, changes: Mapping[str, GraphIr]) -> Self:
        """Returns a copy whose functions have other bodies, which are given by name.

        Raises:
            GraphError: A body has other arguments, or side effects where the old one had none.
            DTypeError: Its results have other dtypes.
        """
        return edits.with_functions(self, bodies.with_bodies(self, changes))

    def called_functions(self) -> list[FunctionIr]:
        """Returns the functions that its nodes run, without gradients or twins for a GPU."""
        nodes = map(light_node_def, self.nodes if self.functions else ())
        return [*map(self.function, sorted(index_of(self).library.called_by(nodes)))]

    def as_function(self, name: str) -> tuple[FunctionIr, ...]:
        """Returns a function with this body, followed by the functions that it calls.

        Args:
            name: Its name. Its arguments are the graph's placeholders, in order, whose names must
                be lowercase identifiers. Its results are the graph's outputs.
        """
        return tuple(map(FunctionIr._like, bodies.as_function(self, name)))

    def redirect(self, uses: Mapping[TensorIr, TensorIr]) -> Self:
        """Returns a copy in which whatever read a key of `uses` reads its value instead.

        The node that yields the value is an exception, so that it may be computed from the key.

        Raises:
            DTypeError: The two have different dtypes.
        """
        return edits.redirect(self, uses)

    def rewrite(self, *rules: Rule) -> Self:
        """Applies the rules until none matches, in functions too, and returns the result.

        Raises:
            GraphError: The rules never finish. An error in one names the rule and the node.
        """
        return rewrite(self, rules)

    def extract(
        self, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None
    ) -> Self:
        """Returns the part of the graph between these tensors.

        Args:
            inputs: The names of tensors that become placeholders of the same names. Control
                dependencies on nodes before the cut are dropped.
            outputs: The names of the new outputs. By default they stay.

        Raises:
            GraphError: A tensor is not in the graph, or is inside a TensorFlow 1 loop.
        """
        return extracting.extract(self, inputs, outputs)

    def prune(self) -> Self:
        """Returns a copy with only the inputs, and what the outputs and targets need.

        Control dependencies on constants are dropped.
        """
        return cleanup.prune(self)

    def merge_equal(self, *, in_functions: bool = False) -> Self:
        """Returns a copy with one of each set of stateless nodes that compute the same.

        Args:
            in_functions: Whether to do so in each function's body too, and remove dead nodes.
        """
        if in_functions:
            return function_bodies.apply(self, lambda each, _: cleanup.merge_equal(each))
        return cleanup.merge_equal(self)

    def infer_shapes(self) -> Self:
        """Returns a copy whose shapes are inferred again from the whole graph.

        A change infers them node by node, which tells less of what a TensorFlow 1 loop carries.
        """
        return round_trip.inferred_again(self)

    def inline_calls(self) -> Self:
        """Returns a copy whose calls are replaced by their nodes, as `passes.inline` describes."""
        return round_trip.with_calls_inlined(self)
