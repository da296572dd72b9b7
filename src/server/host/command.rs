//! A command's row in its family's table.

use std::ffi::c_int;

use redis_module::raw;

use super::call::Call;
use crate::protocol::Outcome;

pub(super) const READ_KEY: u32 = raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS;
pub(super) const WRITE_KEY: u32 = raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE;

type Handler = fn(&mut Call<'_>) -> Outcome;

/// One row yields the flags, ACL categories, key specs, arity check and `COMMAND DOCS`, as far as
/// the server has them.
pub(crate) struct Command {
    /// The name and arguments, in the notation of `command_docs`.
    pub(super) syntax: &'static str,
    pub(super) summary: &'static str,
    pub(super) complexity: &'static str,
    /// The first release that has this command.
    pub(super) since: &'static str,
    /// The number of words, the command's name included. A negative number is a minimum.
    pub(super) arity: c_int,
    pub(super) writes: bool,
    /// Argument 2 is a count of source keys, which follow it and are only read.
    pub(super) has_sources: bool,
    /// Clients may cache the reply until the key changes.
    pub(super) cacheable: bool,
    pub(super) flags: &'static str,
    pub(super) acl_fast: bool,
    /// The server shows its name in capitals.
    is_in_capitals: bool,
    pub(super) handler: Handler,
}

impl Command {
    pub(crate) const fn read(syntax: &'static str, arity: c_int, handler: Handler) -> Self {
        let summary = "";
        let complexity = "";
        let flags = "readonly";
        let writes = false;
        let has_sources = false;
        let cacheable = true;
        let acl_fast = false;
        Self {
            syntax,
            summary,
            complexity,
            since: "0.1.0",
            arity,
            writes,
            has_sources,
            cacheable,
            flags,
            acl_fast,
            is_in_capitals: false,
            handler,
        }
    }

    /// A write that may allocate.
    pub(crate) const fn write(syntax: &'static str, arity: c_int, handler: Handler) -> Self {
        Self { writes: true, flags: "write deny-oom", ..Self::read(syntax, arity, handler) }
    }

    pub(crate) const fn flags(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }

    pub(crate) const fn acl_fast(self) -> Self {
        Self { acl_fast: true, ..self }
    }

    /// The same command as valkey-bloom declares it, with a handler that answers in its way.
    pub(crate) const fn for_valkey(self, arity: c_int, handler: Handler) -> Self {
        let flags = if self.writes { "write deny-oom fast" } else { "readonly fast" };
        Self { arity, handler, flags, acl_fast: true, ..self.in_capitals() }
    }

    pub(crate) const fn in_capitals(self) -> Self {
        Self { is_in_capitals: true, ..self }
    }

    pub(crate) const fn dont_cache(self) -> Self {
        Self { cacheable: false, ..self }
    }

    pub(crate) const fn with_sources(self) -> Self {
        Self { has_sources: true, ..self }
    }

    pub(crate) const fn doc(self, complexity: &'static str, summary: &'static str) -> Self {
        Self { summary, complexity, ..self }
    }

    pub(crate) const fn since(self, since: &'static str) -> Self {
        Self { since, ..self }
    }

    pub(super) fn name(&self) -> String {
        let name = self.syntax.split(' ').next().unwrap_or_default();
        if self.is_in_capitals { name.into() } else { name.to_ascii_lowercase() }
    }
}
