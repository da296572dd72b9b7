//! Which shard an item belongs to. `docs/sets.md` defines this, and it must not change.

use anyhow::Result;
use rustbloom_core::rules::Rules;
use rustbloom_core::rules::address::site;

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
    pub(crate) fn shards_of(self, item: &[u8]) -> std::ops::Range<usize> {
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
pub fn by_shard(
    route: Route,
    items: &[&[u8]],
    mut ask: impl FnMut(usize, &[&[u8]]) -> Result<Vec<bool>>,
) -> Result<Vec<bool>> {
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
