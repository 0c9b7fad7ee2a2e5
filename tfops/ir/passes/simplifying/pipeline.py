"""The pass `simplify`, and its two steps that are methods of a graph."""

from __future__ import annotations

from tfops.ir import GraphIr, Pipeline
from tfops.ir.passes.layouts.joining import join_layouts
from tfops.ir.passes.layouts.transposes import move_regions
from tfops.ir.passes.simplifying.batch_norms import fold_batch_norms
from tfops.ir.passes.simplifying.branches import resolve_branches
from tfops.ir.passes.simplifying.constants import fold_constants
from tfops.ir.passes.simplifying.dropout import remove_idle_dropout
from tfops.ir.passes.simplifying.factors import join_factors
from tfops.ir.passes.simplifying.no_ops import remove_no_ops


def inline(graph: GraphIr) -> GraphIr:
    """Replaces calls with their functions' nodes, in loops and branches too.

    Side effects keep their order. Calls that are marked for XLA, TensorFlow Lite or a gradient of
    their own stay, and so do those of a function with an op that is not known here.
    """
    return graph.inline_calls()


def merge_equal(graph: GraphIr) -> GraphIr:
    """Keeps one of each set of nodes that compute the same, in functions too."""
    return graph.merge_equal(in_functions=True)


simplify = Pipeline(
    inline,
    remove_no_ops,
    merge_equal,  # so that the next steps see which weights are shared
    fold_constants,
    join_layouts,
    move_regions,
    fold_batch_norms,
    join_factors,
    resolve_branches,
    remove_idle_dropout,
    name="simplify",
)
simplify.__doc__ = """Inlines, folds constants and batch norms, and takes out what has no effect.

That is: nodes that yield an input, branches that are never taken, dropout that keeps everything,
nodes that repeat another, and reshapes and transposes that cancel, as in `sink_transposes`. It is a
Pipeline, so a second call changes nothing.
"""

# For a GPU, on which channels-first ops are often the faster ones.
simplify_in_layouts = Pipeline(
    *(step for step in simplify.steps if step is not move_regions), name="simplify"
)
