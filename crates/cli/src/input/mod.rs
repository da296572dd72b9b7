//! Reads files and standard input in batches.
//!
//! A *record* is a line, or a row of a table. Its *item* is the part that goes into a filter: the
//! whole record, or the column, field or JSON member that the options select.

mod advice;
mod decode;
mod faults;
mod first;
mod items;
mod json;
mod lines;
mod list;
mod numbers;
mod reading;
mod records;
mod selection;
mod source;
mod table;
mod tally;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use rustbloom_client::progress;
use rustbloom_core::rules::Rules;
use rustbloom_sets::console::warn;
use rustbloom_sets::interrupt::lock;

use advice::Advisor;
pub use first::FirstSelection;
use lines::CHUNK_BYTES;
pub use numbers::NumberOptions;
use reading::{Job, Reading};
pub use rustbloom_core::bloom::stripes::InOrder;
use selection::Purpose;
pub use selection::{Column, Selection, column};
pub use source::is_stdin;
use source::{Identity, Source, Stoppable, identity, stream_identity};
pub use table::Header;
pub use turns::Turn;

/// Records without their line ends, and the item of each.
pub struct Batch<'a> {
    /// A table's header row. Only the first batch of a file has it.
    pub header: Option<&'a Arc<Header>>,
    pub records: &'a [&'a [u8]],
    pub items: &'a [&'a [u8]],
    /// Each item's value or weight, if the input is read for those.
    pub numbers: &'a [f64],
}

/// Which warnings a pass over the input prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Warnings {
    /// No warnings, because another pass over the same input prints them.
    None,
    /// Warnings about records that lack their item or are passed over.
    Records,
    /// The warnings of `Records`, and also those about items that suggest the wrong format.
    Items,
}

pub struct Input {
    sources: Vec<Source>,
    selection: Selection,
    shows_progress: bool,
    exceptions: Mutex<BTreeSet<String>>,
    pub threads: usize,
}

impl Input {
    /// Fails at once if a file is missing, before any work is done.
    pub fn new(files: &[PathBuf], selection: &Selection) -> Result<Self> {
        selection.check("--")?;
        let standard_input = [PathBuf::from("-")];
        let paths = if files.is_empty() { &standard_input } else { files };
        let sources = paths.iter().map(|path| Source::new(path)).collect::<Result<_>>()?;
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        let threads = selection.threads.map_or_else(cores, usize::from);
        Ok(Self {
            sources,
            selection: selection.clone(),
            shows_progress: true,
            exceptions: Mutex::default(),
            threads,
        })
    }

    /// Reads each item as a number.
    pub fn of_numbers(
        files: &[PathBuf],
        selection: &Selection,
        options: NumberOptions,
    ) -> Result<Self> {
        let decimal = options.decimal;
        Self::new(files, &Selection { purpose: Purpose::Numbers, decimal, ..selection.clone() })
    }

    /// Reads each item with the number in its record's `weight` column, if that is given.
    pub fn weighted(
        files: &[PathBuf],
        selection: &Selection,
        weight: Option<Column>,
        options: NumberOptions,
    ) -> Result<Self> {
        Self::new(files, &Selection { weight, decimal: options.decimal, ..selection.clone() })
    }

    /// Passes on the records that lack their item too, each with an empty item.
    pub fn keep_lacking(&mut self) {
        self.selection.keeps_lacking = true;
    }

    /// Limits the threads. Each thread has its own buffers, so a subcommand with a memory limit
    /// needs this.
    pub fn with_threads_max(self, threads: usize) -> Self {
        Self { threads: self.threads.min(threads), ..self }
    }

    /// Like [`Self::new`], for a subcommand that prints records. Fails if standard output is one of
    /// the input files.
    pub fn for_printing(files: &[PathBuf], selection: &Selection) -> Result<Self> {
        // A progress bar would get mixed up with lines that are printed to the same terminal.
        let input =
            Self { shows_progress: !io::stdout().is_terminal(), ..Self::new(files, selection)? };
        input.refuse_identity(stream_identity(io::stdout()))?;
        Ok(input)
    }

    /// Fails if `output` is one of the input's files, under any name.
    pub fn refuse_as_output(&self, output: &Path) -> Result<()> {
        self.refuse_identity(output.metadata().ok().and_then(identity))
    }

    fn refuse_identity(&self, output: Option<Identity>) -> Result<()> {
        for source in self.sources.iter().filter(|_| output.is_some()) {
            ensure!(
                source.identity != output,
                "{} is both the input and the output",
                source.name()
            );
        }
        Ok(())
    }

    /// Prepares to read items that are looked up in a set with these rules.
    pub fn apply(&mut self, rules: Rules) {
        self.selection.normalization = self.selection.normalization.under(rules);
        self.selection.purpose = rules.matching.map_or(Purpose::Any, |_| Purpose::Addresses);
    }

    /// Prepares to read entries that go into a set with these rules.
    pub fn read_entries(&mut self, rules: Rules) {
        self.apply(rules);
        self.selection.purpose = rules.matching.map_or(Purpose::PlainEntries, |_| Purpose::List);
    }

    /// As [`Self::read_entries`], and reads a list through once. A server keeps each batch, so a
    /// list that will be refused at its end must be refused before its first batch is sent.
    pub fn check_entries(&mut self, rules: Rules) -> Result<()> {
        let is_checked = self.selection.purpose == Purpose::List;
        self.read_entries(rules);
        if rules.matching.is_some() && !is_checked {
            self.spool_pipes()?;
            self.count()?;
        }
        Ok(())
    }

    /// The exceptions of the lists that have been read, such as their `@@` rules.
    pub fn take_exceptions(&self) -> BTreeSet<String> {
        std::mem::take(&mut lock(&self.exceptions))
    }

    /// Copies pipes to temporary files, so that the input can be read twice.
    pub fn spool_pipes(&mut self) -> Result<()> {
        self.sources.iter_mut().filter(|source| source.len.is_none()).try_for_each(Source::spool)
    }

    /// Counts the items. Returns `None` if the input includes a pipe, which counting would consume.
    pub fn count(&self) -> Result<Option<u64>> {
        let count = |_| self.in_parallel("counting", Warnings::None, |_, _| Ok(()));
        self.total_len().map(count).transpose()
    }

    fn total_len(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.len).sum()
    }

    /// Calls `each` with one batch at a time, in order, while other threads read ahead. Returns the
    /// number of items.
    pub fn each_batch(
        &self,
        activity: &'static str,
        warnings: Warnings,
        each: impl FnMut(&Batch<'_>) -> Result<()> + Send,
    ) -> Result<u64> {
        let each = Mutex::new(each);
        self.in_parallel(activity, warnings, |batch, turn| turn.in_order(&each, |each| each(batch)))
    }

    /// Calls `job` on several batches at once. A job uses its [`Turn`] for any step that must run
    /// in the input's order. Returns the number of items.
    pub fn in_parallel(
        &self,
        activity: &'static str,
        warnings: Warnings,
        job: impl Fn(&Batch<'_>, &mut Turn<'_>) -> Result<()> + Sync,
    ) -> Result<u64> {
        let progress = match self.shows_progress {
            true => progress(activity, self.total_len()),
            false => ProgressBar::hidden(),
        };
        self.sources.iter().map(|source| self.read(source, &progress, warnings, &job)).sum()
    }

    fn read(
        &self,
        source: &Source,
        progress: &ProgressBar,
        warnings: Warnings,
        job: &Job<'_>,
    ) -> Result<u64> {
        let name = &source.name();
        let selection = &self.selection;
        let context = || format!("cannot read {name}");
        let (stop, stopper) = io::pipe().with_context(context)?;
        let stream = Stoppable { stream: source.open().with_context(context)?, stop };
        let text =
            decode::text(progress.wrap_read(stream), selection.encoding).with_context(context)?;
        let advises = warnings == Warnings::Items
            && !selection.whole_lines
            && selection.purpose != Purpose::List;
        let advisor = advises.then(|| Advisor::new(name, selection).into());
        // A small file is not worth starting threads for.
        let chunks = source.len.map_or(u64::MAX, |len| len / CHUNK_BYTES as u64 + 1);
        let reading = Reading { name, selection, advisor, stop: Some(stopper).into(), job };
        let (items, mut faults) = reading.run(text, chunks.min(self.threads as u64) as usize)?;
        faults.check(selection).with_context(context)?;
        lock(&self.exceptions).append(&mut faults.list.exceptions);
        if warnings != Warnings::None {
            faults.complaints(selection).for_each(|complaint| warn(format!("{name}: {complaint}")));
        }
        Ok(items)
    }
}
