//! Writes results to standard output.

use std::io::{self, Write};

use anyhow::{Context, Result};

/// Marks an error as a failed write to standard output, for [`is_closed_pipe`].
#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output")]
struct OutputError;

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush()).context(OutputError)
}

/// True if the program that reads our output has closed the pipe, as `head` does. That is not a
/// failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<OutputError>()
        && error
            .downcast_ref::<io::Error>()
            .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}
