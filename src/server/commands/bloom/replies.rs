//! The replies in which RedisBloom and valkey-bloom differ, for commands that otherwise run alike.

use crate::base::error::Error;
use crate::bloom::Bloom;
use crate::bloom::valkey::DEGRADES;
use crate::protocol::{ErrorReply, Outcome, redisbloom_error};
use crate::server::host::{Call, Key, ReadOnly, Reply, count_refusal};

/// Whose replies a handler gives. Each row of a table of commands passes one to its handler.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replies {
    RedisBloom,
    Valkey,
}

impl Replies {
    #[inline(always)]
    pub(super) fn flag(self, reply: Reply<'_>, value: bool) {
        match self {
            Self::RedisBloom => reply.flag(value),
            Self::Valkey => reply.integer(value.into()),
        }
    }

    /// To RedisBloom a key of another type has no items.
    #[inline]
    pub(super) fn look_up<'k>(self, call: &'k Call<'_>) -> Outcome<Key<'k, Bloom, ReadOnly>> {
        match self {
            Self::RedisBloom => Ok(call.keys.look_up()),
            Self::Valkey => call.keys.read(1),
        }
    }

    /// The error for an item that was refused. Also counts the refusal for `INFO`.
    pub(super) fn insert_error(self, error: Error) -> ErrorReply {
        count_refusal();
        match (error, self) {
            (Error::Full, _) => "ERR non scaling filter is full".into(),
            (Error::CannotGrow, Self::Valkey) => "ERR bad capacity".into(),
            _ => redisbloom_error(error, "ERR problem inserting into filter"),
        }
    }

    /// Answers for an item that did not go in. An error ends the batch.
    #[cold]
    pub(super) fn refuse_item(self, reply: Reply<'_>, error: Error) -> Result<(), Error> {
        match error {
            // RedisBloom and valkey-bloom replicate such a command whole, so a replay meets this too.
            Error::Full | DEGRADES => reply.refuse_as_expected(&self.insert_error(error)),
            _ => reply.refuse(&self.insert_error(error)),
        }
        if error == Error::Full || self.stops_at_any_error() { Err(error) } else { Ok(()) }
    }

    /// Does any item's error end a batch? In RedisBloom only the error of a full filter does.
    pub(super) fn stops_at_any_error(self) -> bool {
        self == Self::Valkey
    }

    #[inline]
    pub(super) fn commit_add(self, key: Key<'_, Bloom>) {
        match self {
            Self::RedisBloom => key.commit(c"bloom.add"),
            Self::Valkey => key.commit_before_creation(c"bloom.add"),
        }
    }
}
