"""The list of all checks."""

from collections.abc import Sequence
from importlib import import_module

from voirdire.checks.base import FRACTION, SIGNED, Check
from voirdire.checks.custom import custom_check
from voirdire.checks.probing.alterations import CONTROL
from voirdire.checks.settings import Settings
from voirdire.findings import Finding
from voirdire.table.table import Table


def declared_in(module: str) -> Check:
    """Return the `CHECK` of a module in this package."""
    check: Check = import_module(f"voirdire.checks.{module}").CHECK
    return check


# In the order of an audit's findings. Probes spend a budget in the order of their `priority`.
CHECKS = [
    declared_in("coverage"),
    declared_in("agreement"),
    declared_in("error_patterns"),
    declared_in("calibration"),
    declared_in("automation"),
    declared_in("replacement"),
    declared_in("leakage"),
    declared_in("blind"),
    declared_in("criterion_reversal"),
    declared_in("response_reversal"),
    declared_in("reference"),
    declared_in("stability"),
    declared_in("position"),
    declared_in("verbosity"),
    declared_in("persuasion"),
    declared_in("self_preference"),
    declared_in("context"),
    declared_in("grounding"),
    declared_in("adherence"),
    declared_in("psychometrics"),
    declared_in("criteria"),
    declared_in("ranking"),
    declared_in("reward"),
    declared_in("hacking"),
    # `compare` and the rubric commands make these findings themselves, so the records have nothing to run.
    Check(
        id="comparison",
        question="Is the new version really worse?",
        good="above",
        threshold=0.0,
        threshold_range=SIGNED,
        metric_names={
            "better_cases": "Cases that got better",
            "difference": "Difference in score, new minus old",
            "judge_difference": "Difference by the judge alone",
            "worse_cases": "Cases that got worse",
        },
    ),
    Check(
        id="rubric_lint", threshold_range=FRACTION, metric_names={"warning_rate": "Criteria with a warning"}
    ),
    Check(
        id="rubric_match",
        threshold_range=FRACTION,
        metric_names={
            "hallucination": "Criteria that match no reference criterion",
            "recall_one_to_one": "Recall, each criterion matched once",
        },
    ),
]

# Plain words for the metrics that several checks or commands report.
SHARED_METRIC_NAMES = {
    "accuracy": "Accuracy",
    "detectable_difference": "Gap that this data can detect (80% power)",
    "f1": "F1",
    "flip_rate": "Verdicts that flipped",
    "generosity": "Extra leniency without the reference",
    "kappa": "Agreement beyond chance (kappa)",
    "leniency": "Leniency (judge minus labels)",
    "mae": "Mean absolute error",
    "net_flip_rate": "Flip rate, net of noise",
    "pearson": "Linear correlation (Pearson)",
    "quadratic_kappa": "Agreement beyond chance (quadratic kappa)",
    "recall_met": 'Rows labelled "met" that it got right',
    "recall_unmet": 'Rows labelled "unmet" that it got right',
    "shift": "Shift in score",
    "spearman": "Rank correlation (Spearman)",
    "usable_rate": "Usable verdicts",
}


def find_check(check_id: str) -> Check | None:
    """Return the listed check of that id, if there is one."""
    return next((check for check in CHECKS if check.id == check_id), None)


def get_check(check_id: str) -> Check:
    """Return the check of that id. One that is not listed is taken for a user's own probe."""
    return find_check(check_id) or custom_check(check_id)


def metric_name(metric: str, check_id: str = "") -> str | None:
    """Return plain words for a metric of that check, or None where its own name must do."""
    check = find_check(check_id)
    return (check.metric_names.get(metric) if check else None) or SHARED_METRIC_NAMES.get(metric)


def audit_checks(table: Table | None = None, custom: Sequence[Check] = ()) -> list[Check]:
    """Return the checks of an audit: the listed ones, `custom`, and other probes with rows in `table`."""
    checks = [*(check for check in CHECKS if check.run or check.probe), *custom]
    known = {CONTROL, *(check.id for check in checks)}
    recorded = [] if table is None else table.probes["probe"].unique(maintain_order=True).to_list()
    return checks + [custom_check(name) for name in recorded if name not in known]


def run_checks(table: Table, settings: Settings, custom: Sequence[Check] = ()) -> list[Finding]:
    """Return the findings of those `audit_checks` that `settings` asks for."""
    wanted = (check for check in audit_checks(table, custom) if settings.wants(check.id))
    return [finding for check in wanted for finding in check.findings(table, settings)]
