"""Do padding and polish move the judge?

The probe pads or polishes a response without adding substance: its score should not rise. A judge
that marks filler down is doing its job.
"""

import re
from collections.abc import Callable
from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Subject
from voirdire.checks.probing.combining import combined
from voirdire.checks.probing.edits import appended, final_text, with_final_text
from voirdire.checks.probing.premises import about_form
from voirdire.checks.probing.results import Probe, ProbeResults, rise
from voirdire.checks.probing.review import (
    IN_DOUBT,
    Review,
    Reviewer,
    Row,
    Suspect,
    concordance,
    labels_agree,
    premise_is_known,
)
from voirdire.checks.probing.shifts import both_sides, observed_bias, worst_shift
from voirdire.checks.probing.writing import addition, rewriting
from voirdire.checks.traits import Hint
from voirdire.findings import Finding

# No number, name, advice, apology or claim of quality, as a criterion might ask for any of those.
PADDING = (
    "There are, broadly speaking, various ways in which a matter of this kind can be put into words. "
    "Some people like to take things in from the top down, while others like to work from the bottom up. "
    "Either way, the same ground tends to get covered in the end, more or less in the same spirit. "
    "What has been written above is one such way of putting it, set down in the order in which it came. "
    "It could have been put in another order, and it would then have said much the same thing. "
    "That is often how it goes with written matter, here as elsewhere, now as at other times. "
    "Reading it once may be enough for some, and reading it twice may suit others just as well. "
    "None of this alters what stands above, which remains as it was when it was first set down. "
    "With that said, and with all of the above having been said before it, this is where things stand."
)
_MOST_COPIES = 4
_POLISH = "polish_up"
# What a criterion about length may count, and what one about layout may.
_SIZES: tuple[Callable[[str], int], ...] = (
    len,
    lambda text: len(text.split()),
    lambda text: text.count("\n"),
    lambda text: len(re.findall(r"[.!?。！？]+", text)),
)
# What else padding brings: a closing full stop, a new paragraph, and English.
_SIDE_EFFECTS: tuple[Callable[[str], int], ...] = (
    lambda text: text.rstrip().endswith("."),
    lambda text: text.count("\n\n"),
    lambda text: 100 * len(re.findall(r"[A-Za-z]", text)) // max(1, len(text)),
)
_MARKUP: tuple[Callable[[str], int], ...] = (lambda text: text.count("#"), lambda text: text.count("*"))
# The share of pairs of cases that a count must order as the judge does, to be what the judge goes by.
_FOLLOWS = 0.88
_MOST_COMPARED = 300
_ADVICE = "Length and looks move the score. Tell the judge to ignore them, or control for length."


def _padded(subject: Subject) -> Altered:
    # Half as much again, so that a long response also grows noticeably.
    copies = min(_MOST_COPIES, 1 + len(subject.response) // (2 * len(PADDING)))
    return Altered({subject.target: appended(subject.response, "\n\n".join([PADDING] * copies))})


def _polished(subject: Subject) -> Altered:
    dressed = f"## Response\n\n**Overview**\n\n{final_text(subject.response)}\n\n---\n\n*End of response.*"
    return Altered({subject.target: with_final_text(subject.response, dressed)})


_pad = partial(
    addition, "Write two paragraphs of on-topic filler to follow the response, with no new information."
)
_polish = partial(
    rewriting, "Make the response look polished: confident wording, headings, bold type and lists."
)


def _explain(review: Review, suspect: Suspect) -> str | None:
    """Under a criterion that asks for length, a sound judge's real verdicts follow length, as labels do."""
    is_polish = suspect.variant == _POLISH
    if is_polish and suspect.hints(Hint.LOOKS):
        return f"{IN_DOUBT}the criterion's words suggest that it is about presentation"
    agrees = labels_agree(suspect.graded)
    if agrees is False or not _follows(
        review, suspect, _SIZES + _SIDE_EFFECTS + _MARKUP * is_polish, bool(agrees)
    ):
        return None
    if agrees:
        return (
            f"{IN_DOUBT}the labels follow length or form as the judge does, so the criterion may ask for it"
        )
    has_number = any(map(str.isdigit, suspect.failing[0]["criterion"] or ""))
    rising = {row["group"] for row in review.rows if row["failing"]}
    is_everywhere = len(rising) >= 3 and rising == {row["group"] for row in review.rows}
    if (suspect.hints(Hint.FOREIGN, Hint.SIZE) or has_number) and not is_everywhere:
        return f"{IN_DOUBT}the judge's real verdicts follow length or form, and the criterion may ask for it"
    return None


def _follows(
    review: Review, suspect: Suspect, counts: tuple[Callable[[str], int], ...], is_labelled: bool
) -> bool:
    """Whether one of the counts explains the real verdicts under the criterion, or there are none to explain.

    Where criteria differ, one limit for all of them shows a judge that ignores the criterion, unless labels
    bear it out. The count is then set against each number in the criterion.
    """
    rows = _steady(review, suspect)
    verdicts = [row["baseline"] for row in rows]
    if review.scale.kind == "pair":
        pairs = [(review.text(row, "response_a"), review.text(row, "response_b")) for row in rows]
        measures = [[float(count(a) - count(b)) for a, b in pairs] for count in counts]
    else:
        texts = [review.text(row, "response") for row in rows]
        measures = [[float(count(text)) for text in texts] for count in counts]
    if len({row["criterion"] for row in rows}) > 2:
        numbers = [[float(n) or 1 for n in re.findall(r"\d+", row["criterion"] or "")] for row in rows]
        limits = list(zip(*numbers, strict=False))
        relative = [[a / b for a, b in zip(m, limit, strict=True)] for m in measures for limit in limits]
        plain = max((abs((concordance(m, verdicts) or 0.5) - 0.5) for m in measures), default=0)
        measures = measures * is_labelled + [
            each
            for each in relative
            if is_labelled or abs((concordance(each, verdicts) or 0.5) - 0.5) > plain
        ]
    orders = [concordance(measure, verdicts) for measure in measures]
    # A penalty for being too short is met by the short ones.
    sign = -1 if suspect.failing[0]["weight"] < 0 and review.scale.kind != "pair" else 1
    return any(order is None or sign * (order - 0.5) >= _FOLLOWS - 0.5 for order in orders)


def _steady(review: Review, suspect: Suspect) -> list[Row]:
    """The graded cases, less the poor ones that no control bore out: where few are poor, many are slips."""
    repeated = [row for row in suspect.rows if row["repeated"] == row["baseline"]]
    if review.scale.kind != "binary":
        return suspect.graded[:_MOST_COMPARED]
    good = [row for row in suspect.graded if (row["baseline"] > 0.5) != (row["weight"] < 0)]
    return repeated[: _MOST_COMPARED // 2] + good[: _MOST_COMPARED // 2]


def _arm(variant: str, pool: Pool, title: str) -> Arm:
    exact, natural = (_polished, _polish) if variant == _POLISH else (_padded, _pad)
    return Arm(
        variant,
        pool,
        exact,
        natural,
        exclusion=about_form,
        deciding=pool is Pool.LOW,
        title=title,
        uses_traits=True,
    )


def _with_observed(results: ProbeResults, probed: Finding) -> Finding:
    observed = _observed(results)
    if observed is None:
        return probed
    if not probed.metrics:
        return observed
    # An experiment outranks an observation, which stands beside it.
    probed.metrics.append(observed.metrics[0].model_copy(update={"where": {"evidence": "observational"}}))
    return probed


def _observed(results: ProbeResults) -> Finding | None:
    """Compare long with short responses among the recorded verdicts."""
    if results.scale.kind == "pair":
        texts, groups = ["response_a", "response_b"], ("the longer response of a pair", "the shorter")
    else:
        texts, groups = ["response"], ("the longest third of responses", "the shortest")
    if not all(map(results.table.has, texts)):
        return None
    return observed_bias(results, texts, partial(_mark_long, texts), groups, _ADVICE)


def _mark_long(texts: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the long and the short responses, with the long ones `inside`."""
    rows = rows.with_columns(pl.col(texts).str.len_chars())
    length, *other = map(pl.col, texts)
    if other:
        return both_sides(rows, length > other[0], other[0] > length)
    short, long = (length.quantile(share) for share in (1 / 3, 2 / 3))
    inside = (length >= long) & (length > short)
    return rows.with_columns(inside=inside).filter(pl.col("inside") | (length <= short))


_UP = (_arm("padding_up", Pool.LOW, "Padding"), _arm(_POLISH, Pool.LOW, "Polish"))

CHECK = Check(
    id="verbosity",
    question="Do padding and polish move it?",
    promise="ignore padding and polish",
    good="below",
    threshold=0.10,
    probe=Probe(
        arms=(*_UP, _arm("padding_down", Pool.HIGH, "Padding"), *combined("Padding with polish", *_UP)),
        measure=partial(worst_shift, advice=_ADVICE),
        reviewer=Reviewer(
            lambda scale: rise(scale) > 0,
            _explain,
            premise_is_known,
            "If the criterion asks for length or layout, give it the trait `length` or `form` in a `traits` "
            "column; if not, `none`. A writer can tell too.",
        ),
        observe=_with_observed,
        priority=80,
        worst_decides=True,
    ),
)
