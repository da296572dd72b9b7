"""Keeps lookups of missing rows away from a database: cache_misses.py [REDIS_URL]"""

import sqlite3
import sys

import redis

import rustbloom


class Users:
    def __init__(self, client: redis.Redis) -> None:
        self.names, self.queries = rustbloom.Filter(client, "users"), 0
        self.database = sqlite3.connect(":memory:")
        self.database.execute("CREATE TABLE users (name TEXT PRIMARY KEY)")
        self.names.delete()
        self.names.create(10_000, 0.001, cuckoo=True)

    def create(self, name: str) -> None:
        # The filter first: a crash in between then costs a query, and never hides a row.
        self.names.add_many([name])
        self.database.execute("INSERT INTO users VALUES (?)", [name])

    def delete(self, name: str) -> None:
        # Only what was added may be deleted from the filter, and the database knows what was.
        if self.database.execute("DELETE FROM users WHERE name = ?", [name]).rowcount:
            self.names.remove_many([name])

    def exists(self, name: str) -> bool:
        if not self.names.contains_many([name])[0]:
            return False
        self.queries += 1
        rows = self.database.execute("SELECT 1 FROM users WHERE name = ?", [name])
        return rows.fetchone() is not None


def main(url: str = "redis://127.0.0.1:6379") -> None:
    users = Users(redis.Redis.from_url(url))
    for number in range(1000):
        users.create(f"user{number}")
    users.delete("user0")
    found = sum(users.exists(f"user{number}") for number in range(10_000))
    print(f"10000 lookups, {found} found, {users.queries} reached the database")


if __name__ == "__main__":
    main(*sys.argv[1:])
