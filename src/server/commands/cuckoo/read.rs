//! The commands that look items up in a cuckoo filter, or describe it.

use super::INVALID_POSITION;
use crate::cuckoo::{Cuckoo, Settings, Summary};
use crate::protocol::{Argument, Outcome};
use crate::server::commands::bulk::{self, Answers};
use crate::server::commands::fields::{Field, send_fields};
use crate::server::commands::filter::{send_chunk, stats_fields};
use crate::server::host::Call;
use crate::storage::{Layout, Stored};

pub(super) fn exists(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.look_up::<Cuckoo>();
    let item = call.args[2].as_ref();
    call.reply.flag(key.filter()?.is_some_and(|cuckoo| cuckoo.contains(item)));
    Ok(())
}

pub(super) fn mexists(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.look_up::<Cuckoo>();
    let cuckoo = key.filter()?;
    let items = &call.args[2..];
    let reply = call.reply;
    reply.array(items.len());
    match cuckoo {
        Some(cuckoo) => cuckoo.contains_each(items.iter(), |found| reply.flag(found)),
        None => items.iter().for_each(|_| reply.flag(false)),
    }
    Ok(())
}

pub(super) fn bulk_exists(call: &mut Call<'_>) -> Outcome {
    let (blob, key) = bulk::open_for_lookup::<Cuckoo>(call)?;
    let mut answers = Answers::new(blob);
    if let Some(cuckoo) = key.filter()? {
        cuckoo.contains_each(blob.items(), |found| answers.push(found));
    }
    answers.send(call.reply, Ok(()));
    Ok(())
}

pub(super) fn count(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.look_up::<Cuckoo>();
    let item = call.args[2].as_ref();
    call.reply.count(key.filter()?.map_or(0, |cuckoo| cuckoo.count(item)));
    Ok(())
}

pub(super) fn info(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Cuckoo>(1)?;
    let cuckoo = key.value()?;
    let Summary { items, deletes, settings, tables, first_buckets } = cuckoo.summary();
    let Settings { bucket_size, moves_max, expansion } = settings;
    let fields = [
        (c"Size", cuckoo.bytes()),
        (c"Number of buckets", first_buckets),
        (c"Number of filters", tables as u64),
        (c"Number of items inserted", items),
        (c"Number of items deleted", deletes),
        (c"Bucket size", bucket_size.into()),
        (c"Expansion rate", expansion.into()),
        (c"Max iterations", moves_max.into()),
    ];
    send_fields(call.reply, &fields.map(|(name, count)| (name, Field::Count(count))))
}

pub(super) fn stats(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Cuckoo>(1)?;
    send_fields(call.reply, &stats_fields(&key.value()?.stats(), None))
}

pub(super) fn debug(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Cuckoo>(1)?;
    let cuckoo = key.value()?;
    let Summary { items, deletes, settings, tables, first_buckets } = cuckoo.summary();
    let Settings { bucket_size, moves_max, expansion } = settings;
    let line = format!(
        "bktsize:{bucket_size} buckets:{first_buckets} items:{items} deletes:{deletes} \
         filters:{tables} max_iterations:{moves_max} expansion:{expansion}"
    );
    call.reply.bytes(line.as_bytes());
    Ok(())
}

pub(super) fn scandump(call: &mut Call<'_>) -> Outcome {
    let iterator = call.args[2].within(0..=i64::MAX).ok_or(INVALID_POSITION)?;
    let key = call.keys.read::<Cuckoo>(1)?;
    let cuckoo = key.value()?;
    let dump = cuckoo.dump().ok_or("ERR chunks cannot describe this filter's tables; use DUMP")?;
    let has_chunks = match cuckoo.layout() {
        Layout::Native | Layout::Valkey => true,
        Layout::RedisBloom => cuckoo.summary().items > 0,
    };
    send_chunk(call.reply, has_chunks.then_some(dump), iterator, Field::Null);
    Ok(())
}
