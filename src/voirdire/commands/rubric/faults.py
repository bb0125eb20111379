"""What `rubric lint` can say about a criterion."""

from dataclasses import dataclass

from voirdire.table.rubric import Criterion

# The codes are part of the output format: add to them, and rename none.
CODES = {
    "contradiction": "Asks for the opposite of another criterion, so no response can meet both.",
    "suspect_sign": "The weight's sign seems to reward a fault or punish a merit.",
    "duplicate": "Repeats another criterion, so one thing counts twice.",
    "suspect_weight": "Weighs nothing, or so much that the rest hardly count.",
    "double_negative": "Two negations, which judges often read as one.",
    "compound": "Checks several things, so half an answer has no clear verdict.",
    "vague": "Rests on a judgement of quality with nothing to check it against.",
    "unnecessary": "The task does not call for it, in the writer's view.",
    "rigid": "Would fail valid answers, in the writer's view.",
}


@dataclass(frozen=True)
class Fault:
    code: str
    criterion: Criterion
    reason: str
    rewrite: str
