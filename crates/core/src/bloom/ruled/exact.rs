//! The items that a filter holds exactly: its exceptions, and the entries that it does not hash.
//!
//! ```text
//! record: u8 state | u8 kind | u8 depth | u32 length | key
//! ```
//!
//! The records form a log. An add only appends a record or changes a record's state, so a dump can
//! run during adds. Only a new exception, which ends any dump, makes the log drop its lifted
//! records.

use xxhash_rust::xxh3::xxh3_64;

use super::index::Index;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::base::heap::heap_blocks;
use crate::rules::address::Shape;

const HEAD_BYTES: usize = 7;

/// What a record counts for in a reported size beside its own bytes: its slot in the index, and the
/// log's spare room.
const INDEX_BYTES: u64 = 24;

/// The index has offsets of 32 bits.
pub(super) const LOG_BYTES_MAX: u64 = u32::MAX as u64;

/// A cursor is a record's offset, below some bits of its key's hash. It stays below 2^46, for
/// clients that print it with 14 digits.
const CURSOR_CHECK_BITS: u32 = 14;

/// The most records that one page looks at, however few of them are exceptions.
const PAGE_RECORDS_MAX: usize = 1 << 20;

const MALFORMED: Error = Error::Corrupt("an exact entry is malformed");

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// It was an exception until it was added again, and now means nothing.
    Lifted = 0,
    Entry = 1,
    Exception = 2,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) state: State,
    pub(super) shape: Shape,
    pub(super) key: &'a [u8],
}

impl<'a> Record<'a> {
    fn at(log: &'a [u8], offset: usize) -> Result<Self> {
        let rest = log.get(offset..).and_then(<[u8]>::split_first_chunk::<HEAD_BYTES>);
        let (&[state, kind, depth, length @ ..], rest) = rest.ok_or(MALFORMED)?;
        let state = [State::Lifted, State::Entry, State::Exception].get(usize::from(state));
        Ok(Self {
            state: *state.ok_or(MALFORMED)?,
            shape: Shape::from_bytes([kind, depth])?,
            key: rest.get(..u32::from_le_bytes(length) as usize).ok_or(MALFORMED)?,
        })
    }

    fn len(&self) -> usize {
        HEAD_BYTES + self.key.len()
    }
}

#[derive(Clone, Default)]
pub(super) struct Exact {
    log: Vec<u8>,
    index: Index,
    /// The number of records in each state.
    counts: [u64; 3],
    lifted_bytes: u64,
}

heap_blocks!(Exact { log, index });

impl Exact {
    /// Checks and indexes a stored log. After an error the log is still the caller's.
    ///
    /// Only a filter that matches addresses looks among the exact entries. In any other, such a
    /// record would make an add do nothing.
    pub(super) fn load(
        log: &mut Vec<u8>,
        may_have_entries: bool,
        allow: impl FnOnce(u64) -> Result<()>,
    ) -> Result<Self> {
        let mut records = 0;
        let mut offset = 0;
        while offset < log.len() {
            let record = Record::at(log, offset)?;
            verify(
                may_have_entries || record.state != State::Entry,
                "an exact entry does not fit the rules",
            )?;
            offset += record.len();
            records += 1;
        }
        allow(records as u64 * INDEX_BYTES)?;
        let mut exact = Self { index: Index::with_capacity(records)?, ..Self::default() };
        offset = 0;
        while let Ok(record) = Record::at(log, offset) {
            verify(
                find(&exact.index, log, record.shape, record.key).is_none(),
                "an exact entry is repeated",
            )?;
            exact.note(record, offset);
            offset += record.len();
        }
        log.shrink_to_fit();
        Ok(Self { log: std::mem::take(log), ..exact })
    }

    pub(super) fn log(&self) -> &[u8] {
        &self.log
    }

    pub(super) fn count(&self, state: State) -> u64 {
        self.counts[state as usize]
    }

    pub(super) fn bytes(&self) -> u64 {
        self.log.len() as u64 + self.index.len() as u64 * INDEX_BYTES
    }

    #[inline]
    pub(super) fn state(&self, shape: Shape, key: &[u8]) -> Option<State> {
        find(&self.index, &self.log, shape, key).map(|(_, state)| state)
    }

    /// Says whether the state changed. `other_bytes` is the size of the rest of the filter. Only a
    /// key that has no record yet can be refused.
    pub(super) fn set(
        &mut self,
        record: Record<'_>,
        other_bytes: u64,
        budget: &dyn Budget,
    ) -> Result<bool> {
        let Record { state, shape, key } = record;
        if let Some((offset, old)) = find(&self.index, &self.log, shape, key) {
            self.log[offset] = state as u8;
            self.counts[old as usize] -= 1;
            self.counts[state as usize] += 1;
            self.lifted_bytes += record.len() as u64 * u64::from(state == State::Lifted);
            self.lifted_bytes -= record.len() as u64 * u64::from(old == State::Lifted);
            return Ok(state != old);
        }
        self.make_room(record.len(), other_bytes, budget)?;
        self.note(record, self.log.len());
        self.log.push(state as u8);
        self.log.extend(shape.to_bytes());
        self.log.extend((key.len() as u32).to_le_bytes());
        self.log.extend_from_slice(key);
        Ok(true)
    }

    fn make_room(&mut self, len: usize, other_bytes: u64, budget: &dyn Budget) -> Result<()> {
        if (self.log.len() + len) as u64 > LOG_BYTES_MAX {
            return Err(Error::Invalid(
                "the exceptions and exact entries would take more than 4 GiB",
            ));
        }
        budget.allow(other_bytes + self.bytes(), len as u64 + INDEX_BYTES)?;
        if self.log.capacity() - self.log.len() < len {
            let more = len.max(self.log.len() / 4);
            budget.allow_memory(more as u64)?;
            self.log.try_reserve_exact(more).or(Err(Error::OutOfMemory(more as u64)))?;
        }
        self.index.make_room(|bytes| budget.allow_memory(bytes))
    }

    /// Counts and indexes a new record.
    fn note(&mut self, record: Record<'_>, offset: usize) {
        self.index.insert(record.key, offset as u32);
        self.counts[record.state as usize] += 1;
        self.lifted_bytes += record.len() as u64 * u64::from(record.state == State::Lifted);
    }

    /// Drops the lifted records once they are most of the log. It asks no budget, since it frees
    /// more than it takes.
    pub(super) fn compact(&mut self) {
        if 2 * self.lifted_bytes <= self.log.len() as u64 {
            return;
        }
        let kept = self.count(State::Entry) + self.count(State::Exception);
        let Ok(index) = Index::with_capacity(kept as usize) else { return };
        let mut log = std::mem::replace(self, Self { index, ..Self::default() }).log;
        let mut from = 0;
        let mut to = 0;
        while let Ok(record) = Record::at(&log, from) {
            let len = record.len();
            if record.state != State::Lifted {
                self.note(record, to);
                log.copy_within(from..from + len, to);
                to += len;
            }
            from += len;
        }
        log.truncate(to);
        log.shrink_to_fit();
        self.log = log;
    }

    /// The records from this offset on, each with its offset.
    pub(super) fn records_from(&self, offset: usize) -> impl Iterator<Item = (usize, Record<'_>)> {
        let at = |offset| Record::at(&self.log, offset).ok().map(|record| (offset, record));
        std::iter::successors(at(offset), move |(offset, record)| at(offset + record.len()))
    }

    /// Up to `count` exceptions, and the cursor of the next page or 0.
    ///
    /// If the records have moved since the cursor was given out, the listing starts again. So it
    /// may repeat an exception, but misses none.
    pub(super) fn page(&self, cursor: u64, count: usize) -> (u64, Vec<Record<'_>>) {
        let cursor_at = |offset: usize, record: Record<'_>| {
            xxh3_64(record.key) >> (64 - CURSOR_CHECK_BITS) << 32 | offset as u64
        };
        let offset = cursor as u32 as usize;
        let is_current = Record::at(&self.log, offset).is_ok_and(|record| {
            let found = find(&self.index, &self.log, record.shape, record.key);
            found.is_some_and(|(at, _)| at == offset) && cursor_at(offset, record) == cursor
        });
        let mut page = Vec::new();
        for (seen, (offset, record)) in
            self.records_from(if is_current { offset } else { 0 }).enumerate()
        {
            let is_exception = record.state == State::Exception;
            if seen == PAGE_RECORDS_MAX || is_exception && page.len() == count {
                return (cursor_at(offset, record), page);
            }
            page.extend(is_exception.then_some(record));
        }
        (0, page)
    }
}

/// The offset and the state of a key's record.
#[inline]
fn find(index: &Index, log: &[u8], shape: Shape, key: &[u8]) -> Option<(usize, State)> {
    index.offsets(key).find_map(|offset| {
        let record = Record::at(log, offset).ok()?;
        (record.shape == shape && record.key == key).then_some((offset, record.state))
    })
}
