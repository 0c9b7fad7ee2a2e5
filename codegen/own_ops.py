"""Reads the definitions of tfops's own ops: a family to each file in `definitions/`."""

import tomllib
from pathlib import Path

from google.protobuf import text_format
from tensorflow.core.framework.op_def_pb2 import OpList

from .definition import Definition


def read() -> list[Definition]:
    definitions = []
    for path in sorted(Path(__file__).with_name("definitions").glob("*.pbtxt")):
        overlay = tomllib.loads(path.with_suffix(".toml").read_text("utf-8"))
        for op_def in text_format.Parse(path.read_bytes(), OpList()).op:
            optional = frozenset(overlay.get(op_def.name, {}).get("optional", ()))
            definitions.append(Definition(op_def, path.stem, optional=optional))
    return definitions
