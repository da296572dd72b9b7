"""Crawls each URL at most once a week: crawler.py [REDIS_URL]"""

import itertools
import sys
from datetime import timedelta

import redis

import rustbloom

LINKS = {"/": ["/a", "/b"], "/a": ["/", "/b", "/c"], "/b": ["/a"], "/c": []}


def due(crawled: rustbloom.Filter, urls: list[str]) -> list[str]:
    """Marks the URLs as crawled, and returns those that were not."""
    # If a link refreshed it, a page that is linked to every day would never come due again.
    return list(itertools.compress(urls, crawled.add_many(urls, refresh=False)))


def main(url: str = "redis://127.0.0.1:6379") -> None:
    crawled = rustbloom.Filter(redis.Redis.from_url(url), "crawled")
    crawled.create(1_000_000, 0.0001, window=timedelta(weeks=1))
    queue = due(crawled, ["/"])
    for page in queue:
        print("fetch", page)
        queue += due(crawled, LINKS[page])


if __name__ == "__main__":
    main(*sys.argv[1:])
