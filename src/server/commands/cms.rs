//! `CMS.*`

use std::ffi::CStr;

use super::fields::{Field, send_fields};
use super::{FIRST_SOURCE, pairs, reset};
use crate::base::error::Error;
use crate::cms::CountMin;
use crate::protocol::{Outcome, cms as syntax, redisbloom_error, to_args};
use crate::server::host::{Arg, Call, Command, Registration, Registry, Value, commands};
use crate::storage::Contents;

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("CMS.INITBYDIM key width:int depth:int", 4, |call| init(call, syntax::by_dimensions))
        .acl_fast().doc("O(1)", "Creates a count-min sketch of a given size"),
    Command::write("CMS.INITBYPROB key error:num probability:num", 4, |call| init(call, syntax::by_probability))
        .acl_fast().doc("O(1)", "Creates a count-min sketch for a given error"),
    Command::write("CMS.INCRBY key (item increment:int)...", -4, incrby)
        .doc("O(items * depth)", "Raises each item's count, and estimates it"),
    Command::read("CMS.QUERY key item...", -3, query)
        .doc("O(items * depth)", "Estimates each item's count, never too low"),
    Command::write("CMS.MERGE destination numkeys:int source... [WEIGHTS weight:int...]", -4, merge)
        .with_sources().doc("O(sources * size)", "Sets a sketch to the weighted sum of others"),
    Command::write("CMS.RESET key", 2, |call| reset(call, c"cms.reset", CountMin::reset))
        .flags("write").doc("O(size)", "Empties a count-min sketch, keeping its sizes and expiry"),
    Command::read("CMS.INFO key", 2, info)
        .acl_fast().dont_cache().doc("O(1)", "Describes a count-min sketch"),
];

const NO_MEMORY: &str = "CMS: Insufficient memory to create the key";

impl Value for CountMin {
    const FAMILY: &'static str = "cms";
    const MISSING: &'static str = "CMS: key does not exist";
    const LOAD_CHUNK: Option<&'static CStr> = None;

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }

    fn creation_if_empty(&self) -> Option<(&'static CStr, Vec<String>)> {
        let (width, depth) = self.dimensions();
        self.is_empty().then(|| (c"CMS.INITBYDIM", to_args([&width, &depth])))
    }
}

fn init(call: &mut Call<'_>, parse: fn(&Arg, &Arg) -> Outcome<(u64, u64)>) -> Outcome {
    let mut key = call.keys.vacant().ok_or("CMS: key already exists")?;
    let (width, depth) = parse(&call.args[2], &call.args[3])?;
    let sketch = CountMin::new(width, depth, call.budget)
        .map_err(|error| redisbloom_error(error, NO_MEMORY))?;
    key.create(sketch, c"cms.init");
    // A depth from a probability depends on the platform's logarithm.
    call.replication.send(c"CMS.INITBYDIM", to_args([&width, &depth]));
    call.reply.ok()
}

fn incrby(call: &mut Call<'_>) -> Outcome {
    let (pairs, reply) = (pairs(call.args)?, call.reply);
    let mut key = call.keys.write::<CountMin>()?;
    let sketch = key.value_mut()?;
    let increments = syntax::increments(pairs)?;
    reply.array(increments.len());
    sketch.add_each(increments.into_iter(), |estimate| match estimate {
        u32::MAX => reply.refuse_as_expected(&"CMS: INCRBY overflow".into()),
        _ => reply.integer(estimate.into()),
    });
    call.replication.verbatim();
    key.commit(c"cms.incrby");
    Ok(())
}

fn query(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<CountMin>(1)?;
    let (sketch, items) = (key.value()?, &call.args[2..]);
    call.reply.array(items.len());
    sketch.estimate_each(items.iter().map(Arg::as_ref), |estimate| {
        call.reply.integer(estimate.into())
    });
    Ok(())
}

fn merge(call: &mut Call<'_>) -> Outcome {
    let merged = weighted_sum(call)?;
    let mut key = call.keys.write()?;
    key.set(Contents::Complete(merged));
    match call.replication.takes_merges() {
        true => call.replication.verbatim(),
        false => call.replication.send_value(&key),
    }
    key.commit(c"cms.merge");
    call.reply.ok()
}

fn weighted_sum(call: &Call<'_>) -> Outcome<CountMin> {
    let destination_key = call.keys.read::<CountMin>(1)?;
    let destination = destination_key.value()?;
    let mut keys = Vec::new();
    for (index, weight) in syntax::merge_weights(&call.args[2..])?.into_iter().enumerate() {
        let (weight, key) = (weight?, call.keys.read::<CountMin>(FIRST_SOURCE + index)?);
        if key.value()?.dimensions() != destination.dimensions() {
            return Err("CMS: width/depth is not equal".into());
        }
        keys.push((key, weight));
    }
    let sources: Vec<_> =
        keys.iter().filter_map(|(key, weight)| Some((key.value().ok()?, *weight))).collect();
    destination.weighted_sum(&sources, call.budget).map_err(|error| match error {
        Error::Overflow => "CMS: MERGE overflow".into(),
        _ => redisbloom_error(error, NO_MEMORY),
    })
}

fn info(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<CountMin>(1)?;
    let sketch = key.value()?;
    let (width, depth) = sketch.dimensions();
    let fields = [(c"width", width), (c"depth", depth), (c"count", sketch.total())];
    send_fields(call.reply, &fields.map(|(name, count)| (name, Field::Count(count))))
}
