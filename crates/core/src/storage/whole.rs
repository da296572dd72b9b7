//! A value from all of its chunks, outside a server and so with no `max-key-bytes`.

use super::arrays::DryRun;
use super::codec::CUT_SHORT;
use super::contents::Contents;
use super::dump::HEADER_ITERATOR;
use super::format::{Stored, from_native_header, from_peer_header};
use super::frame::{Header, is_native_header};
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result, verify};

/// A few bytes of header can ask for any amount of memory. So nothing is allocated until this
/// fraction, one part in so many, of the data has arrived.
const PARTS_TRUSTED: u64 = 64;

/// The bytes of data that a header calls for.
fn claimed_bytes<T: Stored>(header: &[u8]) -> Result<u64> {
    let mut dry_run = DryRun::default();
    match is_native_header(header) {
        true => from_native_header::<T>(&Header::open(header)?, &mut dry_run)?,
        false => from_peer_header::<T>(header, &mut dry_run, &Unlimited)?,
    };
    Ok(dry_run.total_bytes())
}

pub(crate) fn from_chunks<T: Stored, E: From<Error>>(
    mut chunks: impl Iterator<Item = Result<(i64, Vec<u8>), E>>,
) -> Result<T, E> {
    let (mut end, header) = chunks.next().ok_or(CUT_SHORT)??;
    verify(end == HEADER_ITERATOR, "the dump does not begin with its header")?;
    let total = claimed_bytes::<T>(&header)?;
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
