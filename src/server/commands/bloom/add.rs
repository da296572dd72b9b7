//! The commands that add items to a Bloom filter.

use super::ADDED;
use crate::base::error::Error;
use crate::bloom::{AddTime, Bloom, Spec};
use crate::protocol::bloom::{self as syntax, Timing};
use crate::protocol::bulk::Blob;
use crate::protocol::{ErrorReply, IfMissing, Outcome, redisbloom_error};
use crate::server::commands::bulk::{self, Answers};
use crate::server::commands::filter::{accepted, open_or_create};
use crate::server::host::{Arg, Call, NO_WORDS, Replication, Reply, count_refusal, now_ms};
use crate::storage::Stored;

pub(super) fn add(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let mut key = open_or_create::<Bloom>(call, IfMissing::UseDefaults)?;
    let bloom = key.value_mut()?;
    let (time, writes) = (add_time(bloom, Timing::default()), bloom.write_count());
    match bloom.insert(args[2].as_ref(), time, budget) {
        Ok(is_new) => reply.flag(is_new),
        Err(error) => _ = refuse_item(reply, error),
    }
    if bloom.write_count() != writes {
        replicate(replication, bloom, time, true, &args[2..]);
        key.commit(ADDED);
    }
    Ok(())
}

pub(super) fn madd(call: &mut Call<'_>) -> Outcome {
    add_items(call, IfMissing::UseDefaults, Timing::default(), 2)
}

pub(super) fn insert(call: &mut Call<'_>) -> Outcome {
    let (request, timing) = syntax::insert(call.args, &call.replication.context())?;
    check_timing(call, &request.if_missing, timing)?;
    add_items(call, request.if_missing, timing, request.items_from)
}

fn add_items(
    call: &mut Call<'_>,
    if_missing: IfMissing<Spec>,
    timing: Timing,
    items_from: usize,
) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let mut key = open_or_create::<Bloom>(call, if_missing)?;
    let (bloom, items) = (key.value_mut()?, &args[items_from..]);
    let (time, writes) = (add_time(bloom, timing), bloom.write_count());

    let may_end_early = bloom.may_fill(items.len());
    if may_end_early {
        reply.open_array()
    } else {
        reply.array(items.len())
    }
    let (mut answered, mut refused) = (0, Vec::new());
    _ = bloom.insert_each(
        items.iter(),
        time,
        budget,
        #[inline(always)]
        |outcome| {
            answered += 1;
            outcome.map(|is_new| reply.flag(is_new)).or_else(|error| {
                refused.push(answered - 1);
                refuse_item(reply, error)
            })
        },
    );
    if may_end_early {
        reply.close_array(answered);
    }

    if bloom.write_count() != writes {
        let is_plain = items_from == 2 && refused.is_empty();
        replicate(replication, bloom, time, is_plain, accepted(&items[..answered], &refused));
        key.commit(ADDED);
    }
    Ok(())
}

pub(super) fn bulk_add(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let (blob, options) = Blob::parse(&args[2..])?;
    let (if_missing, timing) = syntax::bulk_options(options, &replication.context())?;
    check_timing(call, &if_missing, timing)?;
    if blob.is_empty() {
        return bulk::add_nothing::<Bloom, _>(call, blob, &if_missing);
    }
    let mut key = open_or_create::<Bloom>(call, if_missing)?;
    let bloom = key.value_mut()?;
    let (time, writes, mut answers) =
        (add_time(bloom, timing), bloom.write_count(), Answers::new(blob));
    let outcome =
        bloom.insert_each(blob.items(), time, budget, |it| it.map(|is_new| answers.push(is_new)));
    let added = answers.len();
    answers.send(reply, outcome.map_err(insert_error));

    if bloom.write_count() != writes {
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
        key.commit(ADDED);
    }
    Ok(())
}

/// Only a filter with a window reads the clock.
#[inline]
fn add_time(bloom: &Bloom, timing: Timing) -> AddTime {
    bloom.window().map_or(AddTime::TIMELESS, |_| AddTime {
        now_ms: timing.at_ms.unwrap_or_else(|| now_ms() as u64),
        refresh: !timing.no_refresh,
    })
}

/// Refuses an `AT` that would harm the window that the key has or is about to get.
fn check_timing(call: &Call<'_>, if_missing: &IfMissing<Spec>, timing: Timing) -> Outcome {
    if timing.at_ms.is_none() || call.replication.is_replay() {
        return Ok(());
    }
    let (key, now_ms) = (call.keys.read::<Bloom>(1)?, now_ms() as u64);
    match (key.get()?, if_missing) {
        (Some(bloom), _) => bloom.clock().map_or(Ok(()), |clock| {
            let runs_ahead = clock.latest_ms() > now_ms + syntax::CLOCK_SKEW_MAX_MS;
            timing.check(now_ms, runs_ahead || bloom.items(now_ms) == 0)
        }),
        (None, IfMissing::Create(new)) if new.spec.window.is_some() => timing.check(now_ms, true),
        (None, _) => Ok(()),
    }
}

/// Counts the refusal too.
fn insert_error(error: Error) -> ErrorReply {
    count_refusal();
    match error {
        Error::Full => "ERR non scaling filter is full".into(),
        _ => redisbloom_error(error, "ERR problem inserting into filter"),
    }
}

/// Answers for an item that did not go in. As in RedisBloom, only a full filter ends the batch.
#[cold]
fn refuse_item(reply: Reply<'_>, error: Error) -> Result<(), Error> {
    if error == Error::Full {
        // RedisBloom logs such a command whole, so a replay meets this too.
        reply.refuse_as_expected(&insert_error(error));
        return Err(error);
    }
    reply.refuse(&insert_error(error));
    Ok(())
}

/// Propagates the items that went in. `is_plain` says that the command was just those items.
#[inline]
fn replicate<'a>(
    replication: Replication<'_>,
    bloom: &Bloom,
    time: AddTime,
    is_plain: bool,
    items: impl IntoIterator<Item = &'a Arg>,
) {
    match bloom.window() {
        Some(_) => {
            replication.send_with_items(c"BF.INSERT", syntax::windowed_insert_args(time), items)
        }
        None if is_plain => replication.verbatim(),
        None => replication.send_with_items(c"BF.MADD", NO_WORDS, items),
    }
}
