"""Finds which public `tf.*` functions wrap which ops, from the names in compiled code."""

import difflib
import functools
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

from tfops.schema.traits import Trait, stock_traits

from . import tracing

_MOST_OPS = 2  # of more, or of its helpers', a function wraps only one that it is named after
_LEAST_LIKENESS = 0.6
_SAME_NAME = 0.9
_DEPTH, _MOST_PARTS = 3, 6  # the calls that are followed, and the ops that a name may stand for
# Beside other ops, these only prepare the operands.
_ASIDE = {Trait.IDENTITY, Trait.ONLY_FOR_GRADIENTS, Trait.RESHAPES}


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


def by_name(public: Mapping[str, object], builders: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns for each function the op that it is named after, or else those that it builds."""
    found = {}
    for name, value in public.items():
        if inspect.isfunction(value) and inspect.isfunction(function := inspect.unwrap(value)):
            own = builders.get(identity(function))
            built = [own] if own else tracing.ops_built_by(function)
            reached = sorted(_reached(function, builders), reverse=True)  # the newest form first
            named = max([*built, *reached], key=functools.partial(_likeness, name), default="")
            if _likeness(name, named) >= _SAME_NAME:
                built = [named] if named in built else [*built, named]
            elif not built:
                akin = [op for op in reached if _shares_words(name, op)]
                built = sorted(akin, key=lambda op: -_likeness(name, op))[:1]
            main = [op for op in built if op != "Cast" and _ASIDE.isdisjoint(stock_traits(op))]
            if 0 < len(parts := main or built) <= _MOST_PARTS:
                found[f"tf.{name}"] = parts
    return found


def _likeness(name: str, op_type: str) -> float:
    """That of the function's name, alone or after its module's."""
    last, op_name = name.rpartition(".")[2], re.sub(r"V\d+$", "", op_type).lower()
    forms = last.removeprefix("reduce_"), "".join(name.split(".")[-2:])
    return max(difflib.SequenceMatcher(None, x.replace("_", ""), op_name).ratio() for x in forms)


def _shares_words(name: str, op_type: str) -> bool:
    """Whether one name holds all the words of the other. One word of an op's alone says little."""
    own = {*name.rpartition(".")[2].lower().split("_")}
    ops = [word.lower() for word in re.findall(r"(?!V\d+$)[A-Z][a-z\d]*", op_type)]
    joined = {first + second for first, second in itertools.pairwise(ops)}  # as in "matmul"
    return own <= {*ops, *joined} or (len(ops) > 1 and {*ops} <= own | {*name.split(".")})


def _reached(function: FunctionType, builders: Mapping[str, str]) -> set[str]:
    """The ops that it may build."""
    found: set[str] = set()
    level = {function}
    for _ in range(_DEPTH):
        level = {callee for each in level for callee in _callees(each)}
        ops = {callee: builders.get(identity(callee)) for callee in level}
        found.update(filter(None, ops.values()))
        level = {callee for callee, op_type in ops.items() if not op_type}
    return found


@functools.cache
def _callees(function: FunctionType) -> list[FunctionType]:
    """The functions of TensorFlow's op modules that it names, alone or as `module.function`."""
    names = {*_names(function.__code__)}
    values = [*map(function.__globals__.get, names)]
    modules = [value for value in values if type(value) is ModuleType]
    values += (vars(module).get(name) for module in modules for name in names)
    plain = (inspect.unwrap(value) for value in values if inspect.isfunction(value))
    return [
        each
        for each in plain
        if inspect.isfunction(each) and each.__module__.startswith("tensorflow.python.ops.")
    ]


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
