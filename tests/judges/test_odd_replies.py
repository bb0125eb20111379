"""No text in a reply ends a run, its rerun from the store, or the saving of what it found."""

import json
import random
from pathlib import Path

from tests.judges.batch_server import rows
from tests.judges.helpers import number_in
from tests.server import Server
from voirdire.embedded_json import json_values
from voirdire.judges.replies import ReplyReader
from voirdire.table.case import Case

ODD = ["\ud83d", "\\ud83d", "\\udc00\\ud83d", "\x00", "\\u0000", "\x1b[2J", "\uffff", "\u2028", "[/bold]"]
ODD += ["</script>", "{{ x }}", "=1+1", "%s {0}", "\\N{x}", "٣", "1e999", "9" * 5000, "0x" + "f" * 5000]
FORMS = ['{"reason": "a @ b", "met": false}', "{'reason': '@', 'met': False}", '{"met": "@"}', '{"met": @}']
FORMS += ["Evidence: @\nVerdict: met", "Verdict: @", '{"1": {"reason": "@", "met": true}}']
NESTED = ['{"a":' * n + "1" + "}" * n for n in (400, 3000)] + ['{"met":' + "[" * 900 + "]" * 900 + "}"]
REPLIES = [form.replace("@", odd) for form in FORMS for odd in ODD] + NESTED + ["{'1': {'a': {(1, 2): 3}}}"]
PIECES = [*ODD[:-2], *"{}[]\"':,\\ \n", '"met"', '"reason"', '"1"', "Verdict 1:", "Score:", "true", "7"]


def test_whatever_is_read_from_a_reply_can_be_written():
    draw = random.Random(0)
    shuffled = ['{"reason":' + "".join(draw.choices(PIECES, k=12)) + "}" for _ in range(100)]
    for reply in REPLIES + shuffled:
        cases = [Case(criterion=str(n), scale=draw.choice(["binary", "1-10", "pair"])) for n in range(2)]
        for result in ReplyReader().read(reply, cases[:1]) + ReplyReader().read(reply, cases):
            assert (result.value is None) != (result.error is None)
            assert f"{result.rationale}{result.error}".encode()
        assert json.dumps(
            list(json_values(reply.encode(errors="replace").decode())), ensure_ascii=False
        ).encode()


def test_a_run_and_its_rerun_end_and_are_saved(cli):
    replies = [*(form.replace("@", " ".join(ODD[:-2])) for form in FORMS), *NESTED]
    with Server(lambda request: replies[number_in(request)]) as server:
        given = [rows(len(replies)), "--judge", "m", "--base-url", server.url, "--json"]
        first = cli("grade", *given, "--out", "out.xlsx")
        again = cli("audit", *given, "--only", "coverage", "--out", "report")
    assert (first.status, again.status, again.json["usage"]["calls"]) == (0, 0, 0)
    assert json.loads(Path("report/report.json").read_text("utf-8"))["findings"] and Path("out.xlsx").exists()
