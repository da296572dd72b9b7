"""The ways to install, outside the checkout. They build from scratch, so `make test-package` runs them."""

import hashlib
import lzma
import os
import subprocess
import sys

import pytest

from harness.server import LIBRARY, ROOT
from support import tool, urls
from tool_support import cluster, lines

pytestmark = pytest.mark.skipif(not os.environ.get("PACKAGE"), reason="slow: make test-package")

WITHOUT_LIBCLANG = os.environ | {
    "LIBCLANG_PATH": "/nonexistent",
    "CARGO_TARGET_DIR": str(ROOT / "target/outside"),
    "CARGO_PROFILE_DEV_OPT_LEVEL": "0",
}
UNOPTIMISED = {
    "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
    "CARGO_PROFILE_RELEASE_LTO": "false",
    "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
}


def run(*argv, **options):
    return subprocess.check_output(list(map(str, argv)), text=True, **options)


def test_the_package_works_where_it_is_unpacked(start, tmp_path):
    profile = UNOPTIMISED if os.environ["PACKAGE"] == "short" else {}
    run("make", "package", cwd=ROOT, env=os.environ | profile)
    archive = max((ROOT / "dist").glob("*.tar.gz"), key=os.path.getmtime)
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert archive.with_suffix(".gz.sha256").read_text() == f"{digest}  {archive.name}\n"
    run("tar", "--extract", "--strip-components=1", "--file", archive, cwd=tmp_path)
    assert {"LICENSE-MIT", "LICENSE-APACHE", "rustbloom.conf"} <= set(os.listdir(tmp_path))
    assert "--json-field" in (tmp_path / "completions/rustbloom.bash").read_text()
    assert ".TH rustbloom-build" in (tmp_path / "man/man1/rustbloom-build.1").read_text()
    if any((ROOT / ".tools").glob("sysroot-*")):
        glibc = (tmp_path / "REQUIRES").read_text().split("glibc ")[1].split()[0]
        assert tuple(map(int, glibc.split("."))) <= (2, 17)

    server = start(module=tmp_path / LIBRARY)
    shipped, remote = tmp_path / "rustbloom", ["--server", f"unix://{server.socket}"]
    (tmp_path / "lines.xz").write_bytes(lzma.compress(b"a\nb\n"))
    run(shipped, "build", tmp_path / "lines.xz", "-o", tmp_path / "f")
    run(shipped, "push", tmp_path / "f", "k", *remote)
    assert run(shipped, "filter", "k", *remote, input="b\nc\n") == "b\n"


def test_make_install(start, tmp_path):
    run("make", "install", f"PREFIX={tmp_path}", cwd=ROOT)
    assert start(module=tmp_path / "lib" / LIBRARY)("BF.ADD", "k", "a") == 1
    assert run(tmp_path / "bin/rustbloom", "dedupe", input="a\na\n") == "a\n"
    for path in ("man/man1/rustbloom-dedupe.1", "bash-completion/completions/rustbloom"):
        assert "state" in (tmp_path / "share" / path).read_text()


def test_cargo_install_from_git(tmp_path):
    features = ["--no-default-features", "--features", "cli"]
    run(
        "cargo",
        "install",
        "--locked",
        "--debug",
        "--git",
        ROOT.as_uri(),
        *features,
        "--root",
        tmp_path,
        env=WITHOUT_LIBCLANG,
    )
    assert run(tmp_path / "bin/rustbloom", "dedupe", input="a\na\n") == "a\n"


def test_a_crate_can_depend_on_the_library(tmp_path):
    run("cargo", "init", "--vcs", "none", "--name", "scratch", cwd=tmp_path)
    run("cargo", "add", "rustbloom", "--git", ROOT.as_uri(), "--no-default-features", cwd=tmp_path)
    (tmp_path / "src/main.rs").write_text(
        """
        #[global_allocator]
        static OWN: std::alloc::System = std::alloc::System;
        fn main() {
            let mut filter = rustbloom::BloomFilter::new(100, 0.01).unwrap();
            print!("{:?} {}", filter.insert(7), filter.contains("7"));
        }"""
    )
    assert run("cargo", "run", cwd=tmp_path, env=WITHOUT_LIBCLANG) == "Ok(true) true"


USER_SCRIPT = """
import sys, redis, rustbloom
assert rustbloom.__file__.startswith(sys.prefix) and redis.utils.HIREDIS_AVAILABLE
client = redis.RedisCluster.from_url(sys.argv[1])
pages = [f"https://EXAMPLE.org/page/{number}" for number in range(30_000)]
print(rustbloom.Filter(client, "pushed").contains_many(pages) == [True] * 20_000 + [False] * 10_000)
written = rustbloom.Filter(client, "written")
written.create(20_000, 1e-9, shards=12, lowercase=True)
written.add_many(pages[:20_000])
"""


@pytest.mark.parametrize("requirement", ["redis", "redis==6.0.0"])
def test_the_wheel_and_the_tool_read_each_others_sets_in_a_cluster(start, tmp_path, requirement):
    run("make", "wheel", cwd=ROOT)
    wheel = max((ROOT / "dist").glob("rustbloom-*.whl"), key=os.path.getmtime)
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--quiet", wheel, requirement)
    assert any(tmp_path.glob("lib/*/site-packages/rustbloom/py.typed"))

    nodes = cluster(start, 3)
    url = f"redis://127.0.0.1:{nodes[0].port}"
    options = ["--static", "--shards", 12, "--lowercase", "--error", 1e-9]
    tool("build", *options, "-o", tmp_path / "f", stdin=lines(urls(20_000)))
    tool("push", tmp_path / "f", "pushed", "--server", url)
    assert run(tmp_path / "bin/python", "-c", USER_SCRIPT, url, cwd=tmp_path) == "True\n"
    found = tool("filter", "written", "--server", url, stdin=lines(urls(30_000)).upper())
    assert found == lines(urls(20_000)).upper()
    assert all(node("KEYS", "written:*") and node("KEYS", "pushed:*") for node in nodes)


LOCAL_SCRIPT = """
import pickle, sys
from rustbloom import local
assert local.__file__.startswith(sys.prefix)
seen = local.BloomFilter(100, 1e-9)
seen.add_many(range(1000))
pickle.loads(pickle.dumps(seen)).save("f")
print(local.BloomFilter.open("f").contains_many([999, 1000]), hasattr(sys.modules["rustbloom"], "Filter"))
"""


def test_the_local_wheel_runs_alone_and_beside_the_package(tmp_path):
    profile = ["LOCAL_PROFILE=dev"] if os.environ["PACKAGE"] == "short" else []
    run("make", "wheel", "wheel-local", *profile, cwd=ROOT)
    wheels = [
        max((ROOT / "dist").glob(pattern), key=os.path.getmtime)
        for pattern in ("rustbloom_local-*-cp311-abi3-*.whl", "rustbloom-*.whl")
    ]
    run(sys.executable, "-m", "venv", tmp_path)
    for wheel, has_package in zip(wheels, [False, True], strict=True):
        run(tmp_path / "bin/pip", "install", "--quiet", wheel)
        printed = run(tmp_path / "bin/python", "-c", LOCAL_SCRIPT, cwd=tmp_path)
        assert printed == f"[True, False] {has_package}\n"
    assert tool("check", tmp_path / "f", 7) == b"7\n"
    for name in ("py.typed", "_native.pyi"):
        assert any(tmp_path.glob(f"lib/*/site-packages/rustbloom/local/{name}"))
