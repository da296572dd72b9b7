//! How values are stored and sent: RDB fields, dump chunks, files and `RESTORE` payloads.
//!
//! All of it is written once, over [`Stored`]. A family supplies a table of its [`Format`]s, and
//! for each value its fields or its [`Dump`].

mod arrays;
mod codec;
mod contents;
mod dump;
pub mod file;
mod format;
mod frame;
mod in_memory;
mod layout;
mod layouts;
mod partial;
pub mod payload;
mod peer_chunk;
mod records;
mod sketch;
#[cfg(test)]
mod tests;
mod whole;
mod wrapped;

pub(crate) use arrays::{Array, ArraySource, FileSource, Zeroed};
pub(crate) use codec::narrow;
pub use codec::{CUT_SHORT, Packed, Sink, Source};
pub use dump::Dump;
pub use format::{Format, Stored};
pub(crate) use frame::{Header, Stamp, Tag, next_history};
pub use layout::{Layout, LayoutName};
pub(crate) use layouts::{held, layouts};
pub(crate) use records::{POSITION_BITS, POSITIONS, RecordRun, Records};
pub(crate) use sketch::{Either, Form, on_form};
pub(crate) use whole::{from_chunks, from_payload};
pub use {
    contents::{Contents, Loaded},
    dump::HEADER_ITERATOR,
    frame::is_native_header,
    peer_chunk::ChunkError,
};
