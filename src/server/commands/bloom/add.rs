//! The commands that create a Bloom filter, or add items to it.

use super::replies::Replies;
use super::valkey_creation::{self, PendingCreation};
use crate::base::budget::Budget;
use crate::base::window::Timed;
use crate::bloom::{AddTime, Bloom, Spec};
use crate::protocol::bloom::{self as syntax, Timing};
use crate::protocol::bulk::Blob;
use crate::protocol::{IfMissing, Outcome, valkey};
use crate::server::commands::bulk::{self, Answers};
use crate::server::commands::filter::{self, open_or_create};
use crate::server::commands::{accepted, drop_lead};
use crate::server::host::{Arg, Call, Key, NO_WORDS, Replication, ValueBudget, keep_pace, now};
use crate::storage::Stored;

pub(super) fn reserve(call: &mut Call<'_>) -> Outcome {
    let Call { args, replication, .. } = *call;
    let new = replication.context().parse_creation(|context| {
        valkey::reserve(args, context).unwrap_or_else(|| syntax::reserve(args, context))
    })?;
    let (key, creation) = filter::reserve::<Bloom>(call, new)?;
    creation.replicate(&key, replication);
    Ok(())
}

pub(super) fn add(call: &mut Call<'_>, replies: Replies) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let (mut key, creation) = open_or_create::<Bloom>(call, IfMissing::UseDefaults)?;
    let bloom = key.value_mut()?;
    let time = add_time(bloom, Timing::default(), replication);
    let writes = bloom.writes();
    match bloom.insert(args[2].as_ref(), time, &limit_of(bloom, budget)) {
        Ok(is_new) => replies.flag(reply, is_new),
        Err(error) => _ = replies.refuse_item(reply, error),
    }
    if bloom.writes() != writes {
        keep_pace(bloom, time.now_ms);
        replicate(&key, creation, replication, time, true, &args[2..]);
        replies.commit_add(key);
    } else {
        creation.replicate(&key, replication);
    }
    Ok(())
}

pub(super) fn madd(call: &mut Call<'_>, replies: Replies) -> Outcome {
    add_items(call, replies, IfMissing::UseDefaults, Timing::default(), (2, true))
}

pub(super) fn insert(call: &mut Call<'_>, replies: Replies) -> Outcome {
    let (request, timing, may_repeat) = call.replication.context().parse_creation(|context| {
        valkey_creation::parse_insert(call, context).unwrap_or_else(|| {
            syntax::insert(call.args, context).map(|(request, timing)| (request, timing, false))
        })
    })?;
    check_timing(call, &request.if_missing, timing)?;
    if let Some(outcome) = valkey_creation::load_replayed_blob(call, &request) {
        return outcome;
    }
    add_items(call, replies, request.if_missing, timing, (request.items_from, may_repeat))
}

/// `may_repeat` says whether replicas could take the command as it was typed.
fn add_items(
    call: &mut Call<'_>,
    replies: Replies,
    if_missing: IfMissing<Spec>,
    timing: Timing,
    (items_from, may_repeat): (usize, bool),
) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let (mut key, creation) = open_or_create::<Bloom>(call, if_missing)?;
    let bloom = key.value_mut()?;
    let items = &args[items_from..];
    let time = add_time(bloom, timing, replication);
    let writes = bloom.writes();

    let may_end_early = replies.stops_at_any_error() || bloom.summary(0).may_fill(items.len());
    if may_end_early {
        reply.open_array()
    } else {
        reply.array(items.len())
    }
    let mut answered = 0;
    let mut refused = Vec::new();
    _ = bloom.insert_each(
        items.iter(),
        time,
        &limit_of(bloom, budget),
        #[inline(always)]
        |outcome| {
            answered += 1;
            outcome.map(|is_new| replies.flag(reply, is_new)).or_else(|error| {
                refused.push(answered - 1);
                replies.refuse_item(reply, error)
            })
        },
    );
    if may_end_early {
        reply.close_array(answered);
    }

    if bloom.writes() != writes {
        keep_pace(bloom, time.now_ms);
        replicate(
            &key,
            creation,
            replication,
            time,
            may_repeat && refused.is_empty(),
            accepted(&items[..answered], &refused),
        );
        replies.commit_add(key);
    } else {
        creation.replicate(&key, replication);
    }
    Ok(())
}

pub(super) fn bulk_add(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let (blob, options) = Blob::parse(&args[2..])?;
    let (if_missing, timing) =
        replication.context().parse_creation(|context| syntax::bulk_options(options, context))?;
    check_timing(call, &if_missing, timing)?;
    if blob.is_empty() {
        return bulk::add_nothing::<Bloom, _>(call, blob, &if_missing);
    }
    let (mut key, creation) = open_or_create::<Bloom>(call, if_missing)?;
    creation.replicate(&key, replication);
    let bloom = key.value_mut()?;
    let time = add_time(bloom, timing, replication);
    let writes = bloom.writes();
    let mut answers = Answers::new(blob);
    let outcome = bloom.insert_each(blob.items(), time, &limit_of(bloom, budget), |it| {
        it.map(|is_new| answers.push(is_new))
    });
    let added = answers.len();
    answers.send(reply, outcome.map_err(|error| Replies::RedisBloom.insert_error(error)));

    if bloom.writes() != writes {
        keep_pace(bloom, time.now_ms);
        if !bloom.rules().is_none() {
            replicate_normalized(bloom, replication, time, blob.items().take(added));
        } else if bloom.has_window() {
            bulk::replicate_prefix(
                replication,
                c"BF.BULKADD",
                blob,
                added,
                &syntax::timing_args(time),
            );
        } else if replication.needs_translation(bloom.layout()) {
            replication.send_in_lists(c"BF.MADD", &NO_WORDS, blob.items().take(added));
        } else if outcome.is_ok() {
            replication.send_with_items(
                c"BF.BULKADD",
                NO_WORDS,
                &args[2..args.len() - options.len()],
            );
        } else {
            bulk::replicate_prefix(replication, c"BF.BULKADD", blob, added, &[]);
        }
        Replies::RedisBloom.commit_add(key);
    }
    Ok(())
}

/// The time of this call's adds. Only a filter with a window reads the clock.
#[inline]
fn add_time(bloom: &mut Bloom, timing: Timing, replication: Replication<'_>) -> AddTime {
    if !bloom.has_window() {
        return AddTime::TIMELESS;
    }
    let now = now();
    let now_ms = if replication.is_replay() {
        timing.at_ms.unwrap_or(bloom.time_ms(now))
    } else {
        // Dropping the lead resets the filter, and exceptions do not expire.
        if !timing.is_far_ahead(now.wall_ms) && bloom.exception_count() == 0 {
            drop_lead(bloom, now, replication);
        }
        timing.time_ms(now.wall_ms, bloom.time_ms(now))
    };
    AddTime { now_ms, refresh: !timing.no_refresh }
}

/// Refuses an `AT` that would harm the window that the key has or is about to get.
fn check_timing(call: &Call<'_>, if_missing: &IfMissing<Spec>, timing: Timing) -> Outcome {
    if timing.at_ms.is_none() || call.replication.is_replay() {
        return Ok(());
    }
    let key = call.keys.read::<Bloom>(1)?;
    let now = now();
    match (key.get()?, if_missing) {
        (Some(bloom), _) if bloom.has_window() => {
            let window_ms = bloom.time_ms(now);
            timing.check(now.wall_ms, window_ms, bloom.summary(window_ms).items == 0)
        }
        (None, IfMissing::Create(new)) if new.spec.window.is_some() => {
            timing.check(now.wall_ms, now.wall_ms, true)
        }
        _ => Ok(()),
    }
}

#[inline]
fn limit_of<'a>(bloom: &Bloom, budget: &'a dyn Budget) -> ValueBudget<'a> {
    ValueBudget::new::<Bloom>(budget, bloom.layout())
}

/// Replicates the items that went in. `as_typed` says that the command stands for just those.
#[inline]
fn replicate<'a>(
    key: &Key<'_, Bloom>,
    creation: PendingCreation,
    replication: Replication<'_>,
    time: AddTime,
    as_typed: bool,
    items: impl IntoIterator<Item = &'a Arg>,
) {
    if creation.is_pending() {
        return creation.replicate_with_items(key, replication, items);
    }
    let Ok(bloom) = key.value() else { return };
    if !bloom.rules().is_none() {
        replicate_normalized(bloom, replication, time, items);
    } else if bloom.has_window() {
        replication.send_with_items(c"BF.INSERT", syntax::windowed_insert_args(time), items);
    } else if as_typed {
        replication.verbatim();
    } else {
        replication.send_with_items(c"BF.MADD", NO_WORDS, items);
    }
}

fn replicate_normalized(
    bloom: &Bloom,
    replication: Replication<'_>,
    time: AddTime,
    items: impl IntoIterator<Item: AsRef<[u8]>>,
) {
    let (command, head) = match bloom.has_window() {
        true => (c"BF.INSERT", syntax::windowed_insert_args(time)),
        false => (c"BF.MADD", Vec::new()),
    };
    replication.send_normalized(command, &head, bloom.rules(), items);
}
