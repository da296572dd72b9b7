//! What `BULKADD` and `BULKEXISTS` of both filter families share: one string in, one string out.

use std::ffi::CStr;

use crate::protocol::bulk::Blob;
use crate::protocol::{Argument, ErrorReply, IfMissing, Outcome};
use crate::server::host::{Call, Key, ReadOnly, Replication, Reply, Value};

/// The reply, as it builds up: `1` or `0` for each item.
pub(super) struct Answers<'a> {
    blob: Blob<'a>,
    digits: Vec<u8>,
}

impl<'a> Answers<'a> {
    pub(super) fn new(blob: Blob<'a>) -> Self {
        Self { blob, digits: Vec::with_capacity(blob.answers) }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, flag: bool) {
        self.digits.push(b'0' + u8::from(flag));
    }

    pub(super) fn len(&self) -> usize {
        self.digits.len()
    }

    /// Sends the answers, or why the items after them did not go in.
    pub(super) fn send(self, reply: Reply<'_>, outcome: Outcome) {
        match outcome {
            Ok(()) => reply.bytes(&self.blob.reply(self.digits)),
            Err(ErrorReply::Text(cause)) => {
                reply.refuse(&format!("{cause}: {} items went in", self.len()).into())
            }
            Err(error) => reply.refuse(&error),
        }
    }
}

/// The blob and the key of `BULKEXISTS`. With `NOCREATE` the key must hold a filter.
pub(super) fn open_for_lookup<'a, 'k, F: Value>(
    call: &'k Call<'a>,
) -> Outcome<(Blob<'a>, Key<'k, F, ReadOnly>)> {
    match Blob::parse(&call.args[2..])? {
        (blob, []) => Ok((blob, call.keys.look_up())),
        (blob, [option]) if option.is("NOCREATE") => {
            let key = call.keys.read::<F>(1)?;
            key.value()?;
            Ok((blob, key))
        }
        _ => Err(ErrorReply::Arity),
    }
}

/// `BULKADD` of a blob without items, which makes no key.
pub(super) fn add_nothing<F: Value, Spec>(
    call: &Call<'_>,
    blob: Blob<'_>,
    if_missing: &IfMissing<Spec>,
) -> Outcome {
    if call.keys.read::<F>(1)?.get()?.is_none() && matches!(if_missing, IfMissing::Refuse) {
        return Err(F::MISSING.into());
    }
    Answers::new(blob).send(call.reply, Ok(()));
    Ok(())
}

/// Replicates the blob's first `items` items as a bulk command.
pub(super) fn replicate_prefix(
    replication: Replication<'_>,
    command: &CStr,
    blob: Blob<'_>,
    items: usize,
    options: &[String],
) {
    let (form, bytes) = blob.replication_args(items);
    let form = form.iter().map(String::as_bytes);
    let options = options.iter().map(String::as_bytes);
    replication.send(command, form.chain([bytes]).chain(options));
}
