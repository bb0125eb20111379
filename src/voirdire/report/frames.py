"""A report's metrics and disagreements as polars frames."""

from collections.abc import Iterable

import polars as pl

from voirdire.checks.agreement.metrics import GRADED, against_labels
from voirdire.findings import Finding
from voirdire.table.scale import Scale
from voirdire.table.table import Table

_METRICS = {
    **dict.fromkeys(("check", "judge", "scale", "status", "metric", "where"), pl.String),
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
    "n": pl.Int64,
    "deciding": pl.Boolean,
}
_DISAGREEMENTS = {"case": pl.UInt32, **dict.fromkeys(("judge", "verdict", "label", "rationale"), pl.String)}


def metrics_frame(findings: Iterable[Finding]) -> pl.DataFrame:
    rows = [
        {
            **finding.model_dump(mode="json", include={"check", "judge", "scale", "status"}),
            **metric.model_dump(include={"value", "low", "high", "n"}),
            "metric": metric.name,
            "where": ", ".join(f"{column}={value}" for column, value in metric.where.items()) or None,
            "deciding": metric.name == finding.metric and not metric.where,
        }
        for finding in findings
        for metric in finding.metrics
    ]
    return pl.DataFrame(rows, schema=_METRICS)


def disagreements_frame(table: Table) -> pl.DataFrame:
    """Return the cases that `agreement` counts as errors, a row for each case and judge."""
    wrong = pl.DataFrame(
        [
            (case, judge, _spelled(verdict, scale), _spelled(label, scale), rationale)
            for judge, scale in table.judges_and_scales()
            for case, verdict, label, rationale in against_labels(
                table.graded(judge, scale).select(GRADED), scale
            )
            .filter(pl.col("miss") >= 0.5)
            .select("case", "verdict", "label", "rationale")
            .iter_rows()
        ],
        schema=_DISAGREEMENTS,
        orient="row",
    )
    columns = [c for c in table.cases.columns if table.has(c) and c not in wrong.columns]
    return table.attach(wrong, *columns).select("judge", *columns, "verdict", "label", "rationale")


def _spelled(value: float | None, scale: Scale) -> str | None:
    return None if value is None else scale.show(value)
