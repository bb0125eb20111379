"""The labelling page: what it is shown of a case, and its server."""

import json
import secrets
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from voirdire.commands.label.session import Session
from voirdire.errors import InputError
from voirdire.report.words import printable
from voirdire.table.chat import messages_of, render
from voirdire.table.scale import Scale
from voirdire.table.schema import OVERALL

# Each choice: the label, its button, and the keys that pick it.
_BINARY = [("met", "Met", "ym1"), ("unmet", "Unmet", "nu0")]
_PAIR = [
    ("a>>b", "A by far", "1"),
    ("a", "A", "2a"),
    ("tie", "Tie", "3t"),
    ("b", "B", "4b"),
    ("b>>a", "B by far", "5"),
]


def page_state(session: Session) -> dict[str, Any]:
    """Return the body of `/state`, which is all that the page is told. Its keys are public."""
    progress, sample = session.progress(), session.sample
    index = progress.next_index
    return {
        "annotator": session.annotator,
        "file": session.label_file.path.name,
        "budget": session.budget,
        "labelled": progress.labelled,
        "skipped": progress.skipped,
        "last": progress.last_index,
        "place": index,
        "card": None if index is None else card(sample.row(index), sample.is_swapped(index)),
    }


def card(row: Mapping[str, Any], is_swapped: bool) -> dict[str, Any]:
    """Return what an annotator sees of a case. It is built from named columns, so nothing else slips in."""
    scale = Scale.parse(row["scale"])
    choices = _choices(scale)
    question, criterion = _question(scale, row["criterion"])
    return {
        "sections": _sections(row, scale, is_swapped),
        "question": question,
        "criterion": printable(criterion),
        "choices": [{"label": label, "text": text, "keys": list(keys)} for label, text, keys in choices],
        "range": None if choices else [scale.low, scale.high],
    }


def _choices(scale: Scale) -> list[tuple[str, str, str]]:
    """Return the answers and their keys; none for a scale whose scores must be typed."""
    if scale.kind != "numeric":
        return _BINARY if scale.kind == "binary" else _PAIR
    whole = scale.low == int(scale.low) and scale.high == int(scale.high)
    if not whole or scale.low < 0 or scale.high - scale.low < 2 or scale.high > (10 if scale.low else 9):
        return []
    return [(str(score), str(score), str(score % 10)) for score in range(int(scale.low), int(scale.high) + 1)]


def _question(scale: Scale, criterion: str | None) -> tuple[str, str]:
    """Return a small lead-in, and the line that is to be answered."""
    score_range = f"From {scale.low:g} to {scale.high:g}"
    specific, general = {
        "binary": ("Is this true of the response?", "Is the response acceptable?"),
        "pair": ("Which response is better on this?", "Which response is better?"),
        "numeric": (
            f"{score_range}, how does the response do on this?",
            f"{score_range}, how good is the response?",
        ),
    }[scale.kind]
    return (specific, criterion) if criterion and criterion != OVERALL else ("Overall", general)


def _sections(row: Mapping[str, Any], scale: Scale, is_swapped: bool) -> list[dict[str, Any]]:
    first, second = ("response_b", "response_a") if is_swapped else ("response_a", "response_b")
    shown = [("Prompt", row["prompt"], False) if row["prompt"] else ("Item", row["item"], False)]
    if scale.kind == "pair":
        shown += [("Response A", row[first], True), ("Response B", row[second], True)]
    else:
        shown.append(("Response", row["response"], False))
    if row["reference"]:
        shown.append(("Reference answer", row["reference"], False))
    return [{"title": title, "side": side, "turns": _turns(cell)} for title, cell, side in shown]


def _turns(cell: str | None) -> list[dict[str, str]]:
    messages = messages_of(cell)
    if messages is None:
        return [{"role": "", "text": printable(render(cell))}]
    return [_turn(message) for message in messages]


def _turn(message: Mapping[str, Any]) -> dict[str, str]:
    role = str(message["role"])
    text = render(json.dumps([message])).removeprefix(f"[{role}]\n")
    return {"role": printable(role), "text": printable(text)}


_LOOPBACK = "127.0.0.1"
_TOKEN_HEADER = "X-Voirdire-Token"
_LONGEST_BODY = 4096
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Action(BaseModel, extra="forbid", strict=True):
    action: Literal["label", "skip", "undo", "reopen"]
    place: int = -1  # the row's index in the sample
    label: str = ""


class LabelServer(ThreadingHTTPServer):
    """Serves the page to this machine's own browser, and to no other site's pages."""

    def __init__(self, session: Session, port: int) -> None:
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise InputError(
                f"Port {port} cannot be used ({error.strerror}). --port 0 picks a free one."
            ) from error
        self.session = session
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://{_LOOPBACK}:{self.server_port}/"
        self.hosts = {f"{name}:{self.server_port}" for name in (_LOOPBACK, "localhost")}


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def do_GET(self) -> None:
        if self._refused(needs_token=self.path == "/state"):
            return
        path = self.path.partition("?")[0]
        if self.path == "/state":
            self._act(None)
        elif path in _FILES:
            name, kind = _FILES[path]
            text = (files(__package__) / "page" / name).read_text(encoding="utf-8")
            self._send(HTTPStatus.OK, kind, text.replace("{{token}}", self.server.token))
        else:
            self._fail(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        if self._refused(needs_token=True):
            return
        length = self.headers.get("Content-Length", "")
        if self.path != "/state":
            self._fail(HTTPStatus.NOT_FOUND, "There is no such page.")
        elif not length.isdecimal() or int(length) > _LONGEST_BODY:
            self._fail(HTTPStatus.BAD_REQUEST, "The request is too long, or gives no length.")
        else:
            try:
                action = _Action.model_validate_json(self.rfile.read(int(length)))
            except ValidationError:
                self._fail(HTTPStatus.BAD_REQUEST, "The request is not one that the page sends.")
            else:
                self._act(action)

    def _refused(self, *, needs_token: bool) -> bool:
        # Checking the host stops a site that has pointed its own name at this machine.
        host = self.headers.get("Host")
        token = self.headers.get(_TOKEN_HEADER, "").encode()
        if host not in self.server.hosts or self.headers.get("Origin") not in (None, f"http://{host}"):
            self._fail(HTTPStatus.FORBIDDEN, f"Only the page at {self.server.url} may ask.")
        elif needs_token and not secrets.compare_digest(token, self.server.token.encode()):
            self._fail(HTTPStatus.FORBIDDEN, "This page is from an earlier run. Reload it.")
        else:
            return False
        return True

    def _act(self, action: _Action | None) -> None:
        session = self.server.session
        try:
            match action:
                case _Action(action="label"):
                    session.answer(action.place, action.label)
                case _Action(action="skip"):
                    session.answer(action.place, None)
                case _Action(action="undo"):
                    session.undo(action.place)
                case _Action(action="reopen"):
                    session.reopen_skipped()
            state = page_state(session)
        except InputError as error:
            self._fail(HTTPStatus.BAD_REQUEST, str(error))
        else:
            self._send(HTTPStatus.OK, "application/json", json.dumps(state))

    def _fail(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "application/json", json.dumps({"error": message}))

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": f"{kind}; charset=utf-8"}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        try:
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.close_connection = True  # the tab was closed, and its label is already on disk

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each key press would bury the address of the page."""
