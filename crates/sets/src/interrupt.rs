//! Cleans up after Ctrl-C, `kill` and a hang-up.
//!
//! The main thread may be blocked on a pipe, so a dedicated thread handles the signal. That thread
//! waits for any [`uninterrupted`] step to finish, runs the pending [`Cleanup`]s, and then lets the
//! signal end the process.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::console::{is_command, warn};

type Action = Box<dyn FnOnce() + Send>;

/// The cleanups that have not run yet, in the order of their creation.
static PENDING: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());
/// Set by the signal handler itself. The signal thread may wake up late, and the main thread must
/// not start another step meanwhile.
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Held during each uninterrupted step. After a signal, the signal thread holds it until the
/// process ends.
static STEP: Mutex<()> = Mutex::new(());

thread_local! {
    static HOLDS_STEP: Cell<bool> = const { Cell::new(false) };
}

pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Blocks forever if a signal has arrived, so that the signal thread can end the process. Inside an
/// uninterrupted step it always returns.
pub fn checkpoint() {
    while IS_INTERRUPTED.load(Ordering::SeqCst) && !HOLDS_STEP.get() {
        thread::park();
    }
}

/// Runs `step` to its end even if a signal arrives meanwhile. If a signal has already arrived,
/// `step` never starts. Steps may nest.
pub fn uninterrupted<T>(step: impl FnOnce() -> T) -> T {
    static WATCHING: Once = Once::new();
    if HOLDS_STEP.get() || !is_command() {
        return step();
    }
    WATCHING.call_once(|| {
        if let Err(error) = watch_signals() {
            warn(format!("an interruption will not be cleaned up: {error}"));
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
    // Only Linux reports which signals are ignored. Elsewhere assume that SIGHUP is ignored:
    // surviving a hang-up under `nohup` matters more than cleaning up after one.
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

/// A mask of the signals that `nohup` or a shell has set to be ignored. They must get no handler,
/// because installing one would stop them from being ignored.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// An action that runs once: when this value is dropped, or when a signal ends the process.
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
