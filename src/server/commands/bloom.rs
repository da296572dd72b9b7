//! `BF.*`

use std::ffi::CStr;
use std::ops::ControlFlow;

use super::filter::{self, Creatable, LoadFault, adding, existing, look_up, ready};
use super::{FAST, Field, NO_WORDS, send_fields};
use crate::bloom::{Bloom, LayerInfo, Spec};
use crate::buffer::Budget;
use crate::dump::{CHUNK_OUTSIDE, CHUNK_OVERHANGS, Filter, Held};
use crate::error::{Error, Result};
use crate::protocol::{Context, IfMissing, Outcome, Refusal, Word, bloom as syntax, worded};
use crate::server::host::{Arg, Call, Command, Reply};

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Command] = &[
    Command::write("BF.RESERVE key error_rate:num capacity:int [EXPANSION expansion:int] [NONSCALING] [SEED seed:int] [LAYOUT layout]", -4, reserve)
        .acl_fast().doc("O(1)", "Creates a Bloom filter"),
    Command::write("BF.ADD key item", 3, add)
        .doc("O(layers)", "Adds an item, and says whether it was new"),
    Command::write("BF.MADD key item...", -3, madd)
        .doc("O(items * layers)", "Adds items, and says of each whether it was new"),
    Command::write("BF.INSERT key [CAPACITY capacity:int] [ERROR error_rate:num] [EXPANSION expansion:int] [NOCREATE] [NONSCALING] [SEED seed:int] [LAYOUT layout] ITEMS item...", -4, insert)
        .doc("O(items * layers)", "Adds items, with options for creating the filter"),
    Command::read("BF.EXISTS key item", 3, exists)
        .flags(FAST).doc("O(layers)", "Says whether an item is probably in the filter"),
    Command::read("BF.MEXISTS key item...", -3, mexists)
        .flags(FAST).doc("O(items * layers)", "Says of each item whether it is probably in the filter"),
    Command::read("BF.CARD key", 2, card)
        .flags(FAST).acl_fast().doc("O(1)", "Counts the items that were new when added"),
    Command::read("BF.INFO key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]", -2, info)
        .flags(FAST).acl_fast().doc("O(layers)", "Describes a Bloom filter"),
    Command::read("BF.DEBUG key", 2, debug)
        .flags(FAST).doc("O(layers)", "Describes each layer of a Bloom filter"),
    Command::read("BF.SCANDUMP key iterator:int", 3, scandump)
        .flags(FAST).doc("O(chunk)", "Reads the next chunk of a Bloom filter's dump"),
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

    fn spelt_out(spec: &Spec) -> Vec<String> {
        syntax::spelt_out(spec)
    }
}

pub(super) fn insert_refusal(error: Error) -> Refusal {
    match error {
        Error::Full => "ERR non scaling filter is full".into(),
        _ => worded(error, "ERR problem inserting into filter"),
    }
}

fn reserve(call: &mut Call<'_>) -> Outcome {
    filter::reserve::<Bloom>(call, syntax::reserve(call.args, &call.stream.context())?)
}

fn add(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, stream, .. } = *call;
    adding(call, IfMissing::UseDefaults, |bloom: &mut Bloom, budget| {
        let is_new = bloom.insert(args[2].as_ref(), budget).map_err(insert_refusal)?;
        reply.flag(is_new);
        if is_new {
            stream.verbatim();
        }
        Ok(is_new)
    })
}

fn madd(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, stream, .. } = *call;
    adding(call, IfMissing::UseDefaults, |bloom, budget| {
        let items = &args[2..];
        let accepted = add_items(bloom, items, budget, reply);
        match accepted {
            Some(accepted) if accepted.len() == items.len() => stream.verbatim(),
            Some(accepted) => stream.send_with_items(c"BF.MADD", NO_WORDS, accepted),
            None => {}
        }
        Ok(accepted.is_some())
    })
}

fn insert(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, stream, .. } = *call;
    let request = syntax::insert(args, &stream.context())?;
    adding(call, request.if_missing, |bloom, budget| {
        let accepted = add_items(bloom, &args[request.items_from..], budget, reply);
        if let Some(accepted) = accepted {
            stream.send_with_items(c"BF.MADD", NO_WORDS, accepted);
        }
        Ok(accepted.is_some())
    })
}

/// Answers for each item. Returns the items before the first refusal, if any of them was new.
fn add_items<'a>(
    bloom: &mut Bloom,
    items: &'a [Arg],
    budget: &dyn Budget,
    reply: Reply<'_>,
) -> Option<&'a [Arg]> {
    let may_end_early = bloom.may_fill(items.len());
    let (mut answered, mut accepted, mut any_new) = (0, items.len(), false);
    let mut answer_all = || {
        bloom.insert_each(items.iter(), budget, |outcome| {
            answered += 1;
            match outcome {
                Ok(is_new) => {
                    any_new |= is_new;
                    reply.flag(is_new);
                }
                Err(error) => {
                    accepted = accepted.min(answered - 1);
                    reply.refuse(&insert_refusal(error));
                    if error == Error::Full {
                        return ControlFlow::Break(());
                    }
                }
            }
            ControlFlow::Continue(())
        });
        answered
    };
    if may_end_early {
        reply.open_array(answer_all);
    } else {
        reply.array(items.len());
        answer_all();
    }
    any_new.then(|| &items[..accepted])
}

fn exists(call: &mut Call<'_>) -> Outcome {
    let item = call.args[2].as_ref();
    look_up(call, |bloom: Option<&Bloom>| {
        call.reply.flag(bloom.is_some_and(|it| it.contains(item)))
    })
}

fn mexists(call: &mut Call<'_>) -> Outcome {
    let (items, reply) = (&call.args[2..], call.reply);
    look_up(call, |bloom: Option<&Bloom>| {
        reply.array(items.len());
        match bloom {
            Some(bloom) => bloom.contains_each(items.iter(), |found| reply.flag(found)),
            None => items.iter().for_each(|_| reply.flag(false)),
        }
    })
}

fn card(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Held<Bloom>>(1)?;
    call.reply.count(ready(key.value())?.map_or(0, Bloom::items));
    Ok(())
}

fn info(call: &mut Call<'_>) -> Outcome {
    let selector = match call.args {
        [_, _] => None,
        [_, _, selector] => Some(selector),
        _ => return Err(Refusal::Arity),
    };
    let key = call.keys.read::<Held<Bloom>>(1)?;
    let bloom = existing(key.value())?;
    let expansion = bloom.expansion().map_or(Field::Null, |by| Field::Count(by.into()));
    let fields = [
        (c"Capacity", Field::Count(bloom.capacity())),
        (c"Size", Field::Count(bloom.bytes())),
        (c"Number of filters", Field::Count(bloom.layer_count())),
        (c"Number of items inserted", Field::Count(bloom.items())),
        (c"Expansion rate", expansion),
    ];
    let Some(selector) = selector else { return send_fields(call.reply, &fields) };
    let selectors = ["CAPACITY", "SIZE", "FILTERS", "ITEMS", "EXPANSION"];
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
    let key = call.keys.read::<Held<Bloom>>(1)?;
    let bloom = existing(key.value())?;
    let layers = bloom.describe_layers();
    call.reply.array(1 + layers.len());
    call.reply.bytes(format!("size:{}", bloom.items()).as_bytes());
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
    let key = call.keys.read::<Held<Bloom>>(1)?;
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
