"""Predicting a yes or no from a short text, with no item and no text on both sides of a fold.

The model is scikit-learn's usual one, and is tested against it. Importing that library takes longer than most
audits do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from voirdire.stats.estimate import Floats, Ints

FOLDS = 5
_MOST_FEATURES = 50_000
_MOST_STEPS = 50
# A longer run without spaces is a phrase, as in Chinese, or a path. It is shown by its n-gram.
_LONGEST_WORD = 24


@dataclass(frozen=True)
class Features:
    """TF-IDF over the character 2- to 5-grams inside words. No outcome goes into it."""

    matrix: "scipy.sparse.csr_array"  # texts × n-grams
    grams: pl.Series
    words: pl.Series
    word_grams: "scipy.sparse.csc_array"  # words × n-grams: how often the word occurs, if it has the n-gram

    def wording(self, gram: int) -> str:
        """The commonest word that holds the n-gram, or else the n-gram."""
        word: str = self.words[int(self.word_grams[:, [gram]].argmax())]
        piece: str = self.grams[int(gram)].strip()
        spaced = len(word) <= _LONGEST_WORD and not any(ord(letter) >= 0x2E80 for letter in word)
        return (word if spaced else piece).strip(".,;:!?\"'`()[]，。；：")


def features(texts: Sequence[str]) -> Features | None:
    """The features of distinct texts; None if no two share an n-gram."""
    if not any(text.strip() for text in texts):
        return None
    # Counting n-grams once for each distinct word is several times faster than once for each text.
    word_counts, words = _counted([text.split() for text in texts])
    gram_counts, grams = _counted([_grams(f" {word.lower()} ") for word in words])
    counts = word_counts @ gram_counts
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.sort(
        np.argsort(-frequency, kind="stable")[: min(_MOST_FEATURES, np.count_nonzero(frequency > 1))]
    )
    if not kept.size:
        return None
    word_grams = gram_counts[:, kept].sign().multiply(word_counts.sum(axis=0)[:, None])
    matrix = counts[:, kept]
    rarity = (1 + np.log((1 + len(texts)) / (1 + frequency[kept]))).astype(np.float32)
    matrix.data = (1 + np.log(matrix.data)) * rarity[matrix.indices]
    matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
    return Features(matrix, grams.gather(kept), words, word_grams.tocsc())


def _grams(word: str) -> list[str]:
    return [word[at : at + n] for n in range(2, 6) for at in range(len(word) - n + 1)]


def _counted(documents: list[list[str]]) -> tuple["scipy.sparse.csr_array", pl.Series]:
    """Return how often each document holds each term (documents × terms), and the terms, sorted."""
    held = pl.Series(list(chain.from_iterable(documents)))
    terms = held.unique().sort()
    rows = np.repeat(np.arange(len(documents), dtype=np.int32), list(map(len, documents)))
    columns = held.cast(pl.Enum(terms)).to_physical().cast(pl.Int32).to_numpy()
    shape = len(documents), len(terms)
    return scipy.sparse.csr_array((np.ones(len(held), np.float32), (rows, columns)), shape=shape), terms


def folds(items: Ints, texts: Ints, seed: int) -> tuple[Ints, Ints]:
    """Each row's item fold and text fold. Items and texts are numbered from 0.

    Items that share a text stay together where they can, and then both folds are the same. Where shared
    texts chain so many items that they would not fit in one fold, those items and texts are dealt apart.
    """
    rng, first_text = np.random.default_rng(seed), items.max() + 1
    nodes = first_text + texts.max() + 1
    links = scipy.sparse.csr_array((np.ones(items.size), (items, first_text + texts)), shape=(nodes, nodes))
    count, component = scipy.sparse.csgraph.connected_components(links, directed=False)
    too_large = np.bincount(component[items], minlength=count) > items.size / FOLDS
    unit = np.where(too_large[component], count + np.arange(nodes), component)
    # A text that one item alone has goes with that item.
    own = np.bincount(links.indices, minlength=nodes)[first_text + texts] == 1
    item_unit = unit[items]
    text_unit = np.where(own, item_unit, unit[first_text + texts])
    fold = np.zeros(count + nodes, dtype=np.intp)
    for units in (np.unique(item_unit), np.setdiff1d(text_unit, item_unit)):
        fold[rng.permutation(units)] = np.arange(units.size) % FOLDS
    return fold[item_unit], fold[text_unit]


def held_out_scores(
    matrix: "scipy.sparse.csr_array", texts: Ints, targets: Floats, item_fold: Ints, text_fold: Ints
) -> Floats:
    """Each row's log-odds from a model that saw neither its item's fold nor its text's."""
    scores = np.zeros(texts.size)
    for block in np.unique(item_fold * FOLDS + text_fold):
        in_item, in_text = item_fold == block // FOLDS, text_fold == block % FOLDS
        train, test = ~in_item & ~in_text, in_item & in_text
        slopes, intercept = fit(matrix, texts[train], targets[train])
        scores[test] = (matrix @ slopes)[texts[test]] + intercept
    return scores


def fit(matrix: "scipy.sparse.csr_array", texts: Ints, targets: Floats) -> tuple[NDArray[np.float32], float]:
    """Class-balanced logistic regression on each text's counts of yes and no. Flat with one class only."""
    yes, no = (np.bincount(texts, share, matrix.shape[0]) for share in (targets, 1 - targets))
    if not yes.any() or not no.any():
        return np.zeros(matrix.shape[1], dtype=np.float32), 0.0
    # The rows of one text are not independent, so each text carries about the weight of one row.
    penalty = 1 / np.count_nonzero(yes + no)
    yes, no = yes / yes.sum() / 2, no / no.sum() / 2

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        slopes = coefficients[:-1]
        odds = matrix @ slopes.astype(np.float32) + coefficients[-1]
        errors = (yes + no) * scipy.special.expit(odds) - yes
        value = (yes + no) @ np.logaddexp(0, odds) - yes @ odds + penalty * (slopes @ slopes) / 2
        return value, np.append(errors.astype(np.float32) @ matrix + penalty * slopes, errors.sum())

    # Only the order of the scores is used, and that settles long before the coefficients do. The tolerance
    # follows the weight of one text: a looser one stops once the criteria that all items share are fitted.
    start = np.zeros(matrix.shape[1] + 1)
    limits = {"gtol": min(1e-3, penalty / 10), "maxiter": _MOST_STEPS}
    found = scipy.optimize.minimize(loss, start, method="L-BFGS-B", jac=True, options=limits).x
    return found[:-1].astype(np.float32), float(found[-1])
