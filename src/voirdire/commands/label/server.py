"""The labelling page's server."""

import json
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, Literal
from urllib.parse import parse_qs

from pydantic import BaseModel, ValidationError

from voirdire.commands.label.card import page_state
from voirdire.commands.label.session import Session, StaleAnswerError
from voirdire.errors import InputError
from voirdire.report import rendering

_LOOPBACK = "127.0.0.1"
_TOKEN_HEADER = "X-Voirdire-Token"
_LONGEST_BODY = 4096
# Each path's file and type, and the renderer's share of it.
_FILES = {
    "/": ("index.html", "text/html", ""),
    "/page.css": ("page.css", "text/css", rendering.STYLE),
    "/page.js": ("page.js", "text/javascript", rendering.SCRIPT),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
        "trusted-types rendered"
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
    was: str | None = None  # the row's answer as the page showed it: "" for a skip
    stay: bool = False  # reply with this row, and not with the next one to label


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
        path, _, query = self.path.partition("?")
        if self._refused(needs_token=path == "/state"):
            return
        if path == "/state":
            place = parse_qs(query).get("place", [""])[0]
            self._act(None, int(place) if place.isdecimal() and len(place) < 10 else None)
        elif path in _FILES:
            name, kind, shared = _FILES[path]
            text = (files(__package__) / "page" / name).read_text(encoding="utf-8")
            self._send(HTTPStatus.OK, kind, text.replace("{{token}}", self.server.token) + shared)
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
                self._act(action, action.place if action.stay else None)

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

    def _act(self, action: _Action | None, place: int | None) -> None:
        session = self.server.session
        try:
            match action:
                case _Action(action="label"):
                    session.answer(action.place, action.label, action.was)
                case _Action(action="skip"):
                    session.answer(action.place, None, action.was)
                case _Action(action="undo"):
                    session.undo(action.place, action.was)
                case _Action(action="reopen"):
                    session.reopen_skipped()
            state = page_state(session, place)
        except InputError as error:
            is_stale = isinstance(error, StaleAnswerError)
            self._fail(HTTPStatus.CONFLICT if is_stale else HTTPStatus.BAD_REQUEST, str(error))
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
