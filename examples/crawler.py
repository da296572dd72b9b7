"""Crawls each URL at most once a week: crawler.py [REDIS_URL]"""

import sys

import redis

WEEK_S = 7 * 24 * 3600
LINKS = {"/": ["/a", "/b"], "/a": ["/", "/b", "/c"], "/b": ["/a"], "/c": []}


def due(client: redis.Redis, urls: list[str]) -> list[str]:
    """Marks the URLs as crawled, and returns those that were not."""
    sizing = ["CAPACITY", 1_000_000, "ERROR", 0.0001, "WINDOW", WEEK_S]
    # Without NOREFRESH, a page that is linked to every day would never come due again.
    insert = ["BF.INSERT", "crawled", *sizing, "NOREFRESH", "ITEMS", *urls]
    answers = client.execute_command(*insert)
    return [url for url, is_new in zip(urls, answers, strict=True) if is_new]


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url)
    queue = due(client, ["/"])
    for page in queue:
        print("fetch", page)
        queue += due(client, LINKS[page]) if LINKS[page] else []


if __name__ == "__main__":
    main(*sys.argv[1:])
