//! Loading a peer's data chunk: bare bytes of one array, placed by their iterator alone.

use crate::base::error::Error;

/// Why a data chunk was refused. RedisBloom has its own words for the first three.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ChunkError {
    BeforeStart,
    AfterEnd,
    OverrunsArray,
    /// Any fault of a native chunk.
    Native(Error),
}

impl From<ChunkError> for Error {
    fn from(error: ChunkError) -> Self {
        match error {
            ChunkError::BeforeStart => Self::Corrupt("a chunk starts before the filter"),
            ChunkError::AfterEnd => Self::Corrupt("a chunk starts after the filter"),
            ChunkError::OverrunsArray => Self::Corrupt("a chunk runs past its array"),
            ChunkError::Native(error) => error,
        }
    }
}

/// Says whether the chunk changed anything.
pub(super) fn load(
    arrays: Vec<&mut [u8]>,
    iterator: i64,
    chunk: &[u8],
) -> Result<bool, ChunkError> {
    let mut offset = usize::try_from(iterator)
        .ok()
        .and_then(|iterator| iterator.checked_sub(chunk.len() + 1))
        .ok_or(ChunkError::BeforeStart)?;
    for array in arrays {
        if offset < array.len() {
            let target = array[offset..].get_mut(..chunk.len()).ok_or(ChunkError::OverrunsArray)?;
            let differs = target != chunk;
            if differs {
                target.copy_from_slice(chunk);
            }
            return Ok(differs);
        }
        offset -= array.len();
    }
    Err(ChunkError::AfterEnd)
}
