"""The `rubric_match` finding: how much of a reference rubric a generated one covers, and what it adds."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from voirdire.checks.builders import decide, items_to_settle, metrics_of
from voirdire.commands.rubric import words
from voirdire.commands.rubric.matching import Matching
from voirdire.findings import Chart, Finding, Interval, Intervals, Listing, Metric, Point, Series, Status
from voirdire.spelling import option
from voirdire.stats.estimate import Estimate, Floats, percentile_interval
from voirdire.stats.resampling import bootstrap_with_prior, cluster_sums
from voirdire.table.rubric import Criterion

CHECK = "rubric_match"
_GENERATED, _REFERENCE, CEILING = ({"rubric": side} for side in ("generated", "reference", "ceiling"))

_SECOND = ", second human rubric"
_NOTES = {
    "lexical": "The lexical matcher is weak: it misses paraphrases, and matches criteria that share words "
    "but not meaning. Matches are at a TF-IDF cosine of {threshold:g} or more.",
    "embeddings": "Matches are at an embedding cosine of {threshold:g} or more. Embeddings hardly see a "
    "negation or a changed number, so read the matches.",
    "model": "A model made the matches, and its accuracy is not known. Read them.",
}

Row = list[str | int | float | None]


def _rates(cells: Floats) -> dict[str, Floats]:
    """Compute the rates from rows of four counts: reference matched, missed, generated matched, invented."""
    recall, precision = cells[:, 0] / cells[:, :2].sum(axis=1), cells[:, 2] / cells[:, 2:].sum(axis=1)
    both = recall + precision
    f1 = 2 * recall * precision / np.where(both > 0, both, 1)
    return {"recall": recall, "precision": precision, "hallucination": 1 - precision, "f1": f1}


def _match_counts(matchings: Sequence[Matching], threshold: float | None = None) -> Floats:
    """Return each item's four counts, at the matching's own threshold or another."""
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
    """Estimate recall, precision, hallucination and F1, pooled over all items' criteria."""
    sums = _counts_by_criterion(matchings[0]) if len(matchings) == 1 else _match_counts(matchings)
    totals = sums.sum(axis=0)
    sizes = totals.reshape(2, 2).sum(axis=1)
    # One pseudo-item that matches wholly and one that matches nothing keep the interval from closing up.
    pseudo = np.tile(np.eye(2), 2) * np.repeat(np.maximum(1, sizes / len(sums)), 2)
    points, draws = _rates(totals[None]), _rates(bootstrap_with_prior(sums, pseudo, seed))
    rows = {"recall": sizes[0], "precision": sizes[1], "hallucination": sizes[1], "f1": sizes.sum()}
    return {
        name: percentile_interval(float(points[name][0]), draws[name], int(rows[name]), len(matchings))
        for name in points
    }


def rubric_match(
    matcher: str,
    matchings: Sequence[Matching],
    second: Sequence[Matching] = (),
    threshold: float | None = None,
    seed: int = 0,
) -> Finding:
    """Build the finding. `second` matches a second human rubric with the reference, as a ceiling."""
    found = overlap(matchings, seed)
    ceiling = overlap(second, seed) if second else {}
    matched, missed, kept, invented = _match_counts(matchings).sum(axis=0).astype(int).tolist()
    strict = Estimate(sum(each.one_to_one for each in matchings) / (matched + missed), n=matched + missed)
    against = f"; a second human rubric reaches F1 {ceiling['f1'].value:.2f}" if ceiling else ""
    ours = _granularity([each.pairing.generated for each in matchings])
    theirs = _granularity([each.pairing.reference for each in matchings])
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
        advice=_advice(missed, invented, matcher),
        notes=[
            _NOTES[matcher].format(threshold=matchings[0].threshold),
            f"Intervals resample the {len(matchings):,} items."
            if len(matchings) > 1
            else "There is one item, so intervals resample its criteria. They say nothing about other tasks.",
        ],
        metrics=[
            *metrics_of(found),
            Metric.of("recall_one_to_one", strict),
            *metrics_of(ceiling, CEILING),
            *(Metric(name=name, value=ours[name], n=kept + invented, where=_GENERATED) for name in ours),
            *(Metric(name=name, value=theirs[name], n=matched + missed, where=_REFERENCE) for name in theirs),
        ],
        figures=[
            _headline(found, ceiling),
            *([] if matcher == "model" else [_threshold_curve(matchings, second)]),
            *_listings(matchings),
            _granularity_listing(ours, theirs),
            _categories(matchings),
        ],
    )


def _advice(missed: int, invented: int, matcher: str) -> str:
    steps = {
        "add the missed ones": missed,
        "drop the invented ones that the task does not call for": invented,
    }
    needed = ", and ".join(step for step, count in steps.items() if count)
    advice = f"The report ({option('out', 'DIR')}) lists the criteria: {needed}."
    if matcher == "lexical":
        better = option("matcher", "embeddings")
        advice += f" Word matching is weak and misses paraphrases: confirm with {better}."
    return advice if needed else ""


def _headline(found: dict[str, Estimate], ceiling: dict[str, Estimate]) -> Intervals:
    rows = [
        Interval(label=name + suffix, value=each[name].value, low=each[name].low, high=each[name].high)
        for name in found
        for suffix, each in (("", found), (_SECOND, ceiling))
        if each
    ]
    return Intervals(title="Overlap with the reference", axis="share of criteria", rows=rows)


def _threshold_curve(matchings: Sequence[Matching], second: Sequence[Matching]) -> Chart:
    thresholds = [step / 20 for step in range(1, 20)]
    series = []
    for part, names, suffix in ((matchings, ("f1", "recall", "precision"), ""), (second, ("f1",), _SECOND)):
        if part:
            values = _rates(np.array([_match_counts(part, each).sum(axis=0) for each in thresholds]))
            for name in names:
                points = [Point(x=x, y=y) for x, y in zip(thresholds, values[name], strict=True)]
                series.append(Series(name=name + suffix, joined=True, points=points))
    return Chart(
        title="Threshold curve",
        caption=f"The figures above use {matchings[0].threshold:g}; set another with {option('similarity')}. "
        "Where the curve is steep, they depend on that choice.",
        x_axis="similarity needed for a match",
        y_axis="share of criteria",
        series=series,
    )


def _match_caveat(ours: Criterion, theirs: Criterion) -> str:
    if (words.is_negated(ours.text) != words.is_negated(theirs.text)) != (ours.weight * theirs.weight < 0):
        return "may be opposite"
    first, second = words.numbers(ours.text), words.numbers(theirs.text)
    return "numbers differ" if first - second and second - first else ""


def _listings(matchings: Sequence[Matching]) -> list[Listing]:
    missed: list[Row] = []
    invented: list[Row] = []
    matched: list[Row] = []
    for each in matchings:
        item, ours, theirs = each.pairing.item, each.pairing.generated, each.pairing.reference
        pairs: dict[tuple[int, int], float] = {}
        for index, near in enumerate(each.reference_nearest.tolist()):
            if (score := float(each.reference_score[index])) >= each.threshold:
                pairs[near, index] = score
            else:
                missed.append(_unmatched(item, theirs[index], ours[near], score))
        for index, near in enumerate(each.generated_nearest.tolist()):
            if (score := float(each.generated_score[index])) >= each.threshold:
                pairs[index, near] = score
            else:
                invented.append(_unmatched(item, ours[index], theirs[near], score))
        matched += [
            [item, theirs[r].text, ours[g].text, round(score, 3), _match_caveat(ours[g], theirs[r])]
            for (g, r), score in pairs.items()
        ]
    columns = ["item", "criterion", "weight", "nearest", "similarity"]
    return [
        _listing("Missed", "Reference criteria that nothing matches.", columns, missed),
        _listing("Invented", "Generated criteria that match nothing. Some may be sound.", columns, invented),
        _listing("Matched", "", ["item", "reference", "generated", "similarity", "check"], matched),
    ]


def _unmatched(item: str | None, line: Criterion, nearest: Criterion, score: float) -> Row:
    return [item, line.text, line.weight, *([nearest.text, round(score, 3)] if score > 0 else [None, None])]


def _listing(title: str, caption: str, columns: list[str], rows: list[Row]) -> Listing:
    first = 0 if any(row[0] for row in rows) else 1
    shown = [row[first:] for row in rows]
    return Listing(title=title, caption=caption if rows else "None.", columns=columns[first:], rows=shown)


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


def _granularity_listing(generated: dict[str, float], reference: dict[str, float]) -> Listing:
    return Listing(
        title="Granularity and importance",
        caption="Importance is the weight as written, on each rubric's own scale. The top importance rate "
        "is the share of criteria that have their item's highest, which is 1 where all weights are equal.",
        columns=["measure", "generated", "reference"],
        rows=[[name.replace("_", " "), generated[name], reference[name]] for name in generated],
    )


def _categories(matchings: Sequence[Matching]) -> Listing:
    # For each side: criteria, share of the weight, and criteria matched.
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 3)))
    names: dict[str, str] = {}
    for each in matchings:
        for side, lines in enumerate((each.pairing.generated, each.pairing.reference)):
            scores = (each.generated_score, each.reference_score)[side]
            whole = sum(abs(line.weight) for line in lines) * len(matchings)
            for line, score in zip(lines, scores, strict=True):
                name = line.category or "(none)"
                totals = sums[names.setdefault(name.casefold(), name)]
                totals[side] += (1, abs(line.weight) / whole, score >= each.threshold)
    heaviest_first = sorted(sums.items(), key=lambda named: (-named[1][1, 1], named[0]))
    return Listing(
        title="Weight by category",
        caption="Each rubric's own categories. A weight is the mean share of an item's absolute weight.",
        columns=["category", "generated", "reference", "generated weight", "reference weight", "recall"],
        rows=[
            [name, int(ours[0]), int(size), ours[1], weight, matched / size if size else None]
            for name, (ours, (size, weight, matched)) in heaviest_first
        ],
    )
