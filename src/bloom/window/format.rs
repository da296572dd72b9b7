//! The header of a windowed filter. Its arrays are each table's slots and then its groups' ticks.

use bincode::{Decode, Encode};

use super::table::{self, LIVE_TICKS, Table};
use super::{Version, Window};
use crate::base::error::{Result, verify};
use crate::bloom::EXPANSION_MAX;
use crate::bloom::native::LAYER_CAPACITY_MAX;
use crate::parts::clock::Clock;
use crate::parts::fingerprints::RATE_MIN;
use crate::parts::growth::{LAYERS_MAX, RATE_MAX};
use crate::storage::{Array, ArraySource, Dump, Header, Stamp, Tag};

pub(in crate::bloom) const TAG_1: Tag = Tag { kind: 3, version: 1 };
pub(in crate::bloom) const TAG_2: Tag = Tag { kind: 3, version: 2 };

#[derive(Encode, Decode)]
struct Body {
    seed: u64,
    rate: f64,
    expansion: u32,
    seconds: u32,
    tick: u64,
    /// Capacity, the width of a fingerprint, and the live entries by age.
    tables: Vec<(u64, u8, [u64; LIVE_TICKS])>,
}

impl Window {
    pub(in crate::bloom) fn tag(&self) -> Tag {
        match self.version {
            Version::Native1 => TAG_1,
            Version::Native2 => TAG_2,
        }
    }

    pub(in crate::bloom) fn dump(&self) -> Dump<'_> {
        let Self { seed, rate, expansion, history, clock, .. } = *self;
        let (seconds, tick) = (clock.window_seconds(), clock.tick());
        let tables =
            self.tables.iter().map(|it| (it.capacity, it.hashing.width(), it.by_age)).collect();
        let body = Body { seed, rate, expansion: expansion.into(), seconds, tick, tables };
        let arrays = self.tables.iter().flat_map(|it| [&it.slots.bytes as &dyn Array, &it.swept]);
        Dump::native(self.tag(), Stamp { history, ..Stamp::default() }, &body, arrays.collect())
    }

    /// The one way in for stored data.
    pub(in crate::bloom) fn from_header(
        header: &Header<'_>,
        version: Version,
        arrays: &mut dyn ArraySource,
    ) -> Result<Self> {
        let Body { seed, rate, expansion, seconds, tick, tables: stored } = header.body()?;
        let tables_max = if expansion == 0 { 1 } else { LAYERS_MAX };
        verify((RATE_MIN..=RATE_MAX).contains(&rate), "the error rate is out of range")?;
        verify(
            expansion <= EXPANSION_MAX && seconds > 0,
            "the expansion or window is out of range",
        )?;
        verify((1..=tables_max).contains(&stored.len()), "the number of tables is out of range")?;
        let mut tables = Vec::with_capacity(stored.len());
        for (capacity, width, by_age) in stored {
            let in_range =
                (1..=LAYER_CAPACITY_MAX).contains(&capacity) && table::WIDTHS.contains(&width);
            verify(in_range, "a table is out of range")?;
            let mut table = Table::new(capacity, width, arrays)?;
            let live = by_age.iter().fold(0, |sum: u64, &count| sum.saturating_add(count));
            verify(live <= table.entries_max(), "a table's counts are out of range")?;
            table.by_age = by_age;
            tables.push(table);
        }
        let (clock, history) = (Clock::new(seconds, tick), header.stamp.history);
        Ok(Self { tables, clock, rate, seed, expansion: expansion as u16, history, version })
    }
}
