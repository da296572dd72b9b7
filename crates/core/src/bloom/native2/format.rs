//! The header of a `native2` Bloom filter: `native1`'s, and then that of the table, if there is one.
//! Its arrays are each layer's blocks and then any crowded items, and its records the table's pages.

use super::{CROWDED_VERSION, Native2, Overflow};
use crate::base::error::Result;
use crate::bloom::scalable::Scalable;
use crate::storage::{ArraySource, Dump, Header, Tag};

pub(in crate::bloom) const TAG: Tag = Tag { kind: 1, version: 2 };
pub(in crate::bloom) const CROWDED_TAG: Tag = Tag { version: CROWDED_VERSION, ..TAG };

impl Native2 {
    pub(in crate::bloom) fn dump(&self) -> Dump<'_> {
        self.overflow.dump(TAG, self.layers.stamp(), self.layers.body(), self.layers.arrays())
    }

    /// The one way in for stored data.
    pub(in crate::bloom) fn from_header(
        header: &Header<'_>,
        arrays: &mut dyn ArraySource,
    ) -> Result<Self> {
        let (layers, overflow) = Overflow::bodies(header)?;
        let filter = Self::from(Scalable::from_body(layers, header.stamp, arrays)?);
        let overflow = Overflow::from_body(overflow, filter.may_have_table(), arrays)?;
        Ok(Self { overflow, ..filter })
    }
}
