//! For each family, a table of commands and their handlers.

pub(super) mod bloom;
mod bulk;
pub(super) mod cms;
pub(super) mod cuckoo;
mod fields;
mod filter;
mod sketch;
pub(super) mod tdigest;
pub(super) mod topk;

use super::host::{Arg, Call, Key, NO_WORDS, Replication, Value, now_ms};
use crate::base::pace::Now;
use crate::protocol::{ErrorReply, Outcome};

const FAST: &str = "readonly fast";

/// Where the sources of a `MERGE` begin among its words.
const FIRST_SOURCE: usize = 3;

/// The words after the key, which must be pairs.
fn pairs(args: &[Arg]) -> Outcome<&[[Arg; 2]]> {
    match args[2..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(ErrorReply::Arity),
    }
}

/// The items whose indexes are not in `refused`, which is sorted.
fn accepted<'a, T>(items: &'a [T], refused: &[usize]) -> impl Iterator<Item = &'a T> {
    let kept = items.iter().enumerate().filter(|(at, _)| refused.binary_search(at).is_err());
    kept.map(|(_, item)| item)
}

/// Gives a key that has just been created its `EX`.
fn expire_new<T: Value>(key: &mut Key<'_, T>, in_ms: Option<i64>, replication: Replication<'_>) {
    if let Some(in_ms) = in_ms {
        key.expire_at_ms(now_ms() + in_ms);
        replication.send_expiry(key);
    }
}

/// The `RESET` of any family.
fn reset<T: Value>(call: &mut Call<'_>) -> Outcome {
    let Call { reply, replication, .. } = *call;
    let mut key = call.keys.write::<T>()?;
    let value = key.value_mut()?;
    // A replay always resets, because a native filter's stored bytes count every reset.
    if value.is_reset() && !replication.is_replay() {
        return reply.ok();
    }
    value.reset();
    match !T::REDISBLOOM_HAS_RESET && replication.needs_translation(value.layout()) {
        true => replication.send_value(&key),
        false => replication.verbatim(),
    }
    key.commit(T::RESET.1);
    reply.ok()
}

/// Comes before a client's add. A window that runs ahead of the server's clock returns to that
/// clock once all its events have expired, since nothing is lost by emptying it then.
#[inline]
fn drop_lead<T: Value>(value: &mut T, now: Now, replication: Replication<'_>) {
    // A smaller lead can come from rounding, or from small corrections to a good clock.
    const LEAD_MIN_MS: u64 = 1000;
    let Some(clock) = value.clock() else { return };
    if value.time_ms(now) > now.wall_ms + LEAD_MIN_MS && clock.has_expired_by(clock.present(now)) {
        value.reset();
        replication.send(T::RESET.0, NO_WORDS);
    }
}
