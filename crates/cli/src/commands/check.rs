//! `check`: asks a set for the items on the command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rustbloom_core::Reason;
use rustbloom_sets::ReadOnlySet;

use super::printer::Printer;
use crate::input::Batch;
use crate::normalization::NormalizationOptions;
use crate::output::{is_closed_pipe, print};
use crate::target::{Location, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A filter file, or with --server a key
    filter: PathBuf,
    /// The items; put -- before any that begins with -
    #[arg(required = true)]
    items: Vec<OsString>,
    /// Print every item, then listed, excepted or absent, and the entry or exception that decided
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    normalization: NormalizationOptions,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let Args { filter: name, location, normalization, .. } = args;
    let mut set =
        Target { name, location, rules: normalization.get().into() }.open_for_reading()?;
    let normalization = normalization.under(set.rules()).get();
    let with_item = |word| {
        let record = OsStrExt::as_bytes(OsString::as_os_str(word));
        let mut item = Vec::new();
        normalization.append(record, &mut item);
        // Skip an empty item, just as an empty line of input is skipped.
        (!item.is_empty()).then_some((record, item))
    };
    let (records, items): (Vec<_>, Vec<_>) = args.items.iter().filter_map(with_item).unzip();
    let items: Vec<_> = items.iter().map(Vec::as_slice).collect();
    let batch = Batch { header: None, records: &records, items: &items, numbers: &[] };
    let (answers, printing) = if args.explain {
        let (answers, lines) = explain(&*set, &batch)?;
        (answers, print(&lines.concat()))
    } else {
        let answers = set.contains(&items)?;
        let printing = Printer::default().print(&batch, &answers);
        (answers, printing)
    };
    match printing {
        // The status is the answer, also if nobody reads the output.
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(ExitCode::from(u8::from(!answers.contains(&true)))),
    }
}

/// The answer for every item, and the line that explains it.
fn explain(set: &dyn ReadOnlySet, batch: &Batch<'_>) -> Result<(Vec<bool>, Vec<Vec<u8>>)> {
    let explain_one = |(record, item): (&&[u8], &&[u8])| {
        let reason = set.explain(item)?;
        let (verdict, cause): (&[u8], &[u8]) = match &reason {
            Some(Reason::Entry(entry)) => (b"listed", entry),
            Some(Reason::Exception(exception)) => (b"excepted", exception),
            None => (b"absent", b""),
        };
        let line = [record, &b"\t"[..], verdict, b"\t", cause, b"\n"].concat();
        Ok((matches!(reason, Some(Reason::Entry(_))), line))
    };
    batch.records.iter().zip(batch.items).map(explain_one).collect()
}
