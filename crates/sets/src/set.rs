//! What the command can do with an open set. It passes items that are already normalized, and gets
//! answers in the items' order.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;
use rustbloom_core::Reason;
use rustbloom_core::rules::Rules;

use crate::description::Shape;
use crate::summary::Summary;

pub trait Lookup: Send {
    fn shape(&self) -> Shape;
    /// Those of the description, and those that the filters store.
    fn rules(&self) -> Rules;
    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>>;
    fn summary(&self) -> Result<Summary>;
}

/// A set that is open for writing.
pub trait Set: Lookup {
    fn add(&mut self, items: &[&[u8]]) -> Result<()>;
    fn can_remove(&self) -> bool;
    /// Removes one copy of each item, and reports which items were found. Call it only if
    /// `can_remove` is true.
    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>>;
    /// Makes exceptions of the items. Only Bloom filters have any.
    fn except(&mut self, items: &[&[u8]]) -> Result<()>;
    fn save(&self) -> Result<()>;
}

/// A set that is open for reading.
pub trait ReadOnlySet: Lookup {
    fn exceptions(&self) -> Result<BTreeSet<Vec<u8>>>;
    fn explain(&self, item: &[u8]) -> Result<Option<Reason>>;
    fn into_reader(self: Box<Self>) -> Reader;
}

type LookUp = dyn Fn(&[&[u8]]) -> Result<Vec<bool>> + Sync;

/// A set that several threads query.
pub enum Reader {
    /// Files, which all threads can read at once.
    Files(Box<LookUp>),
    /// The threads take turns on one connection.
    Server(Mutex<Box<dyn Lookup>>),
}
