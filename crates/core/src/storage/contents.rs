//! What a key or a file's reader holds: a value, or a native one whose chunks are still arriving.

use super::arrays::Zeroed;
use super::dump::{Dump, Framing};
use super::format::{Stored, from_native_header, from_peer_header};
use super::frame::{self, ChunkData, is_native_header};
use super::partial::Partial;
use super::peer_chunk::{self, ChunkError, Copied};
use super::{Format, Layout, POSITIONS, RecordRun, Sink, Source, format::Reader};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};

#[derive(Clone)]
pub enum Contents<T> {
    /// A value in RedisBloom's layout is complete from its header on, because its chunks do not say
    /// which is the last.
    Complete(T),
    /// Some of its arrays have yet to arrive.
    Partial(Box<Partial>),
    /// Its arrays have arrived, and some of its records have yet to.
    AwaitingRecords(Box<T>),
}

/// What a chunk changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loaded {
    Nothing,
    Data,
    /// The chunk completed the arrays, and raised the count by the items that the source took
    /// during its dump.
    ///
    /// A replay never raises a count by itself. Its primary may be a release or a module that does
    /// not raise it, and a replica that became full sooner than its primary would lose items. So
    /// the primary replicates the new count: see `Dump::count_chunk`.
    DataAndCount,
}

impl Loaded {
    fn new(has_data: bool, has_count: bool) -> Self {
        match (has_data, has_count) {
            (false, _) => Self::Nothing,
            (true, false) => Self::Data,
            (true, true) => Self::DataAndCount,
        }
    }
}

impl<T: Stored> Contents<T> {
    pub fn from_header(header: &[u8], budget: &dyn Budget) -> Result<Self> {
        if is_native_header(header) {
            Partial::start::<T>(header.into(), budget).map(|partial| Self::Partial(partial.into()))
        } else {
            from_peer_header(header, &mut Zeroed, budget).map(Self::Complete)
        }
    }

    /// Takes a data chunk. A client that lost its connection may send any chunk again.
    pub fn load_chunk(
        &mut self,
        iterator: i64,
        chunk: &[u8],
        budget: &dyn Budget,
    ) -> Result<Loaded, ChunkError> {
        if let Self::Complete(value) = self
            && let Some(arrays) = value.peer_arrays_mut()
        {
            let Copied { has_changed, is_last } =
                peer_chunk::load(arrays, iterator, chunk, budget)?;
            let has_count = is_last && budget.limits_apply() && value.count_adds_by_bits();
            return Ok(Loaded::new(has_changed || has_count, has_count));
        }
        self.load_native_chunk(iterator, chunk, budget).map_err(ChunkError::Native)
    }

    /// A value that has all its arrays.
    fn assembled(value: T) -> Self {
        match value.awaited_position() {
            Some(_) => Self::AwaitingRecords(value.into()),
            None => Self::Complete(value),
        }
    }

    fn load_native_chunk(
        &mut self,
        iterator: i64,
        frame: &[u8],
        budget: &dyn Budget,
    ) -> Result<Loaded> {
        let chunk = frame::Chunk::open(iterator, frame)?;
        let later = chunk.stamp;
        match self {
            Self::Partial(partial) => {
                let (changed, value) = partial.add::<T>(chunk)?;
                let Some(mut value) = value else { return Ok(Loaded::new(changed, false)) };
                let has_count = budget.limits_apply() && value.uncounted_adds(later) > 0;
                if has_count {
                    value.count_adds(later);
                }
                *self = Self::assembled(value);
                Ok(Loaded::new(changed, has_count))
            }
            Self::AwaitingRecords(value) => {
                native_extent(&**value)?.0.admits(later)?;
                let ChunkData::Records(run) = chunk.data else { return Ok(Loaded::Nothing) };
                let position = value.awaited_position();
                value.load_records(&run, budget)?;
                let changed = value.awaited_position() != position;
                self.settle();
                Ok(Loaded::new(changed, false))
            }
            Self::Complete(value) => load_after_last(value, &chunk),
        }
    }

    /// Moves the contents out, and leaves an empty half-loaded value behind.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Partial(Box::default()))
    }

    /// Makes the value complete if its last record has come.
    fn settle(&mut self) {
        *self = match self.take() {
            Self::AwaitingRecords(value) => Self::assembled(*value),
            other => other,
        };
    }
}

/// Takes a chunk for a value that is already complete. A [`Dump::count_chunk`] raises the item
/// count. Any other chunk is a repeat, or holds items that the source took after the dump began,
/// and is checked and then ignored.
fn load_after_last(value: &mut impl Stored, chunk: &frame::Chunk<'_>) -> Result<Loaded> {
    const COMPLETE: &str = "the filter is already complete";
    let (stamp, len) = native_extent(value)?;
    verify(stamp.is_same_filter(chunk.stamp), COMPLETE)?;
    let ChunkData::Arrays { offset, bytes } = chunk.data else { return Ok(Loaded::Nothing) };
    if value.uncounted_adds(chunk.stamp) == 0 {
        return Ok(Loaded::Nothing);
    }
    // A chunk that came before has had its adds counted.
    verify(offset >= len as u64, COMPLETE)?;
    let is_count_chunk = bytes.is_empty();
    if is_count_chunk {
        value.count_adds(chunk.stamp);
    }
    Ok(Loaded::new(is_count_chunk, false))
}

/// A native value's stamp, and the bytes of its arrays.
fn native_extent(value: &impl Stored) -> Result<(frame::Stamp, usize)> {
    match value.dump() {
        Some(Dump { framing: Framing::Native(stamp), len, .. }) => Ok((stamp, len)),
        Some(Dump { framing: Framing::Peer, .. }) | None => {
            Err(Error::Corrupt("the value takes no native chunks"))
        }
    }
}

/// Up to this much data is read before the header is checked.
const ONE_STEP_BYTES_MAX: u64 = 64 << 10;

/// Builds a value from all its data, which is quicker than through a [`Partial`]. `None` if the
/// header and the data do not make a whole value.
fn in_one_step<T: Stored>(header: &[u8], mut data: &[u8]) -> Option<T> {
    let value = from_native_header(&frame::Header::open(header).ok()?, &mut data).ok()?;
    data.is_empty().then_some(value)
}

impl<T: Stored> Contents<T> {
    /// Reads RDB fields of the data type that `format` belongs to.
    pub fn load(
        format: &Format<T>,
        version: u32,
        source: &mut dyn Source,
        budget: &dyn Budget,
    ) -> Result<Self> {
        verify(version <= format.newest_version, "the value is from a newer release")?;
        match format.reader {
            Reader::Fields { from_fields, .. } => {
                from_fields(version, source, budget).map(Self::Complete)
            }
            // The header says which of the native formats it is.
            Reader::Native { .. } => Self::load_native(source, budget),
        }
    }

    fn load_native(source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let header = source.bytes()?;
        let stored = source.unsigned()?;
        let is_small = (1..=ONE_STEP_BYTES_MAX).contains(&stored);
        let first = is_small.then(|| source.bytes()).transpose()?;
        let only_piece = first.as_deref().filter(|piece| piece.len() as u64 == stored);
        let value = match only_piece.and_then(|data| in_one_step::<T>(&header, data)) {
            Some(value) => budget.allow(0, value.bytes()).map(|()| value)?,
            None => match Partial::load::<T>((header, stored, first), source, budget)? {
                mut partial if partial.is_complete() => partial.assemble()?,
                partial => return Ok(Self::Partial(partial.into())),
            },
        };
        verify(value.layout() == Layout::Native, "the value is of another type")?;
        Self::with_records(value, source, budget)
    }

    /// Reads the runs of records that [`Dump::save`] wrote, if the value awaits any.
    fn with_records(mut value: T, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        if value.awaited_position().is_some() {
            while let end @ 1.. = source.unsigned()? {
                let start = value.awaited_position().filter(|&start| start < end);
                let start = start.ok_or(Error::Corrupt("the records are out of order"))?;
                let data = source.bytes()?.into_vec().into();
                value.load_records(&RecordRun { start, end, data }, budget)?;
            }
        }
        Ok(Self::assembled(value))
    }

    /// Is this the header that started the load, sent again?
    pub fn is_loading_from(&self, header: &[u8]) -> bool {
        matches!(self, Self::Partial(partial) if partial.dump().header() == header)
    }

    /// How far a half-loaded value has got, as text for a message.
    pub fn progress(&self) -> String {
        match self {
            Self::Complete(_) => "all its data".into(),
            Self::Partial(it) => format!("{} of {} bytes", it.loaded_bytes(), it.total_bytes()),
            Self::AwaitingRecords(value) => match value.awaited_position().unwrap_or(0) {
                position @ ..POSITIONS => format!("{}% of its table", 100 * position / POSITIONS),
                position => format!("{} bytes of its exact entries", position - POSITIONS),
            },
        }
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Complete(value) => value.layout(),
            Self::Partial(_) | Self::AwaitingRecords(_) => Layout::Native,
        }
    }

    /// The layout that the value will have once it is whole.
    pub fn final_layout(&self) -> Layout {
        if let Self::Partial(partial) = self { partial.layout } else { self.layout() }
    }

    /// A format of the server's data type that holds these contents.
    pub fn format(&self) -> &'static Format<T> {
        Format::of(self.layout())
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Complete(value) => value.bytes(),
            Self::Partial(partial) => partial.total_bytes(),
            Self::AwaitingRecords(value) => value.bytes(),
        }
    }

    pub fn restore_payload(&self) -> Vec<u8> {
        super::payload::write(self.format(), |sink| self.save(sink))
    }

    pub fn save(&self, sink: &mut dyn Sink) {
        match self {
            Self::Complete(value) => value.save(sink),
            Self::Partial(partial) => partial.dump().save(sink),
            Self::AwaitingRecords(value) => value.save(sink),
        }
    }

    pub fn dump(&self) -> Option<Dump<'_>> {
        match self {
            Self::Complete(value) => value.dump(),
            Self::Partial(partial) => Some(partial.dump()),
            Self::AwaitingRecords(value) => value.dump(),
        }
    }
}

impl<T: HeapBlocks> HeapBlocks for Contents<T> {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        match self {
            Self::Complete(value) => value.measure(meter),
            Self::Partial(partial) => partial.measure(meter),
            Self::AwaitingRecords(value) => value.measure(meter),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        match self {
            Self::Complete(value) => value.defragment(mover),
            Self::Partial(partial) => partial.defragment(mover),
            Self::AwaitingRecords(value) => value.defragment(mover),
        }
    }
}
