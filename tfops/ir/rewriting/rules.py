"""Rules, and rewriting a graph with them until none matches."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, Error, GraphError
from tfops.ir import tensors
from tfops.ir.nodes import GraphData, NodeIr
from tfops.ir.records import OpIr, Record
from tfops.ir.rewriting import function_bodies, patterns
from tfops.ir.rewriting.editor import Editor
from tfops.ir.rewriting.patterns import Matcher
from tfops.ir.rewriting.rebuilding import G
from tfops.ir.tensors import TensorIr
from tfops.runtime.insts.inst import OperandInst
from tfops.shapes.graph import infer
from tfops.shapes.tensor import FOLLOWED_DTYPES
from tfops.types import Array

MAX_GENERATIONS = 50  # of nodes that a rule made from nodes that a rule made


class Rule:
    """Replaces what `pattern` computes with what `replacement` computes.

    Args:
        pattern: A function of `ops.*`, operators and literals, whose parameters stand for any
            tensors. Or a record class, which matches each node of that op.
        replacement: It gets the matched tensors, or the record. It may return None to refuse.
        when: It gets the same, and says whether to replace this match.
        name: For reports and errors.
        exclusive: Whether it matches only where nothing else reads the pattern's inner results.
        open_attrs: Names of attrs that may have any value, the same in all the pattern's nodes.
            `when` and the replacement get them as keywords.

    >>> graph = Model.from_function(lambda x: x * x, x=[1.0]).graph
    >>> graph.rewrite(ir.Rule(lambda x: x * x, lambda x: ops.square(x))).node("mul").op_type
    'Square'
    """

    def __init__(
        self,
        pattern: Callable[..., object] | type[OpIr],
        replacement: Callable[..., object],
        *,
        when: Callable[..., object] | None = None,
        name: str | None = None,
        exclusive: bool = False,
        open_attrs: Sequence[str] = (),
    ) -> None:
        for label, value in [("pattern", pattern), ("replacement", replacement)]:
            if not callable(value):
                got = type(value).__name__
                raise ArgumentTypeError(f"Rule: the {label} must be a function, got {got}")
        is_record = isinstance(pattern, type) and issubclass(pattern, Record)
        self.name = name or _name_of(pattern, replacement)
        self._record: Any = pattern if is_record else None
        self._pattern = pattern
        self._replacement = replacement
        self._when = when
        self._is_exclusive = exclusive
        self._open_attrs = (open_attrs,) if isinstance(open_attrs, str) else tuple(open_attrs)
        self._traced = functools.cache(functools.partial(patterns.trace, pattern))

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"

    def __reduce__(self) -> tuple[object, ...]:
        options: dict[str, Any] = {
            "when": self._when,
            "name": self.name,
            "exclusive": self._is_exclusive,
            "open_attrs": self._open_attrs,
        }
        return functools.partial(Rule, **options), (self._pattern, self._replacement)

    def explain(self, graph: GraphData, node: str) -> str:
        """Says whether the rule matches at the node whose result it would replace, or why not."""
        graph.node(node)
        editor = Editor(graph)
        found = self._try(editor, editor.node(node)) if node in editor else "no output needs it"
        verdict = f"does not match at {node!r}: {found}"
        return f"{self.name} {verdict if isinstance(found, str) else f'matches at {node!r}'}"

    def _try(self, editor: Editor, node: NodeIr) -> list[str] | str:
        """Applies it and returns the nodes that it made, or else says why it does not match."""
        if self._record is not None:
            if not isinstance(node.operation, self._record):
                return f"it is {node.op_type}"
            if not editor.may_change(node):
                return patterns.why_it_stays(node)
            return self._replace(editor, node, lambda: [node.operation], {}, None)
        if not node.outputs:
            return "it has no output"
        numbers = (t.dtype for t in (*node.outputs, *node.inputs) if t.dtype != tf.bool)
        pattern, only = self._traced(next(numbers, tf.bool)), None
        matcher = Matcher(pattern, editor, self._is_exclusive, self._open_attrs)
        found: list[str] | str | None = None
        for bound, attrs in matcher.matches(node):  # `when` may take them in another order
            for key in sorted({*self._open_attrs} - attrs.keys()):
                raise ArgumentValueError(f"no op of the pattern has the open attr {key!r}")
            if len(node.outputs) > 1:
                slot = pattern.graph.producer(pattern.result).outputs.index(pattern.result)
                if not editor.is_used(only := node.outputs[slot]):
                    return "nothing reads that output"
            operands = functools.partial(map, tf.convert_to_tensor, bound)
            if not isinstance(found := self._replace(editor, node, operands, attrs, only), str):
                break
        return matcher.reason if found is None else found

    def _replace(
        self,
        editor: Editor,
        node: NodeIr,
        arguments: Callable[[], Iterable[object]],
        attrs: Mapping[str, object],
        only: TensorIr | None,
    ) -> list[str] | str:
        reason = "its replacement returned None"

        def build() -> object:
            nonlocal reason
            given = list(arguments())
            if self._when is not None and not self._when(*given, **attrs):
                reason = "its `when` is false"
                return None
            return self._replacement(*given, **attrs)

        made = editor._replace([node], build, only)
        return reason if made is None else made

    def _apply(self, editor: Editor, node: NodeIr) -> list[str] | None:
        """Returns the nodes that it made, or None if it does not match."""
        try:
            return None if isinstance(made := self._try(editor, node), str) else made
        except Error as error:
            raise error.within(f"rule {self.name}, at node {node.name!r}") from None
        except Exception as error:
            error.add_note(f"in rule {self.name}, at node {node.name!r}")
            raise


def value_of(tensor: TensorIr | tf.Tensor | OperandInst[Any]) -> Array | None:
    """Returns the value of a constant, or of arithmetic on shapes that are static; or else None.

    Args:
        tensor: A tensor or an Inst, while a graph or a replacement is built; or a TensorIr in a
            rule's `when` or replacement. Outside a rule, use `GraphIr.constant` for a TensorIr.

    >>> with tf.Graph().as_default():
    ...     x = tfops.placeholder(tfops.float32, ["batch", 3])
    ...     print(ir.value_of(2 * ops.shape(x)[1]), ir.value_of(ops.shape(x)))
    6 None
    """
    own = tensor.output() if isinstance(tensor, OperandInst) else tensor
    if not isinstance(own, TensorIr | tf.Tensor):
        raise ArgumentTypeError(f"value_of: expected a tensor, got {type(own).__name__}")
    scope = tensors.scope_of_rule() if isinstance(own, TensorIr) else tensors.rule_scope.get(None)
    if not isinstance(own, TensorIr) and not tf.is_symbolic_tensor(own):
        return np.asarray(own)
    value = scope.value_of(own) if scope else tf.get_static_value(own)
    if value is not None or own.dtype.name not in FOLLOWED_DTYPES:
        return None if value is None else np.asarray(value)
    if isinstance(own, TensorIr):
        known = own.symbolic
    else:
        known = scope.symbolic(own) if scope else infer(own.graph)[own]
    if known.values is None or known.provisos or not all(type(v) is int for v in known.values):
        return None
    return np.asarray(known.array(), own.dtype.as_numpy_dtype)


def rewrite(graph: G, rules: Sequence[Rule]) -> G:
    for rule in rules:
        if not isinstance(rule, Rule):
            raise ArgumentTypeError(f"rewrite: expected Rules, got {type(rule).__name__}")
    # A replacement may bring functions, in which rules may match in turn.
    for _ in range(MAX_GENERATIONS):
        before = {function.name for function in graph.functions}
        graph, _ = function_bodies.edit(graph, functools.partial(apply_all, rules=rules))
        if before.issuperset(function.name for function in graph.functions):
            return graph
    raise GraphError(f"the rules never finish: {[*rules]} keep adding functions that they match in")


def apply_all(editor: Editor, rules: Sequence[Rule]) -> None:
    """A pattern reaches only back from its node, so each node needs one visit, after its inputs."""
    by_record: dict[type, list[Rule]] = {}

    def candidates(node: NodeIr) -> list[Rule]:
        if (cls := type(node.operation)) not in by_record:
            by_record[cls] = [r for r in rules if r._record is None or issubclass(cls, r._record)]
        return by_record[cls]

    for first in editor.nodes():
        pending: list[tuple[str, tuple[Rule, ...]]] = [(first.name, ())]
        while pending:
            name, history = pending.pop()
            if len(history) > MAX_GENERATIONS:
                culprits = ", ".join(dict.fromkeys(r.name for r in history[MAX_GENERATIONS // 2 :]))
                raise GraphError(
                    f"the rules never finish at node {first.name!r}: what {culprits} built "
                    f"was matched again, {MAX_GENERATIONS} times over"
                )
            for rule in candidates(editor.node(name)) if name in editor else ():
                if (made := rule._apply(editor, editor.node(name))) is not None:
                    pending += [(each, (*history, rule)) for each in reversed(made)]
                    break


def _name_of(*functions: Callable[..., object]) -> str:
    """That of the first function that has one; or else where the first is written."""
    for function in functions:
        if getattr(function, "__name__", "<lambda>") != "<lambda>":
            return function.__name__
    code = getattr(functions[0], "__code__", None)
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else "unnamed"
