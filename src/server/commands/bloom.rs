//! `BF.*`

use std::borrow::Cow;
use std::ffi::CStr;

use super::filter::{self, Creatable, LoadFault, adding, existing, existing_mut, look_up, ready};
use super::{
    FAST, FIRST_SOURCE, Field, NO_WORDS, bulk, replicate_extension, replicate_value, reset,
    send_fields,
};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::bloom::{AddTime, Bloom, LayerInfo, MergeFault, Spec};
use crate::protocol::bloom::{self as syntax, Timing};
use crate::protocol::{
    Argument, Context, ErrorReply, IfMissing, NOT_FOUND, Outcome, TIMED_IN_VERBATIM_SCRIPT,
    redisbloom_error,
};
use crate::server::host::{Arg, Call, Command, Replication, now_ms};
use crate::storage::dump::{CHUNK_OUTSIDE, CHUNK_OVERHANGS, Contents, Filter};

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Command] = &[
    Command::write("BF.RESERVE key error_rate:num capacity:int [EXPANSION expansion:int] [NONSCALING] [WINDOW seconds:int] [EX ttl:int] [SEED seed:int] [LAYOUT layout]", -4, reserve)
        .acl_fast().doc("O(1)", "Creates a Bloom filter"),
    Command::write("BF.ADD key item", 3, add)
        .doc("O(layers)", "Adds an item, and says whether it was new"),
    Command::write("BF.MADD key item...", -3, madd)
        .doc("O(items * layers)", "Adds items, and says of each whether it was new"),
    Command::write("BF.INSERT key [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [WINDOW seconds:int] [NOREFRESH] [AT milliseconds:int] [EX ttl:int] [SEED seed:int] [LAYOUT layout] ITEMS item...", -4, insert)
        .doc("O(items * layers)", "Adds items, with options for creating the filter"),
    Command::read("BF.EXISTS key item", 3, exists)
        .flags(FAST).doc("O(layers)", "Says whether an item is probably in the filter"),
    Command::read("BF.MEXISTS key item...", -3, mexists)
        .flags(FAST).doc("O(items * layers)", "Says of each item whether it is probably in the filter"),
    Command::write("BF.BULKADD key (LINES|WIDTH width:int) blob [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [WINDOW seconds:int] [NOREFRESH] [AT milliseconds:int] [EX ttl:int] [SEED seed:int] [LAYOUT layout]", -4, bulk::bloom_add)
        .doc("O(items * layers)", "Adds the items in one string, and answers with a byte for each"),
    Command::read("BF.BULKEXISTS key (LINES|WIDTH width:int) blob [NOCREATE]", -4, bulk::bloom_exists)
        .doc("O(items * layers)", "Looks up the items in one string, and answers with a byte for each"),
    Command::write("BF.MERGE destination numkeys:int source... [INTERSECT]", -4, merge)
        .with_sources().doc("O(sources * size)", "Stores the union or intersection of filters of one shape"),
    Command::write("BF.RESET key", 2, |call| reset(call, c"bloom.reset", |held| existing_mut(held).map(Bloom::reset)))
        .flags("write").doc("O(size)", "Empties a Bloom filter, keeping its parameters and expiry"),
    Command::read("BF.STATS key", 2, stats)
        .flags(FAST).acl_fast().dont_cache().doc("O(layers)", "Gives a Bloom filter's promised and estimated error rate"),
    Command::read("BF.CARD key", 2, card)
        .flags(FAST).acl_fast().doc("O(1)", "Counts the items that were new when added"),
    Command::read("BF.INFO key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION|ERROR]", -2, info)
        .flags(FAST).acl_fast().dont_cache().doc("O(layers)", "Describes a Bloom filter"),
    Command::read("BF.DEBUG key", 2, debug)
        .flags(FAST).dont_cache().doc("O(layers)", "Describes each layer of a Bloom filter"),
    Command::read("BF.SCANDUMP key iterator:int", 3, scandump)
        .flags(FAST).dont_cache().doc("O(chunk)", "Reads the next chunk of a Bloom filter's dump"),
    Command::write("BF.LOADCHUNK key iterator:int chunk", 4, loadchunk)
        .doc("O(chunk)", "Loads one chunk of a Bloom filter's dump"),
];

impl Creatable for Bloom {
    type Spec = Spec;

    const RESERVE: &'static CStr = c"BF.RESERVE";
    const RESERVED: &'static CStr = c"bloom.reserve";
    const ADDED: &'static CStr = c"bloom.add";

    fn defaults(context: &Context) -> Spec {
        syntax::defaults(context)
    }

    fn create(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Self::new(spec, budget)
    }

    fn replication_args(spec: &Spec) -> Vec<String> {
        syntax::replication_args(spec)
    }

    fn admits_items(filter: Option<&Self>, replication: Replication<'_>) -> Outcome {
        if filter.and_then(Self::window).is_some() && replication.is_in_verbatim_script() {
            return Err(TIMED_IN_VERBATIM_SCRIPT.into());
        }
        Ok(())
    }
}

pub(super) fn insert_error(error: Error) -> ErrorReply {
    match error {
        Error::Full => "ERR non scaling filter is full".into(),
        _ => redisbloom_error(error, "ERR problem inserting into filter"),
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    filter::reserve::<Bloom>(call, syntax::reserve(call.args, &call.replication.context())?)
}

/// The time for a read. Only a filter with a window needs the clock.
pub(super) fn clock(bloom: &Bloom) -> u64 {
    bloom.window().map_or(0, |_| now_ms() as u64)
}

pub(super) fn add_time(timing: Timing) -> AddTime {
    AddTime { now_ms: timing.at_ms.unwrap_or_else(|| now_ms() as u64), refresh: !timing.no_refresh }
}

/// Refuses an `AT` that would harm the window that the key has or is about to get.
pub(super) fn check_timing(
    call: &Call<'_>,
    if_missing: &IfMissing<Spec>,
    timing: Timing,
) -> Outcome {
    if timing.at_ms.is_none() || call.replication.is_replay() {
        return Ok(());
    }
    let (key, now_ms) = (call.keys.read::<Contents<Bloom>>(1)?, now_ms() as u64);
    match (ready(key.value())?, if_missing) {
        (Some(bloom), _) if bloom.window().is_some() => timing.check(now_ms, || {
            bloom.items(now_ms) == 0 || bloom.latest_ms() > now_ms + syntax::CLOCK_SKEW_MAX_MS
        }),
        (None, IfMissing::Create(new)) if new.spec.window.is_some() => {
            timing.check(now_ms, || true)
        }
        _ => Ok(()),
    }
}

/// Lets `write` add and answer, and propagates the items that it says were accepted.
#[inline]
fn adding_items<'a>(
    call: &mut Call<'_>,
    (if_missing, timing): (IfMissing<Spec>, Timing),
    write: impl FnOnce(&mut Bloom, AddTime, &dyn Budget) -> Outcome<Cow<'a, [Arg]>>,
) -> Outcome {
    let Call { args, replication, .. } = *call;
    adding(call, if_missing, |bloom: &mut Bloom, budget| {
        let time = bloom.window().map(|_| add_time(timing));
        let before = bloom.version();
        let accepted = write(bloom, time.unwrap_or(AddTime::TIMELESS), budget)?;
        let changed = bloom.version() != before;
        match time {
            _ if !changed => {}
            Some(time) => replication.send_with_items(
                c"BF.INSERT",
                syntax::windowed_insert_args(time),
                &accepted,
            ),
            // With no options, and nothing refused.
            None if accepted.len() + 2 == args.len() => replication.verbatim(),
            None => replication.send_with_items(c"BF.MADD", NO_WORDS, &accepted),
        }
        Ok(changed)
    })
}

fn add(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, .. } = *call;
    adding_items(call, (IfMissing::UseDefaults, Timing::default()), |bloom, time, budget| {
        match bloom.insert(args[2].as_ref(), time, budget) {
            Ok(is_new) => reply.flag(is_new),
            Err(Error::Full) => reply.refuse_as_expected(&insert_error(Error::Full)),
            Err(error) => return Err(insert_error(error)),
        }
        Ok(args[2..].into())
    })
}

fn madd(call: &mut Call<'_>) -> Outcome {
    add_many(call, (IfMissing::UseDefaults, Timing::default()), 2)
}

fn insert(call: &mut Call<'_>) -> Outcome {
    let (request, timing) = syntax::insert(call.args, &call.replication.context())?;
    check_timing(call, &request.if_missing, timing)?;
    add_many(call, (request.if_missing, timing), request.items_from)
}

fn add_many(call: &mut Call<'_>, options: (IfMissing<Spec>, Timing), items_from: usize) -> Outcome {
    let (items, reply) = (&call.args[items_from..], call.reply);
    adding_items(call, options, |bloom, time, budget| {
        let may_end_early = bloom.may_fill(items.len());
        let (mut answered, mut refused) = (0, Vec::new());
        let mut answer_all = || {
            _ = bloom.insert_each(
                items.iter(),
                time,
                budget,
                #[inline(always)]
                |outcome| {
                    answered += 1;
                    outcome.map(|is_new| reply.flag(is_new)).or_else(
                        #[cold]
                        |error| {
                            refused.push(answered - 1);
                            // As in RedisBloom, only a full filter ends the reply. It logs such commands whole.
                            if error == Error::Full {
                                reply.refuse_as_expected(&insert_error(error));
                                return Err(error);
                            }
                            reply.refuse(&insert_error(error));
                            Ok(())
                        },
                    )
                },
            );
            answered
        };
        if may_end_early {
            reply.open_array(answer_all);
        } else {
            reply.array(items.len());
            answer_all();
        }
        if refused.is_empty() {
            return Ok(items.into());
        }
        let accepted = (0..answered).filter(|at| refused.binary_search(at).is_err());
        Ok(accepted.map(|at| items[at].clone()).collect())
    })
}

fn merge(call: &mut Call<'_>) -> Outcome {
    let merged = merged(call)?;
    let mut key = call.keys.write()?;
    key.set(Contents::Ready(merged));
    match call.replication.takes_merges() {
        true => replicate_extension(call.replication, &mut key),
        false => replicate_value(call.replication, &mut key),
    }
    key.changed(&[c"bloom.merge"]);
    call.reply.ok()
}

fn merged(call: &Call<'_>) -> Outcome<Bloom> {
    let (count, how) = syntax::merge(&call.args[2..])?;
    call.keys.read::<Contents<Bloom>>(1)?;
    let keys = call.keys.sources(FIRST_SOURCE..FIRST_SOURCE + count, NOT_FOUND)?;
    let sources = keys.iter().map(|key| existing(key.value())).collect::<Outcome<Vec<_>>>()?;
    Bloom::merged(&sources, how, &call.budget).map_err(
        |MergeFault { source, error }| match source {
            Some(index) => format!("ERR cannot merge source {}: {error}", index + 1).into(),
            None => error.into(),
        },
    )
}

fn stats(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Bloom>>(1)?;
    let bloom = existing(key.value())?;
    filter::send_stats(call.reply, &bloom.stats(clock(bloom)), bloom.tick_start_ms())
}

fn exists(call: &mut Call<'_>) -> Outcome {
    let item = call.args[2].as_ref();
    look_up(call, |bloom: Option<&Bloom>| {
        call.reply.flag(bloom.is_some_and(|it| it.contains(item, clock(it))))
    })
}

fn mexists(call: &mut Call<'_>) -> Outcome {
    let (items, reply) = (&call.args[2..], call.reply);
    look_up(call, |bloom: Option<&Bloom>| {
        reply.array(items.len());
        match bloom {
            Some(bloom) => {
                bloom.contains_each(items.iter(), clock(bloom), |found| reply.flag(found))
            }
            None => items.iter().for_each(|_| reply.flag(false)),
        }
    })
}

fn card(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Bloom>>(1)?;
    call.reply.count(ready(key.value())?.map_or(0, |bloom| bloom.items(clock(bloom))));
    Ok(())
}

fn info(call: &mut Call<'_>) -> Outcome {
    let selector = match call.args {
        [_, _] => None,
        [_, _, selector] => Some(selector),
        _ => return Err(ErrorReply::Arity),
    };
    let key = call.keys.read::<Contents<Bloom>>(1)?;
    let bloom = existing(key.value())?;
    let expansion = bloom.expansion().map_or(Field::Null, |by| Field::Count(by.into()));
    let fields = [
        (c"Capacity", Field::Count(bloom.capacity())),
        (c"Size", Field::Count(bloom.bytes())),
        (c"Number of filters", Field::Count(bloom.layer_count())),
        (c"Number of items inserted", Field::Count(bloom.items(clock(bloom)))),
        (c"Expansion rate", expansion),
        // Only on request: some clients fail on a field that RedisBloom lacks.
        (c"Error rate", Field::Number(bloom.target_rate())),
    ];
    let Some(selector) = selector else { return send_fields(call.reply, &fields[..5]) };
    let selectors = ["CAPACITY", "SIZE", "FILTERS", "ITEMS", "EXPANSION", "ERROR"];
    let index = selectors.iter().position(|name| selector.is(name));
    let field = fields[index.ok_or("Invalid information value")?];
    if call.reply.is_resp3() {
        return send_fields(call.reply, &[field]);
    }
    call.reply.array(1);
    field.1.send(call.reply);
    Ok(())
}

fn debug(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Bloom>>(1)?;
    let bloom = existing(key.value())?;
    let layers = bloom.describe_layers();
    call.reply.array(1 + layers.len());
    call.reply.bytes(format!("size:{}", bloom.items(clock(bloom))).as_bytes());
    for LayerInfo { bytes, bits, hashes, hash_width, capacity, count, rate } in layers {
        let line = format!(
            "bytes:{bytes} bits:{bits} hashes:{hashes} hashwidth:{hash_width} \
             capacity:{capacity} size:{count} ratio:{}",
            six_digits(rate)
        );
        call.reply.bytes(line.as_bytes());
    }
    Ok(())
}

/// A rate as C's `%g` prints it.
fn six_digits(rate: f64) -> String {
    let rounded: f64 = format!("{rate:.5e}").parse().unwrap_or(rate);
    if rounded >= 1e-4 || rounded == 0.0 {
        return rounded.to_string();
    }
    let text = format!("{rate:.5e}");
    let (digits, exponent) = text.split_once("e-").unwrap_or_default();
    format!("{}e-{exponent:0>2}", digits.trim_end_matches('0').trim_end_matches('.'))
}

fn scandump(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Contents<Bloom>>(1)?;
    let bloom = existing(key.value())?;
    let iterator = call.args[2].integer().ok_or("Second argument must be numeric")?;
    filter::send_chunk(call.reply, Some(bloom), iterator, || call.reply.bytes(b""));
    Ok(())
}

fn loadchunk(call: &mut Call<'_>) -> Outcome {
    let iterator = call.args[2].integer().ok_or("ERR Second argument must be numeric")?;
    filter::load_chunk::<Bloom>(call, iterator, c"bloom.loadchunk", |fault, _| {
        match fault {
            LoadFault::Data(CHUNK_OUTSIDE) => "ERR invalid offset - no link found",
            LoadFault::Data(CHUNK_OVERHANGS) => "ERR invalid chunk - Too big for current filter",
            _ => "ERR received bad data",
        }
        .into()
    })
}
