//! What the commands of Top-K, count-min and t-digest do alike.

use std::ffi::CStr;

use super::fields::{Field, send_fields};
use crate::base::window::{Sketch, Window};
use crate::protocol::sketch::{self as syntax, Options};
use crate::protocol::{Outcome, TIMED_IN_VERBATIM_SCRIPT};
use crate::server::host::{
    Call, Key, RecentWords, Replication, Value, keep_pace, now, now_ms, read_time,
};
use crate::storage::Contents;

/// What differs between the families.
pub(super) trait Family: Value + Sketch {
    /// All that a creation decides, but the window.
    type Sizes: PartialEq + Copy;

    /// The command that creates a sketch from all its sizes.
    const CREATE: &'static CStr;
    const ADVANCE: &'static CStr;
    /// Keyspace events.
    const CREATED: &'static CStr;
    const ADVANCED: &'static CStr;
    const MERGED: &'static CStr;
    /// RedisBloom's merge clears the expiry, so a RedisBloom replica must be sent the expiry again.
    const MERGE_CLEARS_EXPIRY: bool = false;

    fn own_sizes(&self) -> Self::Sizes;

    /// The family's cache of the words that recent creations have replicated.
    fn recent_words() -> &'static RecentWords<(Self::Sizes, Option<Window>)>;

    /// The words after `CREATE key` that give these sizes under any settings.
    fn size_args(sizes: Self::Sizes) -> Vec<String>;
}

/// Stores a new sketch, and replicates it with everything spelt out.
pub(super) fn create<S: Family>(
    mut key: Key<'_, S>,
    sketch: S,
    options: Options,
    replication: Replication<'_>,
) -> Outcome {
    let sizes = sketch.own_sizes();
    let spell = || Some([S::size_args(sizes), syntax::window_args(options.window)].concat());
    key.create(sketch, S::CREATED)?;
    if replication.may_be_heard() {
        replication.send_creation(S::CREATE, S::recent_words(), &(sizes, options.window), spell);
    } else {
        replication.verbatim();
    }
    super::expire_new(&mut key, options.expires_in_ms, replication);
    Ok(())
}

/// The command that makes an empty sketch like this plain one. It is much shorter than a payload.
pub(super) fn creation<S: Family>(sketch: &S) -> (&'static CStr, Vec<Vec<u8>>) {
    (S::CREATE, S::size_args(sketch.own_sizes()).into_iter().map(Vec::from).collect())
}

/// Opens the slice for the current time, and says whether that changed the sketch. Call it right
/// before an add, once nothing else can refuse the add.
///
/// The add commands have no argument for a time. So the new slice is replicated ahead of them as
/// `ADVANCE`, and a replay never reads its own clock.
#[inline]
pub(super) fn open_slice<S: Family>(sketch: &mut S, replication: Replication<'_>) -> Outcome<bool> {
    if sketch.clock().is_none() || replication.is_replay() {
        return Ok(false);
    }
    if replication.is_in_verbatim_script() {
        return Err(TIMED_IN_VERBATIM_SCRIPT.into());
    }
    let now = now();
    super::drop_lead(sketch, now, replication);
    let time_ms = sketch.time_ms(now);
    let has_opened = advance_to(sketch, time_ms);
    if has_opened {
        replication.send(S::ADVANCE, [time_ms.to_string()]);
    }
    Ok(has_opened)
}

/// Moves the window to this time, and says whether that opened a slice.
#[inline]
fn advance_to(sketch: &mut impl Sketch, time_ms: u64) -> bool {
    let opens = sketch.clock().is_some_and(|clock| clock.at(time_ms) != clock);
    if opens {
        sketch.advance(time_ms);
        keep_pace(sketch, time_ms);
    }
    opens
}

pub(super) fn advance<S: Family>(call: &mut Call<'_>) -> Outcome {
    let mut key = call.keys.write::<S>()?;
    let sketch = key.value_mut()?;
    sketch.clock().ok_or("ERR the key has no window")?;
    let at_ms =
        syntax::time(&call.args[2], (!call.replication.is_replay()).then(|| now_ms() as u64))?;
    if advance_to(sketch, at_ms) {
        call.replication.verbatim();
        key.commit(S::ADVANCED);
    }
    call.reply.ok()
}

/// A window that was never written, or was reset, still has its clock at 1970.
pub(super) fn is_unused_window(sketch: &impl Sketch) -> bool {
    sketch.clock().is_some_and(|clock| clock.tick == 0) && sketch.stats(0).total == 0
}

/// The result of a merge.
pub(super) struct Merged<S> {
    pub(super) sketch: S,
    /// A source has a window, so the result depends on the clock.
    pub(super) is_timed: bool,
}

/// Stores a merge's result under the first key. `may_repeat` says whether every replica has the
/// merge command.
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
        key.set(Contents::Complete(sketch))?;
        replication.verbatim();
        if S::MERGE_CLEARS_EXPIRY && replication.reaches_redisbloom() {
            replication.send_expiry(&key);
        }
    } else {
        sketch.before_save();
        key.set(Contents::Complete(sketch))?;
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
