"""What people call their columns. Every name here is in the form that `snake_case` gives.

A heading can say several things: `Human 2: clarity` is the label that Human 2 gave on clarity.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from voirdire.table import schema


# Nested rows ask about the same few keys millions of times.
@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """`Human Label`, `humanLabel` and `human-label` all as `human_label`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name).replace("#", " number "))
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _sides(stems: str, side: str) -> frozenset[str]:
    markers = {"a": ("_a", "_1", "1"), "b": ("_b", "_2", "2")}[side]
    return frozenset(stem + mark for stem in stems.split() for mark in markers)


_RESPONSE = "response output answer completion conversation summary"
_SYSTEM = "system model generator"

ALIASES = {
    "item": _names(
        "item_id question_id prompt_id task_id example_id case_id test_id test_case_id instance_id "
        "problem_id query_id qid item_number question_number"
    ),
    "prompt": _names(
        "question input query instruction problem user_input user_message user_prompt user_query "
        "customer_message user_question prompt_text question_text input_text"
    ),
    "response": _names(
        "output answer completion generation reply model_output model_response model_answer actual_output "
        "llm_output llm_response llm_answer ai_response ai_answer generated_answer generated_response "
        "generated_text assistant_response bot_response bot_reply response_text output_text answer_text"
    ),
    "system": _names("model model_name model_id system_name system_id generator policy response_model"),
    "response_id": _names(
        "turn epoch rollout rollout_id rollout_idx rollout_index rollout_number sample_idx sample_index "
        "output_id answer_id completion_id completion_idx generation_id"
    ),
    "criterion": _names(
        "criteria rubric rubrics rubric_item rubric_items rubric_text criterion_text criterion_name "
        "requirement dimension aspect metric metric_name"
    ),
    "criterion_id": frozenset(
        f"{stem}_{mark}"
        for stem in ("criterion", "criteria", "rubric_item", "requirement")
        for mark in ("id", "idx", "index", "number", "no", "num")
    )
    - {"criterion_id"},
    "weight": _names("criterion_weight weights"),
    "reference": _names(
        "reference_answer reference_output expected_output expected_answer expected_response gold_answer "
        "golden_answer ground_truth_answer ideal_answer correct_answer"
    ),
    "response_a": _sides(_RESPONSE, "a"),
    "response_b": _sides(_RESPONSE, "b"),
    "system_a": _sides(_SYSTEM, "a"),
    "system_b": _sides(_SYSTEM, "b"),
    "judge": _names("judge_model judge_name judge_id grader grader_model evaluator evaluator_model"),
    "annotator": _names(
        "rater reviewer labeler labeller annotator_id annotator_name rater_id rater_name reviewer_id "
        "worker_id labeled_by labelled_by"
    ),
    "trial": _names("repeat repetition trial_id trial_number"),
    "error": _names("judge_error grader_error"),
}

# These count only where no name above is there, and where the cells bear them out.
FALLBACKS = {
    "item": _names("id uid uuid sample_id"),
    "prompt": _names("task request user human inputs"),
    "response": _names("assistant prediction candidate submission summary text essay transcript outputs"),
    "system": _names("agent llm"),
    "criterion": _names("check assertion checklist"),
    "criterion_id": _names("rubric_idx rubric_index check_id check_idx assertion_id assertion_idx"),
    "weight": _names("points"),
    "reference": _names("gold ground_truth truth expected target ideal"),
}

CHATS = _names("messages conversation conversations chat trajectory transcript dialogue dialog")
RESPONSE_LISTS = _names("responses completions rollouts generations outputs samples")
CRITERIA_LISTS = ALIASES["criterion"] | _names("criterion checklist requirements assertions")

# The words of which the heading of a verdict, label or rationale column is made.
HUMAN_WORDS = _names("human humans gold golden expert annotator rater reviewer labeler labeller manual sme")
JUDGE_WORDS = _names("judge llm ai auto grader evaluator model pred predicted")
VALUE_WORDS = _names(
    "score scores rating ratings grade grades result results judgment judgments judgement decision "
    "winner says preference vote eval evaluation verdict verdicts label labels annotation"
)
REASON_WORDS = _names(
    "rationale rationales reason reasons reasoning explanation explanations justification critique "
    "feedback comment comments note notes"
)
MODEL_FAMILY = re.compile(
    r"(?:chatgpt|gpt|claude|gemini|gemma|llama|mistral|mixtral|qwen|deepseek|grok|sonnet|haiku|opus)"
    r"(?:\d\w*)?|o[134]"
)
MODEL_DETAIL = re.compile(r"v?\d\w*|r1|mini|nano|pro|flash|turbo|large|small|instruct|sonnet|haiku|opus")
# A verdict where one stands alone, and otherwise a criterion like any other.
OUTCOMES = _names("pass passed pass_fail met criteria_met correct is_correct success satisfied value reward")
# A label where the cells are verdicts, and otherwise a reference answer.
TRUTHS = _names("gold ground_truth truth expected target")

# Before a word such as label, and with nothing else in the heading, these mark the trusted answer.
_TRUE = _names("true actual expected target reference gt truth real")
_NAMES_OF_TRUTH = _names("label labels verdict grade rating winner score")
# A column that is computed from others, and has one of these in its name, is no criterion.
SUMMARIES = OUTCOMES | _names(
    "ok correctly right wrong failed all final combined aggregate composite accuracy"
)
WEIGHT_WORDS = _names("weight weights weighting points pts importance")

# A number under one of these words is no grade.
MEASURES = _names(
    "id idx index number no num n row unnamed turn turns step steps round epoch rollout seed version "
    "batch fold year month day date time timestamp duration latency ms sec seconds "
    "token tokens chars count cost price "
    "usd temperature temp top age difficulty priority confidence probability prob weight rank total sum mean "
    "avg average median std diff delta max min percent pct attempt attempts retries "
    "sample group iteration advantage advantages kl entropy logprob logprobs"
)
# These make a measurement of whatever follows them.
AMOUNTS = _names("n num number total sum mean avg average median std max min")
# Nor is a yes or no under one of these.
FLAGS = _names("cached truncated reviewed flagged done skip skipped agree agrees agreement match disagree")

KNOWN = frozenset(schema.COLUMNS).union(
    *ALIASES.values(), *FALLBACKS.values(), CHATS, HUMAN_WORDS, VALUE_WORDS, REASON_WORDS
)
_HEADING_WORDS = HUMAN_WORDS | JUDGE_WORDS | VALUE_WORDS | REASON_WORDS


def is_known(name: str) -> bool:
    """Whether a cell reads like the name of a column that has a meaning."""
    words = snake_case(name) if len(name) < 60 else ""
    return words in KNOWN or set(words.split("_")) <= _HEADING_WORDS


def names_a_value(name: str) -> bool:
    """Whether a heading such as `score`, `judge_verdict` or `human` says that its cells are grades."""
    words = snake_case(name).split("_")
    return words[-1] in VALUE_WORDS or snake_case(name) in OUTCOMES or words == ["human"]


Role = Literal["verdict", "label", "rationale"]

_TOKEN = re.compile(r"[A-Z]?[a-z]+(?![^\W\d_A-Z])\d*[a-z]?\b|[A-Z]?[a-z]+(?=[A-Z])|[^\W_]+")
_EDGES = " \t_-:./|–—"


@dataclass(frozen=True)
class Heading:
    column: str
    role: Role | None = None  # None: the heading does not say, so a grade there is a verdict
    who: str | None = None  # the judge or annotator, where it names one
    criterion: str | None = None  # None: about the row as a whole
    marked: bool = False  # it has a word such as score or human

    @property
    def criterion_key(self) -> str:
        return snake_case(self.criterion or "")

    @property
    def role_or_verdict(self) -> Role:
        return self.role or "verdict"


def read_heading(column: str, graded: bool, people: Mapping[str, Role]) -> Heading:
    """`graded` is whether the cells are grades. `people` are the judges and annotators named by flag."""
    first, _, rest = snake_case(column).partition("_")
    if (first in _TRUE and rest in _NAMES_OF_TRUTH) or (rest in _TRUE and first in ("y", "label")):
        return Heading(column, "label", marked=True)
    if first == "y" and rest in ("pred", "hat"):
        return Heading(column, "verdict", marked=True)
    tokens = list(_TOKEN.finditer(column))
    words = [token[0].lower() for token in tokens]
    kinds = _kinds(words, graded, people)
    start = next((at for at, kind in enumerate(kinds) if kind is None), len(kinds))
    end = len(kinds) - next((at for at, kind in enumerate(kinds[::-1]) if kind is None), 0)
    if {"human", "judge"} & {kind and kind.removesuffix(" name") for kind in kinds[end:]}:
        # In human_likeness_judge, only the last word tells whose grade it is.
        start = 0
    markers = [*range(start), *range(end, len(kinds))]
    found = {kinds[at] for at in markers}
    who = [at for at in markers if kinds[at] not in ("value", "reason")]
    is_named = bool(found & {"detail", "human name", "judge name"})
    left = tokens[start - 1].end() if start else 0
    right = tokens[end].start() if end < len(tokens) else len(column)
    return Heading(
        column,
        _role(found, {words[at] for at in markers}),
        column[tokens[who[0]].start() : tokens[who[-1]].end()] if is_named else None,
        _trimmed(column[left:right]) if start < end else None if markers else column,
        bool(markers),
    )


def _kinds(words: Sequence[str], graded: bool, people: Mapping[str, Role]) -> list[str | None]:
    kinds: list[str | None] = []
    for word in words:
        kinds.append(_kind(word, kinds[-1] if kinds else None, graded))
    for name, role in {"ground truth": None, **people}.items():
        parts = [token.lower() for token in _TOKEN.findall(name)]
        kind = "human" if role is None else "human name" if role == "label" else "judge name"
        for at in range(len(words) if parts else 0):
            if list(words[at : at + len(parts)]) == parts:
                kinds[at : at + len(parts)] = [kind] * len(parts)
    return kinds


def _kind(word: str, before: str | None, graded: bool) -> str | None:
    stem = word.rstrip("0123456789")
    if before in ("judge name", "detail") and MODEL_DETAIL.fullmatch(word):
        return "detail"
    if before in ("human", "judge") and (word.isdecimal() or len(word) == 1):
        return "detail"
    if MODEL_FAMILY.fullmatch(word):
        return "judge name"
    if stem in HUMAN_WORDS or stem in JUDGE_WORDS:
        return ("human" if stem in HUMAN_WORDS else "judge") + " name" * (stem != word)
    if word in VALUE_WORDS:
        return "value"
    # A column of grades called reasoning is about the response's reasoning.
    return "reason" if word in REASON_WORDS and not graded else None


def _role(kinds: set[str | None], words: set[str]) -> Role | None:
    human = bool(kinds & {"human", "human name"})
    if "reason" in kinds:
        # A person's reason is not the judge's: it passes through.
        return None if human else "rationale"
    if human:
        return "label"
    if kinds & {"judge", "judge name"} or words & {"verdict", "verdicts"}:
        return "verdict"
    return "label" if words & {"label", "labels", "annotation"} else None


def _trimmed(text: str) -> str:
    """What is left of a heading once the marks are gone, without their punctuation or a scale."""
    text = text.lstrip(_EDGES + ")]").rstrip(_EDGES + "([")
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1]
    return text
