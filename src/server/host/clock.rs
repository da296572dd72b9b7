//! The server's time, and the time of a value with a window.

use std::sync::LazyLock;
use std::time::Instant;

use crate::base::pace::Now;
use crate::base::window::Timed;

/// The server's wall clock, in milliseconds since 1970.
pub(crate) fn now_ms() -> i64 {
    // SAFETY: takes no arguments.
    unsafe { api!(RedisModule_Milliseconds)() }
}

pub(crate) fn now() -> Now {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    // In this order, a delay between the two readings cannot put a window ahead.
    let wall_ms = now_ms() as u64;
    Now { wall_ms, steady_ms: STARTED.elapsed().as_millis() as u64 }
}

/// The time for a read. Only a value with a window looks at the clocks.
#[inline]
pub(crate) fn read_time(value: &impl Timed) -> u64 {
    value.clock().map_or(0, |clock| clock.pace.time_ms(now()))
}

/// Lets a window age from the time of a write that it has just taken.
#[inline]
pub(crate) fn keep_pace(value: &mut impl Timed, written_at_ms: u64) {
    if let Some(pace) = value.pace_mut() {
        pace.reach(written_at_ms, now());
    }
}

/// Lets a window that has just been loaded age from the start of its open slice. Its events may
/// then last a little longer than they would have, but never shorter.
pub(super) fn start_pace(value: &mut impl Timed) {
    if let Some(clock) = value.clock() {
        keep_pace(value, clock.start_ms());
    }
}
