"""The verdict on one op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import tensorflow as tf

from tfops.extensions.reference import Case as ReferenceCase, RandomCase
from tfops.graphs import kernels
from tfops.runtime.registry import binding_of, describe
from tfops.runtime.tf import op_registry
from tfops.schema.traits import Trait
from tfops.verify import lowered, own, own_cases, stock, variants
from tfops.verify.compare import MismatchError
from tfops.verify.proof import Compared, Mode, Proof
from tfops.verify.recipes import recipe_for
from tfops.verify.running import RefusedError, Target
from tfops.verify.trial import Case

_DTYPES_PER_OP = 3
_FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]


@dataclass(frozen=True)
class Verdict:
    status: Literal["pass", "fail", "skip"]
    reason: str = ""  # of a failure or a skip
    cases: int = 0  # that ran and matched
    gradients: bool = False  # whether any of those compared gradients
    compared: Compared | None = None  # the most that any of them compared
    modes: tuple[Mode, ...] = ()
    dtypes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()  # what the cases of a user's op left out
    is_wanting: bool = False  # whether it is a user's op that was skipped on the CPU too


def check_op(
    op_type: str,
    target: Target,
    seed: int,
    thorough: bool = False,
    given: Case | None = None,
    added: Sequence[Case] = (),
) -> Verdict:
    """An op passes if TensorFlow runs at least one of its cases, and all such cases match.

    A `given` case takes the place of those that are made for the op. Those that are `added` run
    besides them.
    """
    op = describe(op_type)
    # Reading the signature also loads the libraries of a user's package.
    extension, is_users = op.extension, op.signature and not op.family
    is_plain = is_users and op.signature and own_cases.can_make(op.signature)
    checks: Iterator[Callable[[], Proof]]
    unchecked: dict[str, None] = {}

    def skipped(reason: str) -> Verdict:
        is_elsewhere = reason.startswith(("no kernel for", "refused by"))
        return Verdict("skip", reason, is_wanting=bool(is_users) and not is_elsewhere)

    if extension and (cases := extension.cases(seed)):
        checks = _lowered_checks(cases, target, thorough)
    elif not (is_plain and op.must_lower) and (reason := reason_to_skip(op_type, target)):
        return skipped(reason)
    elif is_plain:
        made, count = own.Checks(op, target, seed), None if thorough else _DTYPES_PER_OP
        checks, unchecked = made.of_case(given) if given else made.all(count, added), made.unchecked
    else:
        chosen = [given] if given else [*added, *stock_cases(op_type, seed, thorough)]
        checks = (partial(stock.check, case, target) for case in chosen)
    proofs, refusals = [], []
    try:
        for check in checks:
            try:
                proofs.append(check())
            except RefusedError as refusal:
                refusals.append(str(refusal))
    except RefusedError as refusal:  # no call was found
        refusals.append(str(refusal))
    except MismatchError as mismatch:
        return Verdict("fail", str(mismatch), len(proofs))
    if not proofs:
        return skipped(refusals[0] if refusals else "no case yet: no dtype to try")
    return Verdict(
        "pass",
        cases=len(proofs),
        gradients=any(proof.gradients for proof in proofs),
        compared=max((proof.compared for proof in proofs), key=get_args(Compared).index),
        modes=tuple(mode for mode in Mode if any(mode in proof.modes for proof in proofs)),
        dtypes=tuple(sorted({name for proof in proofs for name in proof.dtypes})),
        unchecked=tuple(unchecked),
    )


def reason_to_skip(op_type: str, target: Target) -> str | None:
    op_def = op_registry.op_def(op_type)
    if op_def is None:
        return f"not in this TensorFlow: {tf.__version__}"
    if describe(op_type).has(Trait.USES_NETWORK) or any(
        "address" in arg.name for arg in op_def.input_arg
    ):
        return "uses the network"
    devices = kernels.devices_with_kernel(op_type)
    for_tpu = describe(op_type).family.startswith("tpu") or op_type.startswith("XlaSparse")
    if for_tpu and devices != ["XLA"]:
        return "needs a TPU"
    if "CPU" not in devices and not recipe_for(op_type).get("rewritten"):
        return "no kernel here" + (f": only for {' and '.join(devices)}" if devices else "")
    for needed in ["GPU"] * target.is_gpu + ["XLA"] * target.jit:
        if needed not in devices:
            return f"no kernel for {needed}"
    return recipe_for(op_type).get("why_not")


def stock_cases(op_type: str, seed: int, thorough: bool = False) -> list[Case]:
    op_def, recipe = op_registry.op_def(op_type), recipe_for(op_type)
    with_kernel = variants.data_dtypes(op_def)
    dtypes = recipe.get("tries") or with_kernel[:_DTYPES_PER_OP]
    if thorough:
        never = recipe.get("never", ())
        dtypes = [d for d in dict.fromkeys([*dtypes, *with_kernel]) if d.name not in never]
    cases = [Case(op_type, dtype, False, seed) for dtype in dtypes]
    if cases and variants.can_vary(op_def):
        cases.append(Case(op_type, dtypes[0], True, seed))
    return cases


def _lowered_checks(
    cases: list[ReferenceCase], target: Target, thorough: bool
) -> Iterator[Callable[[], Proof]]:
    binding = binding_of(cases[0].op_type)
    for case in cases:
        if isinstance(case, RandomCase):
            yield partial(lowered.check_random, case, target, binding)
            continue
        has_floats = any(x.dtype.kind in "fc" for x in case.arrays)
        for dtype in _FLOATS if has_floats else _FLOATS[:1]:
            # Compiling takes most of the time, and 16-bit floats share the code of float32.
            left_out = {Mode.FUNCTION} if dtype.size < 4 and not thorough else set()
            yield partial(lowered.check, case.in_dtype(dtype), target, binding, {*Mode} - left_out)
