//! Registering commands, and the way from the server into a handler.

use std::collections::HashSet;
use std::ffi::{CStr, c_int};

use redis_module::raw::{RedisModuleCtx, RedisModuleString};

use super::call::Call;
use super::command::{Command, READ_KEY, WRITE_KEY};
use super::context::Ctx;
use super::limits::Limits;
use super::module::Module;
use super::origin::Origin;
use super::reply::{Progress, Reply};
use super::string::Arg;
use super::{OK, acl, c_string, cluster, command_docs, info};
use crate::protocol::{Argument, ErrorReply, Outcome, contain_panic};

const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";

const NO_ACL_CATEGORIES: &CStr = c"rustbloom's commands are in no ACL category, because this server is \
older than Redis 7.2. A user with -@write can still run BF.ADD, BF.RESET and every other write: deny \
them by name.";

type Entry = unsafe extern "C" fn(*mut RedisModuleCtx, *mut *mut RedisModuleString, c_int) -> c_int;

/// The server does not tell a handler which command it is, so each row needs an entry point of its
/// own. [`commands`] makes a type for each, and the entry point is generic over that.
pub(crate) trait Row {
    const COMMAND: &'static Command;
}

pub(crate) struct Registration {
    command: &'static Command,
    entry: Entry,
}

impl Registration {
    pub(crate) const fn of<R: Row>() -> Self {
        Self { command: R::COMMAND, entry: enter::<R> }
    }
}

/// A family's table, from any number of [`Command`]s.
macro_rules! commands {
    ($($command:expr,)*) => {
        &[$({
            struct ThisRow;
            impl $crate::server::host::Row for ThisRow {
                const COMMAND: &'static $crate::server::host::Command = &$command;
            }
            $crate::server::host::Registration::of::<ThisRow>()
        }),*]
    };
}
pub(crate) use commands;

impl Module {
    pub(crate) fn warn_of_acls(&self) {
        // SAFETY: only tests the pointer, which Redis 7.2 brought.
        if unsafe { optional_api!(RedisModule_SetCommandACLCategories) }.is_none() {
            self.warn(NO_ACL_CATEGORIES);
        }
    }

    /// Registers a family's commands under its ACL category. If two rows have the same name, the
    /// first is used.
    pub(super) fn add_commands(
        &self,
        category: &str,
        tables: &[&[Registration]],
    ) -> Result<(), String> {
        // SAFETY: the module is loading, and the server copies the name.
        let has_category = unsafe {
            optional_api!(RedisModule_AddACLCategory)
                .is_some_and(|add| add(self.ctx, c_string(category).as_ptr()) == OK)
        };
        let category = if has_category { category } else { "" };
        let mut names = HashSet::new();
        let rows = tables.iter().copied().flatten();
        rows.filter(|row| names.insert(row.command.name().to_lowercase())).try_for_each(|row| {
            self.add_command(row, category)
                .ok_or_else(|| format!("Cannot register the command {}", row.command.name()))
        })
    }

    fn add_command(
        &self,
        &Registration { command, entry }: &Registration,
        category: &str,
    ) -> Option<()> {
        let name = c_string(&command.name());
        let entry = Some(entry);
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

unsafe extern "C" fn enter<R: Row>(
    ctx: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the context and the arguments outlive this call.
    unsafe { run(R::COMMAND, Ctx::new(ctx), Arg::slice(argv, argc)) };
    OK
}

/// Inlined into each row's entry point, where the tests of the row fold away.
#[inline(always)]
fn run(command: &Command, ctx: Ctx<'_>, args: &[Arg]) {
    // SAFETY: the context is this call's.
    if command.has_sources && unsafe { api!(RedisModule_IsKeysPositionRequest)(ctx.raw()) } != 0 {
        return list_keys(ctx, args);
    }
    let progress = Progress::default();
    if let Err(refusal) = answer(command, ctx, args, &progress) {
        Reply { ctx, progress: &progress }.refuse(&refusal);
    }
    if let Some(refusal) = progress.first_refusal.get() {
        report_if_replayed(command, ctx, args, refusal);
    }
}

#[cold]
#[inline(never)]
fn report_if_replayed(command: &Command, ctx: Ctx<'_>, args: &[Arg], refusal: &ErrorReply) {
    if Origin::Command(ctx).must_obey() {
        let cause = match refusal {
            ErrorReply::Arity => "wrong number of arguments",
            ErrorReply::Text(text) => text,
        };
        info::report_refused_replay(
            &command.name().to_uppercase(),
            args.get(1).map(Arg::as_ref),
            cause,
        );
    }
}

#[inline(always)]
fn answer(command: &Command, ctx: Ctx<'_>, args: &[Arg], progress: &Progress) -> Outcome {
    let words = args.len() as c_int;
    if words < command.arity.abs() || (command.arity > 0 && words > command.arity) {
        return Err(ErrorReply::Arity);
    }
    if command.has_sources && !Origin::Command(ctx).must_obey() {
        check_sources(ctx, args)?;
    }
    let budget = Limits::new(Origin::Command(ctx));
    contain_panic(&progress.committed, || {
        (command.handler)(&mut Call::new(ctx, args, &budget, progress))
    })
}

/// Checks the slots and the ACLs of a command with counted keys, as far as the server has not.
fn check_sources(ctx: Ctx<'_>, args: &[Arg]) -> Outcome {
    if cluster::crosses_slots(ctx, &args[1], sources(args)) {
        return Err(CROSS_SLOT.into());
    }
    match args[2].within(1..=args.len() - 3) {
        Some(_) => Ok(()),
        None => acl::check_destination(ctx, &args[1]),
    }
}

/// The source keys, which start at argument 3. If argument 2 is not a valid count, the command
/// will fail, and this gives either no keys or all the remaining words.
fn sources(args: &[Arg]) -> &[Arg] {
    let count = args.get(2).and_then(|count| count.within(0..=args.len())).unwrap_or(0);
    args.get(3..args.len().min(3 + count)).unwrap_or_default()
}

/// Answers which arguments are keys. Redis 6.2 asks without having checked the arity.
fn list_keys(ctx: Ctx<'_>, args: &[Arg]) {
    let sources = sources(args).len();
    let positions =
        std::iter::once((1, WRITE_KEY)).chain((3..3 + sources).map(|at| (at, READ_KEY)));
    for (at, flags) in positions.filter(|&(at, _)| at < args.len()) {
        // SAFETY: the context is this request's, and the position is within the command.
        unsafe {
            match optional_api!(RedisModule_KeyAtPosWithFlags) {
                Some(key_at) => key_at(ctx.raw(), at as c_int, flags as c_int),
                None => api!(RedisModule_KeyAtPos)(ctx.raw(), at as c_int),
            }
        }
    }
}
