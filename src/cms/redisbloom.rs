//! RedisBloom's fields for a count-min sketch.
//!
//! ```text
//! width | depth | total | counters
//! ```

use super::{CountMin, OVERHEAD_BYTES, TOTAL_MAX, admit};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::parts::grid::Grid;
use crate::storage::{Dump, Format, Layout, Sink, Source, Stored};

impl Stored for CountMin {
    const FORMATS: &'static [Format<Self>] =
        &[Format::peer(Layout::RedisBloom, (c"CMSk-TYPE", 0), Self::load, None)];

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
        OVERHEAD_BYTES + self.counters.len() as u64
    }

    fn save(&self, sink: &mut dyn Sink) {
        let (width, depth) = self.dimensions();
        [width, depth, self.total].into_iter().for_each(|field| sink.unsigned(field));
        sink.bytes(&self.counters);
    }
}

impl CountMin {
    fn load(_version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let (width, depth, total) = (source.unsigned()?, source.unsigned()?, source.unsigned()?);
        let counters = source.array(admit(width, depth, budget)?)?;
        // RedisBloom lets the total run past the signed range.
        Ok(Self { grid: Grid::new(width, depth), counters, total: total.min(TOTAL_MAX) })
    }
}
