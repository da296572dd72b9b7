//! One call of a command, and what it sends on to replicas and the AOF.

use std::cell::Cell;
use std::ffi::CStr;

use redis_module::raw::RedisModuleCtx;

use super::key::Keys;
use super::limits::Limits;
use super::origin::{self, Origin};
use super::string::Strings;
use super::{Arg, Reply, cluster, settings};
use crate::protocol::Context;
use crate::storage::stored::Layout;

/// A Redis 6.2 replica drops its primary at a command of more than 2^20 words.
const ITEMS_PER_COMMAND_MAX: usize = 1_000_000;

/// The parts are separate fields, so that a handler can reply while it holds a key.
pub(crate) struct Call<'a> {
    /// The command's name comes first.
    pub(crate) args: &'a [Arg],
    pub(crate) keys: Keys<'a>,
    pub(crate) reply: Reply<'a>,
    pub(crate) budget: Limits,
    pub(crate) replication: Replication<'a>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        ctx: *mut RedisModuleCtx,
        args: &'a [Arg],
        committed: &'a Cell<bool>,
    ) -> Self {
        Self {
            args,
            keys: Keys { ctx, args, committed },
            reply: Reply { ctx, committed },
            budget: Limits::new(Origin::Command(ctx)),
            replication: Replication { ctx, key: &args[1] },
        }
    }
}

/// The replication stream and the AOF, for commands on the call's first key.
#[derive(Clone, Copy)]
pub(crate) struct Replication<'a> {
    ctx: *mut RedisModuleCtx,
    key: &'a Arg,
}

impl Replication<'_> {
    /// What decides the meaning of a creation.
    pub(crate) fn context(self) -> Context {
        let (replayed, in_verbatim_script) = (self.is_replay(), self.is_in_verbatim_script());
        Context { settings: settings(), replayed, in_verbatim_script }
    }

    /// This call is itself part of a stream.
    pub(crate) fn is_replay(self) -> bool {
        Origin::Command(self.ctx).must_obey()
    }

    /// The server will send the running script, and nothing that we propagate.
    pub(crate) fn is_in_verbatim_script(self) -> bool {
        origin::is_in_verbatim_script(self.ctx)
    }

    /// A replica may be RedisBloom, so only what that understands may be sent.
    pub(crate) fn reaches_redisbloom(self) -> bool {
        settings().layout == Layout::RedisBloom
    }

    /// False while sending a `MERGE` would crash the server.
    pub(crate) fn takes_merges(self) -> bool {
        cluster::can_propagate_key_lists()
    }

    /// Sends the command as it was typed.
    pub(crate) fn verbatim(self) {
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.ctx) };
    }

    pub(crate) fn send_expiry(self, at_ms: i64) {
        self.send(c"PEXPIREAT", [at_ms.to_string()]);
    }

    /// Sends `command key words...`.
    pub(crate) fn send(self, command: &CStr, words: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.send_with_items(command, words, &[]);
    }

    /// Sends `command key words... items...`, sharing the items with the client's command. Very
    /// many are spread over several commands.
    pub(crate) fn send_with_items(
        self,
        command: &CStr,
        words: impl IntoIterator<Item: AsRef<[u8]>>,
        items: &[Arg],
    ) {
        let strings = Strings::new(words);
        let mut batches = items.chunks(ITEMS_PER_COMMAND_MAX);
        self.replicate(command, strings.as_args(), batches.next().unwrap_or_default());
        batches.for_each(|items| self.replicate(command, strings.as_args(), items));
    }

    fn replicate(self, command: &CStr, words: &[Arg], items: &[Arg]) {
        // SAFETY: `s` takes a string, and each `v` an array of strings and a `size_t`.
        unsafe {
            api!(RedisModule_Replicate)(
                self.ctx,
                command.as_ptr(),
                c"svv".as_ptr(),
                self.key.raw(),
                words.as_ptr(),
                words.len(),
                items.as_ptr(),
                items.len(),
            )
        };
    }
}
