//! Items, streams, files, and measured error rates.

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustbloom::{Family, Filter};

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

/// Draws ranks below 100,000, of which the lower are the more frequent.
pub fn zipf_ranks(skew: f64, seed: u64) -> impl Iterator<Item = usize> {
    let mut random = fastrand::Rng::with_seed(seed);
    let add = |sum: &mut f64, rank: i32| {
        *sum += f64::from(rank).powf(-skew);
        Some(*sum)
    };
    let sums: Vec<f64> = (1..=100_000).scan(0.0, add).collect();
    std::iter::repeat_with(move || {
        let point = random.f64() * sums[sums.len() - 1];
        sums.partition_point(|&sum| sum < point)
    })
}

/// So many milliseconds after a time at which the slices of most windows begin.
pub fn time(ms: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(1_800_000_000_000 + ms)
}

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

pub fn file_of(filter: &Filter) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.write_to(&mut bytes).unwrap();
    bytes
}

/// The file of version 1, which the library only reads. It pins a filter's chunks.
pub fn chunked_file_of(filter: &Filter) -> Vec<u8> {
    let family = if filter.family() == Family::Bloom { 1 } else { 2 };
    let mut bytes = [&b"\x89RBF\r\n\x1a\n"[..], &[1, family]].concat();
    for (iterator, chunk) in filter.chunks() {
        bytes.extend(iterator.to_le_bytes());
        bytes.extend((chunk.len() as u32).to_le_bytes());
        bytes.extend(&*chunk);
    }
    bytes.extend([0; 8]);
    bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
    bytes
}

pub fn golden_path(name: &str) -> PathBuf {
    format!("{}/tests/golden/{name}.rbf", env!("CARGO_MANIFEST_DIR")).into()
}
