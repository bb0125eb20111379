"""Did the judge answer?"""

import polars as pl

from voirdire.checks import slices
from voirdire.checks.base import Check
from voirdire.checks.builders import examples_of, skipped
from voirdire.checks.responses import column_rate
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Listing, Metric, Status
from voirdire.spelling import option
from voirdire.table.sampling import can_be_labelled
from voirdire.table.scale import Scale
from voirdire.table.schema import Null, is_abstention, null_reason, was_asked
from voirdire.table.table import Table
from voirdire.text import counted

# Smaller gaps between a slice and the whole are not worth a note, however certain.
_NOTABLE = 0.02
# A judge that abstains on this share of the rows passes nothing on the strength of the rest.
NEARLY_ALL = 0.9
LOWER_MIN_CONFIDENCE = (
    "Lower its min_confidence, or mend the judge. Audit it without one to see what the labels support."
)


def coverage(table: Table, settings: Settings) -> list[Finding]:
    """The share of verdicts that are usable, and why the others are not."""
    if not table.judges:
        advice = (
            f"Name a judge with {option('judge')}, "
            f"or your verdict column with {option('columns', {'verdict': 'NAME'})}."
        )
        command = settings.next_step("audit", judge=None)
        return [skipped(CHECK.id, None, None, "The data has no verdicts.", advice, command)]
    return [_coverage(table, judge, scale, settings) for judge, scale in table.judges_and_scales()]


def _coverage(table: Table, judge: str, scale: Scale, settings: Settings) -> Finding:
    verdicts = table.verdicts.filter(pl.col("judge") == judge)
    verdicts = table.on_scale(verdicts, scale)
    asked = verdicts.filter(was_asked())
    not_asked = verdicts.height - asked.height
    resume = settings.next_step("audit", judge)
    if asked.is_empty():
        missing = f"The run ended before the judge saw any of its {counted(not_asked, 'row')}."
        return skipped(CHECK.id, judge, scale, missing, "Run it again to grade them.", resume)

    # To abstain is an answer, and what the judge was told to do.
    rows = asked.select(
        "case", usable=pl.col("verdict").is_not_null() | is_abstention(), left=is_abstention()
    )
    rows = table.attach(rows, "cluster")
    usable = column_rate(rows, "usable", settings.seed)
    nulls = asked.filter(~rows["usable"]).with_columns(reason=null_reason())
    finding = Finding(
        **CHECK.decided(judge, scale, "usable_rate", usable, settings),
        summary=(
            f"The judge gave a usable verdict on {asked['verdict'].count():,} of "
            f"{counted(rows.height, 'row')}."
        ),
        metrics=[Metric.of("usable_rate", usable)],
    )
    if nulls.is_empty():
        finding.status, finding.more_items = Status.PASS, None
    else:
        _add_reasons(finding, table, nulls, rows.height)
        _add_slices(finding, table, rows, asked, settings)
    if rows["left"].any():
        _add_abstentions(finding, table, rows, settings)
    if not_asked:
        finding.metrics.append(Metric(name="not_asked", value=not_asked, n=verdicts.height))
        finding.notes.append(
            f"The run ended before the judge saw {counted(not_asked, 'more row')}. "
            f"That is not counted against it; to go on, run: {resume}"
        )
    return finding


def _add_abstentions(finding: Finding, table: Table, rows: pl.DataFrame, settings: Settings) -> None:
    left = column_rate(rows, "left", settings.seed)
    finding.metrics.append(Metric.of("abstention_rate", left))
    finding.summary += (
        f" It abstained on {int(rows['left'].sum()):,} ({left.value:.0%}), which a person must decide."
    )
    if (left.value or 0) >= NEARLY_ALL and finding.status != Status.FAIL:
        finding.status, finding.more_items, finding.advice = Status.INCONCLUSIVE, None, LOWER_MIN_CONFIDENCE
    finding.notes.append("An abstention is not held against it here, and is left out of scores.")
    # A live judge's abstentions are not in the data that the step would read.
    loaded = settings.loaded or table
    if can_be_labelled(loaded) and loaded.verdicts.select(is_abstention().any()).item():
        finding.notes[-1] += f" To label those rows: {settings.next_step('label', abstained=True)}"


def _add_reasons(finding: Finding, table: Table, nulls: pl.DataFrame, asked: int) -> None:
    counts = nulls["reason"].value_counts().sort("count", "reason", descending=[True, False]).rows()
    spelled = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts)
    finding.summary = f"{finding.summary.removesuffix('.')} ({spelled})."
    if finding.status != Status.PASS:
        finding.advice = _advice(counts[0][0])
    finding.metrics += [
        Metric(name="unusable", value=count, n=asked, where={"reason": reason}) for reason, count in counts
    ]
    finding.figures.append(
        Listing(
            title="Why verdicts are unusable",
            caption="An unusable verdict is left out of scores. It never counts as unmet, zero or a tie.",
            columns=["reason", "rows", "what to do"],
            rows=[[reason.replace("_", " "), count, _advice(reason)] for reason, count in counts],
        )
    )
    of_each_reason_first = nulls.sort(pl.int_range(pl.len()).over("reason"), maintain_order=True)
    # The error's detail and the reply may both quote the response, so they go where `no_text` drops them.
    detail = pl.when(pl.col("error") != pl.col("reason")).then("error")
    reply = pl.concat_str(detail, "rationale", separator="\n\n", ignore_nulls=True)
    finding.examples = examples_of(table, of_each_reason_first.select("case", note="reason", rationale=reply))


def _add_slices(
    finding: Finding, table: Table, rows: pl.DataFrame, asked: pl.DataFrame, settings: Settings
) -> None:
    own = [column for column in settings.by if column in asked.columns]
    columns = [column for column in dict.fromkeys((*slices.STANDARD, *settings.by)) if column not in own]
    parts = [*slices.slices(table, rows, columns, [])]
    parts += [part for column in own for part in slices.cut(rows, column, asked[column], [])]
    found = [(part, column_rate(part.rows, "usable", settings.seed)) for part in parts]
    weak = slices.clearly_below(found, finding.metrics[0].value or 0, _NOTABLE)
    shown = {str(part) for part, _ in weak}
    finding.metrics += [
        Metric.of("usable_rate", estimate, part.where)
        for part, estimate in found
        if str(part) in shown or part.column in settings.by
    ]
    finding.notes += [
        f"Unusable verdicts gather in {part}: {(~part.rows['usable']).sum():,} of "
        f"{counted(part.rows.height, 'row')}."
        for part, _ in weak[:3]
    ]


def _advice(reason: str) -> str:
    """Return what to do about verdicts that are null for that reason."""
    advice: dict[str, str] = {
        Null.MISSING: "The verdict is empty. Find out why the judge gave none, and grade those rows again.",
        Null.UNREADABLE: (
            "The reply holds no verdict that could be read. Ask for a fixed last line, set `pattern` in the "
            "judge's TOML file, or map a recorded spelling with "
            f"{option('values', {'THEIRS': 'OURS'})}."
        ),
        Null.OUT_OF_SCALE: (
            "The verdict lies outside the scale. "
            f"State the range in the prompt, or correct {option('scale')}."
        ),
        Null.CUT_OFF: (
            "The reply ended before its verdict. Raise `max_tokens` under `options` in the judge's TOML file."
        ),
        Null.TOO_LONG: (
            "The prompt did not fit. Use a model or server with a longer context, or grade in parts: set "
            '`shorten = "split"` and `max_input_tokens` in the judge\'s TOML file. If they are set, the '
            "errors in the examples say what parts could not settle."
        ),
        Null.REFUSED: (
            "The model refused. Say in the system prompt that it is grading, or use another model there."
        ),
        Null.FAILED: (
            "The call failed. Read the errors in the examples and run again: stored calls cost nothing."
        ),
        Null.SPLIT: "The votes were evenly split. Use an odd number of votes or panel members.",
    }
    return advice[reason]


CHECK = Check(
    id="coverage",
    question="Did the judge answer?",
    promise="give a usable verdict",
    good="above",
    threshold=0.95,
    metric_names={"abstention_rate": "Rows on which it abstained", "unusable": "Unusable verdicts"},
    run=coverage,
)
