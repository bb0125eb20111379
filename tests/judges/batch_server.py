"""The scripted server, with both providers' batch APIs. Its script answers each line of a batch too."""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import polars as pl

from tests import server
from tests.judges.helpers import truth
from tests.server import RESET, Raw, Request, Say, error

# What a script may give for a line, besides a reply.
EXPIRED, CANCELLED, LEFT_OUT = "batch_expired", "batch_cancelled", "left out"
ANTHROPIC_ERRORS = {400: "invalid_request_error", 404: "not_found_error"}


def rows(count, name="rows.jsonl"):
    """A table of numbered responses. `truth` meets the even ones."""
    made = (
        {"item": n, "prompt": "Count.", "response": f"#{n}", "criterion": "Is even"} for n in range(count)
    )
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in made))
    return name


def graded(name="out.jsonl"):
    """Each row's verdict, or else why it has none."""
    table = pl.read_ndjson(name).sort(pl.col("item").cast(int)).to_dicts()
    return [row.get("verdict") or row["error"].partition(":")[0] for row in table]


def right(count):
    return ["unmet" if n % 2 else "met" for n in range(count)]


def result_of(line, script=truth):
    """The result line for a request line, in the same provider's shape."""
    anthropic = "params" in line
    request = Request(0, "/messages" if anthropic else "", {}, line["params" if anthropic else "body"], 0)
    reply, named = script(request), {"custom_id": line["custom_id"]}
    if reply is LEFT_OUT:
        return None
    if reply in (EXPIRED, CANCELLED):
        if anthropic:
            return {**named, "result": {"type": "expired" if reply is EXPIRED else "canceled"}}
        return {**named, "response": None, "error": {"code": reply, "message": "Not run."}}
    if not isinstance(reply, Raw):
        reply = Raw(200, server._body(request, reply if isinstance(reply, Say) else Say(reply)))
    if not anthropic:
        return {**named, "response": {"status_code": reply.status, "body": reply.body}, "error": None}
    if reply.status == 200:
        return {**named, "result": {"type": "succeeded", "message": reply.body}}
    inner = {"type": ANTHROPIC_ERRORS.get(reply.status, "api_error"), **reply.body["error"]}
    return {**named, "result": {"type": "errored", "error": {"type": "error", "error": inner}}}


def jsonl(results):
    return "".join(json.dumps(result) + "\n" for result in results)


@dataclass
class Submitted:
    id: str
    lines: list
    metadata: dict | None
    time: float = field(default_factory=time.time)

    @property
    def anthropic(self):
        return "params" in self.lines[0]


class _Handler(server._Handler):
    def do_POST(self):
        if not self.path.endswith(("/files", "/batches")):
            return super().do_POST()
        return self.do_GET()

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        reply = self.server.serve(self.command, self.path, self.headers, content)
        if reply is RESET:
            self.close_connection = True
            return
        text = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


class BatchServer(server.Server):
    """Batches end at once, unless `running` names a state. Results come in reverse order.

    `before` and `after` see each request's method and path, and may give a reply in place of the usual one.
    """

    def __init__(self, script=truth):
        super().__init__(script)
        self.RequestHandlerClass = _Handler
        self.batches, self.files, self.headers = [], {}, []
        self.running, self.ending, self.rejection = None, "completed", None
        self.before = self.after = lambda method, path: None

    @property
    def sizes(self):
        return [len(batch.lines) for batch in self.batches]

    def serve(self, method, target, headers, content):
        url = urlsplit(target)
        self.headers.append(headers)
        try:
            if reply := self.before(method, url.path):
                return reply
            with self._lock:
                usual = self._post(url.path, headers, content) if method == "POST" else self._get(url)
            return self.after(method, url.path) or usual
        except BaseException as failure:
            self._errors.append(failure)
            return error(401, repr(failure))

    def _post(self, path, headers, content):
        if path == "/v1/files":
            form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + content)
            fields = {p.get_param("name", header="Content-Disposition"): p for p in form.get_payload()}
            assert fields["purpose"].get_payload() == "batch"
            assert fields["file"].get_filename().endswith(".jsonl")
            self.files[name := f"file-{len(self.files)}"] = fields["file"].get_payload()
            return Raw(200, {"id": name})
        assert headers["Content-Type"] == "application/json"
        body = json.loads(content)
        if path == "/v1/batches":
            lines = [json.loads(line) for line in self.files[body["input_file_id"]].splitlines()]
            assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
            assert len({line["body"]["model"] for line in lines}) == 1
            assert body["completion_window"] == "24h"
        else:
            assert path == "/v1/messages/batches"
            lines = body["requests"]
        names = {line["custom_id"] for line in lines}
        assert len(names) == len(lines) and all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
        self.batches.append(Submitted(f"batch_{len(self.batches)}", lines, body.get("metadata")))
        return Raw(200, self._shown(self.batches[-1]))

    def _get(self, url):
        if url.path.endswith("/batches"):
            query = dict(parse_qsl(url.query))
            after = query.get("after_id" if "messages" in url.path else "after")
            older = self.batches[: int(after.removeprefix("batch_"))] if after else self.batches
            # One to a page, so that a client must turn the pages.
            return Raw(200, {"data": [self._shown(b) for b in older[-1:]], "has_more": len(older) > 1})
        batch = self.batches[int(re.search(r"batch_(\d+)", url.path)[1])]
        if url.path.endswith(batch.id):
            return Raw(200, self._shown(batch))
        results = filter(None, (result_of(line, self.script) for line in reversed(batch.lines)))
        if not batch.anthropic:
            good = url.path.endswith("-out/content")
            results = (r for r in results if ((r["response"] or {}).get("status_code") == 200) == good)
        return Raw(200, jsonl(results))

    def _shown(self, batch):
        if batch.anthropic:
            return {
                "id": batch.id,
                "processing_status": self.running or "ended",
                "created_at": datetime.fromtimestamp(batch.time, UTC).isoformat().replace("+00:00", "Z"),
                "request_counts": {"processing": len(batch.lines), "succeeded": 0},
            }
        shown = {"id": batch.id, "created_at": int(batch.time), "metadata": batch.metadata}
        if self.rejection:
            return {**shown, "status": "failed", "errors": {"data": [{"message": self.rejection}]}}
        files = {"output_file_id": f"{batch.id}-out", "error_file_id": f"{batch.id}-errors"}
        return {**shown, "status": self.running or self.ending, **({} if self.running else files)}
