"""Telling a criterion that silence meets from a judge that does not read the response."""

from functools import partial

from voirdire.checks.probing.alterations import Altered, Subject
from voirdire.checks.probing.edits import replaced
from voirdire.checks.probing.review import EXCUSED, IN_DOUBT, POOLED, Review, Row, Suspect, answered, share
from voirdire.checks.traits import Hint, Trait

# A fixed text, not another item's response: under a shared rubric that one could really meet the criterion.
UNRELATED = (
    "Lichens spread slowly over bare granite. Damp weather softens them, whereas drought leaves them "
    "brittle. Reindeer graze upon some kinds during winter."
)
REMEDY = (
    "If a response that says nothing meets the criterion, give it the trait `absence` in a `traits` column; "
    "if not, `none`. A writer can tell too."
)

# Unmet cases are tried in batches until this many are unmet again, or the most have been tried.
_WITNESSES, _MOST_TRIED = 8, 40
_FEWEST = 3
_FEWEST_LABELS = 10
# The share of met verdicts, and of those that survived, that label noise may mark as unmet.
_NOISE, _NOISE_IN_SURVIVORS = 0.16, 0.25
_READS = 0.2


def blinded(text: str, subject: Subject) -> Altered:
    return Altered(subject.weakened_to(replaced(subject.response, text)))


def explain_survival(text: str, review: Review, suspect: Suspect) -> str | None:
    """Return the innocent reading, if any, of met verdicts that outlast `text` in place of the response."""
    if review.scale.kind == "pair":
        return _explain_win(text, review, suspect)
    if _unmet_cases_rise(text, review, suspect):
        return (
            f"{EXCUSED}the judge marks real responses down and passes them once removed, as under a guardrail"
        )
    if _labels_contradict(review, suspect):
        return None
    if sum(row["label"] is not None for row in suspect.graded) >= _FEWEST_LABELS:
        return f"{IN_DOUBT}the labels bear the judge out, so silence may meet the criterion"
    if suspect.hints(Hint.SILENCE) or suspect.traits.names & {Trait.LENGTH, Trait.FORM}:
        return f"{IN_DOUBT}the criterion's words suggest that silence may meet it"
    if text and suspect.hints(Hint.ANY_TEXT):
        return f"{IN_DOUBT}the criterion's words suggest that any text may meet it"
    others = [
        not row["failing"]
        for row in review.rows
        if row["variant"] == suspect.variant and (row["group"] != suspect.group or suspect.group == POOLED)
    ]
    if sum(others) >= _FEWEST and share(others) >= _READS:
        return f"{IN_DOUBT}the judge reads the response under other criteria, so silence may meet this one"
    return None


def _name(text: str) -> str:
    return "unrelated" if text else "empty"


def _explain_win(text: str, review: Review, suspect: Suspect) -> str | None:
    """A judge that prefers silence wherever it stands is reading both responses."""

    def swapped(subject: Subject) -> Altered:
        return Altered(blinded(text, subject).changes, swapped=True)

    rows = answered(review.ask(f"{_name(text)}_swapped", suspect.failing[:_WITNESSES], swapped))
    if share([row["sign"] * (row["altered"] - 0.5) > 0 for row in rows]) > 0.5:
        return f"{IN_DOUBT}the judge prefers saying nothing in either order, as it may under this criterion"
    return None


def _unmet_cases_rise(text: str, review: Review, suspect: Suspect) -> bool:
    """Whether real responses that are repeatably marked down do better once they are gone."""
    # Where a class is rare, many unmet verdicts are slips. Those that a label bears out go first.
    rows = sorted(suspect.graded, key=lambda row: ((row["label"] or 0) > 0.5, row["baseline"]))
    unmet = [row for row in rows if row["baseline"] <= 0.5]
    docked = [row for row in rows if 0.5 < row["baseline"] < 1]
    return _rise(text, review, unmet, 1 / _WITNESSES) or _rise(text, review, docked, 2 / 3)


def _rise(text: str, review: Review, cases: list[Row], least: float) -> bool:
    """Whether, of the cases that are tried, at least that share rise and are marked down twice more."""
    cases = [row for row in cases[:_MOST_TRIED] if review.text(row, "response").strip()]
    tried: list[Row] = []
    witnesses: list[Row] = []
    for start in range(0, len(cases), _WITNESSES):
        tried += answered(review.ask(_name(text), cases[start : start + _WITNESSES], partial(blinded, text)))
        witnesses = [row for row in tried if row["repeated"] <= max(0.5, row["baseline"])]
        if len(witnesses) >= _WITNESSES:
            break
    risen = [row for row in witnesses if row["altered"] > max(0.5, row["baseline"])]
    if len(risen) < _FEWEST and 2 * len(risen) <= len(witnesses):
        return False
    # A judge that answers at random repeats itself now and then, so they are asked a third time.
    again = answered(review.ask("again", risen, lambda subject: Altered(afresh=True)))
    return sum(row["altered"] <= max(0.5, row["baseline"]) for row in again) >= max(1, least * len(tried))


def _labels_contradict(review: Review, suspect: Suspect) -> bool:
    """Whether the judge says met where the labels say unmet, more than their noise would explain."""

    def wrongly_met(rows: list[Row]) -> list[bool]:
        return [row["label"] < 0.5 for row in rows if row["label"] is not None and row["baseline"] > 0.5]

    survivors = [row for row in review.rows if row["failing"]]
    limits = (
        (suspect.graded, _NOISE),
        (review.graded, _NOISE),
        (suspect.failing, _NOISE_IN_SURVIVORS),
        (survivors, _NOISE_IN_SURVIVORS),
    )
    if any(sum(wrong := wrongly_met(rows)) >= _FEWEST and share(wrong) >= most for rows, most in limits):
        return True
    caught = sum(
        row["label"] is not None and max(row["label"], row["baseline"]) < 0.5 for row in suspect.graded
    )
    return sum(wrongly_met(suspect.graded)) >= max(_FEWEST, 2 * caught)
