//! The merging t-digest (Dunning and Ertl, "Computing Extremely Accurate Quantiles Using t-Digests",
//! 2019).
//!
//! Observations are summarised as centroids, each a mean and a weight, and lighter towards the
//! tails. New values are buffered, and compressed into the centroids when the buffer is full.

mod centroid;
mod compress;
mod curve;
mod plain;
mod redisbloom;
mod window;

use crate::base::budget::Budget;
use crate::base::error::{Error, Result, require};
use crate::base::heap::held_bytes;
use crate::base::pace::Now;
use crate::base::sparse::may_defer;
use crate::base::window::{SliceClock, Timed, Window};
use crate::storage::Either;
pub use curve::Curve;
use plain::{Plain, WEIGHT_MAX};
use window::Windowed;

pub const DEFAULT_COMPRESSION: u64 = 100;

pub type TDigest = Either<Plain, Windowed>;

impl TDigest {
    pub fn new(compression: u64, window: Option<Window>, budget: &dyn Budget) -> Result<Self> {
        match window.map(SliceClock::new) {
            None => Plain::new(compression, budget).map(Self::Plain),
            Some(clock) => Windowed::new(compression, clock, budget).map(Self::windowed),
        }
    }

    /// A new digest of everything that `sources` have seen. They are all plain, or all of one
    /// window.
    ///
    /// The result replaces `destination`, and has its form. A plain destination gets the sources'
    /// current windows.
    pub fn merged(
        destination: Option<Destination<'_>>,
        sources: &[&Self],
        compression: u64,
        now: Now,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let form = destination.map(|it| it.digest.clock());
        let clocks = sources.iter().map(|it| it.clock()).chain(form.filter(Option::is_some));
        let clock = SliceClock::of_merge(clocks, now)?.filter(|_| form != Some(None));
        let kept = destination.filter(|it| it.is_kept).map(|it| it.digest);
        let inputs: Vec<_> = kept.into_iter().chain(sources.iter().copied()).collect();
        let live: Vec<_> = inputs.iter().flat_map(|it| it.live(it.time_ms(now))).collect();
        check_weight(live.iter().map(|it| it.observations()))?;
        let Some(clock) = clock else {
            let mut merged = Plain::new(compression, budget)?;
            merged.absorb(&live);
            return Self::Plain(merged).admitted(budget);
        };
        let mut merged = Windowed::new(compression, clock, budget)?;
        merged.absorb(&inputs.into_iter().filter_map(Self::as_windowed).collect::<Vec<_>>(), now);
        Self::windowed(merged).admitted(budget)
    }

    /// Asks for the memory that a merge's result took as it was filled, which is 1 MB a slice at most.
    fn admitted(self, budget: &dyn Budget) -> Result<Self> {
        let is_deferred = may_defer(plain::bytes_for(self.compression()), plain::NODE_BYTES);
        budget.allow_memory(if is_deferred { held_bytes(&self) } else { 0 }).map(|()| self)
    }

    /// The plain digests that count at this time.
    fn live(&self, now_ms: u64) -> &[Plain] {
        match self {
            Self::Plain(digest) => std::slice::from_ref(digest),
            Self::Windowed(form) => form.live(now_ms),
        }
    }

    pub fn compression(&self) -> u64 {
        self.live(0)[0].compression
    }

    /// The least and the greatest observation.
    pub fn extremes(&self, now_ms: u64) -> Option<(f64, f64)> {
        window::extremes(self.live(now_ms))
    }

    /// Says whether [`Self::add`] would take the values.
    pub fn admit(&self, values: &[f64], budget: &dyn Budget) -> Result<()> {
        require(values.iter().all(|value| value.is_finite()), "a value must be finite")?;
        let count = values.len() as u64;
        let live = self.live(0);
        check_weight(live.iter().map(Plain::observations).chain([count]))?;
        budget.allow_memory(live[0].growth(count))
    }

    /// The values must have passed [`Self::admit`].
    pub fn add(&mut self, values: &[f64]) {
        crate::storage::on_form!(self, form => form.add(values));
    }

    /// `None` if the digest is empty. The curve is cached until the next write, if the budget has
    /// room.
    pub fn curve(&self, now_ms: u64, budget: &dyn Budget) -> Option<Curve<'_>> {
        match self {
            Self::Plain(digest) => digest.curve(budget),
            Self::Windowed(form) => form.curve(now_ms, budget),
        }
    }
}

/// The digest that a merge replaces.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub digest: &'a TDigest,
    /// Whether its own observations go into the result.
    pub is_kept: bool,
}

fn check_weight(weights: impl Iterator<Item = u64>) -> Result<()> {
    if weights.fold(0, u64::saturating_add) <= WEIGHT_MAX { Ok(()) } else { Err(Error::Overflow) }
}

impl TDigest {
    /// How many nodes it has room for.
    pub fn capacity(&self) -> u64 {
        self.live(0).iter().map(Plain::capacity).sum()
    }

    /// Summed over the live slices.
    pub fn counts(&self, now_ms: u64) -> plain::Counts {
        let sum = |count: fn(&plain::Counts) -> u64| {
            self.live(now_ms).iter().map(|it| count(&it.counts)).fold(0, u64::saturating_add)
        };
        plain::Counts {
            merged_nodes: sum(|it| it.merged_nodes),
            unmerged_nodes: sum(|it| it.unmerged_nodes),
            merged_weight: sum(|it| it.merged_weight),
            unmerged_weight: sum(|it| it.unmerged_weight),
            compressions: sum(|it| it.compressions),
        }
    }

    /// Makes a plain digest equal to the copy that saving it gives. A windowed digest always equals
    /// its copy.
    pub fn compress(&mut self) {
        if let Self::Plain(digest) = self {
            digest.compress();
        }
    }
}
