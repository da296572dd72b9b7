//! The command line, and its help.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand};

use crate::amounts;

const LOCAL_SERVER: &str = "redis://127.0.0.1:6379";

/// Bloom filters over the lines of files, on disk or in a Redis server with the rustbloom module.
///
/// An item is a line. Empty lines are passed over, line ends and a byte order mark belong to no
/// item, UTF-16 with a byte order mark is read as its UTF-8, and all other bytes are left alone.
#[derive(Parser)]
#[command(name = "rustbloom", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// From any two of items, error rate and memory, works out the third
    Plan(Plan),
    /// Builds a filter file from lines
    Build {
        /// The lines; standard input if none is named, or for -
        files: Vec<PathBuf>,
        /// The filter file to write
        #[arg(short, long, value_name = "FILTER")]
        output: PathBuf,
        #[command(flatten)]
        sizing: Sizing,
        #[command(flatten)]
        shards: Shards,
    },
    /// Describes a filter file
    Info {
        /// The filter file
        filter: PathBuf,
    },
    /// Prints the lines that are probably in a filter
    ///
    /// Every line that is in the filter is printed. So, wrongly, are others, at the filter's error
    /// rate. With --invert no line of the filter is printed, and that share of the others is lost.
    Filter {
        #[command(flatten)]
        target: Target,
        /// Print the lines that are certainly not in the filter
        #[arg(long, short = 'v')]
        invert: bool,
    },
    /// Prints each line the first time it is seen
    ///
    /// No line is ever printed twice. A new line may wrongly be taken for a repeat and be lost, at
    /// no more than the error rate.
    Dedupe {
        /// The lines; standard input if none is named, or for -
        files: Vec<PathBuf>,
        /// The share of new lines that may be lost
        #[arg(long, value_name = "RATE", default_value = "0.000001", value_parser = amounts::rate)]
        error: f64,
        /// The distinct lines to expect, which saves memory and time [default: the lines of the files, or 1M for a pipe]
        #[arg(long, value_name = "N", value_parser = amounts::count)]
        capacity: Option<u64>,
    },
    /// Adds lines to a filter file or a server key, which is created if it is missing
    Add {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        sizing: Sizing,
    },
    /// Replaces a server key with a filter file, in one step
    Push {
        /// The filter file to read
        filter: PathBuf,
        #[command(flatten)]
        remote: Remote,
    },
    /// Writes a server key to a filter file
    Pull {
        #[command(flatten)]
        remote: Remote,
        /// The filter file to write
        #[arg(short, long, value_name = "FILTER")]
        output: PathBuf,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("known").args(["items", "error", "memory"]).multiple(true).required(true)))]
pub struct Plan {
    /// How many distinct items, such as 100M
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    pub items: Option<u64>,
    /// The share of absent items that may seem present, such as 0.001 or 0.1%
    #[arg(long, value_name = "RATE", value_parser = amounts::rate)]
    pub error: Option<f64>,
    /// The filter's size, such as 200MB or 1GiB
    #[arg(long, value_name = "SIZE", value_parser = amounts::bytes)]
    pub memory: Option<u64>,
    /// Plan a slightly smaller filter that refuses items beyond its capacity
    #[arg(long)]
    pub nonscaling: bool,
}

/// For a filter that is yet to be made.
#[derive(Args)]
pub struct Sizing {
    /// The share of absent items that may seem present
    #[arg(long, value_name = "RATE", default_value = "0.01", value_parser = amounts::rate)]
    pub error: f64,
    /// The distinct items to expect; more make it grow [default: the lines of the input, or 1M for `add` from a pipe]
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    pub capacity: Option<u64>,
    /// Make a slightly smaller filter that refuses items beyond its capacity
    #[arg(long)]
    pub nonscaling: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Shards {
    /// Spread the set over the keys KEY:0 to KEY:N-1, or the files FILTER.0 to FILTER.N-1. An item belongs to number CRC-32(item) mod N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16_384))]
    pub shards: Option<u32>,
}

#[derive(Args)]
pub struct Target {
    /// A filter file, or with --server a key
    pub filter: PathBuf,
    /// The lines; standard input if none is named, or for -
    pub files: Vec<PathBuf>,
    /// redis://[user:password@]host[:port][/db], rediss:// for TLS, or unix:///path
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    #[command(flatten)]
    pub shards: Shards,
}

#[derive(Args)]
pub struct Remote {
    /// The server's key
    pub key: String,
    /// redis://[user:password@]host[:port][/db], rediss:// for TLS, or unix:///path
    #[arg(long, value_name = "URL", default_value = LOCAL_SERVER)]
    pub server: String,
    #[command(flatten)]
    pub shards: Shards,
}
