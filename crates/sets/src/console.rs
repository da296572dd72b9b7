//! Errors, warnings and progress bars, all on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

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
    // On a terminal, first erase any progress bar from the current line.
    let erase_line = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    report(&format!("{erase_line}rustbloom: {message}\n"));
}

/// Creates a progress bar. It is drawn on standard error, and only if that is a terminal.
pub fn progress(activity: &'static str, total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}",
        ),
        None => (ProgressBar::no_length(), "{msg} {decimal_bytes} {decimal_bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}
