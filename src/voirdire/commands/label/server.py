"""The labelling page's server. It answers this machine's own browser, and no other site's pages."""

import json
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from voirdire.commands.label.session import Session
from voirdire.errors import InputError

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
    place: int = -1
    label: str = ""


class LabelServer(ThreadingHTTPServer):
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
            state = session.state()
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
