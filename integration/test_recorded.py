"""Replies and stored data that were recorded from RedisBloom."""

import json

import pytest

from harness import replies
from harness.server import ROOT, Server, StartError, api_version, server_version
from harness.stored import Route

STORED = ROOT / "integration/recorded/stored"
ROUTES = [
    pytest.param(folder, data_set, route, id=f"{folder.name}-{data_set['name']}-{route}")
    for folder in (STORED, STORED / "pre-2.2")
    for data_set in json.loads((folder / "manifest.json").read_text())["sets"]
    for route in data_set["files"]
]
CASES = [
    pytest.param(case, layout, id=f"{layout}-{case['file']}: {case['name']}")
    for layout in ("native", "redisbloom")
    for case in replies.load_cases()
    if case.get("layout", layout) == layout
]


def load_arguments(layout):
    return ["layout", layout] if layout == "redisbloom" else []


@pytest.fixture(scope="module")
def shared():
    with Server() as native, Server(load=load_arguments("redisbloom")) as redisbloom:
        yield {"native": native.start(), "redisbloom": redisbloom.start()}


@pytest.mark.parametrize(("case", "layout"), CASES)
def test_replies(case, layout, shared, start):
    if tuple(map(int, case.get("needs", "6.2").split("."))) > api_version():
        pytest.skip("needs a newer server")
    commands = [step["command"][:2] for step in case["steps"]]
    if commands[:1] == [["ACL", "CAT"]] and server_version() == (7, 4):
        pytest.skip("Redis 7.4 lists no module's commands in a category")
    own = case.get("own_server")
    load = load_arguments(layout) + (own or {}).get("module_args", [])
    if own and own.get("refused"):
        with pytest.raises(StartError, match="rustbloom cannot load"):
            start(load=load)
        return
    for protocol in (2, 3) if api_version() >= (7, 0) else (2,):
        server = shared[layout] if own is None else start(*own.get("server_args", []), load=load)
        assert replies.mismatches(case, server, protocol, layout) == []


@pytest.mark.parametrize(("folder", "data_set", "route"), ROUTES)
def test_stored_data(folder, data_set, route, layout):
    args = ["--rdbcompression", "no", "--aof-use-rdb-preamble", "no"]
    args += ["--appendonly", "yes" if route.startswith("aof") else "no"]
    with Server(*args, load=load_arguments(layout)) as server:
        checks = Route(server, folder, data_set, route).checks()
        assert [f"{label}: {problem}" for label, check in checks if (problem := check())] == []
