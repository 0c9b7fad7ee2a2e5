"""Symbolic sizes, in a normal form.

    >>> h = SymExpr("h")
    >>> ceil_div(ceil_div(h, 2), 2)
    (h + 3) // 4
    >>> (6 * h) // 3 == h + h
    True

A size is a polynomial over four kinds of atom: symbols, which stand for integers of 0 or more;
floor divisions; positive parts, `max(x, 0)`, through which all minima and maxima are written; and
broadcasts. Whatever comes out constant is a plain int. Sizes that compare equal are equal; a few
that are equal, such as `n // 2 + (n + 1) // 2` and `n`, are not seen to be.
"""

from __future__ import annotations

import functools
import hashlib
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, Self, TypeAlias

from tfops.errors import ArgumentValueError
from tfops.shapes import polynomial as poly
from tfops.shapes.polynomial import Atom, Monomial, Terms, terms_of

MAX_LENGTH = 120  # in terms and atoms; a symbol stands in for a longer expression
_PLAIN_NAME = re.compile(r"(?!\d)[\w?][\w?./:\[\]]*")


def _operator(function: Callable[[Size, Size], Size], swap: bool = False) -> Any:
    def method(self: SymExpr, other: Any) -> Any:
        if not isinstance(other, SymExpr):
            if not hasattr(other, "__index__"):
                return NotImplemented
            other = operator.index(other)
        return function(other, self) if swap else function(self, other)

    return method


def _add(first: Size, second: Size, times: int = 1) -> Size:
    return _size(poly.add(terms_of(first), terms_of(second), times))


def _multiply(first: Size, second: Size) -> Size:
    return _size(poly.multiply(terms_of(first), terms_of(second)))


@functools.lru_cache(4096)
def _floor_div(dividend: Size, divisor: Size) -> Size:
    if isinstance(divisor, int):
        if divisor == 0:
            raise ZeroDivisionError(f"{dividend} is divided by 0")
        return _divide(terms_of(dividend * (1 if divisor > 0 else -1)), abs(divisor))
    above, below = terms_of(dividend), terms_of(divisor)
    if (quotient := poly.divide_exactly(above, below, MAX_LENGTH)) is not None:
        return _size(quotient)
    # A shared factor of the two is not 0 wherever the division has a value.
    factor = math.gcd(*above.values(), *below.values())
    shared: list[Terms] = [{(): factor if poly.leading_coefficient(below) > 0 else -factor}]
    shared += [{(atom,): 1} for atom in poly.ordered(below)[0][0]]
    for common in shared:
        parts = [poly.divide_exactly(side, common, MAX_LENGTH) for side in (above, below)]
        if common != {(): 1} and parts[0] is not None and parts[1] is not None:
            return _size(parts[0]) // _size(parts[1])
    signed = least(dividend) < 0 or least(divisor) < 0
    bounds = (-math.inf, math.inf) if signed else (0, most(dividend))
    return _quotient(dividend, divisor, *bounds)


def _modulo(dividend: Size, divisor: Size) -> Size:
    return dividend - divisor * (dividend // divisor)


class SymExpr:
    """`SymExpr("n")` is the symbol n. Larger expressions come from arithmetic on it."""

    __slots__ = ("_length", "_terms", "_text")

    _terms: Terms
    _text: str
    _length: int

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise ArgumentValueError(f"a symbol's name must be a non-empty string, got {name!r}")
        text = name if _PLAIN_NAME.fullmatch(name) else repr(name)
        self._fill({(Atom(text, "symbol", (name,), 1, 0, math.inf),): 1})

    def _fill(self, terms: Terms) -> Self:
        lengths = (1 + c.bit_length() // 16 + sum(a.length for a in m) for m, c in terms.items())
        for slot, value in zip(self.__slots__, (sum(lengths), terms, _text(terms)), strict=True):
            object.__setattr__(self, slot, value)
        return self

    @property
    def symbols(self) -> frozenset[str]:
        """The names of the symbols in it."""
        args = [arg for monomial in self._terms for atom in monomial for arg in atom.args]
        inner = [arg.symbols for arg in args if isinstance(arg, SymExpr)]
        return frozenset(arg for arg in args if isinstance(arg, str)).union(*inner)

    def substitute(self, values: Mapping[str, Size]) -> Size:
        """Replaces the named symbols. Raises ArithmeticError where the result has no value."""

        def replaced(atom: Atom) -> Size:
            if atom.kind != "symbol":
                args = (a if isinstance(a, int) else a.substitute(values) for a in atom.args)
                return OPERATIONS[atom.kind](*args)
            value = values.get(atom.args[0], SymExpr(atom.args[0]))
            if isinstance(value, SymExpr):
                return value
            if not hasattr(value, "__index__") or value < 0:
                raise ArgumentValueError(f"{atom.text} must be an int of 0 or more, got {value!r}")
            return operator.index(value)

        return total(c * product(map(replaced, monomial)) for monomial, c in self._terms.items())

    def evaluate(self, values: Mapping[str, int]) -> int | None:
        """Returns its value when the symbols have these values, or None if that gives it none."""
        try:
            result = self.substitute(values)
        except ArithmeticError:
            return None
        return result if isinstance(result, int) else None

    __add__: Operator = _operator(_add)
    __radd__: Operator = _operator(_add)
    __sub__: Operator = _operator(functools.partial(_add, times=-1))
    __rsub__: Operator = _operator(functools.partial(_add, times=-1), swap=True)
    __mul__: Operator = _operator(_multiply)
    __rmul__: Operator = _operator(_multiply)
    __floordiv__: Operator = _operator(_floor_div)
    __rfloordiv__: Operator = _operator(_floor_div, swap=True)
    __mod__: Operator = _operator(_modulo)
    __rmod__: Operator = _operator(_modulo, swap=True)

    def __neg__(self) -> Size:
        return self * -1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymExpr) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return self._text

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a SymExpr cannot be changed")

    def __reduce__(self) -> tuple[Any, ...]:
        return _size, (self._terms,)


Size: TypeAlias = int | SymExpr
Operator: TypeAlias = Callable[[SymExpr, Size], Size]


def evaluate(size: Size, values: Mapping[str, int]) -> int | None:
    return size if isinstance(size, int) else size.evaluate(values)


def total(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.add, sizes, 0)


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


@functools.lru_cache(4096)
def least(size: Size) -> float:
    """A bound that the size never goes below."""
    return size if isinstance(size, int) else poly.least(size._terms)


def most(size: Size) -> float:
    return -least(-size)


def never_equal(first: Size, second: Size) -> bool:
    """True only where that is certain."""
    gap = first - second
    if isinstance(gap, int):
        return gap != 0
    return least(gap) > 0 or most(gap) < 0 or gap._terms.get((), 0) % poly.content(gap._terms) != 0


def ceil_div(dividend: Size, divisor: Size) -> Size:
    """Returns the quotient of two sizes, rounded up."""
    return -(-dividend // divisor)


def maximum(first: Size, *others: Size) -> Size:
    """Returns the largest of the sizes, as an expression if that is not known."""
    for other in others:
        first = other + _positive_part(first - other)
    return first


def minimum(first: Size, *others: Size) -> Size:
    """Returns the smallest of the sizes, as an expression if that is not known."""
    return -maximum(-first, *(-other for other in others))


def broadcast(*sizes: Size) -> Size:
    """Returns the size that these broadcast to, given that they do. For 0 and 1, that is 0."""
    members = {member for size in sizes for member in _broadcast_members(size)} - {1}
    fixed = sorted(member for member in members if isinstance(member, int))
    if len(fixed) > 1:
        raise ArithmeticError(f"{fixed[0]} and {fixed[1]} do not broadcast")
    if decisive := [member for member in members if never_equal(member, 1)]:
        return simplest(*decisive)
    if len(members) < 2:
        return members.pop() if members else 1
    args = tuple(sorted(members, key=str))
    text = f"broadcast({', '.join(map(str, args))})"
    return _atom(text, "broadcast", args, min(map(least, args)), max(map(most, args)))


def simplest(*sizes: Size) -> Size:
    """Of sizes known to be equal: a constant, else a short one, with named symbols if it can be."""
    return min(sizes, key=lambda size: ("?" in str(size), _length(size), str(size)))


def _broadcast_members(size: Size) -> tuple[Size, ...]:
    for atom, coefficient, rest in poly.linear(terms_of(size), "broadcast"):
        if coefficient == 1 and not rest:
            return atom.args
    return (size,)


def _divide(terms: Terms, divisor: int) -> Size:
    """By a positive constant. In the atom that remains, all coefficients are below the divisor."""
    if not any(terms):
        return terms.get((), 0) // divisor
    if poly.leading_coefficient(terms) < 0:
        return -_divide(poly.add({(): divisor - 1}, terms, -1), divisor)
    shared = math.gcd(divisor, poly.content(terms))
    terms, divisor = {m: c // shared for m, c in terms.items()}, divisor // shared
    if divisor > 1 and (cases := _cases(terms)):
        pick, *branches = cases
        return pick(*(_divide(branch, divisor) for branch in branches))
    whole = _size(poly.add({}, {m: c // divisor for m, c in terms.items()}))
    rest = poly.add({}, {m: c % divisor for m, c in terms.items()})
    if not any(rest):
        return whole
    for atom, coefficient, others in poly.linear(rest, "floor_div"):
        inner, by = atom.args
        if coefficient == 1 and isinstance(by, int):  # nested divisions are one
            return whole + _divide(poly.add(terms_of(inner), others, by), by * divisor)
    low, high = (poly.floor_of(bound(rest), divisor) for bound in (poly.least, poly.most))
    return whole + (int(low) if low == high else _quotient(_size(rest), divisor, low, high))


def _quotient(dividend: Size, divisor: Size, low: float, high: float) -> Size:
    above, below = (f"({s})" if re.search("[ *-]", str(s)) else s for s in (dividend, divisor))
    return _atom(f"{above} // {below}", "floor_div", (dividend, divisor), low, high)


@functools.lru_cache(4096)
def _positive_part(size: Size) -> Size:
    if least(size) >= 0:
        return size
    if most(size) <= 0:
        return 0
    terms = terms_of(size)
    cases = _cases(terms)
    if cases[0] is minimum if cases else poly.leading_coefficient(terms) < 0:
        return size + _positive_part(-size)
    if cases and len(kept := [case for case in cases[1:] if poly.most(case) > 0]) == 1:
        return _positive_part(_size(kept[0]))
    factor = math.gcd(*terms.values())
    inner = _size({monomial: c // factor for monomial, c in terms.items()})
    return factor * _atom(f"max({inner}, 0)", "positive_part", (inner,), 0, most(inner))


def _cases(terms: Terms) -> tuple[Callable[..., Size], Terms, Terms] | None:
    """A sum with just one positive part in it, as the maximum or minimum of two without it."""
    found = list(poly.linear(terms, "positive_part"))
    if len(found) != 1:
        return None
    atom, coefficient, rest = found[0]
    pick = maximum if coefficient > 0 else minimum
    return pick, poly.add(rest, terms_of(atom.args[0]), coefficient), rest


def _atom(text: str, kind: Any, args: tuple[Size, ...], low: float, high: float) -> Size:
    return _size({(Atom(text, kind, args, 1 + sum(map(_length, args)), low, high),): 1})


def _length(size: Size) -> int:
    return 0 if isinstance(size, int) else size._length


def _size(terms: Terms) -> Size:
    if not any(terms):
        return terms.get((), 0)
    size = object.__new__(SymExpr)._fill(terms)
    if size._length <= MAX_LENGTH:
        return size
    # Named after the expression, so that equal ones get the same stand-in.
    name = "?" + hashlib.blake2s(size._text.encode(errors="replace"), digest_size=8).hexdigest()
    return SymExpr(name) if poly.least(terms) >= 0 else SymExpr(name) - SymExpr(name + "_")


def _text(terms: Terms) -> str:
    if len(terms) > 1 and (cases := _cases(terms)):
        return f"{cases[0].__name__[:3]}({_text(cases[1])}, {_text(cases[2])})"
    # The positive terms first: `5 - n`.
    parts = sorted(poly.ordered(terms), key=lambda term: term[1] < 0)
    text = " ".join(_term_text(*part, index == 0) for index, part in enumerate(parts))
    return text or "0"


def _term_text(monomial: Monomial, coefficient: int, first: bool) -> str:
    alone = len(monomial) == 1 and (coefficient == 1 or (coefficient == -1 and not first))
    factors = [a.text if alone or a.kind != "floor_div" else f"({a.text})" for a in monomial]
    if abs(coefficient) != 1 or not monomial:
        factors.insert(0, str(abs(coefficient)))
    signs = ("", "-") if first else ("+ ", "- ")
    return signs[coefficient < 0] + "*".join(factors)


def restore_atom(kind: str, *args: Size) -> Size:
    """An atom as it was stored. Simplifying it again could give another form of the same size."""
    first, last = (args[0], args[-1]) if args else (0, 0)
    if kind == "positive_part" and isinstance(first, SymExpr) and least(first) < 0 < most(first):
        return _atom(f"max({first}, 0)", kind, args, 0, most(first))
    if kind == "floor_div" and isinstance(first, SymExpr) and isinstance(last, int) and last > 1:
        low, high = (poly.floor_of(bound(first), last) for bound in (least, most))
        if low < high and all(0 < c < last for c in first._terms.values()):
            return _quotient(first, last, low, high)
    return OPERATIONS[kind](*args)


# How to make each kind of atom again from its arguments.
OPERATIONS: dict[str, Callable[..., Size]] = {
    "floor_div": operator.floordiv,
    "positive_part": _positive_part,
    "broadcast": broadcast,
}
