//! Items whose hashes were chosen to crowd one spot of a table cost no other item its place.
//!
//! Never rewrite the golden files: a new format gets a new version and a new folder.

use std::time::Duration;

use crate::common::{ABSENT, assert_rate, chunked_file_of, golden_path, time, url};
use rustbloom::{BloomFilter, BloomOptions, CuckooFilter, Filter, Layout, StaticOptions};
use xxhash_rust::xxh3::xxh3_128;

/// `is_wanted` gets the high and the low half of each hash.
fn chosen(count: usize, is_wanted: impl Fn(u64, u64) -> bool) -> Vec<String> {
    let is_chosen = |item: &String| {
        let hash = xxh3_128(item.as_bytes());
        is_wanted((hash >> 64) as u64, hash as u64)
    };
    (0..u64::MAX).map(|number| format!("c{number}")).filter(is_chosen).take(count).collect()
}

fn with_zero_bits(count: usize, bits: u32) -> Vec<String> {
    chosen(count, |high, _| high.leading_zeros() >= bits)
}

/// Items whose two buckets are both among the first sixteenth of a cuckoo table.
fn in_few_buckets(count: usize, buckets: u64, width: u32) -> Vec<String> {
    let reduce = |word: u64, range: u64| ((u128::from(word) * u128::from(range)) >> 64) as u64;
    chosen(count, |high, low| {
        let steps = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];
        let mix =
            |word: u64, (shift, factor): (u32, u64)| (word ^ word >> shift).wrapping_mul(factor);
        let word = steps.into_iter().fold(reduce(high, (1 << width) - 1) + 1, mix);
        let first = reduce(low, buckets);
        let second = ((reduce(word, buckets) | 1) + buckets - first) % buckets;
        first.max(second) < buckets / 16
    })
}

/// The same calls give the golden file. Returns what that file holds.
fn through_golden(name: &str, filter: Filter) -> Filter {
    let path = golden_path(&format!("crowded/{name}"));
    let golden = std::fs::read(path).unwrap();
    let loaded = Filter::read_from(&golden[..]).unwrap();
    assert!(
        chunked_file_of(&filter) == golden && chunked_file_of(&loaded) == golden,
        "{name} differs"
    );
    assert_eq!(loaded.stats(), filter.stats());
    loaded
}

fn bloom_through_golden(name: &str, filter: BloomFilter) -> BloomFilter {
    assert_eq!(filter.stats().format_version, Some(3));
    let Filter::Bloom(loaded) = through_golden(name, Filter::Bloom(filter)) else { panic!() };
    loaded
}

#[test]
fn a_growing_bloom_filter_refuses_no_item() {
    let mut builder = StaticOptions::new(0.01).builder().unwrap();
    builder.insert_all(0..500).unwrap();
    let filters =
        [("bloom", BloomFilter::new(100, 0.01).unwrap()), ("static", builder.build().unwrap())];
    for (name, mut filter) in filters {
        let items = [with_zero_bits(330, 4), (0..10_000).map(url).collect()].concat();
        let items = [items, with_zero_bits(2000, 9)].concat();
        items.iter().for_each(|item| _ = filter.insert(item).unwrap());
        let mut filter = bloom_through_golden(name, filter);
        // Splits make room in the groups that were full.
        (10_000..300_000).for_each(|number| _ = filter.insert(url(number)).unwrap());
        assert!(items.iter().all(|item| filter.contains(item) && filter.insert(item) == Ok(false)));
        let hits = (ABSENT..ABSENT + 100_000).filter(|&number| filter.contains(url(number)));
        assert_rate(hits.count() as u64, 100_000, 0.01, name);
        filter.clear();
        assert_eq!(filter.stats().format_version, Some(2));
    }
}

/// A filter with 734 buckets and fingerprints of 13 bits, and items that crowd it.
fn cuckoo_and_crowd() -> (CuckooFilter, Vec<String>) {
    (CuckooFilter::new(2000, 0.001).unwrap(), in_few_buckets(800, 734, 13))
}

#[test]
fn a_cuckoo_filter_spends_no_table_on_chosen_items() {
    let (mut filter, crowd) = cuckoo_and_crowd();
    let others: Vec<String> = (0..1200).map(url).collect();
    filter.insert_all(crowd.iter().chain(&others).chain(&crowd[700..])).unwrap();
    assert_eq!((filter.stats().layers, filter.stats().format_version), (1, Some(2)));
    let Filter::Cuckoo(mut filter) = through_golden("cuckoo", Filter::Cuckoo(filter)) else {
        panic!()
    };
    for (index, item) in crowd.iter().enumerate() {
        assert!(filter.count(item) > u64::from(index >= 700) && filter.remove(item));
    }
    assert!(crowd[700..].iter().all(|item| filter.remove(item)));
    assert!(others.iter().all(|item| filter.contains(item)));
    assert!(others.iter().all(|item| filter.remove(item)));
    assert_eq!((filter.stats().items, filter.stats().format_version), (0, Some(1)));
}

#[test]
fn compacting_keeps_the_chosen_items_of_a_later_table() {
    let (mut filter, crowd) = cuckoo_and_crowd();
    let others: Vec<String> = (0..2010).map(url).collect();
    filter.insert_all(others.iter().chain(&crowd)).unwrap();
    assert!(others.iter().all(|item| filter.remove(item)));
    filter.compact();
    assert!(filter.stats().layers <= 2 && crowd.iter().all(|item| filter.remove(item)));
    assert_eq!(filter.stats().items, 0);
}

#[test]
fn a_window_takes_chosen_items_without_growing_and_forgets_them_in_time() {
    // That is 366 buckets, with fingerprints of 14 bits.
    let options = BloomOptions::new(1000, 0.0008).window(Duration::from_secs(4));
    let crowd = in_few_buckets(600, 366, 14);
    let others = (0..80).map(url).collect::<Vec<_>>();
    let cases = [
        ("window-fixed", options.expansion(0), 2),
        ("window-native1", options.layout(Layout::Native1), 1),
    ];
    for (name, options, version) in cases {
        let mut filter = options.build().unwrap();
        let refreshed = &crowd[300..500];
        for (second, items) in (0..).zip([&crowd[..400], &crowd[400..], &others, refreshed]) {
            items.iter().for_each(|item| _ = filter.insert_at(item, time(1000 * second)).unwrap());
        }
        assert_eq!(filter.stats().layers, 1);
        let mut filter = bloom_through_golden(name, filter);
        for (second, expected) in [(4, 600), (5, 300), (6, 200), (7, 200), (8, 0)] {
            let now = time(1000 * second);
            filter.insert_at("a write", now).unwrap();
            let alive = crowd.iter().filter(|item| filter.contains_at(item, now)).count();
            // Chosen items are often false positives of each other.
            assert!((expected..=expected * 21 / 20).contains(&alive), "{alive} at {second} s");
        }
        assert_eq!(filter.stats().format_version, Some(version));
    }
}
