"""The pass `for_tflite`."""

from __future__ import annotations

import warnings

from tfops.ir import Editor, GraphIr, Pass, Pipeline
from tfops.ir.passes.record_edits import rule_for
from tfops.ir.passes.tflite import (
    arithmetic,
    arrays,
    boxes,
    chunks,
    complex_values,
    empty_tensors,
    images,
    lists,
)

# Each takes a node's record and its inputs. It returns None for a node that it cannot express.
_REPLACEMENTS = arithmetic.REPLACEMENTS | arrays.REPLACEMENTS | boxes.REPLACEMENTS
_REPLACEMENTS |= images.REPLACEMENTS


def for_tflite(graph: GraphIr) -> GraphIr:
    """Replaces ops that TensorFlow Lite has no built-in kernel for, or a wrong one, within 1e-5.

    Tan is that close only for angles up to 12,000. A node of such an op that cannot be expressed
    stays, and a warning names it.
    """
    left: list[str] = []

    def find_leftovers(editor: Editor) -> None:
        covered = (node for node in editor.nodes() if node.op_type in _REPLACEMENTS)
        left.extend(f"{n.name!r} ({n.op_type})" for n in covered if not arrays.is_built_in(n))

    rules = [rule_for(*each) for each in _REPLACEMENTS.items()]
    passes = Pass(complex_values.split_complex_values), Pass(arithmetic.divide_integers)
    graph = Pipeline(lambda each: each.rewrite(*rules), *passes, name="for_tflite")(
        lists.lower_lists(chunks.collect_in_chunks(graph))
    )
    graph = Pass(find_leftovers)(empty_tensors.allow_empty_tensors(graph))
    if left:
        listed = ", ".join(left)
        warnings.warn(f"for_tflite: these have no form in TensorFlow Lite: {listed}", stacklevel=2)
    return graph
