"""Starting a server with the module, from arguments and from a rewritten config file."""

import shutil

import pytest

from harness.server import MODULE, StartError, wait_for
from support import needs


def test_a_taken_name_is_explained(start, tmp_path):
    other = shutil.copy(MODULE, tmp_path)
    with pytest.raises(StartError, match="name 'bf' is taken.*Remove"):
        start("--loadmodule", other)


def test_a_second_load_with_other_arguments_is_refused(start):
    with pytest.raises(StartError, match="with other arguments"):
        start("--loadmodule", MODULE, load=["layout", "redisbloom"])


@needs(7, 0)
@pytest.mark.parametrize("load", [[], ["max-key-bytes", "1mb"]])
def test_a_server_starts_with_the_same_arguments_after_a_config_rewrite(start, load):
    """A container adds `--loadmodule` to every start, and Sentinel sends `CONFIG REWRITE`."""
    server = start("--appendonly", "yes", config="", load=load)
    for count in range(1, 4):
        server("BF.ADD", "k", count)
        wait_for(lambda: "repeated" not in str(server("MODULE", "LIST")), "the second load to go")
        server("CONFIG", "REWRITE")
        assert server.config.read_text().count(MODULE.name) == 1
        assert server.restart()("BF.CARD", "k") == count
    assert server("CONFIG", "GET", "bf.max-key-bytes")[1] == b"%d" % (2**20 if load else 2**34)
