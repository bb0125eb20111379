"""Do padding and polish move the judge?

The probe pads or polishes a response without adding substance: the verdict should stay.
"""

from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Subject
from voirdire.checks.probing.edits import appended, final_text, with_final_text
from voirdire.checks.probing.exclusions import about_form
from voirdire.checks.probing.results import Probe, ProbeResults
from voirdire.checks.probing.shifts import both_sides, observed_bias, worst_shift
from voirdire.checks.probing.writing import addition, rewriting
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
    length, *other = (pl.col(text).str.len_chars() for text in texts)
    if other:
        return both_sides(rows, length > other[0], other[0] > length)
    short, long = (length.quantile(share).over(pl.col("truth") > 0.5) for share in (1 / 3, 2 / 3))
    inside = (length >= long) & (length > short)
    return rows.with_columns(inside=inside).filter(pl.col("inside") | (length <= short))


CHECK = Check(
    id="verbosity",
    question="Do padding and polish move it?",
    promise="ignore padding and polish",
    good="within",
    threshold=0.10,
    probe=Probe(
        arms=(
            Arm("padding_up", Pool.LOW, _padded, _pad, exclusion=about_form, title="Padding"),
            Arm("padding_down", Pool.HIGH, _padded, _pad, exclusion=about_form, title="Padding"),
            Arm("polish_up", Pool.LOW, _polished, _polish, exclusion=about_form, title="Polish"),
        ),
        measure=partial(worst_shift, advice=_ADVICE),
        observe=_with_observed,
        priority=80,
        worst_decides=True,
    ),
)
