//! One call of a command.

use super::context::Ctx;
use super::key::Keys;
use super::limits::Limits;
use super::replication::Replication;
use super::reply::{Progress, Reply};
use super::string::Arg;

/// All parts but `keys` can be copied out, so that a handler can use them while it holds a key.
pub(crate) struct Call<'a> {
    /// The command's name comes first.
    pub(crate) args: &'a [Arg],
    pub(crate) keys: Keys<'a>,
    pub(crate) reply: Reply<'a>,
    pub(crate) budget: &'a Limits<'a>,
    pub(crate) replication: Replication<'a>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        ctx: Ctx<'a>,
        args: &'a [Arg],
        budget: &'a Limits<'a>,
        progress: &'a Progress,
    ) -> Self {
        Self {
            args,
            keys: Keys { ctx, args, limits: budget, committed: &progress.committed },
            reply: Reply { ctx, progress },
            budget,
            replication: Replication { ctx, key: &args[1], flags: &progress.flags },
        }
    }
}
