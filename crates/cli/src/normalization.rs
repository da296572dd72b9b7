//! The options that trim and lowercase items.

use clap::Args;
use rustbloom_core::rules::{Normalization, Rules};

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Items")]
pub struct NormalizationOptions {
    /// Remove white space around each item. A new set remembers this
    #[arg(long)]
    trim: bool,
    /// Put each item in lower case. A new set remembers this
    #[arg(long)]
    lowercase: bool,
}

impl NormalizationOptions {
    #[inline]
    pub fn get(self) -> Normalization {
        Normalization { trim: self.trim, lowercase: self.lowercase }
    }

    /// The steps to take for a set with these rules. A filter that matches addresses takes its own
    /// steps after it has parsed an item, and they must not come before that.
    pub fn under(self, rules: Rules) -> Self {
        let Normalization { trim, lowercase } = rules.normalization;
        match rules.matching {
            None => Self { trim: self.trim || trim, lowercase: self.lowercase || lowercase },
            Some(_) => Self { trim: false, lowercase: self.lowercase && !lowercase },
        }
    }
}
