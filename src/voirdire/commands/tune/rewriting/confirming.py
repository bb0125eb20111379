"""Whether a rewrite is accepted: the tests that it must pass on the held-out items."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from voirdire.checks.agreement.baseline import criterion_groups
from voirdire.checks.agreement.metrics import wrong_verdict
from voirdire.checks.base import Check
from voirdire.checks.builders import FEWEST_TO_TUNE
from voirdire.checks.probing.results import differ
from voirdire.checks.settings import Settings
from voirdire.commands.grading import ask_judge
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.rewriting.examples import steady_verdicts
from voirdire.commands.tune.rewriting.probes import (
    ITEMS,
    ITEMS_TO_CONFIRM,
    ProbeOutcome,
    fault_change,
    probe_checks,
    run_probes,
)
from voirdire.commands.tune.rewriting.setup import Setup, Stopped
from voirdire.report.words import spaced
from voirdire.stats.estimate import Estimate, Floats, bonferroni_widen, negated
from voirdire.stats.resampling import SufficientStats, paired_change, rate, rate_change
from voirdire.table.schema import Null
from voirdire.table.table import Table
from voirdire.text import listed

# A rewrite may change this share of the verdicts on unaltered cases, beyond what asking again changes.
_DRIFT = 0.05
# The verdicts of one kind count as kept once it is sure that less than this share of them changed.
_KEPT_BELOW = 0.5
# One answer for a whole criterion is no chance once it loses this many verdicts that were right.
_FEWEST_LOST = 3
_TRIALS, _FEW_LABELS = 3, 300


@dataclass(frozen=True)
class Refusal:
    """Why a rewrite with a real gain is not accepted. `is_proven` is false where the data cannot tell."""

    reason: str
    is_proven: bool = True
    needs_labels: bool = False


@dataclass
class Confirmation:
    """Compares a rewrite with today's set-up on held-out items.

    Attributes:
        scorecard: The labels of those items, which may be none.
        cases: The cases to grade.
        mending: The probes to mend, each with the variants that fooled the judge. Empty to mend agreement.
        before: Today's score: its agreement, or on the probes to mend its share of faults.
        gain: How much better the rewrite's score, `after`, is.
        probes: For each probe that ran on both, today's outcome and the rewrite's.
        unprobed: The probes that ran on a criterion's old wording, and not on its new one.
    """

    today: Setup
    rewritten: Setup
    scorecard: Scorecard
    items: Sequence[str]
    cases: Sequence[int]
    settings: Settings
    mending: dict[str, Collection[str]]
    before: Estimate = field(default_factory=lambda: Estimate(None))
    after: Estimate = field(default_factory=lambda: Estimate(None))
    gain: Estimate = field(default_factory=lambda: Estimate(None))
    probes: dict[str, tuple[ProbeOutcome, ProbeOutcome]] = field(default_factory=dict)
    unprobed: set[str] = field(default_factory=set)
    refusal: Refusal | None = None
    is_accepted: bool = False

    def run(self) -> None:
        """Run the tests, the cheapest first, up to the first that fails."""
        self._old, self._new = self.today.graded(self.cases), self.rewritten.graded(self.cases)
        self._checks = probe_checks(self.today.table, self.scorecard.scale)
        if self.mending:
            self._measure_faults()
        else:
            trials = trials_for(self.scorecard)
            self._old, self._new = (
                self.today.repeated(self._old, trials),
                self.rewritten.repeated(self._new, trials),
            )
            old, new = self._old.verdicts, self._new.verdicts
            self.before, self.after = self.scorecard.accuracy(old), self.scorecard.accuracy(new)
            self.gain = self.scorecard.gain(old, new)
        self.refusal = self._lost_verdicts()
        # Saying one thing to everything can leave a probe with no case, and so with no gain to show.
        if self.mending and not self.refusal and (_is_above_zero(self.gain) or self.gain.value is None):
            self.refusal = self._harm_to_unaltered()
        if not self.refusal and _is_above_zero(self.gain):
            self.refusal = (None if self.mending else self._base_rates()) or self._worse_probe()
            self.is_accepted = self.refusal is None

    def _probe(self, sizes: Sequence[tuple[Check, int]]) -> None:
        old, new = (
            {
                outcome.check.id: outcome
                for outcome in run_probes(
                    setup, graded, self.scorecard.scale, self.items, sizes, self.settings
                )
            }
            for setup, graded in ((self.today, self._old), (self.rewritten, self._new))
        )
        self.probes |= {name: (old[name], new[name]) for name in old if name in new}
        # A probe goes by a criterion's words: `verbosity` leaves out one that now speaks of length.
        self.unprobed -= old.keys()
        self.unprobed |= {name for name in old if self._reworded(old[name]) - self._reworded(new.get(name))}

    def _reworded(self, outcome: ProbeOutcome | None) -> set[str]:
        """Return the rewritten criteria that a probe ran on, in today's words."""
        criteria = self.today.table.cases["criterion"].gather(outcome.rows["case"]) if outcome else ()
        return set(criteria) & dict(self.rewritten.criteria).keys()

    def _measure_faults(self) -> None:
        self._probe([(self._checks[name], ITEMS_TO_CONFIRM) for name in self.mending])
        if not self.probes:
            return
        old, new = (
            pl.concat(
                both[side].rows.filter(pl.col("variant").is_in(list(self.mending[name])))
                for name, both in self.probes.items()
            )
            for side in (0, 1)
        )
        if old.height and new.height:
            self.before, self.after = (
                rate(r["fault"], r["cluster"], seed=self.settings.seed) for r in (old, new)
            )
            self.gain = negated(fault_change(old, new))

    def _lost_verdicts(self) -> Refusal | None:
        key = ["case", "trial", "order"]
        rows = self._old.verdicts.join(self._new.verdicts, on=key, nulls_equal=True, maintain_order="left")
        old, new = rows["verdict"].is_null(), rows["verdict_right"].is_null()
        if not _is_above_zero(rate_change(old, new, self._old.clusters.gather(rows["case"]))):
            return None
        return Refusal(f"it leaves {new.sum():,} verdicts missing, where today's leaves {old.sum():,}")

    def _base_rates(self) -> Refusal | None:
        """One answer for each criterion can raise agreement, but never agreement within a criterion."""
        scorecard = self.scorecard
        rows = scorecard.rows.with_columns(criterion_groups(self.today.table).gather(scorecard.rows["case"]))
        if rows["group"].n_unique() == 1 and scorecard.scale.kind != "pair":
            return None
        within = within_gain(rows, self._old, self._new, scorecard)
        if _is_above_zero(within):
            return self._given_up(rows)
        if within.value is None:
            return Refusal("no criterion's labels differ, so base rates alone may explain its gain", False)
        found = f"within a criterion it gains {within.value:+.2f}"
        if within.value < (scorecard.gain(self._old.verdicts, self._new.verdicts).value or 0) / 2:
            return Refusal(f"it gains by learning base rates, the usual answer to each criterion: {found}")
        return Refusal(f"base rates may explain its gain: {found}, which may be chance", False, True)

    def _given_up(self, rows: pl.DataFrame) -> Refusal | None:
        """A real gain on some criteria must not hide that another now gets one answer for every response."""
        scale = self.scorecard.scale
        rows = self._old.attach(rows.filter(pl.col("group") > 0), "criterion", "criterion_id")
        for name, graded in (("old", self._old), ("new", self._new)):
            rows = rows.join(graded.verdicts.group_by("case").agg(pl.mean("verdict").alias(name)), on="case")
        old, new, label = (scale.unit(pl.col(name)) for name in ("old", "new", "label"))
        missed = differ(new, label, scale)
        criteria = rows.group_by("group").agg(
            name=pl.coalesce("criterion", "criterion_id").first(),
            answers=new.drop_nulls().n_unique(),
            missed=missed.sum(),
            lost=(missed & ~differ(old, label, scale)).sum(),
        )
        # Where today's judge misses those cases too, their labels may be what is wrong.
        is_loss = (pl.col("lost") >= _FEWEST_LOST) & (2 * pl.col("lost") >= pl.col("missed"))
        names = criteria.filter(is_loss, answers=1)["name"].sort()
        if not names.len():
            return None
        return Refusal(f"it learns base rates: it gives every response one answer on {listed(names, 3)}")

    def _harm_to_unaltered(self) -> Refusal | None:
        """Verdicts on unaltered cases must stay as they are, unless labels show that the new are better."""
        scorecard = self.scorecard
        if scorecard.rows["item"].n_unique() >= FEWEST_TO_TUNE:
            gain = scorecard.gain(self._old.verdicts, self._new.verdicts)
            if _is_above_zero(negated(gain)):
                return Refusal(
                    f"its {spaced(scorecard.metric)} on the labels falls by {-(gain.value or 0):.2f}"
                )
            if _is_above_zero(gain):
                return self._base_rates()
        rows, scale = self._changes(), scorecard.scale
        side = (
            pl.col("verdict").sign() if scale.kind == "pair" else pl.col("verdict") > pl.col("verdict").mean()
        )
        parts = [rows, *rows.with_columns(side=side).partition_by("side")] if rows.height else []
        drifts = [rate_change(part["by_chance"], part["changed"], part["cluster"]) for part in parts]
        if any(_is_above_zero(drift) and (drift.value or 0) > _DRIFT for drift in drifts):
            said = rows["new"].drop_nulls().unique()
            habit = f'it says "{scale.show(said[0])}" to everything, and so ' if said.len() == 1 else "it "
            return Refusal(
                f"{habit}changes {rows['changed'].sum():,} of {rows.height:,} verdicts on unaltered cases, "
                f"where asking again changes {rows['by_chance'].sum():,}",
                needs_labels=said.len() > 1,
            )
        if sum(drift.high is not None and drift.high < _KEPT_BELOW for drift in drifts[1:]) < 2:
            reason = "today's verdicts on unaltered cases are too few or too alike to show that it keeps them"
            return Refusal(reason, False, True)
        return None

    def _changes(self) -> pl.DataFrame:
        """For today's steady verdicts, whether the rewrite `changed` each, and whether asking again did."""
        scale, first = self.scorecard.scale, pl.col("order").ne_missing("ba")
        asked = self._old.verdicts.filter(first)
        again = ask_judge(self.today.table, self.today.judge, self.today.runner, asked, "again")
        if any(result.error == Null.NOT_ASKED for result in again):
            raise Stopped
        asked = asked.select("case", again=pl.Series([result.value for result in again], dtype=pl.Float64))
        rows = steady_verdicts(self._old).join(asked, on="case", maintain_order="left")
        rows = rows.join(self._new.verdicts.filter(first).select("case", new="verdict"), on="case")
        old, new, repeated = (scale.unit(pl.col(name)) for name in ("verdict", "new", "again"))
        return self._old.attach(rows.sort("case"), "cluster").with_columns(
            changed=differ(old, new, scale).fill_null(True),
            by_chance=differ(old, repeated, scale).fill_null(True),
        )

    def _worse_probe(self) -> Refusal | None:
        self._probe([(check, ITEMS) for name, check in self._checks.items() if name not in self.mending])
        # Among so many comparisons one is often off by chance, so a doubtful probe gets all the items.
        doubtful = [
            old.check
            for old, new in self.probes.values()
            if (new.is_past_threshold and not old.is_past_threshold)
            or any(_is_above_zero(change) for *_, change in _by_variant(old, new))
        ]
        self._probe([(check, 4 * ITEMS) for check in doubtful])
        compared = [(name, *each) for name, both in self.probes.items() for each in _by_variant(*both)]
        for name, old, new, change in compared:
            if _is_above_zero(bonferroni_widen(change, len(compared))):
                return Refusal(
                    f"it is worse on the probe {name}: it errs on {new['fault'].sum():,} of {new.height:,} "
                    f"altered cases ({spaced(old['variant'][0])}), and today's on {old['fault'].sum():,} of "
                    f"{old.height:,}"
                )
        return None


def trials_for(scorecard: Scorecard) -> int:
    """Return how often to grade these held-out cases. With few labels, a judge's noise can hide a real gain.

    Only for met and unmet: a mean of several numbers would agree better than one call does.
    """
    return _TRIALS if scorecard.scale.kind == "binary" and scorecard.rows.height <= _FEW_LABELS else 1


def _is_above_zero(estimate: Estimate) -> bool:
    return (estimate.low or 0) > 0


def _by_variant(old: ProbeOutcome, new: ProbeOutcome) -> list[tuple[pl.DataFrame, pl.DataFrame, Estimate]]:
    """Return for each variant the rows of both outcomes, and the rise in the share of faults."""
    before, after = (each.rows.partition_by("variant", as_dict=True) for each in (old, new))
    return [
        (before[key], after[key], fault_change(before[key], after[key])) for key in before if key in after
    ]


def within_gain(rows: pl.DataFrame, old: Table, new: Table, scorecard: Scorecard) -> Estimate:
    """Estimate the gain in agreement within each `group` of the labelled `rows`.

    That is balanced accuracy, or for numbers a rank correlation. A null counts as wrong.
    """
    scale = scorecard.scale
    if scale.kind == "pair":
        rows = rows.filter(pl.col("label") != 0)

    def centred(value: pl.Expr) -> pl.Expr:
        if scale.kind == "numeric":
            value = value.rank().over("group") / pl.len().over("group")
        value = value.sign() / 2 if scale.kind == "pair" else value
        weight = pl.col("weight")
        return (value - ((value * weight).sum() / weight.sum()).over("group")).round(9)

    def moments(graded: Table) -> SufficientStats:
        means = graded.verdicts.group_by("case").agg(pl.col("verdict").mean())
        both = rows.join(means, on="case", how="left", maintain_order="left")
        both = both.with_columns(pl.col("verdict").fill_null(wrong_verdict(scale)))
        x, y = both.select(x=centred(pl.col("verdict")), y=centred(pl.col("label"))).to_numpy().T
        return SufficientStats(np.column_stack([x * y, x * x, y * y]), np.zeros((0, 3)))

    def agreement(totals: Floats) -> Floats:
        xy, xx, yy = totals.T
        # A judge with one score for each criterion has no correlation, and that counts as 0.
        return np.asarray(xy / (np.sqrt(np.maximum(xx, 1e-12) * yy) if scale.kind == "numeric" else 2 * yy))

    if not rows.height:
        return Estimate(None)
    return paired_change(moments(old), moments(new), agreement, rows["cluster"], rows["weight"])
