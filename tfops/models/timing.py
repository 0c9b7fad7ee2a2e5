"""Times one run of a model before and after it was optimised."""

from __future__ import annotations

import contextlib
import timeit

from tfops.errors import Error
from tfops.models import signatures
from tfops.models.comparing import comparison, lite, samples
from tfops.models.comparing.backends import SessionBackend, Settings
from tfops.models.comparing.planning import Options
from tfops.models.optimizing import Optimized

_MOST_RUNS, _MOST_SECONDS = 20, 0.5


def seconds(result: Optimized, options: Options, is_lite_file: bool, allow_io: bool) -> list[float]:
    """Returns the best time of each, as a server runs them; or none, if they cannot run again."""
    served, offered = Settings(allow_io=allow_io, is_optimised=True), result.original.signatures
    name = options.signature or (
        signatures.DEFAULT if signatures.DEFAULT in offered else min(offered)
    )
    with contextlib.suppress(Error):
        before = SessionBackend(result.original, served)
        after = (
            lite.LiteFile(result.lite) if is_lite_file else SessionBackend(result.contents, served)
        )
        options = options._replace(shapes={}, signature=name)
        feeds = comparison.run_once(before, options._replace(feeds=samples.of(before, options)[0]))[
            0
        ]
        runs = [side.repeater(name, feeds) for side in (before, after)]
        rounds: list[list[float]] = []
        while len(rounds) < 2 or (
            len(rounds) < _MOST_RUNS and sum(map(sum, rounds)) < _MOST_SECONDS
        ):
            rounds.append([timeit.timeit(run, number=1) for run in runs])
        return [min(times) for times in zip(*rounds, strict=True)]
    return []
