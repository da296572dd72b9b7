//! The header of a windowed filter. Its arrays are each table's slots and then its groups' ticks.
//!
//! A filter has version 3 only while it has crowded entries. They follow all other arrays.

use bincode::{Decode, Encode};

use super::crowded::{Crowded, CrowdedBody};
use super::table::{self, LIVE_TICKS, Table};
use super::{Version, Window, new_clock};
use crate::base::error::{Result, verify};
use crate::base::window::SliceClock;
use crate::bloom::Bloom;
use crate::bloom::EXPANSION_MAX;
use crate::bloom::blocked::LAYER_CAPACITY_MAX;
use crate::bloom::membership::TYPE_NAME;
use crate::parts::fingerprints::RATE_MIN;
use crate::parts::growth::{LAYERS_MAX, RATE_MAX};
use crate::storage::{Array, ArraySource, Dump, Format, Header, Stamp, Tag};

const TAG_1: Tag = Tag { kind: 3, version: 1 };
const TAG_2: Tag = Tag { kind: 3, version: 2 };
const CROWDED_TAG: Tag = Tag { kind: 3, version: 3 };

pub(super) const FORMATS: &[Format<Bloom>] = &[
    Format::native(TYPE_NAME, TAG_1, Window::from_header),
    Format::native(TYPE_NAME, TAG_2, Window::from_header),
    Format::native(TYPE_NAME, CROWDED_TAG, Window::from_header),
];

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

/// What follows the body in version 3.
#[derive(Encode, Decode)]
struct Crowding {
    /// Does it drop tables as version 2 does, or as version 1?
    is_native2: bool,
    tables: Vec<CrowdedBody>,
}

impl Window {
    #[inline]
    pub(super) fn tag(&self) -> Tag {
        match self.version {
            _ if self.tables.iter().any(|table| table.crowded.is_some()) => CROWDED_TAG,
            Version::Native1 => TAG_1,
            Version::Native2 => TAG_2,
        }
    }

    pub(super) fn chunks(&self) -> Dump<'_> {
        let Self { seed, rate, expansion, history, clock, .. } = *self;
        let seconds = clock.window.seconds;
        let tick = clock.tick;
        let tables =
            self.tables.iter().map(|it| (it.capacity, it.hashing.width(), it.by_age)).collect();
        let body = Body { seed, rate, expansion: expansion.into(), seconds, tick, tables };
        let arrays = self.tables.iter().flat_map(|it| [&it.slots.bytes as &dyn Array, &it.swept]);
        let stamp = Stamp { history, ..Stamp::default() };
        if self.tag() != CROWDED_TAG {
            return Dump::native(self.tag(), stamp, &body, arrays.collect());
        }
        let crowded = self.tables.iter().map(|table| table.crowded.as_deref());
        let crowding = Crowding {
            is_native2: self.version == Version::Native2,
            tables: crowded.clone().map(|it| it.map(Crowded::body).unwrap_or_default()).collect(),
        };
        let arrays = arrays.chain(crowded.flatten().flat_map(Crowded::arrays));
        Dump::native(CROWDED_TAG, stamp, &(body, crowding), arrays.collect())
    }

    /// Builds a filter from stored data, and checks every field.
    fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Bloom> {
        let (body, crowding) = match header.tag {
            CROWDED_TAG => header.body()?,
            tag => (header.body()?, Crowding { is_native2: tag == TAG_2, tables: Vec::new() }),
        };
        let Body { seed, rate, expansion, seconds, tick, tables: stored } = body;
        verify(
            header.tag != CROWDED_TAG || crowding.tables.len() == stored.len(),
            "the crowded entries do not match the tables",
        )?;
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
        for (table, body) in tables.iter_mut().zip(crowding.tables) {
            let crowded = Crowded::load(body, tick, arrays)?;
            table.crowded = (!crowded.is_empty()).then(|| crowded.into());
        }
        let version = if crowding.is_native2 { Version::Native2 } else { Version::Native1 };
        let clock = SliceClock { tick, ..new_clock(seconds) };
        let history = header.stamp.history;
        let expansion = expansion as u16;
        Ok(Self {
            tables: tables.into(),
            clock,
            writes: 0,
            rate,
            seed,
            expansion,
            history,
            version,
        }
        .into())
    }
}
