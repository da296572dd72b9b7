//! The `rustbloom` command.

mod amounts;
mod cli;
mod commands;
mod input;
mod output;
mod targets;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let (message, code) = match cli::Cli::try_parse().map(|cli| commands::run(cli.command)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) if is_closed_pipe(&error) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (format!("rustbloom: {error:#}\n"), 1),
        Err(usage) if usage.use_stderr() => (usage.to_string(), 2),
        Err(help) => help.exit(),
    };
    _ = std::io::stderr().write_all(without_passwords(&message).as_bytes());
    ExitCode::from(code)
}

/// Whoever reads our output has seen enough, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<output::OutputError>()
        && error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
}

/// A URL that was typed in the wrong place may be quoted in any message.
fn without_passwords(message: &str) -> String {
    let hide =
        |line: &str| match line.split_once("://").map(|(head, url)| (head, url.rsplit_once('@'))) {
            Some((head, Some((_, host)))) => format!("{head}://***@{host}"),
            _ => line.to_owned(),
        };
    message.split_inclusive('\n').map(hide).collect()
}
