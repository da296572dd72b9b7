//! The fields of a windowed Top-K.
//!
//! ```text
//! seconds | slices | tick | k | width | depth | decay | generator | steps left | candidates
//! in pieces: totals | cells | the candidates' counts | their places, each u32 count, u32 candidate
//! each candidate's name
//! ```

use std::ffi::CStr;

use super::candidates::Place;
use super::{OVERHEAD_BYTES, Windowed};
use crate::base::array::{Bytes, zeroed};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::base::pace::Pace;
use crate::base::window::SliceClock;
use crate::hash::murmur::hash32;
use crate::storage::{Form, Sink, Source};
use crate::topk::heap::MEMBER_BYTES;
use crate::topk::keeper::{FINGERPRINT_SEED, Spec, pack, unpack};

impl Form for Windowed {
    const TYPE_NAME: &'static CStr = c"rbloom-TK";

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let clock = source.clock(version)?;
        let spec = Spec::load(source)?;
        let mut topk = Self::new(&spec, clock, budget)?;
        topk.keeper.generator.0 = source.unsigned()?;
        let steps_left = source.unsigned()?;
        let members = source.unsigned()?;
        let pass = 2 * u64::from(spec.k);
        verify(members <= pass && steps_left < 3 * pass, "there are too many items")?;
        topk.steps_left = steps_left as usize;
        let mut places: Bytes = zeroed(8 * members)?;
        topk.totals.load(source, budget)?;
        topk.cells.load(source, budget)?;
        topk.counts.load(source, budget)?;
        source.pieces(&mut places)?;
        for _ in 0..members {
            let name = source.bytes()?;
            let fingerprint = hash32(&name, FINGERPRINT_SEED);
            verify(topk.candidates.find(&name, fingerprint).is_none(), "an item is there twice")?;
            budget.allow(topk.bytes(), name.len() as u64 + MEMBER_BYTES)?;
            topk.candidates.admit(name, fingerprint);
        }
        let places = places.as_chunks().0.iter().map(|&place| unpack(place));
        topk.candidates
            .restore(places.map(|(count, member)| Place { count, member }))
            .map(|()| topk)
    }

    fn save(&self, sink: &mut dyn Sink) {
        let members = self.candidates.members();
        sink.clock(self.clock);
        self.spec().save(sink);
        [self.keeper.generator.0, self.steps_left as u64, members.len() as u64]
            .into_iter()
            .for_each(|it| sink.unsigned(it));
        let places: Vec<_> =
            self.candidates.places().iter().map(|it| pack(it.count, it.member)).collect();
        self.totals.save(sink);
        self.cells.save(sink);
        self.counts.save(sink);
        sink.pieces(places.as_flattened());
        members.iter().for_each(|member| sink.bytes(&member.name));
    }

    fn bytes(&self) -> u64 {
        let arrays =
            self.totals.bytes().len() + self.cells.bytes().len() + self.counts.bytes().len();
        OVERHEAD_BYTES + arrays as u64 + self.candidates.bytes() + self.keeper.decay.bytes()
    }

    fn reset(&mut self) {
        self.cells.clear();
        self.totals.clear();
        self.counts.clear();
        self.candidates.clear();
        self.clock = SliceClock::new(self.clock.window);
        (self.keeper.generator.0, self.steps_left) = (0, 0);
    }

    fn total(&self, now_ms: u64) -> u64 {
        self.totals.total(self.clock.at(now_ms).tick)
    }

    fn error(&self) -> f64 {
        self.keeper.error()
    }

    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        Some(self.clock)
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        Some(&mut self.clock.pace)
    }

    fn advance(&mut self, now_ms: u64) {
        let clock = self.clock.at(now_ms);
        if clock != self.clock {
            self.open_slice(clock);
        }
    }
}
