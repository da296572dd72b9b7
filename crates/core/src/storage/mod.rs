//! How values are stored and sent: RDB fields, dump chunks, files and `RESTORE` payloads.
//!
//! All of it is written once, over [`Stored`]. A family supplies a table of its [`Format`]s, and for
//! each value its fields or its [`Dump`].

mod arrays;
mod codec;
mod contents;
mod dump;
pub(crate) mod file;
mod format;
mod frame;
mod partial;
pub(crate) mod payload;
mod peer_chunk;
mod records;
mod sketch;
#[cfg(all(test, feature = "module"))]
mod tests;
mod whole;

pub(crate) use arrays::{Array, ArraySource, Zeroed};
pub(crate) use codec::{CUT_SHORT, Packed, Sink, Source, narrow};
pub(crate) use dump::Dump;
pub(crate) use format::{Format, Layout, Stored};
pub(crate) use frame::{Header, Stamp, Tag, next_history};
pub(crate) use records::{POSITION_BITS, POSITIONS, RecordRun, Records};
pub(crate) use sketch::{Either, Form, on_form};
pub(crate) use whole::from_chunks;
#[cfg(feature = "module")]
pub(crate) use {
    contents::{Contents, Loaded},
    dump::HEADER_ITERATOR,
    frame::is_native_header,
    peer_chunk::ChunkError,
};
