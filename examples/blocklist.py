"""A blocklist in a filter, and an exact list of its known mistakes: blocklist.py [REDIS_URL]"""

import sys

import redis


def is_blocked(client: redis.Redis, host: str) -> bool:
    is_listed = client.execute_command("BF.EXISTS", "blocked", host)
    return bool(is_listed) and not client.sismember("allowed", host)


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url)
    feed = "\n".join(f"bad-{number}.example" for number in range(100_000))
    # Loaded under another name, so that readers never see half a list.
    client.delete("blocked:next")
    client.execute_command("BF.RESERVE", "blocked:next", 0.001, 100_000)
    client.execute_command("BF.BULKADD", "blocked:next", "LINES", feed)
    client.rename("blocked:next", "blocked")

    # Hosts that matter are checked in advance. The few that the filter gets wrong are allowed.
    partners = [f"partner-{number}.example" for number in range(10_000)]
    answers = client.execute_command("BF.BULKEXISTS", "blocked", "LINES", "\n".join(partners))
    for host, answer in zip(partners, answers.decode(), strict=True):
        if answer == "1":
            client.sadd("allowed", host)

    print("bad host blocked:", is_blocked(client, "bad-7.example"))
    print("partners blocked:", sum(is_blocked(client, host) for host in partners))


if __name__ == "__main__":
    main(*sys.argv[1:])
