//! A set's description: the JSON object that records how the set is sharded, and the rules that
//! decide an item's shard. This is a permanent format, defined in `docs/sets.md`.
//!
//! ```text
//! {"rustbloom_set":1,"shards":12,"lowercase":true,"trim":false,"generation":1}
//! ```

use anyhow::{Context, Result, ensure};
use rustbloom_core::rules::{Match, Normalization, Rules};
use rustbloom_core::{Filter, Stats};
use serde::{Deserialize, Serialize};

/// Only a set that matches addresses has this version. The others have version 1.
const MATCHING_VERSION: u64 = 2;
pub const SHARDS_MAX: u32 = 16_384;
/// The format's limit on the length of a description.
pub const BYTES_MAX: usize = 1024;

/// What a description says about where an item is stored.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    /// `None` if the set is a single filter, stored under the set's own name.
    pub shards: Option<u32>,
    /// A single filter has rules here only if it does not store them itself.
    pub rules: Rules,
}

/// One of the files or keys of a set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The file or key with the set's own name. It holds the set's only filter, or the description
    /// of a sharded set.
    Own,
    /// The file or key beside an unsharded filter that holds its description.
    Sidecar,
    Shard(u32),
}

impl Shape {
    /// The set's rules: those of its description, and those that its filters store.
    pub(crate) fn rules_with(self, filters: impl Iterator<Item = Stats>) -> Rules {
        filters.fold(self.rules, |all, stats| all.or(Rules::of(&stats)))
    }

    /// The shape of a set whose filters store these rules.
    pub fn new(shards: Option<u32>, rules: Rules) -> Self {
        Self { shards, rules: shards.map_or(Rules::NONE, |_| rules) }
    }

    /// The shape of a copy of this set whose first filter is this one.
    pub fn of_copy(self, first: &Filter) -> Self {
        let stored = Rules::of(&first.stats());
        if stored.or(self.rules) == stored { Self::new(self.shards, stored) } else { self }
    }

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

/// The kind of replacement that is in progress.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Replacing {
    /// Only the filters' contents change. Each item keeps its shard, so lookups can continue.
    Items,
    /// The shape changes, so lookups must wait. Meanwhile the description's shard count is the
    /// higher of the old count and the new count.
    Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Description {
    pub shape: Shape,
    /// Changes with each replacement, so that a reader can detect a replacement that started and
    /// finished between two reads of the description.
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
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    matching: Option<String>,
    generation: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    replacing: Option<Replacing>,
}

impl Description {
    pub fn to_bytes(self) -> Vec<u8> {
        let Self { shape: Shape { shards, rules }, generation, replacing } = self;
        let Normalization { lowercase, trim } = rules.normalization;
        let rustbloom_set = rules.matching.map_or(1, |_| MATCHING_VERSION);
        let matching = rules.matching.map(|it| it.name().into());
        let stored =
            Stored { rustbloom_set, shards, lowercase, trim, matching, generation, replacing };
        let mut bytes = serde_json::to_vec(&stored).expect("plain fields can be written");
        bytes.push(b'\n');
        bytes
    }

    /// Returns `None` for bytes that are some other kind of data, and an error for a description
    /// that is corrupt or from a newer release.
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
        ensure!(
            version <= MATCHING_VERSION,
            "the set's description is from a newer release of rustbloom"
        );
        let Stored { shards, lowercase, trim, matching, generation, replacing, .. } =
            serde_json::from_slice(bytes).context(DAMAGED)?;
        ensure!(version > 0 && shards.is_none_or(|it| (1..=SHARDS_MAX).contains(&it)), DAMAGED);
        ensure!(matching.is_some() == (version == MATCHING_VERSION), DAMAGED);
        let matching =
            matching.map(|name| Match::parse(name.as_bytes()).context(DAMAGED)).transpose()?;
        let rules = Rules { normalization: Normalization { lowercase, trim }, matching };
        let shape = Shape { shards, rules };
        Ok(Some(Self { shape, generation, replacing }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str =
        r#"{"rustbloom_set":1,"shards":12,"lowercase":true,"trim":false,"generation":7}"#;

    #[test]
    fn a_description_is_written_back_as_it_was_read() {
        let marked = SAMPLE.replace('}', r#","replacing":"shape"}"#);
        let matching = SAMPLE.replace(":1,", ":2,").replace("false", r#"false,"match":"address""#);
        for text in [SAMPLE, &marked, &matching, &SAMPLE.replace("12", "null")] {
            for saved in [text, &format!("\u{feff} {text}\r\n")] {
                let description = Description::parse(saved.as_bytes()).unwrap().unwrap();
                assert_eq!(description.to_bytes(), format!("{text}\n").as_bytes());
            }
        }
    }

    #[test]
    fn other_data_is_no_description() {
        for text in ["", "rustbloom_set", r#"{"shards":12}"#, r#"["rustbloom_set"]"#] {
            assert!(Description::parse(text.as_bytes()).unwrap().is_none(), "{text}");
        }
    }

    #[test]
    fn a_corrupt_or_newer_description_is_an_error() {
        for (old, new, cause) in [
            (":1,", ":3,\"new\":1,", "newer release"),
            (":1,", ":2,", "damaged"),
            (":1,", ":2,\"match\":\"other\",", "damaged"),
            (":1,", ":1,\"match\":\"address\",", "damaged"),
            (":1,", ":0,", "damaged"),
            (":1,", ":1,\"new\":1,", "damaged"),
            ("12", "0", "damaged"),
            ("12", "16385", "damaged"),
            ("}", "", "damaged"),
        ] {
            let error = Description::parse(SAMPLE.replace(old, new).as_bytes()).err().unwrap();
            assert!(error.to_string().contains(cause), "{new}: {error}");
        }
    }
}
