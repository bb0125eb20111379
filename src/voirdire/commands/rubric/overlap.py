"""The `rubric_match` finding: how much of a reference rubric a generated one covers, and what it adds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.checks.deciding import decide, items_to_settle
from voirdire.commands.rubric import words
from voirdire.commands.rubric.matching import Matching
from voirdire.findings import (
    Chart,
    Figure,
    Finding,
    Interval,
    Intervals,
    Listing,
    Metric,
    Point,
    Series,
    Status,
)
from voirdire.stats.estimate import Estimate, Floats, from_draws
from voirdire.stats.resampling import DRAWS, cluster_sums, draw_totals
from voirdire.table.rubric import Criterion


def rates(cells: Floats) -> dict[str, Floats]:
    """From rows of four counts: the reference's matched and missed, the generated matched and invented."""
    recall, precision = cells[:, 0] / cells[:, :2].sum(axis=1), cells[:, 2] / cells[:, 2:].sum(axis=1)
    both = recall + precision
    f1 = 2 * recall * precision / np.where(both > 0, both, 1)
    return {"recall": recall, "precision": precision, "hallucination": 1 - precision, "f1": f1}


def match_counts(matchings: Sequence[Matching], threshold: float | None = None) -> Floats:
    """The four counts of each item, at the matching's own cut or another."""
    rows = []
    for each in matchings:
        least = each.threshold if threshold is None else threshold
        found, kept = each.reference_score >= least, each.generated_score >= least
        rows.append([found.sum(), (~found).sum(), kept.sum(), (~kept).sum()])
    return np.array(rows, dtype=np.float64)


def _counts_by_criterion(only: Matching) -> Floats:
    """With one item, criteria are resampled. A matched one goes with its nearest in the reference."""
    found, kept = only.reference_score >= only.threshold, only.generated_score >= only.threshold
    cells = np.eye(4)[np.concatenate([np.where(found, 0, 1), np.where(kept, 2, 3)])]
    own = np.arange(len(found) + len(kept))
    clusters = np.concatenate([own[: len(found)], np.where(kept, only.generated_nearest, own[len(found) :])])
    return cluster_sums(cells, clusters)


def overlap(matchings: Sequence[Matching], seed: int = 0) -> dict[str, Estimate]:
    """The rates over all criteria of all items."""
    sums = _counts_by_criterion(matchings[0]) if len(matchings) == 1 else match_counts(matchings)
    totals, rng = sums.sum(axis=0), np.random.default_rng(seed)
    sizes = totals.reshape(2, 2).sum(axis=1)
    # One pseudo-item that matches wholly and one that matches nothing keep the interval from closing up.
    pseudo = np.tile(rng.standard_gamma(0.5, (DRAWS, 2)), 2) * np.repeat(np.maximum(1, sizes / len(sums)), 2)
    points, draws = rates(totals[None]), rates(draw_totals(sums, rng) + pseudo)
    rows = {"recall": sizes[0], "precision": sizes[1], "hallucination": sizes[1], "f1": sizes.sum()}
    return {
        name: from_draws(float(points[name][0]), draws[name], int(rows[name]), len(matchings))
        for name in points
    }


CHECK = "rubric_match"
CEILING = {"rubric": "ceiling"}

_MOST_ROWS = 2000
_NOTES = {
    "lexical": "The lexical matcher is weak: it misses paraphrases, and matches criteria that share words "
    "but not meaning. Matches are at a TF-IDF cosine of {threshold:g} or more.",
    "embeddings": "Matches are at an embedding cosine of {threshold:g} or more. Embeddings hardly see a negation "
    "or a changed number, so read the matches.",
    "model": "A model made the matches, and its accuracy is not known. Read them.",
}

Row = list[str | int | float | None]


@dataclass(frozen=True)
class Comparison:
    matcher: str
    matchings: Sequence[Matching]
    ceiling: Sequence[Matching] = ()  # a second human rubric against the same reference


def rubric_match(comparison: Comparison, threshold: float | None = None, seed: int = 0) -> Finding:
    matchings = comparison.matchings
    found = overlap(matchings, seed)
    ceiling = overlap(comparison.ceiling, seed) if comparison.ceiling else {}
    matched, missed, kept, invented = match_counts(matchings).sum(axis=0).astype(int).tolist()
    strict = Estimate(sum(each.one_to_one for each in matchings) / (matched + missed), n=matched + missed)
    against = f"; a second human rubric reaches F1 {ceiling['f1'].value:.2f}" if ceiling else ""
    weak = comparison.matcher == "lexical"
    f1 = found["f1"]
    return Finding(
        check=CHECK,
        status=Status.INFO if threshold is None else decide(f1, threshold, "above"),
        metric="f1",
        threshold=threshold,
        good=None if threshold is None else "above",
        more_items=None if threshold is None or f1.items == 1 else items_to_settle(f1, threshold, "above"),
        summary=f"The generated rubric covers {matched:,} of {words.criteria(matched + missed)} in the "
        f"reference, and {invented:,} of its own {kept + invented:,} match nothing there{against}.",
        advice=_advice(missed, invented, weak),
        notes=_notes(comparison),
        metrics=[
            *(Metric.of(name, estimate) for name, estimate in found.items()),
            Metric.of("recall_one_to_one", strict),
            *(Metric.of(name, estimate, CEILING) for name, estimate in ceiling.items()),
            *_granularity_metrics(matchings),
        ],
        figures=[
            _headline(found, ceiling),
            *([] if comparison.matcher == "model" else [_curve(comparison)]),
            *_listings(matchings),
            _granularity_listing(matchings),
            _categories(matchings),
        ],
    )


def _advice(missed: int, invented: int, weak: bool) -> str:
    if not missed and not invented:
        return ""
    steps = [
        *(["add the missed ones"] if missed else []),
        *(["drop the invented ones that the task does not call for"] if invented else []),
    ]
    doubt = (
        " Word matching is weak and misses paraphrases: confirm with --matcher embeddings." if weak else ""
    )
    return f"The report (--out DIR) lists the criteria: {', and '.join(steps)}.{doubt}"


def _notes(comparison: Comparison) -> list[str]:
    items = len(comparison.matchings)
    return [
        _NOTES[comparison.matcher].format(threshold=comparison.matchings[0].threshold),
        f"Intervals resample the {items:,} items."
        if items > 1
        else "There is one item, so intervals resample its criteria. They say nothing about other tasks.",
    ]


def _headline(found: dict[str, Estimate], ceiling: dict[str, Estimate]) -> Intervals:
    rows = [
        Interval(label=name + suffix, value=each[name].value, low=each[name].low, high=each[name].high)
        for name in found
        for suffix, each in (("", found), (", second human rubric", ceiling))
        if each
    ]
    return Intervals(title="Overlap with the reference", axis="share of criteria", rows=rows)


def _curve(comparison: Comparison) -> Chart:
    thresholds = [step / 20 for step in range(1, 20)]

    def series(matchings: Sequence[Matching], name: str, label: str) -> Series:
        values = rates(
            np.array([match_counts(matchings, threshold).sum(axis=0) for threshold in thresholds])
        )[name]
        return Series(
            name=label, joined=True, points=[Point(x=x, y=y) for x, y in zip(thresholds, values, strict=True)]
        )

    lines = [series(comparison.matchings, name, name) for name in ("f1", "recall", "precision")]
    if comparison.ceiling:
        lines.append(series(comparison.ceiling, "f1", "f1, second human rubric"))
    return Chart(
        title="Threshold curve",
        caption=f"The figures above use {comparison.matchings[0].threshold:g}; set another with --similarity. "
        "Where the curve is steep, they depend on that choice.",
        x_axis="similarity needed for a match",
        y_axis="share of criteria",
        series=lines,
    )


def _match_caveat(ours: Criterion, theirs: Criterion) -> str:
    if (words.is_negated(ours.text) != words.is_negated(theirs.text)) != (ours.weight * theirs.weight < 0):
        return "may be opposite"
    first, second = words.numbers(ours.text), words.numbers(theirs.text)
    return "numbers differ" if first - second and second - first else ""


def _listings(matchings: Sequence[Matching]) -> list[Figure]:
    missed: list[Row] = []
    invented: list[Row] = []
    matched: list[Row] = []
    for each in matchings:
        item, ours, theirs = each.pairing.item, each.pairing.generated, each.pairing.reference
        pairs: dict[tuple[int, int], float] = {}
        for index, (score, near) in enumerate(
            zip(each.reference_score.tolist(), each.reference_nearest, strict=True)
        ):
            if score >= each.threshold:
                pairs[int(near), index] = score
            else:
                missed.append(_unmatched(item, theirs[index], ours[near], score))
        for index, (score, near) in enumerate(
            zip(each.generated_score.tolist(), each.generated_nearest, strict=True)
        ):
            if score >= each.threshold:
                pairs[index, int(near)] = score
            else:
                invented.append(_unmatched(item, ours[index], theirs[near], score))
        matched += [
            [item, theirs[r].text, ours[g].text, round(score, 3), _match_caveat(ours[g], theirs[r])]
            for (g, r), score in pairs.items()
        ]
    unmatched = ["item", "criterion", "weight", "nearest", "similarity"]
    return [
        _listing("Missed", "Reference criteria that nothing matches.", unmatched, missed),
        _listing(
            "Invented", "Generated criteria that match nothing. Some may be sound.", unmatched, invented
        ),
        _listing("Matched", "", ["item", "reference", "generated", "similarity", "check"], matched),
    ]


def _unmatched(item: str | None, line: Criterion, nearest: Criterion, score: float) -> Row:
    return [item, line.text, line.weight, *([nearest.text, round(score, 3)] if score > 0 else [None, None])]


def _listing(title: str, caption: str, columns: list[str], rows: list[Row]) -> Listing:
    first = 0 if any(row[0] for row in rows) else 1
    if len(rows) > _MOST_ROWS:
        caption += f" The first {_MOST_ROWS:,} of {len(rows):,}."
    shown = [row[first:] for row in rows[:_MOST_ROWS]]
    return Listing(
        title=title, caption=caption.strip() if rows else "None.", columns=columns[first:], rows=shown
    )


def _criteria_by_rubric(matchings: Sequence[Matching]) -> dict[str, list[Sequence[Criterion]]]:
    return {side: [getattr(each.pairing, side) for each in matchings] for side in ("generated", "reference")}


def _granularity(items: Sequence[Sequence[Criterion]]) -> dict[str, float]:
    lines = [line for item in items for line in item]
    tops = [max(abs(line.importance) for line in item) for item in items]
    at_top = sum(abs(line.importance) == top for item, top in zip(items, tops, strict=True) for line in item)
    return {
        "criteria_per_item": len(lines) / len(items),
        "characters_per_criterion": sum(len(line.text) for line in lines) / len(lines),
        "mean_importance": sum(abs(line.importance) for line in lines) / len(lines),
        "top_importance_rate": at_top / len(lines),
        "penalty_rate": sum(line.weight < 0 for line in lines) / len(lines),
    }


def _granularity_metrics(matchings: Sequence[Matching]) -> list[Metric]:
    return [
        Metric(name=name, value=value, n=sum(map(len, items)), where={"rubric": side})
        for side, items in _criteria_by_rubric(matchings).items()
        for name, value in _granularity(items).items()
    ]


def _granularity_listing(matchings: Sequence[Matching]) -> Listing:
    ours, theirs = map(_granularity, _criteria_by_rubric(matchings).values())
    return Listing(
        title="Granularity and importance",
        caption="Importance is the weight as written, on each rubric's own scale. The top importance rate "
        "is the share of criteria that have their item's highest, which is 1 where all weights are equal.",
        columns=["measure", "generated", "reference"],
        rows=[[name.replace("_", " "), ours[name], theirs[name]] for name in ours],
    )


def _categories(matchings: Sequence[Matching]) -> Listing:
    # For each side: criteria, share of the weight, and criteria matched.
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 3)))
    names: dict[str, str] = {}
    for each in matchings:
        pairing = (
            (each.pairing.generated, each.generated_score),
            (each.pairing.reference, each.reference_score),
        )
        for side, (lines, scores) in enumerate(pairing):
            whole = sum(abs(line.weight) for line in lines) * len(matchings)
            for line, score in zip(lines, scores, strict=True):
                name = line.category or "(none)"
                sums[names.setdefault(name.casefold(), name)][side] += (
                    1,
                    abs(line.weight) / whole,
                    score >= each.threshold,
                )
    return Listing(
        title="Weight by category",
        caption="Each rubric's own categories. A weight is the mean share of an item's absolute weight.",
        columns=["category", "generated", "reference", "generated weight", "reference weight", "recall"],
        rows=[
            [
                name,
                int(ours[0]),
                int(theirs[0]),
                ours[1],
                theirs[1],
                theirs[2] / theirs[0] if theirs[0] else None,
            ]
            for name, (ours, theirs) in sorted(sums.items(), key=lambda named: (-named[1][1, 1], named[0]))
        ],
    )
