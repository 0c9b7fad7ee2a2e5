"""Users' own op definitions: OpList files and compiled libraries."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tfops.schema.protos import OpList

from ..definition import Definition, LeftOut
from ..errors import GeneratorError
from ..writing.output import LIBRARIES
from . import compiling, messages, registry, validation
from .messages import Warn

_READERS = {
    **dict.fromkeys([".pbtxt", ".textproto", ".txt"], messages.from_text),
    ".json": messages.from_json,
    ".pb": messages.from_binary,
}


def read(
    paths: Sequence[Path],
    locate: Callable[[Path], str],
    is_wanted: Callable[[str], bool],
    warn: Warn,
) -> tuple[list[Definition], LeftOut]:
    """As `registry.read`. `locate` gives the path by which the package will find a library."""
    definitions: list[Definition] = []
    left_out: LeftOut = {}
    homes: dict[str, Path] = {}
    for path in paths:
        extension, library = path.suffix.lower(), ""
        if extension in LIBRARIES:
            op_list = registry.read_library(path)
            library = locate(path)
        elif extension in _READERS:
            op_list = _READERS[extension](path, OpList, warn)
        else:
            known = ", ".join([*_READERS, *LIBRARIES, *compiling.EXTENSIONS])
            raise GeneratorError(f"{path}: a source's extension is one of {known}")
        if not op_list.op:
            is_compiled = path.parent.name == compiling.CACHE
            raise GeneratorError(
                "the C++ files have no REGISTER_OP" if is_compiled else f"{path}: it defines no ops"
            )
        for op_def in (op_def for op_def in op_list.op if is_wanted(op_def.name)):
            if op_def.name in homes:
                raise GeneratorError(
                    f"{path}: op {op_def.name!r} is already defined in {homes[op_def.name]}"
                )
            homes[op_def.name] = path
            if reason := registry.reason_to_leave_out(op_def):
                left_out.setdefault(reason, []).append(op_def.name)
                continue
            if validation.drop_unknown_dtypes(op_def):
                warn(f"{path}: passed over dtypes that this TensorFlow does not know")
            if problem := next(validation.problems(op_def), None):
                raise GeneratorError(f"{path}: op {op_def.name!r}: {problem}")
            definitions.append(registry.define(op_def, "custom", library))
    return definitions, left_out
