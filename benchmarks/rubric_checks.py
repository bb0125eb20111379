"""How often `adherence` and `psychometrics` fail simulated judges, sound and faulty.

python benchmarks/rubric_checks.py [--runs 100] [--items 150]
"""

import argparse
from collections import Counter

import numpy as np
import polars as pl

from voirdire.checks.adherence import adherence
from voirdire.checks.psychometrics import psychometrics
from voirdire.checks.settings import Settings
from voirdire.formats import load


def qualities(rng, items, criteria, correlation=0.0):
    """Each response's true quality on each criterion, as criteria × items."""
    common, own = rng.normal(size=items), rng.normal(size=(criteria, items))
    return np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own


def stars(quality, centre=3.0, spread=1.2):
    return (centre + spread * quality).round().clip(1, 5)


def table(verdicts, labels=None, overall=None, overall_label=None):
    """Booleans are on the scale binary, numbers on 1-5, and text is a pair's preference."""

    def rows(name, verdict, label):
        scale = {"b": "binary", "U": "pair"}.get(verdict.dtype.kind, "1-5")
        part = {"item": np.arange(len(verdict)), "criterion": name, "scale": scale, "verdict": verdict}
        sides = {"system_a": "x", "system_b": "y"} if scale == "pair" else {}
        return pl.DataFrame(part | sides | ({} if label is None else {"label": label})).cast(pl.String)

    parts = [rows(f"quality {k}", v, None if labels is None else labels[k]) for k, v in enumerate(verdicts)]
    return load(pl.concat(parts + ([] if overall is None else [rows("overall", overall, overall_label)])))


def worst_decides(rng, items):
    grades = stars(qualities(rng, items, 10), 4.3)
    return table(grades, overall=grades.min(axis=0))


def rounded_mean_of_good_responses(rng, items):
    grades = stars(qualities(rng, items, 6), 4.3, 0.6)
    return table(grades, overall=(grades.mean(axis=0) + rng.normal(0, 0.2, items)).round().clip(1, 5))


def yes_or_no_criteria_and_graded_overall(rng, items):
    quality = qualities(rng, items, 4)
    return table(quality > -0.8, overall=stars(2 * quality.mean(axis=0)))


def preferences_summed(rng, items):
    quality = qualities(rng, items, 5)
    return table(np.where(quality > 0, "a", "b"), overall=np.where(quality.sum(axis=0) > 0, "a", "b"))


def incomplete_rubric_with_labels(rng, items):
    quality = qualities(rng, items, 4)
    grades, overall = stars(quality[:3]), stars(0.35 * quality[:3].sum(axis=0) + 0.8 * quality[3])
    return table(grades, grades, overall, overall)


def unrelated_overall(rng, items):
    grades = stars(qualities(rng, items, 5))
    return table(grades[:4], overall=grades[4])


def unrelated_preference(rng, items):
    sides = np.where(qualities(rng, items, 5) > 0, "a", "b")
    return table(sides[:4], overall=sides[4])


def hidden_factor(rng, items):
    quality = qualities(rng, items, 4)
    grades, due = stars(quality[:3]), quality[:3].sum(axis=0) / 3**0.5
    return table(grades, grades, stars(0.5 * due + 0.87 * quality[3]), stars(due))


def really_correlated(rng, items, labelled=False):
    grades = stars(qualities(rng, items, 4, 0.98))
    return table(grades, grades if labelled else None)


def really_correlated_with_labels(rng, items):
    return really_correlated(rng, items, labelled=True)


def really_correlated_with_noisy_labels(rng, items):
    quality = qualities(rng, items, 4, 0.98)
    return table(stars(quality), stars(quality + rng.normal(0, 0.7, quality.shape)))


def opposites(rng, items):
    met = qualities(rng, items, 2) > 0
    return table([met[0], ~met[0], met[1]])


def one_verdict_for_all(rng, items):
    return table([stars(qualities(rng, items, 1)[0])] * 4)


def halo_with_labels(rng, items):
    quality = qualities(rng, items, 4, 0.1)
    impression = quality.mean(axis=0) / quality.mean(axis=0).std()
    return table(stars(impression + rng.normal(0, 0.1, quality.shape)), stars(quality))


SOUND = {
    adherence: (
        worst_decides,
        rounded_mean_of_good_responses,
        yes_or_no_criteria_and_graded_overall,
        preferences_summed,
        incomplete_rubric_with_labels,
    ),
    psychometrics: (
        really_correlated,
        really_correlated_with_labels,
        really_correlated_with_noisy_labels,
        opposites,
    ),
}
FAULTY = {
    adherence: (unrelated_overall, unrelated_preference, hidden_factor),
    psychometrics: (one_verdict_for_all, halo_with_labels),
}


def statuses(check, setup, items, runs):
    found = (check(setup(np.random.default_rng(seed), items), Settings(seed=seed)) for seed in range(runs))
    return Counter(str(finding.status) for (finding,) in found)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--items", type=int, default=150)
    arguments = parser.parse_args()
    for kind, checks in (("sound", SOUND), ("faulty", FAULTY)):
        for check, setups in checks.items():
            for setup in setups:
                found = statuses(check, setup, arguments.items, arguments.runs)
                print(f"{kind:7}{check.__name__:15}{setup.__name__:40}{dict(found)}", flush=True)


if __name__ == "__main__":
    main()
