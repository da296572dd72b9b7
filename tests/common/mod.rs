//! Items, and measured error rates.
#![allow(dead_code)]

use std::ops::Range;

pub type Kind = fn(u64) -> String;

pub fn url(number: u64) -> String {
    format!("https://example.org/page/{number}")
}

pub const KINDS: [(&str, Kind); 3] = [
    ("URLs", url),
    ("decimal IDs", |number| number.to_string()),
    ("long shared prefixes", |number| format!("{}{number}", "a/long/shared/prefix/".repeat(12))),
];

/// No test adds an item with a number from here on.
pub const ABSENT: u64 = 1 << 40;

pub fn in_batches(numbers: Range<u64>, kind: Kind, mut each: impl FnMut(&[String])) {
    for start in numbers.clone().step_by(4096) {
        each(&(start..numbers.end.min(start + 4096)).map(kind).collect::<Vec<_>>());
    }
}

/// How many of these items `ask` finds.
pub fn found(
    numbers: Range<u64>,
    kind: Kind,
    ask: impl Fn(&[String], &mut dyn FnMut(bool)),
) -> u64 {
    let mut count = 0;
    in_batches(numbers, kind, |items| ask(items, &mut |is_found| count += u64::from(is_found)));
    count
}

/// Allows four standard deviations of sampling error.
#[track_caller]
pub fn assert_rate(hits: u64, probes: u64, target: f64, what: &str) {
    let expected = target * probes as f64;
    let allowed = expected + 4.0 * expected.sqrt() + 1.0;
    assert!(hits as f64 <= allowed, "{what}: {hits} false positives in {probes} at {target}");
}
