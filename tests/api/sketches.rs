//! Top-K and count-min against exact counts.

use crate::common;

use std::collections::HashMap;
use std::time::Duration;

use rustbloom::{CountMinSketch, Sketch, TopK};

fn zipf(skew: f64, draws: usize) -> (Vec<usize>, HashMap<usize, u32>) {
    let stream: Vec<usize> = common::zipf_ranks(skew, 14).take(draws).collect();
    let mut counts = HashMap::new();
    stream.iter().for_each(|&item| *counts.entry(item).or_default() += 1);
    (stream, counts)
}

#[test]
fn a_default_top_k_finds_and_counts_the_most_frequent() {
    for skew in [0.8, 1.0, 1.2] {
        let (stream, counts) = zipf(skew, 1_000_000);
        let mut falling: Vec<u32> = counts.values().copied().collect();
        falling.sort_unstable_by(|a, b| b.cmp(a));
        for k in [10, 100, 1000] {
            let mut top = TopK::new(k as u32).unwrap();
            stream.iter().for_each(|item| drop(top.add(item, 1)));
            let mut right = 0.0;
            let mut error = 0.0;
            for (name, estimate) in top.list() {
                let count = counts[&str::from_utf8(name).unwrap().parse().unwrap()];
                right += f64::from(count >= falling[k - 1]);
                error += f64::from(count.abs_diff(estimate)) / f64::from(count);
            }
            assert!(right >= 0.97 * k as f64 && error <= 0.05 * k as f64, "k {k}, skew {skew}");
        }
    }
}

#[test]
fn count_min_keeps_its_bound() {
    let (stream, counts) = zipf(0.9, 300_000);
    for (error, probability) in [(0.001, 0.01), (0.0001, 0.2), (0.01, 1e-6)] {
        let mut sketch = CountMinSketch::new(error, probability).unwrap();
        let mut other = sketch.clone();
        for pair in stream.chunks(2) {
            sketch.add(pair[0], 1);
            other.add(pair[1], 1);
        }
        sketch.merge(&other).unwrap();
        let excess =
            counts.iter().map(|(item, &count)| sketch.count(item).checked_sub(count).unwrap());
        let beyond =
            excess.filter(|&excess| f64::from(excess) > error * stream.len() as f64).count();
        assert!(beyond as f64 <= probability * counts.len() as f64, "{beyond} at {error}");
    }
}

/// A report of sums, in which the hottest items come last and find every cell taken.
#[test]
fn a_top_k_lists_hot_items_that_come_late_as_sums() {
    let (_, counts) = zipf(1.0, 3_000_000);
    let mut rising: Vec<_> = counts.into_iter().map(|(item, count)| (50 * count, item)).collect();
    rising.sort_unstable();
    for k in [10, 100] {
        let mut top = TopK::new(k as u32).unwrap();
        rising.iter().for_each(|&(count, item)| drop(top.add(item, count)));
        let exact = rising.iter().rev().take(k).map(|&(count, _)| count);
        assert!(top.list().into_iter().map(|(_, count)| count).eq(exact), "k {k}");
    }
}

#[test]
fn a_top_k_adds_up_the_sums_of_a_late_item() {
    let mut top = TopK::new(10).unwrap();
    (0..5000).for_each(|item| drop(top.add(item, 500)));
    let most = top.list()[0].1;
    for sums in 1..=20 {
        top.add("late", most + 1);
        top.add("late", 1);
        assert_eq!(top.list()[0], (&b"late"[..], sums * (most + 2)));
    }
}

/// Single events, of which those of ten new items are a fifth in the second half.
#[test]
fn a_top_k_finds_items_that_turn_hot_late() {
    let (mut stream, _) = zipf(0.8, 1_000_000);
    for (index, item) in stream.iter_mut().enumerate().skip(500_000).step_by(5) {
        *item = 1_000_000 + index / 5 % 10;
    }
    let mut top = TopK::new(20).unwrap();
    stream.iter().for_each(|item| drop(top.add(item, 1)));
    for item in (1_000_000..1_000_010).map(|item| item.to_string()) {
        let listed = top.list().into_iter().find(|it| it.0 == item.as_bytes());
        assert!(listed.is_some_and(|(_, count)| (9900..=10_000).contains(&count)), "{listed:?}");
    }
}

/// Shards get the events in turn, by their item, or in six stretches of time.
#[test]
fn six_merged_shards_find_the_top_of_the_whole_stream() {
    let ways: [fn(usize, usize) -> usize; 3] =
        [|index, _| index % 6, |_, item| item % 6, |index, _| index / 100_000];
    for skew in [0.8, 1.0, 1.2] {
        let (stream, counts) = zipf(skew, 600_000);
        let mut falling: Vec<u32> = counts.values().copied().collect();
        falling.sort_unstable_by(|a, b| b.cmp(a));
        let plain = TopK::new(100).unwrap();
        let mut windowed = plain.clone().with_window(Duration::from_secs(60), 4).unwrap();
        windowed.set_time(common::time(0));
        for (shard_of, empty) in ways.iter().flat_map(|way| [(way, &plain), (way, &windowed)]) {
            let mut shards = vec![empty.clone(); 6];
            for (index, &item) in stream.iter().enumerate() {
                shards[shard_of(index, item)].add(item, 1);
            }
            let merged = Sketch::merged(&shards.into_iter().map(Sketch::TopK).collect::<Vec<_>>());
            let Ok(Sketch::TopK(merged)) = merged else { panic!("{merged:?}") };
            let mut right = 0;
            let bound = merged.stats().error * stream.len() as f64;
            for (name, estimate) in merged.list() {
                let count = counts[&str::from_utf8(name).unwrap().parse().unwrap()];
                right += u32::from(count >= falling[99]);
                assert!(estimate <= count && f64::from(count - estimate) <= bound);
                assert_eq!(merged.count(name), estimate);
            }
            println!("skew {skew}: recall {right}%");
            assert!(right >= 95);
        }
    }
}
