"""A scripted server on loopback that speaks OpenAI's and Anthropic's protocols.

    with Server(lambda request: "Verdict: met" if "Paris" in request.text else "Verdict: unmet") as server:
        judge = resolve_judge("openai/any-model", base_url=server.url)
        ...
        assert len(server.requests) == 3

The script is a reply, or a function from a `Request` to one. A reply is the model's text, a `Say`, a `Raw`
(see `error`), or one of HANG, RESET, HTML and EMPTY. Each request has a thread, so a script may sleep.
"""

import json
import socket
import struct
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    number: int  # from 0, in order of arrival
    path: str
    headers: dict  # names in lower case
    body: dict
    time: float

    @property
    def anthropic(self):
        return self.path.partition("?")[0].endswith("/messages")

    @property
    def model(self):
        return self.body["model"]

    @property
    def text(self):
        """Every message, the system's first."""
        contents = [self.body.get("system", ""), *(turn["content"] for turn in self.body.get("messages", []))]
        texts = (c if isinstance(c, str) else "".join(block["text"] for block in c) for c in contents)
        return "\n".join(text for text in texts if text)


@dataclass
class Say:
    """A well-formed reply. `finish` is in the protocol's words; tokens default to a quarter of the text."""

    text: str | None
    finish: str | None = None
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int | None = None
    fields: dict = field(default_factory=dict)  # more keys for OpenAI's message, such as refusal
    logprobs: list | None = None  # OpenAI's `logprobs.content`


@dataclass
class Raw:
    status: int
    body: object  # text is sent as it is, and anything else as JSON
    headers: dict = field(default_factory=dict)


def error(status, message="scripted error", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


HANG = object()
RESET = object()
HTML = Raw(
    200, "<!doctype html><html><body>Sign in to the network</body></html>", {"Content-Type": "text/html"}
)
EMPTY = Raw(200, {"choices": [], "content": []})


def embedding(text, size=64):
    """Counts of hashed words, so that texts with words in common lie close."""
    vector = [0.0] * size
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % size] += 1
    return vector


def _body(request, say):
    read = len(request.text) // 4 + 1 if say.input_tokens is None else say.input_tokens
    written = len(say.text or "") // 4 + 1 if say.output_tokens is None else say.output_tokens
    if "input" in request.body:
        data = [{"index": n, "embedding": embedding(text)} for n, text in enumerate(request.body["input"])]
        return {"data": data, "usage": {"prompt_tokens": sum(len(t) // 4 + 1 for t in request.body["input"])}}
    if request.anthropic:
        usage = {"input_tokens": read - say.cached_tokens, "cache_read_input_tokens": say.cached_tokens}
        return {
            "id": f"msg_{request.number}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [{"type": "text", "text": say.text}],
            "stop_reason": say.finish or "end_turn",
            "usage": {**usage, "output_tokens": written},
        }
    message = {"role": "assistant", "content": say.text, **say.fields}
    choice = {"index": 0, "message": message, "finish_reason": say.finish or "stop"}
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 0,
        "model": request.model,
        "choices": [choice | ({"logprobs": {"content": say.logprobs}} if say.logprobs else {})],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
        },
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request, reply = self.server.answer(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        if reply is HANG or reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        if not isinstance(reply, Raw):
            reply = Raw(200, _body(request, reply if isinstance(reply, Say) else Say(reply)))
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`url` serves both protocols. `requests` is all that arrived, and `peak` the most at one time."""

    request_queue_size = 256

    def __init__(self, script="Evidence: it is there.\nVerdict: met", delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.delay = script, delay
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.peak, self._open = [], 0, 0
        self._lock, self._closed, self._errors = threading.Lock(), threading.Event(), []

    def answer(self, path, headers, body):
        with self._lock:
            request = Request(len(self.requests), path, headers, body, time.monotonic())
            self.requests.append(request)
            self._open += 1
            self.peak = max(self.peak, self._open)
        try:
            reply = self.script(request) if callable(self.script) else self.script
        except BaseException as failure:  # pytest.fail raises no Exception
            self._errors.append(failure)
            reply = error(401, f"the test's script raised {failure!r}")
        if self.delay or reply is HANG:
            self._closed.wait(None if reply is HANG else self.delay)
        with self._lock:
            self._open -= 1
        return request, reply

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *failure):
        self._closed.set()
        self.shutdown()
        self.server_close()
        if self._errors:
            raise self._errors[0]
