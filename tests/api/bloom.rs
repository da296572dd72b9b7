//! A Bloom filter's guarantees: no false negative, its error rate, and merges.

use crate::common::{ABSENT, KINDS, Kind, assert_rate, found, in_batches, url};
use rustbloom::{BloomFilter, BloomOptions, Error, Layout};

fn filled(options: BloomOptions, numbers: std::ops::Range<u64>, kind: Kind) -> BloomFilter {
    let mut filter = options.build().unwrap();
    in_batches(numbers, kind, |items| filter.insert_all(items, drop).unwrap());
    filter
}

fn hits(filter: &BloomFilter, numbers: std::ops::Range<u64>, kind: Kind) -> u64 {
    found(numbers, kind, |items, each| filter.contains_all(items, each))
}

/// Fills filters that cannot grow until they refuse, which is the worst that they get.
fn check_full_filters(capacities: &[u64], probes_max: u64) {
    for (case, rate) in [1e-1, 1e-2, 1e-3, 1e-4, 1e-5].into_iter().enumerate() {
        for (index, &capacity) in capacities.iter().enumerate() {
            let kinds = KINDS.iter().cycle().skip(case + index);
            for (name, kind) in kinds.take(if probes_max > 1 << 24 { 3 } else { 1 }) {
                let filters = (2000 / capacity).clamp(1, 50);
                let mut false_positives = 0;
                let probes = ((2000.0 / rate) as u64).min(probes_max) / filters;
                for start in (0..filters).map(|filter| filter << 28) {
                    let options = BloomOptions::new(capacity, rate).expansion(0);
                    let mut filter = filled(options, start..start + capacity, *kind);
                    let refused = (start + capacity..).find(|&it| filter.insert(kind(it)).is_err());
                    assert_eq!(
                        hits(&filter, start..refused.unwrap(), *kind),
                        refused.unwrap() - start
                    );
                    false_positives +=
                        hits(&filter, ABSENT + start..ABSENT + start + probes, *kind);
                }
                assert_rate(false_positives, probes * filters, rate, &format!("{capacity} {name}"));
            }
        }
    }
}

#[test]
fn a_full_filter_keeps_its_rate() {
    check_full_filters(&[1, 3, 10, 100, 1000, 200_000], 1 << 20);
}

/// A million probes cannot tell such a rate from six times it. These can tell it from 1.4 times.
#[test]
fn a_full_filter_keeps_a_rate_of_one_in_a_million() {
    const PROBES: u64 = 100_000_000;
    for (capacity, filters) in [(10, 200), (50_000, 1)] {
        let mut false_positives = 0;
        for start in (0..filters).map(|filter| filter << 28) {
            let mut filter = BloomOptions::new(capacity, 1e-6).expansion(0).build().unwrap();
            (start..).find(|number: &u64| filter.insert(number.to_le_bytes()).is_err());
            let probes = ABSENT + start..ABSENT + start + PROBES / filters;
            false_positives +=
                probes.filter(|number| filter.contains(number.to_le_bytes())).count();
        }
        assert_rate(false_positives as u64, PROBES, 1e-6, "one in a million");
    }
}

#[test]
#[ignore = "takes minutes: make test-full"]
fn a_full_filter_keeps_its_rate_at_any_size() {
    check_full_filters(&[1, 10, 100, 1000, 100_000, 10_000_000], 30_000_000);
}

fn check_grown(options: BloomOptions, items: u64, (name, kind): (&str, Kind)) {
    let filter = filled(options, 0..items, kind);
    let stats = filter.stats();
    let probes = 400_000;
    assert_eq!(hits(&filter, 0..items, kind), items);
    let false_positives = hits(&filter, ABSENT..ABSENT + probes, kind);
    assert_rate(false_positives, probes, stats.error_rate, name);
    let ratio = stats.estimated_error_rate * probes as f64 / false_positives as f64;
    assert!((0.8..1.2).contains(&ratio), "{name}: the estimate is {ratio} of the measured rate");
}

#[test]
fn a_filter_keeps_and_knows_its_rate_when_full_and_as_it_grows() {
    for layout in [Layout::Native1, Layout::Native2] {
        let options = |capacity, rate| BloomOptions::new(capacity, rate).layout(layout);
        KINDS.into_iter().for_each(|kind| check_grown(options(100, 0.01), 819_000, kind));
        check_grown(options(10, 0.001), 100_000, KINDS[0]);
        check_grown(options(100, 0.01).expansion(1), 20_000, KINDS[1]);
        check_grown(options(1, 0.25).expansion(7), 100_000, KINDS[1]);
    }
    for capacity in [100, 1000, 10_000, 500_000] {
        check_grown(BloomOptions::new(capacity, 0.01), capacity, KINDS[0]);
    }
}

/// Grows a default filter, checking its size after every batch and its rate at each tripling.
fn check_default_growth(rate: f64, bits_max: f64, items: u64, (name, kind): (&str, Kind)) {
    let mut filter = BloomFilter::new(100, rate).unwrap();
    let mut added = 0;
    let mut worst = 0.0_f64;
    for size in std::iter::successors(Some(10_000), |&it| (it < items).then(|| items.min(3 * it))) {
        while added < size {
            let next = size.min(added + added / 200 + 1);
            in_batches(added..next, kind, |items| filter.insert_all(items, drop).unwrap());
            added = next;
            if added >= 10_000 {
                worst = worst.max(8.0 * filter.stats().bytes as f64 / added as f64);
            }
        }
        assert_rate(hits(&filter, ABSENT..ABSENT + 200_000, kind), 200_000, rate, name);
    }
    assert_eq!(hits(&filter, 0..items, kind), items);
    println!("{name} at {rate}: at most {worst:.2} bits an item; {:?}", filter.stats());
    assert!(worst <= bits_max);
}

#[test]
fn a_default_filter_stays_small_at_every_size() {
    for kind in KINDS {
        check_default_growth(0.01, 18.0, 300_000, kind);
        check_default_growth(1e-6, 35.0, 300_000, kind);
    }
}

#[test]
#[ignore = "takes minutes: make test-full"]
fn a_default_filter_stays_small_up_to_a_hundred_million() {
    KINDS.into_iter().for_each(|kind| check_default_growth(0.01, 18.0, 100_000_000, kind));
}

#[test]
fn capacity_and_layers_step_alike_in_both_versions() {
    for expansion in [1, 2, 7] {
        let options = BloomOptions::new(30, 1e-12).expansion(expansion);
        let mut filters =
            [Layout::Native1, Layout::Native2].map(|it| options.layout(it).build().unwrap());
        for item in 0..2000 {
            let [old, new] = filters.each_mut().map(|filter| {
                filter.insert(item).unwrap();
                let stats = filter.stats();
                (stats.items, stats.capacity, stats.layers, stats.reserved_capacity)
            });
            assert_eq!(old, new);
        }
    }
}

#[test]
fn filters_merge_across_versions_until_they_grow() {
    let [old, mut new] =
        [(Layout::Native1, 0..400), (Layout::Native2, 400..800)].map(|(layout, numbers)| {
            filled(BloomOptions::new(1000, 0.001).layout(layout), numbers, url)
        });
    for (first, second, version) in [(&old, &new, 1), (&new, &old, 2)] {
        let union = first.union(second).unwrap();
        assert_eq!((union.stats().format_version, hits(&union, 0..800, url)), (Some(version), 800));
    }
    in_batches(800..1500, url, |items| new.insert_all(items, drop).unwrap());
    assert!(matches!(old.union(&new), Err(Error::Mismatch(why)) if why.contains("grown")));
}

#[test]
fn a_million_items_take_about_what_redisbloom_takes() {
    let redisbloom = [(0.01, 11.03, 9.59), (0.001, 15.82, 14.38), (0.0001, 20.61, 19.17)];
    for (rate, scaling_bits, fixed_bits) in redisbloom {
        let bits = |expansion| {
            BloomOptions::new(1_000_000, rate).expansion(expansion).bytes().unwrap() as f64 * 8e-6
        };
        assert!(bits(2) <= 1.03 * scaling_bits && bits(0) <= 1.06 * fixed_bits, "{rate}");
    }
}

#[test]
fn a_batch_acts_as_its_items_one_by_one() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..50 {
        let options = BloomOptions::new(random.u64(1..80), 0.05).expansion(random.u32(..4));
        let items: Vec<u16> = (0..random.usize(..400)).map(|_| random.u16(..300)).collect();
        let mut single = options.build().unwrap();
        let mut batch = options.build().unwrap();
        let expected: Vec<bool> = items.iter().map_while(|item| single.insert(item).ok()).collect();
        let mut answers = Vec::new();
        let outcome = batch.insert_all(&items, |is_new| answers.push(is_new));
        assert_eq!((&answers, outcome.is_ok()), (&expected, expected.len() == items.len()));
        let [single, batch] = [single, batch].map(|filter| {
            let mut bytes = Vec::new();
            filter.write_to(&mut bytes).map(|()| bytes).unwrap()
        });
        assert_eq!(single, batch);
    }
}

#[test]
fn a_union_of_halves_answers_as_the_whole() {
    let options = BloomOptions::new(1_000_000, 0.01);
    let whole = filled(options, 0..1_000_000, url);
    let union =
        filled(options, 0..500_000, url).union(&filled(options, 500_000..1_000_000, url)).unwrap();
    assert!((0..1_200_000).map(url).all(|item| union.contains(&item) == whole.contains(&item)));
    assert!(union.stats().items.abs_diff(1_000_000) < 20_000);
    assert!(whole.union(&whole).is_ok());
    let too_full = whole.union(&filled(options, ABSENT..ABSENT + 20_000, url));
    assert!(matches!(too_full, Err(Error::Mismatch(why)) if why.contains("capacity")));
}

#[test]
fn an_intersection_holds_and_counts_the_common_items() {
    let options = BloomOptions::new(2_000_000, 0.01);
    let mut common = filled(options, 0..2_000_000, url)
        .intersection(&filled(options, 1_000_000..3_000_000, url))
        .unwrap();
    assert_eq!(hits(&common, 1_000_000..2_000_000, url), 1_000_000);
    assert!(common.stats().items.abs_diff(1_000_000) < 20_000, "{common:?}");
    // Its bits are fuller than its count says, and it must still grow in time.
    in_batches(3_000_000..4_000_000, url, |items| common.insert_all(items, drop).unwrap());
    assert_rate(hits(&common, ABSENT..ABSENT + 500_000, url), 500_000, 0.01, "refilled");
}

#[test]
fn bad_parameters_are_errors() {
    for (capacity, rate) in [(0, 0.1), (u64::MAX, 0.1), (9, 0.0), (9, 1.0), (9, f64::NAN)] {
        assert!(matches!(BloomFilter::new(capacity, rate), Err(Error::Invalid(_))));
    }
    assert!(matches!(BloomFilter::new(1 << 40, 1e-300), Err(Error::OutOfMemory(_))));
}
