"""All that a model is made of. `tfops.Model` adds the methods."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from tfops.errors import ArgumentTypeError, GraphError, ModelError
from tfops.graphs import io_ops, kernels
from tfops.ir import ConstantIr, GraphIr, constants
from tfops.ir.convert import export
from tfops.models.resources import resource_of, resources_in
from tfops.models.signatures import Signature
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, OpDef
from tfops.schema.traits import Trait


class Setup(NamedTuple):
    """What runs once, after the variables have their values: it fills tables and reads assets."""

    graph_def: GraphDef  # it has nodes of its own for the resources that it shares with the graph
    target: str
    assets: Mapping[str, str]  # for each tensor that is fed an asset's path, the asset's name


class Selection(NamedTuple):
    """The arguments of `Model.load` that choose a part of a file."""

    tags: str | Iterable[str] | None = None
    inputs: Iterable[str] | None = None
    outputs: Iterable[str] | None = None
    signature: str | None = None
    cuts: Iterable[str] = ()


class Source(NamedTuple):
    """The files that a model was read from."""

    path: str = ""  # as it was given
    selection: Selection = Selection()
    files: tuple[Path, ...] = ()  # absolute, with the graph's first
    stamps: tuple[object, ...] = ()  # by which a later file at the same path is told apart
    links: tuple[tuple[Path, Path], ...] = ()  # assets that are links to files outside the model

    @staticmethod
    def stamp_of(file: Path) -> object:
        with contextlib.suppress(OSError):
            return (found := file.stat()).st_ino, found.st_size, found.st_mtime_ns
        return None

    def present(self) -> tuple[Path, ...]:
        """Returns its files, unless the graph's has been replaced since."""
        return self.files if self.files and self.stamp_of(self.files[0]) == self.stamps[0] else ()

    def is_unchanged(self) -> bool:
        return tuple(map(self.stamp_of, self.files)) == self.stamps

    def require_own_assets(self) -> None:
        """A link could pull a private file into what is written."""
        for link, target in self.links:
            raise ModelError(
                f"the asset {link} is a link to {target}, outside the model, and is not copied; "
                "if it belongs to the model, put the file itself there"
            )


@dataclass(frozen=True, eq=False, repr=False)
class ModelData:
    """A model made from another, by `dataclasses.replace`, shares all that does not change."""

    graph: GraphIr
    _: dataclasses.KW_ONLY
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    weights: Mapping[str, ConstantIr] = field(default_factory=dict)  # by their variables' nodes
    untrained: frozenset[str] = frozenset()  # the weights that are marked as not trainable
    setup: Setup | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # by paths like `assets/words.txt`
    tags: tuple[str, ...] = ("serve",)
    ops: tuple[OpDef, ...] = ()  # as the file defined those that were not known here
    is_declared: bool = True  # whether the signatures are a file's own, and not worked out here
    source: Source = field(default_factory=Source)
    # Whether it is just as it was read from its source. No model that is made from it is.
    is_as_loaded: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.graph, GraphIr):
            raise ArgumentTypeError("make a Model with Model.load(path)")
        object.__setattr__(self, "signatures", MappingProxyType(dict(self.signatures)))

    def __reduce__(self) -> tuple[object, ...]:
        fields = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        fields["signatures"] = dict(self.signatures)
        return functools.partial(type(self), **fields), ()


M = TypeVar("M", bound=ModelData)


def weight_bytes(model: ModelData) -> int:
    """Returns the size of its variables and of its large constants."""
    values = (getattr(node.operation, "value", None) for node in model.graph.nodes)
    held = (
        value for value in values if isinstance(value, ConstantIr) and constants.is_weight(value)
    )
    return sum(value.numpy().nbytes for value in (*model.weights.values(), *held))


def require_no_callbacks(graph_def: GraphDef) -> None:
    for name, node in kernels.all_nodes(graph_def):
        if describe(node.op).has(Trait.PYTHON_CALLBACK):
            raise GraphError(
                f"{name!r} is a {node.op}: it calls Python code, which a model cannot hold"
            )


def without_idle_setup(model: M) -> M:
    is_idle = model.setup and not is_needed(model.setup, export.outline(model.graph))
    return dataclasses.replace(model, setup=None) if is_idle else model


def is_needed(setup: Setup, graph_def: GraphDef) -> bool:
    """Whether the setup does more than fill tables and variables that the graph does not use."""
    used = resources_in(node for _, node in kernels.all_nodes(graph_def))
    return any(
        resource_of(node.name, node) in used or io_ops.uses_io(node, *io_ops.HARMFUL)
        for _, node in kernels.all_nodes(setup.graph_def)
    )
