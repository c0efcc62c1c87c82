"""A file of summaries in ONLYIF_HOME, which makes reports quick. Deleting it loses nothing."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from onlyif.errors import Unavailable
from onlyif.flow.calls import digest
from onlyif.ledger.periods import Period
from onlyif.ledger.summaries import CallSummary, Route, Summary
from onlyif.settings import Settings
from onlyif.store.cipher import Cipher
from onlyif.store.places import make_folder, on_disk

# Raise it when a summary's fields or their meanings change. Each index is then built anew.
LAYOUT = 1
_TABLES = """
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS summaries (
        key TEXT PRIMARY KEY, name TEXT, version TEXT, expires REAL, first REAL, last REAL, summary BLOB
    );
    CREATE INDEX IF NOT EXISTS by_name ON summaries (name, key);
    CREATE INDEX IF NOT EXISTS by_expiry ON summaries (expires);
    CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, calls BLOB);
    CREATE TABLE IF NOT EXISTS routes (key TEXT PRIMARY KEY, route BLOB);
    CREATE TABLE IF NOT EXISTS progress (covers_from REAL, read_at REAL);
"""
SUMMARY = TypeAdapter(Summary)
_CALLS = TypeAdapter(list[CallSummary])


@dataclass(frozen=True)
class Indexed:
    # From `key_of`. The record of an erased conversation has the same, and so takes its summary's place.
    key: str
    summary: Summary
    # What Temporal's list showed of it; and when to read it again, although the list shows no change.
    version: str | None = None
    expires: float | None = None


@dataclass(frozen=True)
class Progress:
    """It has every conversation that was active between these two times."""

    covers_from: float
    read_at: float


def key_of(origin: str) -> str:
    return digest(origin, length=32)


class Index:
    """One task queue's. Every method blocks. With an encryption key, its content is encrypted."""

    def __init__(self, settings: Settings, namespace: str) -> None:
        self._cipher = Cipher(settings.encryption_keys)
        self._whose = digest(namespace, settings.task_queue)
        self._file = _folder(settings) / f"{self._whose}-{digest(LAYOUT, self._cipher.ids[:1])}.db"

    def progress(self) -> Progress | None:
        with self._opened() as database:
            row = database.execute("SELECT covers_from, read_at FROM progress").fetchone()
        return Progress(*row) if row else None

    def note_progress(self, progress: Progress) -> None:
        with self._opened() as database:
            database.execute("DELETE FROM progress")
            database.execute("INSERT INTO progress VALUES (?, ?)", (progress.covers_from, progress.read_at))

    def outdated(self, versions: dict[str, str | None], now: float) -> list[str]:
        """Those of these ids that it does not have in that version."""
        query = "SELECT 1 FROM summaries WHERE name = ? AND version = ? AND (expires IS NULL OR expires > ?)"
        with self._opened() as database:
            return [
                id
                for id, version in versions.items()
                if not database.execute(query, (self._name(id), version, now)).fetchone()
            ]

    def expired(self, now: float) -> dict[str, str | None]:
        """The version of each id that is due to be read again."""
        with self._opened() as database:
            rows = database.execute("SELECT summary, version FROM summaries WHERE expires <= ?", (now,))
            return {self._summary(sealed).id or "": version for sealed, version in rows}

    def erased_keys(self) -> set[str]:
        with self._opened() as database:
            return {key for (key,) in database.execute("SELECT key FROM summaries WHERE name IS NULL")}

    def replace(self, ids: Iterable[str], entries: Iterable[Indexed]) -> None:
        """Drop what it has of these ids, and add the entries. Nothing replaces an erased one's record."""
        with self._opened() as database:
            for name in map(self._name, ids):
                rows = database.execute("SELECT key FROM summaries WHERE name = ?", (name,)).fetchall()
                for (key,) in rows:
                    _drop(database, key)
            for entry in entries:
                if entry.summary.id is None:
                    _drop(database, entry.key)
                self._add(database, entry)

    def _add(self, database: sqlite3.Connection, entry: Indexed) -> None:
        summary, seal = entry.summary, self._cipher.seal
        name = None if summary.id is None else self._name(summary.id)
        # Missing turns may have been in any period.
        times = [0, float("inf")] if summary.is_incomplete else summary.times() or [0]
        main = SUMMARY.dump_json(replace(summary, calls=[], routes={}), exclude_defaults=True)
        database.execute(
            "INSERT OR IGNORE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?)",
            (entry.key, name, entry.version, entry.expires, min(times), max(times), seal(main)),
        )
        calls = _CALLS.dump_json(summary.calls, exclude_defaults=True)
        database.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", (entry.key, seal(calls)))
        database.executemany(
            "INSERT OR IGNORE INTO routes VALUES (?, ?)",
            [(key, seal(json.dumps(route).encode())) for key, route in summary.routes.items()],
        )

    def summaries(self, period: Period, with_calls: bool = False) -> Iterator[Summary]:
        """Those that may have a turn in the period. Each is decoded when its turn comes, to save memory."""
        columns = "summary, calls FROM summaries JOIN calls USING (key)"
        query = f"SELECT {columns if with_calls else 'summary, NULL FROM summaries'}"
        with self._opened() as database:
            rows = database.execute(f"{query} WHERE last >= ? AND first < ?", period.timestamps()).fetchall()
        for sealed, calls in rows:
            summary = self._summary(sealed)
            if calls:
                summary.calls = _CALLS.validate_json(self._cipher.open(calls))
            yield summary

    def named(self, ids: Iterable[str]) -> list[Summary]:
        with self._opened() as database:
            return [
                self._summary(sealed)
                for name in map(self._name, ids)
                for (sealed,) in database.execute("SELECT summary FROM summaries WHERE name = ?", (name,))
            ]

    def route(self, key: str) -> Route:
        with self._opened() as database:
            row = database.execute("SELECT route FROM routes WHERE key = ?", (key,)).fetchone()
        # There is no row if the index was deleted a moment ago.
        path, stopped_at = json.loads(self._cipher.open(row[0])) if row else ([], None)
        return [tuple(branch) for branch in path], stopped_at

    def delete(self) -> None:
        with on_disk(f"The index in {self._file.parent}"):
            for file in self._file.parent.glob(f"{self._whose}-*"):
                file.unlink(missing_ok=True)

    def _name(self, id: str) -> str:
        return self._cipher.digest(id.encode())[:32]

    def _summary(self, sealed: bytes) -> Summary:
        return SUMMARY.validate_json(self._cipher.open(sealed))

    def _opened(self) -> AbstractContextManager[sqlite3.Connection]:
        if not self._file.exists():
            with on_disk(f"The index in {self._file.parent}"):
                # Those of earlier layouts and keys.
                for file in self._file.parent.glob(f"{self._whose}-*.db"):
                    if file != self._file:
                        file.unlink(missing_ok=True)
                self._file.touch(mode=0o600)
        return _transaction(self._file)


def forget(settings: Settings, key: str) -> None:
    """Take an erased conversation out of every index in this home. One that cannot be edited is deleted."""
    for file in _folder(settings).glob("*.db"):
        with suppress(Unavailable):
            with _transaction(file) as database:
                _drop(database, key)
            continue
        with on_disk(f"The index {file}"):
            file.unlink(missing_ok=True)


def _folder(settings: Settings) -> Path:
    """Where the home is read-only, as it may be in a container, the index lasts as long as the process."""
    with suppress(OSError):
        make_folder(folder := settings.home / "index")
        if os.access(folder, os.W_OK):
            return folder
    with on_disk("A temporary folder for the index"):
        return Path(_temporary_folder().name)


@cache
def _temporary_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="onlyif-index-")


def _drop(database: sqlite3.Connection, key: str) -> None:
    database.execute("DELETE FROM summaries WHERE key = ?", (key,))
    database.execute("DELETE FROM calls WHERE key = ?", (key,))


@contextmanager
def _transaction(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level="IMMEDIATE")) as database, database:
            database.executescript(_TABLES)
            yield database
    except sqlite3.Error as error:
        raise Unavailable(
            f"The index {file} cannot be used: {error}. Check the disk's free space, "
            "or build it anew with `report --rebuild`."
        ) from None
