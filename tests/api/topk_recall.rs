//! A Top-K at the default sizes finds the most frequent items in whatever order they come.

use std::time::Duration;

use crate::common::{time, zipf_ranks};
use rustbloom::TopK;

const EVENTS: usize = 600_000;

/// Above any rank that `zipf_ranks` draws.
const ITEMS: usize = 100_000;

/// Makes the events for a seed.
type Stream = fn(u64) -> Vec<usize>;

const STREAMS: [(&str, Stream); 4] = [
    ("steady", |seed| zipf_ranks([0.8, 1.0][seed as usize % 2], seed).take(EVENTS).collect()),
    ("flat, then new items", |seed| {
        let flat = (0..EVENTS / 2).map(|step| ITEMS + step % 1000);
        flat.chain(zipf_ranks(1.0, seed).take(EVENTS / 2)).collect()
    }),
    ("twelve periods", |seed| {
        // Periods differ in length, so that their most frequent items do not tie.
        let mut ranks = zipf_ranks(1.0, seed);
        let mut events = Vec::new();
        for period in 0..12 {
            let len = EVENTS / 18 + period * 7 % 12 * EVENTS / 200;
            events.extend(ranks.by_ref().take(len).map(|rank| period * ITEMS + rank));
        }
        events
    }),
    ("sorted", |seed| {
        let mut events: Vec<usize> = zipf_ranks(1.0, seed).take(EVENTS).collect();
        let mut order: Vec<usize> = (0..ITEMS).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        events.sort_unstable_by_key(|&rank| order[rank]);
        events
    }),
];

fn empty(k: u32, is_windowed: bool) -> TopK {
    let mut top = TopK::new(k).unwrap();
    if is_windowed {
        top = top.with_window(Duration::from_secs(60), 4).unwrap();
    }
    top.set_time(time(0));
    top
}

/// The share of the true top `k` that is listed. A window gets the events over `span_ms`.
fn recall(events: &[usize], seed: u64, k: u32, span_ms: Option<u64>) -> f64 {
    let mut top = empty(k, span_ms.is_some());
    let mut counts = vec![0_u32; 12 * ITEMS];
    for (step, batch) in (0..).zip(events.chunks(events.len().div_ceil(100))) {
        top.set_time(time(span_ms.unwrap_or(0) * step / 100));
        for &event in batch {
            // Each seed has its own names, and so its own cells.
            top.add((seed << 32 | event as u64).to_le_bytes(), 1);
            counts[event] += 1;
        }
    }
    let least = *counts.clone().select_nth_unstable_by(k as usize - 1, |a, b| b.cmp(a)).1;
    let right = top.list().into_iter().filter(|&(name, estimate)| {
        let count = counts[u32::from_le_bytes(*name.first_chunk().unwrap()) as usize];
        assert!(estimate <= count, "a count of {count} is given as {estimate}");
        count >= least
    });
    right.count() as f64 / f64::from(k)
}

fn check_mean_recall(seeds: u64) {
    let mut lowest = 1.0_f64;
    for (name, stream) in STREAMS {
        let runs: Vec<_> = (0..seeds).map(|seed| (seed, stream(seed))).collect();
        for (form, span_ms) in [("plain", None), ("one slice", Some(0)), ("window", Some(60_000))] {
            let means = [10, 20, 100].map(|k| {
                let recalls = runs.iter().map(|(seed, events)| recall(events, *seed, k, span_ms));
                recalls.sum::<f64>() / seeds as f64
            });
            println!("{name}, {form}: {means:.3?} at k = 10, 20 and 100");
            lowest = means.into_iter().fold(lowest, f64::min);
        }
    }
    assert!(lowest >= 0.95, "a mean recall of {lowest}");
}

#[test]
fn mean_recall_is_high_in_any_order() {
    check_mean_recall(2);
}

#[test]
#[ignore = "takes long: make test-full"]
fn mean_recall_is_high_in_any_order_over_twenty_runs() {
    check_mean_recall(20);
}

/// The late item comes in steps that are each too small for the list.
#[test]
fn an_item_that_finds_every_cell_taken_is_listed_first() {
    for (trial, step) in (0..20).zip([1, 2, 7, 100, 900].into_iter().cycle()) {
        for mut top in [empty(10, false), empty(10, true)] {
            (0..1_000_000 / step).for_each(|event| drop(top.add(event % 1000, step)));
            let late = format!("late {trial}");
            (0..10_000 / step).for_each(|_| drop(top.add(&late, step)));
            let (first, count) = top.list()[0];
            assert!(first == late.as_bytes() && count <= 10_000, "{late}, in steps of {step}");
        }
    }
}

/// The lower the decay, the lower the counts that no longer decay.
#[test]
fn a_late_item_gets_in_at_any_decay() {
    for (decay, earlier) in [(0.01, 10), (0.5, 30), (0.99, 3000)] {
        let mut top = TopK::with_sizes(1, 1, 1, decay).unwrap();
        top.add("early", earlier);
        (0..40 * earlier).for_each(|_| drop(top.add("late", 1)));
        assert_eq!(top.list()[0].0, b"late", "decay {decay}");
    }
}
