"""The most viewed pages of the last hour: hot_items.py [REDIS_URL]"""

import random
import sys
from datetime import timedelta

import redis

import rustbloom


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url, decode_responses=True)
    client.delete("hot")
    rustbloom.TopK(client, "hot").create(3, window=timedelta(hours=1))

    ranks = range(1, 10_001)
    views = random.Random(1).choices(ranks, [1 / rank for rank in ranks], k=100_000)
    for start in range(0, len(views), 1000):
        pages = [f"/page/{rank}" for rank in views[start : start + 1000]]
        client.topk().add("hot", *pages)

    reply = client.topk().list("hot", withcount=True)
    for page, count in zip(reply[::2], reply[1::2], strict=True):
        print(page, count)


if __name__ == "__main__":
    main(*sys.argv[1:])
