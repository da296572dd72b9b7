//! A table and its handlers for each family.

pub(super) mod bloom;
pub(super) mod cms;
pub(super) mod cuckoo;
mod filter;
pub(super) mod tdigest;
pub(super) mod topk;

use std::ffi::CStr;

use super::host::{Arg, Reply};
use crate::protocol::{Outcome, Refusal};

const FAST: &str = "readonly fast";
const NO_WORDS: [&str; 0] = [];

/// Where the sources of a `MERGE` begin among its words.
const FIRST_SOURCE: usize = 3;

/// The words after the key, which must be pairs.
fn pairs(args: &[Arg]) -> Outcome<&[[Arg; 2]]> {
    match args[2..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Refusal::Arity),
    }
}

/// The value of one field in an `INFO` reply.
#[derive(Clone, Copy)]
enum Field {
    Count(u64),
    Number(f64),
    Null,
}

impl Field {
    fn send(self, reply: Reply<'_>) {
        match self {
            Self::Count(count) => reply.count(count),
            Self::Number(number) => reply.double(number),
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
