"""Set-ups with numbers that are fitted to the labels: a judge's cut-off, and a panel's weights.

While set-ups are chosen, a fitted one is scored by cross-validation, so it has no advantage from having seen
the labels. The held-out items then get the numbers that were fitted to the choosing items.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl
from scipy.optimize import nnls

from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.costs import Cost
from voirdire.commands.tune.setups import Setups, TunedJudge
from voirdire.findings import JudgeInfo
from voirdire.llm.calls import digest
from voirdire.stats.cutoff import fit_cutoff, folds
from voirdire.stats.estimate import Floats
from voirdire.table import schema
from voirdire.table.scale import Scale

_WEIGHTED, _CUT = "weighted panel", ", fitted cut-off"
# Weights are shrunk as if by this many rows that say nothing, so that like judges share theirs.
_RIDGE_ROWS = 20
# A member with less of the weight is not worth its calls.
_LEAST_WEIGHT = 0.02
_KEY = ["case", "order"]


class Fittable(Setups, Protocol):
    """Set-ups from which others can be fitted."""

    def scored(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        """Return `verdicts` with `schema.SCORE` and `schema.CONFIDENCE`, where the set-up can give them."""

    def takes_cutoff(self, name: str) -> bool: ...

    def with_cutoff(self, name: str, cutoff: float, new_name: str) -> TunedJudge: ...

    def panel_members(self, ranked: list[str]) -> list[str]:
        """Return the set-ups that a weighted panel may draw on. `ranked` is best first."""

    def weighted(self, weights: dict[str, float], cutoff: float | None, name: str) -> TunedJudge: ...


@dataclass(frozen=True)
class Fit:
    """A judge's `cutoff`; or a panel's `weights`, one for each member, and the cut-off on its score."""

    cutoff: float | None = None
    weights: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class _Answers:
    """The members' answers, as rows × members with NaN for none. `keys` has each row's case and order."""

    keys: pl.DataFrame
    verdicts: Floats
    scores: Floats
    confidences: Floats

    @classmethod
    def of(cls, frames: Sequence[pl.DataFrame], cases: pl.Series) -> "_Answers":
        keys = pl.concat(frame.select(_KEY) for frame in frames).unique().sort(_KEY)
        keys = keys.filter(pl.col("case").is_in(cases.implode()))
        numbers = pl.Schema(dict.fromkeys(("verdict", schema.SCORE, schema.CONFIDENCE), pl.Float64()))
        aligned = [
            schema.conform(keys.join(frame, _KEY, "left", nulls_equal=True, maintain_order="left"), numbers)
            for frame in frames
        ]
        return cls(keys, *(np.column_stack([each[name].to_numpy() for each in aligned]) for name in numbers))

    def fit(self, labels: Floats, row_weights: Floats, scale: Scale) -> Fit:
        """Fit to the rows whose weight is above 0."""
        weights = (
            () if self.verdicts.shape[1] == 1 else fit_weights(self.verdicts, labels, row_weights, scale)
        )
        if scale.kind != "binary":
            return Fit(None, weights)
        scores = self._scores(weights)
        used = (row_weights > 0) & ~np.isnan(scores)
        if weights:  # A share of votes is a probability, even where it is only ever 0 or 1.
            cutoff = fit_cutoff(scores[used], labels[used], weights=row_weights[used])
            return Fit(0.5 if cutoff in (None, 1) else cutoff, weights)
        return Fit(fit_cutoff(scores[used], labels[used], weights=row_weights[used]))

    def apply(self, fit: Fit, scale: Scale) -> Floats:
        """Return the verdicts that the judge or the live panel gives with these numbers."""
        if scale.kind == "numeric":
            return _mean(self.verdicts, fit.weights)
        if scale.kind == "pair":
            sides, absent = np.sign(self.verdicts), np.isnan(self.verdicts)
            wins = [_mean(np.where(absent, np.nan, sides == side), fit.weights) > 0.5 for side in (-1, 0, 1)]
            return np.select(wins, [-1.0, 0.0, 1.0], np.nan)
        if fit.cutoff is None:
            return self.verdicts[:, 0]
        scores = self._scores(fit.weights)
        return np.where(
            np.isnan(scores), np.nan if fit.weights else self.verdicts[:, 0], scores >= fit.cutoff
        )

    def frame(self, verdicts: Floats) -> pl.DataFrame:
        return self.keys.with_columns(verdict=pl.Series(verdicts, nan_to_null=True))

    def _scores(self, weights: Sequence[float]) -> Floats:
        """A panel's score is its members' mean chance of met if each has a confidence, else its votes'."""
        if not weights:
            return self.scores[:, 0]
        chances = self.verdicts * self.confidences + (1 - self.verdicts) * (1 - self.confidences)
        lacking = (np.isnan(chances) & ~np.isnan(self.verdicts)) @ np.array(weights) > 0
        return np.where(lacking, _mean(self.verdicts, weights), _mean(chances, weights))


def _mean(values: Floats, weights: Sequence[float]) -> Floats:
    """Return each row's weighted mean over the members that answered, rounded so that ties stay ties."""
    total = ~np.isnan(values) @ np.array(weights)
    mean = np.divide(np.nan_to_num(values) @ weights, total, out=np.full(len(total), np.nan), where=total > 0)
    return np.asarray(mean.round(9))


def fit_weights(verdicts: Floats, labels: Floats, row_weights: Floats, scale: Scale) -> tuple[float, ...]:
    """Return a weight for each member, by ridge regression of the labels with no weight below 0.

    Judges that make the same errors thus share one weight. Met and unmet count alike, as in the score.
    """
    count = verdicts.shape[1]
    equal: tuple[float, ...] = (round(1 / count, 2),) * count
    if scale.kind == "pair":
        verdicts, labels = np.sign(verdicts), np.sign(labels)
    # A panel goes by the others where a member gives no verdict.
    votes = np.where(np.isnan(verdicts), _mean(verdicts, equal)[:, None], verdicts)
    used = (row_weights > 0) & ~np.isnan(votes[:, 0])
    votes, labels, weight = votes[used], labels[used], row_weights[used]
    if not used.any():
        return equal
    if scale.kind == "binary":
        weight = weight / np.bincount(labels.astype(int), weight)[labels.astype(int)]
    weight = weight / weight.mean()
    if scale.kind != "pair":
        votes, labels = (each - np.average(each, axis=0, weights=weight) for each in (votes, labels))
    ridge = np.sqrt(_RIDGE_ROWS * np.mean(votes**2)) * np.eye(count)
    root = np.sqrt(weight)
    found = nnls(np.vstack([votes * root[:, None], ridge]), np.append(labels * root, np.zeros(count)))[0]
    found[found < min(_LEAST_WEIGHT * found.sum(), found.max())] = 0
    return tuple(map(float, (found / found.sum()).round(2))) if found.any() else equal


class FittedSetups:
    """The set-ups of `plain`, and those that `vary` asks to be fitted from them."""

    def __init__(self, plain: Fittable, scale: Scale, vary: Collection[str]) -> None:
        self._plain, self._scale, self._vary = plain, scale, vary
        self.names, self.is_free = plain.names, plain.is_free
        self._members: dict[str, list[str]] = {}
        self.fits: dict[str, Fit] = {}

    def trial(self, name: str, part: Scorecard) -> pl.DataFrame | None:
        if name not in self._members:
            return self._plain.trial(name, part)
        frames = [self._plain.scored(member, part.rows["case"]) for member in self._members[name]]
        if (answers := _answers(frames, part.rows["case"])) is None:
            return None
        rows = answers.keys.join(part.rows, on="case", maintain_order="left")
        labels, weights = rows["label"].to_numpy(), rows["weight"].to_numpy()
        self.fits[name] = answers.fit(labels, weights, self._scale)
        fold, verdicts = folds(labels, rows["cluster"], part.seed), np.empty(rows.height)
        for each in np.unique(fold):
            fit = answers.fit(labels, weights * (fold != each), self._scale)
            verdicts[fold == each] = answers.apply(fit, self._scale)[fold == each]
        return answers.frame(verdicts)

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        if name not in self._members:
            return self._plain.verdicts(name, cases)
        weights = self._weights(name)
        frames = [self._plain.scored(member, cases) for member in weights]
        fit = Fit(self.fits[name].cutoff, tuple(weights.values()) if self.fits[name].weights else ())
        answers = _answers(frames, cases)
        return None if answers is None else answers.frame(answers.apply(fit, self._scale))

    def combinations(self, ranked: list[str]) -> list[str]:
        plain = self._plain
        combined = plain.combinations(ranked)
        if "cutoff" in self._vary and self._scale.kind == "binary":
            for name in filter(plain.takes_cutoff, ranked):
                self._members[f"{name.removesuffix(_CUT)}{_CUT}"] = [name]
        # Two judges on met or unmet can only be told to agree, or one be left out.
        fewest = 2 if self._scale.kind == "numeric" else 3
        if "panel" in self._vary and len(members := plain.panel_members(ranked)) >= fewest:
            self._members[_WEIGHTED] = members
        # A judge that came from an earlier run may have such a name already.
        taken = {*ranked, *combined}
        self._members = {f"{n} anew" if n in taken else n: each for n, each in self._members.items()}
        return [*combined, *self._members]

    def is_redundant(self, name: str) -> bool:
        return self.fits[name] == Fit() if name in self._members else self._plain.is_redundant(name)

    def cost(self, name: str) -> Cost:
        return sum(map(self._plain.cost, self._weights(name) if name in self._members else [name]), Cost())

    def judge(self, name: str) -> TunedJudge:
        fit = self.fits.get(name)
        if fit is None:
            return self._plain.judge(name)
        if fit.weights:
            return self._plain.weighted(self._weights(name), fit.cutoff, name)
        (member,) = self._members[name]
        return (
            self._plain.judge(member)
            if fit.cutoff is None
            else self._plain.with_cutoff(member, fit.cutoff, name)
        )

    def info(self, name: str) -> JudgeInfo:
        if name not in self.fits:
            return self._plain.info(name)
        infos = [self._plain.info(member) for member in self._weights(name)]
        sha256 = digest([info.sha256 or info.name for info in infos], vars(self.fits[name]))
        whole = JudgeInfo(name=name, kind="panel") if self.fits[name].weights else infos[0]
        return whole.model_copy(update={"name": name, "sha256": sha256})

    def describe(self, name: str) -> str | None:
        """Return a sentence with the numbers that were fitted for the set-up, if any were."""
        if (fit := self.fits.get(name, Fit())) == Fit():
            return None
        weights = sorted(self._weights(name).items(), key=lambda entry: -entry[1]) if fit.weights else []
        parts = [f"the weights {', '.join(f'{member} {weight:g}' for member, weight in weights)}"] * bool(
            weights
        )
        parts += [] if fit.cutoff is None else [f"the cut-off {fit.cutoff:.12g}"]
        return f'"{name}" has {", and ".join(parts)}, fitted on the choosing items alone.'

    def _weights(self, name: str) -> dict[str, float]:
        """The members that the fitted set-up calls."""
        pairs = zip(self._members[name], self.fits[name].weights or [1.0], strict=True)
        return {member: weight for member, weight in pairs if weight}


def _answers(frames: Sequence[pl.DataFrame | None], cases: pl.Series) -> _Answers | None:
    reached = [frame for frame in frames if frame is not None]
    return _Answers.of(reached, cases) if len(reached) == len(frames) else None
