"""What `make run` does for a user who is not root, and has neither a server nor micromamba."""

import shutil
import subprocess

import pytest

from harness.server import ROOT

pytestmark = pytest.mark.any_server


@pytest.fixture
def make_run(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "Makefile", tmp_path)
    (folder := tmp_path / "bin").mkdir()
    for name in ("bash", "sh", "make", "dirname", "mkdir", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    logging = f'echo "${{0##*/}} $*" >>{tmp_path}/called'

    def make_run(manager, **variables):
        for name, body in {"id": "echo 1000", "sudo": logging, manager: logging}.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        argv, environment = ["make", "-o", "module", "run"], {"PATH": str(folder)} | variables
        return subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return make_run


@pytest.mark.parametrize(
    ("manager", "command"),
    [
        ("apt-get", "sudo apt-get install -y -qq --no-install-recommends redis-server"),
        ("dnf", "sudo dnf install -y -q redis"),
        ("apk", "sudo apk add redis"),
        ("brew", "brew install redis"),
    ],
)
def test_it_prints_the_command_and_runs_it_only_when_asked(make_run, tmp_path, manager, command):
    done = make_run(manager)
    assert done.returncode != 0 and command in done.stderr
    assert not (tmp_path / "called").exists()
    make_run(manager, SYSTEM_INSTALL="1")
    assert command in (tmp_path / "called").read_text()
