//! `BF.*`

mod add;
mod exceptions;
mod read;
mod replies;
pub(crate) mod valkey;
mod valkey_creation;

use std::ffi::CStr;

use super::filter::{self, Filter, LoadFault};
use super::{FAST, FIRST_SOURCE, reset};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::bloom::{Bloom, MergeFault, Spec, Summary};
use crate::protocol::{
    self, Argument, Context, Creation, NOT_FOUND, Outcome, TIMED_IN_VERBATIM_SCRIPT,
    bloom as syntax,
};
use crate::server::host::{
    Call, Command, Key, RecentWords, Registration, Registry, Replication, Tally, Value,
    ValueBudget, commands, settings,
};
use crate::storage::{ChunkError, Contents, Layout, Stored};
use replies::Replies::RedisBloom;
use valkey_creation::PendingCreation;

// The commands that valkey-bloom has too.
#[rustfmt::skip]
const RESERVE: Command = Command::write("BF.RESERVE key error_rate:num capacity:int [EXPANSION expansion:int] [NONSCALING] [WINDOW seconds:int] [EX ttl:int] [SEED seed:int] [LOWERCASE] [TRIM] [MATCH kind] [LAYOUT layout]", -4, add::reserve)
    .acl_fast().doc("O(1)", "Creates a Bloom filter");
#[rustfmt::skip]
const ADD: Command = Command::write("BF.ADD key item", 3, |call| add::add(call, RedisBloom))
    .doc("O(layers)", "Adds an item, and says whether it was new");
#[rustfmt::skip]
const MADD: Command = Command::write("BF.MADD key item...", -3, |call| add::madd(call, RedisBloom))
    .doc("O(items * layers)", "Adds items, and says of each whether it was new");
#[rustfmt::skip]
const INSERT: Command = Command::write("BF.INSERT key [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [WINDOW seconds:int] [NOREFRESH] [AT milliseconds:int] [EX ttl:int] [TIGHTENING ratio:num] [VALIDATESCALETO items:int] [SEED seed] [LOWERCASE] [TRIM] [MATCH kind] [LAYOUT layout] ITEMS item...", -4, |call| add::insert(call, RedisBloom))
    .doc("O(items * layers)", "Adds items, with options for creating the filter");
#[rustfmt::skip]
const EXISTS: Command = Command::read("BF.EXISTS key item", 3, |call| read::exists(call, RedisBloom))
    .flags(FAST).doc("O(layers)", "Says whether an item is probably in the filter");
#[rustfmt::skip]
const MEXISTS: Command = Command::read("BF.MEXISTS key item...", -3, |call| read::mexists(call, RedisBloom))
    .flags(FAST).doc("O(items * layers)", "Says of each item whether it is probably in the filter");
#[rustfmt::skip]
const CARD: Command = Command::read("BF.CARD key", 2, read::card)
    .flags(FAST).acl_fast().doc("O(1)", "Counts the items that were new when added");
#[rustfmt::skip]
const INFO: Command = Command::read("BF.INFO key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION|ERROR]", -2, read::info)
    .flags(FAST).acl_fast().dont_cache().doc("O(layers)", "Describes a Bloom filter");
#[rustfmt::skip]
const LOAD: Command = Command::write("BF.LOAD key blob", 3, valkey::load).since("0.2.0")
    .doc("O(size)", "Creates a Bloom filter from an AOF rewrite of valkey-bloom");

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    RESERVE, ADD, MADD, INSERT, EXISTS, MEXISTS, CARD, INFO, LOAD,
    Command::write("BF.BULKADD key (LINES|WIDTH width:int) blob [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [WINDOW seconds:int] [NOREFRESH] [AT milliseconds:int] [EX ttl:int] [SEED seed:int] [LOWERCASE] [TRIM] [MATCH kind] [LAYOUT layout]", -4, add::bulk_add)
        .doc("O(items * layers)", "Adds the items in one string, and answers with a byte for each"),
    Command::read("BF.BULKEXISTS key (LINES|WIDTH width:int) blob [NOCREATE]", -4, read::bulk_exists)
        .doc("O(items * layers)", "Looks up the items in one string, and answers with a byte for each"),
    Command::write("BF.MERGE destination numkeys:int source... [INTERSECT]", -4, merge)
        .with_sources().doc("O(sources * size)", "Stores the union or intersection of filters of one shape"),
    Command::write("BF.EXCEPT key item...", -3, exceptions::except).since("0.3.0")
        .doc("O(items)", "Makes a Bloom filter answer 0 for these items until they are added again"),
    Command::read("BF.EXCEPTIONS key [cursor:int] [COUNT count:int]", -2, exceptions::list).since("0.3.0")
        .doc("O(count + exact entries)", "Lists a page of a Bloom filter's exceptions"),
    Command::read("BF.EXPLAIN key item", 3, exceptions::explain).since("0.3.0")
        .flags(FAST).doc("O(layers)", "Names the entry or the exception that decides a lookup"),
    Command::write("BF.RESET key", 2, reset::<Bloom>)
        .flags("write").doc("O(size)", "Empties a Bloom filter, keeping its parameters and expiry"),
    Command::read("BF.STATS key", 2, read::stats)
        .flags(FAST).acl_fast().dont_cache().doc("O(layers)", "Gives a Bloom filter's promised and estimated error rate"),
    Command::read("BF.DEBUG key", 2, read::debug)
        .flags(FAST).dont_cache().doc("O(layers)", "Describes each layer of a Bloom filter"),
    Command::read("BF.SCANDUMP key iterator:int", 3, read::scandump)
        .flags(FAST).dont_cache().doc("O(chunk)", "Reads the next chunk of a Bloom filter's dump"),
    Command::write("BF.LOADCHUNK key iterator:int chunk", 4, loadchunk)
        .doc("O(chunk)", "Loads one chunk of a Bloom filter's dump"),
];

impl Value for Bloom {
    const FAMILY: &'static str = "bloom";
    const MISSING: &'static str = NOT_FOUND;
    const LOAD_CHUNK: Option<&'static CStr> = Some(c"BF.LOADCHUNK");
    const RESET: (&'static CStr, &'static CStr) = (c"BF.RESET", c"bloom.reset");

    fn is_reset(&self) -> bool {
        !self.summary(0).has_grown && filter::is_reset(self, &self.stats(0))
    }

    fn check_size(layout: Layout, bytes: u64) -> Result<()> {
        protocol::valkey::check_memory_limit(&settings(), layout == Layout::Valkey, bytes)
    }

    fn as_one_command(&self) -> Option<(&'static CStr, Vec<Vec<u8>>)> {
        self.valkey_blob().map(|blob| (c"BF.LOAD", vec![blob]))
    }

    /// For a window, the item count is the one at its last write.
    #[inline(always)]
    fn tally(&self) -> Tally {
        let (Summary { has_grown, layers, items, capacity, .. }, bytes) = self.summary_and_bytes();
        [has_grown.into(), layers, items, capacity, bytes]
    }

    fn may_defragment() -> bool {
        settings().bloom_defrag
    }

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }
}

impl Filter for Bloom {
    type Spec = Spec;
    type Pending = PendingCreation;

    const RESERVE: &'static CStr = c"BF.RESERVE";
    const RESERVED: &'static CStr = c"bloom.reserve";
    const CHUNK_LOADED: &'static CStr = c"bloom.loadchunk";

    fn defaults(context: &Context) -> Spec {
        protocol::valkey::defaults(context).unwrap_or_else(|| syntax::defaults(context))
    }

    fn create(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        valkey_creation::create(spec, budget)
            .unwrap_or_else(|| Self::new(spec, &ValueBudget::new::<Self>(budget, Layout::Native)))
    }

    fn replicate_creation(
        key: &mut Key<'_, Self>,
        creation: &Creation<Spec>,
        replication: Replication<'_>,
    ) -> PendingCreation {
        PendingCreation::start(key, creation, replication)
    }

    fn recent_words() -> &'static RecentWords<Spec> {
        static WORDS: RecentWords<Spec> = RecentWords::new();
        &WORDS
    }

    fn replication_args(spec: &Spec) -> Option<Vec<String>> {
        syntax::replication_args(spec)
    }

    #[inline]
    fn check_adds(filter: Option<&Self>, replication: Replication<'_>) -> Outcome {
        if filter.is_some_and(Self::has_window) && replication.is_in_verbatim_script() {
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

fn merge(call: &mut Call<'_>) -> Outcome {
    let merged = merged(call)?;
    let replication = call.replication;
    let as_typed = !replication.needs_translation(merged.layout());
    let mut key = call.keys.write()?;
    key.set(Contents::Complete(merged))?;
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
