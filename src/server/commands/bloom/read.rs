//! The commands that look items up in a Bloom filter, or describe it.

use super::replies::Replies;
use crate::base::window::Timed;
use crate::bloom::{Bloom, LayerInfo};
use crate::protocol::{Argument, ErrorReply, Outcome};
use crate::server::commands::bulk::{self, Answers};
use crate::server::commands::fields::{Field, send_fields};
use crate::server::commands::filter::{send_chunk, stats_fields};
use crate::server::host::{Call, Value, read_time};
use crate::storage::{Dump, Stored};

pub(super) fn exists(call: &mut Call<'_>, replies: Replies) -> Outcome {
    let key = replies.look_up(call)?;
    let item = call.args[2].as_ref();
    replies.flag(
        call.reply,
        key.filter()?.is_some_and(|bloom| bloom.contains(item, read_time(bloom))),
    );
    Ok(())
}

pub(super) fn mexists(call: &mut Call<'_>, replies: Replies) -> Outcome {
    let key = replies.look_up(call)?;
    let bloom = key.filter()?;
    let items = &call.args[2..];
    let reply = call.reply;
    reply.array(items.len());
    match bloom {
        Some(bloom) => {
            bloom.contains_each(items.iter(), read_time(bloom), |found| replies.flag(reply, found))
        }
        None => items.iter().for_each(|_| replies.flag(reply, false)),
    }
    Ok(())
}

pub(super) fn bulk_exists(call: &mut Call<'_>) -> Outcome {
    let (blob, key) = bulk::open_for_lookup::<Bloom>(call)?;
    let mut answers = Answers::new(blob);
    if let Some(bloom) = key.filter()? {
        bloom.contains_each(blob.items(), read_time(bloom), |found| answers.push(found));
    }
    answers.send(call.reply, Ok(()));
    Ok(())
}

pub(super) fn stats(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Bloom>(1)?;
    let bloom = key.value()?;
    let time_ms = bloom.clock().map(|clock| clock.start_ms());
    send_fields(call.reply, &stats_fields(&bloom.stats(read_time(bloom)), time_ms))
}

pub(super) fn card(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Bloom>(1)?;
    call.reply.count(key.get()?.map_or(0, |bloom| bloom.summary(read_time(bloom)).items));
    Ok(())
}

pub(super) fn info(call: &mut Call<'_>) -> Outcome {
    let selector = match call.args {
        [_, _] => None,
        [_, _, selector] => Some(selector),
        _ => return Err(ErrorReply::Arity),
    };
    let key = call.keys.read::<Bloom>(1)?;
    let bloom = key.value()?;
    let summary = bloom.summary(read_time(bloom));
    let expansion = summary.expansion.map_or(Field::Null, |by| Field::Count(by.into()));
    let fields = [
        (c"Capacity", Field::Count(summary.capacity)),
        (c"Size", Field::Count(bloom.bytes())),
        (c"Number of filters", Field::Count(summary.layers)),
        (c"Number of items inserted", Field::Count(summary.items)),
        (c"Expansion rate", expansion),
        // This field is sent only when it is asked for, since some clients fail on a field that
        // RedisBloom lacks.
        (c"Error rate", Field::Number(summary.target_rate)),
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

pub(super) fn debug(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Bloom>(1)?;
    let bloom = key.value()?;
    let layers = bloom.describe_layers();
    call.reply.array(1 + layers.len());
    call.reply.bytes(format!("size:{}", bloom.summary(read_time(bloom)).items).as_bytes());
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

pub(super) fn scandump(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Bloom>(1)?;
    let bloom = key.value()?;
    let iterator = call.args[2].integer().ok_or("Second argument must be numeric")?;
    let open_dump = key.open_dump().ok_or(Bloom::MISSING)?;
    let dump = match open_dump.has_lost_its_value(iterator == 0) {
        true => bloom.dump().map(Dump::of_another_filter),
        false => bloom.dump(),
    };
    if !send_chunk(call.reply, dump, iterator, Field::Text("")) {
        open_dump.end();
    }
    Ok(())
}
