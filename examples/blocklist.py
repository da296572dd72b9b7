"""A blocklist in a filter, and an exact list of its known mistakes: blocklist.py [REDIS_URL]"""

import itertools
import sys

import redis

import rustbloom


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url)
    # Loaded under another name, so that readers never see half a list.
    draft = rustbloom.Filter(client, "blocked:next")
    draft.delete()
    draft.create(100_000, 0.001)
    draft.add_many(f"bad-{number}.example" for number in range(100_000))
    client.rename("blocked:next", "blocked")
    blocked = rustbloom.Filter(client, "blocked")

    # Hosts that matter are checked in advance. The few that the filter gets wrong are allowed.
    partners = [f"partner-{number}.example" for number in range(10_000)]
    for host in itertools.compress(partners, blocked.contains_many(partners)):
        client.sadd("allowed", host)

    def blocked_among(hosts: list[str]) -> list[str]:
        listed = itertools.compress(hosts, blocked.contains_many(hosts))
        return [host for host in listed if not client.sismember("allowed", host)]

    print("bad host blocked:", bool(blocked_among(["bad-7.example"])))
    print("partners blocked:", len(blocked_among(partners)))


if __name__ == "__main__":
    main(*sys.argv[1:])
