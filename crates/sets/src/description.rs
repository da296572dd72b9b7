//! What a set says about itself. This is a permanent format, which `docs/sets.md` defines.
//!
//! ```text
//! {"rustbloom_set":1,"shards":12,"lowercase":true,"trim":false,"generation":1}
//! ```

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::normalization::Normalization;

const VERSION: u64 = 1;
pub const SHARDS_MAX: u32 = 16_384;
/// No description is longer.
pub const BYTES_MAX: usize = 1024;

/// All that decides where an item is looked for, and as what.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    /// `None` for one filter under the set's own name.
    pub shards: Option<u32>,
    pub normalization: Normalization,
}

/// One of the files or keys of a set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The set's own name: its only filter, or the description of its shards.
    Own,
    /// The description of a single filter.
    Sidecar,
    Shard(u32),
}

impl Shape {
    pub fn filters(self) -> Vec<Part> {
        self.shards.map_or(vec![Part::Own], |count| (0..count).map(Part::Shard).collect())
    }

    pub fn needs_description(self) -> bool {
        self != Self::default()
    }

    pub fn description_part(self) -> Part {
        if self.shards.is_some() { Part::Own } else { Part::Sidecar }
    }
}

/// What a replacement that is under way changes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Replacing {
    /// Each item stays in its shard, so lookups can go on.
    Items,
    /// Lookups must wait. The count of shards is then the higher of the old and the new.
    Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Description {
    pub shape: Shape,
    /// Changes with each replacement, so that a reader notices one that has come and gone.
    pub generation: u32,
    pub replacing: Option<Replacing>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    rustbloom_set: u64,
    shards: Option<u32>,
    lowercase: bool,
    trim: bool,
    generation: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    replacing: Option<Replacing>,
}

impl Description {
    pub fn to_bytes(self) -> Vec<u8> {
        let Self { shape: Shape { shards, normalization }, generation, replacing } = self;
        let Normalization { lowercase, trim } = normalization;
        let stored =
            Stored { rustbloom_set: VERSION, shards, lowercase, trim, generation, replacing };
        let mut bytes = serde_json::to_vec(&stored).expect("plain fields can be written");
        bytes.push(b'\n');
        bytes
    }

    /// `None` if the bytes are not meant as a description.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Version {
            rustbloom_set: u64,
        }
        const DAMAGED: &str = "the set's description is damaged";

        // An editor may have added a byte order mark.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
        if !bytes.starts_with(b"{") || memchr::memmem::find(bytes, b"\"rustbloom_set\"").is_none() {
            return Ok(None);
        }
        let version = serde_json::from_slice::<Version>(bytes).context(DAMAGED)?.rustbloom_set;
        ensure!(version <= VERSION, "the set's description is from a newer release of rustbloom");
        let Stored { shards, lowercase, trim, generation, replacing, .. } =
            serde_json::from_slice(bytes).context(DAMAGED)?;
        ensure!(version > 0 && shards.is_none_or(|it| (1..=SHARDS_MAX).contains(&it)), DAMAGED);
        let shape = Shape { shards, normalization: Normalization { lowercase, trim } };
        Ok(Some(Self { shape, generation, replacing }))
    }
}
