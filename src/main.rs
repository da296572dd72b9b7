//! The `rustbloom` command.
//!
//! This file must not name the `rustbloom` library. Naming it would link it, and with the feature
//! `module` the command would then get the server's global allocator.

fn main() -> std::process::ExitCode {
    rustbloom_cli::main()
}
