"""How many independent votes several judges, or the members of a panel, are worth."""

from collections.abc import Mapping

import polars as pl

from voirdire.checks.agreement.metrics import miss, wrong_verdict
from voirdire.findings import Finding, Metric
from voirdire.stats.raters import effective_votes
from voirdire.table.scale import Scale, read_by_scale
from voirdire.table.schema import MEMBER_VERDICTS, has_values, is_abstention, was_asked
from voirdire.table.table import Table

_FEWEST_CASES = 10


def add_effective_votes(findings: Mapping[str, Finding], table: Table, scale: Scale, seed: int) -> None:
    """Give a panel's finding what its members are worth, and the other judges what they are together."""
    panels = _members_votes(table, scale)
    for judge in panels.keys() & findings.keys():
        _add([findings[judge]], "members", panels[judge], table, scale, seed)
    findings = {judge: finding for judge, finding in findings.items() if judge not in panels}
    if len(findings) < 2:
        return
    asked = table.verdicts.select("case", "verdict", "error", voter="judge").filter(
        pl.col("voter").is_in(list(findings)), was_asked(), ~is_abstention()
    )
    _add(list(findings.values()), "judges", asked, table, scale, seed)


def _members_votes(table: Table, scale: Scale) -> dict[str, pl.DataFrame]:
    """Return for each panel its members' verdicts, where the table kept them and they are on that scale."""
    if not has_values(table.verdicts, MEMBER_VERDICTS):
        return {}
    rows = table.verdicts.select("case", "judge", said=pl.col(MEMBER_VERDICTS).str.split("; ")).drop_nulls()
    rows = table.attach(rows, "scale").filter(scale=str(scale))
    rows = rows.with_columns(voter=pl.int_ranges(pl.col("said").list.len())).explode("said", "voter")
    rows = rows.with_columns(verdict=read_by_scale(rows, "said"))
    is_read = (pl.col("verdict").is_not_null() | (pl.col("said") == "null")).all().over("judge")
    parts = rows.filter(is_read).partition_by("judge", as_dict=True)
    return {str(judge): part for (judge,), part in parts.items()}


def _add(
    findings: list[Finding], who: str, votes: pl.DataFrame, table: Table, scale: Scale, seed: int
) -> None:
    """`votes` has a `verdict` for each `case` and `voter`, or several. A null one is an error."""
    labels = table.attach(table.consensus.select("case", "label").drop_nulls(), "scale")
    labels = labels.filter(scale=str(scale)).select("case", "label", wrong=wrong_verdict(scale))
    verdict = pl.col("verdict").sign() if scale.kind == "pair" else pl.col("verdict")
    rows = votes.join(labels, on="case", how="semi").group_by("case", "voter").agg(verdict.mean())
    voters = rows["voter"].n_unique()
    rows = rows.filter(pl.len().over("case") == voters).join(labels, on="case").sort("case", "voter")
    if voters < 2 or rows.height < _FEWEST_CASES * voters:
        return
    errors = rows.select(miss(pl.col("verdict").fill_null(pl.col("wrong")), pl.col("label"), scale))
    clusters = table.clusters.gather(rows["case"].gather_every(voters))
    worth = effective_votes(errors.to_numpy().reshape(-1, voters), clusters, seed)
    for finding in findings:
        finding.metrics.append(Metric.of("effective_votes", worth))
        if worth.value is not None:
            finding.notes.append(
                f"Going by the errors that they share, the {voters:,} {who} are worth "
                f"{worth.value:.1f} independent votes."
            )
