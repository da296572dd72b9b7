"""Replies, effects and stored data that were recorded from valkey-bloom."""

import json

import pytest

from harness import replies
from harness.server import ROOT, Server, StartError, is_valkey, server_version
from harness.stored import Route
from support import logged

pytestmark = pytest.mark.skipif(
    not is_valkey() or server_version() < (9, 0), reason="recorded on Valkey 9"
)

STORED = ROOT / "integration/recorded/valkey/stored"
DATA_SET = json.loads((STORED / "manifest.json").read_text())


def cases(pattern):
    return pytest.mark.parametrize(
        ("case", "layout"),
        [
            pytest.param(case, layout, id=f"{layout}-{case['file']}: {case['name']}")
            for layout in ("native", "valkey")
            for case in replies.load_cases(pattern)
            if case.get("layout", layout) == layout
        ],
    )


def load_args(case, layout):
    """With a random seed, one in 70 of the `valkey` filters for one item finds a second item too."""
    seed = [] if "random-seed" in json.dumps(case) else ["bloom-use-random-seed", "no"]
    return ["layout", layout, "replies", "valkey", *seed]


@cases("valkey/replies/*.jsonl")
def test_replies(start, case, layout):
    own = case.get("own_server", {})
    args, load = (
        own.get("server_args", []),
        [*load_args(case, layout), *own.get("module_args", [])],
    )
    if own.get("refused"):
        with pytest.raises(StartError, match="rustbloom cannot load"):
            start(*args, load=load)
        return
    for protocol in (2, 3):
        assert replies.mismatches(case, start(*args, load=load), protocol, layout) == []


@cases("valkey/effects.jsonl")
def test_effects(start, case, layout):
    args = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no", "--notify-keyspace-events", "Eg"]
    server = start(*args, load=load_args(case, layout))
    listener = server.connect()
    listener("PSUBSCRIBE", "__keyevent@0__:*")
    for command in case["commands"]:
        server.ask(*(word.encode("latin-1") for word in command))
    server("PUBLISH", "__keyevent@0__:end", "")
    events = iter(lambda: [it.decode().split(":")[-1] for it in listener.read()[2:]], ["end", ""])
    seen = {
        "events": list(events),
        "propagated": [[word.decode("latin-1") for word in it] for it in logged(server)],
        "info": {name: server.info("bf").get(name) for name in case.get("info", {})},
    }
    listener.close()
    [part] = seen.keys() & case.keys()
    assert seen[part] == case[part]


@pytest.mark.parametrize("route", DATA_SET["files"])
@pytest.mark.parametrize(
    "load", [[], ["layout", "valkey", "replies", "valkey"]], ids=["unset", "valkey"]
)
def test_stored_data(route, load):
    args = ["--rdbcompression", "no", "--aof-use-rdb-preamble", "no"]
    with Server(
        *args, "--appendonly", "yes" if route.startswith("aof") else "no", load=load
    ) as server:
        checks = Route(server, STORED, DATA_SET, route).checks()
        assert [f"{label}: {problem}" for label, check in checks if (problem := check())] == []
        assert server.info("bf")["bf_refused_replays"] == "0"
