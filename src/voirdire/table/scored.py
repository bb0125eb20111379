"""Finding the scores among a file's cells: beside binary labels, or because the user gave a cut-off."""

import polars as pl

from voirdire.errors import InputError
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.cutoffs import are_scores, parts
from voirdire.table.inference import infer_scales, usual_top
from voirdire.table.scale import BINARY, PAIR, Scale, as_number, read_by_scale
from voirdire.table.schema import FITTED_CUTOFF, LABEL_SCORE, SCORE, SCORE_CUTOFF, SCORE_SCALE
from voirdire.table.source import DEFINES_CASE, IS_VERDICT

# This many labels that are all 0 or 1 are met and unmet, even on a scale that goes on from there.
_ENOUGH_BITS = 20
_UNCUT = "_uncut"
_NAMED = (str(BINARY), str(PAIR))


def without_label_scales(rows: pl.DataFrame, stated: str | None) -> pl.DataFrame:
    """A labels file that says "binary" leaves the data its numeric scale, on which the judge scores."""
    is_binary = ~pl.col(DEFINES_CASE) & pl.col("scale").eq_missing(str(BINARY))
    if not rows.select(is_binary.any()).item():
        return rows
    names = [*rows.filter(DEFINES_CASE)["scale"].drop_nulls().unique(), *filter(None, [stated])]
    if any(any(sign.isdigit() for sign in name) for name in names):
        return rows.with_columns(scale=pl.when(~is_binary).then("scale"))
    return rows


def with_scores(
    cases: pl.DataFrame, rows: pl.DataFrame, stated: pl.Series, options: ReadOptions
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the cases and rows with every score on the binary scale, and its number in `SCORE`.

    Those verdicts are placeholders: see `as_scored`. `stated` says which cases' scales were given.
    """
    cutoff = options.cutoff
    numbers = (SCORE, FITTED_CUTOFF, LABEL_SCORE)
    rows = rows.with_columns(pl.col(schema.present(rows, *numbers)).cast(pl.Float64, strict=False))
    cases = cases.with_columns(pl.col(schema.present(cases, SCORE_CUTOFF)).cast(pl.Float64, strict=False))
    if cutoff is None and not rows["label"].count():
        return cases, rows
    cells = rows.select("case", "judge", "verdict", "label", IS_VERDICT).with_columns(
        scale=cases["scale"].gather(rows["case"]), stated=stated.gather(rows["case"])
    )
    own = _scales_beside_binary(cells, cases)
    turned, of_bits = _turned(cells, set(own.drop_nulls()), cutoff)
    is_turned = pl.col("scale").is_in(turned)
    if turned or own.count():
        number = pl.lit(_numbers(cells["verdict"]))
        # Beside a judge that scores, another may say 0 and 1 for unmet and met.
        says_bits = (number.is_in([0.0, 1.0]).all() & (number == 0).any()).over("judge", "scale")
        is_score = is_turned & pl.col(IS_VERDICT) & (pl.col("stated") | ~says_bits)
        cells = cells.with_columns(own=pl.when(is_score).then("scale").otherwise(own))
        rows = _with_numbers(rows, cells, is_turned & ~pl.col("scale").is_in(of_bits))
        # A live judge is still asked on the scale that the user has in mind.
        asked = pl.when(is_turned & (pl.lit(stated) | (cutoff is not None))).then("scale")
        cases = cases.with_columns(
            pl.coalesce(asked, *schema.present(cases, SCORE_SCALE)).alias(SCORE_SCALE),
            scale=pl.when(is_turned).then(pl.lit(str(BINARY))).otherwise("scale"),
        )
        cases = cases if cases[SCORE_SCALE].count() else cases.drop(SCORE_SCALE)
    if cutoff is not None:
        cases = cases.with_columns(pl.when(scale=str(BINARY)).then(float(cutoff)).alias(SCORE_CUTOFF))
        if LABEL_SCORE in rows.columns:
            rows = rows.with_columns(
                label=(pl.col(LABEL_SCORE) >= cutoff).cast(pl.String).fill_null(rows["label"])
            )
    return cases, rows


def as_scored(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return the verdicts with each score in its placeholder's place, to be compared until it is cut."""
    if _UNCUT not in verdicts.columns:
        return verdicts
    return verdicts.with_columns(verdict=pl.when(_UNCUT).then(SCORE).otherwise("verdict"))


def _read(cells: pl.DataFrame, column: str, scale: pl.Expr) -> pl.Series:
    return read_by_scale(cells.select(column, scale=scale), column)


def _numbers(cells: pl.Series) -> pl.Series:
    """Each cell's number, which for 7/10 is 7."""
    return cells.str.replace(r"\s*/.*", "").cast(pl.Float64, strict=False).fill_nan(None)


def _scales_beside_binary(cells: pl.DataFrame, cases: pl.DataFrame) -> pl.Series:
    """For each verdict on a binary case, the numeric scale that its judge uses there, if it uses one."""
    own = pl.Series("own", dtype=pl.String).clear(cells.height)
    given = cells.with_row_index("at").filter(IS_VERDICT, pl.col("verdict").is_not_null(), scale=str(BINARY))
    if all(BINARY.read(cell) is not None for cell in given["verdict"].unique().head(50)):
        return own
    about = cases.select("item", criterion=pl.coalesce("criterion", "criterion_id"))
    given = given.with_columns(number=_numbers(given["verdict"]), label=pl.lit(None, pl.String))
    for part in given.partition_by("judge"):
        if not part["number"].count():
            continue
        part = part.with_columns(scale=infer_scales(part.drop("scale").hstack(about[part["case"]])))
        found = part.group_by("scale").agg(pl.len(), scores=are_scores(pl.col("number"), pl.len()))
        found = found.filter("scores", ~pl.col("scale").is_in(_NAMED)).sort("len", "scale")
        if found.height:
            # One cut-off serves one scale. A probability of just 0 or 1 looks binary, and is on it too.
            scale = found["scale"][-1]
            same = (pl.col("scale") == scale) | ((scale == "0-1") & pl.col("number").is_in([0.0, 1.0]))
            own = own.scatter(part.filter(same)["at"], scale)
    return own


def _turned(
    cells: pl.DataFrame, beside_binary: set[str], cutoff: float | None
) -> tuple[list[str], list[str]]:
    """Return the numeric scales whose cases become binary, and those on which 0 and 1 are binary labels."""
    turned: list[str] = []
    of_bits: list[str] = []
    refused: list[str] = []
    for (name,), part in cells.filter(~pl.col("scale").is_in(_NAMED)).group_by("scale", maintain_order=True):
        scale, is_stated = Scale.parse(name), part["stated"].any()
        labels = part["label"].drop_nulls()
        spellings = labels.unique().to_list()
        is_binary = bool(spellings) and all(BINARY.read(label) is not None for label in spellings)
        numbers = [as_number(label) for label in spellings]
        scores = _numbers(part["verdict"])
        is_likely = (
            cutoff is not None or labels.len() >= _ENOUGH_BITS or 2 * (scores > 1).sum() > scores.count()
        )
        has_bits = is_binary and (None in numbers or (0 in numbers and (scale.low > 0 or is_likely)))
        of_bits += [name] * has_bits
        if cutoff is not None:
            fits = parts(cutoff, scale.low, scale.high if is_stated else usual_top(scale.high))
            (turned if fits else refused).append(name)
        elif is_stated and name == "0-1":
            continue  # the user asks for numbers, and binary labels are such
        elif has_bits or (name in beside_binary and not is_stated and not spellings):
            turned.append(name)
    if refused and not turned:
        raise InputError(
            f"{option('cutoff', f'{cutoff:g}')} is outside the scale {refused[0]}. Give the score from which "
            f"a case is met, or correct the scale with {option('scale')}."
        )
    return turned, of_bits


def _with_numbers(rows: pl.DataFrame, cells: pl.DataFrame, label_is_score: pl.Expr) -> pl.DataFrame:
    """Move the numbers of the verdicts on each row's `own` scale, and of those labels, to their columns."""
    score = pl.lit(_read(cells, "verdict", pl.col("own")))
    label = pl.lit(_read(cells, "label", pl.when(label_is_score).then("scale")))
    # A 0 from a judge on 1-5 is out of its scale, and must not be read as unmet.
    is_stray = (
        pl.lit(cells["own"].is_not_null() & _numbers(cells["verdict"]).is_in([0.0, 1.0])) & score.is_null()
    )
    stray = f"{schema.Null.OUT_OF_SCALE}: " + pl.col("verdict")
    return rows.with_columns(
        pl.coalesce(score, *schema.present(rows, SCORE)).alias(SCORE),
        pl.coalesce(score * 0, *schema.present(rows, FITTED_CUTOFF)).alias(FITTED_CUTOFF),
        pl.coalesce(label, *schema.present(rows, LABEL_SCORE)).alias(LABEL_SCORE),
        score.is_not_null().alias(_UNCUT),
        verdict=pl.when(score.is_not_null()).then(pl.lit("unmet")).when(~is_stray).then("verdict"),
        error=pl.when(is_stray).then(stray).otherwise("error"),
    )
