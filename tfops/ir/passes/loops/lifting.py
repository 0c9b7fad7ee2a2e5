"""Moves weights out of the bodies of loops, so that they can become variables."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tfops import ops
from tfops.ir import Editor, GraphIr, NodeIr, Pass, Trait
from tfops.ir.passes.loops.reading import Loop, Tensor, evaluate, loops_in


def lift_weights(graph: GraphIr) -> GraphIr:
    """Makes each constant array of floats in a loop's body an input of that loop."""
    return Pass(_lift)(graph) if graph.functions else graph


def _lift(editor: Editor) -> None:
    for loop in loops_in(editor):
        constants = (node for node in loop.body.nodes if editor.has(node, Trait.CONSTANT))
        if weights := [
            n for n in constants if n.outputs[0].dtype.is_floating and n.outputs[0].shape
        ]:
            editor.replace(loop.node, functools.partial(_with_lifted, loop, weights))


def _with_lifted(loop: Loop, weights: Sequence[NodeIr]) -> list[Tensor]:
    lifted = [Editor.build_like(node, [])[0] for node in weights]
    arguments, count = [*loop.arguments, *(n.outputs[0] for n in weights)], len(loop.arguments)

    def goes_on(*state: Tensor) -> Tensor:
        given = dict(zip(loop.cond.inputs.values(), state, strict=False))
        return evaluate(loop.cond, [loop.cond.outputs[0].tensor], given)[0]

    def step(*state: Tensor) -> list[Tensor]:
        given = dict(zip(arguments, state, strict=True))
        return [*evaluate(loop.body, loop.results, given), *state[count:]]

    shapes = [*map(loop.shape_of, range(count)), *(x.shape for x in lifted)]
    loop_state = ops.stateless_while(
        [*loop.outer(), *lifted], cond=goes_on, body=step, output_shapes=shapes
    )
    return list(loop_state.output()[:count])
