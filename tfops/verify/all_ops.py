"""Verifies many ops, each in a worker process, and sums up their verdicts."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
import json
import os
import platform
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops import autograph, progress, user_ops
from tfops.errors import ArgumentValueError
from tfops.runtime import packages, registry
from tfops.runtime.registry import describe
from tfops.schema.text import printable
from tfops.verify import given_case, own_cases, stock, workers
from tfops.verify.running import Target
from tfops.verify.trial import Case
from tfops.verify.verdicts import Verdict, check_op
from tfops.version import __version__

_TIMEOUT = 300  # seconds for one op


@autograph.leave_alone
@dataclass(frozen=True)
class Verification:
    """The result of `testing.verify`. It prints as the table of `tfops verify`.

    Attributes:
        verdicts: For each op, its `status` ("pass", "fail" or "skip") and its `reason`; and for one
            of your own, what stayed `unchecked`.
        settings: The arguments that chose how the ops were run.
    """

    verdicts: Mapping[str, Verdict]
    settings: Mapping[str, object]

    @property
    def ok(self) -> bool:
        """Whether no op failed, and each of your own had a case."""
        return not any(each.status == "fail" or each.is_wanting for each in self.verdicts.values())

    def to_json(self) -> str:
        """Returns each op's verdict, with the settings and the versions in use."""
        versions = {"tfops": __version__, "tensorflow": tf.__version__, "numpy": np.__version__}
        versions["python"] = platform.python_version()
        listed = {op_type: dataclasses.asdict(each) for op_type, each in self.verdicts.items()}
        return json.dumps({"versions": versions, **self.settings, "ops": listed}, indent=1)

    def __str__(self) -> str:
        verdicts = self.verdicts.values()
        passed = [verdict for verdict in verdicts if verdict.status == "pass"]
        cases, gradients = sum(v.cases for v in passed), sum(v.gradients for v in passed)
        skips = Counter(v.reason.partition(":")[0] for v in verdicts if v.status == "skip")
        rows: list[tuple[str, object, str]] = [("result", "ops", "")]
        rows.append(("pass", len(passed), f"in {cases} cases; {gradients} with gradients"))
        for compared, count in Counter(verdict.compared for verdict in passed).most_common():
            rows.append(("", count, f"compared by {compared}"))
        for mode, count in Counter(mode for v in passed for mode in v.modes).most_common():
            rows.append(("", count, f"in the mode {mode}"))
        if passed:
            rows.append(("", sum(len(v.dtypes) for v in passed), "pairs of op and dtype"))
        rows.append(("fail", len(verdicts) - len(passed) - skips.total(), ""))
        rows += [("skip", count, printable(reason)) for reason, count in skips.most_common()]
        lines = [f"{result:6}  {count:>4}  {what}".rstrip() for result, count, what in rows]
        target = Target(str(self.settings["device"]), bool(self.settings["jit"]))
        where = (
            f", and was held to that {'with' if target.jit else 'on'} {target}" * target.is_special
        )
        return "\n".join([*lines, f"Each op that passed ran on the CPU{where}."])


@autograph.leave_alone
def verify(
    ops: Sequence[str] = (),
    *,
    own_ops: user_ops.Paths = (),
    imports: Sequence[str] = (),
    feeds: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    jit: bool = False,
    thorough: bool = False,
    seed: int = 0,
) -> Verification:
    """Does all that `tfops verify` does. Each op runs in another process, so a crash is a verdict.

    Args:
        ops: Names or globs. By default all of your own ops, or else all of TensorFlow's.
        own_ops: As for `tfops.load_ops`. The other processes know only these ops of yours.
        imports: The same.
        feeds: An `.npz` file of inputs and attrs, for one op.
        device: "cpu" or "gpu". There, an op passes in a dtype only if its own kernel ran.
        jit: Whether to compare XLA's results too.
        thorough: Whether to try every dtype that has a kernel.
        seed: Of the inputs.
    """
    folders = user_ops.folders(own_ops)
    own = user_ops.load_all(folders, imports)
    op_types = _select(
        [ops] if isinstance(ops, str) else ops, own or (packages.imported() if imports else [])
    )
    if feeds and len(op_types) != 1:
        raise ArgumentValueError(f"`feeds` is for one op, but {len(op_types)} are chosen")
    given = given_case.read(Path(feeds), op_types[0], seed) if feeds else None
    stock.require_builder()
    (target := Target(device, jit)).require_device(
        op_types[0] if len(op_types) == 1 else "these ops"
    )
    check = functools.partial(check_op, target=target, seed=seed, thorough=thorough, given=given)
    work = functools.partial(_with_packages, folders, imports, dict(own_cases.added), check)
    op_types.sort(key=lambda op_type: describe(op_type).extension is None)  # the slowest first
    jobs = min((os.cpu_count() or 1) + 1, 8)  # some ops wait for a timer or a file
    found: dict[str, Verdict] = {}
    for op_type, result in workers.run_all(work, op_types, jobs, _TIMEOUT, target.share_gpus):
        found[op_type] = (
            Verdict("fail", str(result)) if isinstance(result, workers.Failure) else result
        )
        progress.report("Verifying", len(found), len(op_types))
    if feeds and (verdict := found[op_types[0]]).status == "skip":
        raise ArgumentValueError(
            f"`feeds`: not run: {verdict.reason.removeprefix('no case yet: ')}"
        )
    settings = {"device": device, "jit": jit, "thorough": thorough, "seed": seed}
    return Verification(dict(sorted(found.items())), settings)


def _with_packages(
    folders: Sequence[Path],
    imports: Sequence[str],
    added: Mapping[str, Sequence[Case]],
    check: Callable[..., Verdict],
    op_type: str,
) -> Verdict:
    user_ops.load_all(folders, imports)  # a worker has imported none of them
    return check(op_type, added=added.get(op_type, ()))


def _select(patterns: Sequence[str], own: Sequence[str]) -> list[str]:
    if not patterns:
        return sorted({op for name in own or [packages.BUILT_IN] for op in packages.op_types(name)})
    spellings, chosen = registry.spellings(*own), set()
    for pattern in patterns:
        matches = {op for name, op in spellings.items() if fnmatch.fnmatchcase(name, pattern)}
        if not matches:
            raise registry.no_such_op(pattern)
        chosen |= matches
    return sorted(chosen)
