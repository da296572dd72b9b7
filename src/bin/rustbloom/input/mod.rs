//! The lines of files and standard input, streamed in batches.

mod lines;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use crate::output::progress;
use lines::Lines;

struct Source {
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// Known if it can be read twice.
    len: Option<u64>,
    /// What a pipe gave, kept for a second reading.
    spool: Option<File>,
}

impl Source {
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
    shows_progress: bool,
}

impl Input {
    /// Fails at once if a file is missing, before any work is done.
    pub fn new(files: &[PathBuf], shows_progress: bool) -> Result<Self> {
        let standard_input = [PathBuf::from("-")];
        let source = |path: &PathBuf| {
            if *path == standard_input[0] {
                return Ok(Source { path: None, len: None, spool: None });
            }
            let about =
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!about.is_dir(), "cannot read {}: it is a folder", path.display());
            Ok(Source {
                path: Some(path.clone()),
                len: about.is_file().then_some(about.len()),
                spool: None,
            })
        };
        let sources = if files.is_empty() { &standard_input } else { files }.iter().map(source);
        Ok(Self { sources: sources.collect::<Result<_>>()?, shows_progress })
    }

    /// Copies pipes to temporary files, so that the input can be counted.
    pub fn spool_pipes(&mut self) -> Result<()> {
        for source in self.sources.iter_mut().filter(|source| source.len.is_none()) {
            let copy = || {
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut source.open()?, &mut spool).map(|len| (Some(len), Some(spool)))
            };
            let context =
                || format!("cannot keep {} in a temporary file; give --capacity", source.name());
            (source.len, source.spool) = copy().with_context(context)?;
        }
        Ok(())
    }

    /// The number of items, unless counting would use up a pipe.
    pub fn count(&self) -> Result<Option<u64>> {
        if self.total_len().is_none() {
            return Ok(None);
        }
        let mut count = 0;
        self.each_batch("counting", |items| {
            count += items.len() as u64;
            Ok(())
        })?;
        Ok(Some(count))
    }

    fn total_len(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.len).sum()
    }

    pub fn each_batch(
        &self,
        activity: &'static str,
        mut each: impl FnMut(&[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let progress = if self.shows_progress {
            progress(activity, self.total_len())
        } else {
            ProgressBar::hidden()
        };
        for source in &self.sources {
            let context = || format!("cannot read {}", source.name());
            let bytes = progress.wrap_read(source.open().with_context(context)?);
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
            let mut lines = Lines::new(text);
            while let Some(items) = lines.next_batch().with_context(context)? {
                each(&items)?;
            }
        }
        Ok(())
    }
}
