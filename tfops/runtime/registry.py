"""`describe(op_type)`: all that tfops knows of one op, each part loaded when it is asked for.

This is the one place where the runtime looks upward, at extensions, records and shape rules.
"""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tfops.errors import ArgumentValueError
from tfops.runtime import packages
from tfops.runtime.tf import op_registry
from tfops.schema import dataset_functions, requirements
from tfops.schema.requirements.language import Requirement
from tfops.schema.signature import Signature
from tfops.schema.traits import WRITTEN_INPUTS, Trait, defined_traits, stock_traits

if TYPE_CHECKING:
    from tfops.extensions.extension import Extension
    from tfops.ir.records import Record
    from tfops.runtime.insts.inst import Inst
    from tfops.runtime.insts.views import View
    from tfops.shapes.rule import Factory

# For a family of `tfops.ops`, the package under `tfops.extensions` that adds to its ops.
EXTENDED_FAMILIES = {"functional": "control_flow", "risc": "risc", "vision": "vision"}


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., object]
    # For each function attr, the attr of the stock control-flow node that holds it, if another.
    function_attrs: Mapping[str, str] = field(default_factory=dict)

    @functools.cached_property
    def takes_name(self) -> bool:
        return "name" in inspect.signature(self.function).parameters


extensions: dict[str, Extension] = {}  # filled by `extend`, as a family's modules are imported
user_lowerings: dict[str, Lowering] = {}  # filled by `tfops.lowers`
# Filled by `tfops.gradient`. Each takes the op and its outputs' gradients, and gives its inputs'.
user_gradients: dict[str, Callable[[View, Sequence[Any]], list[Any]]] = {}


class OpDescription:
    """Any name has one. A part that the op lacks is None."""

    def __init__(self, op_type: str) -> None:
        self.op_type = op_type
        self._installed: Signature | None = None

    # These are fixed.

    @functools.cached_property
    def family(self) -> str:
        """Empty for an op that is not in `tfops.ops`."""
        entry = packages.entry(self.op_type)
        return entry.module.removesuffix("_ops") if entry else ""

    @functools.cached_property
    def extension(self) -> Extension | None:
        """What tfops adds to the op: a lowering, and perhaps a shape rule and a reference."""
        if self.family in EXTENDED_FAMILIES:
            _load_extensions(self.family)
        return extensions.get(self.op_type)

    @functools.cached_property
    def traits(self) -> frozenset[Trait]:
        found = stock_traits(self.op_type).union(self.extension.traits if self.extension else ())
        return found | defined_traits(self.installed.definition) if self.installed else found

    def has(self, *traits: Trait) -> bool:
        """Whether it has any of them."""
        return not self.traits.isdisjoint(traits)

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        """What a call must meet, or TensorFlow would end the process."""
        return requirements.BY_OP.get(self.op_type, ())

    @property
    def completion(self) -> Callable[[Signature, list[Any], dict[str, Any]], None] | None:
        """What fills in, before the checks, the inputs and attrs that a call may leave out."""
        if self.op_type not in dataset_functions.BY_OP:
            return None
        from tfops.extensions.datasets import complete

        return complete

    @property
    def written_input(self) -> str | None:
        """The name of the input that an in-place op writes to."""
        return WRITTEN_INPUTS.get(self.op_type)

    # These change as users import packages, load libraries, and register lowerings and rules.

    @property
    def installed(self) -> Signature | None:
        """As this TensorFlow defines the op. That may lack attrs that the binding has."""
        if self._installed is None and (op_def := op_registry.op_def(self.op_type)) is not None:
            self._installed = Signature(op_def)
            vars(self).pop("traits", None)  # a library may have been loaded since they were found
        return self._installed

    @property
    def signature(self) -> Signature | None:
        """That of the binding; for an op with none, the installed one."""
        entry = packages.find(self.op_type)
        return packages.signature(entry.package, self.op_type) if entry else self.installed

    @property
    def function(self) -> Callable[..., Inst] | None:
        entry = packages.find(self.op_type)
        return getattr(importlib.import_module(entry.package), entry.function) if entry else None

    @property
    def inst(self) -> type[Inst] | None:
        entry = packages.find(self.op_type)
        return getattr(importlib.import_module(entry.package), entry.inst) if entry else None

    @property
    def record(self) -> type[Record] | None:
        """None also for an op of a package that was generated before there were records."""
        entry = packages.find(self.op_type)
        records = getattr(importlib.import_module(entry.package), "ir", None) if entry else None
        return records and getattr(records, packages.record_name(records.__name__, self.op_type))

    @property
    def lowering(self) -> Lowering | None:
        """A user's takes the place of ours."""
        own = self.extension.lowering if self.extension else None
        return user_lowerings.get(self.op_type, own)

    @property
    def has_user_lowering(self) -> bool:
        return self.op_type in user_lowerings

    @property
    def must_lower(self) -> bool:
        """Whether only its lowering can run the op."""
        return self.lowering is not None and not op_registry.kernels(self.op_type)

    @property
    def shape_rule(self) -> Factory | None:
        """A function from the op's attrs to its rule."""
        from tfops.shapes.rule import factory_for

        return factory_for(self.op_type)


@functools.lru_cache(8192)  # bounded, since a graph's functions are ops too
def describe(op_type: str) -> OpDescription:
    return OpDescription(op_type)


def extended_ops() -> list[OpDescription]:
    for family in EXTENDED_FAMILIES:
        _load_extensions(family)
    return [describe(op_type) for op_type in sorted(extensions)]


def binding_of(op_type: str) -> Callable[..., Inst]:
    """The function of an op that must have one."""
    if (function := describe(op_type).function) is None:
        raise no_such_op(op_type)
    return function


def named_shapes(tensors: Sequence[Any]) -> list[str]:
    """For messages: each tensor's shape if it has a size that the user named, and else ""."""
    from tfops.shapes.named import named_shapes

    return named_shapes(tensors)


def spellings(*own: str) -> dict[str, str]:
    """Each op's type, under that type and under the name of its function.

    These are the built-in ops, and those of the packages named.
    """
    return {
        name: op_type
        for package in (packages.BUILT_IN, *own)
        for op_type in packages.op_types(package)
        if (entry := packages.entry(op_type, package))
        for name in (op_type, entry.function)
    }


def no_such_op(name: str) -> ArgumentValueError:
    def letters(text: str) -> str:
        return re.sub(r"\W|_", "", text).lower()

    by_letters = {letters(op_type): op_type for op_type in spellings(*packages.imported()).values()}
    near = difflib.get_close_matches(letters(name), by_letters, 5)
    hint = f" Did you mean {', '.join(by_letters[match] for match in near)}?" if near else ""
    advice = packages.advice_on(name.rpartition(".")[2])
    return ArgumentValueError(f"there is no op called {name!r}.{f' {advice}' if advice else hint}")


@functools.cache
def _load_extensions(family: str) -> None:
    """Imports every module of the family's package, so that a new one needs no edit elsewhere."""
    package = importlib.import_module(f"tfops.extensions.{EXTENDED_FAMILIES[family]}")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
