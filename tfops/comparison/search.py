"""Searches the inputs of one signature for a set on which the two models differ."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.comparison.choices import NoisyTwin
from tfops.comparison.pairing import Pair
from tfops.comparison.referee import Referee, Variation
from tfops.comparison.report import Difference
from tfops.errors import Error, FeedError, RunError
from tfops.execution import gradients, state
from tfops.execution.analysis import Analysis
from tfops.execution.backend import Backend, Feeds, Outcome, Results
from tfops.execution.inputs.generator import InputGenerator, Trial
from tfops.graphs import graph_defs
from tfops.ir import NodeIr

_AGAIN = ", in a second run"
_FIRST_RUN_SECONDS = 120  # for a loop; later runs get a multiple of the time that earlier ones took
_BRANCH_DRAWS = 5  # for each trial, in search of a branch that was not taken


class Search:
    def __init__(
        self,
        first: Backend,
        second: Backend,
        pair: Pair,
        generator: InputGenerator,
        tolerances: Mapping[str, float],
        runs_twice: bool,
    ) -> None:
        """A model with state `runs_twice` in each trial, so that what it keeps shows."""
        assert pair.second is not None
        self._first, self._second, self._pair, self._theirs = first, second, pair, pair.second
        self._generator = generator
        self._runs = 1 + runs_twice
        own, other = (
            self._own_tolerances(first, pair.first),
            self._own_tolerances(second, pair.second),
        )
        defaults = {
            key: max(own.get(key, 0), other.get(theirs, 0), second.tolerance)
            for key, theirs in pair.outputs.items()
        }
        coarsest = max(defaults.values(), default=0.0)
        precisions = [
            side.analysis.tolerance(side.signatures[name].output_tensors(), through_choices=True)
            for side, name in ((first, pair.first), (second, pair.second))
            if side.analysis and side.signatures[name].outputs
        ]
        lossiness = max([second.tolerance, *precisions])
        self.is_lossy = bool(own) and lossiness > max(judge.TOLERANCES["float32"], precisions[0])
        lossiness *= self.is_lossy
        rest = tolerances.get("*")
        self._tolerances = {
            k: tolerances.get(k, x if rest is None else rest) for k, x in defaults.items()
        }
        self.tolerance = (coarsest or judge.TOLERANCES["float32"]) if rest is None else rest
        self.largest_tolerance = max(self._tolerances.values(), default=0.0) or self.tolerance
        self._referee = Referee(
            self._tolerance,
            lambda: first.has_exact_dtypes and second.has_exact_dtypes,
            lossiness,
            lambda key: tolerances.get(key.removesuffix(_AGAIN), 0.0),
            NoisyTwin(first, pair.first, lossiness),
        )
        self._variations = {key: Variation(self._tolerance(key)) for key in pair.outputs}
        self._has_slope: dict[str, bool] = defaultdict(bool)  # whether a gradient was ever finite
        self._slowest = 0.0
        self._refusal: Error | None = None
        self.trials: list[Trial] = []  # those on which the first model ran
        self.boundary_trials: list[Trial] = []
        self.unproved: dict[str, str] = {}
        self.notes: list[str] = []

    def run(self, count: int, at_boundaries: Iterable[Trial], on_trial: Callable[[], None]) -> None:
        """Raises the first model's error, if it runs on none of the inputs."""
        for number in range(count):
            if self._is_settled() or (number == 4 and not self.trials):
                break
            self._try(self._generator.attempts(number), self.trials)
            on_trial()
        if not self.trials:
            assert self._refusal is not None
            raise self._refusal
        if count > 1 and not self._is_settled():
            self._take_other_branches(count)
        if count > 1 and len(self.trials) < count / 2 and not self._is_settled():
            self.notes.append(
                f"The first model refused the inputs of {count - len(self.trials)} trials in "
                f"{count}; `ranges` or `feeds` would tell it which it takes."
            )
        for trial in at_boundaries:
            if self._is_settled():
                break
            self._try(iter([trial]), self.boundary_trials)
        self._check_unproved()

    @property
    def differences(self) -> dict[str, Difference]:
        """A second run counts for its output, and state is listed only where it differs."""
        found: dict[str, Difference] = {}
        for key, each in self._referee.differences.items():
            own = key.removesuffix(_AGAIN)
            if own != key and not each.ok and found[own].ok:
                runs = self._referee.counterexamples[key].runs
                when = f", in run {runs}" if runs else _AGAIN
                found[own] = dataclasses.replace(each, detail=each.detail + when)
            elif own == key and (
                key in self._variations or gradients.is_gradient(key) or not each.ok
            ):
                found[key] = each
        return found

    @property
    def counterexample(self) -> Trial | None:
        return next(iter(self._referee.counterexamples.values()), None)

    def first_divergence(self) -> NodeIr | None:
        """Returns the first node of one name in both graphs whose results differ."""
        trial, found = self.counterexample, self._referee.counterexamples
        keys = [key for key in self._pair.outputs if found.get(key) is trial]
        if trial is None or self._first.analysis is None or not (names := self._shared(keys)):
            return None
        referee = self._inner_referee(self.tolerance)
        with contextlib.suppress(Error):  # as where the second fails, or has an op only when fused
            expected, others = self._probe_both(trial.feeds, names)
            for name in names:
                rerun = functools.partial(self._first.probe, self._pair.first, tensors=[name])
                referee.judge(trial, {name: expected[name]}, others, rerun)
                if referee.counterexamples:
                    graph = self._first.analysis.graph
                    return graph.producer(graph.tensor(name))
        return None

    # One trial.

    def _try(self, attempts: Iterator[Trial], done: list[Trial]) -> None:
        """Runs the first of them that the first model takes, and adds it to `done`."""
        for trial in attempts:
            seconds = max(2, 30 * self._slowest) if self.trials else _FIRST_RUN_SECONDS
            self._first.limit(seconds)
            start = time.monotonic()
            try:
                expected = self._first.run(self._pair.first, trial.feeds, trial.runs or self._runs)
            except RunError as error:
                self._refusal = self._refusal or error
                if not isinstance(error, tf.errors.DeadlineExceededError):
                    continue
                if not self.trials:
                    raise error.within(f"a loop did not end in {seconds} seconds") from None
                return
            self._slowest = max(self._slowest, time.monotonic() - start)
            self._second.limit(max(20, 100 * self._slowest))  # it may have to compile
            self._generator.accept(trial)
            done.append(trial)
            self._judge(trial, expected)
            return

    def _judge(self, trial: Trial, expected: Outcome) -> None:
        for key, variation in self._variations.items():
            variation.note(expected.results[key])
        for key in filter(gradients.is_gradient, expected.results):
            is_judged = trial.is_generic or not trial.family
            self._has_slope[key] |= is_judged and bool(np.isfinite(expected.results[key][0]).any())
        try:
            found = self._second.run(
                self._theirs, self._passed(trial.feeds), trial.runs or self._runs
            )
        except (RunError, FeedError) as error:
            # To need an input that is optional in the first is a difference. To refuse one is not.
            if not isinstance(error, RunError) and self._pair.inputs.keys() <= trial.feeds.keys():
                raise
            cause = " ".join(str(error).split())[:300]
            for key in self._pair.outputs:
                self._referee.record(
                    key, trial, Difference(math.inf, False, f"the second fails: {cause}")
                )
            return
        held = state.paired(expected.state, found.state) if expected.state and found.state else {}
        own_keys = {key: key for key in expected.results}
        keys = self._pair.outputs | {
            gradients.key_for(own): gradients.key_for(other)
            for own, other in self._pair.inputs.items()
        }
        if trial.family and trial.family.is_exact:  # at a kink, either slope is right
            keys = self._pair.outputs

        def flat(outcome: Outcome, keys: Mapping[str, str], held: Mapping[str, str]) -> Results:
            results = {
                k: outcome.results[name] for k, name in keys.items() if name in outcome.results
            }
            if outcome.again:
                results |= {
                    k + _AGAIN: outcome.again[keys[k]] for k in results if k in self._variations
                }
            values = outcome.state[1] if outcome.state else {}
            return results | {f"state of {k}": values[n] for k, n in held.items() if n in values}

        def of_first(outcome: Outcome) -> Results:
            return flat(outcome, own_keys, {name: name for name in held})

        self._referee.judge(
            trial,
            of_first(expected),
            flat(found, keys, held),
            lambda feeds: of_first(
                self._first.run(self._pair.first, feeds, trial.runs or self._runs)
            ),
        )

    def _passed(self, feeds: Feeds) -> Feeds:
        return {self._pair.inputs[key]: x for key, x in feeds.items() if key in self._pair.inputs}

    def _is_settled(self) -> bool:
        """Whether every output has been found to differ."""
        found = {key.removesuffix(_AGAIN) for key in self._referee.counterexamples}
        return bool(self.trials) and found.issuperset(self._pair.outputs)

    # Branches.

    def _take_other_branches(self, count: int) -> None:
        """Draws further inputs, and runs those that send a branch where no trial has."""
        if (analysis := self._first.analysis) is None:
            return
        branches = analysis.predicates(analysis.ancestors(self._fetches(list(self._pair.outputs))))
        seen: dict[str, set[bytes]] = {name: set() for name in branches}

        def is_new(trial: Trial) -> bool:
            names, found = [name for name in seen if len(seen[name]) < 2], {}
            with contextlib.suppress(RunError):
                found = self._first.probe(self._pair.first, trial.feeds, names) if names else {}
            news = {n: x.tobytes() for n, [x] in found.items() if x.tobytes() not in seen[n]}
            for name, value in news.items():
                seen[name].add(value)
            return bool(news)

        for trial in self.trials:
            is_new(trial)
        for number in range(count, count * (1 + _BRANCH_DRAWS)):
            if all(len(values) > 1 for values in seen.values()):
                return
            self._try(
                filter(is_new, itertools.islice(self._generator.attempts(number), 1)), self.trials
            )
        if names := [branches[name] for name, values in seen.items() if len(values) < 2]:
            self.notes.append(f"Every trial took the same branch at {', '.join(names[:5])}.")

    # Outputs that show nothing.

    def _check_unproved(self) -> None:
        for key in (key for key, is_known in self._has_slope.items() if not is_known):
            self.unproved[key] = "the first model had no finite one in any trial"
        for key, variation in self._variations.items():
            if not (flaw := variation.flaw) or key in self._referee.counterexamples:
                continue
            self.unproved[key] = f"it was {flaw} in every trial"
            with contextlib.suppress(Error):
                self._check_in_its_place(key)

    def _check_in_its_place(self, key: str) -> None:
        names = self._last_informative(key)
        referee = self._inner_referee(self._tolerance(key) or self.tolerance)
        rerun = functools.partial(self._first.probe, self._pair.first, tensors=names)
        for trial in self.trials if names else ():
            referee.judge(trial, *self._probe_both(trial.feeds, names), rerun)
            for name in referee.counterexamples:
                found = referee.differences[name]
                detail = f"{found.detail}, in the inner tensor {name}"
                self._referee.record(key, trial, dataclasses.replace(found, detail=detail))
                del self.unproved[key]
                return
        if names:
            more = f" and {len(names) - 3} more" * (len(names) > 3)
            self.unproved[key] += f"; {', '.join(names[:3])}{more} agreed in its place"

    def _last_informative(self, key: str) -> list[str]:
        """Walks back from an output to the shared tensors that were not empty, NaN or constant."""
        if (analysis := self._first.analysis) is None or not (names := self._shared([key])):
            return []
        variations = {name: Variation(self.tolerance) for name in names}
        for trial in self.trials[:4]:
            for name, parts in self._first.probe(self._pair.first, trial.feeds, names).items():
                variations[name].note(parts)
        graph = analysis.graph
        useful = {graph.tensor(n): n for n, each in variations.items() if not each.flaw}

        def sources(name: str) -> list[str]:
            return [graph.producer(x).name for x in graph.node(name).inputs if x not in useful]

        fetches = (graph.producer(graph.tensor(name)).name for name in self._fetches([key]))
        read = {
            x for name in graph_defs.reachable(fetches, sources) for x in graph.node(name).inputs
        }
        return [name for tensor, name in useful.items() if tensor in read]

    # Inner tensors.

    def _fetches(self, keys: Sequence[str]) -> list[str]:
        return self._first.signatures[self._pair.first].output_tensors(keys)

    def _shared(self, keys: Sequence[str]) -> list[str]:
        """The inner tensors of these outputs that have one name and one kind in both graphs."""
        own, other = self._first.analysis, self._second.analysis
        if own is None or other is None:
            return []
        signature = self._second.signatures[self._theirs]
        own_fed = self._first.signatures[self._pair.first].input_tensors()
        fetches = signature.output_tensors(self._pair.outputs[key] for key in keys)
        theirs = other.inner_tensors(fetches, signature.input_tensors())
        return [
            name
            for name, x in own.inner_tensors(self._fetches(keys), own_fed).items()
            if name in theirs
            if (x.dtype.is_floating or x.dtype)
            == (theirs[name].dtype.is_floating or theirs[name].dtype)
        ]

    def _probe_both(self, feeds: Feeds, names: Sequence[str]) -> tuple[Results, Results]:
        expected = self._first.probe(self._pair.first, feeds, names)
        return expected, self._second.probe(self._theirs, self._passed(feeds), names)

    # Tolerances.

    def _tolerance(self, key: str) -> float:
        return self._tolerances.get(key.removesuffix(_AGAIN), self.tolerance)

    def _inner_referee(self, tolerance: float) -> Referee:
        return Referee(lambda _: tolerance, lambda: False)

    @staticmethod
    def _own_tolerances(backend: Backend, signature: str) -> dict[str, float]:
        analysis: Analysis | None = backend.analysis
        own = backend.signatures[signature]
        return {
            key: analysis.tolerance(own.output_tensors([key])) for key in own.outputs if analysis
        }
