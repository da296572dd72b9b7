"""A weekly crawl that loses no page when it is cut off: crawler.py [REDIS_URL]"""

import sys
from datetime import timedelta

import rustbloom

LINKS = {"/": ["/a", "/b"], "/a": ["/", "/b", "/c"], "/b": ["/a"], "/c": []}


def main(url: str = "redis://127.0.0.1:6379") -> None:
    crawled = rustbloom.Filter.from_url(url, "crawled")
    crawled.create(1_000_000, 0.0001, revisit=timedelta(weeks=1))
    queue: list[str] = []
    queued: set[str] = set()

    def enqueue(links: list[str]) -> None:
        for link, is_crawled in zip(links, crawled.contains_many(links), strict=True):
            if not is_crawled and link not in queued:
                queue.append(link)
                queued.add(link)

    enqueue(["/"])
    for page in queue:
        print("fetch", page)
        enqueue(LINKS[page])
    # Only now: a page that was marked earlier would hide its links if the queue were lost.
    crawled.add_many(queue)


if __name__ == "__main__":
    main(*sys.argv[1:])
