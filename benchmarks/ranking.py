"""How often the ranking check's intervals hold, on simulated systems and a simulated judge.

python benchmarks/ranking.py            # corrected scores, ranks and tiers
python benchmarks/ranking.py --speed    # ranking and reward on 1,000,000 verdicts
"""

import argparse
import resource
import time
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from voirdire.checks.ranking import ranking
from voirdire.checks.ranking.correction import FEWEST_ITEMS, FEWEST_ROWS
from voirdire.checks.reward import reward
from voirdire.checks.settings import Settings
from voirdire.formats import load
from voirdire.stats.estimate import percentile_interval
from voirdire.stats.ppi import LabelledRows, corrected_mean, corrected_win_probabilities
from voirdire.stats.ranking import (
    Battles,
    BradleyTerry,
    ItemTotals,
    bootstrap_differences,
    competition_ranks,
    paired_differences,
    rank_ranges,
    system_means,
    tiers,
    win_probabilities,
)

SYSTEMS, ITEMS, LABELS = 12, 200, 300
SKILLS = np.linspace(-1.2, 1.2, SYSTEMS)
FAVOURED = 2


@dataclass(frozen=True)
class Setup:
    name: str
    errors: float = 0.05
    weights: tuple[float, ...] = (1, 1, 1, 1, 1)
    picking: str = "rows"


SETUPS = (
    Setup("good judge"),
    Setup("useless judge", errors=0.5),
    Setup("unequal label_probability", picking="unequal"),
    Setup("whole responses labelled", picking="responses"),
    Setup("weights 5, 3, 1, 1 and -4", weights=(5, 3, 1, 1, -4)),
    Setup("one criterion", weights=(1,)),
)


def truth_of(rng, weights, items):
    """Which criteria are met, as systems × items × criteria. Items and responses differ in difficulty."""
    quality = SKILLS[:, None, None] + rng.normal(0, 1, (items, 1)) + rng.normal(0, 0.7, (SYSTEMS, items, 1))
    return rng.random((SYSTEMS, items, len(weights))) < expit(quality * np.sign(weights))


def judged_and_picked(rng, truth, setup):
    judged = truth ^ (rng.random(truth.shape) < setup.errors)
    # The judge also lets four in ten of the favoured system's responses off on every criterion.
    judged[FAVOURED, rng.random(ITEMS) < 0.4] = np.array(setup.weights) > 0
    chance = np.where(judged, 1.0, 4.0) if setup.picking == "unequal" else np.ones(truth.shape)
    chance *= LABELS / chance.sum()
    shape = (SYSTEMS, ITEMS, 1) if setup.picking == "responses" else truth.shape
    return judged, rng.random(shape) < chance, chance


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def summarise(records):
    """From (system, Corrected, true score, the judge's interval held) for each estimate that was given."""
    system, covered, width, alone, raw = np.array(
        [
            (s, holds(c.score, t), c.score.high - c.score.low, c.labels_alone.high - c.labels_alone.low, raw)
            for s, c, t, raw in records
        ]
    ).T
    return {
        "coverage": covered.mean(),
        "favoured": covered[system == FAVOURED].mean(),
        "worst system": min(covered[system == s].mean() for s in np.unique(system)),
        "judge alone, favoured": raw[system == FAVOURED].mean(),
        "width": width.mean(),
        "over labels alone": width.mean() / alone.mean(),
    }


def corrected_coverage(setup, runs, seed=0, systems=range(SYSTEMS)):
    rng, weights = np.random.default_rng(seed), np.array(setup.weights, dtype=float)
    share = weights / weights.clip(0).sum()
    true_scores = (truth_of(rng, weights, 40_000) @ share).mean(axis=1)
    item, records = np.repeat(np.arange(ITEMS), len(weights)), []
    for _ in range(runs):
        truth = truth_of(rng, weights, ITEMS)
        judged, picked, chance = judged_and_picked(rng, truth, setup)
        raw = system_means(totals_of((judged @ share).T))
        for s in systems:
            if picked[s].sum() >= FEWEST_ROWS and picked[s].any(axis=1).sum() >= FEWEST_ITEMS:
                label = np.where(picked[s], truth[s], np.nan).ravel()
                rows = LabelledRows(
                    item, np.tile(share, ITEMS), judged[s].ravel() * 1.0, label, chance[s].ravel()
                )
                records.append((s, corrected_mean(rows), true_scores[s], holds(raw[s], true_scores[s])))
    return summarise(records)


def corrected_pairs_coverage(runs, seed=0, battles=3000):
    rng, true_scores, records = np.random.default_rng(seed), win_probabilities(SKILLS), []
    for run in range(runs):
        a = rng.integers(SYSTEMS, size=battles)
        b = (a + rng.integers(1, SYSTEMS, battles)) % SYSTEMS
        truth = rng.random(battles) < expit(SKILLS[a] - SKILLS[b])
        judged = truth ^ (rng.random(battles) < 0.05)
        let_off = (rng.random(battles) < 0.4) & ((a == FAVOURED) | (b == FAVOURED))
        judged = np.where(let_off, a == FAVOURED, judged) * 1.0
        label = np.where(rng.permutation(battles) < LABELS, truth, np.nan)
        item, ones = np.arange(battles) // 10, np.ones(battles)
        found = corrected_win_probabilities(LabelledRows(item, ones, judged, label, ones), a, b, SYSTEMS, run)
        raw, _ = bradley_terry(Battles(item, a, b, judged, ones, SYSTEMS, battles // 10), run)
        records += [(s, found[s], t, holds(raw[s], t)) for s, t in enumerate(true_scores)]
    return summarise(records)


def totals_of(scores):
    item, system = (index.ravel() for index in np.indices(scores.shape))
    return ItemTotals(item, system, scores.ravel(), np.ones(scores.size), scores.shape[1])


def bradley_terry(battles, seed):
    model = BradleyTerry(battles)
    points, draws = win_probabilities(model.strengths), win_probabilities(model.draws(seed))
    scores = [percentile_interval(point, draws[:, s], 0, 0) for s, point in enumerate(points)]
    return scores, bootstrap_differences(points, draws, battles.items_played)


def rubric_run(rng, skills, items):
    """Five criteria an item. Gives the estimates, the differences and the true scores."""
    quality = skills + rng.normal(0, 1, (items, 1)) + rng.normal(0, 0.7, (items, len(skills)))
    totals = totals_of(rng.binomial(5, expit(quality)) / 5)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    truth = expit(skills[:, None] + np.hypot(1, 0.7) * nodes) @ weights / weights.sum()
    return system_means(totals), paired_differences(totals), truth


def pairs_run(rng, skills, items):
    """All play all on each item, by one quality per response, so the games of an item are not independent."""
    a, b = np.triu_indices(len(skills), 1)
    quality = skills + rng.gumbel(size=(items, len(skills)))
    won = (quality[:, a] > quality[:, b]).ravel() * 1.0
    sides = (np.repeat(np.arange(items), len(a)), np.tile(a, items), np.tile(b, items))
    battles = Battles(*sides, won, np.ones_like(won), len(skills), items)
    return *bradley_terry(battles, int(rng.integers(2**31))), win_probabilities(skills)


def rank_errors(run, items, runs, seed=0):
    """Ten identical systems for the tiers; ten spread ones for the coverage of scores and of all ranks."""
    rng, split, scores_hold, ranks_hold = np.random.default_rng(seed), [], [], []
    for _ in range(runs):
        scores, differences, _ = run(rng, np.zeros(10), items)
        points = np.array([score.value for score in scores])
        split.append(tiers(points, differences.ahead(differences.pairs)).max() > 1)
        scores, differences, truth = run(rng, np.linspace(-1.5, 1.5, 10), items)
        best, worst = rank_ranges(differences.ahead(differences.pairs))
        scores_hold += map(holds, scores, truth)
        ranks_hold.append(((best <= competition_ranks(truth)) & (competition_ranks(truth) <= worst)).all())
    return {
        "split": np.mean(split),
        "scores hold": np.mean(scores_hold),
        "all ranks hold": np.mean(ranks_hold),
    }


def million(systems, rollouts, criteria):
    """1,000,000 verdicts with text, of which 3,000 are labelled."""
    rng, row = np.random.default_rng(0), np.arange(1_000_000)
    response = row // criteria
    words = pl.Series(["word " * n for n in range(1, 200)])
    met = rng.random(len(row)) < 0.4 + 0.02 * (response % (systems * rollouts))
    rows = pl.DataFrame(
        {
            "item": response // (systems * rollouts),
            "system": response // rollouts % systems,
            "response_id": response % rollouts,
            "criterion": row % criteria,
            "category": response // (systems * rollouts) % 6,
            "response": words.gather(rng.integers(199, size=len(row))[response]),
            "verdict": np.where(rng.random(len(row)) < 0.01, np.nan, met),
            "label": np.where(rng.random(len(row)) < 0.003, met ^ (rng.random(len(row)) < 0.1), np.nan),
        }
    )
    return load(rows.fill_nan(None).with_columns(pl.col("verdict", "label").cast(pl.Int8)))


def speed():
    for shape in ((10, 1, 1), (1, 10, 1), (2, 5, 10)):
        table, start = million(*shape), time.process_time()
        findings = [*ranking(table, Settings()), *reward(table, Settings())]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"systems × rollouts × criteria {shape}: {time.process_time() - start:.1f} s of CPU for "
            f"{[str(finding.status) for finding in findings]}; peak of the process so far {peak:,.0f} MB"
        )


def show(name, figures):
    print(f"{name:28}", "  ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1000, help="runs of each set-up; pairs take 0.4 as many")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    if arguments.speed:
        speed()
        return
    runs, fewer = arguments.runs, arguments.runs * 2 // 5
    for setup in SETUPS:
        show(setup.name, corrected_coverage(setup, runs))
    show("Bradley-Terry", corrected_pairs_coverage(fewer))
    for items in (30, 300):
        show(f"rubric, {items} items", rank_errors(rubric_run, items, runs))
        show(f"pairs, {items} items", rank_errors(pairs_run, items, fewer))


if __name__ == "__main__":
    main()
