//! What follows a native dump's arrays, in a value whose length changes while it is dumped.
//!
//! A byte offset would mean nothing there. So records are placed by a *position* in a fixed range,
//! which the value divides among them as it likes.

use std::borrow::Cow;

pub(crate) const POSITION_BITS: u32 = 36;
pub(crate) const POSITIONS: u64 = 1 << POSITION_BITS;

/// Added to a position, it makes a chunk's offset. It is above any array's, and low enough for
/// clients that hold an iterator as a double, or print it with 14 digits as Lua does.
pub(super) const FIRST_OFFSET: u64 = 1 << 46;

/// The whole records that cover the positions from `start` up to `end`.
pub struct RecordRun<'a> {
    pub start: u64,
    pub end: u64,
    pub data: Cow<'a, [u8]>,
}

pub trait Records {
    /// From the record that has `position` on, until they pass `bytes_max`. `None` after the last.
    fn read(&self, position: u64, bytes_max: usize) -> Option<RecordRun<'static>>;
}
