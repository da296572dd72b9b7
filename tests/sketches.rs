//! The sketches against exact counts and quantiles.

use std::collections::HashMap;

use rustbloom::{CountMinSketch, TDigest, TopK};

fn zipf(skew: f64, draws: usize) -> (Vec<usize>, HashMap<usize, u32>) {
    let mut random = fastrand::Rng::with_seed(14);
    let add = |sum: &mut f64, rank: i32| {
        *sum += f64::from(rank).powf(-skew);
        Some(*sum)
    };
    let sums: Vec<f64> = (1..=100_000).scan(0.0, add).collect();
    let mut draw = || {
        let point = random.f64() * sums[sums.len() - 1];
        sums.partition_point(|&sum| sum < point)
    };
    let stream: Vec<usize> = (0..draws).map(|_| draw()).collect();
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
            let (mut right, mut error) = (0.0, 0.0);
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

#[test]
fn t_digest_quantiles_are_near_the_exact_ones() {
    const N: usize = 200_000;
    let mut random = fastrand::Rng::with_seed(15);
    let inputs: [(&str, Vec<f64>); 6] = [
        ("uniform", (0..N).map(|_| random.f64()).collect()),
        ("skewed", (0..N).map(|_| (8.0 * random.f64().powi(3)).exp()).collect()),
        ("rising", (0..N).map(|it| it as f64).collect()),
        ("falling", (0..N).map(|it| -(it as f64)).collect()),
        ("constant", vec![0.1; N]),
        ("huge", (0..N).map(|_| (2.0 * random.f64() - 1.0) * f64::MAX).collect()),
    ];
    for (name, mut values) in inputs {
        let mut digest = TDigest::new(100).unwrap();
        values.iter().for_each(|&value| digest.add(value).unwrap());
        values.sort_by(f64::total_cmp);
        for q in [0.0, 0.0001, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999, 1.0] {
            // Half of the widest centroid that the folding rule allows here.
            let slack = std::f64::consts::PI * (N as f64).ln() / 100.0 * q * (1.0 - q);
            let exact = |q: f64| values[((q * N as f64) as usize).min(N - 1)];
            let estimate = digest.quantile(q).unwrap();
            assert!((exact(q - slack)..=exact(q + slack)).contains(&estimate), "{name} at {q}");
        }
    }
}

#[test]
fn reading_a_t_digest_does_not_change_its_later_answers() {
    let (mut read, mut unread) = (TDigest::new(20).unwrap(), TDigest::new(20).unwrap());
    for value in (0..5000).map(|it| f64::from(it * 7919 % 1000)) {
        read.add(value).unwrap();
        unread.add(value).unwrap();
        assert!(read.cdf(value).is_some());
    }
    assert_eq!(read.quantile(0.37), unread.quantile(0.37));
}
