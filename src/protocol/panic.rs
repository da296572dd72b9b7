//! What a panic in a command does to the server.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Outcome;

const INTERNAL_ERROR: &str = "ERR internal error in rustbloom; see the server's output";

/// Runs a handler. A panic becomes an error reply, unless the handler has set `committed`. Then the
/// process aborts, because a half-changed value would differ from its replicas, and half an array
/// reply would hang the client.
#[inline(always)]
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

    /// The test runs itself again in a child process, which is expected to abort.
    #[test]
    fn after_a_commit_it_aborts() {
        if std::env::var_os("MAY_ABORT").is_some() {
            let committed = Cell::new(false);
            return drop(contain_panic(&committed, || {
                committed.set(true);
                panic!()
            }));
        }
        // Under an emulator, the emulator has to start the child.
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
