//! Standard output, and progress on standard error.

use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Marks an error as one of writing to standard output.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output")]
pub struct OutputError;

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush()).context(OutputError)
}

pub fn print_lines<'a>(buffer: &mut Vec<u8>, lines: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    buffer.clear();
    for line in lines {
        buffer.extend_from_slice(line);
        buffer.push(b'\n');
    }
    print(buffer)
}

/// Draws on stderr, and only if that is a terminal.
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
