//! The time of a windowed structure, in ticks since 1970. It never goes back, whatever the wall
//! clock does.

use crate::base::pace::Pace;
use crate::base::window::{SliceClock, Window};

/// An item outlives its window by at most one tick. Part of the format of windowed Bloom filters.
pub(crate) const TICKS_PER_WINDOW: u64 = 4;

#[derive(Clone, Copy)]
pub struct Clock {
    window_seconds: u32,
    /// Counts writes, so that a command can tell whether it made one. It wraps, and is not stored.
    writes: u32,
    /// The tick of the last write. It is stored.
    tick: u64,
    pub(crate) pace: Pace,
}

impl Clock {
    pub fn new(window_seconds: u32, tick: u64) -> Self {
        Self { window_seconds, writes: 0, tick, pace: Pace::default() }
    }

    pub fn window_seconds(&self) -> u32 {
        self.window_seconds
    }

    fn tick_ms(&self) -> u64 {
        1000 / TICKS_PER_WINDOW * u64::from(self.window_seconds)
    }

    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// The tick in which a read or write at this time falls.
    #[inline]
    pub(crate) fn tick_at(&self, now_ms: u64) -> u64 {
        self.tick.max(now_ms / self.tick_ms())
    }

    /// Records a write. `tick` is [`Self::tick_at`] its time.
    #[inline]
    pub fn advance(&mut self, tick: u64) {
        self.tick = tick;
        self.writes = self.writes.wrapping_add(1);
    }

    /// The same clock, as a window of four slices has it.
    #[inline]
    pub fn in_slices(&self) -> SliceClock {
        let window = Window { seconds: self.window_seconds, slices: TICKS_PER_WINDOW as u8 };
        SliceClock { window, tick: self.tick, pace: self.pace }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.window_seconds, 0);
    }
}

impl Clock {
    pub fn writes(&self) -> u32 {
        self.writes
    }
}
