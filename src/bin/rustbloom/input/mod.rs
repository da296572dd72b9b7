//! The records of files and standard input, and their items, streamed in batches.

mod advice;
mod decode;
mod json;
mod lines;
mod records;
mod scan;
mod selection;
mod table;

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use crate::normalization::Normalization;
use crate::output::{progress, warn};
use advice::Advisor;
pub use decode::FILTER_FILE_MAGIC;
use lines::Lines;
use records::Splitter;
pub use selection::Selection;

/// Records without their line ends, and the item of each.
pub struct Batch<'a> {
    /// A table's header, in the first batch of its file.
    pub header: Option<&'a [u8]>,
    pub records: &'a [&'a [u8]],
    pub items: &'a [&'a [u8]],
}

/// Which warnings a reading gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Warnings {
    /// Another reading of the same input gives them.
    None,
    /// About records that lack their item or do not fit their table.
    Records,
    /// Also about items that look misread.
    Items,
}

struct Source {
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// Known if it can be read twice.
    len: Option<u64>,
    identity: Option<Identity>,
    /// What a pipe gave, kept for a second reading.
    spool: Option<File>,
}

/// A regular file's device and inode.
type Identity = (u64, u64);

fn identity(about: Metadata) -> Option<Identity> {
    about.is_file().then(|| (about.dev(), about.ino()))
}

fn stream_identity(stream: impl AsFd) -> Option<Identity> {
    identity(File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata().ok()?)
}

impl Source {
    fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            let identity = stream_identity(io::stdin());
            return Ok(Self { path: None, len: None, identity, spool: None });
        }
        let about = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!about.is_dir(), "cannot read {}: it is a folder", path.display());
        let len = about.is_file().then_some(about.len());
        Ok(Self { path: Some(path.into()), len, identity: identity(about), spool: None })
    }

    fn name(&self) -> String {
        self.path.as_ref().map_or("standard input".into(), |path| path.display().to_string())
    }

    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match (self.spool.as_ref(), &self.path) {
            (Some(mut spool), _) => spool.rewind().map(|()| Box::new(spool))?,
            (None, Some(path)) => Box::new(File::open(path)?),
            (None, None) => Box::new(io::stdin().lock()),
        })
    }
}

pub struct Input {
    sources: Vec<Source>,
    selection: Selection,
    shows_progress: bool,
}

impl Input {
    /// Fails at once if a file is missing, before any work is done.
    pub fn new(files: &[PathBuf], selection: &Selection) -> Result<Self> {
        let standard_input = [PathBuf::from("-")];
        let paths = if files.is_empty() { &standard_input } else { files };
        let sources = paths.iter().map(|path| Source::new(path)).collect::<Result<_>>()?;
        Ok(Self { sources, selection: selection.clone(), shows_progress: true })
    }

    /// The input of a command that prints records.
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

    /// Applies a set's normalization as well as the command line's.
    pub fn normalize(&mut self, normalization: Normalization) {
        self.selection.normalization = self.selection.normalization.or(normalization);
    }

    /// Copies pipes to temporary files, so that the input can be read twice.
    pub fn spool_pipes(&mut self) -> Result<()> {
        for source in self.sources.iter_mut().filter(|source| source.len.is_none()) {
            let copy = || {
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut source.open()?, &mut spool).map(|len| (Some(len), Some(spool)))
            };
            let context = || format!("cannot keep {} in a temporary file in TMPDIR", source.name());
            (source.len, source.spool) = copy().with_context(context)?;
        }
        Ok(())
    }

    /// The number of items, unless counting would use up a pipe.
    pub fn count(&self) -> Result<Option<u64>> {
        let count = |_| self.each_batch("counting", Warnings::None, |_| Ok(()));
        self.total_len().map(count).transpose()
    }

    fn total_len(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.len).sum()
    }

    /// Returns the number of items.
    pub fn each_batch(
        &self,
        activity: &'static str,
        warnings: Warnings,
        mut each: impl FnMut(&Batch<'_>) -> Result<()>,
    ) -> Result<u64> {
        let progress = match self.shows_progress {
            true => progress(activity, self.total_len()),
            false => ProgressBar::hidden(),
        };
        let read = |source| self.read(source, &progress, warnings, &mut each);
        self.sources.iter().map(read).sum()
    }

    fn read(
        &self,
        source: &Source,
        progress: &ProgressBar,
        warnings: Warnings,
        each: &mut dyn FnMut(&Batch<'_>) -> Result<()>,
    ) -> Result<u64> {
        let (name, mut count) = (source.name(), 0);
        let context = || format!("cannot read {name}");
        let bytes = progress.wrap_read(source.open().with_context(context)?);
        let mut lines = Lines::new(decode::text(bytes).with_context(context)?);
        let mut splitter = Splitter::new(&self.selection);
        let advises = warnings == Warnings::Items && !self.selection.whole_lines;
        let mut advisor = advises.then(|| Advisor::new(&name, &self.selection));
        while let Some(chunk) = lines.next_chunk().with_context(context)? {
            let split = splitter.split(chunk).with_context(context)?;
            let items = split.items.as_deref().unwrap_or(&split.records);
            let batch = Batch { header: split.header, records: &split.records, items };
            advisor.iter_mut().for_each(|advisor| advisor.inspect(chunk.text, &batch));
            each(&batch)?;
            count += items.len() as u64;
            let used = split.used;
            lines.consume(used);
        }
        advisor.iter_mut().for_each(Advisor::judge_sample);
        if warnings != Warnings::None {
            splitter.complaints().for_each(|complaint| warn(format!("{name}: {complaint}")));
        }
        Ok(count)
    }
}
