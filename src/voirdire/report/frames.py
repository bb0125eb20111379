"""A report's metrics and disagreements as polars frames."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from voirdire.findings import Finding
from voirdire.report.cases.finders import compared
from voirdire.report.cases.lists import CaseList, Kind, joined
from voirdire.table.scale import BINARY
from voirdire.table.table import Table

_METRICS = {
    **dict.fromkeys(("check", "judge", "scale", "status", "metric", "where"), pl.String),
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
    "n": pl.Int64,
    "deciding": pl.Boolean,
}
_DISAGREEMENTS = {
    "case": pl.UInt32,
    **dict.fromkeys(("verdict", "label", "rationale", "error_kind"), pl.String),
}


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
    lists = [wrong for pair in table.judges_and_scales() for wrong in compared(table, *pair)[:1]]
    lists = [replace(each, rows=table.shown(each.rows)) for each in lists]
    none = pl.DataFrame(schema=_DISAGREEMENTS)
    return joined(lists or [CaseList(Kind.DISAGREEMENT, "agreement", "", BINARY, table.cases, none)])
