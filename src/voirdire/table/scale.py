"""Scales, and how their values are spelled and held.

Inside the table every value is a float. Binary: 1 is met and 0 is unmet. Numeric: the number.
Pair: the preference for a, from 2 (`a>>b`) through 1 (`a`), 0 (`tie`) and -1 (`b`) to -2 (`b>>a`).
A graded preference lies between -1 and 1 and is spelled by a's share of the win, as in `a:0.73`.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import polars as pl

from voirdire.errors import InputError
from voirdire.table.schema import looked_up

_MET = ("met", "true", "yes", "pass", "passed", "y", "correct", "success", "✓", "✔", "✅", "☑")
_UNMET = ("unmet", "not met", "false", "no", "fail", "failed", "n", "incorrect", *"✗✘❌✕✖×")
BINARY_WORDS = dict.fromkeys(_MET, 1.0) | dict.fromkeys(_UNMET, 0.0)

_PREFERENCES = {
    2.0: ("a>>b", "b<<a"),
    1.0: ("a", "a>b", "b<a", "model a", "response a"),
    0.0: ("tie", "a=b", "b=a", "draw", "equal", "tie (bothbad)", "tie (inconsistent)"),
    -1.0: ("b", "b>a", "a<b", "model b", "response b"),
    -2.0: ("b>>a", "a<<b"),
}
PAIR_WORDS = {word: value for value, words in _PREFERENCES.items() for word in words}

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*(?:-|–|\.\.|to)\s*({_NUMBER})")


def tidy(text: str) -> str:
    """The spelling under which a value is looked up."""
    words = " ".join(re.sub("[\u200b\ufe0f\ufeff]", "", text).replace("_", " ").lower().split())
    return re.sub(r" ?([<>=]) ?", r"\1", words.removeprefix("[[").removesuffix("]]"))


def as_number(text: str) -> float | None:
    """The finite number that `text` spells, if it is one."""
    text = text.strip().lower().replace("−", "-")
    return float(text) if re.fullmatch(_NUMBER, text) and math.isfinite(float(text)) else None


@dataclass(frozen=True)
class Scale:
    """The values that a verdict or label can take: met or unmet, a range of numbers, or a preference.

    `Scale.parse("1-5")` makes one, and `str` gives that name back. `read` turns a value as written into the
    float that the table holds, from `low` to `high`, and `show` turns it back.
    """

    kind: Literal["binary", "numeric", "pair"]
    low: float
    high: float

    @staticmethod
    @cache
    def parse(text: str) -> "Scale":
        name = text.strip().lower()
        if name in ("binary", "boolean", "bool"):
            return BINARY
        if name in ("pair", "pairs", "pairwise", "preference"):
            return PAIR
        match = _RANGE.fullmatch(name)
        if match is None or not -math.inf < float(match[1]) < float(match[2]) < math.inf:
            raise InputError(f'scale "{text}" is not binary, pair or a rising range. Write it like 1-5.')
        return Scale("numeric", float(match[1]), float(match[2]))

    def __str__(self) -> str:
        if self.kind != "numeric":
            return self.kind
        return f"{self.low:.12g}{' to ' if self.low < 0 else '-'}{self.high:.12g}"

    @property
    def expects(self) -> str:
        """What a value must be, to follow "is not" in a message."""
        if self.kind == "numeric":
            return f"a number from {self.low:g} to {self.high:g}"
        return "met or unmet" if self.kind == "binary" else "a, b, tie, a>>b or b>>a"

    def read(self, value: object) -> float | None:
        """The float for one spelled value; None if it is unknown or out of this scale."""
        text = tidy(str(value))
        if self.kind == "pair":
            share = as_number(text[2:]) if text.startswith("a:") else None
            return 2 * share - 1 if share is not None and 0 <= share <= 1 else PAIR_WORDS.get(text)
        number = as_number(text)
        if self.kind == "binary":
            return number if number in (0, 1) else BINARY_WORDS.get(text)
        if number is None and (self.low, self.high) == (0, 1):
            return BINARY_WORDS.get(text)
        top, _, bottom = text.partition("/")
        if number is None and as_number(bottom) == self.high:
            number = as_number(top)
        return number if number is not None and self.low <= number <= self.high else None

    def show(self, value: float | None) -> str | None:
        """The spelling that `read` turns back into `value`. A mean of binary trials shows as a number."""
        if value is None:
            return None
        if self.kind == "pair":
            return (
                _PREFERENCES[value][0] if value in _PREFERENCES else f"a:{min(1, max(0, (value + 1) / 2))!r}"
            )
        if self.kind == "binary" and value in (0, 1):
            return "met" if value else "unmet"
        return str(int(value)) if value == int(value) else repr(float(value))

    def unit(self, value: pl.Expr) -> pl.Expr:
        """`value` rescaled to 0..1. For a pair, that is a's share of the win."""
        if self.kind == "pair":
            return (value.clip(-1, 1) + 1) / 2
        return (value - self.low) / (self.high - self.low)


BINARY = Scale("binary", 0, 1)
PAIR = Scale("pair", -2, 2)


def map_by_scale(
    rows: pl.DataFrame, column: str, method: Callable[[Scale, Any], object], dtype: type[pl.DataType]
) -> pl.Series:
    """Apply `Scale.read` or `Scale.show` to a column, once for each distinct value on each `scale`."""
    values = rows.select("scale", value=column)
    # One key is much quicker than two, and most tables have one scale.
    is_one_scale = values["scale"].eq_missing(values["scale"].first()).all()
    key = ["value"] if is_one_scale else ["scale", "value"]
    distinct = values.unique(key).drop_nulls()
    mapped = pl.Series(column, [method(Scale.parse(s), value) for s, value in distinct.iter_rows()], dtype)
    return looked_up(values.select(key), distinct.select(*key, mapped), *key)[column]


def read_by_scale(rows: pl.DataFrame, column: str) -> pl.Series:
    """Apply `Scale.read` to a column of text. Unrounded scores are all distinct, so they are read at once."""
    names = rows["scale"].drop_nulls().unique()
    ranges = {name: scale for name in names if (scale := Scale.parse(name)).kind == "numeric"}
    if not ranges:
        return map_by_scale(rows, column, Scale.read, pl.Float64)
    number = pl.col(column).cast(pl.String).cast(pl.Float64, strict=False)
    fits = ((pl.col("scale") == name) & number.is_between(s.low, s.high) for name, s in ranges.items())
    plain = rows.select(pl.when(pl.any_horizontal(fits)).then(number)).to_series()
    others = rows.select("scale", pl.when(plain.is_null()).then(column))
    return plain.fill_null(map_by_scale(others, column, Scale.read, pl.Float64))
