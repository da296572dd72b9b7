//! Cleans up after Ctrl-C, `kill` and a hang-up.
//!
//! The main thread may be blocked on a pipe, so a thread of its own takes the signal. It waits for
//! any [`uninterrupted`] step, runs the pending [`Cleanup`]s, and lets the signal end the process.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

type Action = Box<dyn FnOnce() + Send>;

/// In the order of their creation.
static PENDING: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());
/// Set by the signal handler itself, so that the main thread cannot outrun it.
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Held during an uninterrupted step, and by the signal's thread until the end.
static STEP: Mutex<()> = Mutex::new(());

thread_local! {
    static HOLDS_STEP: Cell<bool> = const { Cell::new(false) };
}

pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Never returns once a signal has come, except within an uninterrupted step.
pub fn checkpoint() {
    while IS_INTERRUPTED.load(Ordering::SeqCst) && !HOLDS_STEP.get() {
        thread::park();
    }
}

/// Runs the whole of `step`, or none of it if a signal has come. Steps may nest.
pub fn uninterrupted<T>(step: impl FnOnce() -> T) -> T {
    static WATCHING: Once = Once::new();
    if HOLDS_STEP.get() {
        return step();
    }
    WATCHING.call_once(|| {
        if let Err(error) = watch_signals() {
            crate::output::warn(format!("an interruption will not be cleaned up: {error}"));
        }
    });
    checkpoint();
    let _step = lock(&STEP);
    HOLDS_STEP.set(true);
    let result = step();
    HOLDS_STEP.set(false);
    result
}

fn watch_signals() -> io::Result<()> {
    // Only Linux tells. Elsewhere, outliving a hang-up under `nohup` matters more than cleaning up.
    let ignored = ignored_signals().unwrap_or(1 << (SIGHUP - 1));
    let watched = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|it| ignored >> (it - 1) & 1 == 0);
    let mut signals = Signals::new(watched.clone())?;
    thread::Builder::new().spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let _step = lock(&STEP);
        HOLDS_STEP.set(true);
        let newest = || lock(&PENDING).pop_last();
        std::iter::from_fn(newest).for_each(|(_, action)| action());
        _ = signal_hook::low_level::emulate_default_handler(signal);
    })?;
    for signal in watched {
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED))?;
    }
    Ok(())
}

/// A mask of the signals that `nohup` or a shell told us to ignore. A handler would undo that.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// An action that runs once: when this is dropped, or on a signal.
#[must_use]
pub struct Cleanup(u64);

impl Cleanup {
    pub fn new(action: impl FnOnce() + Send + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        uninterrupted(|| lock(&PENDING).insert(id, Box::new(action)));
        Self(id)
    }

    pub fn cancel(self) {
        uninterrupted(|| self.take());
    }

    fn take(&self) -> Option<Action> {
        lock(&PENDING).remove(&self.0)
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        uninterrupted(|| self.take().map(|action| action()));
    }
}
