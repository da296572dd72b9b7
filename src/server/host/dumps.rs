//! Notices a key that gets another value between two `SCANDUMP` calls.
//!
//! A chunk's stamp comes from the filter's stored bytes. So the stamp cannot tell a filter from a
//! fuller one with the same parameters and first item, such as the next build of a sorted list. The
//! server therefore remembers which value each dump began on.

use std::num::NonZeroU16;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Tells the values that have been dumped apart. It is neither stored nor replicated.
pub(super) type Serial = NonZeroU16;

/// Clients may abandon their dumps, so beyond this many the one that has been idle longest is forgotten.
const DUMPS_MAX: usize = 1024;

/// The dumps that have begun and not ended. The one with the latest call comes last.
static OPEN: Mutex<Vec<OpenDump>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub(crate) struct OpenDump {
    pub(super) client: u64,
    /// A hash of the database and the key's name.
    pub(super) key: u64,
    pub(super) value: Serial,
}

fn open() -> MutexGuard<'static, Vec<OpenDump>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn next_serial() -> Serial {
    static NEXT: AtomicU16 = AtomicU16::new(1);
    Serial::new(NEXT.fetch_add(1, Relaxed)).unwrap_or_else(next_serial)
}

/// After a load every value is a new one, so only the chunks' stamps can tell filters apart.
pub(super) fn forget_all() {
    open().clear();
}

impl OpenDump {
    /// Records a call, and says whether the dump began on another value. Such a dump ends here.
    pub(crate) fn has_lost_its_value(self, is_first_call: bool) -> bool {
        let mut open = open();
        let own = open.iter().position(|it| (it.client, it.key) == (self.client, self.key));
        // With a connection pool, the earlier calls may have come from other clients.
        let earlier = own.or_else(|| open.iter().rposition(|it| it.key == self.key));
        let began_on = earlier.filter(|_| !is_first_call).map(|index| open[index].value);
        if let Some(index) = own {
            open.remove(index);
        }
        if began_on.is_some_and(|value| value != self.value) {
            return true;
        }
        if open.len() == DUMPS_MAX {
            open.remove(0);
        }
        open.push(self);
        false
    }

    /// Follows the last call. Another dump of the value is recorded again by its next call.
    pub(crate) fn end(self) {
        open().retain(|it| (it.key, it.value) != (self.key, self.value));
    }
}
