//! A file or standard input.

use std::fs::{File, Metadata};
use std::io::{self, PipeReader, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

pub struct Source {
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// The length in bytes. It is known only for a source that can be read twice.
    pub len: Option<u64>,
    pub identity: Option<Identity>,
    /// A copy of a pipe's contents, kept so that they can be read again.
    spool: Option<File>,
}

/// A regular file's device and inode.
pub type Identity = (u64, u64);

pub fn identity(about: Metadata) -> Option<Identity> {
    about.is_file().then(|| (about.dev(), about.ino()))
}

pub fn stream_identity(stream: impl AsFd) -> Option<Identity> {
    identity(File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata().ok()?)
}

/// Standard input can be read only once, under whichever name.
pub fn is_stdin(path: &Path) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0"].map(Path::new).contains(&path)
}

impl Source {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            let identity = stream_identity(io::stdin());
            return Ok(Self { path: None, len: None, identity, spool: None });
        }
        let about = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!about.is_dir(), "cannot read {}: it is a folder", path.display());
        let len = about.is_file().then_some(about.len());
        Ok(Self { path: Some(path.into()), len, identity: identity(about), spool: None })
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("standard input".into(), |path| path.display().to_string())
    }

    pub fn open(&self) -> io::Result<File> {
        match (self.spool.as_ref(), &self.path) {
            (Some(mut spool), _) => spool.rewind().and_then(|()| spool.try_clone()),
            (None, Some(path)) => File::open(path),
            (None, None) => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        }
    }

    /// Copies a pipe to a temporary file, so that it can be read twice.
    pub fn spool(&mut self) -> Result<()> {
        let copy = || {
            let mut spool = tempfile::tempfile()?;
            io::copy(&mut self.open()?, &mut spool).map(|len| (Some(len), Some(spool)))
        };
        let context = || format!("cannot keep {} in a temporary file in TMPDIR", self.name());
        (self.len, self.spool) = copy().with_context(context)?;
        Ok(())
    }
}

/// A stream that stops waiting for input when the other end of `stop` is closed. Otherwise an error
/// in one thread would not be reported until the thread that is reading received another line.
pub struct Stoppable {
    pub stream: File,
    pub stop: PipeReader,
}

impl Read for Stoppable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut both =
            [PollFd::new(&self.stream, PollFlags::IN), PollFd::new(&self.stop, PollFlags::IN)];
        retry_on_intr(|| poll(&mut both, None))?;
        match both[1].revents().is_empty() {
            true => self.stream.read(buffer),
            false => Err(io::Error::other("the reading was stopped")),
        }
    }
}
