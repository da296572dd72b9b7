//! The commands that add items to a cuckoo filter, and delete them.

use std::convert::Infallible;
use std::ffi::CStr;

use super::at_max_expansions;
use crate::base::error::Error;
use crate::cuckoo::{Cuckoo, InsertMode};
use crate::protocol::bulk::Blob;
use crate::protocol::{ErrorReply, IfMissing, Outcome, cuckoo as syntax, redisbloom_error};
use crate::rules::Rules;
use crate::server::commands::accepted;
use crate::server::commands::bulk::{self, Answers};
use crate::server::commands::filter::open_or_create;
use crate::server::host::{Arg, Call, Key, NO_WORDS, Replication, count_refusal};
use crate::storage::Stored;

const ADDED: &CStr = c"cuckoo.add";
const DELETED: &CStr = c"cuckoo.del";

/// The error for an item that was refused. Also counts the refusal for `INFO`.
fn insert_error(error: Error) -> ErrorReply {
    count_refusal();
    match error {
        Error::Full => "Filter is full".into(),
        _ => redisbloom_error(error, "ERR Insufficient memory"),
    }
}

/// Replicates a command of one item that changed the filter. If the filter has rules, `command` is
/// sent in its place, with the item's normal form.
#[inline]
fn replicate_item(command: &CStr, cuckoo: &Cuckoo, replication: Replication<'_>, args: &[Arg]) {
    match cuckoo.rules() {
        Rules::NONE => replication.verbatim(),
        rules => replication.send_normalized(command, &NO_WORDS, rules, &args[2..]),
    }
}

pub(super) fn add(call: &mut Call<'_>, mode: InsertMode) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let (mut key, ()) = open_or_create::<Cuckoo>(call, IfMissing::UseDefaults)?;
    let cuckoo = key.value_mut()?;
    let stored = cuckoo.insert(args[2].as_ref(), mode, budget).map_err(insert_error)?;
    reply.flag(stored);
    if stored {
        replicate_item(c"CF.ADD", cuckoo, replication, args);
        key.commit(ADDED);
    }
    Ok(())
}

pub(super) fn insert(call: &mut Call<'_>, mode: InsertMode) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let request = replication.context().parse_creation(|context| syntax::insert(args, context))?;
    let (mut key, ()) = open_or_create::<Cuckoo>(call, request.if_missing)?;
    let cuckoo = key.value_mut()?;
    let items = &args[request.items_from..];

    let (command, as_flags) = match mode {
        InsertMode::Always => (c"CF.INSERT", true),
        InsertMode::IfAbsent => (c"CF.INSERTNX", false),
    };
    let mut answered = 0;
    let mut any_stored = false;
    let mut refused = Vec::new();
    reply.array(items.len());
    let Ok(()) = cuckoo.insert_each::<Infallible>(
        items.iter(),
        mode,
        budget,
        #[inline(always)]
        |outcome, _| {
            match outcome {
                Ok(stored) if as_flags => reply.flag(stored),
                Ok(stored) => reply.integer(stored.into()),
                Err(_) if as_flags && reply.is_resp3() => reply.flag(false),
                Err(_) => reply.integer(-1),
            }
            any_stored |= outcome == Ok(true);
            if outcome.is_err() {
                count_refusal();
                refused.push(answered);
            }
            answered += 1;
            Ok(())
        },
    );

    if any_stored {
        // Options are left out, since a RedisBloom replica might not know them.
        let items = accepted(items, &refused);
        match request.items_from == 3 && refused.is_empty() {
            _ if !cuckoo.rules().is_none() => {
                replication.send_normalized(command, &["ITEMS"], cuckoo.rules(), items)
            }
            true => replication.verbatim(),
            false => replication.send_with_items(command, ["ITEMS"], items),
        }
        key.commit(ADDED);
    }
    Ok(())
}

pub(super) fn bulk_add(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let (blob, options) = Blob::parse(&args[2..])?;
    let context = replication.context();
    let if_missing = context.parse_creation(|context| syntax::bulk_options(options, context))?;
    if blob.is_empty() {
        return bulk::add_nothing::<Cuckoo, _>(call, blob, &if_missing);
    }
    let (mut key, ()) = open_or_create::<Cuckoo>(call, if_missing)?;
    let cuckoo = key.value_mut()?;
    let mut answers = Answers::new(blob);
    let tables_max = if context.replayed { usize::MAX } else { context.settings.cf_max_expansions };
    let outcome = cuckoo.insert_each(blob.items(), InsertMode::Always, budget, |stored, tables| {
        answers.push(stored.map_err(insert_error)?);
        // At the limit on tables `CF.ADD` would refuse the next item, so the batch stops there too.
        let is_at_limit = tables >= tables_max && blob.items().nth(answers.len()).is_some();
        if is_at_limit { Err(at_max_expansions()) } else { Ok(()) }
    });
    let added = answers.len();
    let is_whole = outcome.is_ok();
    answers.send(reply, outcome);

    if added > 0 {
        let items = blob.items().take(added);
        if !cuckoo.rules().is_none() {
            replication.send_normalized(c"CF.INSERT", &["ITEMS"], cuckoo.rules(), items);
        } else if replication.needs_translation(cuckoo.layout()) {
            replication.send_in_lists(c"CF.INSERT", &["ITEMS"], items);
        } else if is_whole {
            replication.send_with_items(
                c"CF.BULKADD",
                NO_WORDS,
                &args[2..args.len() - options.len()],
            );
        } else {
            bulk::replicate_prefix(replication, c"CF.BULKADD", blob, added, &[]);
        }
        key.commit(ADDED);
    }
    Ok(())
}

/// Opens the key for a command that gives the same error for a missing key and for a key of another
/// type.
#[inline(always)]
fn open_existing<'k>(call: &'k mut Call<'_>, error: &'static str) -> Outcome<Key<'k, Cuckoo>> {
    call.keys.write().ok().filter(Key::exists).ok_or_else(|| error.into())
}

pub(super) fn del(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    let mut key = open_existing(call, "Not found")?;
    let cuckoo = key.value_mut()?;
    let removed = cuckoo.remove(args[2].as_ref());
    reply.flag(removed);
    if removed {
        replicate_item(c"CF.DEL", cuckoo, replication, args);
        key.commit(DELETED);
    }
    Ok(())
}

pub(super) fn mdel(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    let mut key = open_existing(call, "Not found")?;
    let cuckoo = key.value_mut()?;
    let items = &args[2..];
    let mut each_item = items.iter();
    let mut removed = Vec::new();
    reply.array(items.len());
    cuckoo.remove_each(items.iter(), |was_there| {
        reply.flag(was_there);
        removed.extend(each_item.next().filter(|_| was_there));
    });
    if !removed.is_empty() {
        match replication.reaches_redisbloom() {
            _ if !cuckoo.rules().is_none() => {
                replication.send_normalized(c"CF.MDEL", &NO_WORDS, cuckoo.rules(), removed)
            }
            true => removed
                .into_iter()
                .for_each(|it| replication.send_with_items(c"CF.DEL", NO_WORDS, [it])),
            false => replication.verbatim(),
        }
        key.commit(DELETED);
    }
    Ok(())
}

pub(super) fn compact(call: &mut Call<'_>) -> Outcome {
    let Call { reply, replication, .. } = *call;
    let mut key = open_existing(call, "Cuckoo filter was not found")?;
    let cuckoo = key.value_mut()?;
    // A replay always compacts, because a native filter's stored bytes count every compaction.
    if cuckoo.can_compact() || replication.is_replay() {
        cuckoo.compact();
        replication.verbatim();
        key.commit(c"cuckoo.compact");
    }
    reply.ok()
}
