"""One filter's way through Python, a file, the command, a server and Rust."""

import uuid
from pathlib import Path

import numpy as np
import pytest
import redis

import rustbloom
from rustbloom.local import BloomFilter, CuckooFilter
from support import example, tool, urls
from tool_support import in_a_scratch_folder, lines, remote  # noqa: F401

pytestmark = pytest.mark.any_server

ID = uuid.UUID(int=47)
# Each as Python has it, and as its bytes.
ODD = {"é": "é".encode(), b"\xff\0": b"\xff\0", -7: b"-7", 2**70: b"%d" % 2**70}
ODD |= {np.uint8(9): b"9", ID: str(ID).encode()}
ADDED = [*urls(30_000), *ODD]
ASKED = [*urls(60_000), *ODD.values()]


def filled(empty):
    empty.add_many(ADDED)
    return empty


@pytest.mark.parametrize(
    "make",
    [
        lambda: filled(BloomFilter(40_000)),
        lambda: filled(BloomFilter(100, seed=7, lowercase=True)),
        lambda: filled(BloomFilter(1000, layout="native1", window=86_400)),
        lambda: filled(CuckooFilter(1000)),
        lambda: BloomFilter.build_static(ADDED),
    ],
    ids=["reserved", "grown", "window", "cuckoo", "static"],
)
def test_a_filter_gives_the_same_answers_everywhere(server, make):
    """The false positives must be the same ones too."""
    local = make()
    answers = local.contains_many(ASKED)
    found = lines(item for item, is_there in zip(ASKED, answers, strict=True) if is_there)
    assert len(ADDED) < sum(answers) < len(ADDED) + 400 and all(answers[-len(ODD) :])

    local.save("made")
    assert type(local).open("made").contains_many(ASKED) == answers
    assert tool("filter", "made", "--whole-lines", stdin=lines(ASKED)) == found
    assert example("shared_set", "filter", "made", stdin=lines(ASKED)) == found

    client = redis.Redis(unix_socket_path=str(server.socket))
    tool("push", "made", "by-tool", *remote(server))
    local.push(client, "by-python")
    for key in ("by-tool", "by-python"):
        assert rustbloom.Filter(client, key).contains_many(ASKED) == answers
        assert type(local).pull(client, key).to_bytes() == Path("made").read_bytes()
    tool("pull", "by-python", "-o", "pulled", *remote(server))
    assert Path("pulled").read_bytes() == Path("made").read_bytes()

    # Each of the four adds the same items, and ends with the same bytes.
    more = list(urls(75_000, 70_000))
    local.add_many(more)
    tool("add", "made", stdin=lines(more))
    example("shared_set", "add", "pulled", stdin=lines(more))
    rustbloom.Filter(client, "by-tool").add_many(more)
    copies = [type(local).open("made"), type(local).open("pulled")]
    for copy in [*copies, type(local).pull(client, "by-tool")]:
        assert all(copy.contains_many(more))
        # A window stores the time of each add.
        assert local.stats().window or copy.to_bytes() == local.to_bytes()


def test_the_library_and_the_command_make_the_same_set():
    items = lines(urls(30_000)).upper()
    example("shared_set", "add", "ours", stdin=items)
    tool("build", "-o", "its", "--shards", 4, "--capacity", "100k", "--lowercase", stdin=items)
    for shard in range(4):
        assert Path(f"ours.{shard}").read_bytes() == Path(f"its.{shard}").read_bytes()
    found = tool("filter", "ours", stdin=lines(ASKED[:60_000]))
    assert found.startswith(items.lower())
    assert example("shared_set", "filter", "its", stdin=lines(ASKED[:60_000])) == found
