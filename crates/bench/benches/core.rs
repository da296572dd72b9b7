//! The structures without a server, beside the fastest crates of their kind.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use fastbloom::AtomicBloomFilter;
use rustbloom_core::{
    BloomFilter, BloomOptions, ConcurrentBloomFilter, CuckooFilter, Family, StaticOptions, TopK,
};
use xorf::{BinaryFuse8, Filter};
use xxhash_rust::xxh3::xxh3_64;

const BATCH: u64 = 1_000_000;

type Url = [u8; 40];

fn url(number: u64) -> Url {
    let mut url = *b"https://example.org/page/000000000000000";
    let mut rest = number;
    for digit in url[25..].iter_mut().rev() {
        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    url
}

/// Half are among the first `stored`, in no order that a branch could learn.
fn questions(stored: u64) -> Vec<Url> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..BATCH).map(|_| url(random.u64(..2 * stored))).collect()
}

fn count_found(ask: impl FnOnce(&mut dyn FnMut(bool))) -> u64 {
    let mut found = 0;
    ask(&mut |is_found| found += u64::from(is_found));
    found
}

/// Both filters are sized for, and filled to, a rate of 0.01.
fn bloom(criterion: &mut Criterion) {
    for (name, items) in [("bloom-100k", 100_000), ("bloom-100m", 100_000_000)] {
        let ours = || BloomOptions::new(items, 0.01).expansion(0).build().unwrap();
        let theirs =
            || fastbloom::BloomFilter::with_false_pos(0.01).seed(&1).expected_items(items as usize);
        let mut our_filter = ours();
        let mut their_filter = theirs();
        for start in (0..items).step_by(100_000) {
            let urls: Vec<Url> = (start..start + 100_000).map(url).collect();
            our_filter.insert_all(&urls, drop).unwrap();
            urls.iter().for_each(|url| _ = their_filter.insert(&url[..]));
        }
        let urls = questions(items);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(BATCH));
        group.bench_function("batch lookup/rustbloom", |it| {
            it.iter(|| count_found(|each| our_filter.contains_all(&urls, each)))
        });
        group.bench_function("lookup/rustbloom", |it| {
            it.iter(|| urls.iter().filter(|url| our_filter.contains(url)).count())
        });
        group.bench_function("lookup/fastbloom", |it| {
            it.iter(|| urls.iter().filter(|url| their_filter.contains(&url[..])).count())
        });
    }
    let urls: Vec<Url> = (0..BATCH).map(url).collect();
    let mut group = criterion.benchmark_group("bloom-1m");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("batch add/rustbloom", |it| {
        it.iter(|| BloomFilter::new(BATCH, 0.01).unwrap().insert_all(&urls, drop))
    });
    group.bench_function("add/fastbloom", |it| {
        let empty = || fastbloom::BloomFilter::with_false_pos(0.01).expected_items(urls.len());
        it.iter_batched(
            empty,
            |mut filter| urls.iter().filter(|url| filter.insert(&url[..])).count(),
            BatchSize::LargeInput,
        );
    });
}

/// Fills a new filter on so many threads, each with its share of the URLs.
fn fill<F: Sync>(filter: F, urls: &[Url], threads: usize, insert: impl Fn(&F, &[Url]) + Sync) -> F {
    std::thread::scope(|scope| {
        for share in urls.chunks(urls.len() / threads) {
            scope.spawn(|| insert(&filter, share));
        }
    });
    filter
}

/// Both filters are for 100M items at 0.01. Their pages are resident before the time starts.
fn threads(criterion: &mut Criterion) {
    const CAPACITY: u64 = 100_000_000;
    let urls: Vec<Url> = (0..10 * BATCH).map(url).collect();
    let earlier: Vec<Url> = (10 * BATCH..11 * BATCH).map(url).collect();
    let ours = || {
        let filter = ConcurrentBloomFilter::new(CAPACITY, 0.01).unwrap();
        filter.insert_all(&earlier, drop).map(|()| filter).unwrap()
    };
    let theirs = || {
        let builder = AtomicBloomFilter::with_false_pos(0.01).seed(&1);
        let filter = builder.expected_items(CAPACITY as usize);
        earlier.iter().for_each(|url| _ = filter.insert(&url[..]));
        filter
    };
    let mut group = criterion.benchmark_group("threads-100m");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(urls.len() as u64));
    for threads in [1, 2] {
        let batch = |it: &ConcurrentBloomFilter, urls: &[Url]| it.insert_all(urls, drop).unwrap();
        let singly = |it: &ConcurrentBloomFilter, urls: &[Url]| {
            urls.iter().for_each(|url| _ = black_box(it.insert(url)));
        };
        let other = |it: &AtomicBloomFilter, urls: &[Url]| {
            urls.iter().for_each(|url| _ = black_box(it.insert(&url[..])));
        };
        group.bench_function(format!("batch add/rustbloom/{threads}"), |it| {
            it.iter_batched(ours, |it| fill(it, &urls, threads, batch), BatchSize::PerIteration)
        });
        group.bench_function(format!("add/rustbloom/{threads}"), |it| {
            it.iter_batched(ours, |it| fill(it, &urls, threads, singly), BatchSize::PerIteration)
        });
        group.bench_function(format!("add/fastbloom/{threads}"), |it| {
            it.iter_batched(theirs, |it| fill(it, &urls, threads, other), BatchSize::PerIteration)
        });
    }
}

type Chain = Vec<bloomfilter::Bloom<[u8]>>;

/// Our filter of the same bits. The library takes it in chunks, which `docs/formats.md` defines.
fn imported(chain: &Chain, counts: &[(u64, u64)], seed: [u8; 32]) -> BloomFilter {
    const ARRAY_HEAD_BYTES: usize = 45;
    let sealed = |frame: Vec<u8>| [&frame[..], &xxh3_64(&frame).to_le_bytes()].concat();
    let arrays: Vec<_> = chain.iter().map(|layer| &layer.as_slice()[ARRAY_HEAD_BYTES..]).collect();
    let layers: Vec<_> = (chain.iter().zip(counts).zip(&arrays))
        .map(|((layer, &(capacity, count)), bits)| {
            (capacity, count, layer.number_of_hash_functions(), bits.len() as u64)
        })
        .collect();
    let body =
        bincode::encode_to_vec((seed, 0.01, 0.5, 2_u32, layers), bincode::config::standard())
            .unwrap();
    let stamp = [0; 16];
    let data = arrays.concat();
    let header = sealed([&b"rustbloom\xff\xff\xff\x01\x05"[..], &stamp, &body].concat());
    let chunks =
        [(1, header), (data.len() as i64 + 1, sealed([&stamp, &[0; 8][..], &data].concat()))];
    match rustbloom_core::Filter::from_chunks(
        Family::Bloom,
        chunks.map(Ok::<_, rustbloom_core::Error>),
    ) {
        Ok(rustbloom_core::Filter::Bloom(filter)) => filter,
        other => panic!("{other:?}"),
    }
}

/// valkey-bloom's chain at 0.01, beside a loop over the crate that it is made of. That asks the newest
/// layer first, which is the faster order.
fn valkey(criterion: &mut Criterion) {
    const SEED: [u8; 32] = *b"two halves that are not the same";
    let holds = |chain: &Chain, url: &Url| chain.iter().rev().any(|layer| layer.check(url));
    for (name, first, items) in [
        ("valkey-1m", BATCH, BATCH),
        ("valkey-50m", 50 * BATCH, 50 * BATCH),
        ("valkey-grown-10m", 100, 10 * BATCH),
    ] {
        let mut chain = Chain::new();
        let mut counts = Vec::new();
        let mut added = 0;
        while added < items {
            let capacity = first << chain.len();
            let rate = 0.01 * 0.5_f64.powi(chain.len() as i32);
            let mut layer =
                bloomfilter::Bloom::new_for_fp_rate_with_seed(capacity as usize, rate, &SEED)
                    .unwrap();
            let count = capacity.min(items - added);
            (added..added + count).for_each(|number| layer.set(&url(number)[..]));
            chain.push(layer);
            counts.push((capacity, count));
            added += count;
        }
        let ours = imported(&chain, &counts, SEED);
        let urls = questions(items);
        assert!(urls.iter().all(|url| ours.contains(url) == holds(&chain, url)));
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(BATCH));
        group.bench_function("batch lookup/rustbloom", |it| {
            it.iter(|| count_found(|each| ours.contains_all(&urls, each)))
        });
        group.bench_function("lookup/bloomfilter", |it| {
            it.iter(|| urls.iter().filter(|url| holds(&chain, url)).count())
        });
    }
}

/// Both have a rate of 2^-8. The other crate takes hashes, so making those is part of its times.
fn static_filter(criterion: &mut Criterion) {
    const ITEMS: u64 = 10_000_000;
    let members = (0..ITEMS).map(url).collect::<Vec<_>>();
    let urls = questions(ITEMS);
    let ours = || {
        let mut builder = StaticOptions::new(1.0 / 256.0).nonscaling(true).builder().unwrap();
        builder.insert_all(&members).and_then(|()| builder.build()).unwrap()
    };
    let theirs = || {
        let hashes: Vec<u64> = members.iter().map(|url| xxh3_64(url)).collect();
        BinaryFuse8::try_from(&hashes).unwrap()
    };
    let our_filter = ours();
    let their_filter = theirs();
    let bits = [our_filter.stats().bytes, their_filter.len() as u64]
        .map(|it| 8.0 * it as f64 / ITEMS as f64);
    println!("static-10m/bits an item: rustbloom {:.2}, xorf {:.2}", bits[0], bits[1]);
    let mut group = criterion.benchmark_group("static-10m");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(ITEMS));
    group.bench_function("build/rustbloom", |it| it.iter(ours));
    group.bench_function("build/xorf", |it| it.iter(theirs));
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("batch lookup/rustbloom", |it| {
        it.iter(|| count_found(|each| our_filter.contains_all(&urls, each)))
    });
    group.bench_function("lookup/rustbloom", |it| {
        it.iter(|| urls.iter().filter(|url| our_filter.contains(url)).count())
    });
    group.bench_function("lookup/xorf", |it| {
        it.iter(|| urls.iter().filter(|url| their_filter.contains(&xxh3_64(*url))).count())
    });
}

/// The other crate's one-byte fingerprints in buckets of four give it a rate of about 0.03.
fn cuckoo(criterion: &mut Criterion) {
    let members = (0..BATCH).map(url).collect::<Vec<_>>();
    let urls = questions(BATCH);
    let ours = || {
        let mut filter = CuckooFilter::new(BATCH, 0.0157).unwrap();
        filter.insert_all(&members).map(|()| filter).unwrap()
    };
    let theirs = || {
        let mut filter =
            cuckoofilter::CuckooFilter::<std::hash::DefaultHasher>::with_capacity(members.len());
        members.iter().for_each(|url| _ = filter.add(&url[..]));
        filter
    };
    let our_filter = ours();
    let their_filter = theirs();
    let mut group = criterion.benchmark_group("cuckoo-1m");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("batch add/rustbloom", |it| it.iter(ours));
    group.bench_function("add/cuckoofilter", |it| it.iter(theirs));
    group.bench_function("batch lookup/rustbloom", |it| {
        it.iter(|| count_found(|each| our_filter.contains_all(&urls, each)))
    });
    group.bench_function("lookup/cuckoofilter", |it| {
        it.iter(|| urls.iter().filter(|url| their_filter.contains(&url[..])).count())
    });
}

fn topk(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    let urls: Vec<Vec<u8>> =
        (0..BATCH).map(|_| url(100_000_f64.powf(random.f64()) as u64).into()).collect();
    let mut ours = TopK::with_sizes(50, 2000, 7, 0.925).unwrap();
    let mut theirs = heavykeeper::TopK::<Vec<u8>>::new(50, 2000, 7, 0.925);
    let mut group = criterion.benchmark_group("topk-50");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("add/rustbloom", |it| {
        it.iter(|| urls.iter().for_each(|url| _ = black_box(ours.add(url, 1))))
    });
    group.bench_function("add/heavykeeper", |it| {
        it.iter(|| urls.iter().for_each(|url| theirs.add(&url[..], 1)))
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    targets = bloom, threads, valkey, static_filter, cuckoo, topk
}
criterion_main!(benches);
