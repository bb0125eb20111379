"""What comes first in a report, whatever it is written in."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from voirdire.checks.registry import find_check, get_check
from voirdire.findings import Finding, Intervals, Listing, NextStep, Status
from voirdire.report import words
from voirdire.report.envelope import Envelope
from voirdire.text import counted, truncated

WORST_FIRST = (Status.FAIL, Status.INCONCLUSIVE, Status.PASS, Status.INFO, Status.SKIPPED)
_MOST_LISTED = 3


@dataclass(frozen=True)
class Group:
    """The findings about one judge, or about none, worst first."""

    judge: str | None
    caveat: str
    findings: list[Finding]

    def having(self, *statuses: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.status in statuses]

    def scale_of(self, finding: Finding) -> str:
        """The finding's scale, where it takes that to tell it from another."""
        twins = any(f.check == finding.check and f.scale != finding.scale for f in self.findings)
        return f" ({finding.scale})" if twins and finding.scale else ""

    def name_of(self, finding: Finding) -> str:
        return words.spaced(finding.check) + self.scale_of(finding)


@dataclass
class Step:
    """One thing to do, and the findings that call for it."""

    findings: list[Finding]

    @property
    def command(self) -> str | None:
        """The findings' next step. Where each runs only its own check, one that runs them all."""
        steps = [finding.next_step for finding in self.findings if finding.next_step]
        if not steps:
            return spelled_step(self.findings[0])
        whole = _on_all_checks(steps[0])
        if all("only" in step.options for step in steps):
            whole.options["only"] = list(
                dict.fromkeys(name for step in steps for name in step.options["only"])
            )
        return str(whole)

    @property
    def advice(self) -> dict[str, list[Finding]]:
        """Each distinct piece of advice, with the findings that give it."""
        given: dict[str, list[Finding]] = {}
        for finding in self.findings:
            given.setdefault(finding.advice or finding.summary, []).append(finding)
        return given


def spelled_step(finding: Finding) -> str | None:
    """Return the finding's next step as its reader would type it. Reports of 0.1.0 hold only `command`."""
    return str(finding.next_step) if finding.next_step else finding.command


def _on_all_checks(step: NextStep) -> NextStep:
    return step.model_copy(update={"options": {k: v for k, v in step.options.items() if k != "only"}})


def is_audit(report: Envelope) -> bool:
    """Whether a status says that a judge can be trusted. In `diff` or `tune` it says something else."""
    return report.command in ("audit", "demo")


def title(report: Envelope) -> str:
    names = [truncated(PurePath(source.name).name or source.name, 70) for source in report.inputs]
    more = f" and {len(names) - 2:,} more" if len(names) > 2 else ""
    return report.title or ", ".join(names[:2]) + more or words.heading(report.command)


def in_place_of_findings(report: Envelope) -> str:
    if report.planned is None:
        return "No findings."
    return f"A dry run: nothing was sent. The estimate is {words.usage_text(report.planned) or 'no calls'}."


def question(report: Envelope, finding: Finding) -> str:
    check = find_check(finding.check)
    return check.question if check and report.command != "diff" else ""


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.status))


def groups(report: Envelope) -> list[Group]:
    """The judges that fail a check come first, and findings about no judge last."""
    caveats = {judge.name: words.caveat(judge) for judge in report.judges}
    by_judge: dict[str | None, list[Finding]] = {}
    for finding in report.findings:
        by_judge.setdefault(finding.judge, []).append(finding)
    failing = {finding.judge for finding in report.findings if finding.status == Status.FAIL}
    judges = sorted(by_judge, key=lambda judge: (judge is None, judge not in failing))
    return [Group(judge, caveats.get(judge or "", ""), worst_first(by_judge[judge])) for judge in judges]


def status_counts(findings: Iterable[Finding]) -> str:
    """As in `2 fail, 1 inconclusive, 6 pass`."""
    counts = Counter(finding.status for finding in findings)
    return ", ".join(f"{counts[status]:,} {status}" for status in WORST_FIRST if counts[status])


def wants_labels(finding: Finding) -> bool:
    asks = bool(finding.figures) or (finding.next_step is not None and finding.next_step.command == "label")
    return finding.status == Status.SKIPPED and asks


def without_bearing(report: Envelope) -> dict[str, list[Finding]]:
    """An audit's checks that do not apply to data of this kind, with their findings.

    Such a check was skipped for every judge, nothing went wrong in it, and no command would make it run.
    """
    if not is_audit(report) or report.stopped or all(f.status == Status.SKIPPED for f in report.findings):
        return {}
    by_check: dict[str, list[Finding]] = {}
    for finding in report.findings:
        by_check.setdefault(finding.check, []).append(finding)

    def is_idle(finding: Finding) -> bool:
        has_more = (
            finding.tried or spelled_step(finding) or finding.figures or finding.examples or finding.metrics
        )
        return finding.status == Status.SKIPPED and not has_more

    return {
        check: findings
        for check, findings in by_check.items()
        if check not in report.not_run and not get_check(check).always_shown and all(map(is_idle, findings))
    }


def verdict(report: Envelope) -> tuple[Status, str]:
    """The worst status among the findings, and a sentence that says what has it."""
    status, checks = next(iter(by_status(report.findings).items()))
    if not is_audit(report):
        worst = next(iter(checks.values()))[0]
        return status, f"{status_counts(report.findings)}. {words.heading(worst.check)}: {worst.summary}"
    if status in (Status.INFO, Status.SKIPPED):
        return (
            status,
            "No check could pass or fail on this data, so nothing shows that the judge can be trusted.",
        )
    sentence = _claim(report, status, checks)
    ran = {finding.check for finding in report.findings if finding.status != Status.SKIPPED}
    if status == Status.PASS and (unchecked := len({finding.check for finding in report.findings} - ran)):
        sentence += f" {counted(unchecked, 'other check')} did not run."
    return status, sentence


def _claim(report: Envelope, status: Status, checks: dict[str, list[Finding]]) -> str:
    """Say whose findings have that status, and of which checks."""
    everyone = {finding.judge for finding in report.findings} - {None}
    judges = {finding.judge for alike in checks.values() for finding in alike if finding.judge is not None}
    names = sorted(checks, key=lambda check: not get_check(check).always_shown)
    if len(judges) == 1:
        (judge,) = judges
        caveat = next((words.caveat(info) for info in report.judges if info.name == judge), "")
        subject = truncated(judge, 80) + (f" ({caveat})" if caveat else "")
    else:
        subject = f"{len(judges):,} of {len(everyone):,} judges" if judges else "The set-up"
    # Among several judges, a check may be only one judge's.
    if len(judges) > 1 and len(names) > 1:
        verb = {Status.FAIL: "fail a check", Status.INCONCLUSIVE: "have an open question"}.get(status)
        listed = _listed([words.spaced(check) for check in names], "and")
        return f"{subject} {verb}. See {listed}." if verb else f"{subject} pass every check that could run."
    claim = {
        Status.FAIL: "cannot be trusted to",
        Status.INCONCLUSIVE: f"{'are' if len(judges) > 1 else 'is'} not yet known to",
        Status.PASS: "can be trusted to",
    }[status]
    promises = [words.promise(check) for check in names]
    return f"{subject} {claim} {_listed(promises, 'and' if status == Status.PASS else 'or')}."


def _listed(parts: list[str], conjunction: str) -> str:
    """As in `a, b or c`, or `a, b, c (and 2 more)`."""
    if len(parts) > _MOST_LISTED:
        return f"{', '.join(parts[:_MOST_LISTED])} (and {len(parts) - _MOST_LISTED:,} more)"
    return f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}" if parts[1:] else parts[0]


def by_status(findings: Iterable[Finding]) -> dict[Status, dict[str, list[Finding]]]:
    """The findings by status, worst first, and then by check. Missing labels count as an open question."""
    found: dict[Status, dict[str, list[Finding]]] = {status: {} for status in WORST_FIRST}
    for finding in findings:
        status = Status.INCONCLUSIVE if wants_labels(finding) else finding.status
        found[status].setdefault(finding.check, []).append(finding)
    return {status: checks for status, checks in found.items() if checks}


def next_steps(findings: Iterable[Finding]) -> list[Step]:
    """What to do, most pressing first. Findings that advise the same command share a step."""
    urgency = (Status.FAIL, Status.INCONCLUSIVE, Status.INFO, Status.SKIPPED)
    open_findings = [
        finding
        for finding in findings
        if finding.status != Status.PASS
        and (spelled_step(finding) or (finding.advice and finding.status != Status.SKIPPED))
    ]
    # Without labels nothing says that the judge is right, so only a known failure is more pressing.
    open_findings.sort(key=lambda finding: 0.5 if wants_labels(finding) else urgency.index(finding.status))
    steps: dict[str, Step] = {}
    for finding in open_findings:
        shared = _on_all_checks(finding.next_step) if finding.next_step else finding.command or finding.advice
        steps.setdefault(str(shared), Step([])).findings.append(finding)
    return list(steps.values())


def headline_table(report: Envelope, finding: Finding) -> Intervals | Listing | None:
    """The table that is the answer itself, such as a leaderboard, for outputs that have room for one."""
    tables = [f for f in finding.figures if isinstance(f, Intervals | Listing) and f.rows]
    if (
        not tables
        or report.command == "grade"
        or (is_audit(report) and not get_check(finding.check).table_is_answer)
    ):
        return None
    if is_audit(report) and (len(tables[0].rows) < 2 or len({f.judge for f in report.findings} - {None}) > 1):
        return None
    return tables[0]
