//! Windowed filters against an exact model, by a clock that the test sets.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::common::{ABSENT, assert_rate};
use rustbloom::{BloomFilter, BloomOptions};

const WINDOW_MS: u64 = 60_000;
const CAPACITY: u64 = 10_000;
const RATE: f64 = 0.01;

fn options(capacity: u64, rate: f64) -> BloomOptions {
    BloomOptions::new(capacity, rate).window(Duration::from_millis(WINDOW_MS))
}

struct Model {
    filter: BloomFilter,
    /// For each item, the latest time that the clock had shown at its last add.
    added: HashMap<u64, u64>,
    now_ms: u64,
    latest_ms: u64,
    next_item: u64,
}

impl Model {
    fn new(options: BloomOptions) -> Self {
        let filter = options.build().unwrap();
        let now_ms = 1_800_000_000_123;
        Self { filter, added: HashMap::new(), now_ms, latest_ms: 0, next_item: 0 }
    }

    fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.now_ms)
    }

    /// Adds evenly for some windows. Items recur after `cycle`, if there is one.
    fn traffic(&mut self, windows: u64, per_window: u64, cycle: Option<u64>) {
        let start = self.now_ms;
        for step in 0..windows * per_window {
            self.now_ms = start + step * WINDOW_MS / per_window;
            self.latest_ms = self.latest_ms.max(self.now_ms);
            self.next_item += 1;
            let item = cycle.map_or(self.next_item, |cycle| self.next_item % cycle);
            self.filter.insert_at(item, self.time()).unwrap();
            self.added.insert(item, self.latest_ms);
            if step % (per_window * 2 / 3).max(1) == 0 {
                self.check();
            }
        }
    }

    fn check(&self) {
        let mut expired = 0;
        let mut remembered = 0;
        for (item, &at_ms) in &self.added {
            let is_present = self.filter.contains_at(item, self.time());
            assert!(
                is_present || self.now_ms.max(self.latest_ms) > at_ms + WINDOW_MS,
                "{item} was forgotten early"
            );
            if self.now_ms >= at_ms + WINDOW_MS * 5 / 4 {
                (expired, remembered) = (expired + 1, remembered + u64::from(is_present));
            }
        }
        assert_rate(remembered, expired, self.filter.stats().error_rate, "expired items");
        let strangers =
            (ABSENT..ABSENT + 20_000).filter(|it| self.filter.contains_at(it, self.time()));
        assert_rate(strangers.count() as u64, 20_000, self.filter.stats().error_rate, "strangers");
    }
}

#[test]
fn a_steady_load_takes_little_more_than_a_plain_filter() {
    for rate in [0.05, 0.01, 0.001, 1e-6] {
        for cycle in [None, Some(CAPACITY)] {
            let mut model = Model::new(options(CAPACITY, rate));
            model.traffic(6, CAPACITY, cycle);
            let stats = model.filter.stats();
            let plain = BloomOptions::new(CAPACITY, rate).bytes();
            assert_eq!(stats.layers, 1);
            let ratio = stats.bytes as f64 / plain.unwrap() as f64;
            assert!(ratio <= 2.2, "{ratio} times a plain filter at {rate}");
        }
    }
}

#[test]
fn a_burst_grows_the_filter_and_is_given_back() {
    for cycle in [None, Some(CAPACITY)] {
        let mut model = Model::new(options(CAPACITY, RATE));
        let first_size = model.filter.stats().bytes;
        model.next_item = CAPACITY;
        model.traffic(2, 10 * CAPACITY, None);
        assert!(model.filter.stats().layers > 2);
        model.traffic(4, CAPACITY, cycle);
        assert_eq!(model.filter.stats().bytes, first_size);
    }
}

#[test]
fn a_load_just_over_the_capacity_does_not_keep_a_burst_alive() {
    let mut filter = options(1000, RATE).build().unwrap();
    let mut items = 0..;
    let mut sizes = Vec::new();
    for (tick, count) in (0..).zip([vec![250; 8], vec![500_000], vec![300; 16]].concat()) {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(tick * WINDOW_MS / 4);
        items.by_ref().take(count).for_each(|item: u64| _ = filter.insert_at(item, time).unwrap());
        sizes.push(filter.stats().bytes);
    }
    assert!(sizes[8] > 800_000 && sizes[18..].iter().all(|&bytes| bytes < 10_000), "{sizes:?}");
}

#[test]
fn idle_time_of_any_length_forgets_and_never_brings_back() {
    let mut model = Model::new(options(2000, RATE));
    for quarters in (1..20).chain([64, 256, 65_536]) {
        model.traffic(1, 2000, None);
        model.now_ms += quarters * WINDOW_MS / 4;
        model.check();
        model.traffic(2, 3, None);
    }
}

#[test]
fn a_clock_that_steps_back_loses_nothing() {
    let mut model = Model::new(options(CAPACITY, RATE));
    for step_back_ms in [1, WINDOW_MS / 3, 3 * WINDOW_MS] {
        model.traffic(2, CAPACITY, None);
        model.now_ms -= step_back_ms;
        model.traffic(5, CAPACITY / 2, None);
    }
}

#[test]
fn small_filters_follow_the_model_too() {
    let mut random = fastrand::Rng::with_seed(12);
    for capacity in [1, 2, 7, 40] {
        let mut model = Model::new(options(capacity, RATE).expansion(random.u32(1..4)));
        for _ in 0..12 {
            model.traffic(random.u64(1..3), random.u64(1..300), random.bool().then_some(50));
        }
    }
}
