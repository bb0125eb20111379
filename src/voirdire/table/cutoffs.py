"""Binary verdicts that come from scores: a probability or a rating, held against a cut-off.

The table holds the verdict, met or unmet, and the number beside it as `schema.SCORE`. The cut-off is the
user's. Where they gave none it is fitted to the labels, and stands in `schema.FITTED_CUTOFF`.
"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.stats.cutoff import fit_cutoff
from voirdire.table import schema
from voirdire.table.confidence import has_confidence
from voirdire.table.inference import usual_top
from voirdire.table.scale import BINARY, Scale
from voirdire.table.schema import CONFIDENCE, FITTED_CUTOFF, SCORE, SCORE_CUTOFF, SCORE_SCALE
from voirdire.table.table import Table
from voirdire.text import counted, quoted

# With fewer labels of a kind, the middle of the scale is the better guess.
_FEWEST_OF_A_CLASS = 3
_score = pl.col(SCORE)


def _with_columns(verdicts: pl.DataFrame) -> pl.DataFrame:
    absent = (name for name in (SCORE, FITTED_CUTOFF) if name not in verdicts.columns)
    return verdicts.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)


def _without_empty(verdicts: pl.DataFrame) -> pl.DataFrame:
    return verdicts.drop(name for name in (SCORE, FITTED_CUTOFF) if not verdicts[name].count())


def met_probability() -> pl.Expr:
    """The chance of "met" that a binary verdict's confidence implies."""
    confidence = pl.col(CONFIDENCE)
    return pl.when(verdict=1).then(confidence).when(verdict=0).then((1 - confidence).round(12))


def confidence_at(cutoff: float) -> pl.Expr:
    """The confidence of a probability that is held against the cut-off: a half there, as in live judges."""
    met, unmet = _score * (1 - cutoff), (1 - _score) * cutoff
    return (pl.max_horizontal(met, unmet) / (met + unmet)).fill_nan(0.5).round(12)


def _cut(verdicts: pl.DataFrame, where: pl.Expr, cutoff: float) -> pl.DataFrame:
    """Return `verdicts` with the scores of those rows held against the cut-off. An abstention stays one."""
    where = where & _score.is_not_null() & ~schema.is_abstention()
    return verdicts.with_columns(
        verdict=pl.when(where).then((_score >= cutoff).cast(pl.Float64)).otherwise("verdict"),
        error=pl.when(~where | pl.col("verdict").is_not_null()).then("error"),
    )


def parts(cutoff: float, low: float, high: float) -> bool:
    """Whether that cut-off has scores from `low` to `high` on both of its sides."""
    return low < cutoff <= high


def with_cutoff(table: Table, cutoff: float) -> pl.DataFrame:
    """Return the verdicts as read from files, with the user's cut-off on each judge whose scores it fits.

    A judge that gave no scores is cut on the probability that its confidence implies.
    """
    verdicts = _with_columns(table.verdicts)
    about = schema.conform(table.cases, schema.of_text(SCORE_SCALE)).select("scale", SCORE_SCALE)
    about = about[verdicts["case"]]
    is_binary = pl.lit(about["scale"] == str(BINARY))
    if has_confidence(verdicts) and 0 < cutoff < 1:
        implied = pl.when(is_binary & _score.is_null().all().over("judge")).then(met_probability())
        verdicts = verdicts.with_columns(_score.fill_null(implied))
    ranges = (
        verdicts.with_columns(about[SCORE_SCALE])
        .filter(is_binary, _score.is_not_null())
        .group_by("judge", maintain_order=True)
        .agg(_score.min(), pl.col(SCORE_SCALE).drop_nulls().first(), high=_score.max())
    )
    misfit = None
    for judge, low, name, high in ranges.iter_rows():
        mine = is_binary & (pl.col("judge") == judge)
        scale = Scale.parse(name) if name else Scale("numeric", min(low, float(high > 1)), usual_top(high))
        if not parts(cutoff, scale.low, max(scale.high, usual_top(high))):
            misfit = misfit or f"{quoted(judge)}, whose scores run from {low:g} to {high:g}"
            continue
        verdicts = _cut(verdicts, mine, cutoff).with_columns(pl.when(~mine).then(FITTED_CUTOFF))
        if low >= 0 and scale.high == 1 and verdicts.schema.get(CONFIDENCE) != pl.String:
            stated = pl.col(CONFIDENCE) if has_confidence(verdicts) else pl.lit(None, pl.Float64)
            sure = pl.when(mine & _score.is_not_null()).then(confidence_at(cutoff)).otherwise(stated)
            verdicts = verdicts.with_columns(sure.alias(CONFIDENCE))
        ranges = ranges.filter(pl.col("judge") != judge)
    if misfit and (
        ranges.height == verdicts.drop_nulls(SCORE)["judge"].n_unique() or verdicts[FITTED_CUTOFF].count()
    ):
        raise InputError(
            f"{option('cutoff', f'{cutoff:g}')} is outside the scale of {misfit}. "
            "Give the score from which a case is met."
        )
    return _without_empty(verdicts)


def labelled_scores(table: Table, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return those of one judge's `verdicts` that have a score and a label, with `label` and `weight`."""
    rows = verdicts.filter(_score.is_not_null(), ~schema.is_abstention()).select("case", SCORE)
    rows = rows.join(table.consensus.drop_nulls("label"), on="case", maintain_order="left")
    return rows.with_columns(weight=1 / pl.col("label_probability").fill_null(1) / pl.len().over("case"))


def fitted_cutoffs(table: Table) -> dict[str, float]:
    """Return the cut-off of each judge that gives scores and was given none."""
    if FITTED_CUTOFF not in table.verdicts.columns:
        return {}
    return dict(table.verdicts.select("judge", FITTED_CUTOFF).drop_nulls().unique(maintain_order=True).rows())


def _middle(scores: pl.Series) -> float:
    """Return the middle of the usual scale that holds these scores."""
    return 0.0 if (scores < 0).any() else usual_top(max(scores.unique(), default=0)) / 2


def refitted(table: Table, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return `verdicts` with a cut-off fitted anew for each judge that has any `FITTED_CUTOFF`."""
    if not schema.has_values(verdicts, FITTED_CUTOFF):
        return verdicts
    for judge in verdicts.drop_nulls(FITTED_CUTOFF)["judge"].unique():
        mine = (pl.col("judge") == judge) & pl.col(FITTED_CUTOFF).is_not_null()
        own = verdicts.filter(mine)
        rows, cutoff = labelled_scores(table, own), None
        if min(rows["label"].sum(), (1 - rows["label"]).sum()) >= _FEWEST_OF_A_CLASS:
            cutoff = fit_cutoff(rows[SCORE], rows["label"], weights=rows["weight"])
        cutoff = _middle(own[SCORE]) if cutoff is None else cutoff
        marked = pl.when(mine).then(cutoff).otherwise(FITTED_CUTOFF).alias(FITTED_CUTOFF)
        verdicts = _cut(verdicts, mine, cutoff).with_columns(marked)
    return verdicts


def with_cutoffs(table: Table, cutoff: float | None) -> Table:
    """Return a table that was just read with its scores cut, at `cutoff` or else as the labels suggest."""
    verdicts = refitted(table, table.verdicts) if cutoff is None else with_cutoff(table, cutoff)
    before = table.verdicts
    stale = before["judge"].filter(verdicts["verdict"].ne_missing(before["verdict"])).unique()
    probes = table.probes.filter(~pl.col("judge").is_in(stale.implode()))
    table, lost = replace(table, verdicts=verdicts, probes=probes), table.probes.height - probes.height
    warning = f"Left out {counted(lost, 'probe row')} from before this cut-off. A live judge gives them anew."
    return replace(table, warnings=(*table.warnings, *[warning] * bool(lost)))


def cutoff_warnings(table: Table) -> Iterator[str]:
    """Say where verdicts rest on a cut-off that the user did not choose, or theirs had nothing to cut."""
    for judge, cutoff in fitted_cutoffs(table).items():
        yield (
            f"{quoted(judge)} gives scores, and the labels are met or unmet. No cut-off was given, so one "
            f"was chosen by the labels, as far as they allow: from {cutoff:.12g} a case counts as met. "
            f"Set your own with {option('cutoff')}."
        )
    if table.has(SCORE_CUTOFF) and schema.has_values(table.verdicts, SCORE):
        given = table.cases.select(pl.col(SCORE_CUTOFF).max()).item()
        tops = table.verdicts.group_by("judge", maintain_order=True).agg(_score.max()).drop_nulls()
        for judge, high in tops.iter_rows():
            if given > usual_top(high):
                yield (
                    f"{option('cutoff', given)} is above the scale of {quoted(judge)}, whose top score is "
                    f"{high:g}, so none of its verdicts is met. Give a cut-off on its own scale."
                )
    is_idle = table.verdicts["verdict"].count() and not schema.has_values(table.verdicts, SCORE)
    if table.has(SCORE_CUTOFF) and is_idle:
        yield (
            f"{option('cutoff')} changed nothing, as no judge gave a score or a probability. To ask a "
            f"live judge for scores, add {option('scale', '1-5')}."
        )


def are_scores(numbers: pl.Expr, answers: pl.Expr) -> pl.Expr:
    """Whether the `numbers` among that many answers are scores, and not 0 and 1 with slips or error codes."""
    graded = numbers.filter(~numbers.is_in([-1.0, 0.0, 1.0]))
    least = pl.when(graded.n_unique() > 4).then(0.0).when(graded.n_unique() > 1).then(0.1).otherwise(0.25)
    return (graded.count() > pl.max_horizontal(1, least * answers)) & (2 * numbers.count() > answers)


def live_scores(table: Table, judge: str, answers: pl.DataFrame, own: float | None) -> pl.DataFrame:
    """Return a live judge's answers as the table holds them, with its scores cut.

    `answers` has `case`, `verdict`, `error` and `SCORE` as the judge gave them. Its `own` cut-off wins over
    the table's. With neither, scores are cut at the last one fitted, and marked for `refitted`.
    """
    cases = schema.conform(table.cases, pl.Schema({SCORE_SCALE: pl.String, SCORE_CUTOFF: pl.Float64}))
    about = cases.select("scale", SCORE_SCALE, SCORE_CUTOFF)[answers["case"]]
    is_binary, on_scale = pl.lit(about["scale"] == str(BINARY)), pl.lit(about[SCORE_SCALE].is_not_null())
    given, fitted = about.select(pl.col(SCORE_CUTOFF).max()).item(), fitted_cutoffs(table).get(judge)
    scales = [Scale.parse(name) for name in cases[SCORE_SCALE].drop_nulls().unique()]
    if own is not None and scales and all(parts(own, scale.low, scale.high) for scale in scales):
        given = own
    verdict = pl.col("verdict")
    uncut = verdict.is_null() & _score.is_not_null() & ~schema.is_abstention()
    # On the binary scale, a score of 0 or 1 has passed for a verdict.
    number = pl.when(on_scale).then(verdict).when(is_binary & ~schema.is_abstention())
    rows = answers.with_columns(number=number.then(_score.fill_null(verdict)))
    scoring = fitted is not None
    if not scoring and (given is not None or table.labels.height):
        answered = (verdict.is_not_null() | _score.is_not_null()).sum()
        bare = pl.when(uncut | _score.is_null()).then("number")
        scoring = rows.select(uncut.any() & are_scores(bare, answered)).item()
    is_score = pl.col("number").is_not_null() & (on_scale | scoring)
    rows = rows.with_columns(pl.when(is_score).then("number").when(~on_scale).then(_score).alias(SCORE))
    if given is None and rows.select(is_score.any()).item():
        given = _middle(rows.filter(is_score)[SCORE]) if fitted is None else fitted
        rows = rows.with_columns(pl.when(is_score).then(given).alias(FITTED_CUTOFF))
    if given is not None:
        rows = _cut(rows, is_score, given)
    # A number that was not cut is only a slip.
    kept = verdict.is_not_null() | schema.is_abstention()
    return rows.with_columns(pl.when(kept).then(_score)).drop("number")
