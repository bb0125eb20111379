"""Where the judge is weak: agreement slice by slice."""

from collections.abc import Iterator

import polars as pl

from voirdire.checks import slices
from voirdire.checks.agreement.rows import DECIDING, against_labels, measures
from voirdire.checks.agreement.wording import NAMES
from voirdire.checks.catalog import Settings
from voirdire.checks.composing import metrics_of
from voirdire.findings import Finding
from voirdire.table.scale import Scale
from voirdire.table.schema import Null, null_reason
from voirdire.table.table import Table
from voirdire.text import counted

_IN_SLICES = {
    "binary": ("balanced_accuracy", "accuracy", "leniency"),
    "numeric": ("spearman", "mae", "leniency"),
    "pair": ("accuracy",),
}
# Smaller gaps between a slice and the whole are not worth a note, however certain.
_NOTABLE = 0.05
_MOST_NAMED = 3


def add_slices(finding: Finding, table: Table, rows: pl.DataFrame, scale: Scale, settings: Settings) -> None:
    """Add each slice's metrics, and name the slices that are worse than chance variation explains."""
    name, found = DECIDING[scale.kind], []
    for part in _slices(finding, table, rows, scale, settings):
        estimates = measures(part.rows, scale, settings.seed, _IN_SLICES[scale.kind])
        finding.metrics += metrics_of(estimates, part.where)
        if estimates[name].value is not None:
            found.append((part, estimates[name]))
    whole = finding.get(name)
    if whole is None or whole.value is None or not found:
        return
    weak = slices.clearly_below(found, whole.value, _NOTABLE)
    finding.notes += [
        f"Weak spot: {part} has {NAMES[scale.kind]} {estimate.value:.2f} on "
        f"{counted(estimate.n, 'case')}, against {whole.value:.2f} overall."
        for part, estimate in weak[:_MOST_NAMED]
    ]
    if len(weak) > _MOST_NAMED:
        finding.notes.append(
            f"Also clearly below the whole: {counted(len(weak) - _MOST_NAMED, 'more slice')}."
        )
    if weak and scale.kind == "numeric":
        finding.notes.append(
            "A slice whose responses are of like quality has a low correlation even for a good judge; "
            "compare its `mae` too."
        )
    if not weak:
        finding.notes.append(
            f"No slice is clearly below the whole, allowing for the {len(found):,} looked at."
        )


def _slices(
    finding: Finding, table: Table, rows: pl.DataFrame, scale: Scale, settings: Settings
) -> Iterator[slices.Slice]:
    for column in dict.fromkeys((*slices.STANDARD, *settings.by)):
        if table.has(column) or (column in slices.STANDARD and column not in table.verdicts.columns):
            yield from slices.slices(table, rows, [column], finding.notes)
        elif column in table.verdicts.columns:
            apart = _by_verdict_column(table, finding.judge, scale, column)
            yield from slices.cut(apart, column, apart["value"], finding.notes)
        elif column in table.labels.columns and column != "annotator":
            firsts = table.labels.group_by("case").agg(value=pl.col(column).drop_nulls().first())
            values = rows.join(firsts, on="case", how="left", maintain_order="left")["value"]
            yield from slices.cut(rows, column, values, finding.notes)
        elif column != "annotator":
            finding.notes.append(f'No row has a value in "{column}", so it gives no slices.')


def _by_verdict_column(table: Table, judge: str | None, scale: Scale, column: str) -> pl.DataFrame:
    """Compared rows for each `value` of a column that may differ between the trials of one case."""
    asked = table.verdicts.filter(pl.col("judge") == judge, null_reason().ne_missing(str(Null.NOT_ASKED)))
    means = asked.group_by("case", "order", pl.col(column).alias("value"), maintain_order=True).agg(
        pl.col("verdict").mean(), rationale=pl.lit(None, pl.String)
    )
    means = table.attach(means, "cluster", "scale").filter(pl.col("scale") == str(scale))
    return against_labels(means.join(table.consensus, on="case", maintain_order="left"), scale, ["value"])
