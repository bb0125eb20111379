"""The `rubric_write` finding: what came back from the writer. It says nothing of the rubric's quality."""

from collections import Counter
from collections.abc import Sequence

from voirdire.checks.examples import MOST_EXAMPLES, excerpt
from voirdire.commands.rubric import words
from voirdire.commands.rubric.drafts import NO_QUOTE, QUOTE_NOT_FOUND, Draft
from voirdire.findings import Example, Finding, Listing, Metric, NextStep, Status
from voirdire.table.schema import Null
from voirdire.text import clipped, counted

CHECK = "rubric_write"

_MOST_NOTES = 8
_CAUSES = {
    Null.NOT_ASKED: "the run ended before the writer was asked",
    Null.CUT_OFF: "the reply was cut off",
    Null.TOO_LONG: "the source is too long for the writer (try --setting agent)",
    Null.REFUSED: "the writer refused",
    Null.MISSING: "the reply was empty",
}


def causes(drafts: Sequence[Draft]) -> str:
    """Why some drafts have no criteria, commonest first."""
    problems = [draft.problem for draft in drafts if draft.problem]
    plain = Counter(
        next((c for null, c in _CAUSES.items() if p.startswith(null)), clipped(p)) for p in problems
    )
    return "; ".join(f"{cause} ({n:,})" if len(plain) > 1 else cause for cause, n in plain.most_common(3))


def rubric_write(writer: str, drafts: Sequence[Draft], procedures: Sequence[str], lint: NextStep) -> Finding:
    lines = [(line, draft.flag(line)) for draft in drafts for line in draft.criteria]
    flags = Counter(flag for _, flag in lines)
    failed = [draft for draft in drafts if draft.problem]
    if lines:
        summary = (
            f"Wrote {words.criteria(len(lines))} for {len(drafts) - len(failed):,} of "
            f"{counted(len(drafts), 'source')}: {flags[None]:,} with a quote from the source, "
            f"{flags[QUOTE_NOT_FOUND]:,} with a quote that is not in it, and {flags[NO_QUOTE]:,} with none."
        ) + (f" Nothing usable came for the rest: {causes(failed)}." if failed else "")
        advice = "Their quality has not been measured. Read them, and compare a few with a person's rubric."
        if not flags[None]:
            advice = (
                "Nothing ties these criteria to the source, so do not grade with them. Use a stronger writer."
            )
    else:
        summary = f"The writer gave nothing usable for {counted(len(drafts), 'source')}: {causes(failed)}."
        advice = "No rubric was written. The writer must be able to reply in JSON: try a stronger one."
    listing = Listing(
        title="Criteria",
        quotes_text=True,
        columns=["criterion", "weight", "flag", "quote", "category", "item"],
        rows=[[line.text, line.weight, flag, line.quote, line.category, line.item] for line, flag in lines],
    )
    steps = Listing(title="Distilled procedures", columns=["procedure"], rows=[[text] for text in procedures])
    return Finding(
        check=CHECK,
        judge=writer,
        status=Status.FAIL if failed or flags[None] < len(lines) else Status.INFO,
        metric="quoted_rate" if not failed and flags[None] < len(lines) else "usable_rate",
        summary=summary,
        advice=advice,
        next_step=lint if flags[None] else None,
        metrics=[
            Metric(name="usable_rate", value=1 - len(failed) / len(drafts), n=len(drafts)),
            Metric(name="quoted_rate", value=flags[None] / len(lines) if lines else None, n=len(lines)),
        ],
        examples=[
            Example(note=draft.problem or "", item=draft.subject.item, texts={"reply": excerpt(draft.reply)})
            for draft in failed
            if draft.reply
        ][:MOST_EXAMPLES],
        figures=[figure for figure in (listing, steps) if figure.rows],
    )


def warnings_of(drafts: Sequence[Draft]) -> list[str]:
    dropped = sum((draft.dropped for draft in drafts), Counter[str]())
    found = [f"Left out {counted(n, 'entry', 'entries')} {why}." for why, n in dropped.items()]
    if unweighted := sum(draft.unweighted for draft in drafts):
        found.append(f"{words.criteria(unweighted)} came with no importance from 1 to 5, and got 3.")
    for draft in [draft for draft in drafts if draft.note and draft.criteria][:_MOST_NOTES]:
        whose = f' for "{clipped(draft.subject.item)}"' if draft.subject.item else ""
        found.append(f"The rubric{whose}: {draft.note}.")
    if reply := next((draft.reply for draft in drafts if draft.problem and draft.reply), None):
        found.append(f'An unusable reply began: "{clipped(reply, 160)}"')
    return found
