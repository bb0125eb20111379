"""The SQLite file that keeps each answer under its call's key, so that nothing is paid for twice."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.llm.calls import Reply
from voirdire.llm.logprobs import Token
from voirdire.spelling import option

# A store at version N has had the first N of these. Add to the end; never change one that was released.
MIGRATIONS = (
    (
        "CREATE TABLE calls "
        "(key TEXT PRIMARY KEY, source TEXT NOT NULL, reply TEXT NOT NULL, time REAL NOT NULL)",
    ),
    (
        "CREATE TABLE batches (mark TEXT PRIMARY KEY, id TEXT, size INTEGER NOT NULL, "
        "changes TEXT NOT NULL, time REAL NOT NULL)",
        "CREATE TABLE batch_calls (key TEXT PRIMARY KEY, mark TEXT NOT NULL) WITHOUT ROWID",
    ),
)
_APPLICATION_ID = int.from_bytes(b"voir")
_LOCK_SECONDS = 30


class StoreError(InputError):
    """The store cannot be used. Nothing in it was changed."""


class Store:
    """Replies by call key. With no path, it lasts for the run. It holds no prompt."""

    def __init__(self, path: Path | None) -> None:
        self.path = None if path is None else Path(path).absolute()
        self._name = "the call store" if path is None else str(path)
        self._db: sqlite3.Connection | None = None

    def get(self, keys: Sequence[str]) -> dict[str, Reply]:
        query = "SELECT key, reply FROM calls WHERE key IN (SELECT value FROM json_each(?))"
        with self._explaining():
            return {key: _parsed(text) for key, text in self._rows(query, json.dumps(keys))} if keys else {}

    def knows(self, source: str) -> bool:
        """Whether any call to that model is kept."""
        with self._explaining():
            return bool(self._rows("SELECT 1 FROM calls WHERE source = ? LIMIT 1", source))

    def batch_ids(self, keys: Sequence[str]) -> dict[str, str | None]:
        """Return, for those calls that went into a batch, the provider's id for it if that was recorded."""
        query = (
            "SELECT key, id FROM batch_calls JOIN batches USING (mark) "
            "WHERE key IN (SELECT value FROM json_each(?))"
        )
        with self._explaining():
            return dict(self._rows(query, json.dumps(keys)))

    def prepare(self) -> None:
        """Create the store and prove that it takes writes, before any call is paid for."""
        with self.transaction():
            pass

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explaining(), self._open() as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def put(self, source: str, replies: dict[str, Reply]) -> dict[str, Reply]:
        """Commit `replies`, and return what is now kept: where another process came first, its reply."""
        rows = [
            (key, source, json.dumps({k: v for k, v in vars(reply).items() if v or v == 0.0}), time.time())
            for key, reply in replies.items()
        ]
        with self.transaction() as db:
            added = db.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?)", rows).rowcount
        return replies if added == len(rows) else self.get(list(replies))

    def close(self) -> None:
        if self._db is not None:
            with suppress(sqlite3.Error):
                self._db.close()
            self._db = None

    def _rows(self, query: str, value: str) -> list[Any]:
        """Reading does not create the store."""
        exists = self._db or (self.path and self.path.exists())
        return self._open().execute(query, (value,)).fetchall() if exists else []

    def _open(self) -> sqlite3.Connection:
        if self._db is None:
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            db = sqlite3.connect(
                self.path or ":memory:", timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._migrate(db)
            except BaseException:
                db.close()
                raise
            self._db = db
        return self._db

    def _migrate(self, db: sqlite3.Connection) -> None:
        if self._version(db) < len(MIGRATIONS):
            _use_write_ahead_log(db)
            with db:
                db.execute("BEGIN IMMEDIATE")
                # Read again under the lock, since another process may have done it meanwhile.
                for migration in MIGRATIONS[self._version(db) :]:
                    for statement in migration:
                        db.execute(statement)
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        # With the log, a commit outlives a killed process without waiting for the disk.
        db.execute("PRAGMA synchronous = NORMAL")

    def _version(self, db: sqlite3.Connection) -> int:
        owner, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != _APPLICATION_ID and (owner or version or tables):
            raise StoreError(
                f"{self._name}: is another program's database. Choose another path with {option('store')}."
            )
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self._name}: this store was written by a newer voirdire (version {version}; this one "
                f"reads {len(MIGRATIONS)}). Upgrade voirdire, or choose another path with {option('store')}."
            )
        return int(version)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                cause, fix = "is locked by another process", "Wait for it"
            elif isinstance(error, OSError) or code.startswith(
                ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
            ):
                cause, fix = "cannot be written", "Free some disk space, check the path and its permissions"
            else:
                cause, fix = "is damaged, or is not a store", "Move it aside"
            raise StoreError(
                f"{self._name}: the call store {cause} ({getattr(error, 'strerror', None) or error}). "
                f"What it holds is untouched. {fix}, or choose another path with {option('store')}."
            ) from error


def _parsed(text: str) -> Reply:
    try:
        fields = json.loads(text)
        logprobs = tuple(Token(*token) for token in fields.get("logprobs", ()))
        return Reply(**{**fields, "notes": tuple(fields.get("notes", ())), "logprobs": logprobs})
    except (ValueError, TypeError) as error:
        raise sqlite3.DatabaseError("a reply in it cannot be read") from error


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, and two processes that create one store both want it.
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
