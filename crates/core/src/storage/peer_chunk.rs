//! Loads one of RedisBloom's data chunks. Such a chunk is bare bytes of one array, and only its
//! iterator says where they go.

use crate::base::budget::Budget;
use crate::base::error::Error;
use crate::base::region::Region;

/// Why a data chunk was refused. RedisBloom has its own error texts for the first three.
#[derive(Clone, Copy, Debug)]
pub enum ChunkError {
    BeforeStart,
    AfterEnd,
    OverrunsArray,
    /// Any fault of a native chunk, or a lack of memory.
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

pub(super) struct Copied {
    pub(super) has_changed: bool,
    /// The chunk ends the last array.
    pub(super) is_last: bool,
}

pub(super) fn load(
    arrays: Vec<&mut Region>,
    iterator: i64,
    chunk: &[u8],
    budget: &dyn Budget,
) -> Result<Copied, ChunkError> {
    let total: usize = arrays.iter().map(|array| array.len()).sum();
    let mut offset = usize::try_from(iterator)
        .ok()
        .and_then(|iterator| iterator.checked_sub(chunk.len() + 1))
        .ok_or(ChunkError::BeforeStart)?;
    for array in arrays {
        if offset < array.len() {
            if chunk.len() > array.len() - offset {
                return Err(ChunkError::OverrunsArray);
            }
            let target = offset..offset + chunk.len();
            let has_changed = *array.read(target.clone()) != *chunk;
            if has_changed {
                array.expand(budget).map_err(ChunkError::Native)?[target].copy_from_slice(chunk);
                array.shrink(1);
            }
            return Ok(Copied { has_changed, is_last: iterator as usize == total + 1 });
        }
        offset -= array.len();
    }
    Err(ChunkError::AfterEnd)
}
