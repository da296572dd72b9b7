"""Dedupes, sorts and finds the unique ones among 7-digit numbers: exact_bitmap.py [REDIS_URL]"""

import sys

import redis

CALLS = [5550199, 5550100, 5550199, 2120000, 5550100, 9990001, 5550199]


def main(url: str = "redis://127.0.0.1:6379") -> None:
    client = redis.Redis.from_url(url)
    client.delete("seen", "calls")
    for number in CALLS:
        client.setbit("seen", number, 1)
        # Two bits for each number count 0, 1, 2 and "more".
        client.bitfield("calls", default_overflow="SAT").incrby("u2", f"#{number}", 1).execute()

    bitmap: bytes = client.execute_command("GET", "seen")
    used = [(index, byte) for index, byte in enumerate(bitmap) if byte]
    numbers = [8 * index + bit for index, byte in used for bit in range(8) if byte << bit & 0x80]
    print("sorted:", *numbers)
    counts = [client.bitfield("calls").get("u2", f"#{number}").execute() for number in numbers]
    print("once:", *(number for number, [count] in zip(numbers, counts, strict=True) if count == 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
