"""An audit's finished units of work, in one SQLite file that is also the lock on its folder.

SQLite's locks end with the process that took them, and forked data loaders do not inherit them.
"""

import os
import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from claimforge.evidence import codecs, layout

PART = 64 * layout.MIB  # SQLite refuses a value above 1 GB


class Journal:
    """Holds the lock from construction until `close` or `delete`. Raises sqlite3.Error."""

    def __init__(self, folder: Path, identity: str) -> None:
        self._folder, self._identity = folder, identity
        self._turn = threading.Lock()
        self._db = sqlite3.connect(folder / layout.PROGRESS[0], timeout=0.25, check_same_thread=False)
        try:
            self._db.executescript(
                """
                PRAGMA trusted_schema = OFF;
                BEGIN EXCLUSIVE;
                PRAGMA locking_mode = EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS units (
                    identity TEXT, key TEXT, part INTEGER, content BLOB, PRIMARY KEY (identity, key, part)
                );
                COMMIT;
                """
            )
        except BaseException:
            self.close()
            raise

    def identities(self) -> set[str]:
        """The audits that have progress here."""
        with self._turn:
            return {identity for (identity,) in self._db.execute("SELECT DISTINCT identity FROM units")}

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        query = "SELECT content FROM units WHERE identity = ? AND key = ? ORDER BY part"
        with self._turn:
            parts = [content for (content,) in self._db.execute(query, (self._identity, key))]
        return codecs.decode_tensors(layout.PROGRESS[0], b"".join(parts)) if parts else None

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        content = memoryview(codecs.encode_tensors(dict(arrays)))
        parts = [(self._identity, key, at, content[at : at + PART]) for at in range(0, len(content), PART)]
        with self._turn, self._db:
            self._db.execute("DELETE FROM units WHERE identity = ? AND key = ?", (self._identity, key))
            self._db.executemany("INSERT INTO units VALUES (?, ?, ?, ?)", parts)

    def forget(self) -> None:
        """Drops the progress that was saved under this identity."""
        with self._turn, self._db:
            self._db.execute("DELETE FROM units WHERE identity = ?", (self._identity,))

    def close(self) -> None:
        self._db.close()

    def delete(self) -> None:
        if os.name == "nt":  # Windows cannot delete an open file; elsewhere the lock is held to the end
            self.close()
        for name in reversed(layout.PROGRESS):
            (self._folder / name).unlink(missing_ok=True)
        self.close()
