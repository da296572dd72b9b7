//! The commands that create a Bloom filter, or add items to it.

use super::replies::Replies;
use crate::base::budget::Budget;
use crate::base::error::Error;
use crate::base::window::Timed;
use crate::bloom::valkey::DEGRADES;
use crate::bloom::{AddTime, Bloom, BloomLayout, Spec};
use crate::protocol::bloom::{self as syntax, Timing};
use crate::protocol::bulk::Blob;
use crate::protocol::valkey::{self, ValkeyInsert};
use crate::protocol::{IfMissing, Insert, Outcome};
use crate::server::commands::bulk::{self, Answers};
use crate::server::commands::drop_lead;
use crate::server::commands::filter::{self, accepted, open_or_create};
use crate::server::host::{
    Arg, Call, Key, NO_WORDS, Replication, Reply, ValueBudget, keep_pace, now,
};
use crate::storage::{Layout, Stored};

pub(super) fn reserve(call: &mut Call<'_>) -> Outcome {
    let Call { args, replication, .. } = *call;
    let new = replication.context().parse_creation(|context| {
        valkey::reserve(args, context).unwrap_or_else(|| syntax::reserve(args, context))
    })?;
    replicate_valkey_creation(&filter::reserve::<Bloom>(call, new)?, replication, []);
    Ok(())
}

pub(super) fn add(call: &mut Call<'_>, replies: Replies) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let mut key = open_or_create::<Bloom>(call, IfMissing::UseDefaults)?;
    let bloom = key.value_mut()?;
    let (time, writes) = (add_time(bloom, Timing::default(), replication), bloom.write_count());
    match bloom.insert(args[2].as_ref(), time, &limit_of(bloom, budget)) {
        Ok(is_new) => replies.flag(reply, is_new),
        Err(error) => _ = refuse_item(reply, replies, error),
    }
    if bloom.write_count() != writes {
        keep_pace(bloom, time.now_ms);
        replicate(&key, replication, time, true, &args[2..]);
        replies.commit_add(key);
    }
    Ok(())
}

pub(super) fn madd(call: &mut Call<'_>, replies: Replies) -> Outcome {
    add_items(call, replies, IfMissing::UseDefaults, Timing::default(), (2, true))
}

pub(super) fn insert(call: &mut Call<'_>, replies: Replies) -> Outcome {
    let context = call.replication.context();
    let has_valkey_key =
        || call.keys.look_up::<Bloom>().value().is_ok_and(|it| it.layout() == Layout::Valkey);
    let (request, timing, is_portable) =
        context.parse_creation(|context| {
            match valkey::insert(call.args, context, has_valkey_key).transpose()? {
                Some(ValkeyInsert { insert, timing, is_portable }) => {
                    Ok((insert, timing, is_portable && has_valkey_key()))
                }
                None => syntax::insert(call.args, context)
                    .map(|(insert, timing)| (insert, timing, false)),
            }
        })?;
    check_timing(call, &request.if_missing, timing)?;
    let Call { args, reply, budget, replication, .. } = *call;
    if context.replayed
        && let Some(bloom) = loaded_blob(&request, args, budget)
        && let Some(mut key) = call.keys.vacant()
    {
        key.create(bloom, c"bloom.reserve")?;
        replication.send(c"BF.LOAD", &args[request.items_from..]);
        return reply.ok();
    }
    add_items(call, replies, request.if_missing, timing, (request.items_from, is_portable))
}

/// valkey-bloom propagates `BF.LOAD` as a creation with the blob as its one item, which loses every
/// member. This is the filter that was meant.
fn loaded_blob(request: &Insert<Spec>, args: &[Arg], budget: &dyn Budget) -> Option<Bloom> {
    let (IfMissing::Create(new), [blob]) = (&request.if_missing, &args[request.items_from..])
    else {
        return None;
    };
    let BloomLayout::Valkey { seed, .. } = new.spec.layout else { return None };
    let bloom = Bloom::from_valkey_blob(blob.as_ref(), budget).ok()?;
    (bloom.valkey_parameters().map(|(_, own)| own) == seed).then_some(bloom)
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
    let mut key = open_or_create::<Bloom>(call, if_missing)?;
    let (bloom, items) = (key.value_mut()?, &args[items_from..]);
    let (time, writes) = (add_time(bloom, timing, replication), bloom.write_count());

    let may_end_early = replies.stops_at_any_error() || bloom.may_fill(items.len());
    if may_end_early {
        reply.open_array()
    } else {
        reply.array(items.len())
    }
    let (mut answered, mut refused) = (0, Vec::new());
    _ = bloom.insert_each(
        items.iter(),
        time,
        &limit_of(bloom, budget),
        #[inline(always)]
        |outcome| {
            answered += 1;
            outcome.map(|is_new| replies.flag(reply, is_new)).or_else(|error| {
                refused.push(answered - 1);
                refuse_item(reply, replies, error)
            })
        },
    );
    if may_end_early {
        reply.close_array(answered);
    }

    if bloom.write_count() != writes {
        keep_pace(bloom, time.now_ms);
        replicate(
            &key,
            replication,
            time,
            may_repeat && refused.is_empty(),
            accepted(&items[..answered], &refused),
        );
        replies.commit_add(key);
    } else {
        replicate_valkey_creation(&key, replication, []);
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
    let mut key = open_or_create::<Bloom>(call, if_missing)?;
    replicate_valkey_creation(&key, replication, []);
    let bloom = key.value_mut()?;
    let (time, writes, mut answers) =
        (add_time(bloom, timing, replication), bloom.write_count(), Answers::new(blob));
    let outcome = bloom.insert_each(blob.items(), time, &limit_of(bloom, budget), |it| {
        it.map(|is_new| answers.push(is_new))
    });
    let added = answers.len();
    answers.send(reply, outcome.map_err(|error| Replies::RedisBloom.insert_error(error)));

    if bloom.write_count() != writes {
        keep_pace(bloom, time.now_ms);
        if bloom.window().is_some() {
            bulk::replicate_prefix(
                replication,
                c"BF.BULKADD",
                blob,
                added,
                &syntax::timing_args(time),
            );
        } else if replication.needs_translation(bloom.layout()) {
            bulk::replicate_as_lists(replication, c"BF.MADD", &NO_WORDS, blob, added);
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
    if bloom.window().is_none() {
        return AddTime::TIMELESS;
    }
    let now = now();
    let now_ms = if replication.is_replay() {
        timing.at_ms.unwrap_or(bloom.time_ms(now))
    } else {
        if !timing.is_far_ahead(now.wall_ms) {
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
        (Some(bloom), _) if bloom.window().is_some() => {
            let window_ms = bloom.time_ms(now);
            timing.check(now.wall_ms, window_ms, bloom.items(window_ms) == 0)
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

/// Answers for an item that did not go in. An error ends the batch.
#[cold]
fn refuse_item(reply: Reply<'_>, replies: Replies, error: Error) -> Result<(), Error> {
    match error {
        // Both peers log such a command whole, so a replay meets this too.
        Error::Full | DEGRADES => reply.refuse_as_expected(&replies.insert_error(error)),
        _ => reply.refuse(&replies.insert_error(error)),
    }
    if error == Error::Full || replies.stops_at_any_error() { Err(error) } else { Ok(()) }
}

/// Propagates the items that went in. `as_typed` says that the command stands for just those.
#[inline]
fn replicate<'a>(
    key: &Key<'_, Bloom>,
    replication: Replication<'_>,
    time: AddTime,
    as_typed: bool,
    items: impl IntoIterator<Item = &'a Arg>,
) {
    let Ok(bloom) = key.value() else { return };
    match bloom.window() {
        Some(_) => {
            replication.send_with_items(c"BF.INSERT", syntax::windowed_insert_args(time), items)
        }
        None if key.is_new() && bloom.layout() == Layout::Valkey => {
            replicate_valkey_creation(key, replication, items)
        }
        None if as_typed => replication.verbatim(),
        None => replication.send_with_items(c"BF.MADD", NO_WORDS, items),
    }
}

/// Propagates a filter that this call has made in the `valkey` layout, as valkey-bloom does: in one
/// command with its first items. Any other has travelled already.
fn replicate_valkey_creation<'a>(
    key: &Key<'_, Bloom>,
    replication: Replication<'_>,
    items: impl IntoIterator<Item = &'a Arg>,
) {
    let Some(parameters) =
        key.value().ok().filter(|_| key.is_new()).and_then(Bloom::valkey_parameters)
    else {
        return;
    };
    let (words, items) =
        (valkey::replication_args(parameters), items.into_iter().collect::<Vec<_>>());
    match items[..] {
        [] => replication.send(c"BF.INSERT", words),
        // A replica would take it for valkey-bloom's `BF.LOAD`.
        [only] if memchr::memmem::find(only.as_ref(), &parameters.1).is_some() => {
            replication.send(c"BF.INSERT", words);
            replication.send_with_items(c"BF.ADD", NO_WORDS, items);
        }
        _ => replication.send_with_items(
            c"BF.INSERT",
            words.into_iter().chain([b"ITEMS".into()]),
            items,
        ),
    }
    replication.send_expiry(key);
}
