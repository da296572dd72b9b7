//! A sketch's window, and its clock. Part of the format of windowed sketches.
//!
//! Time is cut into *slices*, numbered from 1970 by their *tick*. A window of `n` slices counts the
//! open one and the `n` before it, so an event counts for at least the window and at most a slice more.
//! A slice's *age* is 0 while it is open.

use std::time::Duration;

use super::error::{Error, Result, require};
use super::pace::{Now, Pace};
use super::stats::SketchStats;

pub const SLICES_MAX: u8 = 60;

/// The most slices that are alive at once.
pub(crate) const RING_MAX: usize = SLICES_MAX as usize + 1;

/// The version of every windowed sketch's fields.
pub(crate) const FORMAT_VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub seconds: u32,
    pub slices: u8,
}

impl Window {
    pub fn new(seconds: u64, slices: u64) -> Result<Self> {
        require(
            (1..=u32::MAX.into()).contains(&seconds),
            "the window must be 1 to 4294967295 seconds",
        )?;
        require((1..=SLICES_MAX.into()).contains(&slices), "the slices must be 1 to 60")?;
        Ok(Self { seconds: seconds as u32, slices: slices as u8 })
    }

    /// How many slices are alive at once.
    #[inline(always)]
    pub(crate) fn ring_len(self) -> usize {
        usize::from(self.slices) + 1
    }

    fn ms(self) -> u128 {
        1000 * u128::from(self.seconds)
    }
}

/// The time of a window. It never goes back, whatever the wall clock does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SliceClock {
    pub window: Window,
    /// The number of the open slice.
    pub tick: u64,
    pub pace: Pace,
}

impl SliceClock {
    pub fn new(window: Window) -> Self {
        Self { window, tick: 0, pace: Pace::default() }
    }

    #[inline]
    pub fn at(self, now_ms: u64) -> Self {
        let tick = u128::from(now_ms) * u128::from(self.window.slices) / self.window.ms();
        Self { tick: self.tick.max(tick as u64), ..self }
    }

    /// The clock as it stands now, by its own pace.
    pub fn present(self, now: Now) -> Self {
        self.at(self.pace.time_ms(now))
    }

    /// Has this clock's open slice expired by the time of `later`, and so every event?
    pub fn has_expired_by(self, later: Self) -> bool {
        later.tick - self.tick > self.window.slices.into()
    }

    /// The tick at which a merge with this clock reads `source`.
    ///
    /// As a rule that is the merge's own tick, so that equal slices are joined. But a source that
    /// was pushed ahead of the server's clock must not expire the other sources' events. So a
    /// source that follows the server's clock, or is a whole window behind, is read at its own
    /// tick.
    pub(crate) fn tick_for(self, source: Self, now: Now) -> u64 {
        let own = source.present(now);
        let goes_by_wall_clock = own.tick == Self::new(self.window).at(now.wall_ms).tick;
        let is_paced = self.pace != Pace::default();
        if is_paced && (goes_by_wall_clock || own.has_expired_by(self)) {
            own.tick
        } else {
            self.tick
        }
    }

    /// When the open slice began.
    pub fn start_ms(self) -> u64 {
        let start = (u128::from(self.tick) * self.window.ms()).div_ceil(self.window.slices.into());
        start.try_into().unwrap_or(u64::MAX)
    }

    /// The clock of a merge, which is the latest of these. `None` if none of them has a window.
    pub(crate) fn of_merge(
        clocks: impl IntoIterator<Item = Option<Self>>,
        now: Now,
    ) -> Result<Option<Self>> {
        let mut clocks = clocks.into_iter().map(|clock| Some(clock?.present(now)));
        let first = clocks.next().flatten();
        clocks.try_fold(first, |latest, other| {
            Err(Error::Mismatch(match (latest, other) {
                (None, None) => return Ok(None),
                (Some(a), Some(b)) if a.window == b.window => {
                    return Ok(Some(if b.tick > a.tick { b } else { a }));
                }
                (Some(a), Some(b)) if a.window.seconds == b.window.seconds => {
                    "the sketches differ in their number of slices"
                }
                (Some(_), Some(_)) => "the sketches differ in the length of their window",
                _ => "one sketch has a window and another has none",
            }))
        })
    }
}

/// A family of values that may have a window.
pub trait Timed {
    /// `None` without a window.
    fn clock(&self) -> Option<SliceClock>;

    fn pace_mut(&mut self) -> Option<&mut Pace>;

    /// The time that its reads take. Without a window any time will do.
    #[inline]
    fn time_ms(&self, now: Now) -> u64 {
        self.clock().map_or(0, |clock| clock.pace.time_ms(now))
    }

    /// Empties the value, and takes its clock back to 1970.
    fn reset(&mut self);
}

/// A family of sketches, each of which may have a window. Its reads take the time, and its writes go
/// to the slice that [`Self::advance`] opened last.
pub trait Sketch: Timed {
    /// Opens the slice of this time, if that is later than the open one. The cost does not grow
    /// with the sketch's size.
    fn advance(&mut self, now_ms: u64);

    fn stats(&self, now_ms: u64) -> SketchStats;
}

impl SketchStats {
    pub(crate) fn new(clock: Option<SliceClock>, total: u64, bytes: u64, error: f64) -> Self {
        Self {
            layout: if clock.is_some() { "native" } else { "redisbloom" },
            window: clock.map(|it| Duration::from_secs(it.window.seconds.into())),
            slices: clock.map(|it| it.window.slices),
            total,
            bytes,
            error,
            format_version: clock.map(|_| FORMAT_VERSION),
        }
    }
}
