"""What `agreement` says when there is nothing to compare."""

import numpy as np
import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.checks.composing import ANY_JUDGE
from voirdire.checks.deciding import skipped
from voirdire.findings import Finding, Listing
from voirdire.table.chat import render
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import clipped, counted

# With about this many labels, a judge that is right 90% of the time can pass, and a poor one fails.
_TO_LABEL = 100
_IDENTITY = ("item", "system", "system_a", "system_b", "response_id", "criterion")
# An id may be a hash that the user has never seen, so the texts' first words help to find the row.
_OPENINGS = {"prompt": "prompt begins", "response": "response begins"}


def without_verdicts(table: Table, settings: Settings) -> Finding:
    labelled = table.consensus.height
    missing = (
        f"The data has labels on {counted(labelled, 'case')}, but no verdicts to compare with them."
        if labelled
        else "The data has neither verdicts nor labels."
    )
    command = settings.next_step("audit", ANY_JUDGE)
    return skipped("agreement", None, None, missing, "Name a judge to grade it.", command)


def without_labels(
    table: Table, judge: str, scale: Scale, graded: pl.DataFrame, settings: Settings
) -> Finding:
    """Why no case has both a verdict and a label, and which rows to label where that would help."""
    usable = graded.drop_nulls("verdict").unique("case", keep="first", maintain_order=True)
    if usable.is_empty():
        return skipped("agreement", judge, scale, "The judge gave no usable verdict to compare with labels.")
    if usable["case"].is_in(table.labels["case"].implode()).any():
        missing = "The annotators are evenly split on every labelled case that the judge graded."
        advice = "Have one more annotator label those cases."
        return skipped("agreement", judge, scale, missing, advice, settings.next_step("label"))
    picked = _sample(table, usable, settings.seed)
    finding = skipped(
        "agreement",
        judge,
        scale,
        f"None of the judge's {counted(usable.height, 'graded case')} has a label, so nothing "
        "shows that it is right.",
        f"Label {counted(picked.height, 'case')} picked at random, without looking at the verdicts. "
        "Then audit again with --labels.",
        settings.next_step("label"),
    )
    finding.figures.append(
        Listing(
            title="Rows to label",
            caption="A random sample, spread over items, for labelling by other means than `voirdire label`.",
            columns=picked.columns,
            quotes_text=any(column in picked.columns for column in _OPENINGS.values()),
            rows=[[clipped(cell or "", 200) for cell in row] for row in picked.iter_rows()],
        )
    )
    return finding


def _sample(table: Table, usable: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Evenly spaced cases along a random order of items, so that every case has the same chance."""
    rng = np.random.default_rng(seed)
    cluster = usable["cluster"].to_numpy()
    order = np.lexsort((rng.random(cluster.size), rng.permutation(cluster.max() + 1)[cluster]))
    count = min(_TO_LABEL, cluster.size)
    places = ((np.arange(count) + rng.random()) * cluster.size / count).astype(int)
    cases = table.cases[usable["case"].gather(order[places]).sort()]
    cases = cases.with_columns(criterion=pl.coalesce("criterion", "criterion_id"))
    openings = [
        pl.Series(name, [clipped(render(cell), 60) for cell in cases[column]])
        for column, name in _OPENINGS.items()
        if cases[column].count()
    ]
    return cases.select(*openings, *(column for column in _IDENTITY if cases[column].count()))
