"""The pass `simplify`."""

from __future__ import annotations

from tfops.ir import GraphIr, Pipeline
from tfops.ir.passes.batch_norms import fold_batch_norms
from tfops.ir.passes.branches import resolve_branches
from tfops.ir.passes.constants import fold_constants
from tfops.ir.passes.inlining import inline
from tfops.ir.passes.layouts import join_layouts
from tfops.ir.passes.no_ops import remove_no_ops
from tfops.ir.rewriting import cleanup, everywhere


def merge_equal(graph: GraphIr) -> GraphIr:
    """Keeps one of each set of nodes that compute the same, in functions too."""
    return everywhere.apply(graph, lambda each, _: cleanup.merge_equal(each))


simplify = Pipeline(
    inline,
    remove_no_ops,
    fold_constants,
    join_layouts,
    fold_batch_norms,
    resolve_branches,
    merge_equal,
    name="simplify",
)
simplify.__doc__ = """Inlines, folds constants and batch norms, and takes out what has no effect.

That is: nodes that yield an input, branches that are never taken, nodes that repeat another, and
transposes and reshapes that cancel. It is a Pipeline, so a second call changes nothing.
"""
