//! Stores a set in files. Each file is written under a temporary name and then renamed, so it
//! appears whole or not at all. A lock file makes the writers of one set take turns.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustbloom_core::Filter;
use rustbloom_core::storage::file;
use xxhash_rust::xxh3::xxh3_64;

use crate::console::{remark, warn};
use crate::description::{self, Description, Part, Shape};
use crate::interrupt::{Cleanup, uninterrupted};
use crate::replace::replace;
use crate::store::{Entry, Store};

/// Linux's limit on a chain of symbolic links.
const LINKS_MAX: usize = 40;

/// How long to wait for a replacement, where no `--timeout` says.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Files {
    /// The set's own name, with symbolic links followed.
    own: PathBuf,
    timeout: Duration,
    _lock: Option<Cleanup>,
}

pub struct DraftFile {
    temporary: PathBuf,
    path: PathBuf,
    cleanup: Cleanup,
}

impl Files {
    pub fn for_reading(name: &Path, timeout: Duration) -> Self {
        Self { own: follow_links(name), timeout, _lock: None }
    }

    /// Takes the set's lock, waiting for as long as another writer holds it.
    pub fn for_writing(name: &Path, timeout: Duration) -> Result<Self> {
        let own = follow_links(name);
        let lock = lock_beside(&own).with_context(|| cannot_write(&own))?;
        Ok(Self { own, timeout, _lock: Some(lock) })
    }

    pub fn path(&self, part: Part) -> PathBuf {
        let mut name = self.own.clone().into_os_string();
        match part {
            Part::Own => {}
            Part::Sidecar => name.push(".description"),
            Part::Shard(number) => name.push(format!(".{number}")),
        }
        name.into()
    }

    pub(crate) fn cannot_read(&self, part: Part) -> String {
        format!("cannot read {}", self.place(part))
    }

    /// Replaces the set with the one file that `write` fills.
    pub(crate) fn replace_by_file(&self, write: impl Fn(&File) -> io::Result<()>) -> Result<()> {
        replace(self, Shape::default(), |part| self.draft_with(part, &write))
    }

    fn draft_with(
        &self,
        part: Part,
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<DraftFile> {
        let path = follow_links(&self.path(part));
        let context = cannot_write(&path);
        let draft = || {
            ensure!(!path.exists() || path.is_file(), "it is not a regular file");
            let temporary = path.with_file_name(format!(".rustbloom-{:016x}", fastrand::u64(..)));
            let (file, cleanup) = uninterrupted(|| {
                File::create_new(&temporary).map(|file| (file, removal(temporary.clone())))
            })?;
            // Copy the owner and mode of an existing part, so that whoever can read the rest of the
            // set can read the new file too.
            let models = [part, Part::Own, Part::Shard(0)].map(|it| self.path(it).metadata().ok());
            if let Some(model) = models.iter().flatten().find(|it| it.is_file()) {
                copy_access(model, &file, &path)?;
            }
            write(&file)?;
            file.sync_all()?;
            Ok(DraftFile { temporary, path, cleanup })
        };
        draft().context(context)
    }
}

impl Store for Files {
    type Draft = DraftFile;

    const IS_SHORT_OF_ROOM: bool = false;

    fn place(&self, part: Part) -> String {
        self.path(part).display().to_string()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn entry(&self, part: Part) -> Result<Entry> {
        let path = self.path(part);
        let mut start = Vec::new();
        let context = || self.cannot_read(part);
        match path.metadata() {
            Ok(about) if about.is_dir() => return Ok(Entry::Foreign),
            // Reading a pipe would consume it, so assume that it holds a filter.
            Ok(about) if !about.is_file() => return Ok(Entry::Filter),
            _ => {}
        }
        match File::open(&path)
            .and_then(|it| it.take(description::BYTES_MAX as u64).read_to_end(&mut start))
        {
            Err(error) if is_absence(&error) => return Ok(Entry::Missing),
            read => read.with_context(context)?,
        };
        if start.starts_with(&file::MAGIC) {
            return Ok(Entry::Filter);
        }
        Ok(Description::parse(&start)
            .with_context(context)?
            .map_or(Entry::Foreign, Entry::Description))
    }

    fn read(&self, part: Part) -> Result<Filter> {
        let filter = File::open(self.path(part)).map(BufReader::new).and_then(Filter::read_from);
        filter.with_context(|| self.cannot_read(part))
    }

    /// Does nothing, because `for_writing` has already taken the lock.
    fn lock(&self) -> Result<Option<Cleanup>> {
        Ok(None)
    }

    fn may_describe(&self, part: Part) -> Result<bool> {
        Ok(match self.entry(part)? {
            Entry::Missing | Entry::Description(_) => true,
            Entry::Filter => part == Part::Own,
            // An empty file, such as `mktemp` creates, may be overwritten.
            Entry::Foreign => {
                self.path(part).metadata().is_ok_and(|it| it.is_file() && it.len() == 0)
            }
        })
    }

    fn describe(&self, part: Part, description: Description) -> Result<()> {
        self.install(self.draft_with(part, |mut file| file.write_all(&description.to_bytes()))?)
    }

    fn delete(&self, part: Part) -> Result<()> {
        fs::remove_file(self.path(part))
            .with_context(|| format!("cannot delete {}", self.place(part)))
    }

    fn draft(&self, part: Part, filter: &Filter) -> Result<DraftFile> {
        self.draft_with(part, |file| filter.write_to(BufWriter::new(file)))
    }

    /// Does nothing, because a draft file cannot be evicted as a draft key can.
    fn confirm(&self, _: &DraftFile) -> Result<()> {
        Ok(())
    }

    fn install(&self, draft: DraftFile) -> Result<()> {
        fs::rename(&draft.temporary, &draft.path).with_context(|| cannot_write(&draft.path))?;
        draft.cleanup.cancel();
        Ok(())
    }
}

/// Replaces the set at `path` with the one file that `write` fills.
pub fn save_file(path: &Path, write: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    Files::for_writing(path, TIMEOUT).and_then(|it| it.replace_by_file(write)).map_err(io_error)
}

/// For the public API: the whole message, under the kind of the system's error if there was one.
pub(crate) fn io_error(error: anyhow::Error) -> io::Error {
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    io::Error::new(cause.map_or(ErrorKind::InvalidData, io::Error::kind), format!("{error:#}"))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn is_absence(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
    )
}

fn removal(path: PathBuf) -> Cleanup {
    Cleanup::new(move || _ = fs::remove_file(path))
}

/// Follows a chain of symbolic links to its final path, which need not exist yet.
fn follow_links(name: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
    let end = std::iter::successors(Some(name.to_owned()), follow).take(LINKS_MAX).last();
    // A link under /dev/fd can point to a pipe that has no path. Keep such a link as it is.
    end.filter(|end| end.exists() == name.exists()).unwrap_or_else(|| name.into())
}

fn copy_access(model: &Metadata, file: &File, path: &Path) -> io::Result<()> {
    let owner = Some(model.uid());
    let group = Some(model.gid());
    let new = file.metadata()?;
    if (Some(new.uid()), Some(new.gid())) != (owner, group) && fchown(file, owner, group).is_err() {
        // Only root may change a file's owner, but any member of the group can set the group.
        let lost = if fchown(file, None, group).is_ok() { "owner" } else { "owner and group" };
        warn(format!("{} cannot keep its {lost}", path.display()));
    }
    file.set_permissions(model.permissions())
}

/// Locks a hidden file beside the set. The set's own files cannot carry the lock, because they get
/// replaced and may not exist yet.
///
/// The holder deletes the lock file when it is done. So the next process to get the lock checks
/// that the file it has locked is still the one in the folder, and otherwise starts again.
fn lock_beside(own: &Path) -> Result<Cleanup> {
    let name = own.file_name().context("it is not a file's name")?;
    let path = own.with_file_name(format!(".rustbloom-{:016x}.lock", xxh3_64(name.as_bytes())));
    loop {
        let opened = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                ensure!(!path.is_symlink(), "its lock {} is a symbolic link", path.display());
                // Over NFS a lock needs write access. Another user's lock file may be read-only to
                // us, which is enough on a local disk.
                match File::options().write(true).open(&path).or_else(|_| File::open(&path)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    opened => opened,
                }
            }
            created => created,
        };
        let file = opened?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            remark(format!("waiting for another writer of {}", own.display()));
        }
        file.lock()?;
        let inode = file.metadata()?.ino();
        if path.metadata().is_ok_and(|it| it.ino() == inode) {
            return Ok(Cleanup::new(move || {
                _ = fs::remove_file(path);
                drop(file);
            }));
        }
    }
}
