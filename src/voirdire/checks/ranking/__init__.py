"""Which differences between systems does the data support?"""

from voirdire.checks.base import Check, ThresholdRange
from voirdire.checks.ranking.check import ranking
from voirdire.checks.ranking.unflagged import ranking_as_asked

__all__ = ["CHECK", "ranking"]

CHECK = Check(
    id="ranking",
    question="Which differences does the data support?",
    # The threshold is no gate here, but the width wanted of a corrected score.
    threshold_range=ThresholdRange(lambda width: 0 < width <= 1, "no width above 0 and at most 1. Try 0.05."),
    metric_names={
        "common_score": "Score on the criteria that all systems have",
        "contested_pairs": "Pairs of systems on which the judges conclude differently",
        "corrected_difference": "Difference, corrected by the labels",
        "corrected_rank": "Rank, corrected by the labels",
        "corrected_score": "Score corrected by the labels",
        "corrected_separability": "Pairs of systems told apart, corrected by the labels",
        "corrected_tier": "Tier, corrected by the labels",
        "criteria_left_out": "Flagged criteria that were left out",
        "explained_variance": "Share of differences that the ranking explains",
        "intransitive_triples": "Triples of systems that beat each other in a circle",
        "label_score": "Score by the labels alone",
        "lacking_criteria": "Criteria that only other systems were graded on",
        "length_controlled_score": "Score, controlled for length",
        "more_labels": "More labels needed",
        "own_criteria_score": "Score on the system's own criteria",
        "score_bounds": "Score, with bounds for missing verdicts",
        "separability": "Pairs of systems told apart",
        "upset_rate": "Items won by the lower-ranked system",
    },
    run=ranking_as_asked,
    table_is_answer=True,
)
