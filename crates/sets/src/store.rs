//! The [`Store`] trait, which files and server keys both implement, and the functions that find a
//! set's shape in any store.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustbloom_core::Filter;

use crate::description::{Description, Part, Replacing, SHARDS_MAX, Shape};
use crate::interrupt::Cleanup;

pub const POLL_PAUSE: Duration = Duration::from_millis(10);

/// What a file or key holds.
#[derive(PartialEq)]
pub enum Entry {
    Missing,
    Filter,
    Description(Description),
    /// Data that is no part of a set, or a key that an ACL hides.
    Foreign,
}

/// The files or the keys that belong to one set.
pub trait Store {
    /// A filter under a temporary name. It is deleted unless it is installed.
    type Draft;

    /// True if drafts use scarce memory, so that as few as possible should exist at once.
    const IS_SHORT_OF_ROOM: bool;

    /// The name of a part, for use in messages.
    fn place(&self, part: Part) -> String;
    /// How long to wait for another writer.
    fn timeout(&self) -> Duration;
    fn entry(&self, part: Part) -> Result<Entry>;
    fn read(&self, part: Part) -> Result<Filter>;

    /// Keeps other writers from changing the set's shape, until the result is dropped.
    fn lock(&self) -> Result<Option<Cleanup>>;
    /// True if a description can be written to `part` without overwriting foreign data.
    fn may_describe(&self, part: Part) -> Result<bool>;
    fn describe(&self, part: Part, description: Description) -> Result<()>;
    fn delete(&self, part: Part) -> Result<()>;
    fn draft(&self, part: Part, filter: &Filter) -> Result<Self::Draft>;
    /// Checks that a draft still exists. This is the last step before the set is changed.
    fn confirm(&self, draft: &Self::Draft) -> Result<()>;
    fn install(&self, draft: Self::Draft) -> Result<()>;

    /// Fails if writing a filter to `part` would overwrite data that is no part of a set.
    fn check_replaceable(&self, _part: Part) -> Result<()> {
        Ok(())
    }

    fn description_at(&self, part: Part) -> Result<Option<Description>> {
        Ok(match self.entry(part)? {
            Entry::Description(description) => Some(description),
            _ => None,
        })
    }

    fn description(&self) -> Result<Option<Description>> {
        match self.description_at(Part::Own)? {
            None => self.description_at(Part::Sidecar),
            found => Ok(found),
        }
    }

    /// Counts the consecutive shards that exist, starting at number 0 and ignoring any description.
    fn count_shards(&self) -> Result<u32> {
        let mut count = 0;
        while count < SHARDS_MAX && self.entry(Part::Shard(count))? == Entry::Filter {
            count += 1;
        }
        Ok(count)
    }
}

/// What [`open`] found out about a set.
#[derive(Clone, Copy)]
pub struct Found {
    /// If the set does not exist, the shape that the caller asked for.
    pub shape: Shape,
    pub description: Option<Description>,
    pub exists: bool,
}

/// Finds the set's shape and calls `open` with it. Starts again if the set is replaced meanwhile.
/// `shards` is the value of `--shards`.
pub fn open<T>(
    store: &impl Store,
    shards: Option<u32>,
    mut open: impl FnMut(Found) -> Result<T>,
) -> Result<(Found, T)> {
    let began = Instant::now();
    loop {
        let description = store.description()?;
        if description.is_none_or(|it| it.replacing != Some(Replacing::Shape)) {
            let opened =
                find(store, description, shards).and_then(|found| Ok((found, open(found)?)));
            match store.description() {
                Ok(now) if now != description => continue,
                now => return opened.and_then(|opened| now.map(|_| opened)),
            }
        }
        wait(store, began)?;
    }
}

/// Finds the set's shape, first waiting until no replacement of any kind is in progress. A copy
/// needs this, because it must not mix shards from two versions of the set.
pub fn open_settled(store: &impl Store, shards: Option<u32>) -> Result<Found> {
    let began = Instant::now();
    loop {
        let (found, ()) = open(store, shards, |_| Ok(()))?;
        if found.description.is_none_or(|it| it.replacing.is_none()) {
            return Ok(found);
        }
        wait(store, began)?;
    }
}

/// Reads one filter of a set that [`open_settled`] found. Fails if the set has been replaced since.
/// The filter takes over any rules that only the description had.
pub fn read_settled(store: &impl Store, found: Found, part: Part) -> Result<Filter> {
    let filter = store.read(part)?;
    ensure!(
        store.description()? == found.description,
        "{} was replaced while it was being read; try again",
        store.place(Part::Own)
    );
    Ok(filter.adopting(found.shape.rules.normalization))
}

fn wait(store: &impl Store, began: Instant) -> Result<()> {
    ensure!(
        began.elapsed() < store.timeout(),
        "{} is being replaced, or a replacement was cut off; if so, build or push it again",
        store.place(Part::Own)
    );
    thread::sleep(POLL_PAUSE);
    Ok(())
}

fn find(
    store: &impl Store,
    description: Option<Description>,
    shards: Option<u32>,
) -> Result<Found> {
    let Some(Description { shape, .. }) = description else {
        return find_undescribed(store, shards);
    };
    check_count(store, shape.shards, shards)?;
    for part in shape.filters() {
        ensure!(
            store.entry(part)? != Entry::Missing,
            "{} is missing, though {} describes it; build or push the set again, or delete all that is left of it",
            store.place(part),
            store.place(shape.description_part())
        );
    }
    Ok(Found { shape, description, exists: true })
}

fn find_undescribed(store: &impl Store, shards: Option<u32>) -> Result<Found> {
    let own = store.entry(Part::Own)?;
    let place = store.place(Part::Own);
    let found = |exists| {
        Ok(Found { shape: Shape { shards, ..Shape::default() }, description: None, exists })
    };
    let Some(count) = shards else {
        let count = if own == Entry::Missing { store.count_shards()? } else { 0 };
        ensure!(
            count == 0,
            "{place} has shards but no description; give --shards {count}, if none is lost"
        );
        return found(own != Entry::Missing);
    };
    // With too low a shard count, items would be looked up in the wrong shards.
    ensure!(
        store.entry(Part::Shard(count))? == Entry::Missing,
        "{place} has more than {count} shards"
    );
    for shard in 0..count {
        if store.entry(Part::Shard(shard))? != Entry::Missing {
            return found(true);
        }
    }
    if own == Entry::Filter {
        check_count(store, None, shards)?;
    }
    found(false)
}

fn check_count(store: &impl Store, actual: Option<u32>, asked: Option<u32>) -> Result<()> {
    let Some(asked) = asked.filter(|&asked| Some(asked) != actual) else { return Ok(()) };
    let actual = actual.map_or("is one filter".into(), |count| format!("has {count} shards"));
    bail!("{} {actual}, so --shards {asked} is wrong; leave it out", store.place(Part::Own))
}
