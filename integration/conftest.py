import contextlib

import pytest

from harness.server import Server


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
