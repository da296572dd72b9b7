//! The header of a `native2` Bloom filter: the body of `native1`, and then that of the table, if
//! there is one.
//!
//! The arrays are each layer's blocks, and then any crowded items. The records are the table's
//! pages.

use super::Growing;
use crate::base::error::Result;
use crate::bloom::Bloom;
use crate::bloom::membership::TYPE_NAME;
use crate::bloom::overflow::{CROWDED_VERSION, Overflow};
use crate::bloom::scalable::Scalable;
use crate::storage::{ArraySource, Format, Header, Tag};

pub(super) const TAG: Tag = Tag { kind: 1, version: 2 };

pub(super) const FORMATS: &[Format<Bloom>] = &[
    Format::native(TYPE_NAME, TAG, from_header),
    Format::native(TYPE_NAME, Tag { version: CROWDED_VERSION, ..TAG }, from_header),
];

/// Builds a filter from stored data, and checks every field.
fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Bloom> {
    let (layers, overflow) = Overflow::bodies(header)?;
    let mut filter = Growing::from(Scalable::from_body(layers, header.stamp, arrays)?);
    let overflow = Overflow::from_body(overflow, filter.may_have_table(), arrays)?;
    if overflow.is_started() {
        filter.expand_first_layer();
    }
    Ok(Growing { overflow, ..filter }.into())
}
