//! The header of a `native2` Bloom filter: `native1`'s, and then that of the table, if there is one.
//! Its arrays are each layer's blocks, and its records the table's pages.

use bincode::{Decode, Encode};

use super::records::Arrival;
use super::sizing::{DOUBLINGS_MAX, ITEMS_MAX, Shape};
use super::{Native2, Overflow};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::bloom::native::Body;
use crate::bloom::scalable::Scalable;
use crate::storage::{ArraySource, Dump, Header, RecordRun, Records, Tag};

pub(in crate::bloom) const TAG: Tag = Tag { kind: 1, version: 2 };

#[derive(Encode, Decode)]
struct TableBody {
    shape: Shape,
    items: u64,
    pages: u64,
}

impl Native2 {
    pub(in crate::bloom) fn dump(&self) -> Dump<'_> {
        let table = self.overflow.as_deref().map(|overflow| -> (_, &dyn Records) {
            match overflow {
                Overflow::Table(it) => {
                    let pages = it.pages.directory.len() as u64;
                    (TableBody { shape: it.shape, items: it.items, pages }, it)
                }
                Overflow::Arriving(it) => {
                    (TableBody { shape: it.shape, items: it.items, pages: it.page_count }, it)
                }
            }
        });
        let (layers, (table, records)) = (&self.layers, table.unzip());
        Dump::native(TAG, layers.stamp(), &(layers.body(), table), layers.arrays()).with(records)
    }

    /// The one way in for stored data.
    pub(in crate::bloom) fn from_header(
        header: &Header<'_>,
        arrays: &mut dyn ArraySource,
    ) -> Result<Self> {
        let (layers, table): (Body, Option<TableBody>) = header.body()?;
        let mut filter = Self::from(Scalable::from_body(layers, header.stamp, arrays)?);
        if let Some(TableBody { shape, items, pages }) = table {
            let sound = shape.is_in_range()
                && items <= 2 * ITEMS_MAX
                && (1..=1 << DOUBLINGS_MAX).contains(&pages)
                && filter.layers.layers.len() == 1
                && filter.layers.expansion.is_some();
            verify(sound, "the table's shape is out of range")?;
            filter.overflow = Some(Overflow::Arriving(Arrival::new(shape, items, pages)).into());
        }
        Ok(filter)
    }

    pub(in crate::bloom) fn awaited_position(&self) -> Option<u64> {
        match self.overflow.as_deref()? {
            Overflow::Table(_) => None,
            Overflow::Arriving(arrival) => Some(arrival.position),
        }
    }

    pub(in crate::bloom) fn load_records(
        &mut self,
        run: &RecordRun<'_>,
        budget: &dyn Budget,
    ) -> Result<()> {
        if let Some(Overflow::Arriving(arrival)) = self.overflow.as_deref_mut()
            && let Some(table) = arrival.add(run, self.layers.bytes(), budget)?
        {
            self.overflow = Some(Overflow::Table(table).into());
        }
        Ok(())
    }
}
