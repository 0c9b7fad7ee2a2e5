"""Finds the nodes whose results are too large for float16."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfops.errors import Error
from tfops.execution.backend import Backend, Feeds
from tfops.execution.inputs.planning import run_once
from tfops.execution.options import Options

_MOST_NAMED = 10


def notes(model: Backend, options: Options, samples: Sequence[Feeds]) -> list[str]:
    found: dict[str, None] = {}
    for name in [options.signature] if options.signature else model.signatures:
        for feeds in samples:
            with contextlib.suppress(Error):  # as where the feeds are for another signature
                whole = run_once(model, options._replace(feeds=feeds, signature=name))[1]
                found.update(dict.fromkeys(_overflowing(model, name, whole)))
    names = ", ".join([*found][:_MOST_NAMED]) + ", and others" * (len(found) > _MOST_NAMED)
    return [f"These nodes overflow float16: {names}. `keep` leaves one in float32."] * bool(found)


def _overflowing(model: Backend, signature: str, feeds: Feeds) -> Iterator[str]:
    """Those that make an infinity or a NaN from finite inputs. A Cast stands for its readers."""
    assert model.analysis is not None
    graph, own = model.analysis.graph, model.signatures[signature]
    tensors = model.analysis.inner_tensors(own.output_tensors(), own.input_tensors())
    short = {name: x for name, x in tensors.items() if x.dtype == tf.float16}
    sources = {x for each in short.values() for x in graph.producer(each).inputs}
    names = [
        name
        for name, x in tensors.items()
        if name in short or (x in sources and x.dtype.is_floating)
    ]
    values = model.probe(signature, feeds, names) if short else {}
    spoilt = {tensors[name] for name, [value] in values.items() if not np.isfinite(value).all()}
    for tensor in short.values():
        if tensor in spoilt and spoilt.isdisjoint((node := graph.producer(tensor)).inputs):
            culprits = graph.consumers(tensor) if node.op_type == "Cast" else [node]
            yield from (each.name for each in culprits)
