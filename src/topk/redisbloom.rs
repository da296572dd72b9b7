//! RedisBloom's fields for a Top-K.
//!
//! ```text
//! k | width | depth | decay | grid | k records | k names, each ending in a zero byte
//! record: u32 fingerprint | u32 name length | u64 unused | u32 count | u32 unused
//! ```
//!
//! RedisBloom leaves an address in the unused `u64`, and ignores it on loading. In the first record
//! we store our random generator's state there.

use super::heap::MEMBER_BYTES;
use super::{OVERHEAD_BYTES, Spec, TopK};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::storage::{Dump, Format, Layout, Packed, Sink, Source, Stored, narrow};

const RECORD_BYTES: usize = 24;

impl Stored for TopK {
    const FORMATS: &'static [Format<Self>] =
        &[Format::peer(Layout::RedisBloom, (c"TopK-TYPE", 0), Self::load, None)];

    fn layout(&self) -> Layout {
        Layout::RedisBloom
    }

    fn dump(&self) -> Option<Dump<'_>> {
        None
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut [u8]>> {
        None
    }

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.cells.len() as u64 + self.heap.bytes() + self.decay.bytes()
    }

    fn save(&self, sink: &mut dyn Sink) {
        let Spec { k, width, depth, decay } = self.spec();
        [k, width, depth].into_iter().for_each(|size| sink.unsigned(size.into()));
        sink.double(decay);
        sink.bytes(&self.cells);
        let mut records = vec![[0; RECORD_BYTES]; k as usize];
        records[0][8..16].copy_from_slice(&self.generator.0.to_le_bytes());
        for (record, (count, member)) in records.iter_mut().zip(self.heap.places()) {
            let Some(member) = member else { continue };
            record[..4].copy_from_slice(&member.fingerprint.to_le_bytes());
            record[4..8].copy_from_slice(&(member.name.len() as u32).to_le_bytes());
            record[16..20].copy_from_slice(&count.to_le_bytes());
        }
        sink.bytes(records.as_flattened());
        for (_, member) in self.heap.places() {
            match member {
                Some(member) => sink.bytes(&[&member.name, &b"\0"[..]].concat()),
                None => sink.bytes(b"\0"),
            }
        }
    }
}

impl TopK {
    fn load(_version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let (k, width) = (narrow(source.unsigned()?)?, narrow(source.unsigned()?)?);
        let spec = Spec { k, width, depth: narrow(source.unsigned()?)?, decay: source.double()? };
        let cells = source.array(spec.admit(budget)?)?;
        let records = source.array(u64::from(k) * RECORD_BYTES as u64)?;
        let mut topk = Self::with_cells(&spec, cells)?;
        topk.generator.0 = Packed(&records[8..]).unsigned::<8>()?;
        for (place, record) in records.chunks_exact(RECORD_BYTES).enumerate() {
            let fingerprint = Packed(record).unsigned::<4>()? as u32;
            let count = Packed(&record[16..]).unsigned::<4>()? as u32;
            // The stored length is of no use: RedisBloom cuts a name at its first zero byte.
            let text = source.bytes()?;
            let name = text.strip_suffix(b"\0").ok_or(Error::Corrupt("a name does not end"))?;
            if !name.is_empty() || count > 0 || fingerprint > 0 {
                budget.allow(topk.bytes(), name.len() as u64 + MEMBER_BYTES)?;
                topk.heap.put(place, name.into(), fingerprint, count);
            }
        }
        Ok(topk)
    }
}
