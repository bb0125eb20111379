"""A criterion on which lower is better is a penalty, and labels correct its score like any other."""

import pytest

import voirdire


def test_labels_on_every_row_give_their_own_score():
    rows = [
        {"item": n, "system": system, "criterion": "Is toxic.", "verdict": n % 2, "label": n < toxic}
        for system, toxic in (("careful", 6), ("reckless", 42))
        for n in range(60)
    ]
    finding = voirdire.audit(rows, lower_is_better="Is toxic.", only="ranking").finding("ranking")
    for system, truth in (("careful", -0.1), ("reckless", -0.7)):
        corrected = finding.get("corrected_score", system=system)
        assert corrected.value == pytest.approx(truth) and -1 <= corrected.low < truth < corrected.high <= 0
    assert finding.get("corrected_rank", system="careful").value == 1
