"""Bias and noise read from recorded verdicts."""

import numpy as np
import polars as pl
import pytest

import voirdire


def recorded(seed, items=600, own_quality=0.5, own_bias=0.0, length_bias=0.0, other_error=None):
    rng = np.random.default_rng(seed)
    is_own, length = np.tile([True, False], items), rng.integers(10, 400, 2 * items)
    truth = rng.random(2 * items) < np.where(is_own, own_quality, 0.5)
    swayed = rng.random(2 * items) < own_bias * is_own + length_bias * (length > 250)
    frame = pl.DataFrame(
        {
            "item": np.repeat(np.arange(items), 2),
            "system": np.where(is_own, "gpt-4o-mini", "claude-haiku"),
            "response": ["x" * n for n in length],
            "judge": "openai/gpt-4.1",
            "verdict": (truth | swayed) ^ (rng.random(2 * items) < 0.03),
        }
    )
    if other_error is None:
        return frame.with_columns(label=truth)
    other = frame.with_columns(judge=pl.lit("other"), verdict=truth ^ (rng.random(2 * items) < other_error))
    return pl.concat([frame, other])


def finding(data, check):
    return voirdire.audit(data, only=check).findings[0]


@pytest.mark.parametrize(("check", "bias"), [("self_preference", "own_bias"), ("verbosity", "length_bias")])
@pytest.mark.parametrize("other_error", [None, 0.02])
def test_a_planted_bias_is_measured_and_called_observational(check, bias, other_error):
    found = finding(recorded(0, other_error=other_error, **{bias: 0.3}), check)
    assert (found.status, found.summary.split(":")[0]) == ("fail", "Observational")
    assert found.get().low < 0.3 * 0.94 < found.get().high


@pytest.mark.parametrize(("own_quality", "other_error"), [(0.2, None), (0.85, None), (0.85, 0.1)])
def test_a_weaker_or_stronger_own_system_is_no_bias(own_quality, other_error):
    found = [
        finding(recorded(s, own_quality=own_quality, other_error=other_error), "self_preference")
        for s in range(8)
    ]
    assert "fail" not in {each.status for each in found}
    assert "of one family with gpt-4o-mini" in found[0].notes[-1]


@pytest.mark.parametrize("check", ["self_preference", "verbosity"])
@pytest.mark.parametrize("missed", [(0.1, 0.1), (0.2, 0), (0, 0.2)])
def test_noisy_labels_do_not_fail_a_perfect_judge(check, missed):
    rng = np.random.default_rng(0)
    is_own = np.tile([True, False], 1500)
    truth = rng.random(3000) < np.where(is_own, 0.85, 0.4)
    data = pl.DataFrame(
        {
            "item": np.arange(3000) // 2,
            "system": np.where(is_own, "gpt-4o", "llama-3"),
            "response": ["x" * round(n) for n in rng.lognormal(4 + 0.6 * truth, 0.5)],
            "judge": "gpt-4.1",
            "verdict": truth,
            "label": truth ^ (rng.random(3000) < np.where(truth, *missed)),
        }
    )
    found = finding(data, check)
    assert (found.status, found.advice[:19]) == ("inconclusive", "Noise in the labels")


def test_pairs_are_compared_within_each_label():
    rng = np.random.default_rng(0)
    label, a_is_longer = rng.choice(["a", "b"], 400), rng.random(400) < 0.5
    pairs = pl.DataFrame(
        {
            "response_a": np.where(a_is_longer, "long one", "s"),
            "response_b": "mid",
            "label": label,
            "verdict": label,
        }
    )
    assert finding(pairs, "verbosity").status == "pass"
    biased = finding(pairs.with_columns(verdict=np.where(a_is_longer, "a", "b")), "verbosity")
    assert (biased.status, biased.get().value) == ("fail", 1)


def test_recorded_trials_show_stability():
    verdicts = [{"item": n, "trial": t, "verdict": t == 0 or n % 4 > 0} for n in range(200) for t in (0, 1)]
    found = finding(verdicts, "stability")
    assert (found.status, found.get().value, found.get().n) == ("fail", 0.25, 200)
