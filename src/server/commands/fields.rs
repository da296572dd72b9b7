//! Replies that are named fields, as `INFO` and `STATS` are.

use std::ffi::CStr;

use crate::protocol::Outcome;
use crate::server::host::Reply;

/// The value of one field in an `INFO` reply.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Count(u64),
    Number(f64),
    Text(&'static str),
    Null,
}

impl Field {
    pub(super) fn send(self, reply: Reply<'_>) {
        match self {
            Self::Count(count) => reply.count(count),
            Self::Number(number) => reply.double(number),
            Self::Text(text) => reply.bytes(text.as_bytes()),
            Self::Null => reply.null(),
        }
    }
}

pub(super) fn send_fields(reply: Reply<'_>, fields: &[(&CStr, Field)]) -> Outcome {
    reply.map(fields.len());
    for (name, value) in fields {
        reply.name(name);
        value.send(reply);
    }
    Ok(())
}
