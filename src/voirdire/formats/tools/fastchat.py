"""FastChat's MT-Bench judgments: pairwise, in two games, and single, on a scale of 1 to 10."""

import re
from collections import defaultdict

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    ORDERS,
    Reader,
    Record,
    Row,
    null_verdict,
    records_of,
    sides,
    source_of,
    verdict_on,
)
from voirdire.formats.tools.graders import LoggedCall, add_judge_spec
from voirdire.options import ReadOptions
from voirdire.table.cells import cell_text
from voirdire.table.scale import PAIR, Scale
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source

_RATING = Scale("numeric", 1, 10)
_NO_RATING = -1
_CALL_FAILED = "$ERROR$"

# Unlike Arena-Hard's, a FastChat winner names the model, whichever was shown first.
_WINNERS = {"model_1": "a", "model_2": "b"}

_QUESTION = re.compile(r"^\[(?:User )?Question\]\n(.*?)\n\n\[The Start of ", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(
    r"(?:\[|<\|)The Start of ([^\n]+?)(?:\]|\|>)\n(.*?)\n(?:\[|<\|)The End of \1", re.DOTALL
)
_SPEAKER = re.compile(r"(?:\A\n|\n\n)### (?:User|Assistant [AB]|Reference answer):\n")


def _detects(file: InputFile) -> bool:
    return file.has_fields("question_id", "g1_winner") or (
        file.has_fields("question_id", "model", "judgment", "score")
        and (file.has_fields("user_prompt") or file.has_fields("judge_model"))
    )


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    rows: list[Row] = []
    calls: dict[str, list[LoggedCall]] = defaultdict(list)
    records = list(records_of(file))
    for record, judge in zip(records, _judge_names(records), strict=True):
        case = {ROW: record.row, "item": record.need("question_id"), "judge": judge}
        case["response_id"] = record.text("turn") or "1"
        whole_prompts = calls[judge]
        if "g1_winner" in record.fields:
            rows += [case | game for game in _games(record)]
            continue
        rows.append(case | _rating(record))
        # A pairwise judge's instructions are in the system message, which FastChat does not log.
        if "[[" in (sent := record.text("user_prompt") or ""):
            whole_prompts.append(
                LoggedCall(sent, {c: rows[-1][c] for c in ("prompt", "response", "reference")})
            )
    source = source_of(file.path, rows)
    for judge, shown in calls.items():
        if add_judge_spec(source, judge, judge.partition(" (")[0], shown, pattern=r"\[\[(\d+\.?\d*)\]\]"):
            source.notes.append("FastChat does not log the system message: add yours to the judge file.")
    return [source]


def _judge_names(records: list[Record]) -> list[str]:
    """A model has a prompt for each kind of question, so a prompt is named only where two overlap."""
    judges = [_model_and_prompt(record) for record in records]
    prompts = defaultdict(set)
    for record, (model, prompt) in zip(records, judges, strict=True):
        prompts[model, *map(record.text, ("question_id", "turn", "model", "model_1", "model_2"))].add(prompt)
    overlap = any(len(used) > 1 for used in prompts.values())
    return [f"{model} ({prompt})" if overlap else model for model, prompt in judges]


def _model_and_prompt(record: Record) -> tuple[str, str | None]:
    judge = record.raw("judge")
    if isinstance(judge, list) and len(judge) == 2:
        return str(judge[0]), str(judge[1])
    return record.need("judge", "judge_model"), record.text("judge_prompt")


def _games(record: Record) -> list[Row]:
    prompt, reference, answers = _texts(record.text("g1_user_prompt") or "")
    a, b = answers if len(answers) == 2 else (None, None)
    case = {
        **sides(record.need("model_1"), record.need("model_2")),
        "prompt": record.text("question") or prompt,
        "response_a": record.text("answer_1") or a,
        "response_b": record.text("answer_2") or b,
        "reference": reference,
    }
    games = []
    for game, order in zip(("g1", "g2"), ORDERS, strict=True):
        winner, reply = record.text(f"{game}_winner"), record.text(f"{game}_judgment")
        verdict = verdict_on(PAIR, _WINNERS.get(winner or "", winner))
        games.append(case | {"order": order, **_with_reply(verdict, reply)})
    return games


def _rating(record: Record) -> Row:
    prompt, reference, answers = _texts(record.text("user_prompt") or "")
    score = record.raw("score")
    verdict = null_verdict(Null.UNREADABLE) if score == _NO_RATING else verdict_on(_RATING, score)
    return {
        "system": record.need("model"),
        "prompt": record.text("question") or prompt,
        "response": record.text("answer") or next(iter(answers), None),
        "reference": reference,
        "scale": str(_RATING),
        **_with_reply(verdict, record.text("judgment")),
    }


def _with_reply(verdict: Row, reply: str | None) -> Row:
    return null_verdict(Null.FAILED) if reply == _CALL_FAILED else verdict | {"rationale": reply}


def _texts(sent: str) -> tuple[str | None, str | None, list[str | None]]:
    """The question, the reference and the answers in one of FastChat's own prompts."""
    question = _QUESTION.search(sent)
    prompt = question[1] if question else None
    reference, answers = None, []
    for title, body in _SECTION.findall(sent):
        turns = _SPEAKER.split(body.removesuffix("\n"))[1:] if question is None else []
        if turns:
            prompt, body = turns[0], after_first_question(turns[1:])
        if title.startswith("Reference"):
            reference = body
        else:
            answers.append(body)
    return prompt, reference, answers


def after_first_question(turns: list[str]) -> str | None:
    """A conversation from the assistant's first answer on: that answer, or a chat if more followed."""
    if len(turns) < 2:
        return next(iter(turns), None)
    return cell_text(
        [{"role": ("assistant", "user")[i % 2], "content": turn} for i, turn in enumerate(turns)]
    )


READER = Reader("fastchat", _detects, _read)
