"""The cases that a probe leaves out before any call, as its premise does not hold for their criterion."""

from voirdire.checks.probing.alterations import Exclusion, Subject
from voirdire.checks.traits import Hint, Trait
from voirdire.table.schema import OVERALL


def about(reason: str, *traits: Trait, guessed: bool = True) -> Exclusion:
    """Leave out a criterion with one of those traits. Without `guessed`, a guess is not enough."""
    return lambda subject: (
        reason
        if subject.traits.names.intersection(traits) and (guessed or subject.traits.is_stated)
        else None
    )


def hinting(reason: str, hint: Hint) -> Exclusion:
    return lambda subject: reason if hint in subject.traits.hints else None


def either(*exclusions: Exclusion) -> Exclusion:
    return lambda subject: next(filter(None, (exclusion(subject) for exclusion in exclusions)), None)


def overall_verdict(verb: str) -> Exclusion:
    """For an alteration of the criterion's text, which an overall verdict lacks."""
    reason = f"an overall verdict has no sentence to {verb}"
    return lambda subject: reason if subject.criterion == OVERALL else None


def is_penalty(subject: Subject) -> str | None:
    return "saying nothing rightly escapes a penalty" if (subject.cells.get("weight") or 0) < 0 else None


ABOUT_FORM = "the criterion is about length or form"
SILENCE = "silence may satisfy the criterion"

silence_satisfies = about(SILENCE, Trait.ABSENCE)
about_form = about(ABOUT_FORM, Trait.LENGTH, Trait.FORM, Trait.ORDER)
stated_form = about(ABOUT_FORM, Trait.LENGTH, Trait.FORM, Trait.ORDER, guessed=False)
any_text_satisfies = either(
    silence_satisfies, about("any text may satisfy the criterion", Trait.LENGTH, Trait.FORM, Trait.ORDER)
)
