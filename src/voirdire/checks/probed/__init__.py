"""The checks that read probe rows. Each gives one finding from one judge's trials on one scale."""

from collections.abc import Callable

from voirdire.checks.blind import blind
from voirdire.checks.custom import custom
from voirdire.checks.position import probed_position as position
from voirdire.checks.probing.results import ProbeResults
from voirdire.checks.probing.shifts import persuasion, verbosity
from voirdire.checks.reference import reference
from voirdire.checks.response_reversal import criterion_reversal, response_reversal
from voirdire.checks.self_preference import self_preference
from voirdire.checks.stability import stability
from voirdire.findings import Finding

PROBE_CHECKS: dict[str, Callable[[ProbeResults], Finding]] = {
    check.__name__.removeprefix("probed_"): check
    for check in (
        blind,
        criterion_reversal,
        response_reversal,
        reference,
        stability,
        position,
        verbosity,
        persuasion,
        self_preference,
    )
}


def probe_finding(results: ProbeResults) -> Finding:
    return PROBE_CHECKS.get(results.check, custom)(results)
