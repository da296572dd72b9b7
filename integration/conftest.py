import contextlib

import pytest

from harness.server import Server

pytest.register_assert_rewrite("support", "tool_support")


def pytest_addoption(parser):
    parser.addoption(
        "--server-tests",
        action="store_true",
        help="leave out the command's tests that need no server",
    )


def pytest_collection_modifyitems(config, items):
    def needs_no_server(item):
        # The tests of sets ask for their server only as they run.
        is_known = item.path.stem.startswith("test_tool") and item.path.stem != "test_tool_sets"
        return is_known and "start" not in item.fixturenames

    if config.getoption("--server-tests"):
        items[:] = [item for item in items if not needs_no_server(item)]


@pytest.fixture
def start():
    """Starts servers, and ends them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(*args, **options)).start()


@pytest.fixture
def server(start):
    return start()


@pytest.fixture(params=["native", "redisbloom"])
def layout(request):
    return request.param


@pytest.fixture
def laid_out(start, layout):
    """A server under each layout in turn."""
    return start(load=["layout", layout])


@pytest.fixture
def pair(start, layout):
    """A primary under each layout in turn, and a replica with the default settings."""
    primary = start(load=["layout", layout], tcp=True)
    return primary, start().follow(primary)
