"""How agreement changes with a response's length, and with the number of an agent's steps."""

from dataclasses import replace

import numpy as np
import polars as pl

from voirdire.checks.agreement.metrics import agreement_metrics
from voirdire.checks.builders import interval_row
from voirdire.findings import Finding, Intervals, Metric
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.stats.stratified import group_means
from voirdire.stats.trend import fitted_rise
from voirdire.table.indexing import gathered
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY, RESPONSE_TEXTS
from voirdire.table.table import Table
from voirdire.table.text import distinct_rows

_MOST_BANDS = 5
# Of each band, and of each of the two labels.
_FEWEST_ITEMS = 10
# A smaller change is not worth a sentence, however certain.
_NOTABLE = 0.05
# Responses that differ by less than this factor are all of one size.
_LEAST_SPREAD = 1.5
# A message of the agent's, in the shapes that `table.chat` reads. Parsing every chat would be too slow.
_STEP = (
    r'(?i)"(?:role|from)"\s*:\s*"(?:assistant|gpt|ai|bot|model|chatgpt|function_call)"'
    r'|"type"\s*:\s*"(?:ai|function_call|custom_tool_call)"'
)
_MEASURES = {"binary": "balanced accuracy", "numeric": "accuracy", "pair": "accuracy"}
# For each size: its name, its unit, and how it is counted.
_SIZES = {
    "length": ("length", "characters", "A chat's length includes its JSON, and a pair's is that of both."),
    "steps": ("the number of steps", "steps", "A step is one of the agent's messages."),
}


def add_length_trends(finding: Finding, table: Table, rows: pl.DataFrame, scale: Scale, seed: int) -> None:
    """Plot the `against_labels` rows by length and by steps, and say so where the trend is clear."""
    bands = min(_MOST_BANDS, rows["cluster"].n_unique() // _FEWEST_ITEMS)
    for sizes in _sizes(table, rows["case"]) if bands > 1 else ():
        sized = rows.select("cluster", "verdict", "label", "weight", "miss", size=sizes).filter(sizes > 0)
        if not sized.select(pl.col("size").max() >= _LEAST_SPREAD * pl.col("size").min()).item():
            continue
        sized = sized.with_columns(rank=(pl.col("size").rank() - 0.5) / pl.len())
        parts = sized.with_columns(band=(pl.col("rank") * bands).floor()).partition_by("band")
        parts.sort(key=lambda part: part["band"][0])
        found = {_span(part["size"]): _accuracy(part, scale, seed) for part in parts}
        found = {span: estimate for span, estimate in found.items() if estimate.value is not None}
        if len(found) > 1:
            _report(finding, sizes.name, found, _trend(sized, scale), scale)


def _sizes(table: Table, cases: pl.Series) -> list[pl.Series]:
    """Return those cases' `length` and `steps`. Plain text has no steps."""
    columns = [column for column in RESPONSE_TEXTS if table.has(column)]
    if not columns:
        return []
    # A response is measured once, however many criteria it has.
    keys = table.cases.select(*filter(table.has, CASE_KEY[:-1]), pl.col(columns).str.len_bytes())
    firsts, indices = distinct_rows(pl.DataFrame(gathered(keys.get_columns(), cases)))
    text = pl.col(columns)
    steps = pl.when(text.str.contains(r"^\s*\[\s*\{")).then(text).str.count_matches(_STEP)
    sizes = table.cases.select(columns)[cases.gather(firsts)].select(
        length=pl.sum_horizontal(text.str.len_chars()), steps=pl.sum_horizontal(steps)
    )
    return sizes[indices].get_columns()


def _span(sizes: pl.Series) -> str:
    return " to ".join(
        dict.fromkeys(f"{int(end):,}" for end in (sizes.to_numpy().min(), sizes.to_numpy().max()))
    )


def _accuracy(rows: pl.DataFrame, scale: Scale, seed: int) -> Estimate:
    if scale.kind == "binary":
        return agreement_metrics(rows, scale, seed, ["balanced_accuracy"])["balanced_accuracy"]
    return rate(1 - rows["miss"], rows["cluster"], weights=rows["weight"], seed=seed)


def _trend(rows: pl.DataFrame, scale: Scale) -> Estimate:
    """Estimate the change from the smallest size to the largest, among cases with the same label.

    Long runs fail more often, so a judge that is lenient at every length would otherwise seem to get worse.
    """
    if scale.kind == "binary":
        items = rows.group_by("label").agg(pl.col("cluster").n_unique())["cluster"]
        if (items < _FEWEST_ITEMS).any():
            return Estimate(None)
        rows = rows.with_columns(pl.col("weight") / pl.col("weight").sum().over("label"))
    level = pl.col("label").sign() if scale.kind == "pair" else (scale.unit(pl.col("label")) * 4).round()
    group = rows.select(level.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()
    weights = rows["weight"].to_numpy()
    hits, ranks = (
        values - group_means(values, group, weights)
        for values in (1 - rows["miss"].to_numpy(), rows["rank"].to_numpy())
    )
    rise = fitted_rise(hits, ranks, weights, rows["cluster"], comparisons=len(_SIZES))
    if rise.value is None or rise.low is None or rise.high is None:
        return Estimate(None)
    stretch = float(np.ptp(rows["rank"].to_numpy()) / np.ptp(ranks))
    return replace(rise, value=rise.value * stretch, low=rise.low * stretch, high=rise.high * stretch)


def _report(finding: Finding, size: str, found: dict[str, Estimate], trend: Estimate, scale: Scale) -> None:
    (name, unit, caption), measure = _SIZES[size], _MEASURES[scale.kind]
    if scale.kind == "numeric":
        caption += " A score is right if it is less than a quarter of the scale from the label."
    finding.figures.append(
        Intervals(
            title=f"Accuracy by {size}",
            caption=caption,
            axis=measure,
            label_title=unit,
            rows=[interval_row(span, each, details={"cases": each.n}) for span, each in found.items()],
        )
    )
    if trend.value is None or trend.low is None or trend.high is None:
        return
    finding.metrics.append(Metric.of(f"{size}_trend", trend))
    (shortest, first), *_, (longest, last) = found.items()
    change = (last.value or 0) - (first.value or 0)
    if trend.low * trend.high > 0 and abs(change) >= _NOTABLE and change * trend.value > 0:
        finding.notes.append(
            f"Its {measure} {'rises' if change > 0 else 'falls'} with {name}: from {first.value:.2f} at "
            f"{shortest} {unit} to {last.value:.2f} at {longest}."
        )
