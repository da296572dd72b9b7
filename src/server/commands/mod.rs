//! A table and its handlers for each family.

pub(super) mod bloom;
mod bulk;
pub(super) mod cms;
pub(super) mod cuckoo;
mod filter;
pub(super) mod tdigest;
pub(super) mod topk;

use std::ffi::CStr;

use super::host::{Arg, Call, Key, Replication, Reply, Value};
use crate::protocol::{ErrorReply, Outcome};
use crate::storage::stored::Layout;

const FAST: &str = "readonly fast";
const NO_WORDS: [&str; 0] = [];

/// Where the sources of a `MERGE` begin among its words.
const FIRST_SOURCE: usize = 3;

/// The words after the key, which must be pairs.
fn pairs(args: &[Arg]) -> Outcome<&[[Arg; 2]]> {
    match args[2..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(ErrorReply::Arity),
    }
}

/// The value of one field in an `INFO` reply.
#[derive(Clone, Copy)]
enum Field {
    Count(u64),
    Number(f64),
    Text(&'static str),
    Null,
}

impl Field {
    fn send(self, reply: Reply<'_>) {
        match self {
            Self::Count(count) => reply.count(count),
            Self::Number(number) => reply.double(number),
            Self::Text(text) => reply.bytes(text.as_bytes()),
            Self::Null => reply.null(),
        }
    }
}

fn send_fields(reply: Reply<'_>, fields: &[(&CStr, Field)]) -> Outcome {
    reply.map(fields.len());
    for (name, value) in fields {
        reply.name(name);
        value.send(reply);
    }
    Ok(())
}

/// Propagates a command that RedisBloom lacks: as typed, or as the value that it left.
fn replicate_extension<T: Value>(replication: Replication<'_>, key: &mut Key<'_, T>) {
    let is_translated = key
        .value()
        .is_some_and(|it| it.layout() == Layout::RedisBloom && replication.reaches_redisbloom());
    if is_translated { replicate_value(replication, key) } else { replication.verbatim() }
}

/// Propagates the key's whole value, in place of the command that made it.
fn replicate_value<T: Value>(replication: Replication<'_>, key: &mut Key<'_, T>) {
    let expiry = key.expires_at_ms();
    let Some(value) = key.value_mut() else { return };
    replication.send(c"DEL", NO_WORDS);
    value.rewrite(&mut |command, words| replication.send(command, words));
    expiry.into_iter().for_each(|at_ms| replication.send_expiry(at_ms));
}

/// `RESET`: `empty` gets the key's value, if there is one.
fn reset<T: Value>(
    call: &mut Call<'_>,
    event: &CStr,
    empty: fn(Option<&mut T>) -> Outcome,
) -> Outcome {
    let mut key = call.keys.write()?;
    empty(key.value_mut())?;
    replicate_extension(call.replication, &mut key);
    key.changed(&[event]);
    call.reply.ok()
}
