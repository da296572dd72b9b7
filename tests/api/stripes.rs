//! The command's way of filling one filter from several threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use rustbloom::{BloomFilter, BloomOptions, Error, Filter, Layout};
use rustbloom_core::bloom::stripes::{InOrder, Stripes};

use crate::common::{file_of, url};

struct Turn<'a> {
    /// How many batches have finished each step that this batch has yet to take.
    passed: &'a [AtomicUsize],
    batch: usize,
}

impl InOrder for Turn<'_> {
    type Error = Error;

    fn in_order<T, R>(
        &mut self,
        shared: &Mutex<T>,
        step: impl FnOnce(&mut T) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let passed = self.passed.split_off_first().unwrap();
        while passed.load(SeqCst) != self.batch {
            thread::yield_now();
        }
        let result = step(&mut shared.lock().unwrap());
        passed.fetch_add(1, SeqCst);
        result
    }
}

fn fill(filter: &mut BloomFilter, batches: &[&[&[u8]]], threads: usize) -> Option<Vec<bool>> {
    let passed: [AtomicUsize; Stripes::STEPS_MAX] = Default::default();
    let answers = Mutex::new(vec![Vec::new(); batches.len()]);
    filter.in_stripes(|stripes| {
        let work = |first: usize| {
            for batch in (first..batches.len()).step_by(threads) {
                let is_new =
                    stripes.insert_all(batches[batch], &mut Turn { passed: &passed, batch });
                answers.lock().unwrap()[batch] = is_new.unwrap();
            }
        };
        thread::scope(|scope| (0..threads).for_each(|first| _ = scope.spawn(move || work(first))));
    })?;
    Some(answers.into_inner().unwrap().concat())
}

/// The capacities lie far below the distinct items, near them, and above all the items.
#[test]
fn any_number_of_threads_gives_the_answers_and_the_file_of_an_ordinary_filter() {
    let mut random = fastrand::Rng::with_seed(63);
    for round in 0..120 {
        let distinct = 1 << random.u8(..15);
        let urls: Vec<_> =
            (0..random.usize(..20_000)).map(|_| url(random.u64(..distinct))).collect();
        let items: Vec<&[u8]> = urls.iter().map(|it| it.as_bytes()).collect();
        let batches: Vec<_> =
            [&[][..]].into_iter().chain(items.chunks(random.usize(50..3000))).collect();
        let capacity = [1, 1 + distinct / 3, distinct, 20_000, 1_500_000][round % 5];
        let rate = [0.25, 0.01, 1e-6, 1e-16][round % 4];
        let mut plain = BloomOptions::new(capacity, rate).seed(round as u64).build().unwrap();
        let mut striped = plain.clone();
        let mut expected = Vec::new();
        plain.insert_all(&items, |is_new| expected.push(is_new)).unwrap();
        assert!(fill(&mut striped, &batches, 1 + round % 3) == Some(expected), "round {round}");
        assert!(
            file_of(&Filter::Bloom(striped)) == file_of(&Filter::Bloom(plain)),
            "round {round}"
        );
    }
}

#[test]
fn other_filters_are_left_to_the_caller() {
    let options = BloomOptions::new(1000, 0.01);
    let mut used = options.build().unwrap();
    used.insert("a").unwrap();
    let others =
        [options.layout(Layout::Native1), options.lowercase(true), BloomOptions::new(1000, 1e-30)];
    for mut filter in others.map(|it| it.build().unwrap()).into_iter().chain([used]) {
        assert_eq!(fill(&mut filter, &[], 1), None);
    }
}
