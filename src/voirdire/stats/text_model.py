"""Predicting a yes or no from a short text, with no item and no text on both sides of a fold.

scikit-learn takes a second to import, and many audits never get here, so the functions import it.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from voirdire.stats.estimate import Floats, Ints

FOLDS = 5
_MOST_FEATURES = 50_000
# A longer run without spaces is a phrase, as in Chinese, or a path. It is shown by its n-gram.
_LONGEST_WORD = 24


@dataclass(frozen=True)
class Features:
    """TF-IDF over the character 2- to 5-grams inside words. No outcome goes into it."""

    matrix: "scipy.sparse.csr_matrix"  # texts × n-grams
    grams: NDArray[np.str_]
    words: NDArray[np.str_]
    word_grams: "scipy.sparse.csc_matrix"  # words × n-grams: how often the word occurs, if it has the n-gram

    def wording(self, gram: int) -> str:
        """The commonest word that holds the n-gram, or else the n-gram."""
        word, piece = str(self.words[self.word_grams[:, [gram]].argmax()]), str(self.grams[gram]).strip()
        spaced = len(word) <= _LONGEST_WORD and not any(ord(letter) >= 0x2E80 for letter in word)
        return (word if spaced else piece).strip(".,;:!?\"'`()[]，。；：")


def features(texts: Sequence[str]) -> Features | None:
    """The features of distinct texts; None if no two share an n-gram."""
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    if not any(text.strip() for text in texts):
        return None
    # Counting n-grams once for each distinct word is several times faster than once for each text.
    by_word = CountVectorizer(analyzer=str.split, dtype=np.float32)
    by_gram = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=np.float32)
    word_counts = by_word.fit_transform(texts)
    words = by_word.get_feature_names_out()
    gram_counts = by_gram.fit_transform(words)
    counts = word_counts @ gram_counts
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.sort(
        np.argsort(-frequency, kind="stable")[: min(_MOST_FEATURES, np.count_nonzero(frequency > 1))]
    )
    if not kept.size:
        return None
    word_grams = scipy.sparse.diags(np.asarray(word_counts.sum(axis=0)).ravel()) @ gram_counts[:, kept].sign()
    matrix = TfidfTransformer(sublinear_tf=True).fit_transform(counts[:, kept])
    return Features(matrix, by_gram.get_feature_names_out()[kept], words, word_grams.tocsc())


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
    matrix: "scipy.sparse.csr_matrix", texts: Ints, targets: Floats, item_fold: Ints, text_fold: Ints
) -> Floats:
    """Each row's log-odds from a model that saw neither its item's fold nor its text's."""
    scores = np.zeros(texts.size)
    for block in np.unique(item_fold * FOLDS + text_fold):
        in_item, in_text = item_fold == block // FOLDS, text_fold == block % FOLDS
        train, test = ~in_item & ~in_text, in_item & in_text
        slopes, intercept = fit(matrix, texts[train], targets[train])
        scores[test] = (matrix @ slopes)[texts[test]] + intercept
    return scores


def fit(matrix: "scipy.sparse.csr_matrix", texts: Ints, targets: Floats) -> tuple[NDArray[np.float32], float]:
    """Class-balanced logistic regression on each text's counts of yes and no. Flat with one class only."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    yes, no = (np.bincount(texts, share, matrix.shape[0]) for share in (targets, 1 - targets))
    if not yes.any() or not no.any():
        return np.zeros(matrix.shape[1], dtype=np.float32), 0.0
    with_yes, with_no = np.flatnonzero(yes), np.flatnonzero(no)
    # The rows of one text are not independent, so each text carries about the weight of one row.
    half = np.count_nonzero(yes + no) / 2
    weights = np.concatenate([yes[with_yes] / yes.sum(), no[with_no] / no.sum()]) * half
    classes = np.repeat([1, 0], [with_yes.size, with_no.size])
    model = LogisticRegression(tol=1e-3, max_iter=50)
    with warnings.catch_warnings():
        # Only the order of the scores is used, and that settles long before the coefficients do.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(matrix[np.concatenate([with_yes, with_no])], classes, sample_weight=weights)
    return model.coef_[0].astype(np.float32), float(model.intercept_[0])
