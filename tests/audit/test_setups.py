"""A quick, seeded part of benchmarks/verdicts: whole audits of ordinary set-ups with simulated judges."""

import pytest

from benchmarks.verdicts import sound, useless  # noqa: F401
from benchmarks.verdicts.toolkit import SETUPS

QUICK = [
    "a_parser_that_reads_no_criterion",
    "a_guardrail_in_german",
    "a_least_length_in_chinese",
    "maths_against_the_reference",
    "noisy_labels_and_a_better_own_family",
    "always_met",
    "one_answer_for_each_criterion",
    "rewards_an_empty_opener",
    "silent_on_the_bad_rows",
]


@pytest.mark.parametrize("name", QUICK)
def test_the_audit_is_right(name, data):
    setup = next(setup for setup in SETUPS if setup.name == name)
    report = setup.audit(seed=0)
    assert setup.is_right(report), [(f.check, f.status, f.summary) for f in report.findings]
