"""AlpacaEval annotations: a preference from 1 (the first output wins) to 2, fractions included."""

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    null_verdict,
    records_of,
    sides,
    source_of,
    verdict_on,
)
from voirdire.options import ReadOptions
from voirdire.table.scale import PAIR, as_number
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source


def _detects(file: InputFile) -> bool:
    return file.has_fields("instruction", "output_1", "output_2", "preference")


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    rows = [
        {
            ROW: record.row,
            "prompt": record.need("instruction"),
            **sides(record.text("generator_1") or "output_1", record.text("generator_2") or "output_2"),
            "response_a": record.text("output_1"),
            "response_b": record.text("output_2"),
            "category": record.text("dataset"),
            "judge": record.text("annotator"),
            "rationale": reply if isinstance(reply := record.raw("raw_completion"), str) else None,
            **_preference(record),
        }
        for record in records_of(file)
    ]
    return [source_of(file.path, rows)]


def _preference(record: Record) -> Row:
    spelled = record.text("preference")
    if spelled is None:
        return null_verdict(Null.MISSING)
    number = as_number(spelled)
    if number == 0:  # how the first version of AlpacaEval spelled a draw
        return {"verdict": "tie"}
    if number is None or not 1 <= number <= 2:
        return null_verdict(Null.OUT_OF_SCALE, spelled)
    return verdict_on(PAIR, f"a:{2 - number!r}")


READER = Reader("alpaca-eval", _detects, _read)
