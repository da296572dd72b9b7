//! What a filter does with an item before it hashes it: trim it, lowercase it, or read it as an
//! address.

pub mod address;
pub mod list;
mod normalization;
mod run;

use crate::base::error::{Result, verify};
pub use crate::base::matching::Match;
use crate::base::stats::Stats;
use address::{Address, Role};
pub use normalization::Normalization;
pub(crate) use run::{Items, Run};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub normalization: Normalization,
    pub matching: Option<Match>,
}

impl From<Normalization> for Rules {
    fn from(normalization: Normalization) -> Self {
        Self { normalization, matching: None }
    }
}

impl Rules {
    pub const NONE: Self =
        Self { normalization: Normalization { trim: false, lowercase: false }, matching: None };

    pub fn of(&Stats { trim, lowercase, matching, .. }: &Stats) -> Self {
        Self { normalization: Normalization { trim, lowercase }, matching }
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            normalization: self.normalization.or(other.normalization),
            matching: self.matching.or(other.matching),
        }
    }

    /// The options that give a new filter these rules.
    pub fn options(self) -> impl Iterator<Item = &'static str> {
        let Normalization { trim, lowercase } = self.normalization;
        let flags =
            [lowercase.then_some("LOWERCASE"), trim.then_some("TRIM")].into_iter().flatten();
        flags.chain(self.matching.into_iter().flat_map(|it| ["MATCH", it.name()]))
    }

    /// The one spelling of an entry that stands for all others. It is its own normal form.
    pub fn normal_form(self, entry: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(entry.len());
        match self.matching {
            None => self.normalization.append(entry, &mut bytes),
            Some(Match::Address) => {
                return self.entry(entry, &mut bytes).map(|address| address.spell(&bytes));
            }
        }
        Ok(bytes)
    }

    /// Parses an entry of a filter that matches addresses, and appends its key to `keys`.
    pub(crate) fn entry(self, text: &[u8], keys: &mut Vec<u8>) -> Result<Address> {
        let lowercase = self.normalization.lowercase;
        Address::parse(text, Role::Entry, lowercase.into(), keys).ok_or(address::NOT_AN_ENTRY)
    }

    /// The stored form.
    pub(crate) fn to_byte(self) -> u8 {
        let Normalization { trim, lowercase } = self.normalization;
        u8::from(lowercase) | u8::from(trim) << 1 | u8::from(self.matching.is_some()) << 2
    }

    pub(crate) fn from_byte(byte: u8) -> Result<Self> {
        verify(byte < 8, "the filter has a rule from a newer release of rustbloom")?;
        let normalization = Normalization { lowercase: byte & 1 != 0, trim: byte & 2 != 0 };
        Ok(Self { normalization, matching: (byte & 4 != 0).then_some(Match::Address) })
    }
}
