//! Trimming and lowercasing. Sets record them, so both rules are part of the description's format.

use clap::Args;

#[derive(Args, Clone, Copy, Default, PartialEq, Eq)]
#[command(next_help_heading = "Items")]
pub struct Normalization {
    /// Remove white space around each item. A new set remembers this
    #[arg(long)]
    pub trim: bool,
    /// Put each item in lower case. A new set remembers this
    #[arg(long)]
    pub lowercase: bool,
}

impl Normalization {
    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    pub fn or(self, other: Self) -> Self {
        Self { trim: self.trim || other.trim, lowercase: self.lowercase || other.lowercase }
    }

    /// Appends the item's normal form: by Unicode's rules if it is UTF-8, and else by ASCII's.
    #[inline]
    pub fn append(self, item: &[u8], to: &mut Vec<u8>) {
        if self.is_none() { to.extend_from_slice(item) } else { self.append_changed(item, to) }
    }

    fn append_changed(self, mut item: &[u8], to: &mut Vec<u8>) {
        if !item.is_ascii()
            && let Ok(text) = str::from_utf8(item)
        {
            let text = if self.trim { text.trim() } else { text };
            return match self.lowercase {
                true => to.extend_from_slice(text.to_lowercase().as_bytes()),
                false => to.extend_from_slice(text.as_bytes()),
            };
        }
        // `trim_ascii` would keep a vertical tab, which Unicode counts as white space.
        while self.trim
            && let [b'\t'..=b'\r' | b' ', rest @ ..] | [rest @ .., b'\t'..=b'\r' | b' '] = item
        {
            item = rest;
        }
        let start = to.len();
        to.extend_from_slice(item);
        if self.lowercase {
            to[start..].make_ascii_lowercase();
        }
    }
}
