//! How wide a quotient table's entries are, and how full its pages, from a model of its rate.
//!
//! An entry keeps a prefix of its item's hash, and an absent item matches it with the chance
//! 2^-length. Splitting a page leaves each prefix as long as it was. Prefixes of new entries grow by a
//! bit whenever the table doubles, while the entries double too, so each doubling adds the same to
//! the rate. With `load` entries a bucket, `w` bits an entry and `D` doublings it comes to
//!
//! ```text
//! (0.5 + 0.75 D) * load * 2^(1 - w)
//! ```
//!
//! Replicas size their own tables, so every step and constant here is part of format version 2.

use std::ops::RangeInclusive;

use bincode::{Decode, Encode};

use super::page::BUCKETS;

/// A table refuses items beyond this number, which bounds its doublings.
pub(crate) const ITEMS_MAX: u64 = 1 << 40;

/// From one page to [`ITEMS_MAX`] at the lowest load.
const DOUBLINGS_MAX: u32 = 33;

/// One more bit in each entry allows twice the entries in a page. Near 200 entries, that bit costs
/// as much memory as emptier pages would, and smaller pages are quicker to insert into.
const PAGE_ENTRIES: RangeInclusive<u16> = 160..=319;

/// At the highest rate 8 bits are needed. Above 56, a bucket's number and an entry outgrow a word.
const WIDTHS: RangeInclusive<u8> = 8..=56;

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Shape {
    /// The bits of an entry.
    pub(crate) width: u8,
    /// The table gets one more page for each this many entries.
    pub(crate) page_entries: u16,
}

impl Shape {
    /// The shape with the narrowest entries that stays under `rate` at any size. There is none for
    /// a rate below about 1e-15.
    pub(crate) fn fit(rate: f64) -> Option<Self> {
        let doublings = 0.5 + 0.75 * f64::from(DOUBLINGS_MAX);
        WIDTHS.into_iter().find_map(|width| {
            let most = rate / doublings / Self { width, page_entries: 1 }.first_page_rate();
            let page_entries = (most as u16).min(*PAGE_ENTRIES.end());
            Some(Self { width, page_entries }).filter(Self::is_in_range)
        })
    }

    pub(crate) fn is_in_range(&self) -> bool {
        WIDTHS.contains(&self.width) && PAGE_ENTRIES.contains(&self.page_entries)
    }

    /// `load * 2^(1 - w)`
    fn first_page_rate(&self) -> f64 {
        f64::from(self.page_entries) / ((BUCKETS as u64) << (self.width - 1)) as f64
    }

    /// The false positive rate of a table that has grown to this many entries.
    pub(crate) fn rate_at(&self, entries: u64) -> f64 {
        let pages = entries as f64 / f64::from(self.page_entries) + 1.0;
        let doublings = (pages as u64).ilog2();
        let at_last_doubling = (1_u64 << doublings) as f64;
        let split = pages / at_last_doubling - 1.0;
        let nearly_one = 1.0 - 1.0 / at_last_doubling;
        // An entry in a page that has split is one bit longer, and so adds half as much to the
        // rate.
        let since = split - nearly_one * split * split / 4.0;
        (0.5 * nearly_one + 0.75 * f64::from(doublings) + since) * self.first_page_rate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds up each page's worth of entries by the length of their prefixes.
    fn summed_rate(shape: Shape, pages: u64) -> f64 {
        let levels = (0..=pages.ilog2()).map(|level| {
            let size = (1_u64 << level) as f64;
            let steps = (1 << level).min(pages + 1 - (1 << level));
            let mean_split = (steps - 1) as f64 / 2.0 / size;
            steps as f64 * (1.0 - mean_split / 2.0) / size
        });
        levels.sum::<f64>() * f64::from(shape.page_entries)
            / 256.0
            / 2_f64.powi(i32::from(shape.width) - 1)
    }

    #[test]
    fn every_rate_holds_up_to_the_most_items_and_is_not_wasted() {
        for rate in (0..1400).map(|step| 0.25 * 10_f64.powf(f64::from(step) / -100.0)) {
            let shape = Shape::fit(rate).unwrap();
            let pages = ITEMS_MAX / u64::from(shape.page_entries) + 1;
            assert!(pages <= 1 << DOUBLINGS_MAX);
            assert!((0.94 * rate..=rate).contains(&summed_rate(shape, pages)), "{rate}");
            for pages in [1, 2, 3, 5, 100, 4096, 6000, pages] {
                let estimate = shape.rate_at(pages * u64::from(shape.page_entries));
                assert!((estimate / summed_rate(shape, pages) - 1.0).abs() < 0.03, "{pages}");
            }
        }
        assert_eq!([1e-16, 0.0, -1.0].map(Shape::fit), [None; 3]);
    }
}
