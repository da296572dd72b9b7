//! Sets of items, each kept in one filter or sharded over several, in files or on a server.
//!
//! [`Store`](store::Store) hides whether a set's parts are [`Files`] or [`Keys`]. On top of it,
//! [`FileSet`] and [`KeySet`] answer lookups, and [`replace`] swaps a set while others read it.
//! `docs/sets.md` defines the names of the parts and the format of a set's description.
//!
//! This crate serves the `rustbloom` command, and its interface may change in any release.
#![expect(missing_docs, reason = "no public API: an item is documented if its name is not enough")]

pub mod console;
mod description;
mod file_set;
mod files;
pub mod interrupt;
mod key_set;
mod keys;
mod parameters;
mod replace;
mod server;
mod set;
mod shards;
mod sketches;
pub mod store;
mod summary;

pub use description::{Part, SHARDS_MAX, Shape};
pub use file_set::FileSet;
pub use files::Files;
pub use key_set::KeySet;
pub use keys::Keys;
pub use parameters::{LayoutName, NATIVE_LAYOUTS, Parameters, layout_version, show_rate};
pub use replace::{replace, replace_by_copy};
pub use server::{Endpoint, Service};
pub use set::{Reader, Set};
pub use shards::{Route, by_shard};
pub use sketches::{SketchStore, SketchSummary};
pub use summary::Summary;
