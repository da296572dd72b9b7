//! RedisBloom's fields for a count-min sketch.
//!
//! ```text
//! version 0:         width | depth | total | counters of 4 bytes
//! version 1 (8.12):  width | depth | total | cell size | counters
//! other cell sizes:  0 | 1 | the fields of version 1
//! ```
//!
//! A server saves all values of a type under one version, and RedisBloom 8.8 reads only version 0.
//! So the third form is saved as version 0 too, and is marked by a width of 0, which no sketch has.

use std::ffi::CStr;

use super::plain::{OVERHEAD_BYTES, Plain, admit};
use super::sizes::{CellSize, Sizes, TOTAL_MAX};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::base::region::Region;
use crate::storage::{Form, Sink, Source};

pub(super) fn load_cell_size(source: &mut dyn Source) -> Result<CellSize> {
    CellSize::new(source.unsigned()?).ok_or(Error::Corrupt("the cell size is out of range"))
}

impl Form for Plain {
    const TYPE_NAME: &'static CStr = c"CMSk-TYPE";
    const NEWEST_VERSION: u32 = 1;

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.counters.len() as u64
    }

    fn save(&self, sink: &mut dyn Sink) {
        let Sizes { width, depth, cell } = self.sizes();
        let fields = [0, 1, width, depth, self.total, cell.bytes() as u64];
        let fields = if cell == CellSize::DEFAULT { &fields[2..5] } else { &fields };
        fields.iter().for_each(|&field| sink.unsigned(field));
        sink.bytes(&self.counters.to_plain());
    }

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let mut width = source.unsigned()?;
        let mut has_cell_size = version > 0;
        if (version, width) == (0, 0) {
            verify(source.unsigned()? == 1, "the value is from a newer release")?;
            (width, has_cell_size) = (source.unsigned()?, true);
        }
        let depth = source.unsigned()?;
        let total = source.unsigned()?;
        let cell = if has_cell_size { load_cell_size(source)? } else { CellSize::DEFAULT };
        let sizes = Sizes { width, depth, cell };
        let counters = source.array(admit(sizes, budget)?)?;
        let is_too_high = |&count| u64::from_le_bytes(count) > TOTAL_MAX;
        let is_negative = cell == CellSize::Eight && counters.as_chunks().0.iter().any(is_too_high);
        // RedisBloom 8.8 lets the total run past the signed range.
        verify(!is_negative && (total <= TOTAL_MAX || !has_cell_size), "a count is out of range")?;
        let counters = Region::from(counters).shrunk(cell.bytes());
        Ok(Self::with_counters(sizes, counters, total.min(TOTAL_MAX)))
    }

    fn reset(&mut self) {
        self.counters.clear(self.cell.bytes());
        self.total = 0;
    }

    fn total(&self, _now_ms: u64) -> u64 {
        self.total
    }

    fn error(&self) -> f64 {
        self.sizes().error()
    }
}
