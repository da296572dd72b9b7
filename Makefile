MODULE := target/release/librustbloom.so
PORT ?= 6379

.PHONY: build module

build: module

# Built alone, because cargo skips link-time optimisation for a library of two crate types.
module:
	scripts/cargo rustc --locked --release --lib --crate-type cdylib --no-default-features --features module
