//! RedisBloom's fields for a count-min sketch.
//!
//! ```text
//! width | depth | total | counters
//! ```

use std::ffi::CStr;

use super::plain::{OVERHEAD_BYTES, Plain, TOTAL_MAX, admit, error_of};
use crate::base::array::clear;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::parts::grid::Grid;
use crate::storage::{Form, Sink, Source};

impl Form for Plain {
    const TYPE_NAME: &'static CStr = c"CMSk-TYPE";

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.counters.len() as u64
    }

    fn save(&self, sink: &mut dyn Sink) {
        let (width, depth) = (self.grid.width as u64, self.grid.depth as u64);
        [width, depth, self.total].into_iter().for_each(|field| sink.unsigned(field));
        sink.bytes(&self.counters);
    }

    fn load(_version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let (width, depth, total) = (source.unsigned()?, source.unsigned()?, source.unsigned()?);
        let counters = source.array(admit(width, depth, budget)?)?;
        // RedisBloom lets the total run past the signed range.
        Ok(Self { grid: Grid::new(width, depth), counters, total: total.min(TOTAL_MAX) })
    }

    fn reset(&mut self) {
        clear(&mut self.counters);
        self.total = 0;
    }

    fn total(&self, _now_ms: u64) -> u64 {
        self.total
    }

    fn error(&self) -> f64 {
        error_of(&self.grid)
    }
}
