//! A native filter with rules or exceptions. It wraps a filter of any other native layout, which
//! gets the items after the rules have been applied.
//!
//! The batch loops here pass `dyn` callbacks and one type of iterator to the inner filter. That is
//! a [`Bloom`] too, so generic ones would be instantiated without end.

mod build;
mod exact;
mod format;
mod index;
mod lookup;
mod merge;
mod write;

use std::borrow::Cow;

use super::membership::{AddTime, LayerInfo, Membership, Summary};
use super::{Bloom, Spec, Variant};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter, heap_blocks};
use crate::base::pace::Pace;
use crate::base::window::{SliceClock, Timed};
use crate::rules::Rules;
use crate::rules::address::{PROBES_MAX, Shapes};
use crate::storage::{Dump, Format, RecordRun, Stamp, Stored, next_history};
pub(crate) use build::RuledBuilder;
use exact::{Exact, State};
use format::Arrival;
pub use lookup::Reason;
pub(super) use merge::merged;

/// What the reported size counts beside the inner filter and the exact items.
const OVERHEAD_BYTES: u64 = 128;
const MATCHING_OVERHEAD_BYTES: u64 = 640;

#[derive(Clone)]
pub(super) struct Ruled {
    /// Never itself a `Ruled`.
    inner: Bloom,
    rules: Rules,
    /// Set if the filter matches addresses.
    shapes: Option<Box<ShapesInUse>>,
    exact: Option<Box<Exact>>,
    /// Set while the exact items are being loaded, when no command can use the filter.
    arrival: Option<Box<Arrival>>,
    /// A running hash of the rules and of every new exception, for the dump's stamp.
    history: u32,
    /// Counts the writes that left the inner filter as it was. It wraps, and is not stored.
    writes: u32,
}

/// The shapes that a lookup has to try.
#[derive(Clone, Default)]
struct ShapesInUse {
    /// Those of the inner filter's entries. Only these are stored.
    hashed: Shapes,
    exact: Shapes,
    excepted: Shapes,
    any: Shapes,
}

heap_blocks!(ShapesInUse {});

/// Not inlined, since every other layout's code would then have a recursive call in it.
impl HeapBlocks for Ruled {
    #[cold]
    #[inline(never)]
    fn measure(&self, meter: &mut impl Meter) {
        self.inner.measure(meter);
        self.shapes.measure(meter);
        self.exact.measure(meter);
        self.arrival.measure(meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.inner.defragment(mover);
        self.shapes.defragment(mover);
        self.exact.defragment(mover);
        self.arrival.defragment(mover);
    }
}

/// The inner filter's error rate, for a filter with this rate and these rules.
fn inner_rate(rate: f64, rules: Rules) -> f64 {
    rate / probes_max(rules)
}

pub(super) fn inner_spec(spec: &Spec) -> Spec {
    Spec { rate: inner_rate(spec.rate, spec.rules), rules: Rules::NONE, ..*spec }
}

fn probes_max(rules: Rules) -> f64 {
    rules.matching.map_or(1, |_| PROBES_MAX).into()
}

pub(super) fn overhead_bytes(rules: Rules) -> u64 {
    OVERHEAD_BYTES + rules.matching.map_or(0, |_| MATCHING_OVERHEAD_BYTES)
}

impl Ruled {
    /// Under `MATCH`, `inner` has the [`inner_rate`], and the caller must pass the shapes of any
    /// entries in it to [`Self::note_hashed`].
    pub(super) fn new(inner: Bloom, rules: Rules) -> Self {
        Self {
            inner,
            rules,
            shapes: rules.matching.map(|_| Box::default()),
            exact: None,
            arrival: None,
            history: next_history(0, rules.to_byte().into()),
            writes: 0,
        }
    }

    /// The inner filter, if this one does nothing but trim and lowercase.
    pub(super) fn only_normalized(&mut self) -> Option<&mut Bloom> {
        (self.shapes.is_none() && self.count(State::Exception) == 0).then_some(&mut self.inner)
    }

    fn count(&self, state: State) -> u64 {
        self.exact.as_ref().map_or(0, |exact| exact.count(state))
    }

    /// The size without the inner filter.
    fn own_bytes(&self) -> u64 {
        let exact = self.exact.as_ref().map_or(0, |exact| exact.bytes());
        overhead_bytes(self.rules) + exact + self.arrival.as_ref().map_or(0, |it| it.len)
    }
}

impl Bloom {
    #[inline]
    fn ruled(&self) -> Option<&Ruled> {
        if let Variant::Ruled(filter) = &self.0 { Some(filter) } else { None }
    }

    #[inline]
    pub fn rules(&self) -> Rules {
        self.ruled().map_or(Rules::NONE, |filter| filter.rules)
    }

    pub fn exception_count(&self) -> u64 {
        self.ruled().map_or(0, |filter| filter.count(State::Exception))
    }

    /// Up to `count` exceptions in their normal form, and the cursor of the next page or 0. The
    /// first page has the cursor 0.
    pub fn exceptions(&self, cursor: u64, count: usize) -> (u64, Vec<Cow<'_, [u8]>>) {
        let exact = self.ruled().and_then(|filter| filter.exact.as_ref());
        let (next, page) = exact.map(|exact| exact.page(cursor, count)).unwrap_or_default();
        (next, page.into_iter().map(|it| it.shape.spell(it.key)).collect())
    }
}

impl Membership for Ruled {
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;

    #[inline(never)]
    fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        self.holds(item, now_ms)
    }

    #[inline(never)]
    fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        each: impl FnMut(bool),
    ) {
        self.look_up(items, now_ms, each);
    }

    #[inline(never)]
    fn insert(&mut self, item: &[u8], time: AddTime, budget: &dyn Budget) -> Result<bool> {
        self.add(item, time, budget)
    }

    #[inline(never)]
    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.add_each(items, time, budget, each)
    }

    /// The rules stay. Without any, the filter returns to the format that it had.
    fn reset(&mut self) -> Option<Bloom> {
        self.inner.reset();
        if self.rules.is_none() {
            return Some(self.inner.take());
        }
        self.exact = None;
        self.shapes = self.rules.matching.map(|_| Box::default());
        self.history = next_history(self.history, 0);
        None
    }

    #[cold]
    #[inline(never)]
    fn summary(&self, now_ms: u64) -> Summary {
        let inner = self.inner.summary(now_ms);
        Summary {
            items: inner.items.saturating_add(self.count(State::Entry)),
            writes: inner.writes.wrapping_add(self.writes.into()),
            target_rate: inner.target_rate * probes_max(self.rules),
            format_version: Some(format::TAG.version),
            ..inner
        }
    }

    /// Under `MATCH`, the rate for a question with the most probes.
    fn estimated_rate(&self, now_ms: u64) -> f64 {
        let probes = self.shapes.as_ref().map_or(1, |it| it.hashed.iter().count());
        self.inner.stats(now_ms).estimated_error_rate * probes_max(self.rules).min(probes as f64)
    }

    fn describe_layers(&self) -> Vec<LayerInfo> {
        self.inner.describe_layers()
    }

    #[cold]
    #[inline(never)]
    fn clock(&self) -> Option<SliceClock> {
        self.inner.clock()
    }

    #[cold]
    #[inline(never)]
    fn pace_mut(&mut self) -> Option<&mut Pace> {
        self.inner.pace_mut()
    }

    #[cold]
    #[inline(never)]
    fn bytes(&self) -> u64 {
        self.own_bytes() + self.inner.bytes()
    }

    fn dump(&self) -> Dump<'_> {
        self.chunks()
    }

    fn uncounted_adds(&self, later: Stamp) -> u64 {
        self.inner.uncounted_adds(later)
    }

    fn count_adds(&mut self, later: Stamp) {
        self.inner.count_adds(later);
    }

    fn awaited_position(&self) -> Option<u64> {
        self.inner.awaited_position().or(self.arrival.as_ref().map(|it| it.position()))
    }

    fn load_records(&mut self, run: &RecordRun<'_>, budget: &dyn Budget) -> Result<()> {
        self.take_records(run, budget)
    }
}
