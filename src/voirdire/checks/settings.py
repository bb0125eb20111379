"""What a run tells the checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from voirdire.findings import NextStep
from voirdire.options import Options
from voirdire.table.table import Table


@dataclass(frozen=True)
class Settings:
    """The options that bear on checks, and what it takes to spell a next step.

    Attributes:
        seed: Seeds samples and intervals.
        thresholds: The user's thresholds, by check id.
        epsilon: How far behind an annotator a judge may be, and still replace them.
        without_flagged: Rankings leave out the criteria that `criteria` flags.
        max_error: The error allowed where a judge decides alone, if the user gave one.
        by: Further columns to slice by.
        only: The ids of the checks to run; empty for all.
        origin: The run's data and reading options, which next steps repeat.
        live_judges: For each live judge, by name, the options that call it.
        prompted_judges: The live judges that are one model, whose prompt `tune` can vary or rewrite.
        writer: The options that call the run's writer, if it has one.
        loaded: The data as a next step will load it: all items, and no verdicts from live judges.
        value_only: Only the value of each deciding metric is read, so a check may leave out all else.
    """

    seed: int = 0
    thresholds: Mapping[str, float] = field(default_factory=dict)
    epsilon: float = Options.epsilon
    without_flagged: bool = False
    max_error: float | None = None
    by: Sequence[str] = ()
    only: Sequence[str] = ()
    origin: NextStep = field(default_factory=lambda: NextStep(command="audit"))
    live_judges: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    prompted_judges: Sequence[str] = ()
    writer: Mapping[str, Any] | None = None
    loaded: Table | None = None
    value_only: bool = False

    def wants(self, check: str) -> bool:
        return not self.only or check in self.only

    def next_step(self, command: str, judge: str | None = None, /, **options: Any) -> NextStep:
        """Return a command on this run's data; with `judge`, one that calls the judge of that name."""
        calling = self.live_judges.get(judge, {"judge": None}) if judge else {}
        return self.origin.then(command, **calling, **options)

    def cutoff_step(self, judge: str, cutoff: float) -> NextStep:
        """Return this audit again, with that cut-off on the judge's scores."""
        return self.next_step("audit", judge if judge in self.live_judges else None, cutoff=cutoff)
