"""Arena-Hard judgments: each model against a baseline, in two games with the order swapped."""

import re
from collections import defaultdict
from pathlib import Path

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    ORDERS,
    Reader,
    Record,
    Row,
    records_of,
    shown_preference,
    sides,
    source_of,
)
from voirdire.formats.tools.graders import LoggedCall, add_judge_spec
from voirdire.options import ReadOptions
from voirdire.table.schema import ROW
from voirdire.table.source import Source

# Version 0.1 does not record which model the baseline was.
UNNAMED_BASELINE = "baseline"

# Forks translate the marks, so only their shape and the letters A and B are relied on.
_A, _B = (rf"<\|[^|\n]*\b{side}\b[^|\n]*\|>" for side in "AB")
_GAME = re.compile(
    rf"<\|[^|\n]+\|>\n(?P<prompt>.*?)\n\n{_A}\n(?P<response_a>.*?)\n{_A}\s*{_B}\n(?P<response_b>.*)\n{_B}\s*",
    re.DOTALL,
)
_FIELDS = ("games", "model", "judge")
_VERDICTS = {"A>>B": "a>>b", "A>B": "a", "A=B": "tie", "B>A": "b", "B>>A": "b>>a"}


def _judgment_files(folder: Path) -> list[Path]:
    """A benchmark's folder also holds questions and answers, so only its folder of judgments counts."""
    inner = (folder / name for name in ("model_judgment", "judgments"))
    return sorted(next((path for path in inner if path.is_dir()), folder).rglob("*.jsonl"))


def _detects(file: InputFile) -> bool:
    if not file.path.is_dir():
        return file.has_fields(*_FIELDS)
    paths = _judgment_files(file.path)
    return bool(paths) and all(InputFile(p).has_fields(*_FIELDS) for p in (paths[0], paths[-1]))


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    paths = _judgment_files(file.path) if file.path.is_dir() else [file.path]
    if not paths:
        raise file.error("holds no .jsonl files. Name the folder of Arena-Hard judgments.")
    calls: dict[str, list[LoggedCall]] = defaultdict(list)
    sources = []
    for path in paths:
        records = records_of(file if path == file.path else InputFile(path))
        sources.append(source_of(path, [row for record in records for row in _games(record, calls)]))
    first = sources[0]
    if any(UNNAMED_BASELINE in source.frame["system_a"] for source in sources):
        first.notes.append(f'Arena-Hard v0.1 does not name its baseline; it is called "{UNNAMED_BASELINE}".')
    if file.path.is_dir() and (others := sorted(set(file.path.glob("*.jsonl")) - set(paths))):
        names = ", ".join(path.name for path in others)
        first.notes.append(f"Only the folder of judgments was read, and not {names} beside it.")
    for judge, shown in calls.items():
        add_judge_spec(first, judge, judge, shown, pattern=r"\[\[([AB<>=]+)\]\]", verdicts=_VERDICTS)
    return sources


def _games(record: Record, calls: dict[str, list[LoggedCall]]) -> list[Row]:
    games = record.children("games", needed=True)
    if len(games) > len(ORDERS):
        raise record.error(f"there are {len(games)} games, and Arena-Hard plays at most two")
    judge = record.need("judge")
    case = {
        ROW: record.row,
        "item": record.need("question_id", "uid"),
        **sides(record.text("baseline") or UNNAMED_BASELINE, record.need("model")),
        "category": record.text("category"),
        "judge": judge,
    }
    verdicts = []
    whole_prompts = calls[judge]
    # A game that was never recorded is a missing verdict, not a smaller benchmark.
    for order, game in zip(ORDERS, [*games, *[Record({}, record.file)] * 2], strict=False):
        system, user = _messages(game)
        if match := _GAME.fullmatch(user):
            a, b = (match[f"response_{side}"] for side in order)
            case = {"prompt": match["prompt"], "response_a": a, "response_b": b} | case
            if system:
                whole_prompts.append(LoggedCall(user, match.groupdict(), system))
        rationale = (game.unwrapped("judgment").text("answer", "judgment") or "").strip()
        verdicts.append({**shown_preference(game.raw("score"), order), "rationale": rationale})
    return [case | verdict for verdict in verdicts]


def _messages(game: Record) -> tuple[str | None, str]:
    """The system and user messages. Version 0.1 keeps only the second."""
    said = {message.text("role"): message.text("content") for message in game.children("prompt")}
    return said.get("system"), said.get("user") or game.text("user_prompt") or ""


READER = Reader("arena-hard", _detects, _read)
