//! The `rustbloom` command.

mod amounts;
mod blocklist;
mod cli;
mod commands;
mod exact;
mod frequent;
mod input;
mod normalization;
mod output;
mod sentinel_url;
mod server_options;
mod sizing;
mod target;

use std::process::ExitCode;

use clap::Parser;
use rustbloom_core::base::region;
use rustbloom_sets::{console, interrupt};

const USAGE_STATUS: u8 = 2;

/// Runs the subcommand on the command line, and returns the exit status.
pub fn main() -> ExitCode {
    console::act_as_command();
    let command = match cli::Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(usage) if usage.use_stderr() => {
            console::report(&usage.to_string());
            return ExitCode::from(USAGE_STATUS);
        }
        Err(help) => help.exit(),
    };
    region::use_huge_pages();
    let error_status = command.error_status();
    let outcome = commands::run(command);
    interrupt::checkpoint();
    match outcome {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            console::report(&format!("rustbloom: {error:#}\n"));
            error_status
        }
    }
}
