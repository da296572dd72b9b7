//! Static filters: their size, their rate, and that only the set of items decides their bytes.

use crate::common::{ABSENT, KINDS, Kind, assert_rate, found, in_batches, url};
use rustbloom::{BloomFilter, Error, Family, Filter, StaticOptions};
use xxhash_rust::xxh3::xxh3_64;

fn built(options: StaticOptions, count: u64, kind: Kind) -> BloomFilter {
    let mut builder = options.builder().unwrap();
    in_batches(0..count, kind, |items| builder.insert_all(items).unwrap());
    builder.build().unwrap()
}

fn bytes_of(filter: &BloomFilter) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.write_to(&mut bytes).unwrap();
    bytes
}

#[track_caller]
fn assert_sound(filter: &BloomFilter, count: u64, kind: Kind, probes: u64) {
    let ask = |items: &[String], each: &mut dyn FnMut(bool)| filter.contains_all(items, each);
    let stats = filter.stats();
    assert_eq!(found(0..count, kind, ask), count);
    let hits = found(ABSENT..ABSENT + probes, kind, ask);
    assert!(stats.estimated_error_rate <= stats.error_rate);
    assert_rate(hits, probes, stats.estimated_error_rate, &format!("{count} items"));
}

/// 0.01 is the tightest, and 0.0062 lies where mixing two widths wastes the most.
#[test]
fn a_million_items_take_within_a_tenth_of_the_limit() {
    let rates = [0.01, 0.0062, 0.001, 1e-4, 1e-5, 1e-6, 1e-9];
    for ((rate, count), (_, kind)) in
        rates.into_iter().zip([1_000_000, 1_300_000].repeat(4)).zip(KINDS.repeat(3))
    {
        let options = StaticOptions::new(rate);
        let filter = built(options, count, kind);
        let bytes = filter.stats().bytes as f64;
        let ratio = 8.0 * bytes / count as f64 / -f64::log2(rate);
        println!("{count} items at {rate}: {ratio:.4} times the limit");
        assert!(ratio <= 1.10);
        assert!((options.bytes(count).unwrap() as f64 / bytes - 1.0).abs() < 0.01);
        assert_sound(&filter, count, kind, 1_000_000);
    }
}

#[test]
#[ignore = "takes long: make test-full"]
fn low_rates_hold_over_a_hundred_million_lookups() {
    for rate in [1e-5, 1e-6] {
        assert_sound(
            &built(StaticOptions::new(rate), 10_000_000, url),
            10_000_000,
            url,
            100_000_000,
        );
    }
}

#[test]
fn every_small_size_works() {
    for count in (0..200).chain([2047, 3071, 3072, 5000, 40_000]) {
        for rate in [0.25, 0.01, 1e-9] {
            let filter = built(StaticOptions::new(rate).seed(count), count, url);
            assert_eq!(filter.stats().items, count);
            assert_sound(
                &BloomFilter::read_from(&bytes_of(&filter)[..]).unwrap(),
                count,
                url,
                3000,
            );
        }
    }
}

/// The second builder has so little memory that it spills.
#[test]
fn order_repeats_memory_and_cores_change_no_byte() {
    for count in [100, 30_000, 1_200_000] {
        let options = StaticOptions::new(0.003);
        let mut numbers = (0..count).collect::<Vec<u64>>();
        let expected = bytes_of(&built(options, count, |number| number.to_string()));
        numbers.extend((0..count).map(|number| number % 7 * number / 7));
        fastrand::Rng::with_seed(51).shuffle(&mut numbers);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        let again = pool.install(|| {
            let mut builder = options.builders(500).unwrap().remove(0);
            builder.insert_all(numbers).unwrap();
            builder.build().unwrap()
        });
        assert!(bytes_of(&again) == expected, "{count} items");
    }
}

#[test]
fn later_adds_cost_little_and_keep_the_rate() {
    let mut filter = built(StaticOptions::new(0.01), 1_000_000, url);
    let before = filter.stats().bytes;
    in_batches(1_000_000..1_002_000, url, |items| filter.insert_all(items, drop).unwrap());
    let growth = filter.stats().bytes as f64 / before as f64 - 1.0;
    println!("2,000 adds: {:.2}% more", 100.0 * growth);
    assert!(growth < 0.02);
    in_batches(1_002_000..3_000_000, url, |items| filter.insert_all(items, drop).unwrap());
    assert_sound(
        &BloomFilter::read_from(&bytes_of(&filter)[..]).unwrap(),
        3_000_000,
        url,
        1_000_000,
    );
}

#[test]
fn what_it_cannot_do_is_refused_with_the_reason() {
    for rate in [9.9e-10, 0.0, 1.0, f64::NAN] {
        assert!(matches!(StaticOptions::new(rate).builder(), Err(Error::Invalid(_))));
    }
    let mut fixed = built(StaticOptions::new(1e-9).nonscaling(true), 10, url);
    assert_eq!((fixed.insert(url(3)), fixed.insert("new")), (Ok(false), Err(Error::Full)));
    assert!(fixed.union(&fixed).unwrap_err().to_string().contains("static"));
    fixed.clear();
    assert!(bytes_of(&fixed) == bytes_of(&BloomFilter::new(100, 1e-9).unwrap()));
}

/// Each chunk gets a sound checksum, so that only the loader's own checks stand in the way.
#[test]
fn a_directory_that_would_mislead_a_lookup_is_refused() {
    const DATA_START: usize = 24;
    let filter = Filter::Bloom(built(StaticOptions::new(0.01), 6000, url));
    // Of three entries, all bytes but the seed.
    for at in (0..24).filter(|at| at % 8 > 0) {
        let mut chunks: Vec<_> =
            filter.chunks().map(|(iterator, it)| (iterator, it.to_vec())).collect();
        let (content, checksum) = chunks[1].1.split_last_chunk_mut().unwrap();
        content[DATA_START + at] ^= 1;
        *checksum = xxh3_64(content).to_le_bytes();
        let error: Error =
            Filter::from_chunks(Family::Bloom, chunks.into_iter().map(Ok)).unwrap_err();
        assert!(error.to_string().contains("segment"), "{error}");
    }
}
