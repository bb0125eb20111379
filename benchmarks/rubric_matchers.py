"""How well each matcher tells a paraphrase from a different criterion, and how fast it is.

rubric_paraphrases.tsv was written and labelled by a model. Each criterion has one paraphrase and one hard
negative, which shares its words and asks for something else. The tuning half alone sets thresholds.
"""

import csv
import random
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score
from sklearn.preprocessing import normalize

from voirdire.commands.rubric import matching
from voirdire.commands.rubric.overlap import rubric_match
from voirdire.table.rubric import Criterion, Rubric

VECTORS = {
    "lexical": lambda texts: matching.lexical_vectors(texts).toarray(),
    "embeddings": lambda texts: matching.encode(matching.MINILM, texts),
}
THRESHOLDS = {"lexical": matching.LEXICAL_THRESHOLD, "embeddings": matching.MINILM_THRESHOLD}


def triples(half):
    with Path(__file__).with_name("rubric_paraphrases.tsv").open(encoding="utf-8") as file:
        return [row[1:] for row in csv.reader(file, delimiter="\t") if row[0] == half]


def pairs(matcher, half):
    """Each criterion against every other text: its similarity, and if it is the match or hard negative."""
    criteria, paraphrases, negatives = zip(*triples(half), strict=True)
    size = len(criteria)
    unit = normalize(VECTORS[matcher]([*criteria, *paraphrases, *negatives]))
    truth, hard = np.eye(size, 2 * size, dtype=bool), np.eye(size, 2 * size, size, dtype=bool)
    return (unit[:size] @ unit[size:].T).ravel(), truth.ravel(), hard.ravel()


def tuned_threshold(matcher):
    similarity, truth, _ = pairs(matcher, "tuning")
    return max(
        (step / 20 for step in range(1, 20)), key=lambda threshold: f1_score(truth, similarity >= threshold)
    )


def held_out(matcher, threshold):
    similarity, truth, hard = pairs(matcher, "held-out")
    matched = similarity >= threshold
    return {
        "f1": f1_score(truth, matched),
        "recall": recall_score(truth, matched),
        "precision": precision_score(truth, matched, zero_division=0),
        "hard negatives matched": matched[hard].mean(),
        "auc against hard negatives": roc_auc_score(truth[truth | hard], similarity[truth | hard]),
    }


def seconds(matcher, leaves=2000):
    rng = random.Random(0)
    lines = [text for triple in triples("tuning") + triples("held-out") for text in triple]
    ours, theirs = (
        Rubric.of([Criterion(" ".join(rng.sample(lines, 2))) for _ in range(leaves)]) for _ in range(2)
    )
    start = time.process_time()
    pairings = matching.common_items(ours, theirs)
    texts = matching.texts_of(pairings)
    vectors = matching.lexical_vectors(texts) if matcher == "lexical" else VECTORS[matcher](texts)
    rubric_match(matcher, matching.match_vectors(pairings, texts, vectors, THRESHOLDS[matcher]))
    return time.process_time() - start


if __name__ == "__main__":
    for name in VECTORS:
        print(f"{name}: best cut on the tuning half {tuned_threshold(name)}, shipped {THRESHOLDS[name]}")
        for threshold in sorted({tuned_threshold(name), THRESHOLDS[name]}):
            figures = ", ".join(f"{key} {value:.2f}" for key, value in held_out(name, threshold).items())
            print(f"  held out, at {threshold}: {figures}")
        print(f"  two rubrics of 2,000 leaves: {seconds(name):.1f} s of CPU")
