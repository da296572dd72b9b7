//! RedisBloom's data chunks: bare bytes of one array, placed by their iterator alone.

use std::borrow::Cow;

use super::native::CHUNK_BYTES;
use super::{Array, pieces};
use crate::base::array::is_zero;
use crate::base::error::{Error, Result};

/// What `SCANDUMP` must answer at a time to give RedisBloom's iterators.
pub(super) const SCANDUMP_BYTES: usize = 16 << 20;

const CHUNK_UNPLACED: Error = Error::Corrupt("a chunk starts before the filter");
pub(crate) const CHUNK_OUTSIDE: Error = Error::Corrupt("a chunk starts after the filter");
pub(crate) const CHUNK_OVERHANGS: Error = Error::Corrupt("a chunk runs past its array");

/// The chunk that starts at `offset`, and where it ends.
pub(super) fn chunk_at<'a>(
    arrays: &[&'a dyn Array],
    offset: usize,
    most: usize,
) -> Option<(usize, Cow<'a, [u8]>)> {
    let chunk = pieces(arrays, offset..usize::MAX, most).next()?;
    Some((offset + chunk.len(), chunk))
}

/// A header makes zeroed arrays, so chunks of zeroes need not follow it.
pub(super) fn each_nonzero_chunk(arrays: &[&dyn Array], each: &mut dyn FnMut(usize, &[u8])) {
    let mut end = 0;
    for chunk in pieces(arrays, 0..usize::MAX, CHUNK_BYTES) {
        end += chunk.len();
        if !is_zero(&chunk) {
            each(end, &chunk);
        }
    }
}

pub(super) fn load_chunk(arrays: Vec<&mut [u8]>, iterator: i64, chunk: &[u8]) -> Result<()> {
    let mut offset = usize::try_from(iterator)
        .ok()
        .and_then(|iterator| iterator.checked_sub(chunk.len() + 1))
        .ok_or(CHUNK_UNPLACED)?;
    for array in arrays {
        if offset < array.len() {
            let target = array[offset..].get_mut(..chunk.len()).ok_or(CHUNK_OVERHANGS)?;
            target.copy_from_slice(chunk);
            return Ok(());
        }
        offset -= array.len();
    }
    Err(CHUNK_OUTSIDE)
}
