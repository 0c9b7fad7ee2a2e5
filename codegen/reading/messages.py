"""Reads a protobuf message from a file, passing over what only a newer TensorFlow knows."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from google.protobuf import json_format, message, text_format
from tensorflow.core.framework import full_type_pb2, types_pb2

from tfops.schema.text import WIDE_TEXT, is_wide

from ..errors import GeneratorError

Warn = Callable[[str], None]
M = TypeVar("M", bound=message.Message)

MAX_BYTES = 64 * 2**20

_STRING_OR_COMMENT = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*"""
_ENUM_NAME = re.compile(rf"{_STRING_OR_COMMENT}|\b((?:DT|TFT)_\w+)")
_ENUM_NAMES = {*types_pb2.DataType.keys(), *full_type_pb2.FullTypeId.keys()}
_UNKNOWN_ENUM = "99"  # no dtype has this number, and a proto takes any
# ApiDef files write long text between `<<END` and a line that starts with `END`.
_BLOCK_TEXT = re.compile(r"^([^#\"\n]*:[ \t]*)<<(\w+)[ \t]*\n(.*?)^\2\b", re.DOTALL | re.MULTILINE)


def from_text(path: Path, kind: type[M], warn: Warn) -> M:
    def known_enum(match: re.Match[str]) -> str:
        if not match[1] or match[1] in _ENUM_NAMES:
            return match[0]
        warn(f"{path}: passed over {match[1]}, which this TensorFlow does not know")
        return _UNKNOWN_ENUM

    text = _ENUM_NAME.sub(known_enum, _BLOCK_TEXT.sub(_quoted, _text(path)))
    try:
        try:
            parsed: M = text_format.Parse(text, kind())
        except text_format.ParseError as error:
            parsed = text_format.Parse(text, kind(), allow_unknown_field=True)
            warn(f"{path}:{_cause(error)} Such fields are passed over.")
        return parsed
    except text_format.ParseError as error:
        raise GeneratorError(f"{path}:{_cause(error)}") from None
    except (RecursionError, ValueError) as error:
        raise GeneratorError(f"{path}: {error}") from None


def from_json(path: Path, kind: type[M], warn: Warn) -> M:
    text = _text(path)
    try:
        try:
            parsed: M = json_format.Parse(text, kind())
        except json_format.ParseError as error:
            parsed = json_format.Parse(text, kind(), ignore_unknown_fields=True)
            warn(f"{path}: {_cause(error)} Such fields are passed over.")
        return parsed
    except (json_format.ParseError, RecursionError) as error:
        raise GeneratorError(f"{path}: {_cause(error)}") from None


def from_binary(path: Path, kind: type[M], warn: Warn) -> M:
    try:
        parsed: M = kind.FromString(_bytes(path))
    except message.DecodeError:
        raise GeneratorError(f"{path}: this is no binary {kind.__name__}") from None
    size = parsed.ByteSize()
    parsed.DiscardUnknownFields()
    if parsed.ByteSize() < size:
        warn(f"{path}: passed over fields that this TensorFlow does not know")
    return parsed


def _bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise GeneratorError(f"{path}: it is over the limit of {MAX_BYTES >> 20} MB")
    return data


def _text(path: Path) -> str:
    if is_wide(data := _bytes(path)):
        raise GeneratorError(f"{path} {WIDE_TEXT}")
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GeneratorError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None


def _quoted(block: re.Match[str]) -> str:
    """As an ordinary string, on as many lines, so that errors after it keep their place."""
    escaped = "".join(f"\\{byte:03o}" for byte in block[3].removesuffix("\n").encode())
    return f'{block[1]}"{escaped}"' + "\n" * block[0].count("\n")


def _cause(error: Exception) -> str:
    """The parser quotes the whole line, which may be the whole file."""
    text = str(error).splitlines()[0].replace(" : ", ": ", 1)
    return text if len(text) < 300 else f"{text[:100]} ... {text[-180:]}"
