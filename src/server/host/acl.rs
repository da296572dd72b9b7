//! The one check of key permissions that the server leaves to us.

use redis_module::raw;

use super::context::Ctx;
use super::{Arg, OK};
use crate::protocol::{ErrorReply, Outcome};

/// Refuses a `MERGE` with a wrong count unless its user may access the destination.
///
/// Key specs find no key in such a command, so the server has checked none. The command will fail, but
/// RedisBloom's errors show whether the destination exists.
#[cold]
pub(super) fn check_destination(ctx: Ctx<'_>, key: &Arg) -> Outcome {
    // SAFETY: the context is the running command's. The name is null for a script, whose client has
    // no entry. The name and the user are freed once, after their last use.
    unsafe {
        // Redis 6.2 has no key specs, and has asked the command for its keys.
        let Some(check) = optional_api!(RedisModule_ACLCheckKeyPermissions) else { return Ok(()) };
        let client = api!(RedisModule_GetClientId)(ctx.raw());
        let name = api!(RedisModule_GetClientUserNameById)(ctx.raw(), client);
        if name.is_null() {
            return Err(ErrorReply::Arity);
        }
        let user = api!(RedisModule_GetModuleUserFromUserName)(name);
        api!(RedisModule_FreeString)(ctx.raw(), name);
        if user.is_null() {
            return Err(ErrorReply::Arity);
        }
        let status = check(user, key.raw(), raw::REDISMODULE_CMD_KEY_UPDATE as _);
        api!(RedisModule_FreeModuleUser)(user);
        if status == OK { Ok(()) } else { Err("NOPERM No permissions to access a key".into()) }
    }
}
