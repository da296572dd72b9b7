//! Replaces a set so that no reader misses an item that is in both versions.
//!
//! A reader compares the set's description before and after its lookups, and repeats them if the
//! description has changed. So a writer first marks the description as `replacing`, then renames
//! the new filters into place, and finally writes the new description.

use anyhow::{Result, ensure};
use rustbloom_core::Filter;

use crate::console::warn;
use crate::description::{Description, Part, Replacing, Shape};
use crate::interrupt::uninterrupted;
use crate::store::{Entry, Store};

/// Replaces the set in `store`. `draft` writes one filter of the new set under a temporary name.
pub(crate) fn replace<S: Store>(
    store: &S,
    shape: Shape,
    mut draft: impl FnMut(Part) -> Result<S::Draft>,
) -> Result<()> {
    let old = Old::survey(store, shape)?;
    let is_described = old.plan_description(store, shape)?;
    let parts = shape.filters();
    // If the shape stays the same, each item keeps its shard. The shards can then be replaced one
    // at a time, which needs room for only one draft.
    let group_len = if S::IS_SHORT_OF_ROOM && old.has_shape(shape) { 1 } else { parts.len() };
    let mut mark = None;
    for (index, group) in parts.chunks(group_len).enumerate() {
        let drafts = group.iter().map(|&part| draft(part)).collect::<Result<Vec<_>>>()?;
        let _lock = if is_described { store.lock()? } else { None };
        uninterrupted(|| {
            drafts.iter().try_for_each(|draft| store.confirm(draft))?;
            let overtaken =
                || format!("another writer is replacing {}; try again", store.place(Part::Own));
            if index == 0 {
                // The set may have changed while the drafts were made.
                let old = Old::survey(store, shape)?;
                ensure!(group_len == parts.len() || old.has_shape(shape), overtaken());
                ensure!(is_described || old.description.is_none(), overtaken());
                mark = old.begin(store, shape, is_described)?;
            } else if let Some((part, written)) = mark {
                ensure!(store.description_at(part)? == Some(written), overtaken());
            }
            drafts.into_iter().try_for_each(|draft| store.install(draft))?;
            match mark {
                Some((part, mark)) if group.last() == parts.last() => {
                    settle(store, part, shape, mark.generation)
                }
                _ => Ok(()),
            }
        })?;
    }
    Ok(())
}

/// Replaces the set in `store` with the filters that `read` takes from a set of this shape.
pub fn replace_by_copy(
    store: &impl Store,
    shape: Shape,
    mut read: impl FnMut(Part) -> Result<Filter>,
) -> Result<()> {
    let first = read(shape.filters()[0])?;
    let shape = shape.of_copy(&first);
    let mut first = Some(first);
    replace(store, shape, |part| store.draft(part, &first.take().map_or_else(|| read(part), Ok)?))
}

/// Creates a set if `store` has none. `create` creates one filter directly under its final name.
pub fn create(store: &impl Store, shape: Shape, create: impl Fn(Part) -> Result<()>) -> Result<()> {
    let old = Old::survey(store, shape)?;
    if !old.plan_description(store, shape)? {
        return uninterrupted(|| shape.filters().into_iter().try_for_each(create));
    }
    let _lock = store.lock()?;
    uninterrupted(|| {
        let old = Old::survey(store, shape)?;
        if old.exists || old.shape.shards.is_some() {
            // Another client has created the set in the meantime.
            return Ok(());
        }
        let (part, mark) = old.begin(store, shape, true)?.expect("a new description is marked");
        let created = shape.filters().into_iter().try_for_each(create);
        created.and_then(|()| settle(store, part, shape, mark.generation)).inspect_err(|_| {
            _ = shape.filters().into_iter().chain([part]).try_for_each(|part| store.delete(part));
        })
    })
}

/// A description that is marked as `replacing`, and the part that holds it.
type Mark = (Part, Description);

/// The set that is being replaced.
struct Old {
    description: Option<Description>,
    shape: Shape,
    /// True if the set has a description, or a filter under its own name.
    exists: bool,
}

impl Old {
    fn survey(store: &impl Store, new: Shape) -> Result<Self> {
        let description = store.description()?;
        let exists = description.is_some() || store.entry(Part::Own)? == Entry::Filter;
        let mut shape = description.map(|it| it.shape).unwrap_or_default();
        // Numbered names that no description mentions could be the user's backups. Treat them as
        // old shards only if the new set has shards too.
        if shape.shards.is_none() && new.shards.is_some() {
            shape.shards = Some(store.count_shards()?).filter(|&count| count > 0);
        }
        Ok(Self { description, shape, exists })
    }

    /// True if the old set already has this shape, so that lookups can continue during the
    /// replacement.
    fn has_shape(&self, shape: Shape) -> bool {
        let is_readable =
            |it: Description| it.shape == shape && it.replacing != Some(Replacing::Shape);
        self.shape == shape && self.description.is_none_or(is_readable)
    }

    /// Returns true if the replacement will write or delete a description. Warns or fails if the
    /// new set needs a description that cannot be written.
    fn plan_description(&self, store: &impl Store, shape: Shape) -> Result<bool> {
        if !shape.needs_description() {
            if !self.exists && store.entry(Part::Shard(0))? == Entry::Filter {
                let shard = store.place(Part::Shard(0));
                warn(format!(
                    "{shard} may be a shard of an earlier set, but has no description, and is left alone"
                ));
            }
            return Ok(self.description.is_some());
        }
        if store.may_describe(shape.description_part())? {
            return Ok(true);
        }
        let place = store.place(shape.description_part());
        let fault = format!(
            "the set's description belongs in {place}, which is taken or may not be written"
        );
        ensure!(shape.rules.is_none() && self.description.is_none(), fault);
        warn(format!("{fault}, so every command must be given --shards"));
        Ok(false)
    }

    /// Starts the replacement: marks the description, and deletes the parts that the new set does
    /// not use.
    fn begin(&self, store: &impl Store, shape: Shape, is_described: bool) -> Result<Option<Mark>> {
        let widest = Shape { shards: self.shape.shards.max(shape.shards), ..shape };
        // A set without a description may have had one earlier, with any generation. A random
        // number is unlikely to repeat a generation that a reader still remembers.
        let first = if self.exists { fastrand::u32(..) } else { 1 };
        let generation = self.description.map_or(first, |it| it.generation.wrapping_add(1));
        let replacing =
            Some(if self.has_shape(shape) { Replacing::Items } else { Replacing::Shape });
        let mark =
            (widest.description_part(), Description { shape: widest, generation, replacing });
        // A single filter that keeps its shape is replaced by one atomic rename, and needs no mark.
        let is_marked = is_described && (shape.shards.is_some() || !self.has_shape(shape));
        if is_marked {
            store.describe(mark.0, mark.1)?;
        }
        for shard in (shape.shards.unwrap_or(0)..self.shape.shards.unwrap_or(0)).rev() {
            if store.entry(Part::Shard(shard))? == Entry::Filter {
                store.delete(Part::Shard(shard))?;
            }
        }
        // If the new set is a single filter, installing it overwrites the mark under the set's own
        // name. So its sidecar description must be right before then.
        if is_marked && mark.0 == Part::Own {
            settle(store, Part::Sidecar, shape, generation)?;
        }
        Ok(is_marked.then_some(mark))
    }
}

/// Writes the set's final description to `part` if it belongs there. Otherwise deletes any
/// description that `part` still holds.
fn settle(store: &impl Store, part: Part, shape: Shape, generation: u32) -> Result<()> {
    if shape.needs_description() && part == shape.description_part() {
        store.describe(part, Description { shape, generation, replacing: None })
    } else if store.description_at(part)?.is_some() {
        store.delete(part)
    } else {
        Ok(())
    }
}
