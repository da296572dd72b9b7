//! The words that recent creations have replicated. Making them anew would take as long as all the
//! rest of a creation.

use std::sync::{Mutex, PoisonError};

use super::string::{Arg, Strings};

const CREATIONS_MAX: usize = 16;

/// A script holds a reference to each word of each command until it ends, and the server aborts
/// when a string has too many. So words are made anew after this many uses.
const USES_MAX: u32 = 4096;

/// Finds words by the parameters that they spell out.
pub(crate) struct RecentWords<Parameters>(Mutex<Vec<(Parameters, Words)>>);

struct Words {
    strings: Strings,
    uses: u32,
}

// SAFETY: only commands use the strings, and the server runs one command at a time.
unsafe impl Send for Words {}

impl<Parameters: PartialEq + Copy> RecentWords<Parameters> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Calls `visit` with the words, unless `spell` has none for these parameters.
    pub(super) fn visit(
        &self,
        parameters: &Parameters,
        spell: impl FnOnce() -> Option<Vec<String>>,
        visit: impl FnOnce(&[Arg]),
    ) -> Option<()> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = recent.iter().position(|(own, _)| own == parameters);
        if found.is_none() {
            let words = Words { strings: Strings::new(spell()?), uses: 0 };
            recent.truncate(CREATIONS_MAX - 1);
            recent.insert(0, (*parameters, words));
        }
        let index = found.unwrap_or(0);
        let (_, words) = &mut recent[index];
        visit(words.strings.as_args());
        words.uses += 1;
        if words.uses == USES_MAX {
            recent.remove(index);
        }
        Some(())
    }
}
