//! The part of a native dump that follows the arrays, for data whose length changes while it is
//! dumped.
//!
//! A byte offset would mean nothing in such data. So each record has a *position* in a fixed range,
//! which the value divides among its records as it likes. A filter's exact entries come after
//! [`POSITIONS`].

use std::borrow::Cow;
use std::io;

pub(crate) const POSITION_BITS: u32 = 36;
pub(crate) const POSITIONS: u64 = 1 << POSITION_BITS;

/// A chunk's offset is its position plus this number. The number is above any array's offset, and
/// low enough for clients that hold an iterator as a double, or print it with 14 digits as Lua
/// does.
pub(super) const FIRST_OFFSET: u64 = 1 << 46;

/// The whole records that cover the positions from `start` up to `end`.
pub struct RecordRun<'a> {
    pub start: u64,
    pub end: u64,
    pub data: Cow<'a, [u8]>,
}

pub trait Records {
    /// Reads from the record that covers `position`, until the records pass `bytes_max`. `None`
    /// after the last record.
    fn read(&self, position: u64, bytes_max: usize) -> Option<RecordRun<'static>>;

    /// Writes what a filter file has in place of the records before [`POSITIONS`].
    fn write_image(&self, _put: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        Ok(())
    }
}
