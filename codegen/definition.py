"""The generator's input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tfops.schema.protos import OpDef
from tfops.schema.signature import Signature

LeftOut = dict[str, list[str]]  # the names of ops, under the reason


@dataclass(frozen=True)
class AttrGroup:
    """Attrs that the op's IR record holds together, in one field."""

    field: str
    class_name: str
    attrs: tuple[str, ...]


@dataclass(frozen=True)
class Definition:
    """One op to bind, and the little that its OpDef does not say."""

    op_def: OpDef
    family: str  # ops of one family share a module
    in_raw_ops: bool = False
    wrapper: str = ""  # the public function of TensorFlow that is built on the op
    optional: frozenset[str] = frozenset()  # list inputs that hold one tensor or none
    groups: tuple[AttrGroup, ...] = ()
    added: frozenset[str] = frozenset()  # attrs that came later, and so have defaults in the record
    library: str = ""  # that registers the op, as a path from the package
    example: str = ""  # a doctest
    hint: str = ""  # a sentence that points to a newer op, for the docstring and the errors
    takes_limit: bool = False  # a loop, whose function also takes `maximum_iterations`
    # Its names in `tf`, NumPy and torch. With each: 0, or this op's place among several.
    names: Mapping[str, int] = field(default_factory=dict)
    differs: str = ""  # how its meaning differs from that of those names
    runnable: Mapping[str, frozenset[int]] = field(default_factory=dict)  # dtypes, by type attr

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.op_def)


def drop_prose(op_def: OpDef) -> None:
    """Leaves only the facts of a definition."""
    op_def.ClearField("summary")
    for part in (op_def, *op_def.input_arg, *op_def.output_arg, *op_def.attr):
        part.ClearField("description")
    if op_def.HasField("deprecation"):
        op_def.deprecation.ClearField("explanation")
