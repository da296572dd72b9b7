//! Open keys. A writable key borrows [`Keys`] exclusively, so no second reference to its value can
//! exist.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null_mut;

use redis_module::raw::{self, RedisModuleKey};

use super::admission::Admitted;
use super::clock::now_ms;
use super::context::Ctx;
use super::dumps::OpenDump;
use super::limits::Limits;
use super::module::without_signal;
use super::registry::{Counted, Entry, Value};
use super::string::Arg;
use crate::protocol::{ErrorReply, Outcome, WRONG_TYPE, sets};
use crate::storage::{Contents, Layout};

const READ: c_int = raw::REDISMODULE_READ as _;
const WRITE: c_int = raw::REDISMODULE_WRITE as _;

/// Our events are in two classes of `notify-keyspace-events`: generic, as valkey-bloom's are, and
/// module.
const EVENT_CLASSES: c_int = raw::REDISMODULE_NOTIFY_GENERIC | raw::REDISMODULE_NOTIFY_MODULE;

pub(crate) struct Keys<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) args: &'a [Arg],
    pub(super) limits: &'a Limits<'a>,
    pub(super) committed: &'a Cell<bool>,
}

impl Keys<'_> {
    /// The key that argument `index` names. Several may be open at once.
    pub(crate) fn read<T: Value>(&self, index: usize) -> Outcome<Key<'_, T, ReadOnly>> {
        self.open(index).of_this_type()
    }

    /// Opens the first key for a lookup, with [`Key::filter`].
    pub(crate) fn look_up<T: Value>(&self) -> Key<'_, T, ReadOnly> {
        self.open(1)
    }

    /// The first key. Whoever changes it must call [`Key::commit`].
    #[inline(always)]
    pub(crate) fn write<T: Value>(&mut self) -> Outcome<Key<'_, T>> {
        self.committed.set(true);
        let mut key = self.open(1).of_this_type()?;
        key.counted = key.count();
        Ok(key)
    }

    /// The first key, if it holds no value of any type.
    pub(crate) fn vacant<T: Value>(&mut self) -> Option<Key<'_, T>> {
        self.write().ok().filter(|key| !key.exists())
    }

    /// The keys that these arguments name, each of which must exist.
    pub(crate) fn sources<T: Value>(
        &self,
        indexes: Range<usize>,
    ) -> Outcome<Vec<Key<'_, T, ReadOnly>>> {
        let open = |index| Some(self.read(index)?).filter(Key::exists).ok_or(T::MISSING.into());
        indexes.map(open).collect()
    }

    #[inline(always)]
    fn open<T: Value, Access: Mode>(&self, index: usize) -> Key<'_, T, Access> {
        let ctx = self.ctx;
        let name = &self.args[index];
        let mode = if Access::IS_WRITABLE { READ | WRITE } else { READ };
        // SAFETY: the context is the running command's. A missing key opened for reading is null,
        // which these calls allow. A value under one of `T`'s types is always an `Entry<T>`.
        unsafe {
            let handle = api!(RedisModule_OpenKey)(ctx.raw(), name.raw(), mode);
            let entry = match T::registry().owns(api!(RedisModule_ModuleTypeGetType)(handle)) {
                true => api!(RedisModule_ModuleTypeGetValue)(handle).cast(),
                false => null_mut(),
            };
            Key {
                ctx,
                name,
                limits: self.limits,
                handle,
                entry,
                created: None,
                counted: None,
                access: PhantomData,
            }
        }
    }
}

pub(crate) struct ReadOnly;
pub(crate) struct Writable;

pub(crate) trait Mode {
    const IS_WRITABLE: bool;
}

impl Mode for ReadOnly {
    const IS_WRITABLE: bool = false;
}

impl Mode for Writable {
    const IS_WRITABLE: bool = true;
}

/// A key that is missing or holds a `T`.
pub(crate) struct Key<'a, T: Value, Access: Mode = Writable> {
    ctx: Ctx<'a>,
    name: &'a Arg,
    limits: &'a Limits<'a>,
    handle: *mut RedisModuleKey,
    entry: *mut Entry<T>,
    /// The keyspace event for a creation that has not been announced yet.
    created: Option<&'static CStr>,
    /// What the totals hold for this value. Set only for a key that is open for writing.
    counted: Option<Counted>,
    access: PhantomData<Access>,
}

/// A half-loaded value answers no question, because "absent" could be wrong.
#[cold]
fn still_loading<T: Value>(contents: &Contents<T>) -> ErrorReply {
    let progress = contents.progress();
    format!("ERR the filter is still loading: it has {progress}; send the remaining chunks or delete the key").into()
}

impl<T: Value, Access: Mode> Key<'_, T, Access> {
    pub(crate) fn exists(&self) -> bool {
        !self.entry.is_null()
    }

    /// The value, if there is one.
    #[inline]
    pub(crate) fn get(&self) -> Outcome<Option<&T>> {
        match self.contents() {
            None => Ok(None),
            Some(Contents::Complete(value)) => Ok(Some(value)),
            Some(partial) => Err(still_loading(partial)),
        }
    }

    /// The filter that answers a lookup. A key of another type has none, unless it stands for a set
    /// of shards, of which "absent" could be wrong.
    #[inline(always)]
    pub(crate) fn filter(&self) -> Outcome<Option<&T>> {
        if !self.exists() && !self.handle.is_null() && self.is_sharded_set() {
            return Err(sets::IS_SHARDED.into());
        }
        self.get()
    }

    /// The value, which must be there.
    #[inline]
    pub(crate) fn value(&self) -> Outcome<&T> {
        self.get()?.ok_or_else(|| T::MISSING.into())
    }

    #[inline]
    pub(super) fn contents(&self) -> Option<&Contents<T>> {
        // SAFETY: the server keeps the value while the key is open.
        self.exists().then(|| unsafe { &(*self.entry).contents })
    }

    #[inline(always)]
    fn count(&self) -> Option<Counted> {
        // SAFETY: as in `contents`.
        unsafe { self.entry.as_ref() }.map(Entry::counted)
    }

    #[inline(always)]
    fn of_this_type(self) -> Outcome<Self> {
        if self.exists() { Ok(self) } else { self.if_empty() }
    }

    #[inline(never)]
    fn if_empty(self) -> Outcome<Self> {
        // SAFETY: the handle is open or null.
        let key_type = unsafe { api!(RedisModule_KeyType)(self.handle) };
        if key_type == raw::REDISMODULE_KEYTYPE_EMPTY as c_int {
            return Ok(self);
        }
        Err(if T::IS_FILTER && self.is_sharded_set() { sets::IS_SHARDED } else { WRONG_TYPE }
            .into())
    }

    #[cold]
    fn is_sharded_set(&self) -> bool {
        // SAFETY: the handle is open. A string's bytes stay where they are while its key is open.
        unsafe {
            // The server would re-encode a short string to show its bytes, so the length comes first.
            if api!(RedisModule_KeyType)(self.handle) != raw::REDISMODULE_KEYTYPE_STRING as c_int
                || !sets::DESCRIPTION_BYTES.contains(&api!(RedisModule_ValueLength)(self.handle))
            {
                return false;
            }
            let mut len = 0;
            let start = api!(RedisModule_StringDMA)(self.handle, &mut len, READ);
            !start.is_null()
                && sets::describes_shards(std::slice::from_raw_parts(start.cast(), len))
        }
    }

    /// Closes the key. If there are events, tells `WATCH`, client caches and the
    /// subscribers of keyspace events.
    #[inline(always)]
    fn close(&mut self, events: [Option<&CStr>; 2]) {
        let ctx = self.ctx;
        let name = self.name.raw();
        let is_changed = events.iter().any(Option::is_some);
        // SAFETY: a changed key is the only one open. It is closed, once, before the events go out,
        // because another module may answer an event by changing it.
        unsafe {
            // Even a refused write may have changed a value's encoding.
            if let Some(counted) = self.counted {
                (*self.entry).recount(counted);
            }
            let close = || api!(RedisModule_CloseKey)(self.handle);
            if Access::IS_WRITABLE && !is_changed {
                without_signal(ctx, close);
            } else {
                close();
                for event in events.into_iter().flatten() {
                    api!(RedisModule_NotifyKeyspaceEvent)(
                        ctx.raw(),
                        EVENT_CLASSES,
                        event.as_ptr(),
                        name,
                    );
                }
            }
        }
    }
}

impl<T: Value> Key<'_, T, ReadOnly> {
    /// The calling client's dump of this key, if the key exists.
    pub(crate) fn open_dump(&self) -> Option<OpenDump> {
        self.contents()?;
        // SAFETY: the context is the running command's.
        unsafe {
            let mut hasher = DefaultHasher::new();
            (api!(RedisModule_GetSelectedDb)(self.ctx.raw()), self.name.as_ref()).hash(&mut hasher);
            let client = api!(RedisModule_GetClientId)(self.ctx.raw());
            Some(OpenDump { client, key: hasher.finish(), value: self.entry.addr() })
        }
    }
}

impl<T: Value> Key<'_, T> {
    #[inline]
    pub(crate) fn value_mut(&mut self) -> Outcome<&mut T> {
        match self.contents_mut().ok_or(T::MISSING)? {
            Contents::Complete(value) => Ok(value),
            partial => Err(still_loading(partial)),
        }
    }

    #[inline]
    pub(crate) fn contents_mut(&mut self) -> Option<&mut Contents<T>> {
        // SAFETY: as in `contents`, and no other key is open.
        unsafe { self.entry.as_mut() }.map(|entry| &mut entry.contents)
    }

    /// Stores a new value. `event` goes out when the key is closed, even after an error.
    pub(crate) fn create(&mut self, value: T, event: &'static CStr) -> Outcome {
        self.set(Contents::Complete(value))?;
        self.created = Some(event);
        Ok(())
    }

    /// Creates the key, or replaces its value. An error leaves the key as it was.
    pub(crate) fn set(&mut self, contents: Contents<T>) -> Outcome {
        let is_same_type = self.contents().is_some_and(|old| old.layout() == contents.layout());
        let admitted = Admitted::new(contents, self.limits)?;
        // SAFETY: as in `contents_mut`.
        match unsafe { self.entry.as_mut() }.filter(|_| is_same_type) {
            Some(entry) => {
                entry.note_loss();
                entry.contents = admitted.into_contents();
            }
            None => self.set_entry(admitted),
        }
        Ok(())
    }

    /// Follows a chunk that has made a half-loaded value whole.
    pub(crate) fn finish_loading(&mut self) {
        let Some(contents) = self.contents_mut() else { return };
        let admitted = Admitted::again(contents.take());
        // Native chunks may have produced a value in another module's layout, which has another
        // data type.
        match admitted.layout() {
            Layout::Native => *contents = admitted.into_contents(),
            _ => self.set_entry(admitted),
        }
    }

    /// The server gives a key another data type only by deleting it and making it anew. Its expiry
    /// and its count for LFU eviction are carried over.
    #[inline(always)]
    fn set_entry(&mut self, admitted: Admitted<T>) {
        let expiry = self.expires_at_ms();
        let mut frequency = -1;
        // SAFETY: the key is open for writing, and has a value when it is asked for its frequency,
        // which stays -1 under other policies. The server frees the old value and owns the new.
        unsafe {
            if let Some(counted) = self.counted {
                // Freeing the old value takes it off the totals as it stands now.
                (*self.entry).recount(counted);
                api!(RedisModule_GetLFU)(self.handle, &mut frequency);
            }
            self.entry = Box::into_raw(Entry::uncounted(admitted.into_contents()));
            self.counted = Some(Counted::default());
            let data_type = (*self.entry).data_type().handle();
            api!(RedisModule_ModuleTypeSetValue)(self.handle, data_type, self.entry.cast());
            if frequency >= 0 {
                api!(RedisModule_SetLFU)(self.handle, frequency);
            }
        }
        if let Some(at_ms) = expiry {
            self.expire_at_ms(at_ms);
        }
    }

    pub(super) fn expires_at_ms(&self) -> Option<i64> {
        // Redis 8 crashes when it is asked about a missing key.
        self.contents()?;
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

    /// Closes a key that has changed, and announces that.
    #[inline(always)]
    pub(crate) fn commit(self, event: &CStr) {
        let events = [self.created, Some(event)];
        std::mem::ManuallyDrop::new(self).close(events);
    }

    /// As `commit`, but announces a creation after the change, as valkey-bloom does.
    #[inline]
    pub(crate) fn commit_before_creation(self, event: &CStr) {
        let events = [Some(event), self.created];
        std::mem::ManuallyDrop::new(self).close(events);
    }
}

impl<T: Value, Access: Mode> Drop for Key<'_, T, Access> {
    #[inline]
    fn drop(&mut self) {
        self.close([self.created, None]);
    }
}
