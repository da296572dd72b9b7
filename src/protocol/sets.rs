//! Recognises the string that the `rustbloom` command keeps under the name of a set with shards.
//! `docs/sets.md` has its format.

use std::ops::RangeInclusive;

use memchr::memmem::find;

pub(crate) const IS_SHARDED: &str = "WRONGTYPE the key is a set of shards, not one filter; \
    ask the item's shard, or use the rustbloom command or Python package";

/// The lengths that a description can have.
pub(crate) const DESCRIPTION_BYTES: RangeInclusive<usize> = 60..=1024;

pub(crate) fn describes_shards(text: &[u8]) -> bool {
    let has = |part: &str| find(text, part.as_bytes()).is_some();
    has(r#""rustbloom_set""#) && has(r#""shards""#) && !has(r#""shards":null"#)
}
