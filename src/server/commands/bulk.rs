//! `BULKADD` and `BULKEXISTS` of both filter families: one string in, one string out.

use std::ffi::CStr;

use super::filter::{Creatable, adding, existing, look_up, ready};
use super::{NO_WORDS, bloom, cuckoo};
use crate::base::budget::Budget;
use crate::bloom::Bloom;
use crate::cuckoo::{Cuckoo, InsertMode};
use crate::protocol::bulk::Blob;
use crate::protocol::{
    Argument, ErrorReply, IfMissing, NOT_FOUND, Outcome, bloom as bloom_syntax,
    cuckoo as cuckoo_syntax,
};
use crate::server::host::{Call, Replication, Value};
use crate::storage::dump::{Contents, Filter};
use crate::storage::stored::Layout;

/// How many items travel in one command where a bulk command cannot.
const ITEMS_PER_COMMAND: usize = 1000;

#[inline(always)]
fn digit(flag: bool) -> u8 {
    b'0' + u8::from(flag)
}

fn exists<F>(call: &Call<'_>, ask: impl FnOnce(&F, Blob<'_>, &mut Vec<u8>)) -> Outcome
where
    Contents<F>: Value,
{
    let (blob, options) = Blob::parse(&call.args[2..])?;
    let answer = |filter: Option<&F>| {
        let mut flags = Vec::with_capacity(blob.answers);
        match filter {
            Some(filter) => ask(filter, blob, &mut flags),
            None => flags.resize(blob.answers, digit(false)),
        }
        call.reply.bytes(&blob.reply(flags));
    };
    match options {
        [] => look_up(call, answer),
        [option] if option.is("NOCREATE") => {
            existing(call.keys.read::<Contents<F>>(1)?.value()).map(Some).map(answer)
        }
        _ => Err(ErrorReply::Arity),
    }
}

pub(super) fn bloom_exists(call: &mut Call<'_>) -> Outcome {
    exists(call, |filter: &Bloom, blob, flags| {
        filter.contains_each(blob.items(), bloom::clock(filter), |found| flags.push(digit(found)));
    })
}

pub(super) fn cuckoo_exists(call: &mut Call<'_>) -> Outcome {
    exists(call, |filter: &Cuckoo, blob, flags| {
        filter.contains_each(blob.items(), |found| flags.push(digit(found)));
    })
}

/// What became of a blob's items.
struct Added {
    /// One for each item that went in.
    flags: Vec<u8>,
    /// Why the next one did not.
    refusal: Option<ErrorReply>,
    changed: bool,
}

/// `write` adds the items, and `send` propagates the first so many of them.
fn add<F: Creatable>(
    call: &mut Call<'_>,
    blob: Blob<'_>,
    if_missing: IfMissing<F::Spec>,
    write: impl FnOnce(&mut F, &dyn Budget, Vec<u8>) -> Added,
    send: impl FnOnce(&F, usize, bool),
) -> Outcome
where
    Contents<F>: Value,
{
    let reply = call.reply;
    if blob.items().next().is_none() {
        let is_missing = ready(call.keys.read::<Contents<F>>(1)?.value())?.is_none();
        if is_missing && matches!(if_missing, IfMissing::Refuse) {
            return Err(NOT_FOUND.into());
        }
        reply.bytes(&blob.reply(Vec::new()));
        return Ok(());
    }
    adding(call, if_missing, |filter, budget| {
        let Added { flags, refusal, changed } =
            write(filter, budget, Vec::with_capacity(blob.answers));
        if changed {
            send(filter, flags.len(), refusal.is_none());
        }
        match refusal {
            Some(ErrorReply::Text(cause)) => {
                reply.refuse(&format!("{cause}: {} items went in", flags.len()).into())
            }
            _ => reply.bytes(&blob.reply(flags)),
        }
        Ok(changed)
    })
}

pub(super) fn bloom_add(call: &mut Call<'_>) -> Outcome {
    let (blob, options) = Blob::parse(&call.args[2..])?;
    let (if_missing, timing) = bloom_syntax::bulk_options(options, &call.replication.context())?;
    bloom::check_timing(call, &if_missing, timing)?;
    let (time, replication) = (bloom::add_time(timing), call.replication);
    let form = &call.args[2..call.args.len() - options.len()];
    let write = |filter: &mut Bloom, budget: &dyn Budget, mut flags: Vec<u8>| {
        let before = filter.version();
        let outcome = filter.insert_each(blob.items(), time, budget, |answer| {
            answer.map(|is_new| flags.push(digit(is_new)))
        });
        Added {
            flags,
            refusal: outcome.err().map(bloom::insert_error),
            changed: filter.version() != before,
        }
    };
    add(call, blob, if_missing, write, |filter, items, is_whole| {
        if filter.window().is_some() {
            send_prefix(replication, c"BF.BULKADD", blob, items, &bloom_syntax::timing_args(time));
        } else if needs_translation(replication, filter) {
            send_as_lists(replication, c"BF.MADD", &NO_WORDS, blob, items);
        } else if is_whole {
            replication.send_with_items(c"BF.BULKADD", NO_WORDS, form);
        } else {
            send_prefix(replication, c"BF.BULKADD", blob, items, &[]);
        }
    })
}

pub(super) fn cuckoo_add(call: &mut Call<'_>) -> Outcome {
    let ((blob, options), replication) = (Blob::parse(&call.args[2..])?, call.replication);
    let context = replication.context();
    let if_missing = cuckoo_syntax::bulk_options(options, &context)?;
    let form = &call.args[2..call.args.len() - options.len()];
    let tables_max = cuckoo::tables_max(&context);
    let write = |filter: &mut Cuckoo, budget: &dyn Budget, mut flags: Vec<u8>| {
        let outcome =
            filter.insert_each(blob.items(), InsertMode::Always, budget, |answer, tables| {
                flags.push(digit(answer.map_err(cuckoo::insert_error)?));
                // `CF.ADD` would refuse the next item, if there is one.
                let is_at_limit = tables >= tables_max && blob.items().nth(flags.len()).is_some();
                if is_at_limit { Err(cuckoo::MAX_EXPANSIONS.into()) } else { Ok(()) }
            });
        Added { changed: !flags.is_empty(), flags, refusal: outcome.err() }
    };
    add(call, blob, if_missing, write, |filter, items, is_whole| {
        if needs_translation(replication, filter) {
            send_as_lists(replication, c"CF.INSERT", &["ITEMS"], blob, items);
        } else if is_whole {
            replication.send_with_items(c"CF.BULKADD", NO_WORDS, form);
        } else {
            send_prefix(replication, c"CF.BULKADD", blob, items, &[]);
        }
    })
}

fn needs_translation(replication: Replication<'_>, filter: &impl Filter) -> bool {
    filter.layout() == Layout::RedisBloom && replication.reaches_redisbloom()
}

fn send_prefix(
    replication: Replication<'_>,
    command: &CStr,
    blob: Blob<'_>,
    items: usize,
    options: &[String],
) {
    let (form, bytes) = blob.replication_args(items);
    let (form, options) = (form.iter().map(String::as_bytes), options.iter().map(String::as_bytes));
    replication.send(command, form.chain([bytes]).chain(options));
}

fn send_as_lists(
    replication: Replication<'_>,
    command: &CStr,
    head: &[&str],
    blob: Blob<'_>,
    items: usize,
) {
    let mut items = blob.items().take(items).peekable();
    while items.peek().is_some() {
        let head = head.iter().map(|word| word.as_bytes());
        replication.send(command, head.chain(items.by_ref().take(ITEMS_PER_COMMAND)));
    }
}
