"""The ways to install, outside the checkout. They build from scratch, so `make test-package` runs them."""

import lzma
import os
import subprocess

import pytest

from harness.server import ROOT

pytestmark = pytest.mark.skipif(not os.environ.get("PACKAGE"), reason="slow: make test-package")

WITHOUT_LIBCLANG = os.environ | {
    "LIBCLANG_PATH": "/nonexistent",
    "CARGO_TARGET_DIR": str(ROOT / "target/outside"),
}


def run(*argv, **options):
    return subprocess.check_output(list(map(str, argv)), text=True, **options)


def test_the_package_works_where_it_is_unpacked(start, tmp_path):
    run("make", "package", cwd=ROOT)
    archive = max((ROOT / "dist").glob("*.tar.gz"), key=os.path.getmtime)
    run("sha256sum", "--check", f"{archive.name}.sha256", cwd=archive.parent)
    run("tar", "--extract", "--strip-components=1", "--file", archive, cwd=tmp_path)
    assert {"LICENSE-MIT", "LICENSE-APACHE", "rustbloom.conf"} <= set(os.listdir(tmp_path))
    assert "--json-field" in (tmp_path / "completions/rustbloom.bash").read_text()
    assert ".TH rustbloom-build" in (tmp_path / "man/man1/rustbloom-build.1").read_text()
    glibc = (tmp_path / "REQUIRES").read_text().split("glibc ")[1].split()[0]
    assert not (ROOT / ".tools/sysroot").exists() or tuple(map(int, glibc.split("."))) <= (2, 17)

    server = start(module=tmp_path / "librustbloom.so")
    tool, remote = tmp_path / "rustbloom", ["--server", f"unix://{server.socket}"]
    (tmp_path / "lines.xz").write_bytes(lzma.compress(b"a\nb\n"))
    run(tool, "build", tmp_path / "lines.xz", "-o", tmp_path / "f")
    run(tool, "push", tmp_path / "f", "k", *remote)
    assert run(tool, "filter", "k", *remote, input="b\nc\n") == "b\n"


def test_make_install(start, tmp_path):
    run("make", "install", f"PREFIX={tmp_path}", cwd=ROOT)
    assert start(module=tmp_path / "lib/librustbloom.so")("BF.ADD", "k", "a") == 1
    assert run(tmp_path / "bin/rustbloom", "dedupe", input="a\na\n") == "a\n"
    for path in ("man/man1/rustbloom-dedupe.1", "bash-completion/completions/rustbloom"):
        assert "state" in (tmp_path / "share" / path).read_text()


def test_cargo_install_from_git(tmp_path):
    features = ["--no-default-features", "--features", "cli"]
    run(
        "cargo",
        "install",
        "--locked",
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
