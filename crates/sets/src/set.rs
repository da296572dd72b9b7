//! What can be done with an open set, and which shard an item belongs to.

use std::sync::Mutex;

use anyhow::Result;

use crate::description::Shape;
use crate::summary::Summary;

/// An open set. Callers pass items that are already normalized, and get answers in the items'
/// order.
pub trait Set: Send {
    fn shape(&self) -> Shape;
    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>>;
    fn add(&mut self, items: &[&[u8]]) -> Result<()>;
    fn can_remove(&self) -> bool;
    /// Removes one copy of each item, and reports which items were found. Call it only if
    /// `can_remove` is true.
    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>>;
    fn summary(&self) -> Result<Summary>;
    fn save(&self) -> Result<()>;
    fn into_reader(self: Box<Self>) -> Reader;
}

type Lookup = dyn Fn(&[&[u8]]) -> Result<Vec<bool>> + Sync;

/// A set that several threads query.
pub enum Reader {
    /// Filters in memory, which all threads can read at once.
    Files(Box<Lookup>),
    /// The threads take turns on one connection.
    Server(Mutex<Box<dyn Set>>),
}

/// Calls `ask` with each shard's number and items, and returns the answers in the order of `items`.
/// `ask` may return an empty list if the caller needs no answers.
pub fn by_shard(
    shards: usize,
    items: &[&[u8]],
    mut ask: impl FnMut(usize, &[&[u8]]) -> Result<Vec<bool>>,
) -> Result<Vec<bool>> {
    if shards == 1 {
        return ask(0, items);
    }
    let mut indexes = vec![Vec::new(); shards];
    for (index, item) in items.iter().enumerate() {
        indexes[crc32fast::hash(item) as usize % shards].push(index);
    }
    let mut in_order = vec![false; items.len()];
    for (shard, indexes) in indexes.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let own: Vec<_> = indexes.iter().map(|&index| items[index]).collect();
        indexes.iter().zip(ask(shard, &own)?).for_each(|(&index, answer)| in_order[index] = answer);
    }
    Ok(in_order)
}
