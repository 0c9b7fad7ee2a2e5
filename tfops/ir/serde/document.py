"""The envelope of the JSON format, and a reader that says where a document is wrong."""

from __future__ import annotations

import base64
import contextlib
import json
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from tfops.errors import Error, ModelError

T = TypeVar("T")

FORMAT = "tfops.ir"
VERSION = 2  # the newest; a document is written in the oldest that can hold it
MAX_DEPTH = 200  # of lists and objects; the largest size that a SymExpr can hold needs fewer

_NOUNS = {int: "an int", str: "a string", bool: "true or false", list: "a list", dict: "an object"}


def dump(kind: str, content: Mapping[str, Any], version: int = 1) -> str:
    """Bytes become base64 only as they are written, so that few copies exist at once."""
    document = {"format": FORMAT, "version": version, "kind": kind, **content}
    return json.dumps(document, allow_nan=False, default=lambda b: base64.b64encode(b).decode())


def load(
    text: str | bytes, kind: str, fields: Sequence[str], since_2: Sequence[str] = ()
) -> dict[str, Place]:
    """The document's fields. Those `since_2` are optional, and unknown to version 1."""
    if not isinstance(text, str | bytes):
        raise ModelError(f"expected JSON text, got {type(text).__name__}")
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text
        root = Place(json.loads(text, object_pairs_hook=_object))
    except RecursionError:
        raise ModelError(f"the JSON is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise ModelError(f"the JSON is not valid: {error}") from None
    envelope = root.get(dict)
    if envelope.get("format") != FORMAT:
        root.fail(f'this is no tfops IR, which has "format": "{FORMAT}"')
    version = Place(envelope.get("version"), root, "version")
    if not 1 <= version.get(int) <= VERSION:
        version.fail(
            f"this tfops reads versions 1 to {VERSION}, not {version.value}; it may be too old"
        )
    if envelope.get("kind") != kind:
        Place(None, root, "kind").fail(
            f"expected {kind!r}, got {reprlib.repr(envelope.get('kind'))}"
        )
    return root.fields(["format", "version", "kind", *fields], since_2 if version.value > 1 else ())


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"an object has the field {max(names, key=names.count)!r} twice")
    return members


class Place:
    """A value in a document, and its path."""

    __slots__ = ("_depth", "_key", "_parent", "value")

    def __init__(self, value: Any, parent: Place | None = None, key: str | int = "") -> None:
        self.value = value
        self._parent = parent
        self._key = key
        self._depth: int = parent._depth + 1 if parent else 0
        if self._depth > MAX_DEPTH:
            self.fail(f"it is nested more than {MAX_DEPTH} deep")

    def __str__(self) -> str:
        steps, place = [], self
        while place._parent is not None:
            key, place = place._key, place._parent
            steps.append(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]")
        return "$" + "".join(reversed(steps))

    def fail(self, problem: str) -> NoReturn:
        raise ModelError(f"at {str(self)[:200]}: {problem}") from None

    @contextlib.contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Reports any error of the block as one at this place."""
        try:
            yield
        except ModelError:
            raise
        except (Error, ArithmeticError) as error:
            self.fail(str(error))

    def get(self, kind: type[T]) -> T:
        if type(self.value) is not kind:
            self.fail(f"expected {_NOUNS[kind]}, got {reprlib.repr(self.value)}")
        return self.value

    def name(self) -> str:
        """A string that a GraphDef can hold."""
        try:
            self.get(str).encode()
        except UnicodeError:
            self.fail("the string is not valid Unicode")
        return self.get(str)

    def data(self) -> bytes:
        try:
            return base64.b64decode(self.get(str), validate=True)
        except ValueError as error:
            self.fail(f"expected base64: {error}")

    def items(self) -> list[Place]:
        return [Place(item, self, index) for index, item in enumerate(self.get(list))]

    def members(self) -> dict[str, Place]:
        return {key: Place(value, self, key) for key, value in self.get(dict).items()}

    def fields(self, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Place]:
        members = self.members()
        for key in members:
            if key not in required and key not in optional:
                self.fail(f"unknown field {key!r}")
        for key in required:
            if key not in members:
                self.fail(f"the field {key!r} is missing")
        return members
