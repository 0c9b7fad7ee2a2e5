"""`compare`: how far two models, or two ways to run one, are apart, and where they part."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, Error, ModelError, RunError
from tfops.graphs import graph_defs
from tfops.ir import GraphIr
from tfops.ir.rewriting.effects import Effects
from tfops.models import signatures
from tfops.models.comparing import feeds as feeding
from tfops.models.comparing.ways import Way
from tfops.models.contents import Contents
from tfops.models.model import Model, contents_of
from tfops.runtime.registry import describe
from tfops.schema.protos import SignatureDef, TensorInfo
from tfops.schema.text import printable
from tfops.schema.traits import Trait
from tfops.types import Array

# By the coarsest float that either graph computes in.
_TOLERANCES = {tf.bfloat16: 5e-2, tf.float16: 1e-2, tf.float32: 1e-4, tf.complex64: 1e-4}
_FINEST = 1e-9


@dataclass(frozen=True)
class Difference:
    """For floats, `error` is the largest difference over the first's largest magnitude.

    For other values it is the share that differ, and for shapes that differ it is infinite.
    """

    error: float
    ok: bool
    detail: str  # the dtype and the shape, or how they differ

    def __str__(self) -> str:
        return f"{self.detail}, error {self.error:.1e}"


@dataclass(frozen=True)
class Comparison:
    """True if every output is within the tolerance."""

    outputs: Mapping[str, Difference]
    tolerance: float
    first_node: str | None = None  # where they part, if an output differs and inner tensors match
    first_op: str | None = None
    random_node: str | None = None  # one that draws random numbers, if an output differs

    @property
    def ok(self) -> bool:
        return all(difference.ok for difference in self.outputs.values())

    @property
    def error(self) -> float:
        return max((difference.error for difference in self.outputs.values()), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"{key}: {d}{'' if d.ok else ', DIFFERS'}" for key, d in self.outputs.items()]
        verdict = "agree within" if self.ok else "differ beyond"
        lines.append(f"They {verdict} the tolerance of {self.tolerance:g}.")
        if self.first_node is not None:
            lines.append(f"They first part at {self.first_node} ({self.first_op}).")
        if self.random_node is not None:
            lines.append(f"{self.random_node} draws random numbers, so runs may differ anyway.")
        return "\n".join(map(printable, lines))


def compare(
    first: Model,
    second: Model | None = None,
    feeds: Mapping[str, object] | None = None,
    *,
    device: str | None = None,
    jit: bool = False,
    tflite: bool = False,
    signature: str | None = None,
    shapes: feeding.Shapes | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    allow_io: bool = True,
) -> Comparison:
    """Runs `first` on the CPU; and `second`, or else the same model, in the way that is asked for.

    Inputs that `feeds` leaves out get seeded random values, of `shapes` where those are given.
    """
    way, plain = Way(device, jit, tflite, allow_io), Way("cpu", allow_io=allow_io)
    if not isinstance(first, Model) or not isinstance(second, Model | None):
        raise ArgumentTypeError("compare: expected Models, as from Model.load")
    if second is None and not (device or jit or tflite):
        raise ArgumentValueError("compare: give a second model, or `device`, `jit` or `tflite`")
    if tflite and (device or jit):
        raise ArgumentValueError("compare: TensorFlow Lite takes no `device` or `jit`")
    one, other = contents_of(first), contents_of(second or first)
    name = signatures.choose(one.signatures, signature, "the first model")
    own = one.signatures[name]
    is_single = len(other.signatures) == 1
    theirs = other.signatures[
        signatures.choose(other.signatures, None if is_single else name, "the second model")
    ]
    inputs, outputs = (
        _paired(own.inputs, theirs.inputs, "input"),
        _paired(own.outputs, theirs.outputs, "output"),
    )
    fed, expected = _first_run(
        plain, one, own, feeding.candidates(one.graph, own, feeds or {}, shapes or {}, seed)
    )
    passed = {inputs[key]: value for key, value in fed.items()}
    found = way.run(other, theirs, passed)
    limit = _tolerance(one.graph, other.graph) if tolerance is None else tolerance
    results = {key: _difference(expected[key], found[outputs[key]], limit) for key in expected}
    if not (wrong := [key for key, difference in results.items() if not difference.ok]):
        return Comparison(results, limit)

    mine = _inner(one.graph, own, wrong)
    shared = _inner(other.graph, theirs, [outputs[key] for key in wrong])
    names = [n for n in mine if n in shared and _kind(one.graph, n) == _kind(other.graph, n)]
    try:
        seen = _probe(plain, one, own, fed, names), _probe(way, other, theirs, passed, names)
    except Error:  # as where TensorFlow Lite has an op only while it is fused with others
        seen = [], []
    pairs = zip(names, *seen, strict=False)
    parting = next((n for n, a, b in pairs if not _difference(a, b, limit).ok), None)
    node = one.graph.producer(one.graph.tensor(parting)) if parting else None
    where, op_type = (node.name, node.op_type) if node else (None, None)
    drawing = (n.name for n in one.graph.nodes if n.op_type.startswith(("Random", "Truncated")))
    return Comparison(results, limit, where, op_type, next(drawing, None))


def _first_run(
    way: Way, contents: Contents, signature: SignatureDef, choices: list[dict[str, object]]
) -> tuple[dict[str, object], dict[str, Any]]:
    """The first of these feeds on which the model runs, and its results."""
    failures = []
    for fed in choices:
        try:
            return fed, way.run(contents, signature, fed)
        except RunError as error:
            failures.append(error)
    raise failures[0]


def _paired(
    own: Mapping[str, TensorInfo], theirs: Mapping[str, TensorInfo], role: str
) -> dict[str, str]:
    """By key; or by tensor name, as a GraphDef has them; or else the one with the other."""
    by_name = {info.name: key for key, info in theirs.items()}
    pairs = {}
    for key, info in own.items():
        only = next(iter(theirs)) if len(own) == len(theirs) == 1 else None
        if (match := key if key in theirs else by_name.get(info.name, only)) is None:
            raise ModelError(f"the second model has no {role} {key!r}; it has {sorted(theirs)}")
        pairs[key] = match
    return pairs


def _tolerance(*graphs: GraphIr) -> float:
    used = {t.dtype for graph in graphs for node in graph.nodes for t in node.outputs}
    return max(_TOLERANCES.get(dtype, _FINEST) for dtype in used)


def _parts(value: Any) -> list[Any]:
    if hasattr(value, "nested_row_splits"):
        return [value.flat_values, *value.nested_row_splits]
    return list(value) if isinstance(value, tuple) else [value]


def _difference(expected: object, found: object, limit: float) -> Difference:
    if len(_parts(expected)) != len(_parts(found)):
        return Difference(math.inf, False, "another kind of tensor")
    pairs = zip(_parts(expected), _parts(found), strict=True)
    each = [_of_arrays(np.asarray(a), np.asarray(b), limit) for a, b in pairs]
    return max(each, key=lambda difference: (not difference.ok, difference.error))


def _of_arrays(expected: Array, found: Array, limit: float) -> Difference:
    dtypes = [tf.as_dtype(array.dtype) for array in (expected, found)]
    own, other = (
        f"{d.name}{list(a.shape)}" for d, a in zip(dtypes, (expected, found), strict=True)
    )
    is_float = [dtype.is_floating or dtype.is_complex for dtype in dtypes]
    if expected.shape != found.shape or (own != other and not all(is_float)):
        return Difference(math.inf, False, f"{own} against {other}")
    if not all(is_float):
        share = float(np.mean(expected != found)) if expected.size else 0.0
        return Difference(share, not share, own)
    a, b = (
        x.astype(complex if d.is_complex else float)
        for x, d in zip((expected, found), dtypes, strict=True)
    )
    is_finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~is_finite], b[~is_finite], equal_nan=True):
        return Difference(math.inf, False, f"{own}, with NaN or infinity in other places")
    gap, scale = (np.abs(x).max(initial=0) for x in (a[is_finite] - b[is_finite], a[is_finite]))
    error = float(gap / (scale or 1))
    return Difference(error, error <= limit, own)


def _kind(graph: GraphIr, name: str) -> object:
    dtype = graph.tensor(name).dtype
    return dtype.is_floating or dtype


def _inner(graph: GraphIr, signature: SignatureDef, keys: list[str]) -> dict[str, None]:
    """The tensors that these outputs are made from, and that have a value in every run."""
    fed = {graph_defs.edge(name)[0] for name in signatures.names_of(signature.inputs)}
    ends = [name for key in keys for name in signatures.names_in(signature.outputs[key])]
    needed = graph_defs.reachable(
        (graph.producer(graph.tensor(name)).name for name in ends),
        lambda name: (
            [] if name in fed else [graph.producer(t).name for t in graph.node(name).inputs]
        ),
    )
    effects = Effects(graph)
    found: dict[str, None] = {}
    for node in graph.nodes:
        is_source = describe(node.op_type).has(Trait.PLACEHOLDER, Trait.VARIABLE)
        if node.name in needed and node.name not in effects.conditional and not is_source:
            for slot, tensor in enumerate(node.outputs):
                name, is_plain = (
                    f"{node.name}:{slot}",
                    tensor.dtype not in (tf.resource, tf.variant),
                )
                if (
                    is_plain
                    and (slot == 0 or graph.consumers(tensor))
                    and graph.tensor(name) == tensor
                ):
                    found[name] = None
    return found | dict.fromkeys(ends)


def _probe(
    way: Way,
    contents: Contents,
    signature: SignatureDef,
    feeds: Mapping[str, object],
    names: list[str],
) -> list[object]:
    probing = signatures.of_names({}, {f"t{index}": name for index, name in enumerate(names)})
    probing = signatures.described(probing, contents.graph, None)
    probing.MergeFrom(SignatureDef(inputs=signature.inputs, defaults=signature.defaults))
    found = way.run(contents, probing, feeds) if names else {}
    return [found[f"t{index}"] for index in range(len(names))]
