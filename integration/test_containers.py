"""The Dockerfile's own commands, with a folder in the place of each stage and no container engine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.server import ROOT, provide
from support import fields
from test_package import pytestmark, run  # noqa: F401

DOCKERFILE = (ROOT / "Dockerfile").read_text()
ARGUMENTS = dict(re.findall(r"^ARG (\w+)=(\S+)", DOCKERFILE.split("\nFROM")[0], re.M))
STAGES = {
    name: (image, [line.split(" ", 1) for line in body.splitlines() if line[:1].isalpha()])
    for image, name, body in re.findall(
        r"^FROM (\S+) AS (\w+)\n(.*?)(?=^FROM|\Z)", DOCKERFILE, re.M | re.S
    )
}
MODULES = "usr/local/lib/redis/modules"


def copy(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, destination, dirs_exist_ok=True)
    else:
        shutil.copy2(source, destination)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Holds the files that each stage adds."""
    images = tmp_path_factory.mktemp("images")
    everything, *kept = (ROOT / ".dockerignore").read_text().split()
    assert everything == "*"
    for path in kept:
        copy(ROOT / path.removeprefix("!"), images / "context" / path.removeprefix("!"))
    for stage, (_, instructions) in STAGES.items():
        root = folder = images / stage
        for name, rest in instructions:
            if name == "WORKDIR":
                (folder := root / rest[1:]).mkdir(parents=True)
                # These spare it downloads, and the building of crates that have not changed.
                for cache in (".tools", "target"):
                    (folder / cache).symlink_to(ROOT / cache)
            elif name == "COPY":
                *flags, source, destination = rest.split()
                origin = dict(it.split("=") for it in flags).get("--from", "context")
                base = root if destination.startswith("/") else folder
                copy(images / origin / source.lstrip("/"), base / destination.lstrip("/"))
            elif name == "RUN":
                run("sh", "-c", rest.replace("=/", f"={root}/"), cwd=folder)
            else:
                assert name in ("ENTRYPOINT", "CMD")
    return images


def base_server(stage):
    """The server of the stage's default image."""
    [version] = re.findall(r":(\d+\.\d+)\.\d+-", ARGUMENTS[STAGES[stage][0].removeprefix("$")])
    return provide("server", f"{stage}-{version}")


def test_the_redis_image_has_ours_in_the_place_of_redisbloom(images, start):
    module = images / "redis" / MODULES / "redisbloom.so"
    assert os.access(module, os.X_OK)
    settings = ["--bf.layout", "redisbloom", "--bf-error-rate", 0.001]
    server = start(*settings, module=module, executable=base_server("redis"))
    server("BF.ADD", "k", "a")
    assert server("TYPE", "k") == "MBbloom--"
    assert float(fields(server("BF.STATS", "k"))["error_rate"]) == 0.001
    assert run(images / "redis/usr/local/bin/rustbloom", "dedupe", input="a\na\n") == "a\n"


def test_the_valkey_image_loads_the_module_into_servers_only(images, start, tmp_path):
    root, settings = images / "valkey", dict(STAGES["valkey"][1])
    # The image's own entry script ends by running its arguments.
    (tmp_path / "docker-entrypoint.sh").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "docker-entrypoint.sh").chmod(0o755)
    environment = {"PATH": f"{root}/usr/local/bin:{tmp_path}"}

    def entered(*words):
        argv = [*json.loads(settings["ENTRYPOINT"]), *(words or json.loads(settings["CMD"]))]
        return subprocess.check_output(argv, env=environment, text=True).split()

    _, *loading = entered()
    assert loading[0] == "--loadmodule"
    assert entered("/etc/valkey.conf") == ["/etc/valkey.conf", *loading]
    assert entered("valkey-cli", "PING") == ["valkey-cli", "PING"]
    *given, _, path = entered("--bf.layout", "valkey", "--bf.replies", "valkey")
    module = root / Path(path).relative_to("/")
    server = start(*given, module=module, executable=base_server("valkey"))
    server("BF.ADD", "k", "a")
    assert (server("TYPE", "k"), server("BF.INFO", "k", "CAPACITY")) == ("bloomfltr", 100)


def test_the_recipe_for_leaving_redisbloom_keeps_the_way_back(images, start):
    recipe = (ROOT / "docs/migration.md").read_text()
    [argument] = re.findall(r"^docker build --target redis --build-arg (\w+)=", recipe, re.M)
    assert STAGES["redis"][0] == f"${argument}" and argument in ARGUMENTS
    assert re.search(r"^docker run .* rustbloom$", recipe, re.M)
    module = images / "redis" / MODULES / "redisbloom.so"
    server = start(module=module, load=["layout", "redisbloom"], executable=base_server("redis"))
    server("BF.ADD", "old", "a")
    server("SAVE")
    server.load = []
    server.restart()("CF.ADD", "k", "a")
    assert server("TYPE", "k") == "MBbloomCF"
