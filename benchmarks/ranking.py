"""How often the ranking check's intervals hold, on simulated systems and a simulated judge.

python benchmarks/ranking.py            # corrected scores, ranks and tiers
python benchmarks/ranking.py --order    # corrected differences and tiers
python benchmarks/ranking.py --picking  # the warning that labelled rows are not random
python benchmarks/ranking.py --sparse   # many systems with few games each
python benchmarks/ranking.py --speed    # ranking and reward on 1,000,000 verdicts
"""

import argparse
import resource
import time
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import expit

from voirdire.checks.ranking import ranking
from voirdire.checks.ranking.correction import FEWEST_ROWS, score_shares
from voirdire.checks.ranking.picking import rebalanced
from voirdire.checks.ranking.scores import connected_groups
from voirdire.checks.reward import reward
from voirdire.checks.settings import Settings
from voirdire.formats import load
from voirdire.stats.estimate import percentile_interval
from voirdire.stats.ppi import (
    FEWEST_ITEMS,
    LabelledRows,
    corrected_differences,
    corrected_mean,
    corrected_mean_differences,
    corrected_win_probabilities,
)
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


def order_errors(found, truth):
    """From each run's differences: how often a difference holds, and equals are split."""
    held, flattered, split, told = [], [], [], []
    true_lead = np.subtract.outer(truth, truth).round(9)
    for differences in found:
        pairs = zip(*np.triu_indices(len(truth), 1), strict=True)
        own = {(a, b): holds(differences.between(a, b), true_lead[a, b]) for a, b in pairs}
        held += own.values()
        flattered += [hit for pair, hit in own.items() if 0 in pair]
        ahead = differences.ahead(differences.pairs)
        split.append((ahead & (true_lead <= 0)).any())
        told += ahead[true_lead > 0].tolist()
    return {
        "difference holds": np.mean(held),
        "with the flattered": np.mean(flattered),
        "any false lead": np.mean(split),
        "true leads found": np.mean(told or [np.nan]),
    }


def corrected_order(skills, labels, runs, picking="rows", errors=0.05, skipped=0.0, criteria=3, items=150):
    """The simulated judge passes 40% of system 0's responses outright. `labels` are those of each system."""
    rng, skills = np.random.default_rng(0), np.array(skills, dtype=float)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    item = np.repeat(np.arange(items), criteria)

    def run():
        ease = rng.normal(0, 1, (items, 1))
        truth = rng.random((len(skills), items, criteria)) < expit(
            skills[:, None, None] + ease + rng.normal(0, 0.7, (len(skills), items, 1))
        )
        judged = truth ^ (rng.random(truth.shape) < errors)
        judged[0, rng.random(items) < 0.4] = True
        chance = np.where(judged, 1.0, 4.0) if picking == "unequal" else np.ones(truth.shape)
        chance *= np.reshape(labels, (-1, 1, 1)) / chance.sum(axis=(1, 2), keepdims=True)
        picked = rng.random((items, 1) if picking == "items" else truth.shape) < chance
        label = np.where(picked, truth, np.nan)
        rows = [
            LabelledRows(
                item, np.ones(len(item)), *(part[s].ravel() * 1.0 for part in (judged, label, chance))
            )
            for s in range(len(skills))
        ]
        # System 0 may also leave out the hardest items.
        rows[0] = rows[0].where(ease[item, 0] >= np.quantile(ease, skipped))
        if min((~np.isnan(own.label)).sum() for own in rows) < FEWEST_ROWS:
            return run()
        return corrected_mean_differences(rows, [corrected_mean(own) for own in rows])

    truth = expit(skills[:, None] + np.hypot(1, 0.7) * nodes) @ weights / weights.sum()
    return order_errors((run() for _ in range(runs)), truth)


def corrected_pairs_order(skills, labels, runs, battles=900):
    """The simulated judge gives system 0 the win in 40% of its games outright."""
    rng, skills = np.random.default_rng(0), np.array(skills, dtype=float)

    def run(seed):
        a = rng.integers(len(skills), size=battles)
        b = (a + rng.integers(1, len(skills), battles)) % len(skills)
        item, ones = np.arange(battles) // 3, np.ones(battles)
        quality = skills + rng.gumbel(size=(battles // 3, len(skills)))
        truth = quality[item, a] > quality[item, b]
        let_off = (rng.random(battles) < 0.4) & (a * b == 0)
        judged = np.where(let_off, a == 0, truth ^ (rng.random(battles) < 0.05)) * 1.0
        rows = LabelledRows(
            item, ones, judged, np.where(rng.permutation(battles) < labels, truth, np.nan), ones
        )
        return corrected_differences(corrected_win_probabilities(rows, a, b, len(skills), seed))

    return order_errors(map(run, range(runs)), win_probabilities(skills))


ORDERS = {
    "2 equal, 15 labels each": {"skills": [0, 0], "labels": 15},
    "2 equal, 100 labels each": {"skills": [0, 0], "labels": 100},
    "2 equal, every row labelled": {"skills": [0, 0], "labels": 450},
    "2 equal, 15 and 300 labels": {"skills": [0, 0], "labels": [15, 300]},
    "2 equal, mostly met": {"skills": [2.5, 2.5], "labels": 40, "errors": 0.01},
    "2 equal, whole items": {"skills": [0, 0], "labels": 60, "picking": "items"},
    "2 equal, unequal chances": {"skills": [0, 0], "labels": 60, "picking": "unequal"},
    "2 equal, one skips hard items": {"skills": [0, 0], "labels": 200, "skipped": 0.3},
    "6 equal, 25 labels each": {"skills": [0] * 6, "labels": 25},
    "6 equal, useless judge": {"skills": [0] * 6, "labels": 25, "errors": 0.5},
    "4 spread, 100 labels each": {"skills": [-0.9, -0.3, 0.3, 0.9], "labels": 100},
}


ITEM, SYSTEM, CRITERION = (index.ravel() for index in np.indices((150, 3, 3)))


def relabelled(table, rng, picking):
    """Give the table new verdicts of a simulated judge, and about 120 labels."""
    rows = len(ITEM)
    truth = rng.random(rows) < expit(1 + (SYSTEM + CRITERION) / 2 + rng.normal(0, 1.5, rows)[ITEM])
    judged = truth ^ (rng.random(rows) < 0.05)
    chance = np.where(judged, 1.0, 4.0) if picking in ("weighted", "unmet favoured") else np.ones(rows)
    chance *= {"one criterion": CRITERION == 0, "by system": 1 + 2 * SYSTEM}.get(picking, 1)
    chance *= 120 / chance.sum()
    unit = {"items": ITEM, "responses": ITEM * 3 + SYSTEM}.get(picking, np.arange(rows))
    labels = table.labels.with_columns(label=truth * 1.0)
    labels = labels.with_columns(label_probability=chance) if picking == "weighted" else labels
    picked = labels.filter(rng.random(rows)[unit] < chance)
    return replace(table, verdicts=table.verdicts.with_columns(verdict=judged * 1.0), labels=picked)


RANDOM_PICKING = ("rows", "responses", "items", "by system", "weighted")
BIASED_PICKING = ("unmet favoured", "one criterion")


def picking_warnings(picking, runs):
    """The share of samples that are called visibly not random."""
    rng, warned = np.random.default_rng(0), []
    keys = {"item": ITEM, "system": SYSTEM, "criterion": CRITERION, "category": ITEM % 5}
    blank = load(pl.DataFrame(keys | {"verdict": "met", "label": "met"}))
    for _ in range(runs):
        table = relabelled(blank, rng, picking)
        (data,) = connected_groups(table, *next(table.judges_and_scales())).largest
        warned.append(bool(rebalanced(score_shares(data), data).warning))
    return {"warned": np.mean(warned)}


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


def sparse_coverage(systems, games, runs):
    """Opponents are drawn at random, and each game is an item of its own."""
    rng, skills, held = np.random.default_rng(0), np.linspace(-1.5, 1.5, systems), []
    count = systems * games // 2
    for run in range(runs):
        a = rng.integers(systems, size=count)
        b = (a + rng.integers(1, systems, count)) % systems
        won = (rng.random(count) < expit(skills[a] - skills[b])) * 1.0
        scores, _ = bradley_terry(Battles(np.arange(count), a, b, won, np.ones(count), systems, count), run)
        held += map(holds, scores, win_probabilities(skills))
    return {"scores hold": np.mean(held)}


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
    print(f"{name:30}", "  ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1000, help="runs of each set-up; pairs take 0.4 as many")
    for flag in ("--order", "--picking", "--sparse", "--speed"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    if arguments.speed:
        speed()
        return
    runs, fewer = arguments.runs, arguments.runs * 2 // 5
    if arguments.order:
        for name, setup in ORDERS.items():
            show(name, corrected_order(runs=runs, **setup))
        show("Bradley-Terry, 4 equal", corrected_pairs_order([0] * 4, 120, fewer))
        return
    if arguments.sparse:
        for games in (20, 60):
            show(f"300 systems, {games} games each", sparse_coverage(300, games, max(1, runs // 50)))
        return
    if arguments.picking:
        for picking in (*RANDOM_PICKING, *BIASED_PICKING):
            show(picking, picking_warnings(picking, runs))
        return
    for setup in SETUPS:
        show(setup.name, corrected_coverage(setup, runs))
    show("Bradley-Terry", corrected_pairs_coverage(fewer))
    for items in (30, 300):
        show(f"rubric, {items} items", rank_errors(rubric_run, items, runs))
        show(f"pairs, {items} items", rank_errors(pairs_run, items, fewer))


if __name__ == "__main__":
    main()
