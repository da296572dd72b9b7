//! What a panic in a command does to the server.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Outcome;

const INTERNAL_ERROR: &str = "ERR internal error in rustbloom; see the server's output";

/// Runs a handler. A panic becomes an error reply, unless the handler has set `committed`: a
/// half-changed value would part from its replicas, and half an array would hang the client.
#[inline]
pub(crate) fn contain_panic(committed: &Cell<bool>, handler: impl FnOnce() -> Outcome) -> Outcome {
    match catch_unwind(AssertUnwindSafe(handler)) {
        Ok(outcome) => outcome,
        Err(_) if committed.get() => std::process::abort(),
        Err(_) => Err(INTERNAL_ERROR.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    const SIGABRT: i32 = 6;

    #[test]
    fn before_a_commit_it_is_an_error() {
        assert_eq!(contain_panic(&Cell::new(false), || panic!()), Err(INTERNAL_ERROR.into()));
    }

    /// Runs itself again, in a process that may die.
    #[test]
    fn after_a_commit_it_aborts() {
        if std::env::var_os("MAY_ABORT").is_some() {
            let committed = Cell::new(false);
            return drop(contain_panic(&committed, || {
                committed.set(true);
                panic!()
            }));
        }
        // Under an emulator, that has to start it.
        let runner = std::env::var_os("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER");
        let mut words = runner.into_iter().chain([std::env::current_exe().unwrap().into()]);
        let mut child = std::process::Command::new(words.next().unwrap());
        child
            .args(words)
            .arg("after_a_commit_it_aborts")
            .env("MAY_ABORT", "1")
            .current_dir(std::env::temp_dir());
        assert_eq!(child.output().unwrap().status.signal(), Some(SIGABRT));
    }
}
