"""How long a table's longest responses are, as a judge sees them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.table.chat import render
from voirdire.table.table import Table

# In characters: about a thousand tokens. Every judge takes in a shorter response at once.
SHORTEST_LONG = 4000
# The shares of responses that are no longer than the length to be tried. The first to give a long one counts.
# The very longest may be ten times the rest, and would set the price of every call.
_QUANTILES = (0.95, 0.99)
_MOST_RENDERED = 500


@dataclass(frozen=True)
class Lengths:
    """In characters: the length of a `long` response, and the most that a case has `with_prompt`."""

    long: int
    with_prompt: int


def lengths_of(table: Table) -> Lengths | None:
    """Return the lengths of the table's long responses, or None if it is short nearly throughout."""
    cases = table.cases.select(size=pl.col("response").str.len_bytes()).with_row_index("case")
    if not cases.select((pl.col("size") >= SHORTEST_LONG).any()).item():
        return None
    cases = table.attach(cases, "item", "response_id").drop_nulls("size")
    cases = cases.unique(["item", "response_id", "size"]).sort("size", "item", "response_id")
    # A chat's cell is longer than its text, so cells of every size are rendered.
    spread = np.unique(np.linspace(0, cases.height - 1, _MOST_RENDERED).round().astype(int))
    prompts, responses = (
        np.array([len(render(table.cases[column][case])) for case in cases["case"][spread]])
        for column in ("prompt", "response")
    )
    for length in np.quantile(responses, _QUANTILES, method="higher").tolist():
        if length >= SHORTEST_LONG:
            return Lengths(rounded_down(length), int((prompts + responses).max()))
    return None


def rounded_down(length: int) -> int:
    """Round down to two significant digits."""
    step: int = 10 ** max(0, len(str(length)) - 2)
    return length // step * step
