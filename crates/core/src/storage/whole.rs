//! A value from all of its chunks or from its payload, outside a server and so with no
//! `max-key-bytes`.

use super::arrays::{ArraySource, DryRun};
use super::codec::CUT_SHORT;
use super::contents::Contents;
use super::dump::HEADER_ITERATOR;
use super::format::{Stored, from_native_header, from_peer_header};
use super::frame::{Header, is_native_header};
use super::payload;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result, verify};

/// A few bytes of header can ask for any amount of memory. So the arrays are allocated only once
/// `1 / PARTS_TRUSTED` of their data has arrived.
pub(super) const PARTS_TRUSTED: u64 = 64;

/// The value that a header describes, be it a native one or RedisBloom's.
pub(super) fn from_any_header<T: Stored>(header: &[u8], arrays: &mut dyn ArraySource) -> Result<T> {
    match is_native_header(header) {
        true => from_native_header(&Header::open(header)?, arrays),
        false => from_peer_header(header, arrays, &Unlimited),
    }
}

/// The arrays that a header calls for.
pub(super) fn dry_run<T: Stored>(header: &[u8]) -> Result<DryRun> {
    let mut dry_run = DryRun::default();
    from_any_header::<T>(header, &mut dry_run).map(|_| dry_run)
}

pub(crate) fn from_chunks<T: Stored, E: From<Error>>(
    mut chunks: impl Iterator<Item = Result<(i64, Vec<u8>), E>>,
) -> Result<T, E> {
    let (mut end, header) = chunks.next().ok_or(CUT_SHORT)??;
    verify(end == HEADER_ITERATOR, "the dump does not begin with its header")?;
    let total = dry_run::<T>(&header)?.total_bytes();
    let mut arrived = 0;
    let mut early = Vec::new();
    while arrived < total / PARTS_TRUSTED {
        let (iterator, chunk) = chunks.next().ok_or(CUT_SHORT)??;
        arrived += chunk.len() as u64;
        early.push(Ok((iterator, chunk)));
    }
    let mut contents = Contents::<T>::from_header(&header, &Unlimited)?;
    for chunk in early.into_iter().chain(chunks) {
        let (iterator, chunk) = chunk?;
        // RedisBloom's chunks have no check against gaps, so it is made here.
        let follows = end.checked_add(chunk.len() as i64) == Some(iterator);
        verify(follows || is_native_header(&header), "a chunk is missing")?;
        contents.load_chunk(iterator, &chunk, &Unlimited).map_err(Error::from)?;
        end = iterator;
    }
    match contents {
        Contents::Complete(value) if end as u64 > total => Ok(value),
        _ => Err(CUT_SHORT.into()),
    }
}

/// Reads what `DUMP` gives, in any layout. `None` if it is no value of this family.
pub(crate) fn from_payload<T: Stored>(bytes: &[u8]) -> Result<Option<T>> {
    payload::read_by(bytes, |format, version, fields| {
        match Contents::load(format, version, fields, &Unlimited)? {
            Contents::Complete(value) => Ok(value),
            Contents::Partial(_) | Contents::AwaitingRecords(_) => Err(CUT_SHORT),
        }
    })
}
