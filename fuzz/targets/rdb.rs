#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = rustbloom::fuzzing::rdb(input));
