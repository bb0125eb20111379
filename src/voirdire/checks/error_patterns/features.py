"""What can be seen of a case without understanding it: its words, its shape and its columns."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from voirdire.checks.slices import MOST_SLICES, criterion_names
from voirdire.table import schema
from voirdire.table.cells import map_distinct
from voirdire.table.chat import render
from voirdire.table.confidence import has_confidence
from voirdire.table.steps import as_steps
from voirdire.table.table import Table
from voirdire.text import quoted

# A feature's `name` completes "where ...". Features of one `kind` compete with each other. `quote` is the
# user's text in the name. One that is `downstream` may have been written after the verdict, and follow it.
FEATURES = pl.Schema(
    {"case": pl.UInt32, "kind": pl.String, "name": pl.String, "quote": pl.String, "downstream": pl.Boolean}
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = rf"[{_UNSPACED}]|[\p{{L}}\p{{M}}\p{{N}}'’&&[^{_UNSPACED}]]+|[^\s.,;\p{{L}}\p{{M}}\p{{N}}]"
# Words are read from this many characters at either end of a text.
_END = 1500
_FEWEST_CASES = 6
# Among so few criteria, a length only lumps some of them together, and their names say more.
_FEW_CRITERIA = 20
_QUANTILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_SHAPES = {
    "holds a number": r"\d",
    "holds no number": r"^\D*$",
    "holds a code block": "```",
    "holds a list": r"(?m)^\s*([-*•]|\d+[.)]) ",
    "holds a link": r"https?://",
    "holds letters of another script than Latin": r"[\p{L}&&\P{Latin}]",
    "is empty": r"^\s*$",
    "ends with no punctuation": r"[\p{L}\p{N}]\s*$",
}
_NEGATION = r"(?i)\b(not?|never|without|avoids?|fails?|refrains?|omits?)\b|n['’]t"


def case_features(table: Table, cases: pl.Series) -> pl.DataFrame:
    """Return the `FEATURES` of those cases. A pair's responses are named by their labels."""
    rows = table.cases[cases].with_columns(criterion=criterion_names(table).gather(cases))
    texts = {
        "the response": rows["response"],
        "the prompt": rows["prompt"],
        "the reference": rows["reference"],
    }
    if schema.has_values(rows, "response_a"):
        a_wins = schema.looked_up(rows.select("case"), table.consensus, "case")["label"].fill_null(0) >= 0
        a, b = rows["response_a"], rows["response_b"]
        texts |= {"the better response": a.zip_with(a_wins, b), "the worse response": b.zip_with(a_wins, a)}
    texts = {name: _rendered(cells) for name, cells in texts.items() if cells.count()}
    criteria = rows["criterion"]
    parts = [
        *(part for name, cells in texts.items() for part in text_features(cases, name, cells)),
        *text_features(cases, "the criterion", criteria, by_length=criteria.n_unique() > _FEW_CRITERIA),
        *_relations(rows, texts),
        *(
            part
            for column in ("criterion", "category", "system", "system_a", "system_b", *table.extras)
            if column not in (*table.withheld, *unsearched_columns(table))
            for part in column_features(cases, rows[column], downstream=column in table.extras)
        ),
    ]
    return pl.concat([FEATURES.to_frame(), *parts])


def unsearched_columns(table: Table) -> tuple[str, ...]:
    """Return the columns of scores and confidence. Doubt goes with errors of any cause, and would hide it."""
    return (*schema.SCORE_COLUMNS, *(schema.CONFIDENCE,) * has_confidence(table.verdicts))


def text_features(
    cases: pl.Series, subject: str, texts: pl.Series, downstream: bool = False, by_length: bool = True
) -> Iterator[pl.DataFrame]:
    """Yield a text's words, pairs of words, shapes and length."""
    if not texts.count():
        return
    text = pl.col("text")
    ends = pl.when(text.str.len_chars() > 2 * _END).then(text.str.head(_END) + " " + text.str.tail(_END))
    word, following = pl.col("word"), pl.col("word").shift(-1)
    tokens = (
        pl.DataFrame({"case": cases, "text": texts})
        .select("case", word=ends.otherwise(text).str.to_lowercase().str.extract_all(_TOKEN))
        .explode("word")
        .drop_nulls()
    )
    is_unspaced = (word + following).str.contains(rf"^[{_UNSPACED}]+$|^\W+$")
    both = pl.when(is_unspaced).then(word + following).otherwise(word + " " + following)
    pairs = tokens.select("case", word=pl.when(pl.col("case") == pl.col("case").shift(-1)).then(both))
    for kind, found in (("words", tokens), ("pairs of words", pairs.drop_nulls())):
        found = found.unique(maintain_order=True).filter(pl.len().over("word") >= _FEWEST_CASES)
        name = pl.lit(f'{subject} holds "') + word + '"'
        yield _frame(
            found, f"{kind} of {subject}", name, downstream, None if subject == "the criterion" else word
        )
    for shape, pattern in _SHAPES.items():
        yield _where(cases, texts.str.contains(pattern), "shape", f"{subject} {shape}", downstream)
    if by_length:
        lengths = texts.str.len_chars()
        yield from _thresholds(cases, lengths, f"the length of {subject} in characters", downstream)


def column_features(cases: pl.Series, cells: pl.Series, downstream: bool) -> Iterator[pl.DataFrame]:
    """Yield a column's common values, and for numbers their high and low ranges."""
    if cells.dtype.is_nested() or not cells.count():
        return
    numbers = as_steps(cells)
    if numbers is not None and numbers.n_unique() > 2:
        yield from _thresholds(cases, numbers, cells.name, downstream)
    values = cells.cast(pl.String)
    counts = values.drop_nulls().rename("value").value_counts().sort("count", "value", descending=True)
    for value in counts.filter(pl.col("count") >= _FEWEST_CASES)["value"].head(MOST_SLICES):
        # A user's own column may hold any text.
        shown = quoted(value)
        quote = shown[1:-1] if downstream else None
        yield _where(cases, values == value, "column", f"{cells.name} is {shown}", downstream, quote)


def _relations(rows: pl.DataFrame, texts: dict[str, pl.Series]) -> Iterator[pl.DataFrame]:
    named = {
        "the criterion is a penalty": rows["weight"] < 0,
        "the criterion holds a negation": rows["criterion"].str.contains(_NEGATION),
    }
    if "the reference" in texts:
        reference = texts["the reference"].str.to_lowercase().str.strip_chars()
        named["there is no reference"] = reference.is_null()
        if "the response" in texts:
            response = pl.lit(texts["the response"]).str.to_lowercase()
            holds = pl.select(response.str.contains(pl.lit(reference), literal=True)).to_series()
            named["the response holds the reference word for word"] = holds
            named["the response does not hold the reference word for word"] = ~holds
    if "the better response" in texts:
        better, worse = (texts[f"the {side} response"].str.len_chars() for side in ("better", "worse"))
        named |= {
            "the worse response is the longer": worse > better,
            "the better response is the longer": better > worse,
        }
    return (_where(rows["case"], holds, "shape", name) for name, holds in named.items())


def _thresholds(
    cases: pl.Series, numbers: pl.Series, subject: str, downstream: bool
) -> Iterator[pl.DataFrame]:
    limits = np.quantile(numbers.drop_nulls(), _QUANTILES, method="lower")
    for limit in sorted({float(limit if limit % 1 == 0 else f"{limit:.3g}") for limit in limits}):
        yield _where(cases, numbers > limit, "range", f"{subject} is over {limit:,.12g}", downstream)
        yield _where(cases, numbers <= limit, "range", f"{subject} is at most {limit:,.12g}", downstream)


def _where(
    cases: pl.Series,
    holds: pl.Series,
    kind: str,
    name: str,
    downstream: bool = False,
    quote: str | None = None,
) -> pl.DataFrame:
    chosen = cases.filter(holds)
    columns = zip(FEATURES.names()[1:], (kind, name, quote, downstream), strict=True)
    return pl.DataFrame(
        [
            chosen.alias("case"),
            *(pl.Series(c, [v], FEATURES[c]).new_from_index(0, len(chosen)) for c, v in columns),
        ]
    )


def _frame(
    rows: pl.DataFrame, kind: str, name: pl.Expr, downstream: bool, quote: pl.Expr | None
) -> pl.DataFrame:
    quote = pl.lit(None, pl.String) if quote is None else quote
    return rows.select("case", kind=pl.lit(kind), name=name, quote=quote, downstream=pl.lit(downstream))


def _rendered(cells: pl.Series) -> pl.Series:
    """Chat messages as a judge reads them."""
    return map_distinct(cells, render) if cells.str.starts_with("[").any() else cells
