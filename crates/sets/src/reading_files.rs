//! A set in files that the command reads. A run may last for days, and meanwhile a new filter may
//! be copied over the mapped one. The run then goes on with the new filter.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use rustbloom_core::base::checked_file::OVERWRITTEN;
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::Rules;
use rustbloom_core::{Error, MappedFilter, Reason};

use crate::description::{Part, Shape};
use crate::files::Files;
use crate::interrupt::lock;
use crate::mapped_set::MappedSet;
use crate::set::{Lookup, ReadOnlySet, Reader};
use crate::store::{POLL_PAUSE, Store};
use crate::summary::Summary;

/// A filter of these sizes is copied into memory, where huge pages make a long run a fifth quicker.
/// A smaller filter cannot have huge pages, and a larger one costs too much to copy.
const CACHED_BYTES: Range<u64> = 2 << 20..32 << 20;

pub struct ReadingFiles {
    files: Files,
    /// The value of `--shards`, if it was given.
    shards: Option<u32>,
    set: Mutex<Arc<MappedSet>>,
}

fn is_overwritten(error: &io::Error) -> bool {
    error.get_ref().and_then(|it| it.downcast_ref::<Error>()) == Some(&OVERWRITTEN)
}

impl ReadingFiles {
    pub fn open(files: Files, shards: Option<u32>) -> Result<Self> {
        let set = Arc::new(MappedSet::map(&files, shards)?).into();
        Ok(Self { files, shards, set })
    }

    fn set(&self) -> Arc<MappedSet> {
        lock(&self.set).clone()
    }

    fn cannot_read(&self, set: &MappedSet, shard: usize) -> String {
        self.files.cannot_read(set.shape.filters()[shard])
    }

    fn look_up(&self, items: &[&[u8]]) -> Result<Vec<bool>> {
        loop {
            let set = self.set();
            match set.look_up(items) {
                Ok(answers) => return Ok(answers),
                Err((_, error)) if is_overwritten(&error) => self.reopen(&set)?,
                Err((shard, error)) => return Err(error).context(self.cannot_read(&set, shard)),
            }
        }
    }

    /// Waits until the files are whole again.
    fn reopen(&self, stale: &Arc<MappedSet>) -> Result<()> {
        let mut current = lock(&self.set);
        let place = self.files.place(Part::Own);
        let began = Instant::now();
        // Another thread may have been here first.
        while Arc::ptr_eq(&current, stale) {
            match MappedSet::map(&self.files, self.shards) {
                Ok(set) => {
                    ensure!(
                        set.rules == stale.rules,
                        "{place} no longer lowercases, trims and matches its items as it did when this began"
                    );
                    *current = set.into();
                }
                Err(_) if began.elapsed() < self.files.timeout() => thread::sleep(POLL_PAUSE),
                Err(error) => return Err(error.context(format!("{place} was overwritten"))),
            }
        }
        Ok(())
    }
}

impl Lookup for ReadingFiles {
    fn shape(&self) -> Shape {
        self.set().shape
    }

    fn rules(&self) -> Rules {
        self.set().rules
    }

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.look_up(items)
    }

    /// Verifies every file, so that `info` tells whether a set is whole.
    fn summary(&self) -> Result<Summary> {
        let set = self.set();
        let summary = |(shard, filter): (_, &MappedFilter)| {
            filter.verify().with_context(|| self.cannot_read(&set, shard))?;
            Ok(Summary::of(FilterFamily::of_mapped(filter), filter.stats()))
        };
        Summary::of_shards(set.shards().iter().enumerate().map(summary).collect::<Result<_>>()?)
    }
}

impl ReadOnlySet for ReadingFiles {
    fn exceptions(&self) -> Result<BTreeSet<Vec<u8>>> {
        Ok(self.set().shards().iter().flat_map(MappedFilter::exceptions).map(Vec::from).collect())
    }

    fn explain(&self, item: &[u8]) -> Result<Option<Reason>> {
        let set = self.set();
        let shard = set.route().shards_of(item).start;
        set.shards()[shard].explain(item).with_context(|| self.cannot_read(&set, shard))
    }

    fn into_reader(self: Box<Self>) -> Reader {
        if let Some(MappedSet { filters, .. }) = Arc::get_mut(&mut lock(&self.set))
            && let [only] = &mut filters[..]
            && CACHED_BYTES.contains(&only.stats().bytes)
        {
            // A fault in the file is reported by the lookups, which reach it sooner or later.
            _ = only.cache();
        }
        Reader::Files(Box::new(move |items| self.look_up(items)))
    }
}
