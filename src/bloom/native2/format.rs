//! The header of a `native2` Bloom filter: `native1`'s, and then that of the table, if there is one.
//! Its arrays are each layer's blocks, and its records the table's pages.

use super::{Native2, Overflow, TableBody};
use crate::base::error::Result;
use crate::bloom::native::Body;
use crate::bloom::scalable::Scalable;
use crate::storage::{ArraySource, Dump, Header, Tag};

pub(in crate::bloom) const TAG: Tag = Tag { kind: 1, version: 2 };

impl Native2 {
    pub(in crate::bloom) fn dump(&self) -> Dump<'_> {
        let (layers, (table, records)) = (&self.layers, self.overflow.dump());
        Dump::native(TAG, layers.stamp(), &(layers.body(), table), layers.arrays()).with(records)
    }

    /// The one way in for stored data.
    pub(in crate::bloom) fn from_header(
        header: &Header<'_>,
        arrays: &mut dyn ArraySource,
    ) -> Result<Self> {
        let (layers, table): (Body, Option<TableBody>) = header.body()?;
        let filter = Self::from(Scalable::from_body(layers, header.stamp, arrays)?);
        Ok(Self { overflow: Overflow::from_body(table, filter.may_have_table())?, ..filter })
    }
}
