"""The fingerprints of one crawl, kept on disk until the crawl has finished."""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from rustbloom._items import ITEMS_MAX

# A file is only ever used after a clean close, so it needs no journal, and takes one transaction.
SETUP = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -2048;
CREATE TABLE IF NOT EXISTS marks (fingerprint BLOB PRIMARY KEY, time REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS crawl (started REAL);
BEGIN;
"""


class Marks:
    """A mark must not outlive the queued request that it stands for.

    Scrapy saves its queue only in a `JOBDIR`, and only when it closes cleanly. So the marks have
    another file name while the crawler runs, and a file that is left under that name is dropped.
    """

    def __init__(self, job_dir: str | None, lifetime_s: float) -> None:
        """Marks expire, so that pages come due for a spider that never closes."""
        self.lifetime_s = lifetime_s
        self.running = Path(job_dir, "rustbloom.running") if job_dir else None
        if self.running:
            self.running.unlink(missing_ok=True)
            if (paused := self.running.with_suffix(".paused")).exists():
                paused.rename(self.running)
        # Without a name, SQLite makes a temporary file that goes with the process.
        self.database = sqlite3.connect(self.running or "", isolation_level=None)
        self.database.executescript(SETUP)
        self.database.execute(
            "INSERT OR IGNORE INTO crawl (rowid, started) VALUES (1, ?)", [time.time()]
        )

    def __contains__(self, fingerprint: bytes) -> bool:
        query = "SELECT 1 FROM marks WHERE fingerprint = ? AND time > ?"
        return self.database.execute(query, [fingerprint, self.horizon()]).fetchone() is not None

    def add(self, fingerprint: bytes) -> None:
        self.database.execute("REPLACE INTO marks VALUES (?, ?)", [fingerprint, time.time()])

    def horizon(self) -> float:
        """Marks from before this time have expired."""
        return time.time() - self.lifetime_s

    def age_s(self) -> float:
        """Since the crawl began, pauses included."""
        [started] = self.database.execute("SELECT started FROM crawl").fetchone()
        return max(0.0, time.time() - float(started))

    def batches(self) -> Iterator[list[bytes]]:
        rows = self.database.execute(
            "SELECT fingerprint FROM marks WHERE time > ?", [self.horizon()]
        )
        while batch := rows.fetchmany(ITEMS_MAX):
            yield [fingerprint for (fingerprint,) in batch]

    def pause(self) -> None:
        """Keeps the marks for the run that resumes the job."""
        if self.running:
            self.database.commit()
            self.database.close()
            self.running.replace(self.running.with_suffix(".paused"))

    def close(self) -> None:
        """Drops the marks, unless they were paused."""
        self.database.close()
        if self.running:
            self.running.unlink(missing_ok=True)
