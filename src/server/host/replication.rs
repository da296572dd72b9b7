//! What a command sends on to replicas and the AOF.

use std::cell::OnceCell;
use std::ffi::CStr;

use redis_module::raw::RedisModuleString;

use super::config::settings;
use super::context::Ctx;
use super::key::Key;
use super::origin;
use super::recent_words::RecentWords;
use super::registry::Value;
use super::rewrite::rewrite;
use super::string::{Arg, Strings};
use super::{layout, listeners};
use crate::protocol::{Context, LayoutName};
use crate::rules::Rules;
use crate::storage::Layout;

/// A Redis 6.2 replica disconnects from its primary at a command of more than 2^20 words.
const ITEMS_PER_COMMAND_MAX: usize = 1_000_000;

/// How many items go in each command when a long list has to be copied.
const ITEMS_PER_LIST: usize = 1000;

pub(crate) const NO_WORDS: [&str; 0] = [];

/// The replication stream and the AOF, for commands on the call's first key.
#[derive(Clone, Copy)]
pub(crate) struct Replication<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) key: &'a Arg,
    pub(super) flags: &'a OnceCell<u32>,
}

impl Replication<'_> {
    /// What decides the meaning of a creation.
    #[inline]
    pub(crate) fn context(self) -> Context {
        let replayed = self.is_replay();
        let in_verbatim_script = self.is_in_verbatim_script();
        Context { settings: settings(), layout: layout::in_force(), replayed, in_verbatim_script }
    }

    /// This call comes from the primary, the AOF or a slot migration.
    pub(crate) fn is_replay(self) -> bool {
        origin::must_obey_command(self.ctx, self.flags())
    }

    fn flags(self) -> u32 {
        *self.flags.get_or_init(|| self.ctx.flags())
    }

    /// The server will replicate the running script whole, and ignore the commands that we
    /// replicate.
    pub(crate) fn is_in_verbatim_script(self) -> bool {
        origin::is_in_verbatim_script(self.ctx)
    }

    /// May a replica be running RedisBloom?
    pub(crate) fn reaches_redisbloom(self) -> bool {
        layout::in_force() == LayoutName::RedisBloom
    }

    /// May a replica be running the module that owns this layout? A command that the module lacks
    /// must then be replicated as commands that it has.
    pub(crate) fn needs_translation(self, layout: Layout) -> bool {
        match layout {
            Layout::Native => false,
            Layout::RedisBloom => self.reaches_redisbloom(),
            Layout::Valkey => layout::in_force() == LayoutName::Valkey,
        }
    }

    /// Sends the command as it was typed.
    pub(crate) fn verbatim(self) {
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.ctx.raw()) };
    }

    /// Sends the key's whole value and its expiry, in place of the command that made it.
    pub(crate) fn send_value<T: Value>(self, key: &Key<'_, T>) {
        let Some(contents) = key.contents() else { return };
        self.send(c"DEL", NO_WORDS);
        rewrite(contents, &mut |command, words| self.send(command, words));
        self.send_expiry(key);
    }

    /// Sends the key's expiry, if it has one.
    pub(crate) fn send_expiry<T: Value>(self, key: &Key<'_, T>) {
        if let Some(at_ms) = key.expires_at_ms() {
            self.send(c"PEXPIREAT", [at_ms.to_string()]);
        }
    }

    /// Sends `command key words...`.
    pub(crate) fn send(self, command: &CStr, words: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.replicate(command, Strings::new(words).as_args(), &[]);
    }

    /// False only if no replica and no AOF can get this command. It then need not be spelt
    /// out, but something must still be sent, for the server to count a change.
    pub(crate) fn may_be_heard(self) -> bool {
        listeners::may_exist(self.flags())
    }

    /// Sends `command key words...`, with the words that `spell` gives for these parameters, if it
    /// gives any.
    pub(crate) fn send_creation<Parameters: PartialEq + Copy>(
        self,
        command: &CStr,
        recent: &RecentWords<Parameters>,
        parameters: &Parameters,
        spell: impl FnOnce() -> Option<Vec<String>>,
    ) -> Option<()> {
        recent.visit(parameters, spell, |words| self.replicate(command, words, &[]))
    }

    /// Sends `command key words... items...` without copying the items. A very long list is split
    /// over several commands.
    pub(crate) fn send_with_items<'i>(
        self,
        command: &CStr,
        words: impl IntoIterator<Item: AsRef<[u8]>>,
        items: impl IntoIterator<Item = &'i Arg>,
    ) {
        let words = Strings::new(words);
        let items = items.into_iter().map(Arg::raw);
        for batch in items.collect::<Vec<_>>().chunks(ITEMS_PER_COMMAND_MAX) {
            self.replicate(command, words.as_args(), batch);
        }
    }

    /// Sends `command key head... items...` for a few items at a time, so that few are copied at once.
    pub(crate) fn send_in_lists(
        self,
        command: &CStr,
        head: &[impl AsRef<[u8]>],
        items: impl Iterator<Item: AsRef<[u8]>>,
    ) {
        let head = Strings::new(head);
        let mut items = items.peekable();
        while items.peek().is_some() {
            let list = Strings::new(items.by_ref().take(ITEMS_PER_LIST));
            let list: Vec<_> = list.as_args().iter().map(Arg::raw).collect();
            self.replicate(command, head.as_args(), &list);
        }
    }

    /// Sends accepted items in their normal form, so that a replica needs no Unicode tables of the
    /// same age.
    #[inline(never)]
    pub(crate) fn send_normalized(
        self,
        command: &CStr,
        head: &[impl AsRef<[u8]>],
        rules: Rules,
        items: impl IntoIterator<Item: AsRef<[u8]>>,
    ) {
        if !self.may_be_heard() {
            return self.verbatim();
        }
        let items = items.into_iter().flat_map(|item| rules.normal_form(item.as_ref()));
        self.send_in_lists(command, head, items);
    }

    fn replicate(self, command: &CStr, words: &[Arg], items: &[*mut RedisModuleString]) {
        // The server resizes its list of arguments for each `v`.
        let types = if items.is_empty() { c"sv" } else { c"svv" };
        // SAFETY: `s` takes a string, and each `v` an array of strings and a `size_t`. Arguments
        // beyond those are not read.
        unsafe {
            api!(RedisModule_Replicate)(
                self.ctx.raw(),
                command.as_ptr(),
                types.as_ptr(),
                self.key.raw(),
                words.as_ptr(),
                words.len(),
                items.as_ptr(),
                items.len(),
            )
        };
    }
}
