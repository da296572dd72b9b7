//! The records of a `native2` table, under a sound header, so that every input reaches their loader.

use std::ops::Range;

use super::Small;
use super::exercise::put_to_use;
use crate::bloom::{AddTime, Bloom, Spec};
use crate::storage::{Contents, Packed, Stored};

/// Enough for three pages.
const ITEMS: u16 = 700;

fn add(filter: &mut Bloom, items: Range<u16>) {
    for item in items {
        filter.insert(&item.to_le_bytes(), AddTime::TIMELESS, &Small).unwrap();
    }
}

/// A high rate, so that entries are short and some are void.
fn filter() -> Bloom {
    let mut filter = Bloom::new(&Spec::native(1, 0.25), &Small).unwrap();
    add(&mut filter, 0..ITEMS);
    filter
}

/// RDB fields, and where the records begin among them.
fn fields(filter: &Bloom) -> (Vec<u8>, usize) {
    let mut all = Vec::new();
    let mut before_records = Vec::new();
    filter.save(&mut all);
    filter.dump().unwrap().with(None).save(&mut before_records);
    (all, before_records.len())
}

/// The records of a table that has got this many more items since its header was read.
pub(super) fn sample(later_items: u16) -> Vec<u8> {
    let mut filter = filter();
    add(&mut filter, ITEMS..ITEMS + later_items);
    let (mut all, records_from) = fields(&filter);
    all.split_off(records_from)
}

/// Runs of records, as RDB has them. Says whether they were accepted.
pub fn table(input: &[u8]) -> bool {
    static START: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        let (all, records_from) = fields(&filter());
        all[..records_from].into()
    });
    let format = &Bloom::FORMATS[0][0];
    let fields = [&START, input].concat();
    Contents::load(format, format.rdb_version, &mut Packed(&fields), &Small).map(put_to_use).is_ok()
}
