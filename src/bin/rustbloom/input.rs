//! The lines of files and standard input, streamed in batches.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Small enough to stay in cache while its lines are hashed and printed.
const BATCH_BYTES: usize = 256 << 10;
const LINE_BYTES_MAX: usize = 64 << 20;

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
            let mut lines =
                Lines { text, buffer: vec![0; BATCH_BYTES], pending: 0..0, is_first: true };
            while let Some(items) = lines.next_batch().with_context(context)? {
                each(&items)?;
            }
        }
        Ok(())
    }
}

/// Draws on stderr, and only if that is a terminal.
pub fn progress(activity: &'static str, total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}",
        ),
        None => (ProgressBar::no_length(), "{msg} {decimal_bytes} {decimal_bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}

struct Lines<R> {
    text: R,
    buffer: Vec<u8>,
    /// The start of a line that the last batch left.
    pending: std::ops::Range<usize>,
    is_first: bool,
}

impl<R: Read> Lines<R> {
    /// The whole lines that have arrived. It does not wait for more, so a slow pipe flows.
    fn next_batch(&mut self) -> Result<Option<Vec<&[u8]>>> {
        self.buffer.copy_within(self.pending.clone(), 0);
        let mut filled = self.pending.len();
        let end = loop {
            if filled == self.buffer.len() {
                ensure!(filled < LINE_BYTES_MAX, "a line is longer than 64 MiB");
                self.buffer.resize(2 * filled, 0);
            }
            let fresh = self.text.read(&mut self.buffer[filled..])?;
            let last_newline = memchr::memrchr(b'\n', &self.buffer[filled..filled + fresh]);
            filled += fresh;
            match last_newline {
                Some(at) => break filled - fresh + at + 1,
                None if fresh == 0 => break filled,
                None => {}
            }
        };
        self.pending = end..filled;
        let text = &self.buffer[..end];
        if std::mem::take(&mut self.is_first) {
            check_start(&self.buffer[..filled])?;
        }
        let (mut items, mut start) = (Vec::with_capacity(text.len() / 32), 0);
        for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
            let line = &text[start..end];
            items
                .extend(Some(line.strip_suffix(b"\r").unwrap_or(line)).filter(|it| !it.is_empty()));
            start = end + 1;
        }
        Ok((!text.is_empty()).then_some(items))
    }
}

/// Refuses the two kinds of text that would otherwise give wrong items without a word.
fn check_start(text: &[u8]) -> Result<()> {
    ensure!(
        !matches!(text, [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..]),
        "it looks like UTF-16 without a byte order mark; convert it to UTF-8"
    );
    ensure!(
        text.contains(&b'\n') || !text.trim_ascii_end().contains(&b'\r'),
        "its lines end in CR alone; convert them with: tr '\\r' '\\n'"
    );
    Ok(())
}
