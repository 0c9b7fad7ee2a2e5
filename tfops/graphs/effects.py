"""Which ops have state, and which have an effect. Inlining and every rewrite go by these."""

from __future__ import annotations

from tfops.graphs.library import Library
from tfops.runtime.registry import describe
from tfops.schema.traits import OUTSIDE, Trait


def has_state(op_type: str, library: Library) -> bool:
    """Whether the op may depend on more than its inputs, or do more than yield its outputs.

    That is assumed of an op that is not known here, and of one that a user lowers.
    """
    op, signature = describe(op_type), library.signature(op_type)
    return (
        signature is None
        or signature.is_stateful
        or signature.inputs.has_ref
        or op.has(Trait.IN_PLACE, Trait.RANDOM, Trait.PYTHON_CALLBACK, *OUTSIDE)
        or op.has_user_lowering
    )


def has_effect(op_type: str, library: Library) -> bool:
    """Whether running the op may change something that another node, or the user, could see."""
    return has_state(op_type, library) and not describe(op_type).has(Trait.ONLY_READS)
