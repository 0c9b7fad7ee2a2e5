"""Finds out from its content what a file or a folder holds."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from google.protobuf import message, text_format

from tfops.errors import ArgumentTypeError, Error, ModelError
from tfops.ir import ConstantIr, GraphIr, constants
from tfops.ir.convert import round_trip
from tfops.models.reading import formats, locating
from tfops.schema import limits
from tfops.schema.protos import GraphDef, MetaGraphDef, SavedModel, SignatureDef
from tfops.schema.text import WIDE_TEXT, is_wide

_KINDS = (GraphDef, SavedModel, MetaGraphDef)
_FIRST_FIELD = re.compile(r"(?:\s|#[^\n]*\n)*+(\w*)")
_BEFORE_JSON = b"\0\t\n\r \xef\xbb\xbf\xfe\xff"  # blanks and byte order marks, in any UTF


class Stored(NamedTuple):
    path: Path
    graph_def: GraphDef
    about: MetaGraphDef  # empty for a bare graph
    is_saved_model: bool = False
    fetches: tuple[str, ...] = ()  # the outputs and `^targets` of an IR file
    ir: GraphIr | None = None  # and its graph
    weights: Sequence[ConstantIr] = ()  # the large constants, to which `graph_def` only refers

    @property
    def checkpoint(self) -> str:
        """What the names of the checkpoint's files start with."""
        return locating.checkpoint_prefix(self.path, self.is_saved_model)


def read(path: str | os.PathLike[str], tags: str | Iterable[str] | None = None) -> Stored:
    """`tags` default to those of the only MetaGraph, or else of the one that serves."""
    stored = _chosen(read_all(path), path, tags)
    if not (weights := constants.take_weights(stored.graph_def)):
        return stored
    # A proto frees no memory until all of it is dropped, so a copy takes its place.
    (about := MetaGraphDef()).CopyFrom(stored.about)
    (graph_def := GraphDef()).CopyFrom(stored.graph_def)
    return stored._replace(graph_def=graph_def, about=about, weights=weights)


def _chosen(choices: list[Stored], path: object, tags: str | Iterable[str] | None) -> Stored:
    if tags is None:
        if len(choices) == 1 or "serve" in choices[0].about.meta_info_def.tags:
            return choices[0]
        problem = "several MetaGraphs, of which none serves"
    else:
        wanted = {tag.strip() for tag in tags.split(",")} if isinstance(tags, str) else set(tags)
        for choice in choices:
            if set(choice.about.meta_info_def.tags) == wanted:
                return choice
        problem = f"no MetaGraph with the tags {sorted(wanted)}"
    known = ", ".join(str(list(choice.about.meta_info_def.tags)) for choice in choices)
    raise ModelError(f"{path} has {problem}; its tags are {known}")


def read_all(path: str | os.PathLike[str]) -> list[Stored]:
    """One for each MetaGraph. Those that serve come first, and of them, that with fewest tags."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"expected a model's path, got {type(path).__name__}")
    try:
        file = locating.graph_file(Path(path))
        found = _parse(_content(file), file)
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from None
    if isinstance(found, GraphIr):
        return [of_ir(file, found)]
    if isinstance(found, GraphDef):
        return [Stored(file, found, MetaGraphDef())]
    if isinstance(found, MetaGraphDef):
        return [Stored(file, found.graph_def, found)]

    def rank(graph: MetaGraphDef) -> float:
        tags = graph.meta_info_def.tags
        return len(tags) if "serve" in tags else float("inf")

    return [Stored(file, m.graph_def, m, True) for m in sorted(found.meta_graphs, key=rank)]


def of_ir(file: Path, graph: GraphIr) -> Stored:
    fetches = (*(name for name, _ in graph.outputs), *(f"^{name}" for name in graph.targets))
    return Stored(
        file, round_trip.with_recorded_shapes(graph), MetaGraphDef(), fetches=fetches, ir=graph
    )


def _content(file: Path) -> bytes:
    """Looks at the start first, so that a large file of another kind is refused at once."""
    head = formats.head_of(file) if file.is_file() else b""
    formats.refuse_foreign(file, head)
    is_binary = b"\0" in head and head.lstrip(_BEFORE_JSON)[:1] != b"{"
    if is_binary and (size := file.stat().st_size) > limits.CONSTANT_BYTES:
        raise ModelError(f"{file} takes {size:,} bytes, and TensorFlow reads no graph of 2 GB")
    return file.read_bytes()


def _parse(data: bytes, file: Path) -> message.Message | GraphIr:
    for kind in _KINDS:
        try:
            if _is_whole(found := kind.FromString(data)):
                return found
            del found  # which is as large as the file
        except (message.DecodeError, UnicodeError):
            pass
    if data[:4096].lstrip(_BEFORE_JSON)[:1] == b"{":
        try:
            return GraphIr.from_json(data)
        except Error as error:
            raise error.within(str(file)) from None
    if is_wide(data):
        raise ModelError(f"{file} {WIDE_TEXT}")
    try:
        text = data.decode("utf-8-sig")
        first = _FIRST_FIELD.findall(text[:100_000])[0]
        kind = next((k for k in _KINDS if first in k.DESCRIPTOR.fields_by_name), GraphDef)
        if _is_whole(found := _from_text(text, kind, file)):
            return found
        cause = "it has no nodes, or some lack a name or an op"
    except UnicodeError:
        cause = "it is truncated, or some other kind of binary file"
    except (text_format.ParseError, RecursionError) as error:
        cause = f"it is truncated if it is binary; and as text, {str(error)[:200]}"
    raise ModelError(f"{file} is no SavedModel, GraphDef, MetaGraph or IR file: {cause}")


def _from_text(text: str, kind: type[message.Message], file: Path) -> message.Message:
    """A field that is not known may be a later TensorFlow's, or a misspelling."""
    try:
        return text_format.Parse(text, kind())
    except text_format.ParseError as error:
        found = text_format.Parse(text, kind(), allow_unknown_field=True)
        if _is_whole(found):
            skipped = "It is skipped, as is any other unknown field"
            warnings.warn(f"{file}:{str(error)[:200]} {skipped}", stacklevel=2)
        return found


def _is_whole(found: message.Message) -> bool:
    """Bytes of one kind often parse as another, but then give no such nodes."""
    if isinstance(found, SavedModel):
        return bool(found.meta_graphs) and all(map(_is_whole, found.meta_graphs))
    nodes = (found.graph_def if isinstance(found, MetaGraphDef) else found).node
    return bool(nodes) and all(node.name and node.op and node.op.isprintable() for node in nodes)


def declared(stored: Stored) -> dict[str, SignatureDef]:
    """Copies. A name that starts with `__` stands for a node to run, and is no signature."""
    found = sorted(stored.about.signature_def.items())
    return {n: SignatureDef.FromString(s.SerializeToString()) for n, s in found if n[:2] != "__"}
