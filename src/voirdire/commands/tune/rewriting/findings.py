"""Words the result of a rewriting: what was gained, or why the rewrite was refused."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff
from typing import Any

from voirdire.checks.builders import decide, items_to_settle
from voirdire.checks.registry import get_check
from voirdire.commands.scorecard import clip_change
from voirdire.commands.tune.report import describe_looks
from voirdire.commands.tune.rewriting.confirming import Confirmation
from voirdire.commands.tune.rewriting.mending import Mending
from voirdire.commands.tune.rewriting.search import Attempt
from voirdire.commands.tune.rewriting.texts import Rewrite
from voirdire.findings import Figure, Finding, Listing, Metric, NextStep, Status, Usage
from voirdire.report.words import number, spaced
from voirdire.spelling import option
from voirdire.stats.sequential import CHOOSING_SHARE
from voirdire.text import counted, quoted

_KEEP = "Keep today's set-up."
_SENTENCE_START = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=[。！？])")


def rewrite_finding(
    mending: Mending, name: str, holder: str, audit: NextStep, label: NextStep | None, looks: int
) -> Finding:
    """Return the finding on the winner, which is called `name`.

    `holder` names the files or attributes that hold an accepted rewrite, and `audit` puts it to use.
    `looks` counts the different comparisons that the held-out items have decided, with this one.
    """
    tested = mending.confirmation if not mending.stopped else None
    if mending.stopped:
        status, summary = Status.INCONCLUSIVE, "The run stopped before a rewrite could be confirmed."
        advice = f"{_KEEP} Run again to go on: the store answers the calls made so far."
    elif tested:
        status, summary, advice = _tested(mending, tested, holder)
    else:
        status, (summary, advice) = Status.INFO, _untested(mending)
    if looks > 1 and status == Status.PASS:
        summary += f" This was look {looks} at those items, which makes a lucky win likelier."
    fields: dict[str, Any] = {"next_step": audit} if mending.is_accepted else {}
    if tested and tested.gain.value is not None:
        metric = "fault_rate" if tested.mending else tested.scorecard.metric
        fields["metrics"] = [
            Metric.of("gain", clip_change(tested.gain, metric)),
            Metric.of(metric, tested.before, {"setup": "today"}),
            Metric.of(metric, tested.after, {"setup": "rewritten"}),
            Metric(name="looks", value=looks),
        ]
        if not tested.refusal:
            fields |= {"metric": "gain", "threshold": 0, "good": "above"}
        if (
            not tested.refusal
            and tested.gain.value > 0
            and (more := items_to_settle(tested.gain, 0, "above"))
        ):
            fields["more_items"] = int(float(f"{more / (1 - CHOOSING_SHARE):.2g}"))
            fields["next_step"] = None if tested.mending else label
    if tested and tested.refusal and tested.refusal.needs_labels:
        fields["next_step"] = label
    return Finding(
        check="tune",
        judge=name,
        scale=str(mending.scorecard.scale),
        status=status,
        summary=summary,
        advice=advice,
        notes=[
            *(f"On the choosing items, {each.check.id}: {each.finding.summary}" for each in mending.failed),
            *describe_looks(looks),
        ],
        figures=list(_figures(mending)),
        **fields,
    )


def _untested(mending: Mending) -> tuple[str, str]:
    attempts = mending.rewriter.attempts
    if not mending.has_faults:
        found = ["the judge agrees with the labels"] * mending.by_labels
        if mending.probed:
            found.append(f"it fails none of the probes {', '.join(each.check.id for each in mending.probed)}")
        elif mending.prompt:
            found.append("no probe had a case to alter")
        advice = _KEEP if mending.by_labels else f"{_KEEP} With {option('labels')}, agreement can be mended."
        return f"Nothing was rewritten: on the choosing items, {', and '.join(found)}.", advice
    reasons = Counter(
        attempt.objection.partition(":")[0] if attempt.objection else "does no better on the choosing items"
        for attempt in attempts
    )
    listed = ", or ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
    if mending.failed and any(attempt.broken and attempt.mended for attempt in attempts):
        listed += ". Some mend fooled cases, but change verdicts on unaltered ones"
    return (
        f"No rewrite is accepted. The writer was asked {counted(len(attempts), 'time')}, "
        f"and its text {listed}.",
        f"{_KEEP} A stronger {option('writer')} may do better.",
    )


def _tested(mending: Mending, tested: Confirmation, holder: str) -> tuple[Status, str, str]:
    gain, refusal = tested.gain, tested.refusal
    before, after = (number(score.value, 3) for score in (tested.before, tested.after))
    held_out = f"on {counted(gain.items, 'held-out item')}"
    if tested.mending:
        measured = (
            f"On {' and '.join(tested.mending)} it errs on "
            f"{tested.after.value or 0:.0%} of the altered cases "
            f"against today's {tested.before.value or 0:.0%}, {held_out}."
        )
    else:
        measured = f"It has {spaced(tested.scorecard.metric)} {after} against today's {before} {held_out}."
    if gain.value is None:
        measured = "The held-out items gave no case to compare them on."
    if refusal:
        advice = f"{_KEEP} More labels would show whether it is right." if refusal.needs_labels else _KEEP
        status = Status.INFO if refusal.is_proven else Status.INCONCLUSIVE
        return status, f"The rewrite is refused, because {refusal.reason}. {measured}", advice
    if not tested.is_accepted:
        status = Status.INFO if (gain.high or 0) < 0 else Status.INCONCLUSIVE
        return (
            status,
            f"The rewrite is not accepted, as the held-out items show no real gain. {measured}",
            _KEEP,
        )
    others = len(tested.probes.keys() - tested.mending.keys() - tested.unprobed)
    other = "other probe" if tested.mending else "probe"
    probes = f"No harm shows on {counted(others, other)}." if others else f"No {other} could run."
    if tested.unprobed:
        probes += (
            f" Harm may be hidden on {', '.join(sorted(tested.unprobed))}, which ran on a criterion's old "
            "wording and not on the new."
        )
    advice = f"Read the changes, and switch to {holder}."
    if still := [name for name, (_, new) in tested.probes.items() if new.finding.status == Status.FAIL]:
        advice += f" It still fails {', '.join(still)}."
    threshold = get_check("agreement").threshold_for(tested.scorecard.scale, mending.settings) or 0
    if not tested.mending and decide(tested.after, threshold, "above") == Status.FAIL:
        advice += f" It is still short of {threshold:g}."
    return Status.PASS, f"The rewrite is really better. {measured} {probes}", advice


def _figures(mending: Mending) -> Iterator[Figure]:
    if mending.rewrite:
        yield Listing(
            title="The rewrite" if mending.is_accepted else "The rewrite that was not accepted",
            columns=["text", "removed" if mending.is_accepted else "would remove", "added"],
            rows=[
                [text.title, *c]
                for text, new in mending.rewrite.items()
                for c in _changes(text.original, new)
            ],
        )
    if mending.rewriter.attempts:
        yield Listing(
            title="The writer's replies",
            caption="Errors mended and made are counted on the choosing items, so they are partly luck.",
            columns=["text", "outcome"],
            rows=[[each.text.title, _outcome(each)] for each in mending.rewriter.attempts],
            quotes_text=any(each.copied for each in mending.rewriter.attempts),
        )
    if mending.confirmation and mending.confirmation.probes:
        yield Listing(
            title="Probes on the held-out items",
            caption="On samples this small, only a clear harm shows.",
            columns=["probe", "metric", "today", "rewritten", "status", "altered cases"],
            rows=[
                [
                    name,
                    spaced(new.finding.metric or ""),
                    old.value,
                    new.value,
                    new.finding.status,
                    new.rows.height,
                ]
                for name, (old, new) in mending.confirmation.probes.items()
            ],
        )


def _outcome(attempt: Attempt) -> str:
    if not attempt.objection:
        return (
            f"On {counted(attempt.tried, 'case')}, it mended {attempt.mended:,} and broke {attempt.broken:,}."
        )
    copied = f" From the cases: {quoted(attempt.copied)}." if attempt.copied else ""
    return f"Refused: it {attempt.objection}.{copied}"


def _changes(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yield each run of sentences that was removed, with the one that was added in its place."""
    before, after = ([part.strip() for part in _SENTENCE_START.split(t) if part.strip()] for t in (old, new))
    for kind, i, j, k, m in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if kind != "equal":
            yield "\n".join(before[i:j]), "\n".join(after[k:m])


def diff_of(rewrite: Rewrite) -> str:
    """Return the rewrite as a unified diff."""
    lines = (
        line
        for text, new in rewrite.items()
        for line in unified_diff(
            text.original.splitlines(), new.splitlines(), text.title, "rewritten", lineterm=""
        )
    )
    return "".join(f"{line}\n" for line in lines)


def dry_run_finding(planned: Usage) -> Finding:
    price = "" if planned.cost is None else f" and ${planned.cost:,.2f}"
    return Finding(
        check="tune",
        status=Status.INFO,
        summary=(
            f"A dry run: rewriting would take up to about {planned.calls:,} calls{price}, as a rule less: "
            "a poor rewrite is dropped early, and only one with a real gain is probed."
        ),
        advice=f"Spend less with {option('sample')}, and set a limit with {option('max_calls')} or "
        f"{option('max_cost')}.",
    )
