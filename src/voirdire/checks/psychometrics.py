"""Are the criteria reliable and distinct?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks import responses
from voirdire.checks.base import SIGNED, Check
from voirdire.checks.builders import measured, metrics_of, no_verdicts, sample_items, skipped
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Matrix, Metric, Status
from voirdire.spelling import option
from voirdire.stats import reliability
from voirdire.stats.agreement import agreement
from voirdire.stats.estimate import Floats, Ints, bonferroni_widen
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import clipped, counted

FEWEST_ITEMS = 5
FEWEST_RESPONSES = 10
MOST_RESPONSES = 20_000
_FEWEST_SYSTEMS = 3
# HTMT correlates every item with every other.
_MOST_ITEMS = 500
_MOST_CORRELATED = 1000
_RELIABILITY = ("alpha", "htmt", "cross_loading", "validity")
# From this correlation, with this lower end, two criteria get the same verdict and one of them adds nothing.
_SAME, _SURELY_SAME = 0.99, 0.9
# Noise in the labels is taken to leave at least this much of a true correlation, as errors on 18% of rows do.
_LEAST_RELIABILITY = 0.4
_MOST_PAIRS = 10


def psychometrics(table: Table, settings: Settings) -> list[Finding]:
    """How strongly the verdicts on shared criteria move together, and how steadily each ranks the systems."""
    findings = [_psychometrics(table, judge, scale, settings) for judge, scale in table.judges_and_scales()]
    return findings or no_verdicts(CHECK.id)


def _psychometrics(table: Table, judge: str, scale: Scale, settings: Settings) -> Finding:
    rows = responses.criteria_of(responses.by_response(table, judge, scale))
    shared = responses.shared_criteria(rows)
    if shared.height < 2:
        advice = ""
        if table.has("criterion_id") and not table.has("criterion"):
            advice = (
                "An id such as 1 or c1 holds within its item. If it is one criterion on all, add its text."
            )
        return skipped(CHECK.id, judge, scale, "It takes two or more criteria that most items share.", advice)
    if shared.height > _MOST_CORRELATED:
        too_many = f"It takes at most {_MOST_CORRELATED:,} shared criteria, and there are {shared.height:,}."
        return skipped(CHECK.id, judge, scale, too_many)
    notes: list[str] = []
    rows = rows.filter(pl.col("name").is_in(shared["name"].implode()))
    fits = pl.col("response").is_first_distinct().cum_sum() <= MOST_RESPONSES
    # Labels are few, and a sample of all the responses would lose most of them.
    labelled = sample_items(rows.drop_nulls("label_unit"), settings.seed, [], fits=fits)
    rows = sample_items(rows, settings.seed, notes, fits=fits)
    if (shared["weight"] < 0).any():
        notes.append("Penalties are turned round, so that high is good on every criterion.")
        rows, labelled = (
            each.with_columns(responses.penalties_reversed("unit", "label_unit")) for each in (rows, labelled)
        )

    verdicts, clusters = _complete(rows, shared["name"], "unit")
    if _too_few(clusters):
        missing = (
            f"Every criterion is graded on {counted(clusters.len(), 'response')} of "
            f"{counted(clusters.n_unique(), 'item')}; it takes {FEWEST_RESPONSES} responses of "
            f"{FEWEST_ITEMS} items."
        )
        return skipped(CHECK.id, judge, scale, missing)
    varies = np.ptp(verdicts, axis=0) > 0
    if varies.sum() < 2:
        return skipped(CHECK.id, judge, scale, "Fewer than two criteria ever change their verdict.")
    if dropped := rows["response"].n_unique() - clusters.len():
        notes.append(f"Left out for a missing or unusable verdict: {counted(dropped, 'response')}.")
    notes += [
        f'"{clipped(name, 60)}" never changes, and is left out.' for name in shared["name"].filter(~varies)
    ]

    names, verdicts = shared["name"].filter(varies), verdicts[:, varies]
    if settings.value_only:
        correlations = reliability.rank_correlations(verdicts)[np.triu_indices(len(names), 1)]
        metric = Metric(name="max_correlation", value=float(np.abs(correlations).max()), n=len(verdicts))
        return Finding(**measured(CHECK.id, judge, scale, metric.name), summary="", metrics=[metric])
    largest, pair = reliability.max_correlation(verdicts, clusters, settings.seed)
    mean = reliability.mean_correlation(verdicts, clusters, settings.seed)
    one, other = (f'"{clipped(names[index], 60)}"' for index in pair)
    shown = _closest(verdicts)
    if len(shown) < len(names):
        notes.append(f"The heat maps and reliability are for the {len(shown)} criteria in the closest pairs.")
    finding = Finding(
        **CHECK.decided(judge, scale, "max_correlation", largest, settings),
        summary=f"Of {len(names)} criteria on {counted(len(verdicts), 'response')}, {one} and {other} move "
        f"together most, at {largest.value:.2f} (0 is unrelated, 1 is the same).",
        notes=notes,
        metrics=metrics_of({"max_correlation": largest, "mean_correlation": mean}),
        figures=[_heat_map("Correlations between the judge's criteria", names, verdicts, shown)],
    )
    if finding.status != Status.PASS:
        finding.advice = (
            f"The judge may not tell {one} from {other}. Merge them, say how they differ, or grade each in a "
            "call of its own."
        )
    # A threshold of the user's own is a demand, whatever makes the criteria move together.
    if finding.status == Status.FAIL and CHECK.id not in settings.thresholds:
        _require_halo(finding, labelled, names, verdicts, clusters, settings.seed)
    _add_labels(finding, labelled, names, shown, settings.seed)
    _add_reliability(finding, table, rows, names.gather(shown), settings.seed)
    return finding


def _closest(verdicts: Floats) -> Ints:
    """Return the columns that correlate most with some other, as many as can be shown, in their order."""
    nearest = np.abs(reliability.rank_correlations(verdicts) - np.eye(verdicts.shape[1])).max(axis=0)
    return np.sort(np.argsort(-nearest, kind="stable")[: responses.MOST_CRITERIA])


def _require_halo(
    finding: Finding, rows: pl.DataFrame, names: pl.Series, verdicts: Floats, clusters: pl.Series, seed: int
) -> None:
    """Keep a fail only if some two criteria are shown to be closer in the verdicts than in truth."""
    assert finding.threshold is not None
    correlations = np.triu(reliability.rank_correlations(verdicts), 1)
    close = sorted(np.argwhere(correlations > finding.threshold).tolist(), key=lambda p: -correlations[*p])
    close, in_labels = close[:_MOST_PAIRS], []
    for pair in close:
        judged = agreement("spearman", verdicts[:, pair[0]], verdicts[:, pair[1]], clusters, seed=seed)
        labelled = _labelled_pair(rows, names.gather(pair), len(close), seed)
        in_labels.append(labelled)
        both = " and ".join(f'"{clipped(name, 60)}"' for name in names.gather(pair))
        same = (judged.value or 0) >= _SAME and (judged.low or 0) >= _SURELY_SAME
        if labelled is None:
            if same:
                finding.summary += f" {both} get the same verdict, so one of them adds nothing."
                return
        elif (judged.low or 0) > finding.threshold and labelled.high < finding.threshold * (
            1 if same else labelled.reliability
        ):
            finding.summary += f" In the labels, {both} correlate only {labelled.value:z.2f}."
            return
    finding.status = Status.INCONCLUSIVE
    if not close:
        finding.summary += " That is no fail: they are opposites, which the judge does tell apart."
        finding.advice = "If one is the reverse of the other, drop it, or give it a negative weight."
    elif in_labels[0] is None:
        finding.summary += " That is no fail: they may really go together, which only labels can show."
        finding.advice = (
            "Label both criteria on the same responses. If you know that they are distinct, make this a fail "
            f"with {option('thresholds', {CHECK.id: finding.threshold})}."
        )
    else:
        finding.summary += (
            f" That is no fail: in the labels it is {in_labels[0].value:z.2f}, so allowing for noise they "
            "may really go together."
        )
        finding.advice = "If the two ask the same, merge them. If not, add responses that meet only one."


@dataclass(frozen=True)
class _LabelledPair:
    """Two criteria's correlation in the labels, and the share of a true one that their noise would leave."""

    value: float
    high: float
    reliability: float


def _labelled_pair(rows: pl.DataFrame, names: pl.Series, pairs: int, seed: int) -> _LabelledPair | None:
    rows = rows.drop_nulls(["unit", "label_unit"])
    labels, clusters = _complete(rows, names, "label_unit")
    if _too_few(clusters) or not np.ptp(labels, axis=0).all():
        return None
    found = bonferroni_widen(agreement("spearman", labels[:, 0], labels[:, 1], clusters, seed=seed), pairs)
    if found.value is None or found.high is None:
        return None
    verdicts, _ = _complete(rows, names, "unit")
    # If the judge were perfect, all of its disagreement with the labels would be their noise.
    with_judge = np.diag(reliability.rank_correlations(np.hstack([verdicts, labels])), 2)
    return _LabelledPair(
        found.value, found.high, max(float(np.nan_to_num(with_judge).clip(0).prod()), _LEAST_RELIABILITY)
    )


def _complete(rows: pl.DataFrame, names: pl.Series, column: str) -> tuple[Floats, pl.Series]:
    """Responses × criteria, for the responses that have them all, and those responses' clusters."""
    first_rows = rows.unique("response", keep="first", maintain_order=True)
    grid = responses.response_matrix(rows, first_rows["response"], names, column)
    whole = np.isnan(grid).sum(axis=1) == 0
    return grid[whole], first_rows["cluster"].filter(whole)


def _too_few(clusters: pl.Series) -> bool:
    return clusters.n_unique() < FEWEST_ITEMS or clusters.len() < FEWEST_RESPONSES


def _heat_map(title: str, names: pl.Series, columns: Floats, shown: Ints) -> Matrix:
    names, columns = names.gather(shown), columns[:, shown]
    return Matrix(
        title=title,
        caption=f"Rank correlation over {counted(len(columns), 'response')}.",
        shows="correlations",
        rows=names.to_list(),
        columns=names.to_list(),
        values=reliability.rank_correlations(columns).round(4).tolist(),
    )


def _add_labels(finding: Finding, rows: pl.DataFrame, names: pl.Series, shown: Ints, seed: int) -> None:
    """The labels' own correlations. What the judge has beyond them is its halo."""
    labels, clusters = _complete(rows, names, "label_unit")
    if _too_few(clusters) or (varies := np.ptp(labels, axis=0) > 0).sum() < 2:
        return
    mean = reliability.mean_correlation(labels, clusters, seed)
    largest, _ = reliability.max_correlation(labels[:, varies], clusters, seed)
    finding.metrics += metrics_of({"label_max_correlation": largest, "label_mean_correlation": mean})
    finding.figures.append(_heat_map("Correlations between the labels' criteria", names, labels, shown))
    finding.notes.append(
        f"The judge's criteria correlate {finding.metrics[1].value:.2f} on average, and the labels' "
        f"{mean.value:.2f}. An excess suggests that one impression colours every criterion, though noise "
        "also lowers the labels'."
    )


def _add_reliability(finding: Finding, table: Table, rows: pl.DataFrame, names: pl.Series, seed: int) -> None:
    rows = rows.filter(pl.col("name").is_in(names.implode()))
    scores = _by_system_and_item(table, rows, names, seed)
    if scores is None:
        finding.metrics += [Metric(name=name, value=None) for name in _RELIABILITY]
        finding.notes.append(f"Reliability takes {_FEWEST_SYSTEMS} or more systems graded on the same items.")
        return
    found = reliability.reliability(scores)
    unusable = dict(rows.group_by("name").agg(pl.col("unit").is_null().mean()).iter_rows())
    validity = found.validity(np.array([unusable[name] for name in names]))
    systems = len(scores)
    for metric, values in zip(
        _RELIABILITY, (found.alpha, found.htmt, found.cross_loading, validity), strict=True
    ):
        defined = values[np.isfinite(values)]
        finding.metrics.append(Metric(name=metric, value=defined.mean() if defined.size else None, n=systems))
        finding.metrics += [
            Metric(name=metric, value=value, n=systems, where={"criterion": name})
            for name, value in zip(names, values, strict=True)
        ]
    finding.notes.append(
        f"Alpha, HTMT, cross-loading and validity rest on {systems:,} systems and "
        f"{counted(scores.shape[1], 'item')} with no gaps. They have no intervals, and few systems make "
        "them rough."
    )


def _by_system_and_item(table: Table, rows: pl.DataFrame, names: pl.Series, seed: int) -> Floats | None:
    """Systems × items × criteria: the systems that have most items, on the items that all of those have."""
    rows = responses.by_system(table, rows, "unit").drop_nulls("unit")
    if rows["system"].n_unique() < _FEWEST_SYSTEMS:
        return None
    rows = sample_items(rows, seed, [], fits=pl.col("cluster").is_first_distinct().cum_sum() <= _MOST_ITEMS)
    means = rows.group_by("system", "cluster", "name").agg(pl.col("unit").mean())
    indices = means.select(
        pl.col("system", "cluster").rank("dense") - 1, pl.col("name").replace_strict(names, range(len(names)))
    )
    system, item, name = indices.cast(pl.Int64).to_numpy().T
    if (system.max() + 1) * (item.max() + 1) > 2 * means.height:  # mostly gaps
        return None
    scores = np.full((system.max() + 1, item.max() + 1, len(names)), np.nan)
    scores[system, item, name] = means["unit"].to_numpy()
    whole = np.isnan(scores).sum(axis=2) == 0
    systems = whole.mean(axis=1) > 0.5
    items = whole[systems].all(axis=0)
    return scores[systems][:, items] if systems.sum() >= _FEWEST_SYSTEMS and items.sum() >= 2 else None


CHECK = Check(
    id="psychometrics",
    question="Are the criteria reliable and distinct?",
    promise="tell the criteria apart",
    good="below",
    threshold=0.85,
    threshold_range=SIGNED,
    metric_names={
        "alpha": "Reliability (Cronbach's alpha)",
        "cross_loading": "Own loading over the largest other",
        "htmt": "Overlap between criteria (HTMT)",
        "label_max_correlation": "Highest correlation in the labels",
        "label_mean_correlation": "Mean correlation in the labels",
        "max_correlation": "Highest correlation of two criteria",
        "mean_correlation": "Mean correlation between criteria",
    },
    run=psychometrics,
)
