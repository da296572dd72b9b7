//! The commands that make and list exceptions, and that explain an answer.

use super::replies::Replies;
use crate::bloom::{Bloom, Reason};
use crate::protocol::{Outcome, bloom as syntax};
use crate::rules::address::site;
use crate::server::host::{Call, NO_WORDS, ValueBudget, read_time};
use crate::storage::Stored;

pub(super) fn except(call: &mut Call<'_>) -> Outcome {
    let Call { args, reply, budget, replication, .. } = *call;
    let mut key = call.keys.write::<Bloom>()?;
    let bloom = key.value_mut()?;
    bloom.check_exceptions()?;
    let budget = ValueBudget::new::<Bloom>(budget, bloom.layout());
    let mut new = Vec::new();
    reply.array(args.len() - 2);
    for item in &args[2..] {
        match bloom.except(item.as_ref(), &budget) {
            Ok(is_new) => {
                reply.flag(is_new);
                new.extend(is_new.then_some(item));
            }
            Err(error) => reply.refuse(&Replies::RedisBloom.insert_error(error)),
        }
    }
    if !new.is_empty() {
        replication.send_normalized(c"BF.EXCEPT", &NO_WORDS, bloom.rules(), new);
        key.commit(c"bloom.except");
    }
    Ok(())
}

pub(super) fn list(call: &mut Call<'_>) -> Outcome {
    let (cursor, count) = syntax::page(&call.args[2..])?;
    let key = call.keys.read::<Bloom>(1)?;
    let (next, exceptions) = key.value()?.exceptions(cursor, count);
    call.reply.array(2);
    call.reply.count(next);
    call.reply.array(exceptions.len());
    exceptions.iter().for_each(|exception| call.reply.bytes(exception));
    Ok(())
}

pub(super) fn explain(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<Bloom>(1)?;
    let bloom = key.value()?;
    let item = call.args[2].as_ref();
    let (entry, exception) = match bloom.explain(item, read_time(bloom)) {
        Some(Reason::Entry(entry)) => (Some(entry), None),
        Some(Reason::Exception(exception)) => (None, Some(exception)),
        None => (None, None),
    };
    let site = bloom.rules().matching.and_then(|_| site(item));
    let fields = [(c"entry", entry), (c"exception", exception), (c"site", site)];
    call.reply.map(fields.len());
    for (name, value) in fields {
        call.reply.name(name);
        value.map_or_else(|| call.reply.null(), |value| call.reply.bytes(&value));
    }
    Ok(())
}
