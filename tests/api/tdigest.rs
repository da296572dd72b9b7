//! T-digests against exact quantiles, on data that is shaped as real data is.

use crate::common;

use std::time::Duration;

use fastrand::Rng;
use rustbloom::TDigest;

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn one_of(random: &mut Rng, shares: &[(f64, f64)]) -> Option<f64> {
    let mut left = random.f64();
    shares.iter().find_map(|&(value, share)| {
        left -= share;
        (left < 0.0).then_some(value)
    })
}

/// The second argument runs from 0 to 1 over the stream.
type Shape = fn(&mut Rng, f64) -> f64;

const SHAPES: [(&str, Shape); 13] = [
    ("latencies with common values and timeouts", |random, _| {
        one_of(random, &[(1.0, 0.5), (2.0, 0.2), (5.0, 0.1), (30_000.0, 0.03)])
            .unwrap_or_else(|| (3.0 + normal(random)).exp())
    }),
    ("whole milliseconds", |random, _| (2.0 + normal(random)).exp().round()),
    ("status codes", |random, _| {
        let shares = [(200.0, 0.8), (301.0, 0.03), (304.0, 0.08), (404.0, 0.06), (500.0, 0.025)];
        one_of(random, &shares).unwrap_or(503.0)
    }),
    ("rounded prices", |random, _| (3.5 + normal(random)).exp().ceil() - 0.01),
    ("mostly zeros", |random, _| {
        one_of(random, &[(0.0, 0.9)]).unwrap_or_else(|| normal(random).exp())
    }),
    ("outliers on both sides", |random, _| {
        one_of(random, &[(-1e6, 0.004), (1e6, 0.02)]).unwrap_or(5.0)
    }),
    ("tens beside a spread", |random, _| {
        one_of(random, &[(10.0, 0.55)]).unwrap_or_else(|| 30.0 + 17.0 * random.f64())
    }),
    ("two modes far apart", |random, _| {
        normal(random) + if random.f64() < 0.6 { 10.0 } else { 1e5 }
    }),
    ("a value that comes late", |random, at| {
        one_of(random, &[(0.3, if at > 0.8 { 0.2 } else { 0.0 })]).unwrap_or_else(|| normal(random))
    }),
    ("hundreds of common values", |random, _| f64::from(random.u16(..250))),
    ("log-normal", |random, _| (2.0 * normal(random)).exp()),
    ("constant", |_, _| 0.1),
    ("huge", |random, _| (2.0 * random.f64() - 1.0) * f64::MAX),
];

fn draw(shape: Shape, count: usize, seed: u64) -> Vec<f64> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(|index| shape(&mut random, index as f64 / count as f64)).collect()
}

fn digest_of(values: &[f64]) -> TDigest {
    let mut digest = TDigest::new(100).unwrap();
    values.iter().for_each(|&value| digest.add(value).unwrap());
    digest
}

/// Returns the worst error in rank, having checked that a value which fills 2% is given exactly.
fn worst_error(digest: &TDigest, sorted: &[f64], what: &str) -> f64 {
    let count = sorted.len() as f64;
    let exact = |q: f64| sorted[((q * count) as usize).min(sorted.len() - 1)];
    let shares = |value: f64| {
        [sorted.partition_point(|&it| it < value), sorted.partition_point(|&it| it <= value)]
            .map(|position| position as f64 / count)
    };
    let error = |q: f64| {
        let estimate = digest.quantile(q).unwrap();
        if exact(q - 0.01) == exact(q + 0.01) {
            assert_eq!(estimate, exact(q), "{what} at {q}");
        }
        let [from, to] = shares(estimate);
        let [below, not_above] = shares(exact(q));
        let cdf_error = (digest.cdf(exact(q)).unwrap() - (below + not_above) / 2.0).abs();
        (from - q).max(q - to).max(cdf_error)
    };
    (1..1000).map(|step| error(f64::from(step) / 1000.0)).fold(0.0, f64::max)
}

/// With `--nocapture` it prints the figures of the performance page.
#[test]
fn every_quantile_is_within_one_percent_in_rank() {
    for (name, shape) in SHAPES {
        let mut worst = [0.0_f64; 4];
        for (seed, count) in (0..).zip([300, 1000, 5000, 30_000, 100_000, 100_000, 100_000]) {
            let values = draw(shape, count, seed);
            let mut rising = values.clone();
            rising.sort_by(f64::total_cmp);
            let falling: Vec<f64> = rising.iter().rev().copied().collect();
            let mut merged = TDigest::new(100).unwrap();
            values.chunks(count / 6).for_each(|part| merged.merge(&digest_of(part)).unwrap());
            let digests = [digest_of(&values), digest_of(&rising), digest_of(&falling), merged];
            for (order, digest) in digests.iter().enumerate() {
                let what = format!("{name}, {count} values, order {order}");
                worst[order] = worst[order].max(worst_error(digest, &rising, &what));
            }
        }
        println!(
            "{name}: as drawn, rising, falling and merged {:.2?} %",
            worst.map(|it| 100.0 * it)
        );
        assert!(worst.iter().all(|&error| error <= 0.01), "{name}: {worst:?}");
    }
}

/// Nine slices of uneven sizes pass through a window of four, in one digest and in three that are merged.
#[test]
fn a_window_is_as_accurate_over_its_live_slices() {
    let mut worst = [0.0_f64; 2];
    for (name, shape) in SHAPES {
        for (seed, count) in (0..).zip([900, 9000, 180_000]) {
            let values = draw(shape, count, seed);
            let slice_of = |index: usize| (9.0 * (index as f64 / count as f64).powf(1.3)) as u64;
            let empty = TDigest::new(100).unwrap().with_window(Duration::from_secs(4), 4).unwrap();
            let mut digests = vec![empty; 4];
            for (index, &value) in values.iter().enumerate() {
                for digest in [0, 1 + index % 3] {
                    digests[digest].set_time(common::time(1000 * slice_of(index)));
                    digests[digest].add(value).unwrap();
                }
            }
            let [whole, merged, others @ ..] = &mut digests[..] else { unreachable!() };
            others.iter().for_each(|other| merged.merge(other).unwrap());
            for now in [8, 9, 12] {
                let first = (0..count).position(|index| slice_of(index) + 4 >= now).unwrap();
                let mut live = values[first..].to_vec();
                live.sort_by(f64::total_cmp);
                for (worst, digest) in worst.iter_mut().zip([&mut *whole, &mut *merged]) {
                    digest.set_time(common::time(1000 * now));
                    assert_eq!(
                        (digest.min(), digest.max()),
                        (live.first().copied(), live.last().copied())
                    );
                    *worst =
                        worst.max(worst_error(digest, &live, &format!("{name}, {count} values")));
                }
                assert!(
                    worst.iter().all(|&error| error <= 0.01),
                    "{name}, {count} values: {worst:?}"
                );
            }
        }
    }
    println!("with a window, and merged: {:.2?} %", worst.map(|it| 100.0 * it));
}

#[test]
fn the_tails_are_finer_than_the_middle() {
    let mut values = draw(|random, _| (2.0 * normal(random)).exp(), 200_000, 15);
    let digest = digest_of(&values);
    values.sort_by(f64::total_cmp);
    for q in [0.0, 0.0001, 0.001, 0.01, 0.5, 0.99, 0.999, 0.9999, 1.0_f64] {
        let slack = (q.min(1.0 - q) / 10.0).min(0.001);
        let exact = |q: f64| values[((q * values.len() as f64) as usize).min(values.len() - 1)];
        assert!(
            (exact(q - slack)..=exact(q + slack)).contains(&digest.quantile(q).unwrap()),
            "at {q}"
        );
    }
}

#[test]
fn reading_does_not_change_later_answers() {
    let mut read = TDigest::new(20).unwrap();
    let mut unread = TDigest::new(20).unwrap();
    for value in (0..5000).map(|it| f64::from(it * 7919 % 1000)) {
        read.add(value).unwrap();
        unread.add(value).unwrap();
        assert!(read.cdf(value).is_some());
    }
    assert_eq!(read.quantile(0.37), unread.quantile(0.37));
}

/// Merging a digest with itself doubles its weights, so these come to span 60 powers of two.
#[test]
fn a_small_digest_of_very_uneven_weights_can_be_read_back() {
    let mut random = Rng::with_seed(26);
    for round in 0..200 {
        let mut digest = TDigest::new(1 + round % 5).unwrap();
        if round % 2 == 1 {
            digest = digest.with_window(Duration::from_secs(60), 1).unwrap();
            digest.set_time(std::time::UNIX_EPOCH);
        }
        for step in 1..=58 {
            for _ in 0..random.u8(..4) {
                digest.add(f64::from(step) * (2.0 * random.f64() - 1.0)).unwrap();
            }
            digest.merge(&digest.clone()).unwrap();
            let mut file = Vec::new();
            digest.write_to(&mut file).unwrap();
            let read = TDigest::read_from(&file[..]);
            assert!(read.is_ok(), "round {round}, step {step}: {read:?}");
        }
    }
}
