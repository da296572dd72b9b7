//! `BF.*`

mod add;
mod read;

use std::ffi::CStr;

use super::filter::{self, Filter, LoadFault};
use super::{FAST, FIRST_SOURCE, reset};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::bloom::{Bloom, MergeFault, Spec};
use crate::protocol::{
    Argument, Context, NOT_FOUND, Outcome, TIMED_IN_VERBATIM_SCRIPT, bloom as syntax,
};
use crate::server::host::{
    Call, Command, Key, Registration, Registry, Replication, Value, commands,
};
use crate::storage::{ChunkError, Contents, Stored};

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("BF.RESERVE key error_rate:num capacity:int [EXPANSION expansion:int] [NONSCALING] [WINDOW seconds:int] [EX ttl:int] [SEED seed:int] [LAYOUT layout]", -4, reserve)
        .acl_fast().doc("O(1)", "Creates a Bloom filter"),
    Command::write("BF.ADD key item", 3, add::add)
        .doc("O(layers)", "Adds an item, and says whether it was new"),
    Command::write("BF.MADD key item...", -3, add::madd)
        .doc("O(items * layers)", "Adds items, and says of each whether it was new"),
    Command::write("BF.INSERT key [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [WINDOW seconds:int] [NOREFRESH] [AT milliseconds:int] [EX ttl:int] [SEED seed:int] [LAYOUT layout] ITEMS item...", -4, add::insert)
        .doc("O(items * layers)", "Adds items, with options for creating the filter"),
    Command::read("BF.EXISTS key item", 3, read::exists)
        .flags(FAST).doc("O(layers)", "Says whether an item is probably in the filter"),
    Command::read("BF.MEXISTS key item...", -3, read::mexists)
        .flags(FAST).doc("O(items * layers)", "Says of each item whether it is probably in the filter"),
    Command::write("BF.BULKADD key (LINES|WIDTH width:int) blob [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [WINDOW seconds:int] [NOREFRESH] [AT milliseconds:int] [EX ttl:int] [SEED seed:int] [LAYOUT layout]", -4, add::bulk_add)
        .doc("O(items * layers)", "Adds the items in one string, and answers with a byte for each"),
    Command::read("BF.BULKEXISTS key (LINES|WIDTH width:int) blob [NOCREATE]", -4, read::bulk_exists)
        .doc("O(items * layers)", "Looks up the items in one string, and answers with a byte for each"),
    Command::write("BF.MERGE destination numkeys:int source... [INTERSECT]", -4, merge)
        .with_sources().doc("O(sources * size)", "Stores the union or intersection of filters of one shape"),
    Command::write("BF.RESET key", 2, |call| reset(call, c"bloom.reset", Bloom::reset))
        .flags("write").doc("O(size)", "Empties a Bloom filter, keeping its parameters and expiry"),
    Command::read("BF.STATS key", 2, read::stats)
        .flags(FAST).acl_fast().dont_cache().doc("O(layers)", "Gives a Bloom filter's promised and estimated error rate"),
    Command::read("BF.CARD key", 2, read::card)
        .flags(FAST).acl_fast().doc("O(1)", "Counts the items that were new when added"),
    Command::read("BF.INFO key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION|ERROR]", -2, read::info)
        .flags(FAST).acl_fast().dont_cache().doc("O(layers)", "Describes a Bloom filter"),
    Command::read("BF.DEBUG key", 2, read::debug)
        .flags(FAST).dont_cache().doc("O(layers)", "Describes each layer of a Bloom filter"),
    Command::read("BF.SCANDUMP key iterator:int", 3, read::scandump)
        .flags(FAST).dont_cache().doc("O(chunk)", "Reads the next chunk of a Bloom filter's dump"),
    Command::write("BF.LOADCHUNK key iterator:int chunk", 4, loadchunk)
        .doc("O(chunk)", "Loads one chunk of a Bloom filter's dump"),
];

const ADDED: &CStr = c"bloom.add";

impl Value for Bloom {
    const FAMILY: &'static str = "bloom";
    const MISSING: &'static str = NOT_FOUND;
    const LOAD_CHUNK: Option<&'static CStr> = Some(c"BF.LOADCHUNK");

    fn is_past_reserve(&self) -> bool {
        self.has_grown()
    }

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }
}

impl Filter for Bloom {
    type Spec = Spec;

    const RESERVE: &'static CStr = c"BF.RESERVE";
    const RESERVED: &'static CStr = c"bloom.reserve";
    const CHUNK_LOADED: &'static CStr = c"bloom.loadchunk";

    fn defaults(context: &Context) -> Spec {
        syntax::defaults(context)
    }

    fn create(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Self::new(spec, budget)
    }

    fn replication_args(spec: &Spec) -> Option<Vec<String>> {
        syntax::replication_args(spec)
    }

    #[inline]
    fn check_adds(filter: Option<&Self>, replication: Replication<'_>) -> Outcome {
        if filter.and_then(Self::window).is_some() && replication.is_in_verbatim_script() {
            return Err(TIMED_IN_VERBATIM_SCRIPT.into());
        }
        Ok(())
    }

    fn load_error(fault: LoadFault<'_>) -> &'static str {
        match fault {
            LoadFault::BadData(ChunkError::AfterEnd) => "ERR invalid offset - no link found",
            LoadFault::BadData(ChunkError::OverrunsArray) => {
                "ERR invalid chunk - Too big for current filter"
            }
            _ => "ERR received bad data",
        }
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    filter::reserve::<Bloom>(call, syntax::reserve(call.args, &call.replication.context())?)
}

fn merge(call: &mut Call<'_>) -> Outcome {
    let (merged, replication) = (merged(call)?, call.replication);
    let as_typed = replication.takes_merges() && !replication.needs_translation(merged.layout());
    let mut key = call.keys.write()?;
    key.set(Contents::Complete(merged));
    if as_typed {
        replication.verbatim()
    } else {
        replication.send_value(&key)
    }
    key.commit(c"bloom.merge");
    call.reply.ok()
}

fn merged(call: &Call<'_>) -> Outcome<Bloom> {
    let (count, how) = syntax::merge(&call.args[2..])?;
    // A destination of another type is refused before any work is done.
    call.keys.read::<Bloom>(1)?;
    let keys = call.keys.sources(FIRST_SOURCE..FIRST_SOURCE + count)?;
    let sources = keys.iter().map(Key::value).collect::<Outcome<Vec<_>>>()?;
    Bloom::merged(&sources, how, call.budget).map_err(|MergeFault { source, error }| match source {
        Some(index) => format!("ERR cannot merge source {}: {error}", index + 1).into(),
        None => error.into(),
    })
}

fn loadchunk(call: &mut Call<'_>) -> Outcome {
    let iterator = call.args[2].integer().ok_or("ERR Second argument must be numeric")?;
    filter::load_chunk::<Bloom>(call, iterator)
}
