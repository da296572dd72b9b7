//! `TOPK.*`

use std::ffi::CStr;

use super::fields::{Field, send_fields};
use super::{pairs, reset};
use crate::protocol::{Argument, ErrorReply, Outcome, redisbloom_error, topk as syntax};
use crate::server::host::{Arg, Call, Command, Registration, Registry, Reply, Value, commands};
use crate::topk::TopK;

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("TOPK.RESERVE key k:int [width:int depth:int decay:num]", -3, reserve)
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
    Command::write("TOPK.RESET key", 2, |call| reset(call, c"topk.reset", TopK::reset))
        .flags("write").doc("O(size)", "Empties a Top-K, keeping its sizes and expiry"),
    Command::read("TOPK.INFO key", 2, info)
        .acl_fast().dont_cache().doc("O(1)", "Describes a Top-K"),
];

impl Value for TopK {
    const FAMILY: &'static str = "topk";
    const MISSING: &'static str = "TopK: key does not exist";
    const LOAD_CHUNK: Option<&'static CStr> = None;

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }

    fn creation_if_empty(&self) -> Option<(&'static CStr, Vec<String>)> {
        self.is_empty().then(|| (c"TOPK.RESERVE", syntax::replication_args(&self.spec())))
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    if !matches!(call.args.len(), 3 | 6) {
        return Err(ErrorReply::Arity);
    }
    let mut key = call.keys.vacant().ok_or("TopK: key already exists")?;
    let spec = syntax::reserve(&call.args[2..], &call.replication.context())?;
    let no_memory =
        |error| redisbloom_error(error, "ERR Insufficient memory to create topk data structure");
    key.create(TopK::new(&spec, call.budget).map_err(no_memory)?, c"topk.reserve");
    call.replication.send(c"TOPK.RESERVE", syntax::replication_args(&spec));
    call.reply.ok()
}

fn add(call: &mut Call<'_>) -> Outcome {
    let (items, reply): (Vec<_>, _) =
        (call.args[2..].iter().map(Arg::as_ref).collect(), call.reply);
    let mut key = call.keys.write::<TopK>()?;
    let topk = key.value_mut()?;
    topk.admit_items(items.iter().copied(), call.budget)?;
    reply.array(items.len());
    topk.add_each(items.into_iter(), |expelled| send_expelled(reply, expelled));
    call.replication.verbatim();
    key.commit(c"topk.add");
    Ok(())
}

#[inline(always)]
fn send_expelled(reply: Reply<'_>, expelled: Option<Box<[u8]>>) {
    match expelled {
        Some(name) => reply.bytes(&name),
        None => reply.null(),
    }
}

fn incrby(call: &mut Call<'_>) -> Outcome {
    let (pairs, reply) = (pairs(call.args)?, call.reply);
    let mut key = call.keys.write::<TopK>()?;
    let topk = key.value_mut()?;
    let items = syntax::increments(pairs, || call.replication.is_replay())?;
    topk.admit_items(items.iter().map(|&(item, _)| item), call.budget)?;
    reply.array(items.len());
    topk.increment_each(items.iter().copied(), |expelled| send_expelled(reply, expelled));
    // RedisBloom would list an item for an increment of 0.
    let counted = items.iter().filter(|&&(_, units)| units > 0);
    match counted.clone().count() {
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

fn query(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TopK>(1)?;
    let (topk, items) = (key.value()?, &call.args[2..]);
    call.reply.array(items.len());
    topk.contains_each(items.iter().map(Arg::as_ref), |listed| call.reply.flag(listed));
    Ok(())
}

fn count(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TopK>(1)?;
    let (topk, items) = (key.value()?, &call.args[2..]);
    call.reply.array(items.len());
    topk.count_each(items.iter().map(Arg::as_ref), |count| call.reply.integer(count.into()));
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
    let ranking = key.value()?.ranking();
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
