//! The header of a filter with rules or exceptions. It holds the inner filter's whole header.
//!
//! The arrays are the inner filter's, and so are the records up to [`POSITIONS`]. The log of exact
//! items follows, with one position for each byte. Both grow during a dump, and so neither can lie
//! at an offset that depends on the other.

use std::io;

use bincode::{Decode, Encode};

use super::exact::{Exact, LOG_BYTES_MAX};
use super::{Ruled, overhead_bytes};
use crate::base::budget::{Beside, Budget};
use crate::base::error::{Error, Result, verify};
use crate::base::heap::heap_blocks;
use crate::base::window::Timed;
use crate::bloom::Bloom;
use crate::bloom::membership::TYPE_NAME;
use crate::rules::Rules;
use crate::rules::address::Shape;
use crate::storage::{
    ArraySource, Dump, Format, Header, POSITIONS, RecordRun, Records, Stored, Tag,
};

/// One tag serves every kind of inner filter. Earlier releases know its kind, and so say that the
/// version is newer.
pub(super) const TAG: Tag = Tag { kind: 1, version: 4 };

pub(super) const FORMATS: &[Format<Bloom>] = &[Format::native(TYPE_NAME, TAG, from_header)];

/// Where the log's last run ends, however long the log is. Otherwise a dump would go on for as long
/// as exact entries are added.
const LOG_END: u64 = POSITIONS + LOG_BYTES_MAX + 1;

#[derive(Encode, Decode)]
struct Body {
    rules: u8,
    history: u32,
    /// The shapes of the inner filter's entries, in rising order.
    hashed: Vec<[u8; 2]>,
    log_bytes: u64,
}

/// A log whose bytes are still arriving.
#[derive(Clone)]
pub(super) struct Arrival {
    log: Vec<u8>,
    /// The length that the header announced. What the source has appended since is left out.
    pub(super) len: u64,
}

heap_blocks!(Arrival { log });

impl Arrival {
    pub(super) fn position(&self) -> u64 {
        POSITIONS + self.log.len() as u64
    }
}

fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Bloom> {
    let (Body { rules, history, hashed, log_bytes }, inner): (_, Bloom) = header.wrapped(arrays)?;
    let rules = Rules::from_byte(rules)?;
    verify(log_bytes <= LOG_BYTES_MAX, "the exact entries are out of range")?;
    let is_sound =
        if rules.matching.is_some() { inner.clock().is_none() } else { hashed.is_empty() };
    verify(is_sound, "the rules do not fit the filter")?;
    let mut filter = Ruled { history, ..Ruled::new(inner, rules) };
    for shape in hashed {
        let shape = Shape::from_bytes(shape)?;
        verify(shape.is_hashed(), "an entry's shape is out of range")?;
        filter.note_hashed(shape);
    }
    filter.arrival = (log_bytes > 0).then(|| Arrival { log: Vec::new(), len: log_bytes }.into());
    Ok(filter.into())
}

impl Ruled {
    /// The log of exact items, or during a load the part that has arrived.
    fn log(&self) -> &[u8] {
        let arrived = self.arrival.as_ref().map(|arrival| &arrival.log[..]);
        arrived.or(self.exact.as_ref().map(|exact| exact.log())).unwrap_or_default()
    }

    fn inner_dump(&self) -> Dump<'_> {
        self.inner.dump().expect("every Bloom filter has a dump")
    }

    pub(super) fn chunks(&self) -> Dump<'_> {
        let hashed = self.shapes.iter().flat_map(|it| it.hashed.iter()).map(Shape::to_bytes);
        let log_bytes = self.arrival.as_ref().map_or(self.log().len() as u64, |it| it.len);
        let history = self.history;
        let body =
            Body { rules: self.rules.to_byte(), history, hashed: hashed.collect(), log_bytes };
        let dump = self.inner_dump().wrap(TAG, history, &body);
        if log_bytes == 0 { dump } else { dump.with(Some(self)) }
    }

    pub(super) fn take_records(&mut self, run: &RecordRun<'_>, budget: &dyn Budget) -> Result<()> {
        if self.inner.awaited_position().is_some() {
            return self.inner.load_records(run, &Beside::new(self.own_bytes(), budget));
        }
        let size = overhead_bytes(self.rules) + self.inner.bytes();
        // A run before the log is sent again, or is of a table that began after the header.
        let Some(arrival) = self.arrival.as_mut().filter(|_| run.end > POSITIONS) else {
            return Ok(());
        };
        verify(run.start <= arrival.position(), "an earlier chunk is missing")?;
        verify(
            run.start >= POSITIONS
                && [LOG_END, run.start + run.data.len() as u64].contains(&run.end),
            "the exact entries do not end where their chunk says",
        )?;
        let before = arrival.log.len();
        let fresh = run.data.get((arrival.position() - run.start) as usize..).unwrap_or_default();
        let fresh = &fresh[..fresh.len().min(arrival.len as usize - before)];
        budget.allow_memory(fresh.len() as u64)?;
        arrival
            .log
            .try_reserve_exact(fresh.len())
            .or(Err(Error::OutOfMemory(fresh.len() as u64)))?;
        arrival.log.extend_from_slice(fresh);
        if (arrival.log.len() as u64) < arrival.len {
            return Ok(());
        }
        let size = size + arrival.len;
        let exact = Exact::load(&mut arrival.log, self.rules.matching.is_some(), |index_bytes| {
            budget.allow(size, index_bytes)
        });
        let exact = exact.inspect_err(|_| arrival.log.truncate(before))?;
        exact.records_from(0).for_each(|(_, record)| self.note_exact(record.state, record.shape));
        self.exact = Some(exact.into());
        self.arrival = None;
        Ok(())
    }
}

impl Records for Ruled {
    fn read(&self, position: u64, bytes_max: usize) -> Option<RecordRun<'static>> {
        let inner = self.inner_dump().records().filter(|_| position < POSITIONS);
        inner.and_then(|records| records.read(position, bytes_max)).or_else(|| {
            let start = position.max(POSITIONS);
            let rest =
                self.log().get((start - POSITIONS) as usize..).filter(|it| !it.is_empty())?;
            let data = rest[..rest.len().min(bytes_max)].to_vec();
            let end = if data.len() == rest.len() { LOG_END } else { start + data.len() as u64 };
            Some(RecordRun { start, end, data: data.into() })
        })
    }

    fn write_image(&self, put: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.inner_dump().records().map_or(Ok(()), |table| table.write_image(put))
    }
}
