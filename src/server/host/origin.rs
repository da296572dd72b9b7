//! Who asks for a write: a client, or a stream that must be obeyed since refusing would lose data.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use redis_module::raw::{
    REDISMODULE_CTX_FLAGS_ASYNC_LOADING as ASYNC_LOADING, REDISMODULE_CTX_FLAGS_LOADING as LOADING,
    REDISMODULE_CTX_FLAGS_LUA as LUA, REDISMODULE_CTX_FLAGS_REPLICATED as REPLICATED,
    REDISMODULE_CTX_FLAGS_SLAVE as REPLICA, RedisModuleCtx,
};

use super::context::{Ctx, server_flags};
use super::{Arg, cluster, function_named, is_redis_6};

type MustObeyClient = unsafe extern "C" fn(*mut RedisModuleCtx) -> c_int;

/// Valkey's own test, which also covers a slot migration.
static MUST_OBEY_CLIENT: LazyLock<Option<MustObeyClient>> = LazyLock::new(|| {
    let function = function_named(c"ValkeyModule_MustObeyClient")?;
    // SAFETY: Valkey's function has this signature.
    Some(unsafe { std::mem::transmute::<*mut c_void, MustObeyClient>(function) })
});

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Command(Ctx<'a>),
    /// `RESTORE`, `COPY` or a load. Of these the server tells at most the key's name.
    Callback(Option<&'a Arg>),
}

impl Origin<'_> {
    /// The work comes from the primary, the server's own files or an atomic slot migration.
    pub(super) fn must_obey(self) -> bool {
        match self {
            Self::Command(ctx) => must_obey_command(ctx, ctx.flags()),
            Self::Callback(key) => {
                server_flags() & (LOADING | ASYNC_LOADING | REPLICA) != 0
                    || key.is_some_and(cluster::is_importing)
            }
        }
    }
}

/// `flags` are the context's.
#[inline]
pub(super) fn must_obey_command(ctx: Ctx<'_>, flags: u32) -> bool {
    // Redis 6.2 may replicate a script whole, and then does not flag the script's commands as
    // replicated.
    let is_primarys_script = flags & (LUA | REPLICA) == LUA | REPLICA && is_redis_6();
    // SAFETY: the context is the running command's.
    let by_valkey = MUST_OBEY_CLIENT.is_some_and(|it| unsafe { it(ctx.raw()) } != 0);
    flags & (REPLICATED | LOADING) != 0 || is_primarys_script || by_valkey
}

/// Is this a script that Redis 6.2 will replicate whole, in place of the commands that we
/// replicate?
///
/// A script that calls `redis.replicate_commands()` is replicated by its effects. A module cannot
/// see that call, so this returns true for such a script too.
pub(super) fn is_in_verbatim_script(ctx: Ctx<'_>) -> bool {
    if !is_redis_6() || ctx.flags() & LUA == 0 || Origin::Command(ctx).must_obey() {
        return false;
    }
    // SAFETY: each `c` takes a C string. The reply is null if `CONFIG` was renamed, and else is
    // freed after its last use.
    unsafe {
        let get = c"GET".as_ptr();
        let name = c"lua-replicate-commands".as_ptr();
        let reply =
            api!(RedisModule_Call)(ctx.raw(), c"CONFIG".as_ptr(), c"cc".as_ptr(), get, name);
        if reply.is_null() {
            return false;
        }
        let mut len = 0;
        let text = api!(RedisModule_CallReplyProto)(reply, &mut len);
        let is_off = std::slice::from_raw_parts(text.cast::<u8>(), len).ends_with(b"\r\nno\r\n");
        api!(RedisModule_FreeCallReply)(reply);
        is_off
    }
}
