import contextlib

import pytest

from harness.server import Server

pytest.register_assert_rewrite("support", "tool_support")


def pytest_addoption(parser):
    parser.addoption(
        "--server-tests",
        action="store_true",
        help="run only the tests that depend on the server's version",
    )


def depends_on_the_version(item):
    if item.get_closest_marker("any_server"):
        return False
    # The tests of sets ask for their server only as they run.
    is_tool = item.path.stem.startswith("test_tool") and item.path.stem != "test_tool_sets"
    return not is_tool or "start" in item.fixturenames


def pytest_collection_modifyitems(config, items):
    if config.getoption("--server-tests"):
        items[:] = filter(depends_on_the_version, items)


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
