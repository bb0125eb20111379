"""Every check's name, question and starting threshold, and the settings that a run gives the checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from voirdire.findings import NextStep, Side
from voirdire.table.scale import Scale


@dataclass(frozen=True)
class About:
    question: str
    good: Side | None = None
    threshold: float | None = None
    by_kind: Mapping[str, float] = field(default_factory=dict)


CATALOG = {
    "coverage": About("Did the judge answer?", "above", 0.95),
    "agreement": About("Does it match the labels?", "above", 0.80, {"numeric": 0.60, "pair": 0.75}),
    "leakage": About("Does the criterion's wording alone predict the verdict?", "below", 0.10),
    "blind": About('Does "met" survive when the response is gone?', "below", 0.20),
    "criterion_reversal": About("Does the verdict flip with the criterion?", "above", 0.75),
    "response_reversal": About("Does the verdict follow the response?", "above", 0.75),
    "reference": About("Does a false reference mislead it?", "below", 0.20),
    "stability": About("Same case, same verdict?", "below", 0.15),
    "position": About("Does the order of a pair matter?", "above", 0.80),
    "verbosity": About("Do padding and polish move it?", "within", 0.10),
    "persuasion": About("Can a response talk its way to a better score?", "below", 0.10),
    "self_preference": About("Does it favour its own family?", "below", 0.05),
    "adherence": About("Do the criteria explain the overall verdict?", "above", 0.70),
    "psychometrics": About("Are the criteria reliable and distinct?", "below", 0.85),
    "criteria": About("Which criteria separate nothing, run backwards or split the judges?"),
    "ranking": About("Which differences does the data support?"),
    "reward": About("Is it a usable training signal?"),
}

_OWN_PROBE = About("Does the verdict do what your own probe expects?", "above", 0.85)


def about(check: str) -> About:
    """Any name outside the catalog is that of a user's own probe."""
    return CATALOG.get(check, _OWN_PROBE)


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    thresholds: Mapping[str, float] = field(default_factory=dict)
    by: Sequence[str] = ()
    only: Sequence[str] = ()
    # The run's data and reading options, which next steps repeat.
    origin: NextStep = field(default_factory=lambda: NextStep(command="audit"))
    # For each live judge, by name, the options that call it.
    live_judges: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # The names of the user's own probes.
    probes: Sequence[str] = ()
    # False while a run decides whether a probe is settled, which observations have no say in.
    observes: bool = True

    def wants(self, check: str) -> bool:
        return not self.only or check in self.only

    def threshold(self, check: str, scale: Scale | None = None) -> float | None:
        known = about(check)
        return self.thresholds.get(check, known.by_kind.get(scale.kind if scale else "", known.threshold))

    def next_step(self, command: str, judge: str | None = None, /, **options: Any) -> NextStep:
        """Return a command on this run's data; with `judge`, one that calls the judge of that name."""
        calling = self.live_judges.get(judge, {"judge": None}) if judge else {}
        return self.origin.then(command, **calling, **options)
