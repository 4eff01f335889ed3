"""A temporary SQLite table that deduplicates and sorts file checksums in constant memory."""

import sqlite3
from collections.abc import Iterable, Iterator


class ChecksumIndex:
    """Maps blob locations to SHA-256 checksums. SQLite deletes the file on `close`."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("")
        self._connection.execute("CREATE TABLE files (location TEXT PRIMARY KEY, sha256 TEXT)")

    def add_checksums(self, checksums: Iterable[tuple[str, str]]) -> None:
        """Insert (location, sha256) pairs. The last pair for a location wins."""
        self._connection.executemany("REPLACE INTO files VALUES (?, ?)", checksums)

    def iterate_checksums(self) -> Iterator[tuple[str, str]]:
        """Return an iterator over the (location, sha256) pairs, ordered by location."""
        return self._connection.execute("SELECT location, sha256 FROM files ORDER BY location")

    def close(self) -> None:
        self._connection.close()
