//! Writes results to standard output.

use std::io::{self, Write};

use anyhow::{Context, Result};

/// Marks an error as a failed write to standard output, so that `main` can recognize a closed pipe.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output")]
pub struct OutputError;

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush()).context(OutputError)
}
