//! `CF.*`

use std::convert::Infallible;
use std::ffi::CStr;

use super::filter::{self, Creatable, LoadFault, adding, existing, existing_mut, look_up};
use super::{FAST, Field, NO_WORDS, bulk, reset, send_fields};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::cuckoo::{Cuckoo, InsertMode, REDISBLOOM_HEADER_BYTES, Settings, Spec};
use crate::protocol::{
    Argument, Context, ErrorReply, IfMissing, Outcome, cuckoo as syntax, redisbloom_error,
};
use crate::server::host::{Call, Command, Key, Replication, settings};
use crate::storage::dump::{Contents, Filter, HEADER_ITERATOR};
use crate::storage::stored::Layout;

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Command] = &[
    Command::write("CF.RESERVE key capacity:int [BUCKETSIZE bucket_size:int] [MAXITERATIONS iterations:int] [EXPANSION expansion:int] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LAYOUT layout]", -3, reserve)
        .acl_fast().doc("O(1)", "Creates a cuckoo filter"),
    Command::write("CF.ADD key item", 3, |call| add(call, InsertMode::Always))
        .doc("O(tables)", "Adds a copy of an item"),
    Command::write("CF.ADDNX key item", 3, |call| add(call, InsertMode::IfAbsent))
        .doc("O(tables)", "Adds an item unless it seems present"),
    Command::write("CF.INSERT key [CAPACITY capacity:int] [NOCREATE] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LAYOUT layout] ITEMS item...", -4, |call| insert(call, InsertMode::Always))
        .doc("O(items * tables)", "Adds a copy of each item, with options for creating the filter"),
    Command::write("CF.INSERTNX key [CAPACITY capacity:int] [NOCREATE] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LAYOUT layout] ITEMS item...", -4, |call| insert(call, InsertMode::IfAbsent))
        .doc("O(items * tables)", "Adds each item unless it seems present, with options for creating the filter"),
    Command::read("CF.EXISTS key item", 3, exists)
        .flags(FAST).doc("O(tables)", "Says whether an item is probably in the filter"),
    Command::read("CF.MEXISTS key item...", -3, mexists)
        .flags(FAST).doc("O(items * tables)", "Says of each item whether it is probably in the filter"),
    Command::read("CF.COUNT key item", 3, count)
        .flags(FAST).doc("O(tables)", "Counts an item's copies, never too few"),
    Command::write("CF.DEL key item", 3, del)
        .flags("write fast").doc("O(tables)", "Removes one copy of an item that was added"),
    Command::write("CF.MDEL key item...", -3, mdel)
        .flags("write").doc("O(items * tables)", "Removes one copy of each item"),
    Command::write("CF.COMPACT key", 2, compact)
        .flags("write").doc("O(size)", "Moves items to older tables and frees the emptied ones"),
    Command::write("CF.BULKADD key (LINES|WIDTH width:int) blob [CAPACITY capacity:int] [NOCREATE] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LAYOUT layout]", -4, bulk::cuckoo_add)
        .doc("O(items * tables)", "Adds the items in one string, and answers with a byte for each"),
    Command::read("CF.BULKEXISTS key (LINES|WIDTH width:int) blob [NOCREATE]", -4, bulk::cuckoo_exists)
        .doc("O(items * tables)", "Looks up the items in one string, and answers with a byte for each"),
    Command::write("CF.RESET key", 2, |call| reset(call, c"cuckoo.reset", |held| existing_mut(held).map(Cuckoo::reset)))
        .flags("write").doc("O(size)", "Empties a cuckoo filter, keeping its parameters and expiry"),
    Command::read("CF.STATS key", 2, stats)
        .flags(FAST).acl_fast().dont_cache().doc("O(tables)", "Gives a cuckoo filter's promised and estimated error rate"),
    Command::read("CF.INFO key", 2, info)
        .flags(FAST).acl_fast().dont_cache().doc("O(tables)", "Describes a cuckoo filter"),
    Command::read("CF.DEBUG key", 2, debug)
        .flags(FAST).dont_cache().doc("O(1)", "Describes a cuckoo filter in one line"),
    Command::read("CF.SCANDUMP key iterator:int", 3, scandump)
        .flags(FAST).dont_cache().doc("O(chunk)", "Reads the next chunk of a cuckoo filter's dump"),
    Command::write("CF.LOADCHUNK key iterator:int chunk", 4, loadchunk)
        .doc("O(chunk)", "Loads one chunk of a cuckoo filter's dump"),
];

pub(super) const MAX_EXPANSIONS: &str = "Maximum expansions reached";
const DELETED: &CStr = c"cuckoo.del";
const INVALID_POSITION: &str = "Invalid position";

impl Creatable for Cuckoo {
    type Spec = Spec;

    const RESERVE: &'static CStr = c"CF.RESERVE";
    const RESERVED: &'static CStr = c"cuckoo.reserve";
    const ADDED: &'static CStr = c"cuckoo.add";

    fn defaults(context: &Context) -> Spec {
        syntax::defaults(context)
    }

    fn create(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Self::new(spec, budget)
    }

    fn replication_args(spec: &Spec) -> Vec<String> {
        syntax::replication_args(spec)
    }

    /// As in RedisBloom this is asked once for each command, and even if there is room.
    fn admits_items(filter: Option<&Self>, replication: Replication<'_>) -> Outcome {
        let is_below = filter.map_or(1, Self::table_count) < settings().cf_max_expansions;
        if is_below || replication.is_replay() { Ok(()) } else { Err(MAX_EXPANSIONS.into()) }
    }
}

pub(super) fn tables_max(context: &Context) -> usize {
    if context.replayed { usize::MAX } else { context.settings.cf_max_expansions }
}

pub(super) fn insert_error(error: Error) -> ErrorReply {
    match error {
        Error::Full => "Filter is full".into(),
        _ => redisbloom_error(error, "ERR Insufficient memory"),
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    filter::reserve::<Cuckoo>(call, syntax::reserve(call.args, &call.replication.context())?)
}

fn add(call: &mut Call<'_>, mode: InsertMode) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    adding(call, IfMissing::UseDefaults, |cuckoo: &mut Cuckoo, budget| {
        let stored = cuckoo.insert(args[2].as_ref(), mode, budget).map_err(insert_error)?;
        reply.flag(stored);
        if stored {
            replication.verbatim();
        }
        Ok(stored)
    })
}

fn insert(call: &mut Call<'_>, mode: InsertMode) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    let request = syntax::insert(args, &replication.context())?;
    let items = &args[request.items_from..];
    adding(call, request.if_missing, |cuckoo: &mut Cuckoo, budget| {
        let as_flags = mode == InsertMode::Always;
        let (mut index, mut any_stored, mut refused) = (0, false, Vec::new());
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
                    refused.push(index);
                }
                index += 1;
                Ok(())
            },
        );
        let command = if mode == InsertMode::Always { c"CF.INSERT" } else { c"CF.INSERTNX" };
        if any_stored && refused.is_empty() {
            // Without its options, which a RedisBloom replica might not know.
            match items.len() + 3 == args.len() {
                true => replication.verbatim(),
                false => replication.send_with_items(command, ["ITEMS"], items),
            }
        } else if any_stored {
            let accepted =
                items.iter().enumerate().filter(|(at, _)| refused.binary_search(at).is_err());
            let words = accepted.map(|(_, item)| item.as_ref());
            replication.send(command, std::iter::once(&b"ITEMS"[..]).chain(words));
        }
        Ok(any_stored)
    })
}

fn exists(call: &mut Call<'_>) -> Outcome {
    let item = call.args[2].as_ref();
    look_up(call, |cuckoo: Option<&Cuckoo>| {
        call.reply.flag(cuckoo.is_some_and(|it| it.contains(item)))
    })
}

fn mexists(call: &mut Call<'_>) -> Outcome {
    let (items, reply) = (&call.args[2..], call.reply);
    look_up(call, |cuckoo: Option<&Cuckoo>| {
        reply.array(items.len());
        match cuckoo {
            Some(cuckoo) => cuckoo.contains_each(items.iter(), |found| reply.flag(found)),
            None => items.iter().for_each(|_| reply.flag(false)),
        }
    })
}

fn count(call: &mut Call<'_>) -> Outcome {
    let item = call.args[2].as_ref();
    look_up(call, |cuckoo: Option<&Cuckoo>| call.reply.count(cuckoo.map_or(0, |it| it.count(item))))
}

/// The key of a command to which another type is as good as no key.
fn occupied<'a>(
    call: &'a mut Call<'_>,
    otherwise: &'static str,
) -> Outcome<Key<'a, Contents<Cuckoo>>> {
    call.keys.write().ok().filter(|key| key.value().is_some()).ok_or_else(|| otherwise.into())
}

fn del(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    let mut key = occupied(call, "Not found")?;
    let removed = existing_mut(key.value_mut())?.remove(args[2].as_ref());
    reply.flag(removed);
    if removed {
        replication.verbatim();
        key.changed(&[DELETED]);
    }
    Ok(())
}

fn mdel(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    let mut key = occupied(call, "Not found")?;
    let cuckoo = existing_mut(key.value_mut())?;
    let (items, one_by_one) = (&args[2..], replication.reaches_redisbloom());
    let (mut each_item, mut any_removed) = (items.chunks(1), false);
    reply.array(items.len());
    cuckoo.remove_each(items.iter(), |removed| {
        reply.flag(removed);
        any_removed |= removed;
        if let Some(item) = each_item.next().filter(|_| removed && one_by_one) {
            replication.send_with_items(c"CF.DEL", NO_WORDS, item);
        }
    });
    if any_removed {
        if !one_by_one {
            replication.verbatim();
        }
        key.changed(&[DELETED]);
    }
    Ok(())
}

fn compact(call: &mut Call<'_>) -> Outcome {
    let Call { reply, replication, .. } = *call;
    let mut key = occupied(call, "Cuckoo filter was not found")?;
    existing_mut(key.value_mut())?.compact();
    replication.verbatim();
    key.changed(&[c"cuckoo.compact"]);
    reply.ok()
}

fn info(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Cuckoo>>(1)?;
    let cuckoo = existing(key.value())?;
    let Settings { bucket_size, moves_max, expansion } = cuckoo.settings();
    let fields = [
        (c"Size", cuckoo.bytes()),
        (c"Number of buckets", cuckoo.first_buckets()),
        (c"Number of filters", cuckoo.table_count() as u64),
        (c"Number of items inserted", cuckoo.items()),
        (c"Number of items deleted", cuckoo.deletes()),
        (c"Bucket size", bucket_size.into()),
        (c"Expansion rate", expansion.into()),
        (c"Max iterations", moves_max.into()),
    ];
    send_fields(call.reply, &fields.map(|(name, count)| (name, Field::Count(count))))
}

fn stats(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Cuckoo>>(1)?;
    filter::send_stats(call.reply, &existing(key.value())?.stats(), None)
}

fn debug(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Cuckoo>>(1)?;
    let cuckoo = existing(key.value())?;
    let Settings { bucket_size, moves_max, expansion } = cuckoo.settings();
    let (buckets, tables) = (cuckoo.first_buckets(), cuckoo.table_count());
    let (items, deletes) = (cuckoo.items(), cuckoo.deletes());
    let line = format!(
        "bktsize:{bucket_size} buckets:{buckets} items:{items} deletes:{deletes} \
         filters:{tables} max_iterations:{moves_max} expansion:{expansion}"
    );
    call.reply.bytes(line.as_bytes());
    Ok(())
}

fn scandump(call: &mut Call<'_>) -> Outcome {
    let iterator = call.args[2].within(0..=i64::MAX).ok_or(INVALID_POSITION)?;
    let key = call.keys.read::<Contents<Cuckoo>>(1)?;
    let cuckoo = existing(key.value())?;
    if !cuckoo.has_dump() {
        return Err("ERR chunks cannot describe this filter's tables; use DUMP".into());
    }
    let is_dumped = |cuckoo: &&Cuckoo| cuckoo.layout() == Layout::Native || cuckoo.items() > 0;
    filter::send_chunk(call.reply, Some(cuckoo).filter(is_dumped), iterator, || call.reply.null());
    Ok(())
}

fn loadchunk(call: &mut Call<'_>) -> Outcome {
    let iterator = call.args[2].integer().filter(|&at| at != 0).ok_or(INVALID_POSITION)?;
    // Unlike a Bloom filter's, an empty data chunk counts as one that has no place.
    let is_empty_data = iterator != HEADER_ITERATOR && call.args[3].as_ref().is_empty();
    let iterator = if is_empty_data { -1 } else { iterator };
    filter::load_chunk::<Cuckoo>(call, iterator, c"cuckoo.loadchunk", |fault, chunk| {
        match fault {
            LoadFault::Exists => filter::EXISTS,
            LoadFault::Header(_) if chunk.len() == REDISBLOOM_HEADER_BYTES => {
                "Couldn't create filter!"
            }
            LoadFault::Header(_) => "Invalid header",
            LoadFault::Data(_) => "Couldn't load chunk!",
        }
        .into()
    })
}
