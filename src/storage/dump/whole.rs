//! A filter from a whole dump, outside a server and so with no `max-key-bytes`.

use super::{Contents, Filter, HEADER_ITERATOR, total_len};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::storage::codec::CUT_SHORT;
use crate::storage::stored::{Layout, Stored};

/// A few bytes of header can ask for any amount of memory. So they get no more than this many
/// times what has arrived.
const BYTES_TRUSTED_PER_BYTE: u64 = 64;

struct InProportion {
    arrived: u64,
}

impl Budget for InProportion {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        let is_backed = held.saturating_add(more) <= self.arrived * BYTES_TRUSTED_PER_BYTE;
        if is_backed { Ok(()) } else { Err(CUT_SHORT) }
    }
}

pub(crate) fn from_chunks<F: Filter, E: From<Error>>(
    chunks: impl Iterator<Item = Result<(i64, Vec<u8>), E>>,
) -> Result<F, E> {
    let mut chunks = chunks.fuse();
    let (mut end, header) = chunks.next().ok_or(CUT_SHORT)??;
    verify(end == HEADER_ITERATOR, "the dump does not begin with its header")?;
    let (mut early, mut budget) = (Vec::new(), InProportion { arrived: header.len() as u64 });
    let mut held = loop {
        match Contents::<F>::from_header(&header, &budget) {
            Err(CUT_SHORT) => {}
            other => break other?,
        }
        let (before, goal) = (early.len(), 2 * budget.arrived + 1);
        while budget.arrived < goal
            && let Some((iterator, chunk)) = chunks.next().transpose()?
        {
            budget.arrived += chunk.len() as u64;
            early.push(Ok((iterator, chunk)));
        }
        if early.len() == before {
            return Err(CUT_SHORT.into());
        }
    };
    for chunk in early.into_iter().chain(chunks) {
        let (iterator, chunk) = chunk?;
        // RedisBloom's chunks would not notice a gap themselves.
        let follows = end.checked_add(chunk.len() as i64) == Some(iterator);
        verify(follows || held.layout() == Layout::Native, "a chunk is missing")?;
        held.load_chunk(iterator, &chunk)?;
        end = iterator;
    }
    match held {
        Contents::Ready(filter) if end as usize > total_len(&filter.arrays()) => Ok(filter),
        _ => Err(CUT_SHORT.into()),
    }
}
