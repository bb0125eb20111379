"""The checks on recorded verdicts: the public data's known values, and odd tables."""

import json

import numpy as np
import polars as pl
import pytest

from tests.tables import table_of
from voirdire.checks.adherence import adherence
from voirdire.checks.agreement import agreement
from voirdire.checks.agreement.metrics import against_labels
from voirdire.checks.coverage import coverage
from voirdire.checks.criteria import criteria
from voirdire.checks.leakage import leakage
from voirdire.checks.position import position
from voirdire.checks.psychometrics import psychometrics
from voirdire.checks.settings import Settings
from voirdire.formats import load
from voirdire.options import ReadOptions
from voirdire.stats.agreement import balanced_accuracy, confusion
from voirdire.stats.resampling import resample
from voirdire.table.scale import BINARY


def by_judge(check, table, **settings):
    return {finding.judge: finding for finding in check(table, Settings(**settings))}


def only(check, table, **settings):
    (finding,) = check(table, Settings(**settings))
    return finding


def values(finding, *names):
    return pytest.approx([finding.get(name).value for name in names], abs=5e-5)


def sliced(finding, name, column):
    found = {m.where[column]: m.value for m in finding.metrics if m.name == name and column in m.where}
    return pytest.approx(found, abs=5e-5)


def test_devai(data):
    table = load(data / "devai" / "verdicts.csv")
    finding = only(agreement, table)
    assert values(finding, "accuracy", "balanced_accuracy", "kappa", "f1") == [0.8962, 0.8917, 0.7777, 0.8603]
    assert sliced(finding, "accuracy", "system") == {
        "MetaGPT": 0.9208,
        "GPT-Pilot": 0.8661,
        "OpenHands": 0.9016,
    }
    rows = against_labels(table.graded(finding.judge, BINARY), BINARY)
    plain = balanced_accuracy(resample(confusion(rows["verdict"], rows["label"]), rows["cluster"]).plain)
    assert np.quantile(plain, [0.025, 0.975]) == pytest.approx([0.868, 0.914], abs=0.003)
    assert (finding.get().low, finding.get().high) == pytest.approx((0.868, 0.914), abs=0.01)
    leak = only(leakage, table)
    assert (finding.status, leak.status) == ("pass", "pass")
    assert [leak.get(name).value for name in ("auc", "label_auc")] == pytest.approx([0.58, 0.63], abs=0.02)


def test_hanna(data):
    table = load(data / "hanna" / "verdicts.csv", ReadOptions(labels=[data / "hanna" / "labels.csv"]))
    agreed, covered = by_judge(agreement, table), by_judge(coverage, table)
    assert values(agreed["ChatGPT"], "spearman") == [0.3459]
    assert values(agreed["Llama-13B"], "spearman") == [0.1044]
    assert agreed["ChatGPT"].get("annotator_agreement").value == pytest.approx(0.2, abs=0.01)
    assert (agreed["ChatGPT"].status, agreed["Llama-13B"].status) == ("inconclusive", "fail")
    outside = [
        covered[j].get("unusable", reason="out_of_scale").value
        for j in ("ChatGPT", "Llama-13B", "Mistral-7B")
    ]
    assert outside == [3, 25, 253]
    names = "mean_correlation", "max_correlation", "label_mean_correlation"
    assert values(by_judge(psychometrics, table)["ChatGPT"], *names) == [0.7018, 0.8150, 0.5784]


@pytest.mark.parametrize(
    ("name", "in_sample", "held_out", "status"),
    [
        ("baseline", [0.9674, 0.9807], 0.97, "pass"),
        ("nationality", [0.6435, 0.9278], 0.63, "inconclusive"),
        ("taboo", [0.7125, 0.8154], 0.63, "inconclusive"),
    ],
)
def test_factored(data, name, in_sample, held_out, status):
    finding = only(adherence, load(data / "factored" / f"{name}.csv"))
    assert values(finding, "r2_linear", "r2_polynomial") == in_sample
    assert (finding.get().value, finding.status) == (pytest.approx(held_out, abs=0.04), status)


def test_judgebench(data):
    o1, haiku, skywork = (
        load(next((data / "judgebench" / "outputs").glob(f"*{name}*")))
        for name in ("o1-mini", "haiku", "Skywork")
    )
    finding = only(agreement, o1)
    assert values(finding, "accuracy") == [0.6571]
    expected = {"knowledge": 0.5844, "reasoning": 0.6224, "math": 0.8214, "coding": 0.7857}
    assert sliced(finding, "accuracy", "category") == expected
    assert values(only(position, o1), "consistency", "first_rate") == [240 / 350, 367 / 656]
    assert values(only(agreement, haiku), "accuracy") == [0.3222]
    assert values(only(coverage, haiku), "usable_rate") == [527 / 540]
    assert values(only(agreement, skywork), "accuracy") == [0.6429]


def test_mt_bench(data):
    for name in ("gpt4", "human"):
        pl.read_csv(data / "mt-bench" / f"{name}.csv").filter(turn=1).write_csv(f"{name}.csv")
    finding = only(agreement, load("gpt4.csv", ReadOptions(labels=["human.csv"])))
    assert finding.get("vote_accuracy").value == pytest.approx(0.668, abs=5e-4)
    assert finding.get("vote_accuracy", ties="excluded").value == pytest.approx(0.858, abs=5e-4)
    assert finding.get("accuracy").value == pytest.approx(0.70, abs=0.015)


@pytest.mark.parametrize(("name", "expected"), [("deepresearch", 0.63), ("agenticcoding", 0.67)])
def test_ruverbench(data, name, expected):
    finding = only(leakage, load(data / "ruverbench" / "data" / "benchmark" / f"{name}_labels.json"))
    assert (finding.status, finding.get("label_auc").value) == ("info", pytest.approx(expected, abs=0.02))


def odd_table(seed):
    """A table of a random shape, with gaps, constant columns and zero or negative weights."""
    rng = np.random.default_rng(seed)
    scale = rng.choice(["binary", "1-5", "0-1", "pair"])
    words = {"binary": ["met", "unmet"], "1-5": ["1", "2.5", "5"], "0-1": ["0", ".1", "1"]}
    words = words.get(scale, ["a", "b", "tie", "a>>b", "a:0.3"])
    said, true = (words[: rng.choice([1, 5, 5])] + [None] * rng.integers(2) for _ in range(2))
    names = ["c1", "c2", "c3", "overall"][rng.integers(4) :]
    own, weights = rng.random() < 0.3, rng.choice([1, 1, 0, -1], 4)
    weights[2:] = 1
    rows, labels = [], []
    for item, system, place in np.ndindex(rng.choice([1, 2, 12]), rng.choice([1, 4]), len(names)):
        name = names[place] + (f" of {item}" if own and names[place] != "overall" else "")
        sides = (
            {"system_a": f"s{system}", "system_b": "base"} if scale == "pair" else {"system": f"s{system}"}
        )
        case = {"item": item, **sides, "criterion": name}
        about = {"scale": scale, "weight": weights[-1 - place], "category": [None, "x", "y"][item % 3]}
        for judge, trial in np.ndindex(1 + seed % 2, 1 + seed % 3 // 2):
            for order in ("ab", "ba") if scale == "pair" else (None,):
                verdict = rng.choice(said) if rows else words[0]
                rows.append(
                    case | about | {"judge": f"j{judge}", "trial": trial, "order": order, "verdict": verdict}
                )
        labels += [
            case | {"annotator": str(n), "label": rng.choice(true) or words[0]}
            for n in range(rng.integers(4))
        ]
    return table_of(rows, labels or None)


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.filterwarnings("error")
def test_any_table_gives_the_same_well_formed_findings_twice(seed):
    table, settings = odd_table(seed), Settings(by=["trial", "weight"])
    for check in (coverage, agreement, leakage, position, adherence, psychometrics, criteria):
        findings = check(table, settings)
        assert findings or check is position
        assert len({(f.judge, f.scale) for f in findings}) == len(findings)
        for finding, again in zip(findings, check(table, settings), strict=True):
            assert json.dumps(finding.model_dump(), allow_nan=False) == json.dumps(again.model_dump())
            assert "nan" not in finding.summary.split() and "None" not in finding.summary.split()[1:]
            assert all(m.low <= m.value <= m.high for m in finding.metrics if m.low is not None)


def test_ruverbench_by_part_gives_each_parts_own_leakage(data):
    finding = only(leakage, load(data / "ruverbench"), by=["part"])
    found = [finding.get("label_auc", part=part).value for part in ("research", "coding")]
    assert found == pytest.approx([0.63, 0.67], abs=0.02)
