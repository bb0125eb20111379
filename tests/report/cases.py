"""A small graded table with every kind of case. Its judges are simulated."""

import base64
import gzip
import json
import re

from tests.report.samples import HOSTILE, SECRET
from tests.tables import table_of
from voirdire.checks.registry import run_checks
from voirdire.checks.settings import Settings
from voirdire.report.report import Report

ITEMS = 40
FORMULA = '=HYPERLINK("x"), é\nsecond line'
RUN = [
    {"role": "user", "content": "Fix it."},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"name": "write", "arguments": json.dumps({"text": "one\ntwo"})}}],
    },
    *({"role": "assistant", "content": f"Step {n}, in which **little** happens."} for n in range(120)),
    {"role": "assistant", "content": "The refund was sent on Friday. The very end."},
]


def response(item):
    return {0: json.dumps(RUN), 4: FORMULA, 8: HOSTILE}.get(item, f"Answer {item}: {SECRET}.")


def graded():
    """`strict` is wrong on every 4th item, and `lax` on every 5th, but gives no verdict on 1, 2 and 3.

    Items below 20 are met. Three annotators agree, but for one of them on items 6 and 7.
    """
    cases = [
        {
            "item": f"q{item}",
            "system": "ab"[item % 8 > 0],
            "criterion": "Is polite." if item % 3 else "Gives a date.",
            "category": "billing" if item < 10 else "travel",
            "prompt": f"Question {item}: {SECRET}?",
            "response": response(item),
        }
        for item in range(ITEMS)
    ]
    rows = [
        case
        | {
            "judge": judge,
            "verdict": None if judge == "lax" and item in (1, 2, 3) else (item < 20) != (item % step == 0),
            "rationale": f'{judge} thinks of {SECRET}: it says "{quote}".',
        }
        for item, case in enumerate(cases)
        for judge, step, quote in (("strict", 4, "refund was sent"), ("lax", 5, "The very end"))
    ]
    labels = [
        case | {"annotator": name, "label": (item < 20) != (name == "cy" and item in (6, 7))}
        for item, case in enumerate(cases)
        for name in ("ann", "bo", "cy")
    ]
    return table_of(rows, labels)


def audited(table, *checks):
    return Report(table=table, findings=run_checks(table, Settings(only=list(checks))))


def data_of(page):
    """What a page holds for its case browser."""
    packed = re.search('id="case-data">([^<]*)<', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))
