"""Agreement broken down: by slice, against single annotators, and against other judges."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import polars as pl

from voirdire.checks import slices
from voirdire.checks.agreement.baseline import within_groups
from voirdire.checks.agreement.metrics import (
    DECIDING,
    DECIDING_NAMES,
    against_labels,
    agreement_metrics,
    miss,
    paired_difference,
)
from voirdire.checks.builders import metrics_of
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Metric, Status
from voirdire.stats import agreement as stats
from voirdire.stats.estimate import Estimate, bonferroni_widen, negated
from voirdire.stats.resampling import rate
from voirdire.table.indexing import is_ascending, with_matching
from voirdire.table.scale import Scale
from voirdire.table.schema import is_abstention, was_asked
from voirdire.table.table import Table
from voirdire.text import clipped, counted, quoted

_IN_SLICES = {
    "binary": ("balanced_accuracy", "accuracy", "leniency"),
    "numeric": ("spearman", "mae", "leniency"),
    "pair": ("accuracy",),
}
# Smaller gaps between a slice and the whole are not worth a note, however certain.
_NOTABLE = 0.05
_MOST_NAMED = 3
# Fewer items with several labels than this say too little about the annotators to excuse a judge.
_FEWEST_ITEMS = 10
# A judge further behind the annotators than this is not their equal, however wide the interval.
_MOST_BEHIND = 0.10
# Pairs of judges grow with the square, so past this many each judge meets only the best ones.
_MOST_RIVALS = 12


def add_slices(finding: Finding, table: Table, rows: pl.DataFrame, scale: Scale, settings: Settings) -> None:
    """Add each slice's metrics, and name the slices that are worse than chance variation explains."""
    name, found = DECIDING[scale.kind], []
    for part in _slices(finding, table, rows, scale, settings):
        estimates = agreement_metrics(part.rows, scale, settings.seed, _IN_SLICES[scale.kind])
        finding.metrics += metrics_of(estimates, part.where)
        estimate = estimates[name]
        if scale.kind == "numeric" and estimate.value is None and part.rows["label"].n_unique() > 1:
            # One score for the whole slice has no rank correlation, and must not escape for that.
            (estimate,) = agreement_metrics(part.rows, scale, settings.seed, ["quadratic_kappa"]).values()
        if estimate.value is not None:
            found.append((part, estimate))
    whole = finding.get(name)
    if whole is None or whole.value is None or not found:
        return
    weak = slices.clearly_below(found, whole.value, _NOTABLE)
    _add_weak_criteria(finding, weak)
    finding.notes += [
        f"Weak spot: {part} has {DECIDING_NAMES[scale.kind]} {estimate.value:.2f} on "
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


def _add_weak_criteria(finding: Finding, weak: list[tuple[slices.Slice, Estimate]]) -> None:
    """Name in the summary the criteria that are clearly below the whole, and below the threshold too."""
    named = [
        f"{quoted(part.value)} ({estimate.value:z.2f})"
        for part, estimate in weak
        if part.column == "criterion" and (estimate.value or 0) < (finding.threshold or 0)
    ]
    if named:
        more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        finding.summary += f" It is weak on {', '.join(named[:_MOST_NAMED])}{more}."
        finding.metrics.append(Metric(name="weak_criteria", value=len(named)))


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
    asked = table.verdicts.filter(pl.col("judge") == judge, was_asked())
    means = asked.group_by("case", "order", pl.col(column).alias("value"), maintain_order=True).agg(
        pl.col("verdict").mean(), is_abstention().all().alias("abstained"), rationale=pl.lit(None, pl.String)
    )
    means = table.attach(means, "cluster", "scale").filter(pl.col("scale") == str(scale))
    return against_labels(means.join(table.consensus, on="case", maintain_order="left"), scale, ["value"])


def add_annotators(
    finding: Finding, table: Table, graded: pl.DataFrame, scale: Scale, settings: Settings
) -> None:
    """Set the judge against single annotators, and excuse it where they match each other no better."""
    votes = _votes(table, graded, scale)
    finding.metrics += _vote_accuracy(votes, scale, settings.seed, finding.notes)
    votes = votes.clear() if is_ascending(votes["case"]) else votes.filter(pl.col("case").is_duplicated())
    if votes.is_empty():
        finding.metrics.append(Metric(name="annotator_agreement", value=None))
        return
    annotators, lead = _annotator_ceiling(votes, scale, settings.seed)
    finding.metrics += metrics_of({"annotator_agreement": annotators, "lead_over_annotators": lead})
    if annotators.value is None or lead.value is None:
        return
    finding.notes.append(
        f"One annotator matches the others at {annotators.value:.2f} ({DECIDING_NAMES[scale.kind]}); "
        f"the judge, in that annotator's place, reaches {annotators.value + lead.value:.2f}."
    )
    noisy = annotators.value < (finding.threshold or 0) and annotators.items >= _FEWEST_ITEMS
    as_good = lead.high is not None and lead.high >= 0 and lead.value >= -_MOST_BEHIND
    if finding.status != Status.PASS and noisy and as_good:
        finding.status, finding.more_items = Status.INCONCLUSIVE, None
        finding.summary = f"{finding.summary.removesuffix('.')}; the annotators match each other no better."
        finding.advice = (
            "The labels are too noisy to judge the judge by. Make the criteria more exact where the "
            "annotators differ, or have more of them label each case."
        )
        finding.next_step = settings.next_step("label", annotator=None)


def annotators_within(
    table: Table, graded: pl.DataFrame, groups: pl.Series, scale: Scale, seed: int
) -> Estimate:
    """Estimate how well one annotator matches the others within the `groups` of cases."""
    if is_ascending(table.labels["case"]):
        return Estimate(None)
    votes = _votes(table, graded, scale).filter(pl.col("case").is_duplicated())
    if votes["cluster"].n_unique() < _FEWEST_ITEMS:
        return Estimate(None)
    rows = votes.with_columns(groups.gather(votes["case"]), verdict="vote", label=_other_votes())
    return within_groups(rows, scale, seed)


def _other_votes() -> pl.Expr:
    """The mean of the other votes on a vote's case."""
    vote = pl.col("vote")
    return ((vote.sum().over("case") - vote) / (pl.len().over("case") - 1)).round(9)


def _votes(table: Table, graded: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """Each annotator's `vote` beside the judge's usable verdict, also on cases where the annotators split."""
    verdict = pl.col("verdict").sign() if scale.kind == "pair" else pl.col("verdict")
    verdicts = graded.select("case", verdict).drop_nulls("verdict")
    verdicts = verdicts if is_ascending(verdicts["case"]) else verdicts.group_by("case").mean()
    votes = table.labels.select("case", "annotator", vote="label")
    votes = with_matching(votes, verdicts, "case").drop_nulls("verdict")
    chance = table.consensus.select("case", weight=1 / pl.col("label_probability").fill_null(1))
    return table.attach(with_matching(votes, chance, "case"), "cluster")


def _vote_accuracy(votes: pl.DataFrame, scale: Scale, seed: int, notes: list[str]) -> list[Metric]:
    """The share of single labels that the judge matches: in all, without ties, and for each annotator."""
    if scale.kind == "numeric":
        if scale.high - scale.low < 2 or (votes["vote"] % 1 != 0).any():
            return []
        # The verdict is rounded to a whole score; one halfway between two counts half for each.
        hit = ((0.5 - (pl.col("verdict") - pl.col("vote")).abs()).round(9).sign() + 1) / 2
    else:
        hit = 1 - miss(pl.col("verdict"), pl.col("vote"), scale)
    votes = votes.with_columns(hit=hit)
    parts: list[tuple[dict[str, str], pl.DataFrame]] = [({}, votes)]
    decisive = votes.filter(pl.col("verdict") != 0, pl.col("vote") != 0)
    if scale.kind == "pair" and decisive.height < votes.height:
        parts.append(({"ties": "excluded"}, decisive))
    parts += [(part.where, part.rows) for part in slices.cut(votes, "annotator", votes["annotator"], notes)]
    return [
        Metric.of(
            "vote_accuracy", rate(rows["hit"], rows["cluster"], weights=rows["weight"], seed=seed), where
        )
        for where, rows in parts
    ]


def _annotator_ceiling(votes: pl.DataFrame, scale: Scale, seed: int) -> tuple[Estimate, Estimate]:
    """Return how well one annotator matches the others, and the lead of the judge in that one's place.

    Each vote is held out, and both it and the judge's verdict are compared with the case's other votes.
    """
    vote, others = pl.col("vote"), pl.len().over("case") - 1
    if scale.kind == "pair":
        like_judge = (vote.sign() == pl.col("verdict").sign()).cast(pl.Float64)
        rows = votes.with_columns(
            miss=1 - (like_judge.sum().over("case") - like_judge) / others,
            other_miss=1 - (pl.len().over("case", vote.sign().cast(pl.Int8)) - 1) / others,
        )
        held_out = rows.with_columns(miss="other_miss")
    else:
        rows = votes.with_columns(label=_other_votes(), other_verdict=vote)
        held_out = rows.with_columns(verdict=vote)
    (annotators,) = agreement_metrics(held_out, scale, seed, [DECIDING[scale.kind]]).values()
    return annotators, paired_difference(rows, scale, seed)


def add_rivals(
    findings: Mapping[str, Finding], rows: Mapping[str, pl.DataFrame], scale: Scale, seed: int
) -> None:
    """Give each judge's finding its `difference` from, and `error_overlap` with, the other judges."""
    best = sorted(findings, key=lambda judge: -(findings[judge].metrics[0].value or 0))[:_MOST_RIVALS]
    leads: dict[str, dict[str, Estimate]] = {judge: {} for judge in findings}
    for one, other in combinations(findings, 2):
        if one not in best and other not in best:
            continue
        theirs = rows[other].select("case", other_verdict="verdict", other_miss="miss")
        both = rows[one].join(theirs, on="case", maintain_order="left")
        if both.is_empty():
            continue
        lead = paired_difference(both, scale, seed)
        overlap = stats.error_overlap(
            both["miss"], both["other_miss"], both["cluster"], weights=both["weight"], seed=seed
        )
        for judge, rival, estimate in ((one, other, lead), (other, one, negated(lead))):
            leads[judge][rival] = estimate
            findings[judge].metrics += [
                Metric.of("difference", estimate, {"versus": rival}),
                Metric.of("error_overlap", overlap, {"versus": rival}),
            ]
    for judge, finding in findings.items():
        finding.notes += _standing(leads[judge])
        if judge not in best:
            finding.notes.append(f"It is compared with the {_MOST_RIVALS} judges that agree best.")


def _standing(leads: Mapping[str, Estimate]) -> list[str]:
    groups: dict[str, list[str]] = {"better than": [], "worse than": [], "not clearly different from": []}
    for rival, lead in leads.items():
        wide = bonferroni_widen(lead, len(leads))
        if wide.low is not None and wide.high is not None:
            standing = "better than" if wide.low > 0 else "worse than" if wide.high < 0 else None
            groups[standing or "not clearly different from"].append(clipped(rival, 60))
    said = "; ".join(f"{standing} {', '.join(rivals)}" for standing, rivals in groups.items() if rivals)
    return [f"On the cases that both graded, it is {said}."] if said else []
