//! `CMS.*`

use std::ffi::CStr;

use super::fields::{Field, send_fields};
use super::sketch::{self, Family, Merged, open_slice};
use super::{FIRST_SOURCE, accepted, pairs, reset};
use crate::base::error::Error;
use crate::base::window::{Sketch, Timed, Window};
use crate::cms::{CellSize, CountMin, OutOfRange, Sizes};
use crate::protocol::sketch::{options, split};
use crate::protocol::{Outcome, cms as syntax, redisbloom_error};
use crate::server::host::{
    Arg, Call, Command, NO_WORDS, RecentWords, Registration, Registry, Replication, Reply, Value,
    commands, now, read_time,
};
use crate::storage::{Layout, Stored};

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("CMS.INITBYDIM key width:int depth:int [CELL_SIZE bytes:int] [WINDOW seconds:int [SLICES slices:int] [LAYOUT layout]] [EX ttl:int]", -4, |call| init(call, syntax::by_dimensions))
        .acl_fast().doc("O(1)", "Creates a count-min sketch of a given size"),
    Command::write("CMS.INITBYPROB key error:num probability:num [CELL_SIZE bytes:int] [WINDOW seconds:int [SLICES slices:int] [LAYOUT layout]] [EX ttl:int]", -4, |call| init(call, syntax::by_probability))
        .acl_fast().doc("O(1)", "Creates a count-min sketch for a given error"),
    Command::write("CMS.INCRBY key (item increment:int)...", -4, incrby)
        .doc("O(items * depth)", "Raises each item's count, and estimates it"),
    Command::read("CMS.QUERY key item...", -3, query)
        .doc("O(items * depth)", "Estimates each item's count, never too low"),
    Command::write("CMS.MERGE destination numkeys:int source... [WEIGHTS weight:int...]", -4, merge)
        .with_sources().doc("O(sources * size)", "Sets a sketch to the weighted sum of others"),
    Command::write("CMS.RESET key", 2, reset::<CountMin>)
        .flags("write").doc("O(size)", "Empties a count-min sketch, keeping its sizes and expiry"),
    Command::read("CMS.INFO key", 2, info)
        .acl_fast().dont_cache().doc("O(1)", "Describes a count-min sketch"),
    Command::write("CMS.ADVANCE key milliseconds:int", 3, sketch::advance::<CountMin>).since("0.2.0")
        .flags("write").acl_fast().doc("O(slices)", "Moves the clock of a windowed count-min sketch forward"),
    Command::read("CMS.STATS key", 2, sketch::stats::<CountMin>).since("0.2.0")
        .acl_fast().dont_cache().doc("O(slices)", "Gives a count-min sketch's window, total, size and error"),
];

const NO_MEMORY: &str = "CMS: Insufficient memory to create the key";

impl Value for CountMin {
    const FAMILY: &'static str = "cms";
    const MISSING: &'static str = "CMS: key does not exist";
    const LOAD_CHUNK: Option<&'static CStr> = None;
    const RESET: (&'static CStr, &'static CStr) = (c"CMS.RESET", c"cms.reset");

    fn is_reset(&self) -> bool {
        self.is_blank() || sketch::is_unused_window(self)
    }

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }

    /// RedisBloom reads only the default size of cell.
    fn reader(&self) -> Layout {
        if self.sizes().cell == CellSize::DEFAULT { self.layout() } else { Layout::Native }
    }

    fn as_one_command(&self) -> Option<(&'static CStr, Vec<Vec<u8>>)> {
        self.is_blank().then(|| sketch::creation(self))
    }
}

impl Family for CountMin {
    type Sizes = Sizes;

    const CREATE: &'static CStr = c"CMS.INITBYDIM";
    const ADVANCE: &'static CStr = c"CMS.ADVANCE";
    const CREATED: &'static CStr = c"cms.init";
    const ADVANCED: &'static CStr = c"cms.advance";
    const MERGED: &'static CStr = c"cms.merge";

    fn own_sizes(&self) -> Sizes {
        self.sizes()
    }

    fn recent_words() -> &'static RecentWords<(Sizes, Option<Window>)> {
        static WORDS: RecentWords<(Sizes, Option<Window>)> = RecentWords::new();
        &WORDS
    }

    fn size_args(sizes: Sizes) -> Vec<String> {
        // The depth is replicated, because working it out from a probability depends on the
        // platform's logarithm.
        syntax::replication_args(sizes)
    }
}

fn init(call: &mut Call<'_>, parse: fn(&Arg, &Arg) -> Outcome<(u64, u64)>) -> Outcome {
    let (sizes, rest) = split(&call.args[2..], &[2], &[syntax::CELL_SIZE])?;
    let key = call.keys.vacant().ok_or("CMS: key already exists")?;
    let (width, depth) = parse(&sizes[0], &sizes[1])?;
    let context = call.replication.context();
    let cell = syntax::cell_size(rest, &context)?;
    let options = options(rest, &context)?;
    let sketch = CountMin::new(Sizes { width, depth, cell }, options.window, call.budget)
        .map_err(|error| redisbloom_error(error, NO_MEMORY))?;
    sketch::create(key, sketch, options, call.replication)?;
    call.reply.ok()
}

fn incrby(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, replication, .. } = *call;
    let pairs = pairs(args)?;
    let mut key = call.keys.write::<CountMin>()?;
    let sketch = key.value_mut()?;
    let is_windowed = sketch.clock().is_some();
    let cell = sketch.sizes().cell;
    let increments =
        syntax::increments(pairs, || !is_windowed && syntax::allows_8_12(&replication.context()))?;

    // In a window even an increment of 0 would rewrite the counters' slices, so it is answered as a
    // read.
    if is_windowed && increments.iter().all(|&(_, by)| by == 0) && !replication.is_replay() {
        reply.array(increments.len());
        let items = increments.iter().map(|&(item, _)| item);
        sketch.estimate_each(items, read_time(sketch), |count| {
            send_estimate(reply, cell.outcome(count))
        });
        return Ok(());
    }

    sketch.admit(increments.len(), call.budget)?;
    let has_new_slice = open_slice(sketch, replication)?;
    let mut refused = Vec::new();
    let mut answered = 0;
    reply.array(increments.len());
    sketch.add_each(increments.iter().copied(), |estimate| {
        if !cell.has_taken(estimate) {
            refused.push(answered);
        }
        answered += 1;
        send_estimate(reply, estimate);
    });
    let mut taken = accepted(&increments, &refused);
    if has_new_slice || taken.any(|&(_, by)| is_windowed || by != 0) {
        replicate_increments(pairs, &increments, replication);
        key.commit(c"cms.incrby");
    }
    Ok(())
}

#[inline(always)]
fn send_estimate(reply: Reply<'_>, estimate: Result<u64, OutOfRange>) {
    match estimate {
        Ok(estimate) => reply.count(estimate),
        Err(OutOfRange::Overflow) => reply.refuse_as_expected(&"CMS: INCRBY overflow".into()),
        Err(OutOfRange::Underflow) => reply.refuse_as_expected(&"CMS: INCRBY underflow".into()),
    }
}

/// RedisBloom 8.8 refuses a whole command that has a negative increment. If each pair comes on its
/// own, such a replica misses only the subtractions, and its estimates are still never too low.
fn replicate_increments(
    pairs: &[[Arg; 2]],
    increments: &[(&[u8], i64)],
    replication: Replication<'_>,
) {
    if replication.reaches_redisbloom() && increments.iter().any(|&(_, by)| by < 0) {
        pairs.iter().for_each(|pair| replication.send_with_items(c"CMS.INCRBY", NO_WORDS, pair));
    } else {
        replication.verbatim();
    }
}

fn query(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<CountMin>(1)?;
    let sketch = key.value()?;
    let items = &call.args[2..];
    call.reply.array(items.len());
    sketch.estimate_each(items.iter().map(Arg::as_ref), read_time(sketch), |estimate| {
        call.reply.count(estimate)
    });
    Ok(())
}

fn merge(call: &mut Call<'_>) -> Outcome {
    sketch::store(call, merged(call)?, true)
}

fn merged(call: &Call<'_>) -> Outcome<Merged<CountMin>> {
    let destination = call.keys.read::<CountMin>(1)?;
    let weights = syntax::merge_weights(&call.args[2..]);
    // With a wrong count the ACLs have seen no source, so the reply must not depend on one.
    let first = call.keys.read::<CountMin>(FIRST_SOURCE).ok().filter(|_| weights.is_ok());
    let windowed =
        first.as_ref().and_then(|key| key.value().ok()).filter(|it| it.clock().is_some());
    // As in RedisBloom, plain sources need a destination that exists.
    let sizes = destination.get()?.or(windowed).ok_or(CountMin::MISSING)?.sizes();
    let mut keys = Vec::new();
    for (index, weight) in weights?.into_iter().enumerate() {
        let weight = weight?;
        let key = call.keys.read::<CountMin>(FIRST_SOURCE + index)?;
        match key.value()?.sizes() {
            own if own == sizes => keys.push((key, weight)),
            own if (own.width, own.depth) == (sizes.width, sizes.depth) => {
                return Err("CMS: cell size is not equal".into());
            }
            _ => return Err("CMS: width/depth is not equal".into()),
        }
    }
    let sources: Vec<_> =
        keys.iter().filter_map(|(key, weight)| Some((key.value().ok()?, *weight))).collect();
    let sketch =
        CountMin::merged(destination.get()?, &sources, now(), call.budget).map_err(|error| {
            match error {
                Error::Overflow => "CMS: MERGE overflow".into(),
                _ => redisbloom_error(error, NO_MEMORY),
            }
        })?;
    Ok(Merged { sketch, is_timed: windowed.is_some() })
}

fn info(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<CountMin>(1)?;
    let sketch = key.value()?;
    let Sizes { width, depth, cell } = sketch.sizes();
    let total = sketch.stats(read_time(sketch)).total;
    let fields = [
        (c"width", width),
        (c"depth", depth),
        (c"count", total),
        (c"cell_size", cell.bytes() as u64),
    ];
    // Some clients fail on a field that RedisBloom 8.8 lacks.
    let shown = if cell == CellSize::DEFAULT { 3 } else { 4 };
    send_fields(call.reply, &fields.map(|(name, count)| (name, Field::Count(count)))[..shown])
}
