//! A table and its handlers for each family.

pub(super) mod bloom;
mod bulk;
pub(super) mod cms;
pub(super) mod cuckoo;
mod fields;
mod filter;
mod sketch;
pub(super) mod tdigest;
pub(super) mod topk;

use std::ffi::CStr;

use super::host::{Arg, Call, Key, Replication, Value, now_ms};
use crate::protocol::{ErrorReply, Outcome};

const FAST: &str = "readonly fast";

/// Where the sources of a `MERGE` begin among its words.
const FIRST_SOURCE: usize = 3;

/// The words after the key, which must be pairs.
fn pairs(args: &[Arg]) -> Outcome<&[[Arg; 2]]> {
    match args[2..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(ErrorReply::Arity),
    }
}

/// Gives a key that has just been created its `EX`.
fn expire_new<T: Value>(key: &mut Key<'_, T>, in_ms: Option<i64>, replication: Replication<'_>) {
    if let Some(in_ms) = in_ms {
        key.expire_at_ms(now_ms() + in_ms);
        replication.send_expiry(key);
    }
}

/// `RESET`, which RedisBloom lacks for all but t-digests.
fn reset<T: Value>(call: &mut Call<'_>, event: &CStr, empty: fn(&mut T)) -> Outcome {
    let mut key = call.keys.write()?;
    empty(key.value_mut()?);
    match call.replication.needs_translation(key.value()?.layout()) {
        true => call.replication.send_value(&key),
        false => call.replication.verbatim(),
    }
    key.commit(event);
    call.reply.ok()
}
