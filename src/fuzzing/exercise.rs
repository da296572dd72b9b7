//! Uses a value in every way, and checks what must hold even for a corrupt one.

use std::iter::once;

use super::Small;
use crate::base::budget::Unlimited;
use crate::base::pace::Now;
use crate::base::window::{Sketch, Timed};
use crate::bloom::{AddTime, Bloom, Merge};
use crate::cms::CountMin;
use crate::cuckoo::{Cuckoo, InsertMode};
use crate::storage::{Contents, Dump, Packed, Stored};
use crate::tdigest::{Destination, TDigest};
use crate::topk::TopK;

pub(super) fn items() -> impl Iterator<Item = [u8; 2]> + Clone {
    (0..40).map(|number| [b'i', number])
}

pub(super) trait Exercise {
    /// Reads and writes, and leaves the value in use.
    fn exercise(&mut self);
}

/// What was saved must load again and save the same, before use and after.
pub(super) fn put_to_use<T: Stored + Exercise>(mut contents: Contents<T>) {
    for _ in 0..2 {
        let mut saved = Vec::new();
        let mut again = Vec::new();
        let format = contents.format();
        contents.save(&mut saved);
        let loaded = Contents::load(format, format.rdb_version, &mut Packed(&saved), &Unlimited);
        loaded.unwrap().save(&mut again);
        assert!(saved == again, "a reload changed the value");
        contents.dump().into_iter().flat_map(Dump::into_needed_chunks).for_each(drop);
        contents.restore_payload();
        if let Contents::Complete(value) = &mut contents {
            value.exercise();
        }
    }
}

impl Exercise for Bloom {
    fn exercise(&mut self) {
        for how in [Merge::Union, Merge::Intersection] {
            if let Ok(merged) = Self::merged(&[self, self], how, &Small) {
                merged.stats(0);
            }
        }
        let addresses =
            (0..15).map(|it| format!("n{it}.example")).chain(["zip".into(), "::/9".into()]);
        for (step, item) in (0..).zip(items().map(Vec::from).chain(addresses.map(Vec::from))) {
            let time = AddTime { now_ms: 300 * step, refresh: true };
            if self.insert(&item, time, &Small).is_ok() && !self.has_window() {
                assert!(self.contains(&item, time.now_ms), "a false negative");
            }
        }
        let mut excepting = self.clone();
        if excepting.except(b"zip", &Small).is_ok() {
            assert!(!excepting.contains(b"zip", 9000), "an exception is found");
        }
        _ = (self.exceptions(0, 100), self.exceptions(7, 1), self.explain(b"192.0.2.7", 9000));
        self.contains_each(items(), 9000, |_| {});
        self.stats(9000);
        self.describe_layers();
        self.clone().reset();
    }
}

impl Exercise for Cuckoo {
    fn exercise(&mut self) {
        for item in items().chain(items().take(5)) {
            if self.insert(&item, InsertMode::Always, &Small).is_ok() {
                assert!(self.contains(&item) && self.count(&item) > 0, "a false negative");
            }
        }
        self.remove_each(items().skip(8), |_| {});
        self.compact();
        self.stats();
        self.clone().reset();
    }
}

impl Exercise for TopK {
    fn exercise(&mut self) {
        for item in items() {
            let now_ms = 300 * u64::from(item[1]);
            self.advance(now_ms);
            self.add(&item, [1, 1, 3, 200][usize::from(item[1] % 4)]);
            self.count_each(once(&item[..]), now_ms, |_| {});
            self.contains_each(once(&item[..]), now_ms + 500, |_| {});
        }
        assert!(self.ranking(13_000).is_sorted_by(|a, b| a.1 >= b.1));
        _ = Self::merged(&[self, self], Now::wall(13_000), &Small);
        self.stats(13_000);
        self.clone().reset();
    }
}

impl Exercise for CountMin {
    fn exercise(&mut self) {
        for now_ms in [9000, 11_000] {
            self.advance(now_ms);
            let mut added = Vec::new();
            let items = [(&b"b"[..], i64::MAX), (b"b", -2), (b"a", 7)];
            self.add_each(items.into_iter(), |outcome| added.push(outcome));
            self.estimate_each(once(&b"a"[..]), now_ms, |count| {
                assert!(added[2].is_err() || (added[2] == Ok(count) && count >= 7))
            });
        }
        for destination in [None, Self::new(self.sizes(), None, &Small).ok().as_ref()] {
            _ = Self::merged(destination, &[(self, 2), (self, -1)], Now::wall(13_000), &Small);
        }
        self.stats(13_000);
    }
}

impl Exercise for TDigest {
    fn exercise(&mut self) {
        for (step, value) in (0..).zip([0.0, 0.3, 1.0, -7.0, f64::MAX, f64::MIN]) {
            if let Some(curve) = self.curve(2000 * step, &Small) {
                let estimates = [
                    curve.quantile(value.clamp(0.0, 1.0)),
                    curve.cdf(value),
                    curve.value_of_rank(1),
                    curve.value_of_reverse_rank(1),
                ];
                assert!(
                    !estimates.iter().any(|it| it.is_nan()),
                    "only an empty digest has no estimate"
                );
                _ = (curve.rank(value), curve.reverse_rank(value), curve.trimmed_mean(0.1, 0.9));
            }
            if self.admit(&[value; 9], &Small).is_ok() {
                self.advance(2000 * step);
                self.add(&[value; 9]);
            }
        }
        let plain = Self::new(1, None, &Small).unwrap();
        for destination in [None, Some(Destination { digest: &plain, is_kept: true })] {
            _ = Self::merged(destination, &[self, self], 1, Now::wall(13_000), &Small);
        }
        _ = (self.counts(13_000), self.stats(13_000));
    }
}
