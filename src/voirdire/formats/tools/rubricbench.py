"""RubricBench: pairs with a label and a rubric that people wrote from the instruction alone."""

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, records_of, source_of
from voirdire.options import ReadOptions
from voirdire.table.scale import PAIR, tidy
from voirdire.table.schema import ROW
from voirdire.table.source import Source

# How its labels and predictions are spelled.
CHOICES = {"0": "a", "a": "a", "1": "b", "b": "b"}

_GROUPS = {
    "chat": ("general", "focus", "human-preference", "factuality", "helpful"),
    "code": ("code", "mbpp"),
    "stem": ("stem", "math", "mmlu-pro", "gpqa"),
    "if": ("precise if", "ifeval"),
    "safety": ("safety", "harmlessness"),
}
_GROUP_OF = {domain: group for group, domains in _GROUPS.items() for domain in domains}


def _detects(file: InputFile) -> bool:
    return file.has_fields("case_id", "instruction", "response_a", "response_b", "rubrics")


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    return [source_of(file.path, [pair_of(record) for record in records_of(file)])]


def pair_of(record: Record) -> Row:
    label, lines = record.need("label"), record.raw("rubrics")
    if tidy(label) not in CHOICES:
        raise record.error(f'label "{label}" is not 0 (a is better) or 1 (b is better)')
    domain = (record.text("domain") or "").strip().lower()
    return {
        ROW: record.row,
        "item": record.need("case_id"),
        "prompt": record.need("instruction"),
        "response_a": record.need("response_a"),
        "response_b": record.need("response_b"),
        # The label is for the pair under the whole rubric, so the rubric stays one criterion.
        "criterion": "\n".join(map(str, lines)) if isinstance(lines, list) else record.text("rubrics"),
        "criterion_id": "rubric",
        "category": _GROUP_OF.get(domain, domain),
        "scale": str(PAIR),
        "label": CHOICES[tidy(label)],
        "domain": domain,
        "source": record.text("source"),
    }


READER = Reader("rubricbench", _detects, _read)
