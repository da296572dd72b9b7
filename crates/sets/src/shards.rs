//! Which shard an item belongs to. `docs/sets.md` defines this, and it must not change.

use std::borrow::Cow;

use rustbloom_core::rules::Rules;
use rustbloom_core::rules::address::site;
use rustbloom_core::{Item, batches};

/// How items are spread over a set's shards.
#[derive(Clone, Copy)]
pub struct Route {
    shards: usize,
    is_by_site: bool,
    is_write: bool,
}

impl Route {
    pub fn of_lookups(shards: usize, rules: Rules) -> Self {
        Self { shards, is_by_site: rules.matching.is_some(), is_write: false }
    }

    pub fn of_writes(shards: usize, rules: Rules) -> Self {
        Self { is_write: true, ..Self::of_lookups(shards, rules) }
    }

    /// An entry that has no site covers items of every shard, so it is written to all of them.
    pub fn shards_of(self, item: &[u8]) -> std::ops::Range<usize> {
        if self.shards == 1 {
            return 0..1;
        }
        let hash = match self.is_by_site {
            true => site(item).map(|site| crc32fast::hash(&site)),
            false => Some(crc32fast::hash(item)),
        };
        match hash.map(|hash| hash as usize % self.shards) {
            Some(shard) => shard..shard + 1,
            None => 0..if self.is_write { self.shards } else { 1 },
        }
    }
}

/// Calls `ask` with each shard's number and items, and returns the answers in the order of `items`.
/// `ask` may return an empty list if the caller needs no answers.
pub fn by_shard<E>(
    route: Route,
    items: &[&[u8]],
    mut ask: impl FnMut(usize, &[&[u8]]) -> Result<Vec<bool>, E>,
) -> Result<Vec<bool>, E> {
    if route.shards == 1 {
        return ask(0, items);
    }
    let mut indexes = vec![Vec::new(); route.shards];
    for (index, item) in items.iter().enumerate() {
        route.shards_of(item).for_each(|shard| indexes[shard].push(index));
    }
    let mut in_order = vec![false; items.len()];
    for (shard, indexes) in indexes.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let own: Vec<_> = indexes.iter().map(|&index| items[index]).collect();
        indexes.iter().zip(ask(shard, &own)?).for_each(|(&index, answer)| in_order[index] = answer);
    }
    Ok(in_order)
}

/// The form of an item that decides its shard. A filter that matches addresses takes its own steps
/// after it has parsed an item, and they must not come before that.
pub(crate) fn normalized(rules: Rules, item: &[u8]) -> Cow<'_, [u8]> {
    if rules.matching.is_some() { item.into() } else { rules.normalization.apply(item) }
}

/// Passes the normalized items to `ask` in batches, and its answers to `each`.
pub(crate) fn in_normal_batches<E>(
    rules: Rules,
    items: impl IntoIterator<Item: Item>,
    mut each: impl FnMut(bool),
    mut ask: impl FnMut(&[&[u8]]) -> Result<Vec<bool>, E>,
) -> Result<(), E> {
    for batch in batches(items) {
        let bytes: Vec<_> = batch.iter().map(Item::item_bytes).collect();
        let items: Vec<_> = bytes.iter().map(|it| normalized(rules, it.as_ref())).collect();
        ask(&items.iter().map(Cow::as_ref).collect::<Vec<_>>())?.into_iter().for_each(&mut each);
    }
    Ok(())
}
