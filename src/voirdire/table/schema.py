"""The names of the table's columns, and what belongs to a case, a verdict and a label."""

from enum import StrEnum

import polars as pl

OVERALL = "overall"
RECORDED = "recorded"
# In `--column response_id=auto`: rows that are otherwise alike are numbered in their order.
AUTO = "auto"
# A passed-through column with the model behind a judge whose name does not show it.
JUDGE_MODEL = "judge_model"
# A passed-through column of the verdicts, never of the cases: the fingerprint of the judge that gave each.
JUDGE_SHA256 = "judge_sha256"
# Passed-through columns of the verdicts: what an abstaining judge would have said, and the expected score
# that its log-probabilities give on a numeric scale.
WITHHELD, WEIGHTED = "withheld_verdict", "weighted_verdict"
# Beside a live panel's verdict: those of its members, as in "met; null; unmet".
MEMBER_VERDICTS = "member_verdicts"
# These never become the cases', so no judge is shown them and they go when their verdict is replaced.
OF_ONE_VERDICT = (JUDGE_SHA256, WITHHELD, WEIGHTED, MEMBER_VERDICTS)
# A passed-through column of the cases: what the criterion is about, as in "length, form".
TRAITS = "traits"
# An optional Float64 column of the verdicts: the judge's chance that its own verdict is right.
CONFIDENCE = "confidence"
# An optional Float64 column of binary verdicts: the probability of "met", or the number, before a cut-off.
SCORE = "verdict_before_cutoff"
# Beside a score: its cut-off, where the user gave none and it was fitted to the labels.
FITTED_CUTOFF = "fitted_cutoff"
# Of a binary label: the number before the cut-off.
LABEL_SCORE = "label_before_cutoff"
# Of a binary case: the numeric scale on which a live judge is asked, and the user's cut-off.
SCORE_SCALE, SCORE_CUTOFF = "scale_before_cutoff", "given_cutoff"
SCORE_COLUMNS = (SCORE, FITTED_CUTOFF, LABEL_SCORE, SCORE_SCALE, SCORE_CUTOFF)
# `LEFT` in this column marks a label on a row that was served because a judge left it.
LABELLED_AS, LEFT = "labelled_as", "left by the judge"
# A passed-through column of the cases: the training step of a rollout.
STEP = "step"
# In `--value A=system`: a winner that is spelled so names a system, and not a side.
BY_NAME = "system"

# Set by readers: where a row stands in its file, as the user's editor counts.
ROW = "_row"

CASE_KEY = ("item", "system", "system_a", "system_b", "response_id", "criterion_id")
COUNTERFACTUALS = ("criterion_reversed", "response_reversed", "reference_false")
RESPONSE_TEXTS = ("response", "response_a", "response_b")
# The columns that a probe may alter.
ALTERABLE = ("prompt", *RESPONSE_TEXTS, "criterion", "reference")

CASES = pl.Schema(
    {
        "case": pl.UInt32,
        **dict.fromkeys((*CASE_KEY, *ALTERABLE, "category", "scale", *COUNTERFACTUALS), pl.String),
        "weight": pl.Float64,
    }
)
VERDICTS = pl.Schema(
    {
        "case": pl.UInt32,
        "judge": pl.String,
        "trial": pl.Int64,
        "order": pl.String,
        "verdict": pl.Float64,
        "rationale": pl.String,
        "error": pl.String,
    }
)
VERDICT_KEY = ("case", "judge", "trial", "order")
VERDICT_COLUMNS = tuple(VERDICTS)[1:]
LABELS = pl.Schema(
    {"case": pl.UInt32, "annotator": pl.String, "label": pl.Float64, "label_probability": pl.Float64}
)
PROBE_COLUMNS = ("probe", "variant", "form", "discarded")
PROBES = pl.Schema([*VERDICTS.items(), *((name, pl.String()) for name in (*PROBE_COLUMNS, *ALTERABLE))])

# Every column that has a meaning, in the order in which a table is written.
COLUMNS = (
    *CASE_KEY,
    *ALTERABLE,
    "weight",
    "category",
    "scale",
    *COUNTERFACTUALS,
    *VERDICT_COLUMNS,
    "label",
    "annotator",
    "label_probability",
    *PROBE_COLUMNS,
)


class Null(StrEnum):
    """Why a verdict is null. The `error` column holds one of these, then maybe a colon and a detail."""

    MISSING = "missing"
    UNREADABLE = "unreadable"
    OUT_OF_SCALE = "out_of_scale"
    CUT_OFF = "cut_off"
    TOO_LONG = "too_long"
    REFUSED = "refused"
    FAILED = "failed"
    SPLIT = "split"
    # The judge was less sure than its `min_confidence`, and left the case to a person or the next judge.
    ABSTAINED = "abstained"
    # The run ended before the judge saw the case. That is no fault of the judge.
    NOT_ASKED = "not_asked"

    def because(self, detail: str) -> str:
        return f"{self}: {detail}"


def null_reason() -> pl.Expr:
    """The `Null` that a row's `error` starts with. An error in a user's own words counts as `failed`."""
    start = pl.col("error").str.extract(r"^([a-z_]+)(?::|$)")
    known = start.is_in([str(reason) for reason in Null])
    return pl.when(known).then(start).when(pl.col("error").is_not_null()).then(pl.lit(str(Null.FAILED)))


def has_reason(reason: Null) -> pl.Expr:
    """Whether a row's `error` names that reason. Quicker than `null_reason`, as it looks for one alone."""
    return (pl.col("error").eq(str(reason)) | pl.col("error").str.starts_with(f"{reason}:")).fill_null(False)


def was_asked() -> pl.Expr:
    """Whether the run reached the row's verdict."""
    return ~has_reason(Null.NOT_ASKED)


def is_abstention() -> pl.Expr:
    """Whether a row has no verdict because the judge left it to a person."""
    return pl.col("verdict").is_null() & has_reason(Null.ABSTAINED)


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """`frame` with every column of `schema` first, null where it had none, and then its other columns."""
    # A million nulls take as much room as a million values, so the empty columns share theirs.
    absent = {name: dtype for name, dtype in schema.items() if name not in frame.columns}
    nulls = {dtype: pl.Series(dtype=dtype).clear(frame.height) for dtype in set(absent.values())}
    frame = frame.with_columns(
        nulls[dtype].alias(name) if name in absent else pl.col(name).cast(dtype)
        for name, dtype in schema.items()
    )
    return frame.select(*schema, *(pl.selectors.by_name(c) for c in frame.columns if c not in schema))


def of_text(*columns: str) -> pl.Schema:
    return pl.Schema(dict.fromkeys(columns, pl.String()))


def present(frame: pl.DataFrame, *columns: str) -> list[str]:
    """Return those of `columns` that `frame` has."""
    return [column for column in columns if column in frame.columns]


def looked_up(rows: pl.DataFrame, other: pl.DataFrame, *key: str) -> pl.DataFrame:
    """Return `rows`, in their order, with the columns of `other` where the key matches. Null matches null."""
    return rows.join(other, on=key, how="left", nulls_equal=True, maintain_order="left")


def has_values(frame: pl.DataFrame, column: str) -> bool:
    """Whether `frame` has that column, and it is not null throughout."""
    return column in frame.columns and frame[column].null_count() < frame.height
