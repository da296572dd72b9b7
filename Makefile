PREFIX ?= /usr/local
PORT ?= 6379
FUZZ_SECONDS ?= 600

# The commits whose stored data and streams every later one must take, oldest first.
RELEASED := 18f78cf 10de74f 8a48075

LIBRARY := librustbloom.$(if $(filter Darwin,$(shell uname -s)),dylib,so)
MODULE := target/release/$(LIBRARY)
TOOL := target/release/rustbloom
PYTHON = $(or $(shell scripts/provide python),$(error no Python))
MATURIN = cd crates/python && env -u CONDA_PREFIX VIRTUAL_ENV="$(PYTHON:%/bin/python=%)" $(PYTHON) -m maturin
# Three workers keep two cores busy, because many tests wait for a server or a clock.
QUICK_PYTEST = $(PYTHON) -m pytest -n 3 --dist worksteal $(PYTEST)
SCRIPTS := .ci/run $(filter-out %.py %__pycache__,$(wildcard scripts/*))

export PEER

.PHONY: build module tool local run cli cluster test test-build lint lint-extras lint-scripts test-rust test-integration \
	test-optimised test-package test-full test-arm check-targets fuzz bench bench-core bench-server install package wheel wheel-local clean

build: module tool

# Built alone, because cargo skips link-time optimisation for a library of two crate types.
module:
	scripts/cargo rustc --locked --release -p rustbloom --lib --crate-type cdylib --no-default-features --features module

# Without the module, so that it needs no libclang, and in a folder where it cannot overwrite the module.
tool:
	cargo build --locked --release --bin rustbloom --no-default-features --features cli --target-dir target/tool
	mkdir -p $(dir $(TOOL))
	install target/tool/release/rustbloom $(TOOL)

# Installs `rustbloom.local` into the Python of the tests. `LOCAL_PROFILE=release` optimises it.
local:
	$(MATURIN) develop --quiet --profile $(or $(LOCAL_PROFILE),dev)

run: module
	mkdir -p .data/run
	server=$$(scripts/provide server) && exec "$$server" --bind 127.0.0.1 --port $(PORT) \
		--dir .data/run --appendonly yes --loadmodule "$(CURDIR)/$(MODULE)"

cli:
	server=$$(scripts/provide server) && exec "$${server%-server}-cli" -p $(PORT)

cluster: module
	scripts/cluster $(MODULE) .data/cluster

test: lint test-rust test-integration

lint:
	cargo fmt --all --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	scripts/cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --locked -p rustbloom-python -- -D warnings
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m ruff check .
	$(PYTHON) -m mypy
	cd crates/python/python && $(PYTHON) -m mypy --strict --explicit-package-bases -p rustbloom.local

# The benchmarks and the fuzz targets have dependencies that nothing else compiles.
lint-extras:
	cargo clippy --locked -p rustbloom-bench --all-targets -- -D warnings
	RUSTFLAGS="--cfg fuzzing" scripts/cargo clippy --locked --manifest-path fuzz/Cargo.toml --examples -- -D warnings

lint-scripts:
	shellcheck=$$(scripts/provide program shellcheck) && "$$shellcheck" $(SCRIPTS) && \
		actionlint=$$(scripts/provide program actionlint) && "$$actionlint" -shellcheck "$$shellcheck"

# The Rust tests and the integration tests share one build, with the dev profile of Cargo.toml.
test-build:
	scripts/cargo build --locked --all-features

test-rust:
	scripts/cargo test --locked --all-features

test-integration: test-build local
	MODULE=target/debug/$(LIBRARY) TOOL=target/debug/rustbloom $(QUICK_PYTEST)

test-optimised: build local
	$(QUICK_PYTEST)

test-package: build
	PACKAGE=$(if $(SHORT),short,full) $(PYTHON) -m pytest integration/test_package.py integration/test_containers.py

# The same tests at the sizes and round counts that the docs quote, and the upgrade tests, which compile old releases.
test-full: build local
	scripts/cargo test --locked --all-features -- --include-ignored
	FULL=1 $(PYTHON) -m pytest $(PYTEST)

test-arm: build
	scripts/test-arm $(if $(SHORT),short)

check-targets:
	scripts/check-targets

fuzz:
	scripts/fuzz $(FUZZ_SECONDS) $(TARGETS)

bench: bench-core bench-server

bench-core:
	cargo bench --locked -p rustbloom-bench

bench-server: build
	$(MAKE) local LOCAL_PROFILE=release
	PYTHONPATH=integration $(PYTHON) benches/server/run.py $(BENCH)

install: build
	umask 022 && mkdir -p "$(DESTDIR)$(PREFIX)/lib" "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/share"
	install -m 755 $(MODULE) "$(DESTDIR)$(PREFIX)/lib/"
	install -m 755 $(TOOL) "$(DESTDIR)$(PREFIX)/bin/"
	umask 022 && cd "$(DESTDIR)$(PREFIX)/share" && \
		mkdir -p bash-completion/completions zsh/site-functions fish/vendor_completions.d && \
		"$(CURDIR)/$(TOOL)" man man/man1 && \
		"$(CURDIR)/$(TOOL)" completions bash >bash-completion/completions/rustbloom && \
		"$(CURDIR)/$(TOOL)" completions zsh >zsh/site-functions/_rustbloom && \
		"$(CURDIR)/$(TOOL)" completions fish >fish/vendor_completions.d/rustbloom.fish

package:
	scripts/package $(TARGET)

wheel:
	$(PYTHON) -m build --wheel --outdir dist python

wheel-local:
	$(MATURIN) build --profile $(or $(LOCAL_PROFILE),release) --strip --out ../../dist

clean:
	rm -rf target fuzz/target dist
