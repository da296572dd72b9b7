//! The Bloom filter that threads share. The core's unit tests try its small races under loom.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use rustbloom::{
    BloomFilter, BloomOptions, ConcurrentBloomFilter, Error, Filter, Layout, Match, StaticOptions,
};

use crate::common::{ABSENT, assert_rate, file_of, found, url};

const THREADS: u64 = 4;

fn on_threads<T: Send>(job: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(THREADS as usize);
    thread::scope(|scope| {
        let (start, job) = (&start, &job);
        let spawn = |number| scope.spawn(move || (start.wait(), job(number)).1);
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn starting_filters() -> Vec<BloomFilter> {
    let options = |capacity| BloomOptions::new(capacity, 0.001);
    let mut filters: Vec<_> = [
        options(1),
        options(100_000),
        options(3000).seed(7).expansion(3),
        options(3000).layout(Layout::Native1),
        options(3000).lowercase(true).trim(true),
        options(3000).matching(Match::Address),
        BloomOptions::new(3000, 1e-20),
    ]
    .map(|it| it.build().unwrap())
    .into();
    for (index, items) in [(2, 100), (2, 4000), (3, 4000)] {
        let mut used = filters[index].clone();
        used.insert_iter(0..items, drop).unwrap();
        filters.push(used);
    }
    let mut excepting = options(3000).build().unwrap();
    excepting.except(url(7)).unwrap();
    excepting.except(url(ABSENT)).unwrap();
    filters.extend([excepting, StaticOptions::new(0.01).builder().unwrap().build().unwrap()]);
    filters
}

#[test]
fn on_one_thread_it_gives_the_answers_and_the_file_of_an_ordinary_filter() {
    let item = |number: u64| format!("https://Example.org/Page/{}", number % 9000);
    for (index, mut plain) in starting_filters().into_iter().enumerate() {
        let shared = ConcurrentBloomFilter::from(plain.clone());
        for start in (0..12_000).step_by(2000) {
            let mut file = Vec::new();
            shared.write_to(&mut file).unwrap();
            assert!(file == file_of(&Filter::Bloom(plain.clone())), "filter {index} at {start}");
            assert_eq!(shared.items(), plain.stats().items);
            for item in (start..start + 500).map(item).chain([url(7)]) {
                assert_eq!(shared.insert(&item), plain.insert(&item));
            }
            let batch: Vec<_> = (start + 400..start + 2000).map(item).collect();
            let mut answers = [Vec::new(), Vec::new()];
            shared.insert_all(&batch, |it| answers[0].push(it)).unwrap();
            plain.insert_all(&batch, |it| answers[1].push(it)).unwrap();
            let asked: Vec<_> = (0..9000).step_by(7).map(item).chain([url(ABSENT)]).collect();
            shared.contains_all(&asked, |it| answers[0].push(it));
            plain.contains_all(&asked, |it| answers[1].push(it));
            assert!(answers[0] == answers[1], "filter {index}");
            assert!(asked.iter().all(|item| shared.contains(item) == plain.contains(item)));
        }
        assert!(file_of(&Filter::Bloom(shared.into())) == file_of(&Filter::Bloom(plain)));
    }
}

/// All threads insert the same items, half of them in batches.
#[test]
fn racing_threads_lose_no_item_and_one_says_that_each_is_new() {
    const ITEMS: u64 = 150_000;
    let options = |capacity| BloomOptions::new(capacity, 1e-12);
    let window = options(1000).window(Duration::from_secs(86_400));
    let layers = options(70_000).layout(Layout::Native1);
    for options in [options(4 * ITEMS), options(70_000), options(1), layers, window] {
        let filter = ConcurrentBloomFilter::from(options.build().unwrap());
        let answers = on_threads(|thread| {
            let mut answers = Vec::new();
            if thread % 2 == 0 {
                filter.insert_all(0..ITEMS, |is_new| answers.push(is_new)).unwrap();
            }
            for item in answers.len() as u64..ITEMS {
                answers.push(filter.insert(item).unwrap());
                assert!(filter.contains(item));
            }
            answers
        });
        assert!((0..ITEMS as usize).all(|item| answers.iter().any(|own| own[item])));
        let said_new = answers.iter().flatten().filter(|&&is_new| is_new).count();
        assert_eq!(filter.items(), said_new as u64);
        BloomFilter::from(filter).contains_iter(0..ITEMS, |found| assert!(found));
    }
}

#[test]
fn other_threads_and_copies_find_every_item_whose_insert_has_returned() {
    const ITEMS: u64 = 200_000;
    let filter = ConcurrentBloomFilter::new(ITEMS, 0.001).unwrap();
    let done = [const { AtomicU64::new(0) }; THREADS as usize];
    on_threads(|thread| {
        let other = (thread + 1) % THREADS;
        for number in 0..ITEMS {
            filter.insert(number * THREADS + thread).unwrap();
            done[thread as usize].store(number + 1, Ordering::Release);
            let returned = done[other as usize].load(Ordering::Acquire);
            assert!(returned == 0 || filter.contains((returned - 1) * THREADS + other));
            if number % 30_000 == 0 {
                let items = (0..returned).map(|number| number * THREADS + other);
                filter.to_filter().contains_iter(items, |found| assert!(found));
            }
        }
    });
}

#[test]
fn it_keeps_its_rate_as_threads_make_it_grow() {
    for capacity in [100, 100_000, 400_000] {
        let filter = ConcurrentBloomFilter::new(capacity, 0.01).unwrap();
        on_threads(|thread| {
            filter.insert_all((0..100_000).map(|it| url(it * THREADS + thread)), drop).unwrap();
        });
        let ask = |items: &[String], each: &mut dyn FnMut(bool)| filter.contains_all(items, each);
        assert_eq!(found(0..400_000, url, ask), 400_000);
        assert_rate(found(ABSENT..ABSENT + 300_000, url, ask), 300_000, 0.01, "a shared filter");
    }
}

#[test]
fn a_filter_that_cannot_grow_takes_exactly_its_capacity() {
    const CAPACITY: u64 = 100_003;
    let options = BloomOptions::new(CAPACITY, 1e-9).expansion(0);
    let filter = ConcurrentBloomFilter::from(options.build().unwrap());
    let taken = on_threads(|thread| {
        let mut taken = 0;
        let items = (0..).map(|number| number * THREADS + thread);
        assert_eq!(filter.insert_all(items, |_| taken += 1), Err(Error::Full));
        assert!((0..taken).all(|number| filter.contains(number * THREADS + thread)));
        taken
    });
    assert_eq!((taken.iter().sum(), filter.items()), (CAPACITY, CAPACITY));
}

#[test]
fn a_batch_s_callback_may_use_the_filter() {
    let filter = ConcurrentBloomFilter::new(1, 1e-9).unwrap();
    filter.insert_all(0..10, |_| _ = filter.insert("again").unwrap()).unwrap();
    filter.contains_all(0..10, |_| _ = filter.insert("once more").unwrap());
    assert_eq!(filter.items(), 12);
}
