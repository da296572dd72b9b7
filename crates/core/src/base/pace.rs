//! Keeps a window ageing while the wall clock is behind it.
//!
//! A window's time never goes back. After one write under a fast clock it would stand still until
//! the wall clock had caught up, and nothing would expire. So a window also measures the time since
//! its latest write on a clock that is never set, and goes by whichever gives the later time.

/// One moment on two clocks.
#[derive(Clone, Copy)]
pub struct Now {
    /// Since 1970.
    pub wall_ms: u64,
    /// Since any fixed moment, on a clock that is never set.
    pub steady_ms: u64,
}

impl Now {
    /// For windows that have no [`Pace`], and so go by the wall clock alone.
    pub fn wall(wall_ms: u64) -> Self {
        Self { wall_ms, steady_ms: 0 }
    }
}

/// How a window's time relates to the steady clock. It is neither stored nor replicated, since each
/// replicated write carries its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// The window's time when the steady clock showed 0.
    origin_ms: u64,
}

impl Pace {
    /// The window's time, which is never before the wall clock's.
    #[inline]
    pub fn time_ms(self, now: Now) -> u64 {
        now.wall_ms.max(self.origin_ms.saturating_add(now.steady_ms))
    }

    /// Records that the window's time has reached `time_ms`.
    #[inline]
    pub fn reach(&mut self, time_ms: u64, now: Now) {
        // Both clocks are rounded down. The extra millisecond keeps that from putting the window ahead.
        self.origin_ms = self.origin_ms.max(time_ms.saturating_sub(now.steady_ms + 1));
    }
}
