//! `TOPK.*`

use std::ffi::CStr;

use super::fields::{Field, send_fields};
use super::sketch::{self, Family, Merged, open_slice};
use super::{FIRST_SOURCE, pairs, reset};
use crate::base::window::{Timed, Window};
use crate::protocol::sketch::{options, split};
use crate::protocol::{Argument, ErrorReply, Outcome, redisbloom_error, topk as syntax};
use crate::server::host::{
    Arg, Call, Command, Key, RecentWords, Registration, Registry, Reply, Value, commands, now,
    read_time,
};
use crate::storage::Stored;
use crate::topk::{Spec, TopK};

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("TOPK.RESERVE key k:int [width:int depth:int decay:num] [WINDOW seconds:int [SLICES slices:int] [LAYOUT layout]] [EX ttl:int]", -3, reserve)
        .acl_fast().doc("O(1)", "Creates a list of the k most frequent items"),
    Command::write("TOPK.ADD key item...", -3, add)
        .doc("O(items * (depth + log k))", "Counts each item once, and says whom that expelled from the list"),
    Command::write("TOPK.INCRBY key (item increment:int)...", -4, incrby)
        .doc("O(items * (depth + log k))", "Counts each item so many times, and says whom that expelled from the list"),
    Command::read("TOPK.QUERY key item...", -3, query)
        .doc("O(items)", "Says of each item whether it is in the list"),
    Command::read("TOPK.COUNT key item...", -3, count)
        .doc("O(items * depth)", "Estimates each item's count"),
    Command::read("TOPK.LIST key [WITHCOUNT]", -2, list)
        .doc("O(k log k)", "Lists the most frequent items"),
    Command::write("TOPK.MERGE destination numkeys:int source...", -4, merge).since("0.2.0")
        .with_sources().doc("O(sources * size)", "Stores the merge of Top-Ks of one size"),
    Command::write("TOPK.RESET key", 2, reset::<TopK>)
        .flags("write").doc("O(size)", "Empties a Top-K, keeping its sizes and expiry"),
    Command::read("TOPK.INFO key", 2, info)
        .acl_fast().dont_cache().doc("O(1)", "Describes a Top-K"),
    Command::write("TOPK.ADVANCE key milliseconds:int", 3, sketch::advance::<TopK>).since("0.2.0")
        .flags("write").acl_fast().doc("O(slices)", "Moves the clock of a windowed Top-K forward"),
    Command::read("TOPK.STATS key", 2, sketch::stats::<TopK>).since("0.2.0")
        .dont_cache().doc("O(slices), and O(size) without a window", "Gives a Top-K's window, total, size and error"),
];

impl Value for TopK {
    const FAMILY: &'static str = "topk";
    const MISSING: &'static str = "TopK: key does not exist";
    const LOAD_CHUNK: Option<&'static CStr> = None;
    const RESET: (&'static CStr, &'static CStr) = (c"TOPK.RESET", c"topk.reset");

    fn is_reset(&self) -> bool {
        self.is_blank() || sketch::is_unused_window(self)
    }

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }

    fn as_one_command(&self) -> Option<(&'static CStr, Vec<Vec<u8>>)> {
        self.is_blank().then(|| sketch::creation(self))
    }
}

impl Family for TopK {
    type Sizes = Spec;

    const CREATE: &'static CStr = c"TOPK.RESERVE";
    const ADVANCE: &'static CStr = c"TOPK.ADVANCE";
    const CREATED: &'static CStr = c"topk.reserve";
    const ADVANCED: &'static CStr = c"topk.advance";
    const MERGED: &'static CStr = c"topk.merge";

    fn own_sizes(&self) -> Spec {
        self.spec()
    }

    fn recent_words() -> &'static RecentWords<(Spec, Option<Window>)> {
        static WORDS: RecentWords<(Spec, Option<Window>)> = RecentWords::new();
        &WORDS
    }

    fn size_args(sizes: Spec) -> Vec<String> {
        syntax::replication_args(&sizes)
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    let (sizes, rest) = split(&call.args[2..], &[1, 4], &[])?;
    let context = call.replication.context();
    let key = call.keys.vacant().ok_or("TopK: key already exists")?;
    let options = options(rest, &context)?;
    let topk = TopK::new(&syntax::reserve(sizes, &options, &context)?, options.window, call.budget)
        .map_err(|it| {
            redisbloom_error(it, "ERR Insufficient memory to create topk data structure")
        })?;
    sketch::create(key, topk, options, call.replication)?;
    call.reply.ok()
}

fn add(call: &mut Call<'_>) -> Outcome {
    let (items, reply): (Vec<_>, _) =
        (call.args[2..].iter().map(Arg::as_ref).collect(), call.reply);
    let mut key = call.keys.write::<TopK>()?;
    let topk = key.value_mut()?;
    topk.admit_items(items.iter().copied(), call.budget)?;
    open_slice(topk, call.replication)?;
    reply.array(items.len());
    topk.add_each(items.into_iter(), |expelled| send_expelled(reply, expelled));
    call.replication.verbatim();
    key.commit(c"topk.add");
    Ok(())
}

#[inline(always)]
fn send_expelled(reply: Reply<'_>, expelled: Option<&[u8]>) {
    match expelled {
        Some(name) => reply.bytes(name),
        None => reply.null(),
    }
}

fn incrby(call: &mut Call<'_>) -> Outcome {
    let pairs = pairs(call.args)?;
    let reply = call.reply;
    let mut key = call.keys.write::<TopK>()?;
    let topk = key.value_mut()?;
    let items = syntax::increments(pairs, || call.replication.is_replay())?;
    topk.admit_items(items.iter().map(|&(item, _)| item), call.budget)?;
    // Pairs with an increment of 0 are not replicated, because RedisBloom would list their items.
    let counted = items.iter().filter(|&&(_, units)| units > 0);
    let count = counted.clone().count();
    if count > 0 {
        open_slice(topk, call.replication)?;
    }
    reply.array(items.len());
    topk.increment_each(items.iter().copied(), |expelled| send_expelled(reply, expelled));
    match count {
        0 => return Ok(()),
        all if all == items.len() => call.replication.verbatim(),
        _ => call.replication.send(
            c"TOPK.INCRBY",
            counted.flat_map(|(item, units)| [item.to_vec(), units.to_string().into()]),
        ),
    }
    key.commit(c"topk.add");
    Ok(())
}

fn merge(call: &mut Call<'_>) -> Outcome {
    let merged = merged(call)?;
    let may_repeat = !call.replication.needs_translation(merged.sketch.layout());
    sketch::store(call, merged, may_repeat)
}

fn merged(call: &Call<'_>) -> Outcome<Merged<TopK>> {
    let count = syntax::merge(&call.args[2..])?;
    // A destination of another type is refused before any work is done.
    call.keys.read::<TopK>(1)?;
    let keys = call.keys.sources(FIRST_SOURCE..FIRST_SOURCE + count)?;
    let sources = keys.iter().map(Key::value).collect::<Outcome<Vec<_>>>()?;
    let sketch = TopK::merged(&sources, now(), call.budget)?;
    Ok(Merged { is_timed: sketch.clock().is_some(), sketch })
}

fn query(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TopK>(1)?;
    let topk = key.value()?;
    let items = &call.args[2..];
    call.reply.array(items.len());
    topk.contains_each(items.iter().map(Arg::as_ref), read_time(topk), |listed| {
        call.reply.flag(listed)
    });
    Ok(())
}

fn count(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TopK>(1)?;
    let topk = key.value()?;
    let items = &call.args[2..];
    call.reply.array(items.len());
    topk.count_each(items.iter().map(Arg::as_ref), read_time(topk), |count| {
        call.reply.integer(count.into())
    });
    Ok(())
}

fn list(call: &mut Call<'_>) -> Outcome {
    let with_counts = match call.args {
        [_, _] => false,
        [_, _, option] if option.is("WITHCOUNT") => true,
        [_, _, _] => return Err("WITHCOUNT keyword expected".into()),
        _ => return Err(ErrorReply::Arity),
    };
    let key = call.keys.read::<TopK>(1)?;
    let topk = key.value()?;
    let ranking = topk.ranking(read_time(topk));
    call.reply.array(ranking.len() * (1 + usize::from(with_counts)));
    for (name, count) in ranking {
        call.reply.bytes(name);
        if with_counts {
            call.reply.integer(count.into());
        }
    }
    Ok(())
}

fn info(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TopK>(1)?;
    let spec = key.value()?.spec();
    let fields = [
        (c"k", Field::Count(spec.k.into())),
        (c"width", Field::Count(spec.width.into())),
        (c"depth", Field::Count(spec.depth.into())),
        (c"decay", Field::Number(spec.decay)),
    ];
    send_fields(call.reply, &fields)
}
