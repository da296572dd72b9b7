//! What files and servers have in common, and how a set's shape is read from either.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustbloom::Filter;

use super::description::{Description, Part, Replacing, SHARDS_MAX, Shape};
use crate::interrupt::Cleanup;

pub const POLL_PAUSE: Duration = Duration::from_millis(10);

/// What lies under a name.
#[derive(PartialEq)]
pub enum Entry {
    Missing,
    Filter,
    Description(Description),
    /// Somebody else's, or hidden by an ACL.
    Foreign,
}

/// The files or the keys under one set's name.
pub trait Store {
    /// A filter under a temporary name. It is deleted unless it is installed.
    type Draft;

    /// Whether to hold as few drafts at once as possible.
    const IS_SHORT_OF_ROOM: bool;

    /// The part's name in a message.
    fn place(&self, part: Part) -> String;
    /// How long to wait for another writer.
    fn timeout(&self) -> Duration;
    fn entry(&self, part: Part) -> Result<Entry>;
    fn read(&self, part: Part) -> Result<Filter>;

    /// Keeps other writers from changing the set's shape, until the result is dropped.
    fn lock(&self) -> Result<Option<Cleanup>>;
    fn may_describe(&self, part: Part) -> Result<bool>;
    fn describe(&self, part: Part, description: Description) -> Result<()>;
    fn delete(&self, part: Part) -> Result<()>;
    fn draft(&self, part: Part, filter: &Filter) -> Result<Self::Draft>;
    /// The last check of a draft, before anything is changed.
    fn confirm(&self, draft: &Self::Draft) -> Result<()>;
    fn install(&self, draft: Self::Draft) -> Result<()>;

    /// Fails if a filter would overwrite something that is no part of a set.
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

    /// How many shards lie in a row from number 0, described or not.
    fn count_shards(&self) -> Result<u32> {
        let mut count = 0;
        while count < SHARDS_MAX && self.entry(Part::Shard(count))? == Entry::Filter {
            count += 1;
        }
        Ok(count)
    }
}

/// A set as it was found.
#[derive(Clone, Copy)]
pub struct Found {
    /// For a set that does not exist, what was asked for.
    pub shape: Shape,
    pub description: Option<Description>,
    pub exists: bool,
}

/// Finds the set's shape and runs `open`, again if the set was replaced meanwhile. `shards` is the
/// count on the command line.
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

/// The same for a copy, which must not have shards of two versions.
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

/// One filter of a set that [`open_settled`] has found.
pub fn read_settled(store: &impl Store, found: Found, part: Part) -> Result<Filter> {
    let filter = store.read(part)?;
    ensure!(
        store.description()? == found.description,
        "{} was replaced while it was being read; try again",
        store.place(Part::Own)
    );
    Ok(filter)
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
    let (own, place) = (store.entry(Part::Own)?, store.place(Part::Own));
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
    // Its items would be looked for in the wrong shards.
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
