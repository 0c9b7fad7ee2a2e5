"""A quick part of the sweep: mistakes in guarded ops, and in a seeded sample of all others."""

import random

import pytest

from tests.runtime import sweep
from tests.support import python
from tfops.runtime import registry
from tfops.schema import requirements
from tfops.verify import workers

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("one_dnn", ["0", "1"])
def test_no_mistake_ends_the_process(one_dnn):
    others = sorted(set(registry.spellings().values()) - requirements.BY_OP.keys())
    chosen = [*requirements.BY_OP, *random.Random(one_dnn).sample(others, 40)]
    arguments = ["--share", "0.1", "--seed", one_dnn, *chosen]
    process = python("-m", "tests.runtime.sweep", *arguments, TF_ENABLE_ONEDNN_OPTS=one_dnn)
    assert process.returncode == 0, process.stdout + process.stderr
    findings, _, calls, *_ = process.stdout.splitlines()[-1].split()
    assert findings == "0" and int(calls) > 500


def unguarded(task):
    del requirements.BY_OP["TensorListGetItem"]
    return sweep.attempt(task, 0)


def test_the_sweep_sees_a_call_that_ends_the_process():
    mistake = "index: empty"
    assert mistake in sweep.list_mistakes("TensorListGetItem", 0)
    [(_, ending)] = workers.run_all(unguarded, [f"TensorListGetItem eager {mistake}"], 1, 60)
    assert "the process died" in ending and "Must have a one element tensor" in ending
