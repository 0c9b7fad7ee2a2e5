"""Runs the search of each signature, and joins what they find."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tfops import progress
from tfops.comparison.planning import Planner
from tfops.comparison.report import Comparison, Difference
from tfops.comparison.search import Search
from tfops.errors import FeedError, RunError
from tfops.execution import recorded, seeds
from tfops.execution.backend import Backend
from tfops.execution.inputs import batches
from tfops.execution.inputs.generator import Trial
from tfops.execution.options import Options
from tfops.execution.session_backend import SessionBackend
from tfops.models import signatures

_NO_CUDNN = "cuDNN cannot run here, so only its translation did; `expect` takes a GPU's results"


def against_record(first: Backend, arrays: Mapping[str, object], options: Options) -> Comparison:
    """Compares with results that were recorded for the feeds, or for inputs recorded with them."""
    name = signatures.choose(first.signatures, options.signature, "the model")
    options = options._replace(
        feeds={**recorded.inputs_in(arrays), **options.feeds}, signature=name
    )
    return compared(first, recorded.Recorded(arrays, name, first.signatures[name]), options)


def compared(
    first: Backend, second: Backend, options: Options, other_sizes: bool = False
) -> Comparison:
    """Feeds that hold several samples are compared one by one, up to the first that differs.

    With `other_sizes`, inputs whose sizes are open are then drawn from a sample's elements.
    """
    listed = [options._replace(feeds=feeds) for feeds in batches.split(first, options)]
    found = list[Comparison]()
    for each in listed:
        found.append(_compared(first, second, each))
        if not found[-1].ok:
            return found[-1]
    if other_sizes and not second.is_calibrated and (drawn := batches.opened(first, listed[0])):
        with contextlib.suppress(RunError, FeedError):  # the first takes only the sample's sizes
            found.append(_compared(first, second, drawn))
        if not found[-1].ok:
            return found[-1]
    if len(found) == 1:
        return found[0]
    unproved = {
        k: why for k, why in found[0].unproved.items() if all(k in f.unproved for f in found)
    }
    worst = {k: max((f.outputs[k] for f in found), key=lambda d: d.error) for k in found[0].outputs}
    for key, each_worst in worst.items():
        used = (name for one in found for name in one.outputs[key].excuses)
        worst[key] = dataclasses.replace(each_worst, excuses=tuple(dict.fromkeys(used)))
    return dataclasses.replace(
        found[0],
        outputs=worst,
        unproved=unproved,
        trials=sum(one.trials for one in found),
        boundary_trials=sum(one.boundary_trials for one in found),
        not_tried=tuple(dict.fromkeys(what for one in found for what in one.not_tried)),
    )


def _compared(first: Backend, second: Backend, options: Options) -> Comparison:
    planner = Planner(first, second, options)
    sessions = [side for side in (first, second) if isinstance(side, SessionBackend)]
    if len(sessions) == 2 and any(side.samples for side in sessions):
        seeds.share_seeds(*(side.loaded.graph_def for side in sessions))
    plans = planner.plans(runs_twice=any(side.has_state for side in sessions))
    total, done = sum(plan.trials for plan in plans), 0

    def on_trial() -> None:
        nonlocal done
        done += 1
        progress.report("Comparing", done, total)

    outputs: dict[str, Difference] = {}
    unproved: dict[str, str] = {}
    notes: list[str] = []
    not_tried: list[str] = []
    culprit: dict[str, Any] = {}
    for pair, search, count, small, at_boundaries in plans:
        keys = sorted(first.signatures[pair.first].outputs)
        lack = f"has no signature {pair.first!r}" if search is None else "has no such output"
        if search is None and not second.is_declared:
            unproved |= {pair.prefix + key: f"the second model {lack}" for key in keys}
            continue
        found = {key: Difference(math.inf, False, f"the second model {lack}") for key in keys}
        if search is not None:
            name = pair.first if len(plans) > 1 else None
            _run(search, count, at_boundaries or (), on_trial, name)
            not_tried += at_boundaries.not_tried if at_boundaries else []
            found |= search.differences
            unproved |= {pair.prefix + key: reason for key, reason in search.unproved.items()}
            for key in () if second.is_elsewhere else first.guessed.get(pair.first, ()):
                if found[key].ok:
                    unproved[pair.prefix + key] = _NO_CUDNN
            on_cpu = second.off_device(pair.second or "")
            for key, theirs in pair.outputs.items():
                if found[key].ok and theirs in on_cpu:
                    unproved[pair.prefix + key] = "none of its nodes ran on the GPU"
            notes += search.notes
            if small and count > 1:
                notes.append(f"{', '.join(small)} may set sizes, and stayed small; see `ranges`.")
            if search.counterexample and not culprit:
                node = search.first_divergence()
                culprit = {"first_node": node.name, "first_op": node.op_type} if node else {}
                culprit |= {"feeds": search.counterexample.feeds, "signature": pair.first}
        outputs |= {pair.prefix + key: difference for key, difference in found.items()}
    if culprit and len(sessions) == 1 and sessions[0].samples:
        nodes = seeds.random_nodes(sessions[0].loaded.graph_def)
        culprit["random_node"] = next((node.name for node in nodes), None)
    searches = [plan.search for plan in plans if plan.search]
    return Comparison(
        outputs,
        max(
            (search.largest_tolerance for search in searches),
            default=options.tolerances().get("*", 0.0),
        ),
        unproved=unproved,
        sample=next(((p.pair.first, p.search.trials[0].feeds) for p in plans if p.search), None),
        trials=max((len(search.trials) for search in searches), default=0),
        notes=tuple(dict.fromkeys([*planner.notes, *notes, *first.notes, *second.notes])),
        boundary_trials=sum(len(search.boundary_trials) for search in searches),
        not_tried=tuple(dict.fromkeys(not_tried)),
        places=(first.place, second.place),
        fell_back=tuple(second.fell_back),
        **culprit,
    )


def _run(
    search: Search,
    count: int,
    at_boundaries: Iterable[Trial],
    on_trial: Callable[[], None],
    name: str | None,
) -> None:
    try:
        search.run(count, at_boundaries, on_trial)
    except RunError as error:
        which = f"the signature {name!r}" if name else "the model"
        hint = "if the feeds are to blame, give `feeds`, `ranges` or `shapes`"
        raise error.within(f"cannot run {which} ({hint})") from None
