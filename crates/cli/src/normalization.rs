//! The options that trim and lowercase items.

use clap::Args;
use rustbloom_sets::Normalization;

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

    /// Also applies what a set's description asks for.
    pub fn include(&mut self, other: Normalization) {
        self.trim |= other.trim;
        self.lowercase |= other.lowercase;
    }
}
