"""Programs written against a release keep working."""

from tests import public_api
from tests.public_api import extends


def test_public_names_and_signatures_are_as_recorded():
    recorded, present = set(public_api.recorded()), set(public_api.lines())
    kept = recorded - present - public_api.BROKEN
    gone = [old for old in kept if not any(extends(new, old) for new in present)]
    assert sorted(gone) == [], "gone or changed: a call that worked must still work"
    assert sorted(present - recorded) == [], "new: record it with `python -m tests.public_api`"


def test_only_optional_parameters_extend_a_signature():
    assert extends("f(a, b=1)", "f(a)") and extends("f(a, *, b=1) -> I: x", "f(a) -> I: x")
    assert extends("f(*, b=(1, 1), c=2, d=3) -> I: x y", "f(*, b=(1, 1), d=3) -> I: y")
    assert extends("f(a=(), *, b=None)", "f(a, *, b)") and not extends("f(a=2)", "f(a=1)")
    assert not extends("f(b=1, a=1)", "f(a=1)") and not extends("f(b=1) -> I: y", "f() -> I: x")
    assert not any(extends(new, "f(a)") for new in ["f(a, b)", "f(b=1)", "f(ab, c=1)", "g(a, b=1)"])
