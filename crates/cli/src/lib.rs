//! The `rustbloom` command.

mod amounts;
mod cli;
mod commands;
mod exact;
mod frequent;
mod input;
mod interrupt;
mod normalization;
mod output;
mod targets;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

const USAGE_STATUS: u8 = 2;

fn main() -> ExitCode {
    let command = match cli::Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(usage) if usage.use_stderr() => {
            output::report(&usage.to_string());
            return ExitCode::from(USAGE_STATUS);
        }
        Err(help) => help.exit(),
    };
    let error_status = command.error_status();
    let outcome = commands::run(command);
    interrupt::checkpoint();
    match outcome {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&format!("rustbloom: {error:#}\n"));
            error_status
        }
    }
}

/// Whoever reads our output has seen enough, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<output::OutputError>()
        && error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
}
