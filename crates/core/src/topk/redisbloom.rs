//! RedisBloom's fields for a Top-K.
//!
//! ```text
//! k | width | depth | decay | grid | k records | k names, each ending in a zero byte
//! record: u32 fingerprint | u32 name length | u64 unused | u32 count | u32 unused
//! ```
//!
//! RedisBloom leaves an address in the unused `u64`, and ignores it on loading. In the first record
//! we store our random generator's state there.

use std::ffi::CStr;

use super::heap::MEMBER_BYTES;
use super::keeper::{CELL_BYTES, Spec, unpack};
use super::plain::{OVERHEAD_BYTES, Plain, admit};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::region::Region;
use crate::storage::{Form, Packed, Sink, Source};

const RECORD_BYTES: usize = 24;

impl Form for Plain {
    const TYPE_NAME: &'static CStr = c"TopK-TYPE";

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.cells.len() as u64 + self.heap.bytes() + self.keeper.decay.bytes()
    }

    fn save(&self, sink: &mut dyn Sink) {
        self.spec().save(sink);
        sink.bytes(&self.cells.to_plain());
        let mut records = vec![[0; RECORD_BYTES]; self.heap.k() as usize];
        records[0][8..16].copy_from_slice(&self.keeper.generator.0.to_le_bytes());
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

    fn load(_version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let spec = Spec::load(source)?;
        let cells = Region::from(source.array(admit(&spec, budget)?)?).shrunk(CELL_BYTES);
        let records = source.array(u64::from(spec.k) * RECORD_BYTES as u64)?;
        let mut topk = Self::with_cells(&spec, cells)?;
        topk.keeper.generator.0 = Packed(&records[8..]).unsigned::<8>()?;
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

    fn reset(&mut self) {
        self.cells.clear(CELL_BYTES);
        self.heap.clear();
        self.keeper.generator.0 = 0;
    }

    /// RedisBloom's format stores no total. The sum of any row of the grid is a lower bound on it,
    /// and so is the sum of the list.
    fn total(&self, _now_ms: u64) -> u64 {
        let cells = self.cells.to_plain();
        let rows = cells.as_chunks().0.chunks(self.keeper.grid.width);
        let sums = rows.map(|row| row.iter().map(|&cell| u64::from(unpack(cell).1)).sum());
        sums.fold(self.heap.places().map(|(count, _)| u64::from(count)).sum(), u64::max)
    }

    fn error(&self) -> f64 {
        self.keeper.error()
    }
}
