"""What many tests do."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import cluster
from harness.server import PEER, ROOT, Server, api_version
from harness.wire import Error, unframe

# `make test-full` runs the tests at the sizes that the docs quote.
FULL = bool(os.environ.get("FULL"))
TOOL = Path(os.environ.get("TOOL") or ROOT / "target/release/rustbloom").resolve()
ABSENT = 10**9
# In 2096, far ahead of the server's clock. Slices of 1,000 seconds begin there.
FUTURE_MS = 4_000_000_000_000

full_only = pytest.mark.skipif(not FULL, reason="takes long: make test-full")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
needs_peer = pytest.mark.skipif(PEER is None, reason="needs PEER=path/to/redisbloom.so")
# Runs a test with each way of moving a slot.
moves = pytest.mark.parametrize(
    "move",
    [
        cluster.move_by_keys,
        pytest.param(
            cluster.move_atomically,
            marks=pytest.mark.skipif(
                not cluster.can_move_atomically(), reason="slots move key by key only"
            ),
        ),
    ],
)


def needs(*version):
    return pytest.mark.skipif(api_version() < version, reason=f"needs the API of Redis {version}")


# For each family: how to create the key k, what to put before and after an item, and how to ask.
FAMILIES = {
    "bloom": ("BF.RESERVE {} 0.01 50", "BF.MADD {}", (), "BF.MEXISTS {}"),
    "cuckoo": ("CF.RESERVE {} 64 EXPANSION 2", "CF.INSERT {} ITEMS", (), "CF.MEXISTS {}"),
    "topk": ("TOPK.RESERVE {} 20 50 4 0.9", "TOPK.ADD {}", (), "TOPK.COUNT {}"),
    "cms": ("CMS.INITBYDIM {} 200 4", "CMS.INCRBY {}", (1,), "CMS.QUERY {}"),
    "tdigest": ("TDIGEST.CREATE {} COMPRESSION 20", "TDIGEST.ADD {}", (), "TDIGEST.CDF {}"),
}


def creation(family, key):
    return FAMILIES[family][0].format(key).split()


SKETCHES = {"topk": "TOPK", "cms": "CMS", "tdigest": "TDIGEST"}


def addition(family, key, numbers):
    _, command, suffix, _ = FAMILIES[family]
    return [*command.format(key).split(), *(word for n in numbers for word in (n, *suffix))]


def answers(server, family, key, numbers):
    return server(*FAMILIES[family][3].format(key).split(), *numbers)


def populate(server, count=300):
    """One key of each family, named after it."""
    for family in FAMILIES:
        server(*creation(family, family))
        server(*addition(family, family, range(count)))


def urls(stop, start=0):
    return (b"https://example.org/page/%d" % number for number in range(start, stop))


def bulk(server, command, key, items):
    """The answers of a bulk command to any number of items."""
    items, replies = iter(items), []
    while batch := list(itertools.islice(items, 200_000)):
        replies.append(server(command, key, "LINES", b"\n".join(batch)))
    return b"".join(replies)


def rate(server, family, key, probes=300_000):
    hits = bulk(server, f"{family}.BULKEXISTS", key, urls(ABSENT + probes, ABSENT)).count(b"1")
    return hits / probes


def logged(server):
    """The commands in its AOF, but for those that the server adds."""
    data = b"".join(path.read_bytes() for path in sorted(server.folder.rglob("*.aof")))
    commands = [[name.upper(), *words] for name, *words in unframe(data)]
    return [it for it in commands if it[0] not in (b"SELECT", b"MULTI", b"EXEC")]


def fields(reply):
    return dict(zip(reply[::2], reply[1::2], strict=True))


def digests(server: Server):
    """By key: a digest of its value and of whether it expires."""
    keys = sorted(server("KEYS", "*"))
    return dict(zip(keys, server("DEBUG", "DIGEST-VALUE", *keys) if keys else [], strict=True))


def put_off_expiry(server, keys):
    """A mangled time to live may be so short that its key would expire between two digests."""
    for key in keys:
        if server("PTTL", key) > 0:
            server("EXPIRE", key, 100_000)


def chunks(server, family, key):
    pairs = [server(f"{family}.SCANDUMP", key, 0)]
    while pairs[-1][0] != 0:
        pairs.append(server(f"{family}.SCANDUMP", key, pairs[-1][0]))
    return pairs[:-1]


def load_chunks(server, family, key, pairs):
    for iterator, chunk in pairs:
        server(f"{family}.LOADCHUNK", key, iterator, chunk)


def refused(reply, text):
    return isinstance(reply, Error) and text in reply


def assert_estimates_agree(one, other, key):
    """Two t-digests of the same observations that were compressed at different times."""
    counts = [fields(it("TDIGEST.INFO", key))["Observations"] for it in (one, other)]
    assert counts[0] == counts[1]
    if counts[0]:
        means = [float(it("TDIGEST.TRIMMED_MEAN", key, 0, 1)) for it in (one, other)]
        assert means[0] == pytest.approx(means[1], abs=1e-6)
        # Merges repeat values, so a single centroid can hold a large share.
        deciles = one("TDIGEST.QUANTILE", key, 0.1, 0.5, 0.9)
        shares = [list(map(float, it("TDIGEST.CDF", key, *deciles))) for it in (one, other)]
        assert shares[0] == pytest.approx(shares[1], abs=0.2)


def assert_agrees(copy, primary):
    """A save compresses t-digests early, so after one only their estimates can agree."""
    ours, theirs = digests(primary), digests(copy)
    assert ours.keys() == theirs.keys()
    for key in (key for key in ours if ours[key] != theirs[key]):
        assert primary("TYPE", key) == "TDIS-TYPE"
        assert_estimates_agree(primary, copy, key)


def assert_follows(replica, primary):
    replica.catch_up(primary)
    assert digests(replica) == digests(primary)
    assert "CRITICAL" not in replica.log(), replica.log()


def assert_every_aof_restores(server, before):
    """The log of commands, and a rewritten AOF with and without a preamble, give these digests."""
    assert digests(server.restart()) == before
    for preamble in ("yes", "no"):
        server("CONFIG", "SET", "aof-use-rdb-preamble", preamble)
        server.rewrite_aof()
        assert digests(server.restart()) == before


def tool(*args, stdin=b"", check=True, **options):
    done = subprocess.run([TOOL, *map(str, args)], input=stdin, capture_output=True, **options)
    assert not check or (done.returncode, done.stderr) == (0, b"")
    return done.stdout if check else done


def example(name, *args, stdin=b""):
    """Runs a Rust example, with the features under which the Rust tests have built it already."""
    cargo = [ROOT / "scripts/cargo", "run", "-q", "--locked", "--all-features", "--example", name]
    return subprocess.check_output(
        [*cargo, "--manifest-path", ROOT / "Cargo.toml", "--", *args], input=stdin
    )


def our_commands(server):
    names = [row[0].decode().upper() for row in server("COMMAND")]
    return sorted(
        name for name in names if name.split(".")[0] in ("BF", "CF", "TOPK", "CMS", "TDIGEST")
    )
