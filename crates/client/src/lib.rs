//! Sets and sketches on a server, in a cluster, or on the primary that Sentinels name.
//!
//! [`Keys`] is the [`Store`](rustbloom_sets::store::Store) of a set's keys, and [`KeySet`] answers
//! lookups from it.
//!
//! This crate serves the `rustbloom` command, and its interface may change in any release.
#![expect(missing_docs, reason = "no public API: an item is documented if its name is not enough")]

mod key_set;
mod keys;
mod progress;
mod server;
mod sketches;

pub use key_set::KeySet;
pub use keys::Keys;
pub use progress::progress;
pub use server::{Endpoint, Service};
