"""A blocklist with an allow-list, in one key: blocklist.py [REDIS_URL]"""

import sys

import redis

import rustbloom


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url)
    # Loaded under another name, so that readers never see half a list.
    draft = rustbloom.Filter(client, "blocked:next")
    draft.delete()
    draft.create(100_000, match="address")
    draft.add_many(f"bad-{number}.example" for number in range(100_000))
    draft.add("192.0.2.0/24")
    draft.add_exception("help.bad-7.example")
    client.rename("blocked:next", "blocked")

    blocked = rustbloom.Filter(client, "blocked")
    for address in ["https://www.bad-7.example/a", "192.0.2.7", "ann@help.bad-7.example"]:
        print(address, "is blocked" if address in blocked else "is allowed")


if __name__ == "__main__":
    main(*sys.argv[1:])
