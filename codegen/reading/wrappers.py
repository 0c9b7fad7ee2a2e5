"""Finds the public `tf.*` function that wraps each op, from the names in compiled code."""

import difflib
import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

_MOST_OPS = 2  # of more, or of its helpers', a function wraps only one that it is named after
_LEAST_LIKENESS = 0.6


def by_op(public: Mapping[str, object], builders: Mapping[str, str]) -> dict[str, str]:
    """Returns a name under `tf` for each op that has one.

    Args:
        public: TensorFlow's functions and classes, by their public names.
        builders: The op of each function that TensorFlow generates, by its `identity`.
    """
    candidates = defaultdict(list)
    for name, function in _functions(public):
        own = builders.get(identity(function))
        used = {own} if own else {*_called(function, builders)}
        for op_type in used.union(*(_called(helper, builders) for helper in _helpers(function))):
            plain = name.rpartition(".")[2].replace("_", "").lower()
            likeness = difflib.SequenceMatcher(None, plain, op_type.lower()).ratio()
            if (op_type in used and len(used) <= _MOST_OPS) or likeness >= _LEAST_LIKENESS:
                rank = name.startswith("compat."), op_type not in used, -likeness, len(name)
                candidates[op_type].append((rank, name))
    return {op_type: f"tf.{min(found)[-1]}" for op_type, found in candidates.items()}


def identity(function: FunctionType) -> str:
    plain = inspect.unwrap(function)
    return f"{plain.__module__}.{plain.__name__}"


def _functions(public: Mapping[str, object]) -> Iterator[tuple[str, FunctionType]]:
    """A class stands for its constructor."""
    for name, value in public.items():
        members = vars(value) if inspect.isclass(value) else {"__init__": value}
        for key, member in members.items():
            is_public = key == "__init__" or not key.startswith("_")
            plain = inspect.unwrap(member) if is_public and inspect.isfunction(member) else None
            if inspect.isfunction(plain):
                yield name if key == "__init__" else f"{name}.{key}", plain


def _called(function: FunctionType, builders: Mapping[str, str]) -> Iterator[str]:
    """The ops whose builders it reaches as `module.builder`."""
    names = {*_names(function.__code__)}
    for module in (function.__globals__.get(name) for name in names):
        if type(module) is ModuleType and module.__name__.startswith("tensorflow.python."):
            found = filter(inspect.isfunction, map(vars(module).get, names))
            yield from filter(None, (builders.get(identity(each)) for each in found))


def _helpers(function: FunctionType) -> Iterator[FunctionType]:
    """The functions of its own module that it calls."""
    for value in map(function.__globals__.get, _names(function.__code__)):
        plain = inspect.unwrap(value) if inspect.isfunction(value) else None
        if inspect.isfunction(plain) and plain.__module__ == function.__module__:
            yield plain


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
