"""Does the criterion's wording alone predict the verdict?"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from voirdire.checks.base import SIGNED, Check
from voirdire.checks.builders import measured, metrics_of, no_verdicts, sample_items, skipped
from voirdire.checks.settings import Settings
from voirdire.checks.slices import slices
from voirdire.findings import Finding, Listing, Status
from voirdire.stats import text_model
from voirdire.stats.agreement import auc, balanced_accuracy, confusion, difference, placements
from voirdire.stats.estimate import Estimate, Floats, Ints, interval_hull
from voirdire.stats.resampling import Statistic, SufficientStats, resample
from voirdire.stats.text_model import Features
from voirdire.table.scale import Scale
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table
from voirdire.table.text import distinct_texts, fewer_repeats
from voirdire.text import counted

FEWEST_TEXTS = 20
FEWEST_ITEMS = 5
FEWEST_OF_A_CLASS = 5
MOST_TEXTS = 20_000
MOST_ROWS = 200_000
# Long criteria cost as much as many short ones, so the sample is bounded by characters too.
_MOST_CHARACTERS = 2_000_000
_AUC_OF = {"verdict": "auc", "label": "label_auc"}
_LIMIT = (
    "Only wording that a simple classifier can learn is caught. `blind` shows whether the judge "
    "reads the response."
)
_NO_JUDGE = "This describes the data: some criteria are harder than others. A judge is measured against it."
_MOST_WORDS = 10
_CANDIDATES = 150
# Wording that fewer distinct criteria hold is an accident of those criteria.
_FEWEST_HOLDERS = 5
# With few texts the luck of one split into folds moves an AUC by hundredths, and more splits cost little.
_FEW_TEXTS = 500
_SPLITS = 5


class Classifier:
    """The folds and features of one set of rows, which have `cluster`, `text` and `weight`.

    Targets are given apart, so that the labels and each judge of the same rows share the work.
    """

    def __init__(
        self, rows: pl.DataFrame, texts: pl.Series, features: Features, seed: int, splits: int
    ) -> None:
        self._texts, self._features, self._seed = texts, features, seed
        self._text: Ints = texts.search_sorted(rows["text"]).to_numpy().astype(np.intp)
        self._item: Ints = np.unique(rows["cluster"].to_numpy(), return_inverse=True)[1]
        self._weights = rows["weight"].to_numpy()
        self._splits = [text_model.folds(self._item, self._text, seed * splits + n) for n in range(splits)]
        self._scores: dict[bytes, Floats] = {}

    @classmethod
    def of(cls, rows: pl.DataFrame, seed: int, *, quick: bool = False) -> "Classifier | None":
        texts = rows["text"].unique().sort()
        features = text_model.features(texts.to_list())
        splits = 1 if quick or len(texts) > _FEW_TEXTS else _SPLITS
        return None if features is None else cls(rows, texts, features, seed, splits)

    def auc(self, targets: Floats) -> Estimate:
        return self._estimate(self._placements(targets), auc)

    def excess_auc(self, verdicts: Floats, labels: Floats) -> Estimate:
        tallies = self._placements(verdicts), self._placements(labels)
        return self._widest(lambda units: difference(*tallies, auc, units, self._weights, self._seed))

    def balanced_accuracy(self, targets: Floats) -> Estimate:
        return self._estimate(confusion(self._held_out(targets) > 0, targets), balanced_accuracy)

    def wording(self, targets: dict[str, Floats], caption: str) -> Listing:
        """The words that weigh most in predicting the first of the `targets`, with each one's mean there."""
        slopes, _ = text_model.fit(self._features.matrix, self._text, next(iter(targets.values())))
        strongest = np.argsort(-np.abs(slopes), kind="stable")[:_CANDIDATES]
        rows: list[list[str | int | float | None]] = []
        for word in dict.fromkeys(self._features.wording(gram) for gram in strongest):
            holds = self._texts.str.contains(_alone(word)).to_numpy()
            if len(word) > 1 and holds.sum() >= _FEWEST_HOLDERS and not holds.all():
                has = holds[self._text]
                means = [float(target[part].mean()) for target in targets.values() for part in (has, ~has)]
                rows.append([word, int(has.sum()), *means])
            if len(rows) == _MOST_WORDS:
                break
        columns = [f"{name}, {part}" for name in targets for part in ("with", "without")]
        return Listing(
            title="Wording that carries the signal",
            caption=caption,
            columns=["wording", "cases", *columns],
            rows=rows,
        )

    def _held_out(self, targets: Floats) -> Floats:
        key = targets.tobytes()
        if key not in self._scores:
            inputs = self._features.matrix, self._text, targets
            scores = [text_model.held_out_scores(*inputs, *split) for split in self._splits]
            self._scores[key] = np.mean(scores, axis=0)
        return self._scores[key]

    def _placements(self, targets: Floats) -> SufficientStats:
        return placements(self._held_out(targets), targets, self._weights)

    def _estimate(self, tally: SufficientStats, metric: Statistic) -> Estimate:
        return self._widest(lambda units: resample(tally, units, self._weights, self._seed).estimate(metric))

    def _widest(self, estimate: Callable[[Ints], Estimate]) -> Estimate:
        """Rows that share a text share a score, so where texts span items, they are resampled too."""
        by_item = estimate(self._item)
        pairs = np.unique(self._item * len(self._texts) + self._text)
        return by_item if pairs.size == len(self._texts) else interval_hull(by_item, estimate(self._text))


def _alone(word: str) -> str:
    """A pattern for the word that, in a script with spaces, does not match inside a longer word."""
    pattern = pl.escape_regex(word)
    return rf"(?:^|\W){pattern}(?:\W|$)" if word.isascii() and word.isalpha() else pattern


_Classifiers = Callable[[pl.DataFrame], Classifier | None]


def leakage(table: Table, settings: Settings) -> list[Finding]:
    """Does a classifier that sees only the criterion predict the verdicts better than the labels?"""
    classifiers = _last_classifier(settings.seed)
    if table.judges:
        return [_leakage(table, *each, settings, classifiers) for each in table.judges_and_scales()]
    labelled = table.attach(table.consensus.drop_nulls("label"), "scale")["scale"]
    scales = (scale for scale in table.scales if str(scale) in labelled)
    return [_leakage(table, None, scale, settings, classifiers) for scale in scales] or no_verdicts(CHECK.id)


def _last_classifier(seed: int) -> _Classifiers:
    """A maker of classifiers that reuses the last one for the same rows, as most judges of a table have."""
    last: list[tuple[pl.Series, Classifier | None]] = []

    def classifier(rows: pl.DataFrame) -> Classifier | None:
        if not last or not last[0][0].equals(rows["case"]):
            last[:] = [(rows["case"], Classifier.of(rows, seed))]
        return last[0][1]

    return classifier


def _rows_to_predict(
    table: Table, judge: str | None, scale: Scale
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """Return the rows, the columns to predict in them, and notes. With no judge, that is the labels alone."""
    if judge is None:
        labels = table.attach(table.consensus.drop_nulls("label"), "scale").filter(scale=str(scale))
        return _with_text(table, labels.select("case", "label", "label_probability")), ["label"], [_NO_JUDGE]
    graded = table.graded(judge, scale).select("case", "verdict", "label", "label_probability")
    rows = _with_text(table, graded.drop_nulls("verdict"))
    labelled = rows.drop_nulls("label")
    if _why_unfit(labelled, scale, "verdict", "label") is None:
        return labelled, ["verdict", "label"], [_LIMIT]
    few = "the labels are too few, or too alike, to" if labelled.height else "it takes labels to"
    note = f"Hard criteria are hard for everyone, and {few} tell that from a shortcut."
    return rows.with_columns(weight=1.0), ["verdict"], [note, _LIMIT]


def _leakage(
    table: Table, judge: str | None, scale: Scale, settings: Settings, classifiers: _Classifiers
) -> Finding:
    rows, columns, notes = _rows_to_predict(table, judge, scale)
    rows = _sampled(rows, settings.seed, notes)
    missing = _why_unfit(rows, scale, *columns)
    if missing or (classifier := classifiers(rows)) is None:
        return skipped(CHECK.id, judge, scale, missing or "The criteria have no wording in common.")

    targets = {column: _target(rows[column], scale) for column in columns}
    found = {_AUC_OF[column]: classifier.auc(target) for column, target in targets.items()}
    predicted = " and ".join(f"the {column} at {found[_AUC_OF[column]].value:.2f}" for column in columns)
    headline = _AUC_OF[columns[0]]
    fields = measured(CHECK.id, judge, scale, headline)
    if judge is not None:
        found["balanced_accuracy"] = classifier.balanced_accuracy(targets["verdict"])
        if "label" in targets:
            found = {"excess_auc": classifier.excess_auc(targets["verdict"], targets["label"])} | found
            fields = CHECK.decided(judge, scale, "excess_auc", found["excess_auc"], settings)
    # Where the classifier does no better than chance, its strongest words are noise.
    signal = (found[headline].low or 0) > 0.5
    finding = Finding(
        **fields,
        summary=f"On {counted(rows.height, 'case')}, the criterion's wording alone predicts {predicted} "
        "(0.5 is chance, 1 is certain).",
        notes=notes,
        metrics=metrics_of(found),
        figures=[classifier.wording(targets, _caption(scale))] if signal else [],
    )
    for part in slices(table, rows, settings.by, finding.notes):
        finding.metrics += metrics_of(_slice_aucs(part.rows, scale, columns, settings.seed), part.where)
    _advise(finding, signal, settings)
    return finding


def _slice_aucs(rows: pl.DataFrame, scale: Scale, columns: Sequence[str], seed: int) -> dict[str, Estimate]:
    """Use a classifier of the slice's own, for which telling the slices apart earns nothing."""
    if _why_unfit(rows, scale, *columns) or (own := Classifier.of(rows, seed, quick=True)) is None:
        return {_AUC_OF[column]: Estimate(None, n=rows.height) for column in columns}
    return {_AUC_OF[column]: own.auc(_target(rows[column], scale)) for column in columns}


def _advise(finding: Finding, signal: bool, settings: Settings) -> None:
    if finding.status == Status.INCONCLUSIVE:
        finding.advice = (
            "Label more cases to settle it, or test directly whether the judge reads the response."
        )
    elif finding.status == Status.FAIL:
        finding.advice = (
            "The judge leans on how a criterion is worded. Reword the criteria that hold the listed wording, "
            "and test whether the judge reads the response. Noisy labels can also cause this."
        )
    elif finding.status == Status.INFO and signal and finding.judge not in (None, *settings.live_judges):
        finding.advice = "Test whether the judge reads the response."
    if finding.advice:
        finding.next_step = settings.next_step("audit", finding.judge, only=["blind"])


def _with_text(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows whose criterion has a text. Texts that differ only in case or spacing are one."""
    rows = table.attach(rows, "cluster", "criterion", "criterion_id")
    rows = rows.filter(pl.col("criterion").is_not_null(), ~is_overall())
    distinct, indices = distinct_texts(rows["criterion"])
    texts = distinct.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()
    return rows.drop("criterion", "criterion_id").with_columns(
        text=texts.gather(indices), weight=1 / pl.col("label_probability").fill_null(1)
    )


def _sampled(rows: pl.DataFrame, seed: int, notes: list[str]) -> pl.DataFrame:
    new = pl.col("text").hash().is_first_distinct()
    characters = (new * pl.col("text").str.len_chars().cast(pl.Int64)).cum_sum()
    fits = (new.cum_sum() <= MOST_TEXTS) & (characters <= _MOST_CHARACTERS)
    return sample_items(rows, seed, notes, most=MOST_ROWS, fits=fits)


def _why_unfit(rows: pl.DataFrame, scale: Scale, *columns: str) -> str | None:
    """Why a classifier cannot be tried on those columns of the rows."""
    if scale.kind == "pair":
        return "A criterion's wording cannot favour one side of a pair; `position` covers pairs."
    if (texts := fewer_repeats(rows["text"]).hash().n_unique()) < FEWEST_TEXTS:
        return (
            f"The graded cases have {counted(texts, 'distinct criterion', 'distinct criteria')}, "
            f"and learning from wording takes at least {FEWEST_TEXTS}."
        )
    if rows["cluster"].n_unique() < FEWEST_ITEMS:
        return f"Testing on unseen items takes at least {FEWEST_ITEMS} items."
    for column in columns:
        target = _target(rows[column], scale)
        if min(target.sum(), (1 - target).sum()) < FEWEST_OF_A_CLASS:
            return f"Nearly every {column} is the same, so there is nothing to predict."
    return None


def _target(values: pl.Series, scale: Scale) -> Floats:
    """Binary values as they are. Numbers are split into high and low, as evenly as their ties allow."""
    numbers: Floats = values.to_numpy()
    if scale.kind == "binary":
        return numbers
    median = np.median(numbers)
    high = min(numbers > median, numbers >= median, key=lambda above: abs(above.mean() - 0.5))
    return np.asarray(high, dtype=np.float64)


def _caption(scale: Scale) -> str:
    rate = '"met"' if scale.kind == "binary" else "in the upper half of the scores"
    return f"The share that is {rate}, among the cases whose criterion holds the wording and among the rest."


CHECK = Check(
    id="leakage",
    question="Does the criterion's wording alone predict the verdict?",
    promise="avoid shortcuts in the criterion's wording",
    good="below",
    threshold=0.10,
    threshold_range=SIGNED,
    metric_names={
        "auc": "How well wording predicts the verdict (AUC)",
        "excess_auc": "Wording's excess pull on the verdict (AUC)",
        "label_auc": "How well wording predicts the label (AUC)",
        "balanced_accuracy": "Verdicts guessed from wording (balanced accuracy)",
    },
    run=leakage,
    slow=True,
)
