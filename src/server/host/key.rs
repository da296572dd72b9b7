//! Open keys. The borrow of [`Keys`] keeps a value that is being changed from being seen twice.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ops::Range;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleKey};

use super::datatype::{Entry, Value};
use super::{Arg, now_ms};
use crate::protocol::{Outcome, WRONG_TYPE};

const READ: c_int = raw::REDISMODULE_READ as _;
const WRITE: c_int = raw::REDISMODULE_WRITE as _;

/// Either class of `notify-keyspace-events` brings our events: valkey-bloom's, or the modules'.
const EVENT_CLASSES: c_int = raw::REDISMODULE_NOTIFY_GENERIC | raw::REDISMODULE_NOTIFY_MODULE;

pub(crate) struct Keys<'a> {
    pub(super) ctx: *mut RedisModuleCtx,
    pub(super) args: &'a [Arg],
    pub(super) committed: &'a Cell<bool>,
}

impl Keys<'_> {
    /// The key that argument `index` names. Several may be open at once.
    pub(crate) fn read<T: Value>(&self, index: usize) -> Outcome<Key<'_, T, Shared>> {
        self.open(index, READ)
    }

    /// The first key. Whoever changes it must call [`Key::changed`].
    pub(crate) fn write<T: Value>(&mut self) -> Outcome<Key<'_, T>> {
        self.committed.set(true);
        self.open(1, READ | WRITE)
    }

    /// The first key, if it holds no value of any type.
    pub(crate) fn vacant<T: Value>(&mut self) -> Option<Key<'_, T>> {
        self.write().ok().filter(|key| key.value().is_none())
    }

    /// The keys that these arguments name, each of which must exist.
    pub(crate) fn sources<T: Value>(
        &self,
        indexes: Range<usize>,
        if_missing: &'static str,
    ) -> Outcome<Vec<Key<'_, T, Shared>>> {
        let open = |index| {
            let key = self.read(index)?;
            if key.value().is_some() { Ok(key) } else { Err(if_missing.into()) }
        };
        indexes.map(open).collect()
    }

    #[inline]
    fn open<T: Value, Access>(&self, index: usize, mode: c_int) -> Outcome<Key<'_, T, Access>> {
        let name = &self.args[index];
        // SAFETY: the context is the running command's. A missing key opened for reading is null,
        // which these calls allow. A value under one of `T`'s types is always an `Entry<T>`.
        unsafe {
            let handle = api!(RedisModule_OpenKey)(self.ctx, name.raw(), mode);
            let entry = std::ptr::null_mut();
            let mut key = Key { ctx: self.ctx, name, handle, entry, access: PhantomData };
            if T::registry().owns(api!(RedisModule_ModuleTypeGetType)(handle)) {
                key.entry = api!(RedisModule_ModuleTypeGetValue)(handle).cast();
            } else if api!(RedisModule_KeyType)(handle) != raw::REDISMODULE_KEYTYPE_EMPTY as c_int {
                return Err(WRONG_TYPE.into());
            }
            Ok(key)
        }
    }
}

pub(crate) struct Shared;
pub(crate) struct Writable;

/// A key that is missing or holds a `T`.
pub(crate) struct Key<'a, T: Value, Access = Writable> {
    ctx: *mut RedisModuleCtx,
    name: &'a Arg,
    handle: *mut RedisModuleKey,
    entry: *mut Entry<T>,
    access: PhantomData<Access>,
}

impl<T: Value, Access> Key<'_, T, Access> {
    pub(crate) fn value(&self) -> Option<&T> {
        // SAFETY: the server keeps the value while the key is open.
        unsafe { self.entry.as_ref() }.map(|entry| &entry.value)
    }
}

impl<T: Value> Key<'_, T> {
    pub(crate) fn value_mut(&mut self) -> Option<&mut T> {
        // SAFETY: as in `value`, and no other key is open.
        unsafe { self.entry.as_mut() }.map(|entry| &mut entry.value)
    }

    /// Creates the key, or replaces its value and keeps its expiry.
    pub(crate) fn set(&mut self, value: T) -> &mut T {
        let expiry = self.expires_at_ms();
        let data_type = T::registry().data_type(value.layout());
        self.entry = Entry::into_raw(value);
        // SAFETY: the key is open for writing. The server frees the old value and owns the new.
        unsafe { api!(RedisModule_ModuleTypeSetValue)(self.handle, data_type, self.entry.cast()) };
        if let Some(at_ms) = expiry {
            self.expire_at_ms(at_ms);
        }
        self.value_mut().expect("the value was just set")
    }

    pub(crate) fn expires_at_ms(&self) -> Option<i64> {
        // Redis 8 crashes when it is asked about a missing key.
        self.value()?;
        let if_set = |time_ms: i64| (time_ms >= 0).then_some(time_ms);
        // SAFETY: the key is open and has a value.
        unsafe {
            match optional_api!(RedisModule_GetAbsExpire) {
                Some(get) => if_set(get(self.handle)),
                None => {
                    if_set(api!(RedisModule_GetExpire)(self.handle)).map(|left| left + now_ms())
                }
            }
        }
    }

    pub(crate) fn expire_at_ms(&mut self, at_ms: i64) {
        // SAFETY: the key is open for writing. A time in the past deletes nothing at once.
        unsafe {
            match optional_api!(RedisModule_SetAbsExpire) {
                Some(set) => set(self.handle, at_ms),
                None => api!(RedisModule_SetExpire)(self.handle, (at_ms - now_ms()).max(0)),
            }
        };
    }

    /// Closes the key and tells `WATCH`, client caches and subscribers of keyspace events.
    pub(crate) fn changed(self, events: &[&CStr]) {
        let (ctx, name) = (self.ctx, self.name.raw());
        // SAFETY: no other key is open. This one is closed before the events go out, because
        // another module may answer an event by changing it.
        unsafe {
            if let Some(entry) = self.entry.as_mut() {
                entry.recount();
            }
            drop(self);
            api!(RedisModule_SignalModifiedKey)(ctx, name);
            for event in events {
                api!(RedisModule_NotifyKeyspaceEvent)(ctx, EVENT_CLASSES, event.as_ptr(), name);
            }
        }
    }
}

impl<T: Value, Access> Drop for Key<'_, T, Access> {
    fn drop(&mut self) {
        // SAFETY: the handle is closed once, and may be null.
        unsafe { api!(RedisModule_CloseKey)(self.handle) };
    }
}
