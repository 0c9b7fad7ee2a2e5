"""Polynomials with integer coefficients, whose variables are atoms, and bounds on their values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

_HUGE = 2**100  # past this a bound is loosened, so that it can still be added to infinity
_RELAXATIONS = 4


class Atom(NamedTuple):
    """What sums and products cannot express. Its text is unique, so atoms sort by that."""

    text: str
    kind: Literal["symbol", "floor_div", "positive_part", "broadcast"]
    args: tuple[Any, ...]  # a name, or sizes
    length: int
    low: float
    high: float


Monomial: TypeAlias = tuple[Atom, ...]  # sorted; empty for the constant term
Terms: TypeAlias = Mapping[Monomial, int]  # with no zero among the coefficients


def terms_of(size: Any) -> Terms:
    if isinstance(size, int):
        return {(): size} if size else {}
    return size._terms  # type: ignore[no-any-return]


def add(first: Terms, second: Terms, times: int = 1) -> Terms:
    """`first + times * second`."""
    total = dict(first)
    for monomial, coefficient in second.items():
        total[monomial] = total.get(monomial, 0) + times * coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def scale(terms: Terms, factor: int) -> Terms:
    return add({}, terms, factor)


def multiply(first: Terms, second: Terms) -> Terms:
    total: Counter[Monomial] = Counter()
    for left, a in first.items():
        for right, b in second.items():
            total[tuple(sorted(left + right))] += a * b
    return add({}, total)


def ordered(terms: Terms) -> list[tuple[Monomial, int]]:
    """The highest degree first, in an order that multiplication keeps."""
    return sorted(terms.items(), key=lambda term: (-len(term[0]), term[0]))


def leading_coefficient(terms: Terms) -> int:
    return ordered(terms)[0][1]


def content(terms: Terms) -> int:
    """The greatest common divisor of all coefficients but the constant."""
    return math.gcd(*(coefficient for monomial, coefficient in terms.items() if monomial))


def divide_exactly(dividend: Terms, divisor: Terms, steps: int) -> Terms | None:
    """Long division. None if something remains, or the quotient has over `steps` terms."""
    head, factor = ordered(divisor)[0]
    quotient: Terms = {}
    while dividend:
        monomial, coefficient = ordered(dividend)[0]
        if coefficient % factor or Counter(head) - Counter(monomial) or len(quotient) > steps:
            return None
        rest = tuple(sorted((Counter(monomial) - Counter(head)).elements()))
        term = {rest: coefficient // factor}
        quotient, dividend = add(quotient, term), add(dividend, multiply(term, divisor), -1)
    return quotient


def linear(terms: Terms, kind: str) -> Iterator[tuple[Atom, int, Terms]]:
    """Each atom of this kind that is a term by itself, its coefficient, and the other terms."""
    for monomial, coefficient in ordered(terms):
        if len(monomial) == 1 and monomial[0].kind == kind:
            yield monomial[0], coefficient, add(terms, {monomial: -coefficient})


def most(terms: Terms) -> float:
    return -least(scale(terms, -1))


def least(terms: Terms, relaxations: int = _RELAXATIONS) -> float:
    """A lower bound. Replacing an atom by what it lies between shows that `n - n // 2 >= 0`."""
    bound = sum(_term_bounds(*term)[0] for term in terms.items())
    if not relaxations or len(terms) < 2:
        return bound
    for atom, coefficient, rest in linear(terms, "positive_part"):
        cases = rest, add(rest, terms_of(atom.args[0]), coefficient)
        pick = max if coefficient > 0 else min
        return max(bound, pick(least(case, relaxations - 1) for case in cases))
    for atom, coefficient, rest in linear(terms, "floor_div"):
        dividend, divisor = atom.args
        if isinstance(divisor, int):
            lost: Terms = {(): divisor - 1} if coefficient > 0 else {}
            scaled = add(scale(rest, divisor), add(terms_of(dividend), lost, -1), coefficient)
            return max(bound, -floor_of(-least(scaled, relaxations - 1), divisor))
    return bound


def floor_of(bound: float, divisor: int) -> float:
    return bound if math.isinf(bound) else bound // divisor


def _term_bounds(monomial: Monomial, coefficient: int) -> tuple[float, float]:
    low, high = _loosen(coefficient, coefficient)
    for atom in monomial:
        corners = [a and b and a * b for a in (low, high) for b in (atom.low, atom.high)]
        low, high = _loosen(min(corners), max(corners))
    return low, high


def _loosen(low: float, high: float) -> tuple[float, float]:
    return (
        -math.inf if low < -_HUGE else min(low, _HUGE),
        math.inf if high > _HUGE else max(high, -_HUGE),
    )
