//! A command's row in its family's table, its registration, and the way into its handler.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::{Arg, Call, Module, OK, c_string, cluster, command_docs};
use crate::protocol::{Argument, ErrorReply, Outcome, contain_panic};

pub(super) const READ_KEY: u32 = raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS;
pub(super) const WRITE_KEY: u32 = raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE;

const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";

type Handler = fn(&mut Call<'_>) -> Outcome;

/// One row yields the flags, ACL categories, key specs, arity check and `COMMAND DOCS`, as far as
/// the server has them.
pub(crate) struct Command {
    /// The name and arguments, in the notation of `command_docs`.
    pub(super) syntax: &'static str,
    pub(super) summary: &'static str,
    pub(super) complexity: &'static str,
    /// The number of words with the name. A negative one is a minimum.
    pub(super) arity: c_int,
    pub(super) writes: bool,
    /// The keys that argument 2 counts are read.
    pub(super) has_sources: bool,
    /// Clients may keep its reply until the key changes.
    pub(super) cacheable: bool,
    flags: &'static str,
    acl_fast: bool,
    handler: Handler,
}

impl Command {
    pub(crate) const fn read(syntax: &'static str, arity: c_int, handler: Handler) -> Self {
        let (summary, complexity, flags) = ("", "", "readonly");
        let (writes, has_sources, cacheable, acl_fast) = (false, false, true, false);
        Self {
            syntax,
            summary,
            complexity,
            arity,
            writes,
            has_sources,
            cacheable,
            flags,
            acl_fast,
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

    pub(crate) const fn dont_cache(self) -> Self {
        Self { cacheable: false, ..self }
    }

    pub(crate) const fn with_sources(self) -> Self {
        Self { has_sources: true, ..self }
    }

    pub(crate) const fn doc(self, complexity: &'static str, summary: &'static str) -> Self {
        Self { summary, complexity, ..self }
    }

    fn name(&self) -> String {
        self.syntax.split(' ').next().unwrap_or_default().to_ascii_lowercase()
    }
}

type Entry = unsafe extern "C" fn(*mut RedisModuleCtx, *mut *mut RedisModuleString, c_int) -> c_int;

/// The server tells a handler nothing about which command it is, so each needs its own entry.
macro_rules! entries {
    ($($tens:literal)*) => { [$(entries!(@row $tens: 0 1 2 3 4 5 6 7 8 9)),*] };
    (@row $tens:literal: $($ones:literal)*) => { [$(enter::<{ 10 * $tens + $ones }>),*] };
}
const ENTRIES: [[Entry; 10]; 7] = entries!(0 1 2 3 4 5 6);

static COMMANDS: [OnceLock<&Command>; 10 * ENTRIES.len()] = [const { OnceLock::new() }; _];

impl Module {
    /// Registers a family's commands under its ACL category.
    pub(crate) fn add_commands(
        &self,
        category: &str,
        commands: impl IntoIterator<Item = &'static Command>,
    ) -> Result<(), String> {
        // SAFETY: the module is loading, and the server copies the name.
        let has_category = unsafe {
            optional_api!(RedisModule_AddACLCategory)
                .is_some_and(|add| add(self.ctx, c_string(category).as_ptr()) == OK)
        };
        let category = if has_category { category } else { "" };
        commands.into_iter().try_for_each(|command| {
            self.add_command(command, category)
                .ok_or_else(|| format!("Cannot register the command {}", command.name()))
        })
    }

    fn add_command(&self, command: &'static Command, category: &str) -> Option<()> {
        let index = COMMANDS.iter().position(|slot| slot.set(command).is_ok())?;
        let (name, entry) = (c_string(&command.name()), Some(ENTRIES.as_flattened()[index]));
        let keys_flag =
            if command.has_sources && self.may_list_keys() { " getkeys-api" } else { "" };
        let flags = c_string(&format!("{}{keys_flag}", command.flags));
        let access = if command.writes { "write" } else { "read" };
        let speed = if command.acl_fast { " fast" } else { "" };
        let categories = c_string(format!("{access}{speed} {category}").trim_end());
        let succeeded = |status| (status == OK).then_some(());
        // SAFETY: the module is loading, and the server copies all strings.
        unsafe {
            let create = api!(RedisModule_CreateCommand);
            succeeded(create(self.ctx, name.as_ptr(), entry, flags.as_ptr(), 1, 1, 1))?;
            let Some(get_command) = optional_api!(RedisModule_GetCommand) else { return Some(()) };
            let handle = get_command(self.ctx, name.as_ptr());
            succeeded(command_docs::describe(handle, command))?;
            optional_api!(RedisModule_SetCommandACLCategories)
                .map_or(Some(()), |set| succeeded(set(handle, categories.as_ptr())))
        }
    }
}

unsafe extern "C" fn enter<const INDEX: usize>(
    ctx: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    if let Some(command) = COMMANDS[INDEX].get() {
        // SAFETY: the arguments outlive this call.
        run(command, ctx, unsafe { Arg::slice(argv, argc) });
    }
    OK
}

#[inline(never)]
fn run(command: &Command, ctx: *mut RedisModuleCtx, args: &[Arg]) {
    // SAFETY: the context is this call's.
    if command.has_sources && unsafe { api!(RedisModule_IsKeysPositionRequest)(ctx) } != 0 {
        return list_keys(ctx, args);
    }
    let committed = Cell::new(false);
    let reply = super::Reply { ctx, committed: &committed };
    let words = args.len() as c_int;
    if words < command.arity.abs() || (command.arity > 0 && words > command.arity) {
        return reply.refuse(&ErrorReply::Arity);
    }
    if command.has_sources && cluster::crosses_slots(ctx, &args[1], sources(args)) {
        return reply.refuse(&CROSS_SLOT.into());
    }
    let handle = || (command.handler)(&mut Call::new(ctx, args, &committed));
    if let Err(refusal) = contain_panic(&committed, handle) {
        reply.refuse(&refusal);
    }
}

/// The keys from argument 3 on that argument 2 counts, as far as there are any.
fn sources(args: &[Arg]) -> &[Arg] {
    let count = args.get(2).and_then(|count| count.within(0..=args.len())).unwrap_or(0);
    args.get(3..args.len().min(3 + count)).unwrap_or_default()
}

/// Answers which arguments are keys. Redis 6.2 asks without having checked the arity.
fn list_keys(ctx: *mut RedisModuleCtx, args: &[Arg]) {
    let sources = sources(args).len();
    let positions =
        std::iter::once((1, WRITE_KEY)).chain((3..3 + sources).map(|at| (at, READ_KEY)));
    for (at, flags) in positions.filter(|&(at, _)| at < args.len()) {
        // SAFETY: the context is this request's, and the position is within the command.
        unsafe {
            match optional_api!(RedisModule_KeyAtPosWithFlags) {
                Some(key_at) => key_at(ctx, at as c_int, flags as c_int),
                None => api!(RedisModule_KeyAtPos)(ctx, at as c_int),
            }
        }
    }
}
