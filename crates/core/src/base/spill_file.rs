//! A temporary file for data that does not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// Threads can share it. The file is created in `TMPDIR` on first use, so a small job never touches
/// the disk. It has no name, and so disappears however the process ends.
#[derive(Default)]
pub struct SpillFile {
    file: Mutex<Option<File>>,
    reserved_bytes: AtomicU64,
}

impl SpillFile {
    /// Sets aside `len` bytes for a later write, and returns their offset.
    pub fn reserve(&self, len: usize) -> u64 {
        self.reserved_bytes.fetch_add(len as u64, Relaxed)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.at(offset, |file| file.write_all(bytes))
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.at(offset, |file| file.read_exact(bytes))
    }

    fn at(&self, offset: u64, job: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let seek_and_run = || {
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            let file = match &mut *file {
                Some(file) => file,
                missing => missing.insert(tempfile::tempfile()?),
            };
            file.seek(SeekFrom::Start(offset))?;
            job(file)
        };
        seek_and_run().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot use a temporary file in TMPDIR: {error}"))
        })
    }
}
