//! What a cuckoo filter guarantees as it grows, churns and shrinks.

use crate::common::{ABSENT, KINDS, assert_rate, found, in_batches};
use rustbloom::{CuckooFilter, Error};

#[test]
fn it_keeps_and_knows_its_rate_when_full_and_as_it_grows() {
    let cases = [(300_000, 0.0157), (300_000, 0.001), (100, 0.0157), (5, 0.25), (1000, 0.001)];
    for ((capacity, rate), (name, kind)) in cases.into_iter().zip(KINDS.into_iter().cycle()) {
        let mut filter = CuckooFilter::new(capacity, rate).unwrap();
        let items = 300_000;
        let probes = 1_000_000;
        in_batches(0..items, kind, |items| filter.insert_all(items).unwrap());
        let hits = |numbers| found(numbers, kind, |items, each| filter.contains_all(items, each));
        assert_eq!(hits(0..items), items);
        assert_eq!(filter.stats().layers == 1, capacity == items);
        let false_positives = hits(ABSENT..ABSENT + probes);
        assert_rate(false_positives, probes, rate, name);
        let ratio = filter.stats().estimated_error_rate * probes as f64 / false_positives as f64;
        assert!((0.8..1.2).contains(&ratio), "the estimate is {ratio} of the measured rate");
    }
}

#[test]
fn churn_at_a_steady_size_stays_bounded_and_compaction_gives_back() {
    let mut random = fastrand::Rng::with_seed(13);
    let mut filter = CuckooFilter::new(1000, 0.01).unwrap();
    let mut live: Vec<u64> = (0..50_000).collect();
    filter.insert_all(&live).unwrap();
    let grown = filter.stats();
    for next in 50_000..2_000_000 {
        let index = random.usize(..live.len());
        assert!(filter.remove(std::mem::replace(&mut live[index], next)));
        filter.insert(next).unwrap();
    }
    assert_eq!(filter.stats().layers, grown.layers);
    assert!(filter.stats().bytes < grown.bytes * 11 / 10);

    assert!(live.drain(5000..).all(|item| filter.remove(item)));
    filter.compact();
    assert_eq!(filter.stats().capacity, 1000 + 2000 + 4000);
    assert!(live.iter().all(|item| filter.contains(item)));
}

#[test]
fn bad_parameters_are_errors() {
    for (capacity, rate) in [(0, 0.1), (u64::MAX, 0.01), (9, 0.0), (9, 1.0), (9, f64::NAN)] {
        assert!(matches!(CuckooFilter::new(capacity, rate), Err(Error::Invalid(_))));
    }
}
