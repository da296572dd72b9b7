"""A private Sentinel."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.server import free_port, program, wait_for
from harness.wire import Connection

SERVICE = "crawls"


def ask(port: int, *words: str) -> Any:
    """`None` until it listens."""
    with contextlib.suppress(OSError), contextlib.closing(Connection(port)) as link:
        return link(*words)
    return None


@contextlib.contextmanager
def sentinel(
    primary_port: int, replicas: int = 0, down_after_ms: int = 60_000, more_config: str = ""
) -> Iterator[int]:
    """Gives its port, once it knows of that many replicas."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="rustbloom-") as folder:
        config = Path(folder, "sentinel.conf")
        config.write_text(
            f"port {port}\nbind 127.0.0.1\ndir {folder}\n"
            f"sentinel monitor {SERVICE} 127.0.0.1 {primary_port} 1\n"
            f"sentinel down-after-milliseconds {SERVICE} {down_after_ms}\n"
            f"sentinel failover-timeout {SERVICE} 3000\n{more_config}\n"
        )

        def is_ready() -> bool:
            found = ask(port, "SENTINEL", "REPLICAS", SERVICE)
            return found is not None and sum(b"ok" in it for it in found) >= replicas

        argv = [program(), str(config), "--sentinel"]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(is_ready, "the Sentinel")
                yield port
            finally:
                process.kill()
