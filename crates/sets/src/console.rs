//! The command's errors and warnings, on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// Until this is called, the crate is part of a user's program. It then prints nothing, and leaves
/// the program's signals alone.
pub fn act_as_command() {
    IS_COMMAND.store(true, Relaxed);
}

pub(crate) fn is_command() -> bool {
    IS_COMMAND.load(Relaxed)
}

/// Writes to standard error, hiding the password of any URL in the message. A URL that was typed in
/// the wrong place would otherwise be echoed in the error.
pub fn report(message: &str) {
    let hide =
        |line: &str| match line.split_once("://").map(|(head, url)| (head, url.rsplit_once('@'))) {
            Some((head, Some((_, host)))) => format!("{head}://***@{host}"),
            _ => line.to_owned(),
        };
    let message: String = message.split_inclusive('\n').map(hide).collect();
    _ = io::stderr().write_all(message.as_bytes());
}

pub fn warn(message: impl Display) {
    tell(format_args!("warning: {message}"));
}

/// Prints a message only if standard error is a terminal, so that it stays out of scripts and logs.
pub fn remark(message: impl Display) {
    if io::stderr().is_terminal() {
        tell(message);
    }
}

fn tell(message: impl Display) {
    if !is_command() {
        return;
    }
    // On a terminal, first erase any progress bar from the current line.
    let erase_line = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    report(&format!("{erase_line}rustbloom: {message}\n"));
}
