//! A table and its handlers for each family.

pub(super) mod bloom;
pub(super) mod cuckoo;
mod filter;

use std::ffi::CStr;

use super::host::Reply;
use crate::protocol::Outcome;

const FAST: &str = "readonly fast";
const NO_WORDS: [&str; 0] = [];

/// The value of one field in an `INFO` reply.
#[derive(Clone, Copy)]
enum Field {
    Count(u64),
    Null,
}

impl Field {
    fn send(self, reply: Reply<'_>) {
        match self {
            Self::Count(count) => reply.count(count),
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
