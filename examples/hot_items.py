"""The most viewed pages of the last hour: hot_items.py [REDIS_URL]"""

import random
import sys

import redis


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url, decode_responses=True)
    client.delete("hot")
    client.execute_command("TOPK.RESERVE", "hot", 3, "WINDOW", 3600)

    ranks = range(1, 10_001)
    views = random.Random(1).choices(ranks, [1 / rank for rank in ranks], k=100_000)
    for start in range(0, len(views), 1000):
        pages = [f"/page/{rank}" for rank in views[start : start + 1000]]
        client.execute_command("TOPK.ADD", "hot", *pages)

    reply = client.execute_command("TOPK.LIST", "hot", "WITHCOUNT")
    for page, count in zip(reply[::2], reply[1::2], strict=True):
        print(page, count)


if __name__ == "__main__":
    main(*sys.argv[1:])
