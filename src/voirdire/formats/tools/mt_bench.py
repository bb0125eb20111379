"""MT-Bench and Chatbot Arena votes: a winner for two models on one question, from a person or a model."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl

from voirdire.formats.containers import detection
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, records_of, sides, source_of, verdict_on
from voirdire.formats.tools.fastchat import after_first_question
from voirdire.options import ReadOptions
from voirdire.table.cells import parse_nested
from voirdire.table.scale import PAIR
from voirdire.table.schema import ROW
from voirdire.table.source import Source

_FIELDS = ("question_id", "model_a", "model_b", "winner", "judge")
_PERSON = re.compile(r"expert|author|human|user|annotator|rater|voter|worker", re.IGNORECASE)
_MODEL = re.compile(r"gpt|claude|gemini|llama|qwen|mistral|deepseek|^o\d|[_-](?:pair|single)", re.IGNORECASE)


def _detects(file: InputFile) -> bool:
    if file.is_json:
        return file.has_fields(*_FIELDS)
    if file.head.startswith(b"PAR1"):
        with suppress(pl.exceptions.PolarsError):
            return set(_FIELDS) <= set(pl.scan_parquet(file.path, glob=False).collect_schema())
    header = file.head_text.lstrip("\ufeff").partition("\n")[0]
    return set(_FIELDS) <= {name.strip('"\r') for name in re.split("[,;\t]", header)}


def _votes(file: InputFile) -> Iterator[Record]:
    if file.is_json or file.path.is_dir():
        yield from records_of(file)
        return
    for cells in detection.read_cells(file, detection.detect(file)).frame.iter_rows(named=True):
        fields = {name: parse_nested(cell) or cell or None for name, cell in cells.items() if name != ROW}
        yield Record(fields, str(file.path), cells[ROW])


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    votes = [(_voter(record), record) for record in _votes(file)]
    voters = {voter for voter, _ in votes}
    as_labels = any(isinstance(given, str | Path) and Path(given) == file.path for given in options.labels)
    people = voters if as_labels else {voter for voter in voters if _is_person(voter, len(voters))}
    verdicts = [
        _case(record) | {"judge": voter, **verdict_on(PAIR, record.raw("winner"))}
        for voter, record in votes
        if voter not in people
    ]
    _mark_orders(verdicts)
    labels, notes = _labels([(voter, record) for voter, record in votes if voter in people])
    if people:
        notes.insert(0, f"The votes of {len(people):,} voters were read as labels.")
    if judges := sorted(voters - people):
        notes.append(f"The votes of {', '.join(judges)} were read as a judge's verdicts.")
    return [source_of(file.path, verdicts + labels, notes)]


def _voter(record: Record) -> str:
    judge = record.raw("judge")
    return str(judge[0]) if isinstance(judge, list) and judge else record.need("judge")


def _is_person(voter: str, voters: int) -> bool:
    """By the name; where that says nothing, a file's only voter is a judge and one of many is a person."""
    return bool(_PERSON.search(voter)) or (voters > 1 and not _MODEL.search(voter))


def _case(record: Record) -> Row:
    turn = record.text("turn") or "1"
    case = {ROW: record.row, "item": record.need("question_id"), "response_id": turn}
    for side in "ab":
        if isinstance(record.raw(f"conversation_{side}"), list):
            said = [message.text("content") or "" for message in record.children(f"conversation_{side}")]
            # A vote on the first turn is stored with the whole conversation.
            said = said[: 2 * int(turn)] if turn.isdecimal() else said
            case |= {"prompt": next(iter(said), None), f"response_{side}": after_first_question(said[1:])}
    return case | sides(record.need("model_a"), record.need("model_b"))


def _mark_orders(verdicts: list[Row]) -> None:
    """A judge that voted on a pair both ways round saw model_a first each time. Otherwise that is unknown."""
    shown = {(v["judge"], v["item"], v["response_id"], v["system_a"], v["system_b"]) for v in verdicts}
    both_ways = {judge for judge, item, turn, a, b in shown if (judge, item, turn, b, a) in shown}
    for verdict in verdicts:
        if verdict["judge"] in both_ways:
            verdict["order"] = "ab"


def _labels(votes: list[tuple[str, Record]]) -> tuple[list[Row], list[str]]:
    """One label for each opinion that a voter gave on a pair."""
    opinions: dict[tuple[str, ...], list[float]] = defaultdict(list)
    rows = []
    for voter, record in votes:
        case, value = _case(record), PAIR.read(record.need("winner"))
        if value is None:
            raise record.error(f'winner "{record.need("winner")}" is not model_a, model_b or tie')
        pair = [case["system_a"], case["system_b"]]
        held = opinions[voter, case["item"], case["response_id"], *sorted(pair)]
        opinion = value if pair == sorted(pair) else -value
        if opinion not in held:
            held.append(opinion)
            annotator = voter if len(held) == 1 else f"{voter} (vote {len(held)})"
            rows.append(case | {"annotator": annotator, "label": PAIR.show(value)})
    notes = []
    if repeated := len(votes) - len(rows):
        notes.append(f"{repeated:,} votes repeat the same voter's vote on a pair, and count once.")
    if changed := len(rows) - len(opinions):
        notes.append(
            f"{changed:,} votes differ from the same voter's earlier one, and count as another vote."
        )
    return rows, notes


READER = Reader("mt-bench", _detects, _read)
