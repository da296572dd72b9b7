//! `check`: asks a set for the items on the command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::printer::Printer;
use crate::input::Batch;
use crate::normalization::NormalizationOptions;
use crate::target::{Location, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A filter file, or with --server a key
    filter: PathBuf,
    /// The items; put -- before any that begins with -
    #[arg(required = true)]
    items: Vec<OsString>,
    #[command(flatten)]
    normalization: NormalizationOptions,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let Args { filter: name, location, normalization, .. } = args;
    let normalization = normalization.get();
    let mut set = Target { name, location, normalization }.open_for_reading()?;
    let normalization = normalization.or(set.shape().normalization);
    let with_item = |word| {
        let record = OsStrExt::as_bytes(OsString::as_os_str(word));
        let mut item = Vec::new();
        normalization.append(record, &mut item);
        // Skip an empty item, just as an empty line of input is skipped.
        (!item.is_empty()).then_some((record, item))
    };
    let (records, items): (Vec<_>, Vec<_>) = args.items.iter().filter_map(with_item).unzip();
    let items: Vec<_> = items.iter().map(Vec::as_slice).collect();
    let answers = set.contains(&items)?;
    let batch = Batch { header: None, records: &records, items: &items };
    Printer::default().print(&batch, &answers)?;
    Ok(ExitCode::from(u8::from(!answers.contains(&true))))
}
