//! Sets of items, each kept in one filter or sharded over several.
//!
//! Programs depend on the `rustbloom` package with its feature `sets`, which re-exports
//! [`FilterSet`] and [`MappedSet`]. `docs/sets.md` defines the names of a set's files and its
//! description.
//!
//! The hidden names serve the command, and may change in any release. Among them, `Store` hides
//! whether a set's parts are files or keys, and `replace` swaps a set while others read it.

#[doc(hidden)]
pub mod console;
#[doc(hidden)]
pub mod description;
#[doc(hidden)]
mod file_set;
#[doc(hidden)]
mod files;
mod filter_set;
#[doc(hidden)]
pub mod interrupt;
mod mapped_set;
#[doc(hidden)]
mod parameters;
#[doc(hidden)]
mod reading_files;
mod replace;
#[doc(hidden)]
mod set;
#[doc(hidden)]
mod shards;
#[doc(hidden)]
mod sketches;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
mod summary;

pub use filter_set::FilterSet;
pub use mapped_set::MappedSet;
#[doc(hidden)]
pub use {
    description::{Part, SHARDS_MAX, Shape},
    file_set::FileSet,
    files::{Files, TIMEOUT, save_file},
    parameters::{LayoutName, NATIVE_LAYOUTS, Parameters, layout_version, show_rate},
    reading_files::ReadingFiles,
    replace::{create, replace_by_copy},
    set::{Lookup, ReadOnlySet, Reader, Set},
    shards::{Route, by_shard},
    sketches::{SketchStore, SketchSummary, as_sketch, size_names},
    summary::Summary,
};
