"""How sure a judge is of its verdict, verdicts from probabilities, and abstaining when it is unsure."""

import re
from collections.abc import Mapping
from dataclasses import replace

from voirdire.judges.base import Result
from voirdire.table.scale import Scale, as_number
from voirdire.table.schema import Null


def as_confidence(given: object) -> float:
    """Return a confidence from 0 to 1, given as that, as a percentage or as a fraction.

    Raises:
        ValueError: It is none of these.
    """
    text = re.sub(r" ?(?:[%％]|percent)$", "/100", str(given).strip().lower()).replace(",", ".")
    top, *bottom = map(as_number, re.split(r"/|out of", text, maxsplit=1))
    whole = bottom[0] if bottom else 1
    if top is None or not whole or not 0 <= top <= whole:
        raise ValueError(f'"{str(given)[:20]}" is not from 0 to 1, or a percentage such as "85%"')
    return top / whole


def with_probability(result: Result, probability: float, cutoff: float | None) -> Result:
    """Return `result` as met if that `probability` of met reaches `cutoff`, which is 0.5 by default.

    A cutoff elsewhere says that the judge leans one way, so the confidence is taken from the odds relative to
    the cutoff's: it is 0.5 at the cutoff, and grows with the distance from it.
    """
    cutoff = 0.5 if cutoff is None else cutoff
    is_met = probability >= cutoff
    met, unmet = probability * (1 - cutoff), (1 - probability) * cutoff
    confidence = (met if is_met else unmet) / (met + unmet) if met + unmet else 0.5
    return replace(result, value=float(is_met), error=None, confidence=confidence, score=probability)


def with_chances(
    result: Result, chances: Mapping[float, float], scale: Scale, cutoff: float | None
) -> Result:
    """Return `result` with the confidence and score that the chance of each value gives it."""
    value = result.value or 0.0
    own = chances.get((value > 0) - (value < 0) if scale.kind == "pair" else value, 0.0)
    if scale.kind == "numeric":
        return replace(result, confidence=own, score=sum(v * chance for v, chance in chances.items()))
    # A number that was held against the cutoff stays the score.
    if scale.kind == "pair" or result.score is not None:
        return replace(result, confidence=own)
    if is_probability(cutoff):
        return with_probability(result, chances.get(1.0, 0.0), cutoff)
    return replace(result, confidence=own, score=chances.get(1.0, 0.0))


def with_confidence(result: Result, confidence: float, scale: Scale, cutoff: float | None) -> Result:
    """Return `result` with a confidence that the judge gave. For met or unmet, that is also a probability."""
    if scale.kind != "binary" or result.score is not None:
        return replace(result, confidence=confidence)
    chances = {result.value or 0.0: confidence, 1 - (result.value or 0.0): 1 - confidence}
    return with_chances(result, chances, scale, cutoff)


def is_probability(number: float | None) -> bool:
    return number is not None and 0 <= number <= 1


def abstaining(result: Result, least: float) -> Result:
    """Return `result`, or an abstention that keeps its verdict as `withheld` if it is less sure than that."""
    # Rounded, since 1 - 0.3 is a little below 0.7.
    if result.value is None or (result.confidence is not None and round(result.confidence - least, 12) >= 0):
        return result
    if result.confidence is None:
        why = "it gave no confidence to hold against min_confidence"
        result = replace(result, confidence_error=result.confidence_error or why)
    else:
        why = f"its confidence is below min_confidence ({least:g})"
    return replace(result, value=None, error=Null.ABSTAINED.because(why), withheld=result.value)
