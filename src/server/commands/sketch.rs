//! What the commands of Top-K, count-min and t-digest do alike.

use std::ffi::CStr;

use super::fields::{Field, send_fields};
use crate::base::window::Sketch;
use crate::protocol::sketch::{self as syntax, Options};
use crate::protocol::{Outcome, TIMED_IN_VERBATIM_SCRIPT};
use crate::server::host::{Call, Key, Replication, Value, now_ms};
use crate::storage::Contents;

/// What differs between the families.
pub(super) trait Family: Value + Sketch {
    /// The command that creates a sketch from all its sizes.
    const CREATE: &'static CStr;
    const ADVANCE: &'static CStr;
    /// Keyspace events.
    const CREATED: &'static CStr;
    const ADVANCED: &'static CStr;
    const MERGED: &'static CStr;
    /// In RedisBloom, so that such a replica must be told the expiry again.
    const MERGE_CLEARS_EXPIRY: bool = false;

    /// The words after `CREATE key` that give its sizes under any settings.
    fn size_args(&self) -> Vec<String>;
}

/// Stores a new sketch, and propagates it with everything spelt out.
pub(super) fn create<S: Family>(
    mut key: Key<'_, S>,
    sketch: S,
    options: Options,
    replication: Replication<'_>,
) {
    replication.send(S::CREATE, [sketch.size_args(), syntax::window_args(options.window)].concat());
    key.create(sketch, S::CREATED);
    super::expire_new(&mut key, options.expires_in_ms, replication);
}

/// The command that makes an empty sketch like this plain one. It is much shorter than a payload.
pub(super) fn creation<S: Family>(sketch: &S) -> (&'static CStr, Vec<Vec<u8>>) {
    (S::CREATE, sketch.size_args().into_iter().map(Vec::from).collect())
}

/// Only a sketch with a window reads the clock.
#[inline]
pub(super) fn read_time(sketch: &impl Sketch) -> u64 {
    sketch.clock().map_or(0, |_| now_ms() as u64)
}

/// Comes right before an add, once nothing else can refuse it. The add commands have no room for a
/// time, so a new slice travels ahead of them, and a replay never looks at its own clock.
#[inline]
pub(super) fn open_slice<S: Family>(sketch: &mut S, replication: Replication<'_>) -> Outcome {
    let Some(clock) = sketch.clock().filter(|_| !replication.is_replay()) else { return Ok(()) };
    if replication.is_in_verbatim_script() {
        return Err(TIMED_IN_VERBATIM_SCRIPT.into());
    }
    let now_ms = now_ms() as u64;
    if clock.at(now_ms) != clock {
        sketch.advance(now_ms);
        replication.send(S::ADVANCE, [now_ms.to_string()]);
    }
    Ok(())
}

pub(super) fn advance<S: Family>(call: &mut Call<'_>) -> Outcome {
    let mut key = call.keys.write::<S>()?;
    let sketch = key.value_mut()?;
    let clock = sketch.clock().ok_or("ERR the key has no window")?;
    let at_ms =
        syntax::time(&call.args[2], (!call.replication.is_replay()).then(|| now_ms() as u64))?;
    if clock.at(at_ms) != clock {
        sketch.advance(at_ms);
        call.replication.verbatim();
        key.commit(S::ADVANCED);
    }
    call.reply.ok()
}

/// The result of a merge.
pub(super) struct Merged<S> {
    pub(super) sketch: S,
    /// A source has a window, so the result depends on the clock.
    pub(super) is_timed: bool,
}

/// Stores it under the first key. `may_repeat` says whether every replica has the command.
pub(super) fn store<S: Family>(
    call: &mut Call<'_>,
    Merged { mut sketch, is_timed }: Merged<S>,
    may_repeat: bool,
) -> Outcome {
    let replication = call.replication;
    if is_timed && replication.is_in_verbatim_script() {
        return Err(TIMED_IN_VERBATIM_SCRIPT.into());
    }
    let mut key = call.keys.write()?;
    if may_repeat && !is_timed {
        key.set(Contents::Complete(sketch));
        replication.verbatim();
        if S::MERGE_CLEARS_EXPIRY && replication.reaches_redisbloom() {
            replication.send_expiry(&key);
        }
    } else {
        sketch.before_save();
        key.set(Contents::Complete(sketch));
        replication.send_value(&key);
    }
    key.commit(S::MERGED);
    call.reply.ok()
}

pub(super) fn stats<S: Family>(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<S>(1)?;
    let sketch = key.value()?;
    let stats = sketch.stats(read_time(sketch));
    let count = |count: Option<u64>| count.map_or(Field::Null, Field::Count);
    let fields = [
        (c"layout", Field::Text(stats.layout)),
        (c"window", count(stats.window.map(|window| window.as_secs()))),
        (c"slices", count(stats.slices.map(u64::from))),
        (c"total", Field::Count(stats.total)),
        (c"bytes", Field::Count(stats.bytes)),
        (c"error", Field::Number(stats.error)),
        (c"time", count(sketch.clock().map(|clock| clock.start_ms()))),
        (c"format_version", count(stats.format_version.map(u64::from))),
    ];
    send_fields(call.reply, &fields)
}
