//! The command line. Its help, the man pages and the completions all come from these definitions.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{
    add, build, check, common, completions, count, dedupe, exceptions, filter, info, man, merge,
    plan, pull, push, quantiles, remove, top,
};

/// Bloom filters over the lines of files, on disk or in a Redis server with the rustbloom module.
///
/// An item is a line, unless --column, --field or --json-field picks a part of it. Blank lines are
/// passed over, line ends and a byte order mark belong to no item, UTF-16 with a byte order mark is
/// read as its UTF-8, and without --encoding all other bytes are left alone. gzip, zstd, xz and bzip2 are decompressed.
#[derive(Parser)]
#[command(name = "rustbloom", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// From any two of items, error rate and memory, works out the third
    Plan(plan::Args),
    /// Builds a filter file from lines
    Build(build::Args),
    /// Describes a filter or a sketch, in a file or on a server
    Info(info::Args),
    /// Prints the items that are probably in a filter
    ///
    /// The exit status is 0 if any is, 1 if none is, and 2 on an error.
    Check(check::Args),
    /// Prints the lines that are probably in a filter
    ///
    /// Every line that is in the filter is printed. So, wrongly, are others, at the filter's error
    /// rate. With --invert no line of the filter is printed, and that share of the others is lost.
    Filter(filter::Args),
    /// Prints each line the first time it is seen
    ///
    /// No line is printed twice. A new line may wrongly be taken for a repeat and be lost, at no more
    /// than the error rate. With --state a line is marked as seen only after it has been printed.
    Dedupe(dedupe::Args),
    /// Prints the lines of B that are in A, or the others, exactly
    ///
    /// They keep B's order and its repeats. Neither file need be sorted. Temporary files in TMPDIR
    /// take about 17 bytes a line.
    Common(common::Args),
    /// Prints the number of distinct items, exactly
    ///
    /// That is also the --capacity that a filter of them needs. Temporary files in TMPDIR take about
    /// 17 bytes a line.
    Count(count::Args),
    /// Prints the most frequent lines and their counts, or those with the largest sums, in fixed memory
    ///
    /// Counts are exact while the distinct lines are under 131,072 and 8 MiB, and never too high. On a terminal it draws a bar
    /// chart; elsewhere each line is a count, a tab and the item.
    Top(top::Args),
    /// Prints quantiles of numbers, in fixed memory
    ///
    /// Each is within about 0.1% in rank, and finer near the ends. On a terminal it adds a histogram;
    /// elsewhere each line is a name, a tab and the value.
    Quantiles(quantiles::Args),
    /// Adds lines to a filter file or a server key, which is created if it is missing
    Add(add::Args),
    /// Makes lines exceptions of a Bloom filter, or removes them from a cuckoo filter
    ///
    /// An exception is exact, and lasts until its item is added again. From a cuckoo filter, remove
    /// only what was added: any other item may be a false positive, and removing that takes away an
    /// item that belongs there. So nothing is removed unless every item is found. Each distinct line
    /// is removed once.
    Remove(remove::Args),
    /// Prints the exceptions of a Bloom filter
    Exceptions(exceptions::Args),
    /// Writes the union or the intersection of Bloom filters, or the merge of sketches
    ///
    /// Filters must have been built with the same options, and with a --capacity that holds the result.
    /// With --server all names are keys, which may lie on different nodes of a cluster.
    Merge(merge::Args),
    /// Replaces a server key with a filter or sketch file, in one step
    Push(push::Args),
    /// Writes a server key to a file
    Pull(pull::Args),
    /// Prints the script that completes this command in a shell
    Completions(completions::Args),
    /// Writes the man pages
    Man(man::Args),
}

impl Command {
    pub fn error_status(&self) -> ExitCode {
        // As with `grep`, `check` exits with 1 for "no match", so its errors need another status.
        ExitCode::from(if matches!(self, Self::Check(_)) { 2 } else { 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn the_definitions_pass_the_checks_of_clap() {
        Cli::command().debug_assert();
    }
}
