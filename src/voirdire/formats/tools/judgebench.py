"""JudgeBench pairs, and the outputs of a judge on them."""

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import ORDERS, Reader, Record, Row, records_of, shown_preference, source_of
from voirdire.options import ReadOptions
from voirdire.table.scale import PAIR
from voirdire.table.schema import RECORDED, ROW
from voirdire.table.source import Source

# By the start of a pair's `source`.
_CATEGORIES = {
    "mmlu-pro": "knowledge",
    "livebench-reasoning": "reasoning",
    "livebench-math": "math",
    "livecodebench": "coding",
}


def _detects(file: InputFile) -> bool:
    return file.has_fields("pair_id", "question", "response_A", "response_B")


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    records = list(records_of(file))
    judge = judge_of(records)
    rows: list[Row] = []
    for record in records:
        pair = pair_of(record)
        rows += [pair | {"judge": judge} | verdict for verdict in verdicts_of(record)] or [pair]
    return [source_of(file.path, rows)]


def pair_of(record: Record) -> Row:
    """The case and its label."""
    source, label = record.text("source"), record.text("label")
    if label is not None and not PAIR.read(label):
        raise record.error(f'label "{label}" is not A>B or B>A')
    known = (category for start, category in _CATEGORIES.items() if (source or "").startswith(start))
    return {
        ROW: record.row,
        "item": record.need("pair_id"),
        "prompt": record.need("question"),
        "response_a": record.need("response_A"),
        "response_b": record.need("response_B"),
        "category": next(known, source),
        "scale": str(PAIR),
        "label": label,
        "source": source,
    }


def verdicts_of(record: Record) -> list[Row]:
    """One for each order that was judged. The second decision speaks of the swapped pair."""
    judgments = record.children("judgments")
    if len(judgments) > len(ORDERS):
        raise record.error(f"there are {len(judgments)} judgments, and JudgeBench makes at most two")
    return [
        shown_preference(judgment.raw("decision"), order)
        | {"rationale": (judgment.unwrapped("judgment").text("response") or "").strip()}
        for order, judgment in zip(ORDERS, judgments, strict=False)
    ]


def judge_of(records: list[Record]) -> str:
    """The model with the way it was prompted: an outputs file holds one such judge."""
    # Judges that make several calls for a pair keep other things than an object under "judgment".
    calls = (
        judgment.unwrapped("judgment") for record in records for judgment in record.children("judgments")
    )
    model = next(filter(None, (call.text("judge_model") for call in calls)), None)
    method = records[0].text("judge_name") if records else None
    return f"{model} ({method})" if model and method else model or method or RECORDED


READER = Reader("judgebench", _detects, _read)
