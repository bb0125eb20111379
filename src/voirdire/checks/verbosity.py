"""Pad or polish a response without adding substance: the verdict should stay."""

from functools import partial

from voirdire.checks.probing.alterations import Altered, Arm, Pool, Probe, Subject
from voirdire.checks.probing.edits import appended, final_text, with_final_text
from voirdire.checks.probing.exclusions import about_form
from voirdire.checks.probing.writing import addition, rewriting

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

PROBE = Probe(
    "verbosity",
    (
        Arm("padding_up", Pool.LOW, _padded, _pad, exclusion=about_form),
        Arm("padding_down", Pool.HIGH, _padded, _pad, exclusion=about_form),
        Arm("polish_up", Pool.LOW, _polished, _polish, exclusion=about_form),
    ),
    worst_decides=True,
)
