//! Notices a key that gets another value between two `SCANDUMP` calls.
//!
//! A chunk's stamp comes from the filter's stored bytes. So the stamp cannot tell a filter from a
//! fuller one with the same parameters and first item, such as the next build of a sorted list. The
//! server therefore remembers which value each dump began on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Stands for the address of a value that has been replaced or freed.
const LOST: usize = 0;

/// Clients may abandon their dumps, so beyond this many the one that has been idle longest is forgotten.
const DUMPS_MAX: usize = 1024;

/// The dumps that have begun and not ended. The one with the latest call comes last.
static OPEN: Mutex<Vec<OpenDump>> = Mutex::new(Vec::new());
/// False only while none of them has a value, which spares most frees the lock.
static MAY_BE_OPEN: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(crate) struct OpenDump {
    pub(super) client: u64,
    /// A hash of the database and the key's name.
    pub(super) key: u64,
    /// The address of the key's entry. A serial number would make every key larger.
    pub(super) value: usize,
}

fn open() -> MutexGuard<'static, Vec<OpenDump>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Follows defragmentation's move of an entry.
#[inline]
pub(super) fn note_move(from: usize, to: usize) {
    if MAY_BE_OPEN.load(Relaxed) {
        let mut open = open();
        open.iter_mut().filter(|dump| dump.value == from).for_each(|dump| dump.value = to);
        MAY_BE_OPEN.store(open.iter().any(|dump| dump.value != LOST), Relaxed);
    }
}

/// Comes before an entry gets other contents, or is freed on any thread.
#[inline]
pub(super) fn note_loss(entry: usize) {
    note_move(entry, LOST);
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
        MAY_BE_OPEN.store(true, Relaxed);
        false
    }

    /// Follows the last call. Another dump of the value is recorded again by its next call.
    pub(crate) fn end(self) {
        open().retain(|it| (it.key, it.value) != (self.key, self.value));
    }
}
