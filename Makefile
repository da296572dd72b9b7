PREFIX ?= /usr/local
PORT ?= 6379
FUZZ_SECONDS ?= 600

# The commit whose stored data and streams every later one must take.
RELEASED := 10de74f

MODULE := target/release/librustbloom.$(if $(filter Darwin,$(shell uname -s)),dylib,so)
TOOL := target/release/rustbloom
PYTHON = $(or $(shell scripts/provide python),$(error no Python))
# Every other build has its own folder, where it cannot overwrite the optimised module.
CORE := --locked --no-default-features --target-dir target/core
TESTED := --locked --no-default-features --features module
SCRIPTS := .ci/run $(filter-out %.py %__pycache__,$(wildcard scripts/*))

export PEER

.PHONY: build module tool run cli cluster test lint lint-scripts test-rust test-integration test-package test-full \
	test-arm check-targets fuzz bench bench-core bench-server install package wheel clean

build: module tool

# Built alone, because cargo skips link-time optimisation for a library of two crate types.
module:
	scripts/cargo rustc --locked --release --lib --crate-type cdylib --no-default-features --features module

tool:
	cargo build $(CORE) --release --features cli --bin rustbloom
	mkdir -p $(dir $(TOOL))
	install target/core/release/rustbloom $(TOOL)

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
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	scripts/cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --no-default-features --features cli -- -D warnings
	cargo clippy $(CORE) -- -D warnings
	RUSTFLAGS="--cfg fuzzing" scripts/cargo clippy --locked --manifest-path fuzz/Cargo.toml --examples -- -D warnings
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m ruff check .
	$(PYTHON) -m mypy

lint-scripts:
	shellcheck=$$(scripts/provide program shellcheck) && "$$shellcheck" $(SCRIPTS) && \
		actionlint=$$(scripts/provide program actionlint) && "$$actionlint" -shellcheck "$$shellcheck"

test-rust:
	scripts/cargo test $(TESTED)

test-integration: build
	scripts/provide release $(RELEASED)
	$(PYTHON) -m pytest -n 2 $(PYTEST)

test-package: build
	PACKAGE=$(if $(SHORT),short,full) $(PYTHON) -m pytest integration/test_package.py integration/test_containers.py

# The same tests at the sizes and round counts that the docs quote.
test-full: build
	scripts/cargo test $(TESTED) -- --include-ignored
	FULL=1 $(PYTHON) -m pytest $(PYTEST)

test-arm: build
	scripts/test-arm $(if $(SHORT),short)

check-targets:
	scripts/check-targets

fuzz:
	scripts/fuzz $(FUZZ_SECONDS) $(TARGETS)

bench: bench-core bench-server

bench-core:
	cargo bench --locked --no-default-features --target-dir target/bench --bench core

bench-server: build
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

clean:
	rm -rf target fuzz/target dist
