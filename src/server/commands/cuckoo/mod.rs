//! `CF.*`

mod read;
mod write;

use std::ffi::CStr;

use super::filter::{self, Filter, LoadFault};
use super::{FAST, reset};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::cuckoo::{Cuckoo, InsertMode, REDISBLOOM_HEADER_BYTES, Spec};
use crate::protocol::{Argument, Context, ErrorReply, NOT_FOUND, Outcome, cuckoo as syntax};
use crate::server::host::{
    Call, Command, RecentWords, Registration, Registry, Replication, Tally, Value, commands,
    count_refusal, settings,
};
use crate::storage::HEADER_ITERATOR;

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("CF.RESERVE key capacity:int [BUCKETSIZE bucket_size:int] [MAXITERATIONS iterations:int] [EXPANSION expansion:int] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LOWERCASE] [TRIM] [LAYOUT layout]", -3, reserve)
        .acl_fast().doc("O(1)", "Creates a cuckoo filter"),
    Command::write("CF.ADD key item", 3, |call| write::add(call, InsertMode::Always))
        .doc("O(tables)", "Adds a copy of an item"),
    Command::write("CF.ADDNX key item", 3, |call| write::add(call, InsertMode::IfAbsent))
        .doc("O(tables)", "Adds an item unless it seems present"),
    Command::write("CF.INSERT key [CAPACITY capacity:int] [NOCREATE] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LOWERCASE] [TRIM] [LAYOUT layout] ITEMS item...", -4, |call| write::insert(call, InsertMode::Always))
        .doc("O(items * tables)", "Adds a copy of each item, with options for creating the filter"),
    Command::write("CF.INSERTNX key [CAPACITY capacity:int] [NOCREATE] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LOWERCASE] [TRIM] [LAYOUT layout] ITEMS item...", -4, |call| write::insert(call, InsertMode::IfAbsent))
        .doc("O(items * tables)", "Adds each item unless it seems present, with options for creating the filter"),
    Command::read("CF.EXISTS key item", 3, read::exists)
        .flags(FAST).doc("O(tables)", "Says whether an item is probably in the filter"),
    Command::read("CF.MEXISTS key item...", -3, read::mexists)
        .flags(FAST).doc("O(items * tables)", "Says of each item whether it is probably in the filter"),
    Command::read("CF.COUNT key item", 3, read::count)
        .flags(FAST).doc("O(tables)", "Counts an item's copies, never too few"),
    Command::write("CF.DEL key item", 3, write::del)
        .flags("write fast").doc("O(tables)", "Removes one copy of an item that was added"),
    Command::write("CF.MDEL key item...", -3, write::mdel)
        .flags("write").doc("O(items * tables)", "Removes one copy of each item"),
    Command::write("CF.COMPACT key", 2, write::compact)
        .flags("write").doc("O(size)", "Moves items to older tables and frees the emptied ones"),
    Command::write("CF.BULKADD key (LINES|WIDTH width:int) blob [CAPACITY capacity:int] [NOCREATE] [ERROR error_rate:num] [EX ttl:int] [SEED seed:int] [LOWERCASE] [TRIM] [LAYOUT layout]", -4, write::bulk_add)
        .doc("O(items * tables)", "Adds the items in one string, and answers with a byte for each"),
    Command::read("CF.BULKEXISTS key (LINES|WIDTH width:int) blob [NOCREATE]", -4, read::bulk_exists)
        .doc("O(items * tables)", "Looks up the items in one string, and answers with a byte for each"),
    Command::write("CF.RESET key", 2, reset::<Cuckoo>)
        .flags("write").doc("O(size)", "Empties a cuckoo filter, keeping its parameters and expiry"),
    Command::read("CF.STATS key", 2, read::stats)
        .flags(FAST).acl_fast().dont_cache().doc("O(tables)", "Gives a cuckoo filter's promised and estimated error rate"),
    Command::read("CF.INFO key", 2, read::info)
        .flags(FAST).acl_fast().dont_cache().doc("O(tables)", "Describes a cuckoo filter"),
    Command::read("CF.DEBUG key", 2, read::debug)
        .flags(FAST).dont_cache().doc("O(1)", "Describes a cuckoo filter in one line"),
    Command::read("CF.SCANDUMP key iterator:int", 3, read::scandump)
        .flags(FAST).dont_cache().doc("O(chunk)", "Reads the next chunk of a cuckoo filter's dump"),
    Command::write("CF.LOADCHUNK key iterator:int chunk", 4, loadchunk)
        .doc("O(chunk)", "Loads one chunk of a cuckoo filter's dump"),
];

const MAX_EXPANSIONS: &str = "Maximum expansions reached";
const INVALID_POSITION: &str = "Invalid position";

#[cold]
fn at_max_expansions() -> ErrorReply {
    count_refusal();
    MAX_EXPANSIONS.into()
}

impl Value for Cuckoo {
    const FAMILY: &'static str = "cuckoo";
    const MISSING: &'static str = NOT_FOUND;
    const LOAD_CHUNK: Option<&'static CStr> = Some(c"CF.LOADCHUNK");
    const RESET: (&'static CStr, &'static CStr) = (c"CF.RESET", c"cuckoo.reset");

    fn is_reset(&self) -> bool {
        self.summary().deletes == 0 && filter::is_reset(self, &self.stats())
    }

    #[inline(always)]
    fn tally(&self) -> Tally {
        [(self.tables() > 1).into(), 0, 0, 0, 0]
    }

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }
}

impl Filter for Cuckoo {
    type Spec = Spec;
    type Pending = ();

    const RESERVE: &'static CStr = c"CF.RESERVE";
    const RESERVED: &'static CStr = c"cuckoo.reserve";
    const CHUNK_LOADED: &'static CStr = c"cuckoo.loadchunk";

    fn defaults(context: &Context) -> Spec {
        syntax::defaults(context)
    }

    fn create(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Self::new(spec, budget)
    }

    fn recent_words() -> &'static RecentWords<Spec> {
        static WORDS: RecentWords<Spec> = RecentWords::new();
        &WORDS
    }

    fn replication_args(spec: &Spec) -> Option<Vec<String>> {
        syntax::replication_args(spec)
    }

    /// As in RedisBloom, the limit on tables is checked once for each command, even if the tables
    /// have room.
    #[inline(always)]
    fn check_adds(filter: Option<&Self>, replication: Replication<'_>) -> Outcome {
        let is_below = filter.map_or(1, |it| it.tables()) < settings().cf_max_expansions;
        if is_below || replication.is_replay() { Ok(()) } else { Err(at_max_expansions()) }
    }

    fn load_error(fault: LoadFault<'_>) -> &'static str {
        match fault {
            LoadFault::HeaderForExistingKey => filter::EXISTS,
            LoadFault::BadHeader(header) if header.len() == REDISBLOOM_HEADER_BYTES => {
                "Couldn't create filter!"
            }
            LoadFault::BadHeader(_) => "Invalid header",
            LoadFault::BadData(_) => "Couldn't load chunk!",
        }
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    let new =
        call.replication.context().parse_creation(|context| syntax::reserve(call.args, context))?;
    filter::reserve::<Cuckoo>(call, new).map(drop)
}

fn loadchunk(call: &mut Call<'_>) -> Outcome {
    let iterator = call.args[2].integer().filter(|&at| at != 0).ok_or(INVALID_POSITION)?;
    // RedisBloom refuses an empty data chunk with the same error as a negative iterator.
    let is_empty_data = iterator != HEADER_ITERATOR && call.args[3].as_ref().is_empty();
    filter::load_chunk::<Cuckoo>(call, if is_empty_data { -1 } else { iterator })
}
